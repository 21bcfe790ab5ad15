"""How the cases were gathered and looked at, and by which method they are summed up."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from math import floor, isfinite, log10
from typing import Any, Literal

from truegap.core.messages import InputError, Option, UserText
from truegap.core.options import ScaleOption, one_of
from truegap.core.units import (
    PERCENT,
    Amount,
    Unit,
    parse_alpha,
    parse_amount,
    parse_count,
    parse_fraction,
)

# MERGED: How the cases were gathered and looked at, and by which method they are summed up.


METHODS = ("default", "conservative", "bootstrap")
CORRECTIONS = ("ppi++", "ppi", "rogan-gladen")
# The conservative intervals, by the names that people know them by.
_ALIASES = {"exact": "conservative", "clopper-pearson": "conservative"}


@dataclass(frozen=True)
class Design:
    """`cluster` and `by` name columns of the table; `weights` maps each slice to its share.

    `sequential`, `budget` and `tried` are the looks taken, which make every gap stricter.
    """

    unpaired: bool = False
    cluster: str | None = None
    by: str | None = None
    weights: Mapping[str, float] | None = None
    sequential: bool = False
    budget: int | None = None
    tried: int = 1

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> "Design":
        """The pairing and the looks. The rest needs the table."""
        budget, sequential = given.get("budget"), bool(given.get("sequential"))
        if budget is not None and not sequential:
            raise InputError(
                "{} is the most cases of a sequential test: add {}.",
                Option("budget"),
                Option("sequential", True),
            )
        return cls(
            unpaired=bool(given.get("unpaired")),
            sequential=sequential,
            budget=None if budget is None else parse_count(budget, Option("budget")),
            tried=parse_count(given.get("tried", 1), Option("tried")),
        )


@dataclass(frozen=True)
class Method:
    """`missing` says what becomes of unscored answers; with None, both readings must agree."""

    name: str = "default"
    alpha: float = 0.05
    seed: int = 0
    missing: str | None = None

    @property
    def confidence(self) -> float:
        return round(1 - self.alpha, 12)

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> "Method":
        name, missing = str(given.get("method") or "default").lower(), given.get("missing")
        return cls(
            name=one_of(_ALIASES.get(name, name), (*METHODS, *CORRECTIONS), Option("method")),
            alpha=parse_alpha(given.get("confidence", 0.95)),
            seed=parse_count(given.get("seed", 0), Option("seed"), least=0),
            missing=None
            if missing is None
            else one_of(missing, ("drop", "fail"), Option("missing")),
        )


# MERGED: The range that a metric's scores can take, and which end is good.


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
                "{flag} is {value}, but these scores are not percentages. Write {size:g} for that "
                "much of a score, or {size:g}% for that share of the scale.",
                flag=flag,
                value=UserText(value),
                size=size,
            )
        if not 1e-9 * self.span <= size < self.high - self.low:
            raise InputError(
                "{} is {}, but must be above 0 and within the scale ({}).",
                flag,
                UserText(value),
                self,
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
        raise InputError(
            "{} is {}. Give it as LOW-HIGH, such as 1-5 or 0-inf.", Option("scale"), UserText(given)
        )
    return float(found[1]), float(found[2])


# MERGED: What is measured.


Source = Literal["user", "file", "name"]


@dataclass(frozen=True)
class Metric:
    """A deciding score, a guard, a cost or a second grader: all are read and estimated alike.

    `scale` holds the range and the direction. `unscored` are the values that mean "not graded",
    beside an empty cell. `statistic` sums up the cases; with `per`, as a ratio to that column.
    """

    name: str
    scale: Scale
    unscored: tuple[str, ...] = ()
    statistic: str = "mean"
    per: str | None = None
    # Who said which way is good; None where nobody did.
    direction_from: Source | None = None
    # The column of the table that holds its values, as numbers.
    column: str = "score"
