"""From each earlier format of the audit file to the current one, within the open transaction."""

import json
import sqlite3

from truegap.audit_file.identity import content_of, digest, run_of
from truegap.audit_file.schema import create_tables, run_script, tally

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
