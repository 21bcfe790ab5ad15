"""Recorded rows as the tidy table."""

import csv
import io
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from truegap.testing.rows import Row

# What a spreadsheet would run: anything but a number that starts with one of these signs.
_FORMULA = re.compile(r"(?![-+][\d.]+(e[-+]?\d+)?\Z)\s*[-+=@]")


def tidy_rows(recorded: list[Row], settings: Mapping[str, Any]) -> list[Row]:
    """Rows with the same columns, under the names that the team's settings will look for."""
    columns = dict.fromkeys(["case", "score", *(name for row in recorded for name in row)], "")
    names = {"case": settings.get("case_column"), "score": settings.get("metric")}
    names = {role: name for role, name in names.items() if name and name not in columns}
    if (version := settings.get("version_column")) and version not in columns:
        columns[version] = "pytest"
    repeated = len({row["case"] for row in recorded}) < len(recorded)
    seen: Counter[str] = Counter()
    rows = []
    for row in recorded:
        seen[row["case"]] += 1
        cells = columns | row
        if repeated and "judge_run" not in columns:
            cells["repeat"] = cells.get("repeat") or str(seen[row["case"]])
        rows.append({names.get(name) or name: _as_text(cell) for name, cell in cells.items()})
    return rows


def to_csv(rows: list[Row]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def _as_text(cell: str) -> str:
    # A model's answer can hold half of an emoji, which UTF-8 cannot.
    cell = re.sub(r"\r\n?", "\n", cell.encode(errors="backslashreplace").decode())
    return "'" * bool(_FORMULA.match(cell)) + cell
