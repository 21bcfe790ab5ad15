"""The tables of the current format, and the one among them that follows from the rest."""

import sqlite3
from pathlib import Path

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
