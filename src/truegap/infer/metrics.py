"""Reading a column as a metric: its values, its scale, its direction and its unscored answers.

A deciding score, a guard, a cost and a second grader are all read in this one way.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from math import ceil, inf, isfinite

import numpy as np
import polars as pl
from numpy.typing import NDArray

from truegap.core.cells import to_numbers
from truegap.core.messages import InputError, Message, Note, Option, UserText, listing
from truegap.core.metric_settings import MetricOverrides
from truegap.core.names import JUDGING, is_expense, is_time, lower_by_name
from truegap.core.options import ScaleOption
from truegap.core.scores import EXPENSES, Origin, Scores
from truegap.core.spec import Inference, Metric, Scale, Source, parse_scale, scale_option
from truegap.core.units import counted

Bounds = tuple[float, float]
Floats = NDArray[np.float64]
_USUAL = ((0, 1), (1, 5), (0, 5), (1, 10), (0, 10), (0, 100), (-1, 1))
# Single precision, in which similarities are often computed, errs by a few parts in ten million.
_NOISE = 1e-5
# Lower-case text of an error that says nothing of the answer's quality, or a flag for one.
OUTAGE = (
    r"^(true|yes|error)$|time.?out|timed out|deadline|rate.?limit|too many requests|quota"
    r"|overloaded|unavailable|connection|server.?error|api.?error|bad gateway"
    r"|(^|http.?|status.?|code:? ?)(429|50[0234]|529)\b"
)
_NO_ERROR = ["", "0", "false", "no", "none", "null", "nan", "-"]
# A change of this many times is nearer to a change of unit than to any gain.
_THOUSANDFOLD = 300
_MILLISECONDS = re.compile(r"(?i)ms\W*$")
_SECONDS = re.compile(r"(?i)(seconds|[\W_]s)\W*$")
_COUNT = re.compile(r"(?i)length|count|calls|steps|turns|words|chars|retries|tokens|^(n|num)[_ ]")
_REASONS = {"user": "you said so", "file": "the file says so", "name": "its name says so"}


def measure(
    scores: Scores, name: str, flag: str = Option("metric"), amount: bool = False
) -> Scores:
    """The same answers, with the column that the user calls `name` as their only score.

    `amount` says that it is like a cost whatever its name, unless it is pass/fail.
    """
    if known := scores.known_metric(name, amount):
        return scores.measuring(known)
    metric, values = read_column(scores, name, flag, amount=amount)
    scores = replace(scores, frame=scores.frame.with_columns(values))
    return scores.with_inferences(*metric.inferences).measuring(metric)


def read_column(
    scores: Scores, name: str, flag: str, amount: bool = False
) -> tuple[Metric, pl.Series]:
    """A column's metric, and its values under the name that the metric has for them."""
    if (column := scores.find(name)) is None:
        ends = [
            spellings
            for spellings in scores.columns
            if spellings.casefold().endswith(f".{name.casefold()}")
        ]
        column = scores.column(ends[0] if len(ends) == 1 else name, flag)
    _refuse_shared(scores, name)
    spellings = [spelling for spelling, known in scores.names.items() if known == column]
    refuse_other_units(set(spellings))
    overrides, cells = scores.metric_settings.of(name, main=False), scores.frame[column]
    commas = all(origin.decimal_comma for origin in scores.origins)
    values = cell_values(
        cells, overrides, scores.where, Message("{} value", UserText(name)), commas
    )
    expense = column in EXPENSES or is_expense(name)
    counts = bool(_COUNT.search(name) and lower_by_name(name) is not False and (values >= 1).any())
    amount = expense or counts or (amount and not values.is_in([0.0, 1.0]).all())
    values, overrides = without_codes(values, overrides, amount)
    values = real_times(values, scores, name, overrides)
    if (
        "error" in scores.frame
        and not amount
        and not any(origin.is_log for origin in scores.origins)
    ):
        values = values.set(is_outage(scores.frame["error"], values), None)
    stated = stated_direction(scores.origins, [name, *spellings])
    if stated is None:
        stated = direction_in_cells(cells, overrides.words)
    scales = [
        origin.scales[word]
        for origin in scores.origins
        for word in spellings
        if word in origin.scales
    ]
    metric, values = find_metric(
        values, name, overrides, scores.where, stated, next(iter(scales), None), amount, main=False
    )
    return replace(metric, column=f"_metric {name}"), values.alias(f"_metric {name}")


def real_times(
    values: pl.Series, scores: Scores, name: str, overrides: MetricOverrides
) -> pl.Series:
    """Times in one unit, and without those of a cache. Any other metric's values as they are."""
    if not is_time(name):
        return values
    if overrides.scale is None:
        refuse_thousandfold(values, scores.frame["version"], name)
    # Unless times are rounded to whole units, only a cache answers in no time at all.
    return values if (values == 1).any() else values.replace(0.0, None)


def cell_values(
    cells: pl.Series,
    overrides: MetricOverrides,
    where: Callable[[int], str],
    what: str,
    decimal_comma: bool,
) -> pl.Series:
    """The cells as numbers, with null for an unscored answer.

    For an error, `where` names a row's place and `what` names the kind of value.
    """
    words = [code for code in overrides.shared_unscored if _number(code) is None]
    return to_numbers(
        cells, where, what, decimal_comma, (*overrides.unscored, *words), overrides.words
    )


def find_metric(
    values: pl.Series,
    name: str,
    overrides: MetricOverrides,
    where: Callable[[int], str],
    stated_lower: bool | None = None,
    stated_scale: tuple[float, float] | None = None,
    amount: bool = False,
    main: bool = True,
) -> tuple[Metric, pl.Series]:
    """The metric for these values, and the values without rounding noise.

    The user's `overrides` outrank what the file has stated, and that outranks the name.
    """

    def options(**values: object) -> Mapping[str, object]:
        return values if main else {"metrics": {name: values}}

    stated = overrides.scale or stated_scale
    amount = amount or (is_expense(name) and stated_lower is not False)
    scale, values = find_scale(values, name, where, stated, amount, main)
    sources: dict[Source, bool | None] = {
        "user": overrides.lower_is_better,
        "file": stated_lower,
        "name": lower_by_name(name),
    }
    source = next((source for source, lower in sources.items() if lower is not None), None)
    scale = replace(scale, lower_is_better=sources[source] if source else None)
    subject = Message("The good end of {}", UserText(name))
    direction = Inference(subject, "unknown", "neither the file nor the name says", column=name)
    if source:
        way = "lower" if scale.lower_is_better else "higher"
        setting = {"metrics": {name: {"direction": way}}}
        direction = Inference(subject, way, _REASONS[source], setting, column=name)
    subject = Message("The scale of {}", UserText(name))
    settled_by, reason = (
        options(scale=scale_option(*scale.bounds)),
        "it is the usual one for such values",
    )
    alternatives = {}
    if stated is not None:
        reason = _REASONS["user" if overrides.scale else "file"]
    elif ends := tighter_bounds(scale, values):
        alternatives["{:g} to {:g}".format(*ends)] = options(scale=scale_option(*ends))
    inferences = [
        direction,
        Inference(
            subject, str(scale), reason, settled_by, alternatives, limits_only=True, column=name
        ),
    ]
    if stated is None and (code := doubtful_code(scale, values)) is not None:
        alternatives = {"not graded": options(unscored=(*overrides.unscored, f"{code:g}"))}
        subject, reason = (
            Message("A {:g} in {}", code, UserText(name)),
            f"it fits the scale {scale}",
        )
        inferences.append(
            Inference(subject, "a score", reason, settled_by, alternatives, column=name)
        )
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
            "A lower {} is better in {}, and a higher one in {}, so they cannot be compared. "
            "Score both the same way.",
            UserText(names[0]),
            said[True],
            said[False],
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


def without_codes(
    values: pl.Series, overrides: MetricOverrides, amount: bool
) -> tuple[pl.Series, MetricOverrides]:
    """`--unscored 0`, meant for ratings, must not hide the failures of a pass/fail guard."""
    codes = {
        number: code for code in overrides.shared_unscored if (number := _number(code)) is not None
    }
    if not codes:
        return values, overrides
    rest = values.filter(~values.is_in(list(codes)))
    low, high = usual_bounds(float(str(rest.min() or 0)), float(str(rest.max() or 0)))
    outside = [number for number in codes if (number < 0 if amount else not low <= number <= high)]
    unscored = (*overrides.unscored, *(codes[number] for number in outside))
    return values.set(values.is_in(outside), None), replace(overrides, unscored=unscored)


def refuse_other_units(names: set[str]) -> None:
    """Times that one column calls milliseconds cannot be set beside times with no stated unit."""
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


def refuse_thousandfold(times: pl.Series, versions: pl.Series, name: str) -> None:
    """Seconds beside milliseconds, or "1.500" for 1,500, would read as a speed-up of 99.9%."""
    rows = pl.DataFrame({"time": times, "version": versions}).filter(times > 0)
    if rows.is_empty() or not (rows["time"] * _THOUSANDFOLD < rows["time"].max()).any():
        return
    middles = rows.group_by("version").agg(pl.median("time")).sort("time").rows()
    (fast, least), (slow, most) = middles[0], middles[-1]
    if _THOUSANDFOLD * least < most:
        raise InputError(
            f"The times seem to be in different units: a typical {name} is {least:g} in {fast}, "
            f"and {most:g} in {slow}.\nPut them in one unit, with no mark for thousands. If they "
            f'are, set scale = "0-inf" under [tool.truegap.metrics.{name}].'
        )


def is_outage(errors: pl.Series, scores: pl.Series) -> pl.Series:
    """For each row, whether its score is a 0 beside an error such as a timeout."""
    text = errors.cast(pl.String).str.strip_chars().str.to_lowercase()
    return (text.str.contains(OUTAGE) & (scores == 0)).fill_null(False)


def without_outages(frame: pl.DataFrame, source: str) -> tuple[pl.DataFrame, list[Note]]:
    """Scripts often write 0 when a call fails. That is unscored, as in a harness's log."""
    text = frame["error"].cast(pl.String).str.strip_chars().str.to_lowercase()
    scores = frame["score"]
    outage = is_outage(frame["error"], scores)
    other = (~text.is_in(_NO_ERROR) & scores.is_not_null() & ~outage).fill_null(False)
    notes = []
    if outage.any():
        message = Message(
            "In {}, a 0 beside a failed call, such as a timeout, was read as unscored ({}). {} "
            "counts them as failures.",
            source,
            counted(int(outage.sum()), "row"),
            Option("missing", "fail"),
        )
        notes.append(Note("outages", message))
    if other.any():
        message = Message(
            f"In {source}, a score beside an error was used ({counted(int(other.sum()), 'row')}). "
            "If those answers were never graded, leave their scores empty."
        )
        notes.append(Note("scored_errors", message))
    return frame.with_columns(score=pl.when(~outage).then("score")), notes


def find_scale(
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
        if not _holds((low, high), least, most):
            row = ((values < low - _NOISE) | (values > high + _NOISE)).arg_true()[0]
            ends = f"{low:g}-{high:g}"
            scale = Option("scale", ends) if main else f"{name}'s scale, {ends}"
            fault: str = Message("the score {:g} is outside {}", values[row], scale)
            if stated is None:
                fault = f"the {name} is {values[row]:g}, below 0"
            raise InputError("{}: {}.\n{}", where(row), fault, _way_out(values[row]))
    else:
        low, high = usual_bounds(least, most)
        if (low, high) != (0, 1) and (stray := _code(scored) or _stray(scored)):
            value, (start, end) = stray
            rest = f"from {start:g} to {end:g}" if isfinite(end) else "at 0 and above"
            raise InputError(
                "{place}: the score {value:g} is far from the rest of {name}, which lie {rest}.\n"
                "{way_out} If it is a real score, give the whole range with {scale}.",
                place=where((values == value).arg_true()[0]),
                value=value,
                name=UserText(name),
                rest=rest,
                way_out=_way_out(value),
                scale=Option("scale", "LOW-HIGH")
                if main
                else f"the setting scale under [tool.truegap.metrics.{name}]",
            )
    if least < low or most > high:
        values = values.clip(low, high)
    binary = (low, high) == (0, 1) and not ((scored > 0) & (scored < 1)).any()
    if (low, high) == (0, 1) and not binary and most - least > 0.5:
        binary = not ((scored > 1e-12) & (scored < 1 - 1e-12)).any()
        values = values.round() if binary else values
    typical = 1.0 if isfinite(high - low) or not len(scored) else float(abs(scored).mean()) or 1.0
    return Scale(float(low), float(high), binary, None, typical), values


def usual_bounds(least: float, most: float) -> Bounds:
    """The first of the usual scales that holds scores from `least` to `most`.

    >>> usual_bounds(0, 1.0000000000000002), usual_bounds(2, 7), usual_bounds(3, 250)
    ((0, 1), (1, 10), (0, inf))
    """
    fitting = (ends for ends in (*_USUAL, (0, inf)) if _holds(ends, least, most))
    return next(fitting, (-inf, inf))


def tighter_bounds(scale: Scale, values: pl.Series) -> Bounds | None:
    """The shortest scale that the scores could be on, if the usual one is much longer."""
    if scale.bounds == (0, 1) or not isfinite(scale.high - scale.low) or not values.count():
        return None
    most = float(str(values.max()))
    high = ceil(most) if most > 2 else ceil(most * 10) / 10
    return (scale.low, high) if 0 < high - scale.low < 0.85 * scale.span else None


def doubtful_code(scale: Scale, values: pl.Series) -> float | None:
    """A score that may as well stand for a grading that failed.

    That is -1 below 0 and 1, a 9 above ratings to 5, or a 0 below ratings that is rare or that
    stands apart from them.
    """
    if scale.bounds not in ((-1, 1), (0, 5), (0, 10), (1, 10)):
        return None
    scored = values.drop_nulls().to_numpy()
    if set(np.unique(scored[scored > 5])) == {9} and len(np.unique(scored)) > 2:
        return 9.0
    if scale.low == 1:
        return None
    lowest, rest = int((scored == scale.low).sum()), scored[scored != scale.low]
    if not lowest or not len(rest) or rest.min() < scale.low + 1:
        return None
    if scale.low == -1:
        return -1.0 if (rest == 0).any() else None
    apart = lowest > 2 * int((rest < 2).sum())
    ratings = len(np.unique(rest)) > 1 and rest.max() >= 3
    return 0.0 if ratings and (apart or lowest <= max(1, len(scored) // 50)) else None


def _number(text: str) -> float | None:
    return float(text) if re.fullmatch(r"[-+]?\d+\.?\d*", text) else None


def _refuse_shared(scores: Scores, name: str) -> None:
    if "versions" in scores.origins[0].input.columns and not scores.aggregated:
        raise InputError(
            "In a table with a column per version, {} is the same for all of them. Use a row per "
            "answer to compare it.",
            UserText(name),
        )


def _holds(bounds: Bounds, least: float, most: float) -> bool:
    return bounds[0] - _NOISE <= least and most <= bounds[1] + _NOISE


def _way_out(value: float) -> str:
    return Message(
        'If it means "not graded", leave the cell empty or add {}.',
        Option("unscored", f"{value:.15g}"),
    )


def _code(scored: Floats) -> tuple[float, Bounds] | None:
    """A value that programs write for a failure, however often, and the scale of the rest."""
    negative = np.unique(scored[scored < -_NOISE])
    top = float(scored.max())
    rest = scored[(scored >= -_NOISE) & (scored < top) & (scored != 999)]
    if len(rest) and top > 1:
        bounds = usual_bounds(float(rest.min()), float(rest.max()))
        nines = re.fullmatch(r"99+", f"{top:.15g}") and top > bounds[1]
        if nines or (top >= 10 * bounds[1] and top % 1 == 0 and rest.min() < rest.max()):
            return top, bounds
    rest = scored[scored >= -_NOISE]
    if not len(rest) or not 0 < len(negative) <= 2 or (negative % 1).any():
        return None
    # -1, 0, 1 and -2 to 2 are scales of their own.
    if negative[0] == -top and np.isin(rest, [0, *-negative]).all():
        return None
    return float(negative[0]), usual_bounds(float(rest.min()), top)


def _stray(scored: Floats) -> tuple[float, Bounds] | None:
    """A few values far off everyone else's scale are likelier slips than scores."""
    for low, high in ((0, 1), (1, 5), (0, 10), (0, 100)):
        if len(scored) < 10 or not (scored.min() < -_NOISE or scored.max() >= 2 * high):
            continue
        strays = scored[(scored < low - _NOISE) | (scored > high + _NOISE)]
        if 0 < len(strays) <= max(1, len(scored) // 50):
            return float(strays[abs(strays).argmax()]), (low, high)
    return None
