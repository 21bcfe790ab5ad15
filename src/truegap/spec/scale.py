"""The range that a metric's scores can take, and which end is good."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from math import floor, inf, isfinite, log10

import polars as pl

from truegap.errors import InputError, quoted
from truegap.spec.metric_names import is_expense as is_expense
from truegap.spec.metric_names import lower_by_name
from truegap.spec.options.reading import ScaleOption
from truegap.units import PERCENT, Amount, Unit, parse_amount, parse_fraction

_USUAL = ((0, 1), (1, 5), (0, 5), (1, 10), (0, 10), (0, 100), (-1, 1))
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+|inf)"
_RANGE = re.compile(rf"({_NUMBER})\s*(?:-|–|\.\.|to|:)\s*({_NUMBER})")


@dataclass(frozen=True)
class Scale:
    """`typical` is the size of an ordinary score, which stands in for an infinite range."""

    low: float
    high: float
    pass_fail: bool = False
    # None where neither the user, nor the file, nor the name says.
    lower_is_better: bool | None = False
    typical: float = 1.0

    @property
    def bounds(self) -> tuple[float, float]:
        return self.low, self.high

    @property
    def span(self) -> float:
        return self.high - self.low if isfinite(self.high - self.low) else self.typical

    @property
    def direction(self) -> int:
        """The sign of a gap that is an improvement; of a rise, where that is unknown."""
        return -1 if self.lower_is_better else 1

    @property
    def unit(self) -> Unit:
        if self.bounds == (0, 1):
            return PERCENT
        return Unit(decimals=max(2 - floor(log10(self.span)), 0) + (self.span == 100))

    def __str__(self) -> str:
        if self.pass_fail:
            return "pass/fail"
        if not isfinite(self.high - self.low):
            return "no upper limit" if isfinite(self.low) else "no limits"
        return f"{self.low:g} to {self.high:g}"

    def gap(self, value: Amount, flag: str) -> float:
        """A gap that the user typed. A percentage is a share of the scale."""
        size, suffix = parse_amount(value, flag)
        if self.bounds == (0, 1):
            size = parse_fraction(value, flag)
        elif suffix == "%":
            size *= self.span / 100
        elif suffix and self.bounds != (0, 100):
            raise InputError(
                f"{flag} is {quoted(value)}, but these scores are not percentages. Write "
                f"{size:g} for that much of a score, or {size:g}% for that share of the scale."
            )
        if not 1e-9 * self.span <= size < self.high - self.low:
            raise InputError(
                f"{flag} is {quoted(value)}, but must be above 0 and within the scale ({self})."
            )
        return size


def sounds(metric: str) -> tuple[bool, bool]:
    return lower_by_name(metric) is False, lower_by_name(metric) is True and not is_expense(metric)


def find_scale(
    values: pl.Series,
    metric: str,
    where: Callable[[int], str],
    given: ScaleOption | None = None,
    lower_is_better: bool | None = None,
) -> Scale:
    """The `given` scale, checked against the scores, or else the usual scale that holds them."""
    scored = values.drop_nulls().to_numpy()
    least, most = (float(scored.min()), float(scored.max())) if len(scored) else (0.0, 1.0)
    expense = is_expense(metric)
    if given is not None:
        low, high = parse_scale(given)
        if least < low or most > high:
            row = _outside(values, low, high)[0]
            raise InputError(
                f"{where(row)}: the score {values[row]:g} is outside --scale {low:g}-{high:g}."
            )
    else:
        fitting = [ends for ends in _USUAL if ends[0] <= least and most <= ends[1] and not expense]
        low, high = fitting[0] if fitting else (0 if least >= 0 else -inf, inf)
        if not expense and (low, high) != (0, 1):
            _refuse_strays(values, least, most, where)
    binary = (low, high) == (0, 1) and not ((scored > 0) & (scored < 1)).any()
    typical = 1.0 if isfinite(high - low) or not len(scored) else float(abs(scored).mean()) or 1.0
    lower = expense if lower_is_better is None else lower_is_better
    return Scale(float(low), float(high), binary, lower, typical)


def scale_option(low: float, high: float) -> str:
    """
    >>> scale_option(0, 20), scale_option(-1, 1)
    ('0-20', '-1..1')
    """
    return f"{low:g}-{high:g}" if low >= 0 else f"{low:g}..{high:g}"


def parse_scale(given: ScaleOption) -> tuple[float, float]:
    text = given.strip().lower() if isinstance(given, str) else " to ".join(map(str, given))
    found = _RANGE.fullmatch("0-1" if text == "pass/fail" else text)
    if not found or float(found[1]) >= float(found[2]):
        raise InputError(f"--scale is {quoted(given)}. Give it as LOW-HIGH, such as 1-5 or 0-inf.")
    return float(found[1]), float(found[2])


def _outside(values: pl.Series, low: float, high: float) -> pl.Series:
    return ((values < low) | (values > high)).arg_true()


def _refuse_strays(
    values: pl.Series, least: float, most: float, where: Callable[[int], str]
) -> None:
    """A few values far off everyone else's scale are likelier slips or error codes than scores."""
    scored = len(values) - values.null_count()
    for low, high in ((0, 1), (1, 5), (0, 10), (0, 100)):
        if scored < 10 or not (least < 0 or most >= 2 * high):
            continue
        if len(strays := _outside(values, low, high)) <= max(1, scored // 50):
            row = int(values.gather(strays).abs().arg_max() or 0)
            raise InputError(
                f"{where(strays[row])}: the score {values[strays[row]]:g} is far from the rest, "
                f"which lie from {low} to {high}.\n"
                'If it means "not graded", leave the cell empty. If it is a real score, give the '
                "whole range with --scale LOW-HIGH."
            )
