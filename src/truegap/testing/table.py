"""Recorded rows as the tidy table."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from truegap.formats.files.formulas import inert
from truegap.infer.told import without_directions
from truegap.questions.describe.export import written_name
from truegap.spec.options.option import only, several
from truegap.spec.options.reading import ReadOptions
from truegap.spec.roles import find_roles
from truegap.testing.rows import Row


def tidy_table(recorded: list[Row], settings: Mapping[str, Any]) -> pl.DataFrame:
    """One table, whose columns have the names that the team's settings will look for."""
    columns = list(dict.fromkeys(["case", *(name for row in recorded for name in row)]))
    # Where no test got as far as a score, nothing says which metrics there would have been.
    if "score" in columns or not set(columns) - {"case", "error"}:
        columns = list(dict.fromkeys(["case", "score", *columns]))
    cells = {name: [row.get(name) or None for row in recorded] for name in columns}
    table = pl.DataFrame(cells, schema=dict.fromkeys(columns, pl.String))
    roles = find_roles(columns, ())
    answer = [name for name in ("case", "metric") if name in columns]
    if table.select(answer).is_duplicated().any() and not {"repeat", "judge_run"} & set(roles):
        table = table.with_columns(repeat=pl.int_range(1, pl.len() + 1).over(answer))
    if (version := settings.get("version_column")) and version not in columns:
        table = table.with_columns(pl.lit("pytest").alias(version))
    metrics = several(without_directions(only(ReadOptions, settings), columns).get("metric"))
    names = {"case": settings.get("case_column")}
    if "score" in columns and "metric" not in columns:
        names["score"] = metrics[0] if metrics else None
    for role, wanted in names.items():
        if wanted is None:
            # A column such as `id` or `correct` would leave a reader unsure which is meant.
            table = table.rename({name: written_name(name) for name in roles[role] if name != role})
        elif wanted not in columns:
            table = table.rename({role: wanted})
    return table


def named(table: pl.DataFrame, settings: Mapping[str, Any]) -> pl.DataFrame:
    """The table with a name for its version. In a file it goes by the file's name."""
    if "version_column" in settings or "version" in find_roles(table.columns, ()):
        return table
    return table.with_columns(version=pl.lit("this run"))


def to_csv(table: pl.DataFrame) -> str:
    return inert(table).write_csv()
