"""A guard as the user types it: `safety`, `cost:+10%`, `latency.p95:+20%`, `safety:-1%`."""

import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass

from truegap.errors import InputError, quoted
from truegap.spec.metric_names import lower_by_name
from truegap.spec.rules import allowed_change
from truegap.spec.scale import Scale
from truegap.units import parse_amount

_FORM = "Give it as METRIC or METRIC:LIMIT, such as safety, cost:+10% or latency.p95:+20%."
_LIMIT = re.compile(r"(max|min)?\s*([-+]?)\s*([\d.,].*)")
# With no limit, a guard may say which way is good, as `--metric` does.
_BOUNDS = {"lower": "max", "higher": "min"}


def guarded_name(text: str) -> str:
    """
    >>> guarded_name("latency.p95:+20%"), guarded_name("safety")
    ('latency.p95', 'safety')
    """
    return (text.rpartition(":")[0] or text).strip()


def has_limit(text: str) -> bool:
    return ":" in text and _limit(text) is not None


def _limit(text: str) -> re.Match[str] | None:
    return _LIMIT.fullmatch(text.rpartition(":")[2].strip().lower().replace("−", "-"))


@dataclass(frozen=True)
class Limit:
    """`name` is the metric's, with any statistic, as the user typed it.

    `bound` is "max", "min" or empty; `sign` is that of the `amount`. With no `amount`, the metric
    must only not be proven worse.
    """

    text: str
    name: str
    bound: str = ""
    sign: str = ""
    amount: str = ""

    @classmethod
    def parse(cls, text: str, is_column: Callable[[str], object]) -> "Limit":
        text = text.strip()
        name, colon, rest = (part.strip() for part in text.rpartition(":"))
        if text and (not colon or is_column(text)):
            return cls(text, text)
        if name and rest.lower() in _BOUNDS:
            return cls(text, name, _BOUNDS[rest.lower()])
        if not name or not (found := _limit(text)):
            raise InputError(f"--guard is {quoted(text)}. {_FORM}")
        return cls(text, name, found[1] or "", found[2], found[3])

    def is_ceiling(self, metric: str, lower_is_better: bool | None) -> bool:
        """Whether a rise is what is bad. `lower_is_better` is the metric's direction, if sure.

        A sign that points the wrong way would guard nothing, so one that looks wrong is refused.
        """
        if self.bound:
            return self.bound == "max"
        if lower_is_better is not None:
            return lower_is_better
        name, by_name = self.name, lower_by_name(metric)
        if not self.amount:
            lower, higher = (shlex.quote(f"{name}:{way}") for way in _BOUNDS)
            raise InputError(
                f"A guard must know which way is good, and nothing says so for {quoted(name)}. "
                f"Write --guard {lower} if lower is better, or --guard {higher} if higher is."
            )
        if not self.sign:
            raise InputError(
                f"--guard is {quoted(self.text)}, which does not say which way is bad. Write "
                f"{name}:-{self.amount} to limit a drop, or {name}:+{self.amount} to limit a rise."
            )
        ceiling = self.sign == "+"
        if by_name not in (None, ceiling):
            move, other, bound = ("rise", "-", "max") if ceiling else ("drop", "+", "min")
            raise InputError(
                f"--guard is {quoted(self.text)}, which limits a {move}, but a {move} in "
                f"{metric} sounds like good news. Write {name}:{other}{self.amount}, or "
                f"{name}:{bound}{self.sign}{self.amount} if you mean it."
            )
        return ceiling

    def change(self, ceiling: bool, scale: Scale | None) -> float:
        """The change allowed: a gap on `scale`, or without one a share of the old value."""
        flag = f"--guard {self.name}"
        if scale is not None:
            size = allowed_change(self.amount, scale, flag)
        else:
            size, suffix = parse_amount(self.amount, flag)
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
