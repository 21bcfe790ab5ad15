"""What is compared must measure the same thing, in the same units, under the same names."""

from dataclasses import replace

import polars as pl

from truegap.core.cells import to_numbers
from truegap.core.messages import Ambiguous, InputError, Message, Option, listing
from truegap.core.names import ROLES, is_expense, key, lower_by_name
from truegap.core.options import ReadOptions
from truegap.formats.table import NO_METRIC
from truegap.infer.metrics import refuse_other_units, seconds_in
from truegap.infer.tidy import TidyTable

# Fewer scores than this say little about their scale.
_MIN_SCORES = 5
_LEAST, _MIDDLE, _MOST = pl.col("least"), pl.col("middle"), pl.col("most")
# Pairs of conditions: one marks a version as on a short scale, the other as on a longer one.
_SCALE_CLASH_ACROSS_FILES = [(_MOST.le(top), _MIDDLE.gt(top)) for top in (1, 5, 10)]
# A single table seldom mixes scales, so it needs stronger evidence: a wider gap, no overlap, or
# many scores piled up at the top of one scale while another version's reach the top of the next.
_SCALE_CLASH_IN_A_TABLE = [
    (_MOST.le(1), _MIDDLE.gt(10) | (_LEAST.ge(1) & _MIDDLE.gt(1))),
    *(
        (
            _MOST.eq(top) & _MIDDLE.gt(0.6 * top) & pl.col("count").ge(20),
            _MIDDLE.gt(top) & _MOST.is_between(0.9 * longer, longer),
        )
        for top, longer in ((5, 10), (10, 100))
    ),
]


def check_comparable(parts: list[TidyTable], options: ReadOptions) -> list[TidyTable]:
    """Align the parts' column names, case ids and time units. Raises if their scores clash."""
    if len(parts) > 1:
        _refuse_other_metrics([part for part in parts if part.metric != NO_METRIC])
        parts = _in_one_unit(_key_by_question(_unify_column_names(parts)), "latency")
    if all(is_expense(part.metric) for part in parts):
        parts = _in_one_unit(parts, "score")
        refuse_other_units({part.metric for part in parts})
    elif options.get("scale") is None and not any(part.table.run for part in parts):
        _check_scales(parts)
    return parts


def _in_one_unit(parts: list[TidyTable], role: str) -> list[TidyTable]:
    """Times in the unit of the first part that states one."""
    units = [seconds_in(part.layout.roles.get(role, "")) for part in parts]
    first = next(filter(None, units), 1.0)

    def converted(part: TidyTable, factor: float) -> TidyTable:
        try:
            times = to_numbers(part.frame[role], str, decimal_comma=part.table.decimal_comma)
        except InputError:
            # Whatever uses the column will raise this again, with its line number.
            return part
        return replace(part, frame=part.frame.with_columns(times * factor))

    return [
        part if unit in (None, first) else converted(part, (unit or first) / first)
        for part, unit in zip(parts, units, strict=True)
    ]


def _unify_column_names(parts: list[TidyTable]) -> list[TidyTable]:
    """`Tool Calls` in one file and `tool_calls` in another are one column."""
    first: dict[str, str] = {}
    renamed = []
    for part in parts:
        columns = [name for name in part.names.values() if name not in ROLES and name[:1] != "_"]
        keys = [key(column) for column in columns]
        renames = {
            column: first.setdefault(name, column)
            for column, name in zip(columns, keys, strict=True)
            if name and keys.count(name) == 1
        }
        names = {
            source_name: renames.get(column, column) for source_name, column in part.names.items()
        }
        renamed.append(replace(part, frame=part.frame.rename(renames), names=names))
    return renamed


def _key_by_question(parts: list[TidyTable]) -> list[TidyTable]:
    """If some file has no case ids, identify the cases of all files by their question."""
    has_no_ids = [part.layout.case == (part.layout.roles.get("question"),) for part in parts]
    if all(has_no_ids) or not any(has_no_ids):
        return parts
    if any("question" not in part.frame or part.frame["question"].null_count() for part in parts):
        return parts
    question = pl.col("question").cast(pl.String).str.strip_chars()
    keyed = []
    for part in parts:
        columns = {**part.origin.input.columns, "case": part.layout.roles["question"]}
        origin = replace(part.origin, input=replace(part.origin.input, columns=columns))
        keyed.append(replace(part, frame=part.frame.with_columns(case=question), origin=origin))
    return keyed


def _refuse_other_metrics(parts: list[TidyTable]) -> None:
    """Refuse files that are scored by different metrics.

    Logs of one harness must agree on the metric's name. Plain tables may name it differently,
    unless one of those names is a column in all of them, or the names imply opposite directions.
    """
    for harness in {part.table.format if part.table.run else None for part in parts}:
        same = [
            part for part in parts if harness == (part.table.format if part.table.run else None)
        ]
        metrics = list(dict.fromkeys(part.metric for part in same))
        if len(set(map(key, metrics))) == 1:
            continue
        available = [part.table.metrics if harness else part.table.frame.columns for part in same]
        offered = available[0] if harness else metrics
        shared = [metric for metric in offered if all(metric in columns for columns in available)]
        what = Message("The files are scored by different metrics, {}", listing(metrics))
        if shared:
            raise Ambiguous.among(Message("{}. They share", what), "metric", shared)
        if harness or {lower_by_name(name) for name in metrics} >= {True, False}:
            raise InputError("{}, and share none. Score them the same way.", what)


def _check_scales(parts: list[TidyTable]) -> None:
    if not any((part.frame["score"] > 1).any() for part in parts):
        return
    score = pl.col("score")
    ranges = pl.concat(
        part.frame.group_by(
            name=pl.col("version") if "version" in part.frame else pl.lit(part.table.name),
            maintain_order=True,
        ).agg(least=score.min(), middle=score.median(), most=score.max(), count=score.count())
        for part in parts
    )
    refuse_other_scales(ranges, len(parts))


def refuse_other_scales(ranges: pl.DataFrame, sources: int) -> None:
    """Refuse versions on different scales, such as 0.85 and 85, which would look like a huge gap.

    `ranges` has each version's `name`, its `least`, `middle` and `most` score, and their `count`.
    """
    ranges = ranges.filter(pl.col("count") >= _MIN_SCORES)
    # A run that failed throughout is at the bottom of any scale.
    varied = ranges.filter(pl.col("least") < pl.col("most"))
    for on_short, on_long in _SCALE_CLASH_ACROSS_FILES if sources > 1 else _SCALE_CLASH_IN_A_TABLE:
        low, high = varied.filter(on_short), ranges.filter(on_long)
        if low.height and high.height:
            shorter, longer = (
                "{least:g} to {most:g} in {name}".format(**side.row(0, named=True))
                for side in (low, high)
            )
            raise InputError(
                "The scores seem to be on different scales: {}, and {}.\n"
                "Put them on one scale. If they are on one, give it with {}.",
                shorter,
                longer,
                Option("scale", "LOW-HIGH"),
            )
