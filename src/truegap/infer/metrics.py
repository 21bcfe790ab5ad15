"""Reading a column as a metric: its values, its scale, its direction and its unscored answers.

A deciding score, a guard, a cost and a second grader are all read in this one way.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from math import ceil, inf, isfinite

import numpy as np
import polars as pl
from numpy.typing import NDArray

from truegap.core.cells import Reading, map_option, read_cells, scores_of_words, to_numbers
from truegap.core.cells import direction_in_cells as direction_in_cells
from truegap.core.messages import InputError, Message, Note, Option, UserText, listing
from truegap.core.metric_settings import MetricOverrides, scale_advice
from truegap.core.names import is_expense, is_time, lower_by_name
from truegap.core.options import ScaleOption
from truegap.core.scores import EXPENSES, Origin, Scores
from truegap.core.spec import Inference, Metric, Scale, Source, parse_scale, scale_option
from truegap.infer.failure_codes import possible_codes
from truegap.infer.failures import find_placeholders, scored_error_notes
from truegap.infer.maximums import as_shares, find_maximum

Bounds = tuple[float, float]
Floats = NDArray[np.float64]
_COMMON_SCALES = ((0, 1), (1, 5), (0, 5), (1, 10), (0, 10), (0, 100), (-1, 1))
# Single precision, in which similarities are often computed, errs by a few parts in ten million.
_ROUNDING_NOISE = 1e-5
# Times that differ by this factor are more likely in different units than really so different.
_UNIT_CHANGE_RATIO = 300
_MILLISECONDS = re.compile(r"(?i)ms\W*$")
_SECONDS = re.compile(r"(?i)(seconds|[\W_]s)\W*$")
_COUNT = re.compile(r"(?i)length|count|calls|steps|turns|words|chars|retries|tokens|^(n|num)[_ ]")
# The first metric's cells as written, from sources with only fixed words and from any others.
_FIXED, _WRITTEN = "_fixed_words", "_written"
_REASONS = {"user": "you said so", "file": "the file says so", "name": "its name says so"}


def measure(scores: Scores, name: str, flag: str = Option("metric")) -> Scores:
    """The same answers, with the column that the user calls `name` as their only score."""
    if known := scores.known_metric(name):
        return scores.measuring(known)
    metric, values = read_column(scores, name, flag)
    scores = replace(scores, frame=scores.frame.with_columns(values))
    return scores.with_inferences(*metric.inferences).measuring(metric)


def read_column(
    scores: Scores, name: str, flag: str, amount: bool = False
) -> tuple[Metric, pl.Series]:
    """Read a column as a metric. Returns the metric and its values, named `metric.column`.

    `flag` is the option that named the column, for errors. `amount` means that it is like a cost
    whatever its name, unless it is pass/fail.
    """
    if (column := scores.find(name)) is None:
        paths = [path for path in scores.columns if path.casefold().endswith(f".{name.casefold()}")]
        column = scores.column(paths[0] if len(paths) == 1 else name, flag)
    origin = scores.origins[0]
    if "versions" in origin.input.columns and not (scores.aggregated or column in origin.stacked):
        raise InputError(
            "In a table with a column per version, {} is the same for all of them. To compare it, "
            "give each version its own column, or use a row per answer.",
            UserText(name),
        )
    spellings = [spelling for spelling, known in scores.names.items() if known == column]
    refuse_other_units(set(spellings))
    overrides = scores.metric_settings.of(name, main=False)
    stated = stated_direction(scores.origins, [name, *spellings])
    what = Message("{} value", UserText(name))
    reading = _read_whole(scores, scores.frame[column], name, overrides, stated, what)
    values = reading.values
    expense = column in EXPENSES or is_expense(name)
    counts = bool(_COUNT.search(name) and lower_by_name(name) is not False and (values >= 1).any())
    amount = expense or counts or (amount and not values.is_in([0.0, 1.0]).all())
    scales = (origin.scales.get(word) for origin in scores.origins for word in spellings)
    scale = next(filter(None, scales), None)
    metric, values = read_metric(
        scores, values, name, overrides, stated, scale, amount, False, reading
    )
    return replace(metric, column=f"_metric {name}"), values.alias(f"_metric {name}")


def read_metric(
    scores: Scores,
    values: pl.Series,
    name: str,
    overrides: MetricOverrides,
    stated_lower: bool | None = None,
    stated_scale: Bounds | None = None,
    amount: bool = False,
    main: bool = True,
    reading: Reading | None = None,
) -> tuple[Metric, pl.Series]:
    """As `find_metric`, for `values` that are a column of `scores`, whose rows may say more.

    A placeholder becomes unscored, and a score whose maximum varies becomes a share of it. With no
    `reading` of their cells, the `values` are the first metric's, from `score_columns`.
    """
    if reading is None and _WRITTEN in scores.frame:
        cells = scores.frame.select(pl.coalesce(f"^({_FIXED}|{_WRITTEN})$")).to_series()
        reading = _read_whole(scores, cells, name, overrides, stated_lower, "score")
        values = reading.values.zip_with(cells.is_not_null(), values).alias(values.name)
    reading = reading or Reading(values)
    if reading.lower_is_better is not None and (stated_lower is None or reading.words):
        stated_lower = reading.lower_is_better
    if reading.out_of is not None:
        values = (values * reading.out_of.fill_null(1)).round_sig_figs(12)
    values, overrides = _without_shared_codes(values, overrides, amount)
    if is_time(name):
        if overrides.scale is None:
            _refuse_mixed_time_units(values, scores.frame["version"], name)
        # A time of 0 is a cache hit, unless times are rounded to whole units.
        values = values if (values == 1).any() else values.replace(0.0, None)
    _, lower = _direction(name, overrides, stated_lower)
    # The first metric may have taken its name from its file.
    column = name if scores.find(name) else scores.metric.name
    placeholders = find_placeholders(scores, values, column, lower, amount or is_expense(name))
    values, notes, doubtful = placeholders.values, placeholders.notes, placeholders.doubtful
    if scores.find(column) == "score":
        notes += tuple(scored_error_notes(scores, values))

    stated = overrides.scale or stated_scale
    bounds = (0.0, 1.0) if stated is None else parse_scale(stated)
    # A ratio of sums, and a scale with no upper end, both ask for the counts as they are.
    as_counts = overrides.per or scores.metric_settings.per or not isfinite(bounds[1] - bounds[0])
    limits, out_of = reading.out_of, None
    if as_counts or limits is None:
        limits = None if as_counts else find_maximum(scores, values, column, main)
    if limits is not None and limits.min() != limits.max():
        values, note = as_shares(scores, values, limits, bounds)
        stated_scale, out_of, notes = bounds, limits.name, (*notes, note)
        if doubtful is not None:
            share = min(doubtful / (float(str(limits.median())) or 1.0), 1.0)
            doubtful = bounds[0] + share * (bounds[1] - bounds[0])
    elif limits is not None and stated is None and not amount:
        least, most, top = (float(str(end)) for end in (values.min(), values.max(), limits.max()))
        stated_scale = (0.0, top) if most <= top != common_bounds(least, most)[1] else None

    known = stated_lower, stated_scale, amount, main
    metric, values = find_metric(values, name, overrides, scores.where, *known, scores.frame)
    low, high = metric.scale.bounds
    # At the worst end, counting it as a failure is the same as leaving it as it was recorded.
    if doubtful is None or not low <= doubtful <= high or doubtful == (high if lower else low):
        doubtful = None
    if reading.words:
        spacing = _spacing(scores, values, name, {**overrides.words, **reading.words}, main)
        notes += (Note("words_scored", Message("{} is {}.", spacing.subject, spacing.value)),)
        metric = replace(metric, inferences=(*metric.inferences, spacing))
    return replace(metric, out_of=out_of, placeholder=doubtful, notes=notes), values


def _spacing(
    scores: Scores, values: pl.Series, name: str, words: Mapping[str, float], main: bool
) -> Inference:
    """The inference that grades are evenly spaced, and others if spacing could reverse a gap.

    It cannot where one version has at least the other's share of answers at or above every grade.
    """
    steps = sorted(set(words.values()))[1:]
    reached = [(pl.col("value") >= step).mean().alias(str(step)) for step in steps]
    rows = scores.frame.select("version", value=values)
    shares = rows.group_by("version").agg(reached).drop("version").to_numpy()
    cross = any((a > b).any() and (a < b).any() for a, b in combinations(shares, 2))

    def spaced(bend: int) -> tuple[str, Mapping[str, object]]:
        scored = {word: score + bend * score * (1 - score) for word, score in words.items()}
        return scores_of_words(scored), _options(name, main, map=map_option(scored))

    subject, reason = Message("The scoring of {}", UserText(name)), "the steps are taken as equal"
    (value, settled_by), others = spaced(0), dict(map(spaced, (-1, 1) if cross else ()))
    return Inference(subject, value, reason, settled_by if cross else {}, others, column=name)


def _options(name: str, main: bool, **values: object) -> Mapping[str, object]:
    """These settings of a metric as options. Only the `main` one has flags."""
    return values if main else {"metrics": {name: values}}


def cell_values(
    cells: pl.Series,
    overrides: MetricOverrides,
    where: Callable[[int], str],
    what: str,
    decimal_comma: bool,
    whole: bool = True,
) -> pl.Series:
    """As `to_numbers`, with the user's settings for the metric."""
    return to_numbers(cells, where, what, decimal_comma, overrides.unscored, overrides.words, whole)


def score_columns(
    cells: pl.Series, overrides: MetricOverrides, where: Callable[[int], str], decimal_comma: bool
) -> list[pl.Series]:
    """One source's `score`, and its cells if they are words, for `read_metric` to read again.

    What "good" is worth, and which words are unknown, depends on the cells of every version.
    """
    reading = read_cells(cells, where, "score", decimal_comma, overrides.unscored, overrides.words)
    if reading.in_words:
        kept = _WRITTEN if reading.words or reading.error or reading.out_of is not None else _FIXED
        return [reading.values.alias("score"), cells.cast(pl.String).alias(kept)]
    return [reading.checked().values.alias("score")]


def _read_whole(
    scores: Scores,
    cells: pl.Series,
    name: str,
    overrides: MetricOverrides,
    stated_lower: bool | None,
    what: str,
) -> Reading:
    """Read all versions' cells. Words count a bad thing if anything says that the metric does."""
    commas = all(origin.decimal_comma for origin in scores.origins)
    lower = bool(_direction(name, overrides, stated_lower or None)[1])
    given = overrides.unscored, overrides.words
    return read_cells(cells, scores.where, what, commas, *given, lower=lower).checked()


def find_metric(
    values: pl.Series,
    name: str,
    overrides: MetricOverrides,
    where: Callable[[int], str],
    stated_lower: bool | None = None,
    stated_scale: tuple[float, float] | None = None,
    amount: bool = False,
    main: bool = True,
    rows: pl.DataFrame | None = None,
) -> tuple[Metric, pl.Series]:
    """Infer a metric's scale and direction, and return it with its values clipped to the scale.

    The user's `overrides` outrank what the file has stated, and that outranks the name. `amount`
    means a quantity with no upper limit, such as a cost. `main` means that `--scale` applies to it.
    `rows` has each value's case and version, where those are at hand.
    """
    options = partial(_options, name, main)
    stated = overrides.scale or stated_scale
    amount = amount or (is_expense(name) and stated_lower is not False)
    scale, values = _find_scale(values, name, where, stated, amount, main)
    source, lower = _direction(name, overrides, stated_lower)
    scale = replace(scale, lower_is_better=lower)
    subject = Message("The good end of {}", UserText(name))
    direction = Inference(subject, "unknown", "neither the file nor the name says", column=name)
    if source:
        way = "lower" if lower else "higher"
        setting = _options(name, False, direction=way)
        direction = Inference(subject, way, _REASONS[source], setting, column=name)
    subject = Message("The scale of {}", UserText(name))
    settled_by = options(scale=scale_option(*scale.bounds))
    reason = "it is the usual one for such values"
    alternatives = {}
    if stated is not None:
        reason = _REASONS["user" if overrides.scale else "file"]
    elif ends := _tighter_bounds(scale, values):
        alternatives["{:g} to {:g}".format(*ends)] = options(scale=scale_option(*ends))
    of_scale = Inference(subject, str(scale), reason, settled_by, alternatives, True, name)
    inferences = [direction, of_scale]
    if stated is None and not amount and (codes := possible_codes(values, name, scale, rows)):
        typed = [f"{code:g}" for code in codes]
        alternatives = {"not graded": options(unscored=(*overrides.unscored, *typed))}
        subject = Message("A {} in {}", " or ".join(typed), UserText(name))
        reason = f"it fits the scale {scale}"
        inferences += [Inference(subject, "a score", reason, settled_by, alternatives, column=name)]
    metric = Metric(
        name,
        scale,
        overrides.unscored,
        overrides.statistic,
        overrides.per,
        source,
        words=tuple(overrides.words.items()),
        inferences=tuple(inferences),
    )
    return metric, values


def _direction(
    name: str, overrides: MetricOverrides, stated_lower: bool | None
) -> tuple[Source | None, bool | None]:
    """Where a metric's direction comes from, and whether lower is better."""
    sources: dict[Source, bool | None] = {
        "user": overrides.lower_is_better,
        "file": stated_lower,
        "name": lower_by_name(name),
    }
    return next((known for known in sources.items() if known[1] is not None), (None, None))


def stated_direction(origins: Sequence[Origin], names: Sequence[str]) -> bool | None:
    """Whether lower is better, according to the sources' formats. They must agree."""
    source_by_direction = {
        origin.lower_is_better[name]: origin.input.name
        for origin in origins
        for name in names
        if name in origin.lower_is_better
    }
    if len(source_by_direction) > 1:
        raise InputError(
            "A lower {} is better in {}, and a higher one in {}, so they cannot be compared. "
            "Score both the same way.",
            UserText(names[0]),
            source_by_direction[True],
            source_by_direction[False],
        )
    return next(iter(source_by_direction), None)


def _without_shared_codes(
    values: pl.Series, overrides: MetricOverrides, amount: bool
) -> tuple[pl.Series, MetricOverrides]:
    """Null the values that `--unscored` names, but only those outside this metric's usual range.

    Otherwise `--unscored 0`, meant for ratings, would hide the failures of a pass/fail guard.
    """
    if not (codes := {float(code): code for code in overrides.shared_unscored}):
        return values, overrides
    rest = values.filter(~values.is_in(list(codes)))
    low, high = common_bounds(float(str(rest.min() or 0)), float(str(rest.max() or 0)))
    outside = [number for number in codes if (number < 0 if amount else not low <= number <= high)]
    unscored = (*overrides.unscored, *(codes[number] for number in outside))
    return values.set(values.is_in(outside), None), replace(overrides, unscored=unscored)


def refuse_other_units(names: set[str]) -> None:
    """Refuse to compare a column in milliseconds with one whose name states no unit."""
    if any(map(_MILLISECONDS.search, names)) and not all(map(seconds_in, names)):
        raise InputError(
            "The columns {} may be in different units. Give them one unit and one name.",
            listing(sorted(names)),
        )


def seconds_in(column: str) -> float | None:
    """The seconds in one unit of a column, if its name says.

    >>> seconds_in("Latency (ms)"), seconds_in("latency_s"), seconds_in("latency")
    (0.001, 1.0, None)
    """
    return 0.001 if _MILLISECONDS.search(column) else 1.0 if _SECONDS.search(column) else None


def _refuse_mixed_time_units(times: pl.Series, versions: pl.Series, name: str) -> None:
    """Refuse seconds beside milliseconds, or "1.500" for 1,500: either looks 99.9% faster."""
    rows = pl.DataFrame({"time": times, "version": versions}).filter(times > 0)
    if rows.is_empty() or not (rows["time"] * _UNIT_CHANGE_RATIO < rows["time"].max()).any():
        return
    medians = rows.group_by("version").agg(pl.median("time")).sort("time").rows()
    (fast, least), (slow, most) = medians[0], medians[-1]
    if _UNIT_CHANGE_RATIO * least < most:
        raise InputError(
            "The times seem to be in different units: a typical {} is {:g} in {}, and {:g} in {}.\n"
            "Put them in one unit, with no mark for thousands. If they are, add {}.",
            *(name, least, fast, most, slow, scale_advice(name, False, "0-inf")),
        )


def _find_scale(
    values: pl.Series,
    name: str,
    where: Callable[[int], str],
    stated: ScaleOption | None = None,
    amount: bool = False,
    main: bool = True,
) -> tuple[Scale, pl.Series]:
    """The `stated` scale or else the usual one, and the values without rounding noise at its ends.

    An `amount`, such as a cost, has no upper limit. Errors advise `--scale` for the `main` metric,
    and the metric's own setting for any other.
    """
    scored = values.drop_nulls().to_numpy()
    least, most = (float(scored.min()), float(scored.max())) if len(scored) else (0.0, 1.0)
    if stated is not None or amount:
        low, high = (0.0, inf) if stated is None else parse_scale(stated)
        if not _contains((low, high), least, most):
            row = (~values.is_between(low - _ROUNDING_NOISE, high + _ROUNDING_NOISE)).arg_true()[0]
            ends = f"{low:g}-{high:g}"
            scale = Option("scale", ends) if main else f"{name}'s scale, {ends}"
            fault: str = Message("the score {:g} is outside {}", values[row], scale)
            if stated is None:
                fault = f"the {name} is {values[row]:g}, below 0"
            raise InputError("{}: {}.\n{}", where(row), fault, _unscored_advice(values[row]))
    else:
        low, high = common_bounds(least, most)
        if (low, high) != (0, 1) and (outlier := _sentinel(scored) or _outlier(scored)):
            value, (start, end) = outlier
            rest = f"from {start:g} to {end:g}" if isfinite(end) else "at 0 and above"
            raise InputError(
                "{}: the score {:g} is far from the rest of {}, which lie {}.\n"
                "{} If it is a real score, give the whole range with {}.",
                *(where((values == value).arg_true()[0]), value, UserText(name), rest),
                *(_unscored_advice(value), scale_advice(name, main)),
            )
    if least < low or most > high:
        values = values.clip(low, high)
    binary = (low, high) == (0, 1) and not ((scored > 0) & (scored < 1)).any()
    if (low, high) == (0, 1) and not binary and most - least > 0.5:
        binary = not ((scored > 1e-12) & (scored < 1 - 1e-12)).any()
        values = values.round() if binary else values
    typical = 1.0 if isfinite(high - low) or not len(scored) else float(abs(scored).mean()) or 1.0
    return Scale(float(low), float(high), binary, None, typical), values


def common_bounds(least: float, most: float) -> Bounds:
    """The first of the usual scales that holds scores from `least` to `most`.

    >>> common_bounds(0, 1.0000000000000002), common_bounds(2, 7), common_bounds(3, 250)
    ((0, 1), (1, 10), (0, inf))
    """
    fitting = (ends for ends in (*_COMMON_SCALES, (0, inf)) if _contains(ends, least, most))
    return next(fitting, (-inf, inf))


def _tighter_bounds(scale: Scale, values: pl.Series) -> Bounds | None:
    """The shortest scale that the scores could be on, if the usual one is much longer."""
    if scale.bounds == (0, 1) or not isfinite(scale.high - scale.low) or not values.count():
        return None
    most = float(str(values.max()))
    high = ceil(most) if most > 2 else ceil(most * 10) / 10
    return (scale.low, high) if 0 < high - scale.low < 0.85 * scale.span else None


def _contains(bounds: Bounds, least: float, most: float) -> bool:
    return bounds[0] - _ROUNDING_NOISE <= least and most <= bounds[1] + _ROUNDING_NOISE


def _unscored_advice(value: float) -> str:
    option = Option("unscored", f"{value:.15g}")
    return Message('If it means "not graded", leave the cell empty or add {}.', option)


def _sentinel(scored: Floats) -> tuple[float, Bounds] | None:
    """A code that programs write for a failure, such as -1 or 999, and the other scores' scale."""
    negative = np.unique(scored[scored < -_ROUNDING_NOISE])
    top = float(scored.max())
    rest = scored[(scored >= -_ROUNDING_NOISE) & (scored < top) & (scored != 999)]
    if len(rest) and top > 1:
        bounds = common_bounds(float(rest.min()), float(rest.max()))
        nines = re.fullmatch(r"99+", f"{top:.15g}") and top > bounds[1]
        if nines or (top >= 10 * bounds[1] and top % 1 == 0 and rest.min() < rest.max()):
            return top, bounds
    rest = scored[scored >= -_ROUNDING_NOISE]
    if not len(rest) or not 0 < len(negative) <= 2 or (negative % 1).any():
        return None
    # -1, 0, 1 and -2 to 2 are scales of their own.
    if negative[0] == -top and np.isin(rest, [0, *-negative]).all():
        return None
    return float(negative[0]), common_bounds(float(rest.min()), top)


def _outlier(scored: Floats) -> tuple[float, Bounds] | None:
    """The worst of a few values far outside the scale of all the others, and that scale."""
    for low, high in ((0, 1), (1, 5), (0, 10), (0, 100)):
        if len(scored) < 10 or not (scored.min() < -_ROUNDING_NOISE or scored.max() >= 2 * high):
            continue
        outliers = scored[(scored < low - _ROUNDING_NOISE) | (scored > high + _ROUNDING_NOISE)]
        if 0 < len(outliers) <= max(1, len(scored) // 50):
            return float(outliers[abs(outliers).argmax()]), (low, high)
    return None
