"""Tables with a row for each metric of each answer, which are given a column for each metric."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from truegap.core.messages import InputError, Message, Option, UserText, listing
from truegap.core.names import (
    find_roles,
    is_bookkeeping,
    is_expense,
    is_label,
    key,
    lower_by_name,
    match_name,
)
from truegap.core.options import ReadOptions, several
from truegap.core.spec import Inference
from truegap.formats.table import Table
from truegap.infer.failures import has_failure_reports
from truegap.infer.keys import METRIC, names_metrics
from truegap.infer.maximums import is_maximum
from truegap.infer.score_columns import graded_columns, may_be_metric
from truegap.infer.structure import Structure
from truegap.infer.tidy import refuse_empty

_MAX_METRICS = 200
_VALUES = ("value", "val", "metricvalue", "metricscore")


def long_columns(table: Table, taken: Sequence[str | None] = ()) -> tuple[str, str] | None:
    """By their names, the column that may name each row's metric and the one with its value."""
    if table.roles or table.metrics or len(values := _named_values(table)) != 1:
        return None
    first, value = table.frame.head(_MAX_METRICS), values[0]
    texts = [c for c in first if c.name not in (*taken, value) and c.dtype == pl.String]
    for cells in sorted(texts, key=lambda cells: not METRIC.fullmatch(key(cells.name))):
        is_free = METRIC.fullmatch(key(cells.name)) or not find_roles([cells.name], ())
        if is_free and names_metrics(cells.name, cells.drop_nulls().unique()):
            return cells.name, value
    return None


def with_metric_columns(
    table: Table, options: ReadOptions, structure: Structure
) -> tuple[Table, tuple[Inference, ...]]:
    """The table with a column for each metric if it has a row for each, and the inference made."""
    typed = several(options.get("metric"))[:1]
    if not structure.case or any(match_name(name, table.frame.columns) for name in typed):
        return table, ()
    keys = [*structure.case, structure.version, *structure.rounds, *structure.settings]
    columns = long_columns(table, [*structure.case, structure.version])
    if structure.measure:
        free = [name for name in table.frame.columns if name not in keys and may_be_metric(name)]
        values = _named_values(table)
        values = values if len(values) == 1 else [*graded_columns(table, free, options)]
        columns = (structure.measure, values[0]) if len(values) == 1 else None
    if columns is None:
        return table, ()
    names, value = columns
    answer = [name for name in dict.fromkeys(keys) if name and name != names]
    if not _holds_metrics(table.frame, names, value, answer):
        return table, ()
    reason = Message("each row's {} says what its {} measures", UserText(names), UserText(value))
    inference = Inference(Message("The column {}", UserText(names)), "the names of metrics", reason)
    return _pivoted(table, names, value, answer), (inference,)


def _named_values(table: Table) -> list[str]:
    values = [name for name in table.frame.columns if key(name) in _VALUES]
    return values or find_roles(table.frame.columns, ()).get("score", [])


def _holds_metrics(frame: pl.DataFrame, column: str, value: str, answer: Sequence[str]) -> bool:
    """Whether a column names metrics. If no answer has two of them, it may be only a slice."""
    names = frame[column].cast(pl.String).str.strip_chars().fill_null("").unique()
    if len(names) == 1:
        return bool(names[0]) and (key(value) != "score" or bool(lower_by_name(names[0])))
    if frame.n_unique([*answer, column]) > frame.n_unique(answer):
        return True
    opposed = set(map(lower_by_name, names[:_MAX_METRICS])) >= {True, False}
    return opposed and bool(METRIC.fullmatch(key(column))) and key(column) not in ("name", "key")


def _pivoted(table: Table, name_column: str, value: str, answer: Sequence[str]) -> Table:
    """Turn a row per metric into a column per metric. The `answer` columns identify an answer."""
    frame = table.frame.with_columns(pl.col(name_column).cast(pl.String).str.strip_chars())
    cells = refuse_empty(frame[name_column], name_column, table.where)
    names = cells.unique(maintain_order=True).to_list()
    if len(names) > _MAX_METRICS:
        raise InputError(
            "{}: an id has rows for several values of {}, and there are over {}, such as {}. If "
            "they are cases, add {} to {}.",
            table.name,
            UserText(name_column),
            _MAX_METRICS,
            listing(names, 3),
            name_column,
            Option("case_column"),
        )
    # A metric that comes again for the same answer belongs to a repeat of it.
    copy = pl.int_range(pl.len()).over(*answer, name_column)
    frame = frame.with_row_index("_place").with_columns(_copy=copy)
    frame = frame.with_columns(_first=pl.col("_place").min().over(*answer, "_copy"))
    firsts = frame.filter(pl.col("_place") == pl.col("_first"))
    # Each metric has a maximum and a failed grading of its own.
    others = [name for name in table.frame.columns if name not in (*answer, name_column, value)]
    limits = [name for name in others if is_maximum(name, ["score"])]
    own = [*limits, *(name for name in others if has_failure_reports(frame[name]))]
    places, columns = firsts["_place"], []
    for part in frame.select(name_column, value, "_first", *own).partition_by(name_column):
        metric = part[name_column][0]
        rows = places.to_frame("_first").join(part, on="_first", how="left", maintain_order="left")
        columns += [rows[value].alias(metric), *(rows[n].alias(f"{metric}.{n}") for n in own)]
    rest = firsts.drop(name_column, value, "_place", "_copy", "_first", *limits)
    rest = rest.rename({name: f"other.{name}" for name in names if name in rest})
    metrics = [n for n in names if not (is_expense(n) or is_bookkeeping(n) or is_label(n))]
    return replace(table.with_rows(places, rest.hstack(columns)), metrics=tuple(metrics or names))
