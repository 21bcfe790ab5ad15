"""What a rule or a guard means for one metric: which way is bad, and by how much.

`core.rules` keeps amounts as they were typed. Here they become sizes on the metric's scale. An
amount or a direction that could be misread is refused, since the gate would then stop nothing.
"""

import shlex
from collections.abc import Sequence
from math import isfinite

from truegap.core.messages import InputError, Message, Option, UserText, joined, listing
from truegap.core.metric_names import lower_by_name
from truegap.core.rules import Limit, Rule
from truegap.core.spec import Metric, Scale
from truegap.core.units import parse_amount, parse_fraction


def validate_rules(rules: Sequence[Rule], metric: Metric) -> None:
    """Raise `InputError` unless each of `rules` can be applied to `metric`."""
    for rule in rules:
        threshold(rule, metric.scale)
    # A floor says by itself which way is good.
    if not all(rule.is_floor for rule in rules):
        require_directions([metric])


def require_directions(metrics: Sequence[Metric]) -> None:
    """Raise `InputError` unless it is known, for each of `metrics`, which way is good."""
    if not (names := [metric.name for metric in metrics if metric.scale.lower_is_better is None]):
        return
    lower, higher = f"{names[0]}:lower", f"{names[0]}:higher"
    advice = Message(
        "Add {} if lower is better, or {} if higher is.",
        Option("metric", lower),
        Option("metric", higher),
    )
    if len(metrics) > 1:
        # Naming one metric alone would drop the rest from the gate.
        advice = Message(
            "Name every metric, with {} in place of {} where higher is better:\n  {}\n"
            'Or set direction = "lower" or "higher" under [tool.truegap.metrics.NAME].',
            shlex.quote(higher),
            shlex.quote(lower),
            joined(Option("metric", _with_direction(metric)) for metric in metrics),
        )
    raise InputError(
        "A gate must know which way is good, and nothing says so for {}. {}",
        listing(names, 20),
        advice,
    )


def threshold(rule: Rule, scale: Scale) -> float:
    """The amount of `rule` on `scale`: a floor's score, the loss that `within` accepts, or 0.

    >>> threshold(Rule("at-least", "80%"), Scale(0, 10))
    8.0
    >>> threshold(Rule("within", "2"), Scale(0, 1))
    0.02
    """
    option = Option("gate", rule.kind)
    if rule.kind in ("within", "at-most"):
        _refuse_ambiguous_fraction(rule.amount, scale, option)
    if rule.is_floor:
        return _floor_score(rule.amount, scale, option)
    return scale.gap(rule.amount, option) if rule.kind == "within" else 0.0


def is_ceiling(limit: Limit, metric: str, lower_is_better: bool | None) -> bool:
    """Whether a guard limits a rise, and not a drop.

    Args:
        limit: The guard.
        metric: The name of the guarded metric, without any statistic.
        lower_is_better: The metric's direction, or None if that is not known for sure.

    Raises:
        InputError: If nothing gives the direction, or if the guard's sign contradicts the name.
    """
    if limit.bound:
        return limit.bound == "max"
    if lower_is_better is not None:
        return lower_is_better
    if not limit.amount:
        raise InputError(
            "A guard must know which way is good, and nothing says so for {}. Write {} if "
            "lower is better, or {} if higher is.",
            UserText(limit.name),
            Option("guard", f"{limit.name}:lower"),
            Option("guard", f"{limit.name}:higher"),
        )
    if not limit.sign:
        raise InputError(
            "{guard} is {text}, which does not say which way is bad. Write {name}:-{amount} "
            "to limit a drop, or {name}:+{amount} to limit a rise.",
            guard=Option("guard"),
            text=UserText(limit.text),
            name=limit.name,
            amount=limit.amount,
        )
    ceiling = limit.sign == "+"
    if lower_by_name(metric) not in (None, ceiling):
        move, opposite, bound = ("rise", "-", "max") if ceiling else ("drop", "+", "min")
        raise InputError(
            "{guard} is {text}, which limits a {move}, but a {move} in {metric} sounds like "
            "good news. Write {name}:{opposite}{amount}, or {name}:{bound}{sign}{amount} if you "
            "mean it.",
            guard=Option("guard"),
            text=UserText(limit.text),
            move=move,
            metric=metric,
            name=limit.name,
            opposite=opposite,
            amount=limit.amount,
            bound=bound,
            sign=limit.sign,
        )
    return ceiling


def allowed_change(limit: Limit, ceiling: bool, scale: Scale | None) -> float:
    """The signed change that a guard accepts.

    Args:
        limit: A guard that has an amount.
        ceiling: Whether it limits a rise.
        scale: The scale on which the change is a gap, or None for a share of the old value.
    """
    option = Option("guard", limit.name)
    if scale is not None:
        _refuse_ambiguous_fraction(limit.amount, scale, option)
        size = scale.gap(limit.amount, option)
    else:
        percent, suffix = parse_amount(limit.amount, option)
        if suffix != "%":
            raise InputError(
                "{} is {}, but a limit on {} is a share of its old value. Write it with a % "
                "sign, as in +10%.",
                Option("guard"),
                UserText(limit.text),
                limit.name,
            )
        size = percent / 100
    change = size if limit.sign == "+" or (ceiling and not limit.sign) else -size
    if scale is None and change <= -1:
        raise InputError(
            "{} is {}, but nothing can drop by 100% or more.", Option("guard"), UserText(limit.text)
        )
    return change


def _with_direction(metric: Metric) -> str:
    return f"{metric.name}:{'higher' if metric.scale.lower_is_better is False else 'lower'}"


def _refuse_ambiguous_fraction(amount: str, scale: Scale, option: Option) -> None:
    """A bare 2 is 2%, so 0.5 may mean half a point. Read as 50%, it would let anything pass."""
    size, suffix = parse_amount(amount, option)
    if scale.bounds == (0, 1) and not suffix and 0.2 <= size < 1:
        raise InputError(
            "{} is {}, which could mean {:g}% or {:g}%. Write it with a % sign.",
            option,
            UserText(amount),
            size,
            size * 100,
        )


def _floor_score(amount: str, scale: Scale, option: Option) -> float:
    score, suffix = parse_amount(amount, option)
    if scale.bounds == (0, 1):
        score = parse_fraction(amount, option)
    elif suffix == "%" and scale.low == 0 and isfinite(scale.high):
        score *= scale.high / 100
    elif suffix:
        raise InputError(
            "{} is {}, but these scores are not percentages ({}). Write the level as a score.",
            option,
            UserText(amount),
            scale,
        )
    if not scale.low < score < scale.high:
        raise InputError(
            "{} is {}, but must lie inside the scale ({}): no number of cases can prove a score "
            "to be at its very end.",
            option,
            UserText(amount),
            scale,
        )
    return score
