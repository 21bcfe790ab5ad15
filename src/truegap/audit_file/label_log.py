"""The labels in an audit file: which of them stand, and what they come to."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Literal

from truegap.audit_file.rubrics import current_rubric, rubric_texts
from truegap.audit_file.store import Audit
from truegap.errors import InputError, quoted

Kind = Literal["label", "settle"]
_LONGEST_NAME = 60


@dataclass(frozen=True)
class Entry:
    """One line of the history. `value` is None for ambiguous, and for an undo."""

    id: int
    item: str
    rater: str
    kind: Kind
    status: Literal["given", "ambiguous", "withdrawn"]
    value: float | None
    comment: str
    rubric: int
    source: str
    created: str


class LabelLog:
    """The history as it was when this was made. Only labels under the current rubric count."""

    def __init__(self, audit: Audit) -> None:
        self.audit = audit
        self.rubric = current_rubric(audit)
        self.history = [
            Entry(**row) for row in audit.db.execute("SELECT * FROM labels ORDER BY id")
        ]

    @cached_property
    def standing(self) -> list[Entry]:
        """Each rater's last word on each answer under each rubric, oldest first."""
        last = {(e.item, e.rater, e.kind, e.rubric): e.id for e in self.history}
        kept = set(last.values())
        return [e for e in self.history if e.id in kept and e.status != "withdrawn"]

    def current(self, kind: Kind, rater: str | None = None) -> list[Entry]:
        wanted = (kind, self.rubric.version)
        return [
            e for e in self.standing if (e.kind, e.rubric) == wanted and rater in (None, e.rater)
        ]

    @cached_property
    def opinions(self) -> dict[str, list[Entry]]:
        """The raters' own labels for each answer that has any."""
        found = defaultdict(list)
        for entry in self.current("label"):
            found[entry.item].append(entry)
        return dict(found)

    @cached_property
    def disputed(self) -> set[str]:
        """Answers on which raters differ. Ratings within half the scale are simply averaged."""
        half = self.audit.settings.scale.span / 2

        def differ(entries: list[Entry]) -> bool:
            values = [entry.value for entry in entries if entry.value is not None]
            return bool(values) and (len(values) < len(entries) or max(values) - min(values) > half)

        return {item for item, entries in self.opinions.items() if differ(entries)}

    @cached_property
    def unsettled(self) -> set[str]:
        return self.disputed - {entry.item for entry in self.current("settle")}

    @cached_property
    def final(self) -> dict[str, float | None]:
        """Each labelled answer's label; None if it is ambiguous or in an unsettled dispute."""
        found: dict[str, float | None] = {}
        for item, entries in self.opinions.items():
            values = [entry.value for entry in entries if entry.value is not None]
            found[item] = fmean(values) if values and item not in self.disputed else None
        settled = (entry for entry in self.current("settle") if entry.item in self.disputed)
        return found | {entry.item: entry.value for entry in settled}

    def stale(self, rater: str | None = None) -> set[str]:
        """Answers that were labelled, but only under another rubric."""
        theirs = {e.item for e in self.standing if e.kind == "label" and rater in (None, e.rater)}
        return theirs - {entry.item for entry in self.current("label", rater)}

    def queue(self, kind: Kind, rater: str) -> list[str]:
        """What is left for a rater to label, or for anyone to settle."""
        if kind == "settle":
            return [item for item in self.audit.item_ids() if item in self.unsettled]
        done = {entry.item for entry in self.current("label", rater)}
        return [item for item in self.audit.item_ids() if item not in done]

    def rater(self, typed: str) -> str:
        """A rater's name as it was first written: in another letter case it is the same person."""
        name = " ".join(str(typed).split())
        if not (0 < len(name) <= _LONGEST_NAME and name.isprintable()):
            raise InputError(
                f"--rater is {quoted(typed)}, but must have 1 to {_LONGEST_NAME} characters."
            )
        return next((e.rater for e in self.history if e.rater.casefold() == name.casefold()), name)

    def record(
        self,
        kind: Kind,
        item: str,
        rater: str,
        value: float | None,
        *,
        comment: str = "",
        rubric: int | None = None,
        source: str = "page",
    ) -> None:
        """Append a label, under the rubric that the rater saw. A `value` of None is ambiguous."""
        if rubric is not None and rubric not in rubric_texts(self.audit):
            raise InputError(f"{self.audit.name} has no rubric {rubric}.")
        self.audit.add(
            "labels",
            item=item,
            rater=rater,
            kind=kind,
            status="ambiguous" if value is None else "given",
            value=value,
            comment=comment.strip(),
            rubric=rubric or self.rubric.version,
            source=source,
        )

    def withdraw(self, entry: Entry) -> None:
        """Undo a label. It stays in the history, and its comment is offered again."""
        kept = {
            name: getattr(entry, name) for name in ("item", "rater", "kind", "comment", "rubric")
        }
        self.audit.add("labels", status="withdrawn", source="page", **kept)
