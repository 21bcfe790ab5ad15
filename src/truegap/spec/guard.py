"""A guard as the user types it: `cost:+10%`, `latency.p95:+20%`, `safety:-1%`."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from truegap.errors import InputError, quoted
from truegap.spec.scale import Scale, sounds
from truegap.units import parse_amount

_FORM = "Give it as METRIC:LIMIT, such as cost:+10%, latency.p95:+20% or safety:-1%."
_STATISTIC = re.compile(r"(.+)[._ ](mean|median|p\d{1,2}(?:\.\d+)?)", re.IGNORECASE)
_LIMIT = re.compile(r"(max|min)?\s*([-+]?)\s*(.*)")


@dataclass(frozen=True)
class Limit:
    """`name` is the metric's, as the user knows it. `quantile` is None for the mean.

    `bound` is "max", "min" or empty; `sign` is that of the `amount`, as typed.
    """

    text: str
    name: str
    quantile: float | None
    bound: str
    sign: str
    amount: str

    @classmethod
    def parse(cls, text: str, is_column: Callable[[str], object]) -> "Limit":
        name, _, limit = (part.strip() for part in text.rpartition(":"))
        found = _LIMIT.fullmatch(limit.lower().replace("−", "-"))
        if not name or not found or not re.match(r"[\d.,]", found[3]):
            raise InputError(f"--guard is {quoted(text)}. {_FORM}")
        quantile = None
        if not is_column(name) and (parts := _STATISTIC.fullmatch(name)):
            name, statistic = parts[1], parts[2].lower().replace("median", "p50")
            quantile = None if statistic == "mean" else float(statistic[1:]) / 100
        if quantile == 0:
            raise InputError(f"--guard is {quoted(text)}, but a percentile must be above 0.")
        return cls(text.strip(), name, quantile, found[1] or "", found[2], found[3])

    @property
    def flag(self) -> str:
        return f"--guard {self.text.rpartition(':')[0]}"

    def is_ceiling(self, lower_is_better: bool | None) -> bool:
        """Whether the limit is on a rise. `lower_is_better` is the metric's direction, if known.

        A sign that points the wrong way would guard nothing, so one that looks wrong is refused.
        """
        if self.bound:
            return self.bound == "max"
        if lower_is_better is not None:
            return lower_is_better
        good, bad = sounds(self.name)
        name = self.text.rpartition(":")[0]
        if not self.sign:
            raise InputError(
                f"--guard is {quoted(self.text)}, which does not say which way is bad. Write "
                f"{name}:-{self.amount} to limit a drop, or {name}:+{self.amount} to limit a rise."
            )
        ceiling = self.sign == "+"
        if good != bad and ceiling == good:
            move, other, bound = ("rise", "-", "max") if ceiling else ("drop", "+", "min")
            raise InputError(
                f"--guard is {quoted(self.text)}, which limits a {move}, but a {move} in "
                f"{self.name} sounds like good news. Write {name}:{other}{self.amount}, or "
                f"{name}:{bound}{self.sign}{self.amount} if you mean it."
            )
        return ceiling

    def change(self, ceiling: bool, scale: Scale | None) -> float:
        """The change allowed: a gap on `scale`, or without one a share of the old value."""
        if scale is not None:
            size = scale.gap(self.amount, self.flag)
        else:
            size, suffix = parse_amount(self.amount, self.flag)
            if suffix != "%":
                raise InputError(
                    f"--guard is {quoted(self.text)}, but a limit on {self.name} is a share of its "
                    "old value. Write it with a % sign, as in +10%."
                )
            size /= 100
        change = size if self.sign == "+" or (ceiling and not self.sign) else -size
        if scale is None and change <= -1:
            raise InputError(
                f"--guard is {quoted(self.text)}, but nothing can drop by 100% or more."
            )
        return change
