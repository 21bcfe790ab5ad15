"""The gate of `side-by-side`.

A win rate is estimated as a gap: its distance above an even split. The rules about gaps therefore
apply as they do in `compare`, while a floor is about the win rate itself.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from truegap.core.rules import NOT_WORSE, Rule
from truegap.core.units import PERCENT
from truegap.estimate.regression import dropped, fell_in_every_cluster, overall_level, paired_drop
from truegap.estimate.verdict import Judgement
from truegap.gate.check import Check, Gate
from truegap.gate.decide import slice_objections
from truegap.gate.rules import check_rule, compare_with_floor, gap_scenarios
from truegap.gate.thresholds import threshold, validate_rules
from truegap.sections.slices import GapSlices
from truegap.stats.estimate import Estimate
from truegap.stats.sample import Sample

# The win rate of two versions that are equally good.
EVEN = 0.5


def gate_win_rate(
    rules: Sequence[Rule],
    judgement: Judgement,
    slices: GapSlices | None,
    label_gains: Sample | None,
) -> Gate | None:
    """The gate on the new version's win rate, or None if there are no rules.

    Args:
        rules: The rules of `--gate`.
        judgement: The win rate's distance above an even split.
        slices: The same in each slice, if there are slices.
        label_gains: The net win of each case that people labelled, times its sampling weight.
    """
    if not rules:
        return None
    validate_rules(rules, judgement.study.scores.metric)
    checks = [_check(rule, judgement) for rule in rules]
    objections = list(slice_objections(slices))
    if label_gains is not None and any(rule.kind == "not-worse" for rule in rules):
        objections = [*_labels_prefer_old(judgement, label_gains), *objections]
    return Gate.of(checks, objections)


def rate_of(lead: Estimate) -> Estimate:
    """A win rate, from its distance above an even split.

    >>> rate_of(Estimate(0.25, 0.125, 0.375, "t"))
    Estimate(estimate=0.75, low=0.625, high=0.875, method='t')
    """
    return replace(lead, estimate=EVEN + lead.estimate, low=EVEN + lead.low, high=EVEN + lead.high)


def _check(rule: Rule, judgement: Judgement) -> Check:
    study = judgement.study
    if rule.is_floor:
        rates = {
            scenario: rate_of(study.gap(pairs).at(study.method.alpha))
            for scenario, pairs in gap_scenarios(judgement).items()
        }
        floor = threshold(rule, study.scores.scale)
        return compare_with_floor(rule, floor, rates, "The win rate", PERCENT, brief=True)
    check = check_rule(rule, judgement)
    if check.passed and rule.kind == "not-worse" and _collapsed(judgement):
        rate = PERCENT.score(rate_of(judgement.gap).estimate)
        reason = f"The new version has a win rate of {rate}, which no cluster's luck explains."
        return replace(check, passed=False, reason=reason)
    return check


def _collapsed(judgement: Judgement) -> bool:
    """Variation between clusters cannot excuse losing half of the scale: a win rate of 25%."""
    study = judgement.study
    if not study.design.cluster or judgement.gap.estimate >= -EVEN / 2:
        return False
    unclustered = replace(study, design=replace(study.design, cluster=None))
    return dropped(unclustered, judgement.pairs.unclustered(), study.method.alpha)


def _labels_prefer_old(judgement: Judgement, gains: Sample) -> Iterator[Check]:
    """The confidence interval is widened for clusters that were not sampled. That must not excuse
    a drop, so the labels also get the gate's test of no change."""
    design, alpha = judgement.study.design, judgement.study.method.alpha
    if not design.cluster or design.weights:
        return
    level = overall_level(judgement.pairs, alpha)
    if paired_drop(gains, level) or fell_in_every_cluster(gains, alpha):
        reason = "People prefer the old version by more than luck explains."
        yield Check(NOT_WORSE.text, False, reason)
