"""The syntax of `--gate` and `--guard`.

Parsing needs no table and no scale, so amounts stay as the user typed them. The `gate` package
turns them into sizes, once it knows the metric's scale.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, cast

from truegap.core.messages import InputError, Option, UserText
from truegap.core.options import Names, several

RuleKind = Literal["better", "not-worse", "within", "at-least", "at-most"]

_FLOORS = ("at-least", "at-most")
_LIMIT = re.compile(r"(max|min)?\s*([-+]?)\s*([\d.,].*)")
# A guard with no amount may say which way is good, as `--metric` does.
_BOUNDS = {"lower": "max", "higher": "min"}


@dataclass(frozen=True)
class Rule:
    """One rule of a gate, such as `not-worse`, `within:2%` or `at-least:80%`.

    Attributes:
        kind: What the rule asks.
        amount: As typed, the largest loss that `within` accepts, or the score that a floor names.
    """

    kind: RuleKind
    amount: str = ""

    @property
    def text(self) -> str:
        """The rule as results show it."""
        return f"{self.kind}:{self.amount}" if self.amount else self.kind

    @property
    def is_floor(self) -> bool:
        """Whether the rule is about one version's score, and not about a gap."""
        return self.kind in _FLOORS


@dataclass(frozen=True)
class Limit:
    """One guard, such as `safety`, `cost:+10%` or `latency.p95:max+20%`.

    Attributes:
        text: The whole guard, as typed.
        name: The metric's name, with any statistic.
        bound: "max" if a rise is bad, "min" if a drop is, or empty if the guard does not say.
        sign: The sign of the amount: "+", "-" or empty.
        amount: The largest change accepted, as typed. With none, the metric must only not be
            proven worse.
        well_formed: False if the guard is valid only if its whole text is a column's name.
    """

    text: str
    name: str
    bound: str = ""
    sign: str = ""
    amount: str = ""
    well_formed: bool = True

    def in_table(self, is_column: Callable[[str], object]) -> "Limit":
        """The guard for a table, in which a column's own name may hold a colon.

        Raises `InputError` if the guard is neither well formed nor a column's name.
        """
        if ":" in self.text and is_column(self.text):
            return Limit(self.text, self.text)
        if not self.well_formed:
            raise InputError(
                "{} is {}. Give it as METRIC or METRIC:LIMIT, such as safety, cost:+10% or "
                "latency.p95:+20%.",
                Option("guard"),
                UserText(self.text),
            )
        return self


NOT_WORSE = Rule("not-worse")


def parse_gate(option: Names | None) -> tuple[Rule, ...]:
    """The distinct rules in the value of `--gate`. Raises `InputError` for one that is unknown.

    >>> [rule.text for rule in parse_gate(["Not worse", "within: -2%", "not_worse"])]
    ['not-worse', 'within:2%']
    """
    return tuple(dict.fromkeys(map(_parse_rule, several(option))))


def parse_guards(option: Names | None) -> tuple[Limit, ...]:
    """The distinct guards in the value of `--guard`. `Limit.in_table` refuses a malformed one.

    >>> [(limit.name, limit.amount) for limit in parse_guards(["latency.p95:+20%", "safety"])]
    [('latency.p95', '20%'), ('safety', '')]
    """
    limits = dict.fromkeys(_parse_limit(str(text).strip()) for text in several(option))
    # A bare name adds nothing to the same name with its direction.
    directed = {limit.name for limit in limits if limit.bound and not limit.amount}
    return tuple(limit for limit in limits if limit.text not in directed)


def is_floor(text: str) -> bool:
    """Whether the text of a rule names a floor. It does not check the rest of the rule.

    >>> is_floor("At least: 80%"), is_floor("not-worse")
    (True, False)
    """
    return _kind_and_amount(text)[0] in _FLOORS


def _parse_rule(text: str) -> Rule:
    kind, amount = _kind_and_amount(text)
    if kind == "within" and amount is not None:
        return Rule("within", amount.removeprefix("-"))
    if kind in (("better", "not-worse") if amount is None else _FLOORS):
        return Rule(cast(RuleKind, kind), amount or "")
    raise InputError(
        "{} is {}, but must be better, not-worse, within:2%, at-least:80% or at-most:2%.",
        Option("gate"),
        UserText(text),
    )


def _kind_and_amount(text: str) -> tuple[str, str | None]:
    kind, colon, amount = str(text).strip().lower().partition(":")
    return kind.strip().replace("_", "-").replace(" ", "-"), amount.strip() if colon else None


def _parse_limit(text: str) -> Limit:
    name, colon, rest = (part.strip() for part in text.rpartition(":"))
    if text and not colon:
        return Limit(text, text)
    if name and rest.lower() in _BOUNDS:
        return Limit(text, name, _BOUNDS[rest.lower()])
    if name and (match := _LIMIT.fullmatch(rest.lower().replace("−", "-"))):
        return Limit(text, name, match[1] or "", match[2], match[3])
    return Limit(text, name or text, well_formed=False)
