"""The labels in an audit file: which of them stand, and what they come to."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from truegap.audit_file.store import Audit, Settings, tally
from truegap.core.files import FileName
from truegap.core.messages import InputError, Message, Option, UserText
from truegap.formats.source import decode

# MERGED: What raters are asked to judge by. Each label records the version that it was given
# under.


_LONGEST = 20_000


@dataclass(frozen=True)
class Rubric:
    version: int
    text: str


def current_rubric(audit: Audit) -> Rubric:
    return Rubric(
        *audit.db.execute("SELECT version, text FROM rubrics ORDER BY id DESC").fetchone()
    )


def rubric_texts(audit: Audit) -> dict[int, str]:
    """The text of each version."""
    return dict(audit.db.execute("SELECT version, text FROM rubrics").fetchall())


def change_rubric(audit: Audit, text: str) -> None:
    """A new text is a new version. An earlier one comes back with its version, and its labels."""
    text = "\n".join(text.strip().splitlines())
    if not 0 < len(text) <= _LONGEST:
        raise InputError(f"A rubric must have from 1 to {_LONGEST:,} characters.")
    known = {earlier: version for version, earlier in rubric_texts(audit).items()}
    if not known or text != current_rubric(audit).text:
        audit.add("rubrics", version=known.get(text, len(known) + 1), text=text)
        tally(audit.db)


def labels_by_rubric(audit: Audit) -> dict[int, int]:
    """How many answers have a label under each version: those that leaving it sets aside."""
    query = "SELECT rubric, count(DISTINCT item) FROM standing WHERE kind = 'label' GROUP BY 1"
    return dict.fromkeys(rubric_texts(audit), 0) | dict(audit.db.execute(query).fetchall())


def read_rubric(given: FileName) -> str:
    """The text of a file, or else the text itself."""
    name = os.fspath(given)
    # A misspelt file name must not become the rubric.
    named = not isinstance(given, str) or re.fullmatch(r"[^\n]*\.(txt|md)|\S*\w[./\\]\w+", name)
    if not (named or os.path.isfile(name)):  # noqa: PTH113 (Path raises on a long text)
        return name
    try:
        return decode(Path(name).read_bytes(), name)
    except OSError as error:
        raise InputError("Cannot read the rubric {}: {}.", UserText(name), error.strerror) from None


def default_rubric(settings: Settings) -> str:
    scale, metric = settings.scale, UserText(settings.metric)
    unsure = "If you cannot tell, mark it ambiguous."
    if settings.pairs:
        where = " Look them up by their case and code names." if settings.looked_up else ""
        return f"Which answer is better: the first, the second, or is it a tie?{where} {unsure}"
    if settings.looked_up:
        unsure += " The answer is not shown here: look it up by its case."
    if scale.pass_fail and scale.lower_is_better:
        return Message("Does this answer count as {}? {}", metric, unsure)
    if scale.bounds != (0, 1) or scale.lower_is_better:
        worst, best = scale.bounds[:: scale.direction]
        about = (
            "" if settings.metric.casefold() in ("score", "rating") else Message(" for {}", metric)
        )
        return f"Rate the answer{about} from {worst:g} (worst) to {best:g} (best). {unsure}"
    reference = (
        " It need not use the words of the reference." if "reference" in settings.shown else ""
    )
    return f"Pass an answer that is correct; fail one that is wrong.{reference} {unsure}"


# MERGED: The labels in an audit file: which of them stand, and what they come to.


Kind = Literal["label", "settle"]
_LONGEST_NAME = 60
# The items that raters are asked for: all but those whose labels were carried into the latest draw.
_ASKED = """(
    SELECT * FROM tallies WHERE since IS NULL
    UNION ALL SELECT * FROM tallies WHERE since > (SELECT carried FROM audit)
) AS asked"""
_IN_TURN = "ORDER BY draw DESC, turn"
# Each labelled item and its label, which is null if it is ambiguous or in an unsettled dispute.
FINAL = """(
    SELECT item, iif(disputed, (SELECT value FROM labels WHERE id = settlement), mean) AS value
    FROM tallies WHERE since IS NOT NULL
)"""


@dataclass(frozen=True)
class LabelEntry:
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
    request: str | None


class LabelLog:
    """Only labels under the current rubric count. Each call reads the file as it then is."""

    def __init__(self, audit: Audit) -> None:
        self.audit = audit
        self.rubric = current_rubric(audit)

    def history(self, item: str | None = None) -> list[LabelEntry]:
        """Every line ever written, or those of one item, oldest first."""
        return self._entries("labels", item=item)

    def standing(self, rater: str | None = None) -> list[LabelEntry]:
        """Each rater's last word on each answer under each rubric, oldest first."""
        return self._entries("standing", rater=rater)

    def current(
        self, kind: Kind, rater: str | None = None, item: str | None = None
    ) -> list[LabelEntry]:
        """Those of `standing` that were given under the current rubric."""
        # Without the plus, SQLite would look for one item among all of the rater's labels.
        narrowed = {"+rater" if item else "rater": rater, "item": item}
        return self._entries("standing", kind=kind, rubric=self.rubric.version, **narrowed)

    def last(self, kind: Kind, rater: str) -> LabelEntry | None:
        """The latest of a rater's current labels, or settlements."""
        query = "SELECT * FROM standing WHERE (rater, kind, rubric) = (?, ?, ?) ORDER BY id DESC"
        row = self.audit.db.execute(query, [rater, kind, self.rubric.version]).fetchone()
        return LabelEntry(**row) if row else None

    def settlement(self, item: str) -> LabelEntry | None:
        """The settlement that counts, which is the latest."""
        return next(reversed(self.current("settle", item=item)), None)

    def final(self) -> dict[str, float | None]:
        """Each labelled answer's label; None if it is ambiguous or in an unsettled dispute."""
        return dict(self.audit.db.execute(f"SELECT * FROM {FINAL}").fetchall())

    def unlabelled(self) -> set[str]:
        return set(self.audit.column("SELECT item FROM tallies WHERE since IS NULL"))

    def disputed(self) -> list[str]:
        """The answers on which raters differ, settled or not."""
        return self.audit.column("SELECT item FROM tallies WHERE disputed")

    def unsettled(self) -> list[str]:
        query = f"SELECT item FROM tallies WHERE disputed AND settlement IS NULL {_IN_TURN}"
        return self.audit.column(query)

    def asked(self) -> list[str]:
        """The answers to label, in turn: all but those labelled before the latest draw."""
        return self.audit.column(f"SELECT item FROM {_ASKED} {_IN_TURN}")

    def count_asked(self) -> int:
        query = """SELECT (SELECT count(*) FROM tallies WHERE since IS NULL)
            + (SELECT count(*) FROM tallies WHERE since > (SELECT carried FROM audit))"""
        return int(self.audit.column(query)[0])

    def is_asked(self, item: str) -> bool:
        return bool(self.audit.column(f"SELECT 1 FROM {_ASKED} WHERE item = ?", item))

    def queue(self, kind: Kind, rater: str) -> list[str]:
        """What is left for a rater to label, or for anyone to settle."""
        if kind == "settle":
            return self.unsettled()
        query = f"""SELECT item FROM {_ASKED} WHERE NOT EXISTS (
            SELECT 1 FROM standing
            WHERE (item, rubric, kind, rater) = (asked.item, ?, 'label', ?)
        ) {_IN_TURN}"""
        return self.audit.column(query, self.rubric.version, rater)

    def stale(self, rater: str | None = None) -> list[str]:
        """The answers to label that were labelled before, but only under another rubric."""
        query = f"""SELECT item FROM {_ASKED} WHERE 0 = (
            SELECT max(rubric = ?) FROM standing
            WHERE item = asked.item AND kind = 'label' AND rater = coalesce(?, rater)
        )"""
        return self.audit.column(query, self.rubric.version, rater)

    def rater(self, typed: str) -> str:
        """A rater's name as it was first written: in another letter case it is the same person."""
        name = " ".join(str(typed).split())
        if not (0 < len(name) <= _LONGEST_NAME and name.isprintable()):
            raise InputError(
                "{} is {}, but must have 1 to {} characters.",
                Option("rater"),
                UserText(typed),
                _LONGEST_NAME,
            )
        known = self.audit.column("SELECT DISTINCT rater FROM labels")
        return next((one for one in known if one.casefold() == name.casefold()), name)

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
        request: str | None = None,
    ) -> None:
        """Append a label, under the rubric that the rater saw. A `value` of None is ambiguous.

        By its `request`, the sender can later ask whether it `is_stored`.
        """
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
            request=request,
        )
        self.audit.db.execute(
            "DELETE FROM drafts WHERE (item, rater, kind) = (?, ?, ?)", [item, rater, kind]
        )
        tally(self.audit.db, item)

    def withdraw(self, entry: LabelEntry, request: str | None = None) -> None:
        """Undo a label. It stays in the history, and its comment is offered again."""
        kept = {
            name: getattr(entry, name) for name in ("item", "rater", "kind", "comment", "rubric")
        }
        self.audit.add("labels", status="withdrawn", source="page", request=request, **kept)
        tally(self.audit.db, entry.item)

    def is_stored(self, request: str | None) -> bool:
        return bool(self.audit.column("SELECT 1 FROM labels WHERE request = ?", request))

    def save_draft(self, kind: Kind, item: str, rater: str, comment: str) -> None:
        """Keep a comment until a label follows it."""
        self.audit.db.execute(
            "REPLACE INTO drafts VALUES (?, ?, ?, ?)", [item, rater, kind, comment]
        )

    def comment(self, kind: Kind, item: str, rater: str) -> str:
        """The comment to offer a rater: their draft, or else the last that they gave."""
        query = "SELECT comment FROM drafts WHERE (item, rater, kind) = (?, ?, ?)"
        given = [e.comment for e in self.history(item) if (e.rater, e.kind) == (rater, kind)]
        return str(["", *given, *self.audit.column(query, item, rater, kind)][-1])

    def _entries(self, table: str, **equal: object) -> list[LabelEntry]:
        wanted = {name: value for name, value in equal.items() if value is not None}
        where = " AND ".join(["1", *(f"{name} = ?" for name in wanted)])
        query = f"SELECT * FROM {table} WHERE {where} ORDER BY id"
        return [LabelEntry(*row) for row in self.audit.db.execute(query, list(wanted.values()))]


# MERGED: What is left for a rater. Finding it reads all that is asked, so it is kept between
# labels.


@dataclass(frozen=True)
class RaterProgress:
    """The `queue`, of which some are `stale`: labelled under another rubric.

    It holds while the file's `stamp` is the same.
    """

    rater: str
    total: int
    queue: list[str]
    stale: frozenset[str]
    stamp: tuple[object, ...]

    def after(self, log: LabelLog, item: str) -> "RaterProgress":
        """The progress once the rater has labelled an item, and nothing else has changed."""
        queue = [one for one in self.queue if one != item]
        return RaterProgress(
            self.rater, self.total, queue, self.stale - {item}, _stamp(log, self.rater)
        )


def progress(log: LabelLog, rater: str, known: RaterProgress | None = None) -> RaterProgress:
    stamp = _stamp(log, rater)
    if known is not None and (known.rater, known.stamp) == (rater, stamp):
        return known
    stale = frozenset(log.stale(rater) if len(rubric_texts(log.audit)) > 1 else ())
    return RaterProgress(rater, log.count_asked(), log.queue("label", rater), stale, stamp)


def _stamp(log: LabelLog, rater: str) -> tuple[object, ...]:
    """Changes with the rubric, with a draw or round, and with any label or undo of this rater's."""
    query = """SELECT (SELECT carried FROM audit), (SELECT max(draw) FROM draws), max(id)
        FROM labels WHERE (rater, kind, rubric) = (?, 'label', ?)"""
    latest = log.audit.db.execute(query, [rater, log.rubric.version]).fetchone()
    return (log.rubric.version, log.count_asked(), *latest)
