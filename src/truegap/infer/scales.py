"""The range of a metric's scores, and the values in it that may mean "not graded"."""

import re
from collections.abc import Callable
from math import ceil, inf, isfinite

import numpy as np
import polars as pl
from numpy.typing import NDArray

from truegap.errors import InputError, quoted
from truegap.spec.options.reading import ScaleOption
from truegap.spec.scale import Scale, parse_scale

Bounds = tuple[float, float]
Floats = NDArray[np.float64]

_USUAL = ((0, 1), (1, 5), (0, 5), (1, 10), (0, 10), (0, 100), (-1, 1))
# Single precision, in which similarities are often computed, errs by a few parts in ten million.
_NOISE = 1e-5


def find_scale(
    values: pl.Series,
    name: str,
    where: Callable[[int], str],
    given: ScaleOption | None = None,
    amount: bool = False,
) -> tuple[Scale, pl.Series]:
    """The `given` scale or else the usual one, and the values without rounding noise at its ends.

    An `amount`, such as a cost, has no upper limit.
    """
    scored = values.drop_nulls().to_numpy()
    least, most = (float(scored.min()), float(scored.max())) if len(scored) else (0.0, 1.0)
    if given is not None or amount:
        low, high = (0.0, inf) if given is None else parse_scale(given)
        if not _holds((low, high), least, most):
            row = ((values < low - _NOISE) | (values > high + _NOISE)).arg_true()[0]
            fault = f"the score {values[row]:g} is outside --scale {low:g}-{high:g}"
            if given is None:
                fault = f"the {name} is {values[row]:g}, below 0"
            raise InputError(f"{where(row)}: {fault}.\n{_way_out(values[row])}")
    else:
        low, high = usual_bounds(least, most)
        if (low, high) != (0, 1) and (stray := _code(scored) or _stray(scored)):
            value, (start, end) = stray
            rest = f"from {start:g} to {end:g}" if isfinite(end) else "at 0 and above"
            raise InputError(
                f"{where((values == value).arg_true()[0])}: the score {value:g} is far from the "
                f"rest of {quoted(name)}, which lie {rest}.\n{_way_out(value)} If it is a real "
                "score, give the whole range with --scale LOW-HIGH."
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
    """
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


def _holds(bounds: Bounds, least: float, most: float) -> bool:
    return bounds[0] - _NOISE <= least and most <= bounds[1] + _NOISE


def _way_out(value: float) -> str:
    return f'If it means "not graded", leave the cell empty or add --unscored {value:.15g}.'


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
