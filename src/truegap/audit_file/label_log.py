"""The labels in an audit file: which of them stand, and what they come to."""

from dataclasses import dataclass
from typing import Literal

from truegap.audit_file.rubrics import current_rubric, rubric_texts
from truegap.audit_file.schema import tally
from truegap.audit_file.store import Audit
from truegap.errors import InputError, quoted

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
    request: str | None


class LabelLog:
    """Only labels under the current rubric count. Each call reads the file as it then is."""

    def __init__(self, audit: Audit) -> None:
        self.audit = audit
        self.rubric = current_rubric(audit)

    def history(self, item: str | None = None) -> list[Entry]:
        """Every line ever written, or those of one item, oldest first."""
        return self._entries("labels", item=item)

    def standing(self, rater: str | None = None) -> list[Entry]:
        """Each rater's last word on each answer under each rubric, oldest first."""
        return self._entries("standing", rater=rater)

    def current(self, kind: Kind, rater: str | None = None, item: str | None = None) -> list[Entry]:
        """Those of `standing` that were given under the current rubric."""
        # Without the plus, SQLite would look for one item among all of the rater's labels.
        narrowed = {"+rater" if item else "rater": rater, "item": item}
        return self._entries("standing", kind=kind, rubric=self.rubric.version, **narrowed)

    def last(self, kind: Kind, rater: str) -> Entry | None:
        """The latest of a rater's current labels, or settlements."""
        query = "SELECT * FROM standing WHERE (rater, kind, rubric) = (?, ?, ?) ORDER BY id DESC"
        row = self.audit.db.execute(query, [rater, kind, self.rubric.version]).fetchone()
        return Entry(**row) if row else None

    def settlement(self, item: str) -> Entry | None:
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
                f"--rater is {quoted(typed)}, but must have 1 to {_LONGEST_NAME} characters."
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

    def withdraw(self, entry: Entry, request: str | None = None) -> None:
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

    def _entries(self, table: str, **equal: object) -> list[Entry]:
        wanted = {name: value for name, value in equal.items() if value is not None}
        where = " AND ".join(["1", *(f"{name} = ?" for name in wanted)])
        query = f"SELECT * FROM {table} WHERE {where} ORDER BY id"
        return [Entry(*row) for row in self.audit.db.execute(query, list(wanted.values()))]
