"""What is compared must measure the same thing, in the same units, under the same names."""

from dataclasses import replace

import polars as pl

from truegap.core.cells import to_numbers
from truegap.core.messages import Ambiguous, InputError, Message, Option, listing
from truegap.core.names import ROLES, is_expense, key, lower_by_name
from truegap.core.options import ReadOptions
from truegap.formats.table import NO_METRIC
from truegap.infer.metrics import refuse_other_units, seconds_in
from truegap.infer.tidy import Tidy

# Fewer scores than this say little about their scale.
_ENOUGH = 5
_LEAST, _MIDDLE, _MOST = pl.col("least"), pl.col("middle"), pl.col("most")
# What marks one version as on a short scale, and another as on a longer one.
_APART_IN_FILES = [(_MOST.le(top), _MIDDLE.gt(top)) for top in (1, 5, 10)]
# One table is seldom on two scales. There it takes a wider gulf, no overlap at all, or many scores
# that crowd up to the end of a scale and stop, while another version's reach the end of the next.
_APART_IN_A_TABLE = [
    (_MOST.le(1), _MIDDLE.gt(10) | (_LEAST.ge(1) & _MIDDLE.gt(1))),
    *(
        (
            _MOST.eq(top) & _MIDDLE.gt(0.6 * top) & pl.col("count").ge(20),
            _MIDDLE.gt(top) & _MOST.is_between(0.9 * longer, longer),
        )
        for top, longer in ((5, 10), (10, 100))
    ),
]


def check_comparable(parts: list[Tidy], options: ReadOptions) -> list[Tidy]:
    """The parts, ready to be stacked; or the reason that their scores cannot be compared."""
    if len(parts) > 1:
        _refuse_other_metrics([part for part in parts if part.metric != NO_METRIC])
        parts = _in_one_unit(_by_question(_one_spelling(parts)), "latency")
    if all(is_expense(part.metric) for part in parts):
        parts = _in_one_unit(parts, "score")
        refuse_other_units({part.metric for part in parts})
    elif options.get("scale") is None and not any(part.table.run for part in parts):
        _check_scales(parts)
    return parts


def _in_one_unit(parts: list[Tidy], role: str) -> list[Tidy]:
    """Times in the unit of the first part that states one."""
    units = [seconds_in(part.layout.roles.get(role, "")) for part in parts]
    first = next(filter(None, units), 1.0)

    def converted(part: Tidy, factor: float) -> Tidy:
        try:
            times = to_numbers(part.frame[role], str, decimal_comma=part.table.decimal_comma)
        except InputError:
            # It is met again, and reported with its line, by whatever uses the column.
            return part
        return replace(part, frame=part.frame.with_columns(times * factor))

    return [
        part if unit in (None, first) else converted(part, (unit or first) / first)
        for part, unit in zip(parts, units, strict=True)
    ]


def _one_spelling(parts: list[Tidy]) -> list[Tidy]:
    """`Tool Calls` in one file and `tool_calls` in another are one column."""
    first: dict[str, str] = {}
    renamed = []
    for part in parts:
        columns = [name for name in part.names.values() if name not in ROLES and name[:1] != "_"]
        keys = [key(column) for column in columns]
        meant = {
            column: first.setdefault(name, column)
            for column, name in zip(columns, keys, strict=True)
            if name and keys.count(name) == 1
        }
        names = {
            source_name: meant.get(column, column) for source_name, column in part.names.items()
        }
        renamed.append(replace(part, frame=part.frame.rename(meant), names=names))
    return renamed


def _by_question(parts: list[Tidy]) -> list[Tidy]:
    """Where a file knows its cases only by their question, the ids of the others are no use."""
    bare = [part.layout.case == (part.layout.roles.get("question"),) for part in parts]
    if all(bare) or not any(bare):
        return parts
    if any("question" not in part.frame or part.frame["question"].null_count() for part in parts):
        return parts
    question = pl.col("question").cast(pl.String).str.strip_chars()
    return [
        replace(
            part,
            frame=part.frame.with_columns(case=question),
            origin=replace(
                part.origin,
                input=replace(
                    part.origin.input,
                    columns={**part.origin.input.columns, "case": part.layout.roles["question"]},
                ),
            ),
        )
        for part in parts
    ]


def _refuse_other_metrics(parts: list[Tidy]) -> None:
    """Logs of one harness must agree on the metric. Tables may call it what they like, unless one
    holds the other's beside its own."""
    for form in {part.table.format if part.table.run else None for part in parts}:
        same = [part for part in parts if form == (part.table.format if part.table.run else None)]
        metrics = list(dict.fromkeys(part.metric for part in same))
        if len(set(map(key, metrics))) == 1:
            continue
        held = [part.table.metrics if form else part.table.frame.columns for part in same]
        offered = held[0] if form else metrics
        shared = [metric for metric in offered if all(metric in columns for columns in held)]
        what = Message("The files are scored by different metrics, {}", listing(metrics))
        if shared:
            raise Ambiguous.among(Message("{}. They share", what), "metric", shared)
        if form or {lower_by_name(name) for name in metrics} >= {True, False}:
            raise InputError("{}, and share none. Score them the same way.", what)


def _check_scales(parts: list[Tidy]) -> None:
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
    """0.85 for one version and 85 for another would read as a huge gap.

    `ranges` has each version's `name`, its `least`, `middle` and `most` score, and their `count`.
    """
    ranges = ranges.filter(pl.col("count") >= _ENOUGH)
    # A run that failed throughout is at the bottom of any scale.
    varied = ranges.filter(pl.col("least") < pl.col("most"))
    for on_short, on_long in _APART_IN_FILES if sources > 1 else _APART_IN_A_TABLE:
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
