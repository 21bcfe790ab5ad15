"""The one way to read a column as a metric: a deciding score, a guard, a cost or a grader."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import polars as pl

from truegap.errors import InputError, quoted
from truegap.formats.numbers import to_numbers
from truegap.infer.outages import is_outage
from truegap.infer.readings import Options, Reading, understood
from truegap.infer.scales import doubtful_code, find_scale, tighter_bounds, usual_bounds
from truegap.infer.told import Told, told_of
from truegap.infer.units import refuse_other_units, refuse_thousandfold
from truegap.scores.table import EXPENSES, Origin, Scores
from truegap.spec.metric import Metric, Source
from truegap.spec.metric_names import is_expense, is_time, lower_by_name
from truegap.spec.roles import key
from truegap.spec.scale import scale_option
from truegap.spec.score_words import JUDGING

_COUNT = re.compile(r"(?i)length|count|calls|steps|turns|words|chars|retries|tokens|^(n|num)[_ ]")
_BECAUSE = {"user": "you said so", "file": "the file says so", "name": "its name says so"}


def measure(scores: Scores, name: str, flag: str = "--metric", amount: bool = False) -> Scores:
    """The same answers, with the column that the user calls `name` as their only score.

    `amount` says that it is like a cost whatever its name, unless it is pass/fail.
    """
    known = [metric for metric in scores.metrics if key(metric.name) == key(name)]
    if known and not amount:
        return scores.measuring(known[0])
    if scores.find(name) == "score":
        return scores.measuring(scores.metric)
    metric, values = read_column(scores, name, flag, amount=amount)
    return replace(scores, frame=scores.frame.with_columns(values)).measuring(metric)


def read_column(
    scores: Scores, name: str, flag: str, amount: bool = False
) -> tuple[Metric, pl.Series]:
    """A column's metric, and its values under the name that the metric has for them."""
    ends = [own for own in scores.columns if own.casefold().endswith(f".{name.casefold()}")]
    column = scores.column(ends[0] if len(ends) == 1 and not scores.find(name) else name, flag)
    _refuse_shared(scores, name)
    own = [spelling for spelling, known in scores.names.items() if known == column]
    refuse_other_units(set(own))
    told, cells = told_of(scores.options, name, main=False), scores.frame[column]
    commas = all(origin.decimal_comma for origin in scores.origins)
    values = cell_values(cells, told, scores.where, f"{quoted(name)} value", commas)
    expense = column in EXPENSES or is_expense(name)
    counts = bool(_COUNT.search(name) and lower_by_name(name) is not False and (values >= 1).any())
    amount = expense or counts or (amount and not values.is_in([0.0, 1.0]).all())
    values, told = without_codes(values, told, amount)
    values = real_times(values, scores, name, told)
    if "error" in scores.frame and not amount and not any(one.is_log for one in scores.origins):
        values = values.set(is_outage(scores.frame["error"], values), None)
    stated = stated_direction(scores.origins, [name, *own])
    if stated is None:
        stated = direction_in_cells(cells, told.words)
    scales = [one.scales[word] for one in scores.origins for word in own if word in one.scales]
    metric, values = find_metric(
        values, name, told, scores.where, stated, next(iter(scales), None), amount, main=False
    )
    return replace(metric, column=f"_metric {name}"), values.alias(f"_metric {name}")


def real_times(values: pl.Series, scores: Scores, name: str, told: Told) -> pl.Series:
    """Times in one unit, and without those of a cache. Any other metric's values as they are."""
    if not is_time(name):
        return values
    if told.scale is None:
        refuse_thousandfold(values, scores.frame["version"], name)
    # Unless times are rounded to whole units, only a cache answers in no time at all.
    return values if (values == 1).any() else values.replace(0.0, None)


def cell_values(
    cells: pl.Series, told: Told, where: Callable[[int], str], what: str, decimal_comma: bool
) -> pl.Series:
    words = [code for code in told.codes if _number(code) is None]
    return to_numbers(cells, where, what, decimal_comma, (*told.unscored, *words), told.words)


def find_metric(
    values: pl.Series,
    name: str,
    told: Told,
    where: Callable[[int], str],
    stated_lower: bool | None = None,
    stated_scale: tuple[float, float] | None = None,
    amount: bool = False,
    main: bool = True,
) -> tuple[Metric, pl.Series]:
    """What the user `told` outranks what the file has `stated`, and that outranks the name."""

    def options(**values: object) -> Options:
        return values if main else {"metrics": {name: values}}

    given = told.scale or stated_scale
    amount = amount or (is_expense(name) and stated_lower is not False)
    try:
        scale, values = find_scale(values, name, where, given, amount)
    except InputError as error:
        if main:
            raise
        place = f"the setting scale under [tool.truegap.metrics.{name}]"
        message = re.sub(r"--scale LOW-HIGH", place, error.message)
        raise InputError(message.replace("outside --scale", f"outside {name}'s scale,")) from None
    sources: dict[Source, bool | None] = {
        "user": told.lower_is_better,
        "file": stated_lower,
        "name": lower_by_name(name),
    }
    source = next((source for source, lower in sources.items() if lower is not None), None)
    scale = replace(scale, lower_is_better=sources[source] if source else None)
    what = f"The good end of {quoted(name)}"
    if source:
        way = "lower" if scale.lower_is_better else "higher"
        understood(Reading(what, way, _BECAUSE[source], {"metrics": {name: {"direction": way}}}))
    else:
        understood(Reading(what, "unknown", "neither the file nor the name says"))
    what, pin = f"The scale of {quoted(name)}", options(scale=scale_option(*scale.bounds))
    because = "it is the usual one for such values"
    if given is not None:
        because = _BECAUSE["user" if told.scale else "file"]
    rivals = {}
    if given is None and (ends := tighter_bounds(scale, values)):
        rivals["{:g} to {:g}".format(*ends)] = options(scale=scale_option(*ends))
    understood(Reading(what, str(scale), because, pin, rivals, limits_only=True))
    if given is None and (code := doubtful_code(scale, values)) is not None:
        rivals = {"not graded": options(unscored=(*told.unscored, f"{code:g}"))}
        what = f"A {code:g} in {quoted(name)}"
        understood(Reading(what, "a score", f"it fits the scale {scale}", pin, rivals))
    return Metric(name, scale, told.unscored, told.statistic, told.per, source), values


def stated_direction(origins: Sequence[Origin], names: Sequence[str]) -> bool | None:
    """Whether lower is better, by the formats that define the metric."""
    said = {
        origin.lower_is_better[name]: origin.input.name
        for origin in origins
        for name in names
        if name in origin.lower_is_better
    }
    if len(said) > 1:
        raise InputError(
            f"A lower {quoted(names[0])} is better in {said[True]}, and a higher one in "
            f"{said[False]}, so they cannot be compared. Score both the same way."
        )
    return next(iter(said), None)


def direction_in_cells(cells: pl.Series, words: Mapping[str, float]) -> bool | None:
    """Whether lower is better, by cells that say pass and fail, or good and bad."""
    if cells.dtype.is_numeric():
        return None
    seen = {cell.strip().lower() for cell in cells.drop_nulls().head(1000).cast(pl.String).unique()}
    # An attack that "failed", beside one that "succeeded", is good news.
    if seen & (JUDGING - set(words)) and not seen & {"success", "succeeded"}:
        return False
    if len(set(words.values())) < 2 or not seen & set(words):
        return None
    top, bottom = (lower_by_name(pick(words, key=words.__getitem__)) for pick in (max, min))
    return top if top is not None or bottom is None else not bottom


def _number(text: str) -> float | None:
    return float(text) if re.fullmatch(r"[-+]?\d+\.?\d*", text) else None


def without_codes(values: pl.Series, told: Told, amount: bool) -> tuple[pl.Series, Told]:
    """`--unscored 0`, meant for ratings, must not hide the failures of a pass/fail guard."""
    codes = {number: code for code in told.codes if (number := _number(code)) is not None}
    if not codes:
        return values, told
    rest = values.filter(~values.is_in(list(codes)))
    low, high = usual_bounds(float(str(rest.min() or 0)), float(str(rest.max() or 0)))
    outside = [one for one in codes if (one < 0 if amount else not low <= one <= high)]
    unscored = (*told.unscored, *(codes[one] for one in outside))
    return values.set(values.is_in(outside), None), replace(told, unscored=unscored)


def _refuse_shared(scores: Scores, name: str) -> None:
    if "versions" in scores.origins[0].input.columns and not scores.aggregated:
        raise InputError(
            f"In a table with a column per version, {quoted(name)} is the same for all of them. "
            "Use a row per answer to compare it."
        )
