"""The audit file: one SQLite database, in which labels are only ever appended."""

import json
import os
import secrets
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from truegap.audit_file.identity import CODE_NAME, content_of, digest, is_looked_up, run_of
from truegap.core.files import FileName, replacing
from truegap.core.messages import InputError, Message, Option
from truegap.core.run import Input
from truegap.core.spec import Scale
from truegap.formats.frames import is_path

# MERGED: The tables of the current format, and the one among them that follows from the rest.


FORMAT = 2

# Ratings within half the scale of each other are no dispute: they are averaged.
_TALLY = """
WITH now AS (SELECT version FROM rubrics ORDER BY id DESC LIMIT 1)
UPDATE tallies SET (since, mean, disputed) = (
    SELECT min(id), avg(value), count(value) > 0 AND (
        count(value) < count(*)
        OR max(value) - min(value) > (SELECT (high - low) / 2 FROM draws WHERE draw = 1)
    )
    FROM standing WHERE item = tallies.item AND rubric = (SELECT * FROM now) AND kind = 'label'
), settlement = (
    SELECT max(id)
    FROM standing WHERE item = tallies.item AND rubric = (SELECT * FROM now) AND kind = 'settle'
)
"""


def create_tables(db: sqlite3.Connection) -> None:
    run_script(db, Path(__file__).with_name("schema.sql").read_text("utf-8"))
    db.execute(f"PRAGMA user_version = {FORMAT}")


def run_script(db: sqlite3.Connection, script: str) -> None:
    """Run statements within the open transaction, which `executescript` would commit first."""
    statement = ""
    for line in script.splitlines(keepends=True):
        if sqlite3.complete_statement(statement := statement + line):
            db.execute(statement)
            statement = ""


def tally(db: sqlite3.Connection, item: str | None = None) -> None:
    """Work out what the labels of an item come to, or those of every item."""
    if item is None:
        db.execute(_TALLY)
    else:
        db.execute(f"{_TALLY} WHERE item = ?", [item])


# MERGED: From each earlier format of the audit file to the current one, within the open
# transaction.


_TABLES_OF_1 = ("labels", "rubrics", "items", "answers", "cases", "strata", "audit")
_COPY_FROM_1 = """
INSERT INTO draws SELECT 1, json_array(metric), low, high, pass_fail, lower_is_better, versions,
    shown, sources, '[]', sliced_by, budget, seed, created FROM audit_1;
INSERT INTO strata SELECT 1, * FROM strata_1;
INSERT INTO cases SELECT 1, * FROM cases_1;
INSERT INTO answers SELECT 1, * FROM answers_1 ORDER BY rowid;
INSERT INTO picks SELECT 1, case_id, version, item, 0, round, turn FROM items_1;
INSERT INTO tallies (item, draw, turn) SELECT item, 1, turn FROM items_1 WHERE round IS NOT NULL;
INSERT INTO rubrics SELECT * FROM rubrics_1;
INSERT INTO labels SELECT *, NULL FROM labels_1;
"""


def migrate(db: sqlite3.Connection) -> None:
    """Format 1 held one draw. Its items keep their ids, so that its sheets can be imported."""
    run_script(db, "DROP TRIGGER labels_stay;\nDROP TRIGGER labels_stand;")
    for table in _TABLES_OF_1:
        db.execute(f"ALTER TABLE {table} RENAME TO {table}_1")
    create_tables(db)
    first = db.execute("SELECT * FROM audit_1").fetchone()
    db.execute("INSERT INTO audit VALUES (?, 0, 0, ?)", [digest(*first), first["created"]])
    scored = "SELECT case_id, score FROM answers_1 WHERE version = ?"
    runs = {one: run_of(one, db.execute(scored, [one])) for one in json.loads(first["versions"])}
    for row in db.execute("SELECT * FROM items_1").fetchall():
        texts = dict(zip(json.loads(first["shown"]), json.loads(row["texts"]), strict=True))
        content = content_of(row["case_id"], texts, runs[row["version"]])
        db.execute(
            "INSERT INTO items VALUES (?, ?, ?)",
            [row["item"], content, json.dumps(texts, ensure_ascii=False)],
        )
    run_script(db, _COPY_FROM_1)
    for table in _TABLES_OF_1:
        db.execute(f"DROP TABLE {table}_1")
    tally(db)


# MERGED: The audit file: one SQLite database, in which labels are only ever appended.


_APPLICATION = b"TGAP"
_SOURCE = ("name", "format", "rows", "columns", "sha256")
# Seconds to wait for another rater's write.
_PATIENCE = 30


class Preference(Scale):
    """The scale of a pair's label: 0 if the first answer is better, 1 if the second, 0.5 a tie."""


@dataclass(frozen=True)
class Settings:
    """What was fixed for the draw of this `number`. `shown` are the columns that a rater reads.

    `graders` are the metrics that it was drawn for. The file has the scores of the last,
    from `sources` that were read with the flags in `reading`.
    """

    graders: tuple[str, ...]
    scale: Scale
    versions: tuple[str, ...]
    shown: tuple[str, ...]
    sources: tuple[Input, ...]
    by: str | None
    budget: int | None
    seed: int
    reading: tuple[str, ...]
    number: int = 0

    @property
    def metric(self) -> str:
        return self.graders[-1]

    @property
    def pairs(self) -> bool:
        return isinstance(self.scale, Preference)

    @property
    def scored(self) -> tuple[str, ...]:
        """The versions that have a row for each case. A pair has one, under its new version."""
        return self.versions[-1:] if self.pairs else self.versions

    @property
    def columns(self) -> tuple[str, ...]:
        """Those of `shown` that come from the results."""
        return tuple(name for name in self.shown if name != CODE_NAME)

    @property
    def looked_up(self) -> bool:
        return is_looked_up(self.shown)


@dataclass(frozen=True)
class Item:
    """A drawn answer, as the last draw of it knows it. Only `id` and `texts` may reach a rater."""

    id: str
    case: str
    version: str
    texts: dict[str, str]
    round: int


class Audit:
    """An open audit file, within one transaction.

    `id` tells it from other files. It holds `pairs` of answers to choose between, or single ones.
    """

    def __init__(self, db: sqlite3.Connection, name: str) -> None:
        self.db, self.name = db, name
        row = db.execute("SELECT * FROM audit").fetchone()
        self.id, self.pairs = str(row["id"]), bool(row["pairs"])

    @cached_property
    def draws(self) -> list[Settings]:
        """Oldest first."""
        return [
            _settings(row, Preference if self.pairs else Scale)
            for row in self.db.execute("SELECT * FROM draws ORDER BY draw")
        ]

    @property
    def settings(self) -> Settings:
        """Those of the latest draw."""
        return self.draws[-1]

    @property
    def scale(self) -> Scale:
        """The scale of the labels."""
        return self.draws[0].scale

    def save_draw(self, settings: Settings) -> Settings:
        """Add a draw, or replace that of its number. The labels so far are carried over to it."""
        scale, number = settings.scale, settings.number or len(self.draws) + 1
        self.db.execute("DELETE FROM draws WHERE draw = ?", [number])
        self.add(
            "draws",
            draw=number,
            graders=json.dumps(settings.graders),
            low=scale.low,
            high=scale.high,
            pass_fail=scale.pass_fail,
            lower_is_better=bool(scale.lower_is_better),
            versions=json.dumps(settings.versions),
            shown=json.dumps(settings.shown),
            sources=json.dumps(
                [{key: vars(one)[key] for key in _SOURCE} for one in settings.sources]
            ),
            reading=json.dumps(settings.reading),
            sliced_by=settings.by,
            budget=settings.budget,
            seed=settings.seed,
        )
        self.db.execute("UPDATE audit SET carried = (SELECT coalesce(max(id), 0) FROM labels)")
        del self.draws
        return replace(settings, number=number)

    def rounds(self, draw: Settings) -> int:
        found = self.db.execute("SELECT max(round) FROM picks WHERE draw = ?", [draw.number])
        return int(found.fetchone()[0] or 0)

    def item_ids(self) -> list[str]:
        """Every drawn answer, in the order that raters see them: the latest draw's first."""
        return self.column("SELECT item FROM tallies ORDER BY draw DESC, turn")

    def item(self, name: str) -> Item | None:
        query = (
            "SELECT * FROM picks JOIN items USING (item) WHERE item = ? AND round IS NOT NULL "
            "ORDER BY draw DESC, turn"
        )
        if (row := self.db.execute(query, [name]).fetchone()) is None:
            return None
        return Item(name, row["case_id"], row["version"], json.loads(row["texts"]), row["round"])

    def items(self, names: Sequence[str] | None = None) -> list[Item]:
        """The items of these names, or all."""
        wanted = self.item_ids() if names is None else names
        return [item for name in wanted if (item := self.item(name))]

    def column(self, query: str, *values: object) -> list[Any]:
        return [row[0] for row in self.db.execute(query, values)]

    def frame(self, query: str, *values: object, **schema: Any) -> pl.DataFrame:
        """The rows of a query, whose columns get the names and types of `schema`."""
        cursor = self.db.cursor()
        cursor.row_factory = None
        cursor.execute(query, values)
        batches = iter(lambda: cursor.fetchmany(100_000), [])
        return pl.concat(pl.DataFrame(rows, schema, orient="row") for rows in ([], *batches))

    def add(self, table: str, **row: object) -> None:
        """Append a row, with the time."""
        row["created"] = _now()
        self.db.execute(_insert(table, row), list(row.values()))

    def fill(self, table: str, draw: Settings, rows: pl.DataFrame) -> None:
        rows = rows.rename({"case": "case_id"}, strict=False).with_columns(draw=draw.number)
        self.db.executemany(_insert(table, rows.schema), rows.iter_rows())


def _settings(row: sqlite3.Row, scale: type[Scale]) -> Settings:
    return Settings(
        tuple(json.loads(row["graders"])),
        scale(row["low"], row["high"], bool(row["pass_fail"]), bool(row["lower_is_better"])),
        tuple(json.loads(row["versions"])),
        tuple(json.loads(row["shown"])),
        tuple(Input(**source) for source in json.loads(row["sources"])),
        row["sliced_by"],
        row["budget"],
        row["seed"],
        tuple(json.loads(row["reading"])),
        row["draw"],
    )


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _insert(table: str, columns: Mapping[str, object]) -> str:
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"


def is_audit(source: object) -> bool:
    """Whether a source is the path of an audit file, whatever its name."""
    if not (is_path(source) and os.path.isfile(source) and os.access(source, os.R_OK)):  # noqa: PTH113
        return False
    with Path(source).open("rb") as file:
        head = file.read(72)
    return head.startswith(b"SQLite format 3\0") and head[68:] == _APPLICATION


@contextmanager
def opened(path: FileName, write: bool = False) -> Iterator[Audit]:
    """One transaction. All that is written in it is on disk when it ends, or none is.

    A file of an earlier format is migrated by the first write. Reading leaves it as it is.
    """
    name = os.fspath(path)
    if not is_audit(name):
        problem = "is not an audit file" if os.path.lexists(name) else "does not exist"
        raise InputError(f"{name} {problem}. An audit file is made by truegap audit draw.")
    with _connected(Path(name), name) as db:
        db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        if (found := db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
            raise InputError(
                f"{name} was made by a newer truegap (format {found}; this one reads up to "
                f"{FORMAT}). Upgrade truegap to open it."
            )
        if found < FORMAT and not write:
            with closing(sqlite3.connect(":memory:")) as copy:
                db.backup(copy)
                copy.row_factory = sqlite3.Row
                migrate(copy)
                yield Audit(copy, name)
            return
        if found < FORMAT:
            migrate(db)
        yield Audit(db, name)
        db.execute("COMMIT")


def refuse_existing(path: FileName) -> None:
    if os.path.lexists(path):
        more = Message(", or add to it with {}", Option("into")) if is_audit(path) else ""
        raise InputError(
            "{} exists, and is never overwritten. Choose another {}{}.",
            os.fspath(path),
            Option("out"),
            more,
        )


@contextmanager
def created(path: FileName, pairs: bool = False) -> Iterator[Audit]:
    """A new audit file, which appears whole or not at all, and never in the place of another."""
    name = os.fspath(path)
    with replacing(name) as draft:
        draft.touch()
        with _connected(draft, name) as db:
            db.execute(f"PRAGMA application_id = {int.from_bytes(_APPLICATION)}")
            db.execute("BEGIN")
            create_tables(db)
            db.execute(
                "INSERT INTO audit VALUES (?, ?, 0, ?)", [secrets.token_hex(16), pairs, _now()]
            )
            yield Audit(db, name)
            db.execute("COMMIT")
        # Claims the name, and fails if another draw took it in the meantime.
        Path(name).touch(exist_ok=False)


@contextmanager
def _connected(path: Path, name: str) -> Iterator[sqlite3.Connection]:
    # The default journal keeps an audit in one file, which can be copied between writes.
    address = f"{path.resolve().as_uri()}?mode=rw"
    try:
        with closing(
            sqlite3.connect(address, timeout=_PATIENCE, isolation_level=None, uri=True)
        ) as db:
            db.row_factory = sqlite3.Row
            db.execute("PRAGMA synchronous = EXTRA")
            db.execute("PRAGMA foreign_keys = ON")
            yield db
    except sqlite3.DatabaseError as error:
        raise InputError(f"Cannot use the audit file {name}: {error}.") from error
