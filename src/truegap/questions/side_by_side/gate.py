"""The gate on a win rate: that on any gap, where a floor is on the win rate itself."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from truegap.estimate.regression import dropped
from truegap.questions.parts.gate import Gated
from truegap.results.gate import Gate, RuleCheck
from truegap.results.side_by_side import EVEN, rate_of
from truegap.results.words import score_text
from truegap.spec.rules import Rule
from truegap.units import PERCENT


def gate_of(rules: Sequence[Rule], gated: Gated, objections: Iterable[str]) -> Gate | None:
    checks = [_floor(rule, gated) if rule.is_floor else _on_gap(rule, gated) for rule in rules]
    return Gate.of(checks, objections) if checks else None


def _on_gap(rule: Rule, gated: Gated) -> RuleCheck:
    """No cluster's luck excuses losing half of the scale, which here is a win rate of 25%."""
    check, study, found = gated.check(rule), gated.study, gated.found
    if check.passed and study.design.cluster and found.gap.estimate < -EVEN / 2:
        apart = replace(study, design=replace(study.design, cluster=None))
        if rule.kind == "not-worse" and dropped(
            apart, found.pairs.unclustered(), study.method.alpha
        ):
            rate = PERCENT.score(rate_of(found.gap).estimate)
            reason = f"The new version has a win rate of {rate}, which no cluster's luck explains."
            return replace(check, passed=False, reason=reason)
    return check


def _floor(rule: Rule, gated: Gated) -> RuleCheck:
    """Whether the win rate is proven past a level, in every reading of the verdicts."""
    study, (sign, side) = gated.study, (1, "above") if rule.kind == "at-least" else (-1, "below")
    claim = f"{side} {PERCENT.score(rule.level)}"
    rates = {
        reading: rate_of(study.gap(pairs).at(study.method.alpha))
        for reading, pairs in gated.readings.items()
    }
    for reading, rate in rates.items():
        if rate.side(rule.level) != sign:
            reason = f"The win rate is not proven {claim}{reading}: {score_text(rate, PERCENT)}."
            return RuleCheck(rule.text, False, reason)
    return RuleCheck(rule.text, True, f"The win rate is proven {claim}.")
