"""A long table, with a row for each metric of each answer, turned into a column for each."""

import re
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from truegap.errors import InputError, listing, quoted
from truegap.formats.table import Table
from truegap.infer.layout import Wanted, find_layout
from truegap.infer.readings import Reading, understood
from truegap.infer.repeats import tells_rows_apart
from truegap.spec.metric_names import is_bookkeeping, is_expense, is_label, lower_by_name
from truegap.spec.names import match_name
from truegap.spec.options.option import several
from truegap.spec.options.reading import ReadOptions
from truegap.spec.roles import find_roles, key, rater_column

_METRIC = re.compile(r"(metric|scorer|evaluator|measure|score|feedback)(name|key|type)?|variable")
_MAYBE = re.compile(r"name|key|criteri(on|a)|dimension|aspect|check|rubric|eval(name)?")
_VALUE = re.compile(r"metric(value|score)|val")
MOST_METRICS = 200


def wide_if_long(table: Table, options: ReadOptions, wanted: Wanted, alone: bool) -> Table:
    named = [options.get("version_column") or "", *(options.get("case_column") or "").split(",")]
    taken = [match_name(name, table.frame.columns) or "" for name in named]
    if (found := long_columns(table, taken)) is None:
        return table
    kind, value = found
    if any(match_name(name, table.frame.columns) for name in several(options.get("metric"))[:1]):
        return table
    rest = replace(table, frame=table.frame.drop(kind))
    layout = find_layout(rest, {**options, "metric": value}, wanted, alone)
    if not layout.case:
        return table
    roles = ("version", "repeat", "judge_run", "turn")
    answer = [*layout.case, *(layout.roles[role] for role in roles if role in layout.roles)]
    answer += [one for one in rest.frame.columns if tells_rows_apart(one) or rater_column([one])]
    return _widened(table, kind, value, list(dict.fromkeys(answer)))


def long_columns(table: Table, taken: Sequence[str]) -> tuple[str, str] | None:
    """The column that may name each row's metric, and the one that holds its value."""
    frame = table.frame
    if table.roles or table.metrics or frame.is_empty():
        return None
    values = find_roles(frame.columns, ()).get("score", [])
    values = [
        one for one in frame.columns if key(one) == "value" or _VALUE.fullmatch(key(one))
    ] or values
    if len(values) != 1:
        return None
    free = [
        cells
        for cells in frame.head(MOST_METRICS)
        if cells.name not in (*taken, *values) and cells.dtype == pl.String
    ]
    for names in (_METRIC, _MAYBE):
        for cells in free:
            if names.fullmatch(key(cells.name)):
                return cells.name, values[0]
    for cells in free:
        if not find_roles([cells.name], ()):
            kinds = cells.drop_nulls().unique()
            short = 1 < len(kinds) <= 30 and not (kinds.str.len_chars() > 40).any()
            if short and 2 * sum(lower_by_name(kind) is not None for kind in kinds) > len(kinds):
                return cells.name, values[0]
    return None


def _widened(table: Table, kind: str, value: str, answer: Sequence[str]) -> Table:
    """`answer` are the columns that tell one answer from another. A table in which no answer has
    two metrics is left as it is: its `kind` is a slice."""
    frame = table.frame.with_columns(pl.col(kind).str.strip_chars())
    kinds = frame[kind].unique(maintain_order=True).to_list()
    sure = bool(_METRIC.fullmatch(key(kind)))
    if len(kinds) == 1:
        named = sure or _MAYBE.fullmatch(key(kind))
        if not named or not kinds[0] or (key(value) == "score" and not lower_by_name(kinds[0])):
            return table
    elif frame.n_unique([*answer, kind]) == frame.n_unique(answer):
        opposed = {lower_by_name(one or "") for one in kinds} >= {True, False}
        if not (sure and opposed):
            return table
    if not all(kinds):
        row = (frame[kind].fill_null("") == "").arg_true()[0]
        raise InputError(f"{table.name}, {table.locate(row)}: the {kind} is empty. Fill it in.")
    if len(kinds) > MOST_METRICS:
        raise InputError(
            f"{table.name}: an id has rows for several values of {quoted(kind)}, and there are "
            f"over {MOST_METRICS}, such as {listing(kinds, 3)}. If they are cases, add {kind} to "
            "--case-column."
        )
    keys = [*answer, "_copy"]
    frame = frame.with_row_index("_place").with_columns(
        _copy=pl.int_range(pl.len()).over(*answer, kind)
    )
    frame = frame.with_columns(_first=pl.col("_place").min().over(keys))
    firsts = frame.filter(pl.col("_place") == pl.col("_first"))
    places, parts = firsts["_place"], frame.select(kind, value, "_first").partition_by(kind)
    columns = [
        places.to_frame("_first")
        .join(part, on="_first", how="left", maintain_order="left")[value]
        .alias(part[kind][0])
        for part in parts
    ]
    rest = firsts.drop(kind, value, "_place", "_copy", "_first")
    rest = rest.rename({name: f"other.{name}" for name in kinds if name in rest})
    because = f"each row's {quoted(kind)} says what its {quoted(value)} measures"
    understood(Reading(f"The column {quoted(kind)}", "the names of metrics", because))
    metrics = [
        one for one in kinds if not (is_expense(one) or is_bookkeeping(one) or is_label(one))
    ]
    return replace(
        table,
        frame=rest.hstack(columns),
        locate=lambda row: table.locate(places[row]),
        metrics=tuple(metrics or kinds),
    )
