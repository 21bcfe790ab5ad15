"""Writing the tidy table: a file with a row for each answer, which gives the same results."""

import io
import os
from pathlib import Path

import polars as pl

from truegap.core.files import FileName, write_bytes
from truegap.core.messages import InputError, Option
from truegap.core.names import ROLES, find_roles, is_label
from truegap.core.scores import EXPENSES, Scores
from truegap.describe.resolve import DescribeSpec, ScoredTables, UnscoredTables
from truegap.formats.read import read_tables
from truegap.formats.spreadsheets import escape_formulas

_SEPARATORS = {".csv": ",", ".tsv": "\t"}


def write_tidy(data: ScoredTables | UnscoredTables, spec: DescribeSpec) -> None:
    """Write the scores to `spec.out`, if it is set, in the format that its suffix names.

    The file may replace an earlier tidy table, but no input and nothing else.
    """
    if (out := spec.out) is None or isinstance(data, UnscoredTables):
        return
    target = Path(out)
    if (suffix := target.suffix.lower()) not in (*_SEPARATORS, ".jsonl", ".parquet"):
        raise InputError("{} is {}. End it in .csv, .tsv, .jsonl or .parquet.", Option("out"), out)
    frame, file = _tidy(data.scores, spec.renames_metric), io.BytesIO()
    if suffix == ".jsonl":
        frame.write_ndjson(file)
    elif suffix == ".parquet":
        frame.write_parquet(file)
    else:
        # A file with a NUL in it is not text.
        # A byte order mark tells Excel that it is UTF-8.
        text = frame.with_columns(pl.col(pl.String).str.replace_all("\0", "\ufffd"))
        escape_formulas(text).write_csv(file, separator=_SEPARATORS[suffix], include_bom=True)
    if os.path.isfile(out) and target.stat().st_size:  # noqa: PTH113 (Path raises on long names)
        if any(table.path and target.samefile(table.path) for table in data.originals):
            raise InputError(f"{out} is one of the inputs, and would be lost. Choose another name.")
        if not _is_earlier_export(out, frame) and target.read_bytes() != file.getvalue():
            raise InputError(
                f"{out} exists, and what it holds would be lost. Choose another name, or remove it."
            )
    write_bytes(out, file.getvalue())


def written_name(name: str) -> str:
    """The name under which to write a column that has no role, so that it is not read as one."""
    return f"other.{name}" if find_roles([name], ()) else name


def _is_earlier_export(out: FileName, frame: pl.DataFrame) -> bool:
    """Whether a file has just the columns that are about to be written, and none of labels."""
    try:
        [table] = read_tables([out], {})
    except InputError:
        return False
    return table.frame.columns == frame.columns and not any(map(is_label, frame.columns))


def _tidy(scores: Scores, renames_metric: bool) -> pl.DataFrame:
    frame = scores.frame
    columns = {role: frame[role] for role in ROLES if role in frame}
    if scores.keyed == "none":
        del columns["case"]
    if not renames_metric:
        columns = {
            scores.metric.name if role == "score" else role: columns[role] for role in columns
        }
    for role in EXPENSES:
        if role in columns and any(origin.decimal_comma for origin in scores.origins):
            columns[role] = scores.numbers(role)
    if "question" in columns:
        # Cases are already paired. A reworded question must not separate them when it is read.
        first = frame.select(pl.col("question").drop_nulls().first().over("case")).to_series()
        if (first != frame["question"]).any():
            columns |= {"question": first, "question_as_asked": frame["question"]}
    source_names = {column: name for name, column in scores.names.items()}
    metrics = {scores.find(metric.name): metric for metric in scores.others}
    for column in frame.columns:
        if column not in ROLES and not column.startswith("_"):
            name = source_names.get(column, column)
            if metric := metrics.get(column):
                columns[name] = frame[metric.column]
                continue
            could_be_metric = not renames_metric and "score" in find_roles([name], ())
            name = name if could_be_metric else written_name(name)
            while name in columns:
                name = f"other.{name}"
            columns[name] = frame[column]
    return pl.DataFrame(columns)
