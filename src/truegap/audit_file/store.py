"""The audit file: one SQLite database, in which labels are only ever appended."""

import json
import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from truegap.errors import InputError
from truegap.files import FileName, replacing
from truegap.formats.frames.objects import is_path
from truegap.results.base import Input
from truegap.spec.scale import Scale

FORMAT = 1
# Shown in place of the version, where raters look answers up. It is no column of the results.
CODE_NAME = "code name"
_APPLICATION = b"TGAP"
_SOURCE = ("name", "format", "rows", "columns", "sha256")
# Seconds to wait for another rater's write.
_PATIENCE = 30


@dataclass(frozen=True)
class Settings:
    """What was fixed at the first draw. `shown` are the columns that a rater reads."""

    metric: str
    scale: Scale
    versions: tuple[str, ...]
    shown: tuple[str, ...]
    sources: tuple[Input, ...]
    by: str | None
    budget: int | None
    seed: int

    @property
    def columns(self) -> tuple[str, ...]:
        """Those of `shown` that come from the results."""
        return tuple(name for name in self.shown if name != CODE_NAME)

    @property
    def looked_up(self) -> bool:
        """Whether raters are pointed to answers that are kept elsewhere."""
        return "answer" not in self.shown and "case" in self.shown


@dataclass(frozen=True)
class Item:
    """A drawn answer. Only `id` and `texts` may reach a rater."""

    id: str
    case: str
    version: str
    texts: dict[str, str]
    round: int


class Audit:
    """An open audit file, within one transaction."""

    def __init__(self, db: sqlite3.Connection, name: str) -> None:
        self.db, self.name = db, name

    @cached_property
    def settings(self) -> Settings:
        row = self.db.execute("SELECT * FROM audit").fetchone()
        return Settings(
            row["metric"],
            Scale(row["low"], row["high"], bool(row["pass_fail"]), bool(row["lower_is_better"])),
            tuple(json.loads(row["versions"])),
            tuple(json.loads(row["shown"])),
            tuple(
                Input(**{key: source[key] for key in _SOURCE})
                for source in json.loads(row["sources"])
            ),
            row["sliced_by"],
            row["budget"],
            row["seed"],
        )

    def begin(self, settings: Settings) -> None:
        scale = settings.scale
        self.add(
            "audit",
            metric=settings.metric,
            low=scale.low,
            high=scale.high,
            pass_fail=scale.pass_fail,
            lower_is_better=scale.lower_is_better,
            versions=json.dumps(settings.versions),
            shown=json.dumps(settings.shown),
            sources=json.dumps(
                [{key: vars(one)[key] for key in _SOURCE} for one in settings.sources]
            ),
            sliced_by=settings.by,
            budget=settings.budget,
            seed=settings.seed,
        )

    def rounds(self) -> int:
        found = self.db.execute("SELECT max(round) FROM items WHERE round IS NOT NULL")
        return int(found.fetchone()[0] or 0)

    def item_ids(self) -> list[str]:
        """The drawn answers, in the order that raters see them."""
        rows = self.db.execute("SELECT item FROM items WHERE round IS NOT NULL ORDER BY turn")
        return [item for (item,) in rows]

    def item(self, name: str) -> Item | None:
        query = "SELECT * FROM items WHERE item = ? AND round IS NOT NULL"
        if (row := self.db.execute(query, [name]).fetchone()) is None:
            return None
        texts = dict(zip(self.settings.shown, json.loads(row["texts"]), strict=True))
        return Item(name, row["case_id"], row["version"], texts, row["round"])

    def items(self) -> list[Item]:
        return [item for name in self.item_ids() if (item := self.item(name))]

    def frame(self, query: str, **schema: Any) -> pl.DataFrame:
        """The rows of a query, whose columns get the names and types of `schema`."""
        cursor = self.db.cursor()
        cursor.row_factory = None
        cursor.execute(query)
        batches = iter(lambda: cursor.fetchmany(100_000), [])
        return pl.concat(pl.DataFrame(rows, schema, orient="row") for rows in ([], *batches))

    def add(self, table: str, **row: object) -> None:
        """Append a row, with the time."""
        row["created"] = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        self.db.execute(_insert(table, row), list(row.values()))

    def fill(self, table: str, rows: pl.DataFrame) -> None:
        rows = rows.rename({"case": "case_id"}, strict=False)
        self.db.executemany(_insert(table, rows.schema), rows.iter_rows())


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
    """One transaction. All that is written in it is on disk when it ends, or none is."""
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
        yield Audit(db, name)
        db.execute("COMMIT")


def refuse_existing(path: FileName) -> None:
    if os.path.lexists(path):
        more = ", or draw more cases into it with --add N" * is_audit(path)
        raise InputError(
            f"{os.fspath(path)} exists, and is never overwritten. Choose another --out{more}."
        )


@contextmanager
def created(path: FileName) -> Iterator[Audit]:
    """A new audit file, which appears whole or not at all, and never in the place of another."""
    name = os.fspath(path)
    with replacing(name) as draft:
        draft.touch()
        with _connected(draft, name) as db:
            db.execute(f"PRAGMA application_id = {int.from_bytes(_APPLICATION)}")
            db.execute(f"PRAGMA user_version = {FORMAT}")
            db.executescript("BEGIN;" + Path(__file__).with_name("schema.sql").read_text("utf-8"))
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
