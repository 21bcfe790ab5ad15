"""The range that a metric's scores can take, and which end is good."""

import re
from dataclasses import dataclass
from math import floor, isfinite, log10

from truegap.errors import InputError, quoted
from truegap.spec.options.reading import ScaleOption
from truegap.units import PERCENT, Amount, Unit, parse_amount, parse_fraction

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


def scale_option(low: float, high: float) -> str:
    """
    >>> scale_option(0, 20), scale_option(-1, 1)
    ('0-20', '-1..1')
    """
    return f"{low:g}-{high:g}" if low >= 0 else f"{low:g}..{high:g}"


def parse_scale(given: ScaleOption) -> tuple[float, float]:
    text = (
        " to ".join(map(str, given))
        if isinstance(given, tuple | list)
        else str(given).strip().lower()
    )
    found = _RANGE.fullmatch("0-1" if text == "pass/fail" else text)
    if not found or float(found[1]) >= float(found[2]):
        raise InputError(f"--scale is {quoted(given)}. Give it as LOW-HIGH, such as 1-5 or 0-inf.")
    return float(found[1]), float(found[2])
