"""What a gate asks: `better`, `not-worse`, `within:2%`, `at-least:80%` or `at-most:2%`."""

import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import isfinite

from truegap.core.messages import InputError, Message, Option, UserText, listing
from truegap.core.metric_names import lower_by_name
from truegap.core.options import Names, several
from truegap.core.spec import Metric, Scale
from truegap.core.units import parse_amount, parse_fraction

# MERGED: What a gate asks: `better`, `not-worse`, `within:2%`, `at-least:80%` or `at-most:2%`.


_FLOORS = ("at-least", "at-most")


@dataclass(frozen=True)
class Rule:
    """`allowed` is the drop that `within` accepts, and `level` the score that a floor names."""

    kind: str
    text: str
    allowed: float = 0.0
    level: float = 0.0

    @classmethod
    def parse(cls, text: str, scale: Scale) -> "Rule":
        kind, amount = _parts(text)
        if kind in ("better", "not-worse") and amount is None:
            return cls(kind, kind)
        if kind == "within" and amount is not None:
            drop = amount.removeprefix("-")
            return cls(
                kind,
                f"within:{drop}",
                allowed=allowed_change(drop, scale, Message("{} within", Option("gate"))),
            )
        if kind in _FLOORS and amount is not None:
            if kind == "at-most":
                _refuse_half_points(amount, scale, Option("gate", "at-most"))
            return cls(kind, f"{kind}:{amount}", level=_level(amount, scale, Option("gate", kind)))
        raise InputError(
            "{} is {}, but must be better, not-worse, within:2%, at-least:80% or at-most:2%.",
            Option("gate"),
            UserText(text),
        )

    @property
    def is_floor(self) -> bool:
        return self.kind in _FLOORS


def parse_rules(gate: Names | None, metric: Metric) -> tuple[Rule, ...]:
    """The rules of `--gate`, for the metric that decides. A floor says itself which way is good."""
    rules = tuple(dict.fromkeys(Rule.parse(text, metric.scale) for text in several(gate)))
    if not all(rule.is_floor for rule in rules):
        require_directions([metric])
    return rules


def is_floor(text: str) -> bool:
    """Whether a rule, as typed, is about one version's own score.

    >>> is_floor("At least: 80%"), is_floor("not-worse")
    (True, False)
    """
    return _parts(text)[0] in _FLOORS


def require_directions(metrics: Sequence[Metric]) -> None:
    """A gate cannot tell a gain from a regression unless it knows which way is good."""
    if not (names := [one.name for one in metrics if one.scale.lower_is_better is None]):
        return
    question = Message(
        "A gate must know which way is good, and nothing says so for {}.", listing(names, 20)
    )
    lower, higher = (shlex.quote(f"{names[0]}:{way}") for way in ("lower", "higher"))
    advice = Message(
        "Add {} if lower is better, or {} if higher is.",
        Option("metric", lower),
        Option("metric", higher),
    )
    if len(metrics) > 1:
        # Naming one metric alone would drop the rest from the gate.
        typed = (f"{one.name}:{_way(one)}" for one in metrics)
        flags = " ".join(Option("metric", name) for name in typed)
        advice = (
            f"Name every metric, with {higher} in place of {lower} where higher is better:\n"
            f"  {flags}\n"
            'Or set direction = "lower" or "higher" under [tool.truegap.metrics.NAME].'
        )
    raise InputError("{} {}", question, advice)


def _way(metric: Metric) -> str:
    return "higher" if metric.scale.lower_is_better is False else "lower"


def allowed_change(amount: str, scale: Scale, flag: str) -> float:
    """The size of a change that a gate or a guard accepts."""
    _refuse_half_points(amount, scale, flag)
    return scale.gap(amount, flag)


def _refuse_half_points(amount: str, scale: Scale, flag: str) -> None:
    """A bare 2 is 2%, so 0.5 may mean half a point. Read as 50%, it would let anything pass."""
    size, suffix = parse_amount(amount, flag)
    if scale.bounds == (0, 1) and not suffix and 0.2 <= size < 1:
        raise InputError(
            "{flag} is {amount}, which could mean {size:g}% or {other_size:g}%. Write it with a % "
            "sign.",
            flag=flag,
            amount=UserText(amount),
            size=size,
            other_size=size * 100,
        )


def _parts(text: str) -> tuple[str, str | None]:
    kind, colon, amount = str(text).strip().lower().partition(":")
    return kind.strip().replace("_", "-").replace(" ", "-"), amount.strip() if colon else None


def _level(amount: str, scale: Scale, flag: str) -> float:
    level, suffix = parse_amount(amount, flag)
    if scale.bounds == (0, 1):
        level = parse_fraction(amount, flag)
    elif suffix == "%" and scale.low == 0 and isfinite(scale.high):
        level *= scale.high / 100
    elif suffix:
        raise InputError(
            "{} is {}, but these scores are not percentages ({}). Write the level as a score.",
            flag,
            UserText(amount),
            scale,
        )
    if not scale.low < level < scale.high:
        raise InputError(
            "{} is {}, but must lie inside the scale ({}): no number of cases can prove a score "
            "to be at its very end.",
            flag,
            UserText(amount),
            scale,
        )
    return level


# MERGED: A guard as the user types it: `safety`, `cost:+10%`, `latency.p95:+20%`, `safety:-1%`.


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
            raise InputError("{} is {}. {}", Option("guard"), UserText(text), _FORM)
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
                "A guard must know which way is good, and nothing says so for {}. Write {} if "
                "lower is better, or {} if higher is.",
                UserText(name),
                Option("guard", lower),
                Option("guard", higher),
            )
        if not self.sign:
            raise InputError(
                "{guard} is {text}, which does not say which way is bad. Write {name}:-{amount} "
                "to limit a drop, or {name}:+{amount} to limit a rise.",
                guard=Option("guard"),
                text=UserText(self.text),
                name=name,
                amount=self.amount,
            )
        ceiling = self.sign == "+"
        if by_name not in (None, ceiling):
            move, other, bound = ("rise", "-", "max") if ceiling else ("drop", "+", "min")
            raise InputError(
                "{guard} is {text}, which limits a {move}, but a {move} in {metric} sounds like "
                "good news. Write {name}:{other}{amount}, or {name}:{bound}{sign}{amount} if you "
                "mean it.",
                guard=Option("guard"),
                text=UserText(self.text),
                move=move,
                metric=metric,
                name=name,
                other=other,
                amount=self.amount,
                bound=bound,
                sign=self.sign,
            )
        return ceiling

    def change(self, ceiling: bool, scale: Scale | None) -> float:
        """The change allowed: a gap on `scale`, or without one a share of the old value."""
        flag = Option("guard", self.name)
        if scale is not None:
            size = allowed_change(self.amount, scale, flag)
        else:
            size, suffix = parse_amount(self.amount, flag)
            if suffix != "%":
                raise InputError(
                    "{} is {}, but a limit on {} is a share of its old value. Write it with a % "
                    "sign, as in +10%.",
                    Option("guard"),
                    UserText(self.text),
                    self.name,
                )
            size /= 100
        change = size if self.sign == "+" or (ceiling and not self.sign) else -size
        if scale is None and change <= -1:
            raise InputError(
                "{} is {}, but nothing can drop by 100% or more.",
                Option("guard"),
                UserText(self.text),
            )
        return change
