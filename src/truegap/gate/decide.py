"""The gates of `compare`, `score` and `side-by-side`, and the objections that fail any gate.

A gate passes if each of the user's rules does and there is no objection. An objection is a failed
check of a standing condition: no other metric or slice got worse, every guard is held, and the
runs are complete. A comparison with no gate shows its objections as warnings.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from truegap.core.messages import InputError, Message, Option, UserText, listing
from truegap.core.rules import NOT_WORSE, Rule
from truegap.core.units import PERCENT
from truegap.estimate.regression import dropped, fell_in_every_cluster, overall_level, paired_drop
from truegap.estimate.study import Study
from truegap.estimate.unscored import Scenario
from truegap.estimate.verdict import Judgement
from truegap.gate.check import Check, Gate
from truegap.gate.completeness import coverage_remarks, truncated_unpaired_run, unfinished_runs
from truegap.gate.rules import (
    check_floor,
    check_rule,
    compare_with_floor,
    gap_scenarios,
    metric_for_limits,
    require_directions,
    threshold,
    validate_rules,
)
from truegap.render.phrases import gap_text
from truegap.stats.estimate import Estimate
from truegap.stats.sample import Sample

if TYPE_CHECKING:
    from truegap.gate.guards import Guards
    from truegap.sections.slices import GapSlices

# The win rate of two versions that are equally good.
EVEN = 0.5


def gate_comparison(
    rules: Sequence[Rule],
    judgements: Sequence[Judgement],
    first_decides: bool,
    objections: Sequence[Check],
) -> Gate:
    """The gate of `compare`, from one or more `rules` and the gap in each metric.

    The rules apply to the first metric if it decides, and otherwise to all. Whatever the rules are,
    no metric may have regressed. `objections` are those from slices, suites and guards, and to what
    the new run lacks.

    Raises `InputError` if a rule does not fit a metric, or the baseline covers too little.
    """
    first, family_size = judgements[0], len(judgements)
    if family_size > 1:
        require_directions([judgement.study.scores.metric for judgement in judgements])
    validate_rules(rules, metric_for_limits(first))

    if first_decides:
        checks = [check_rule(rule, first, family_size) for rule in rules]
        unchecked = judgements[1:]
    else:
        checks = [_check_every_metric(rule, judgements) for rule in rules]
        cleared = any(check.passed and check.rule == NOT_WORSE.text for check in checks)
        unchecked = () if cleared else judgements
    others = (check_rule(NOT_WORSE, judgement, family_size) for judgement in unchecked)

    study, all_pairs = first.study, first.all_pairs
    objections = [
        *(check for check in others if not check.passed),
        *unfinished_runs(study, (all_pairs.old.version, all_pairs.new.version)),
        *truncated_unpaired_run(study, all_pairs),
        *objections,
    ]
    return Gate.of(checks, objections, coverage_remarks(study, all_pairs))


def gate_scores(rules: Sequence[Rule], study: Study) -> Gate | None:
    """The gate of `score`, at which every version must pass every floor; None with no rules.

    Raises:
        InputError: If a rule is not a floor, or does not fit the metric.
    """
    if not rules:
        return None
    validate_rules(rules, study.scores.metric)
    if about_gaps := [rule.text for rule in rules if not rule.is_floor]:
        raise InputError(
            "{} is {}, which needs two versions to compare. A score can be held to at-least:80% "
            "or at-most:2%.",
            Option("gate"),
            UserText(about_gaps[0]),
        )
    checks = [check_floor(rule, study, cases) for rule in rules for cases in study.cases.values()]
    return Gate.of(checks, unfinished_runs(study, study.cases))


def _check_every_metric(rule: Rule, judgements: Sequence[Judgement]) -> Check:
    """`better` needs one metric that passes. The other rules need all."""
    checks = [check_rule(rule, judgement, len(judgements)) for judgement in judgements]
    if rule.kind == "better":
        none_better = Check(rule.text, False, "No metric is proven better.")
        return next((check for check in checks if check.passed), none_better)
    if failure := next((check for check in checks if not check.passed), None):
        return failure

    reason = f"None of the {len(checks)} metrics is proven worse."
    if rule.kind == "within":
        reason = f"A loss of that size is ruled out in each of the {len(checks)} metrics."
    scales = [judgement.study.scores.scale for judgement in judgements]
    if len({scale.bounds for scale in scales}) > 1:
        # Losses on different scales cannot be compared, so none is the largest.
        return Check(rule.text, True, reason)
    closest = max(checks, key=lambda check: check.largest_drop or 0.0)
    if closest.largest_drop and rule.kind == "not-worse":
        size = scales[0].unit.size(closest.largest_drop)
        reason += f" A loss of up to {size} could have gone unseen."
    return replace(closest, reason=reason)


# Objections


def worse_metrics(judgements: Sequence[Judgement]) -> Iterator[Check]:
    """An objection to each of these metrics whose verdict is "worse"."""
    for judgement in judgements:
        if judgement.verdict == "worse":
            metric, gap = judgement.study.scores.metric, judgement.gap
            evidence = gap_text(gap, metric.scale.unit)
            reason = f"The metric {metric.name} is proven worse: {evidence}."
            yield Check(NOT_WORSE.text, False, reason, estimate=gap)


def guard_objections(guards: "Guards") -> Iterator[Check]:
    """An objection to each of the `guards` that is not held."""
    for guard in guards.checks:
        if guard.status != "held":
            change = guard.ratio or guard.gap
            reason = f"The guard {guard.guard} is {guard.status.replace('_', ' ')}"
            reason += f": {guard.change}." if change else ". " + guard.reason
            yield Check(guard.guard, False, reason, estimate=change)


def slice_objections(slices: "GapSlices | None") -> tuple[Check, ...]:
    """An objection for each metric that dropped significantly in any of the `slices`."""
    tables = slices.tables if slices else ()
    return tuple(_slice_objection(table) for table in tables if table.dropped)


def _slice_objection(table: "GapSlices") -> Check:
    """The evidence against the worst slice, and the names of the others that dropped."""
    worst, *others = table.dropped
    scenario, gap, finding = Scenario.AS_COUNTED, worst.gap, "proven worse"
    if worst.by_unscored:
        scenario, gap = Scenario.UNSCORED_FAIL, worst.gap_unscored_as_failures
    elif gap and not gap.side():
        finding = "worse by more than luck explains, allowances aside"
    if table.of:
        finding += f" in {table.of}"
    if worst.by_unscored:
        finding += ", with its unscored cases counted as failures"
    if gap:
        finding += f": {table.text(gap)}"
    reason = Message("The {} {} is {}.", table.by, UserText(worst.slice), finding)
    if names := [other.slice for other in others]:
        reason += Message(" So {} {}.", "are" if len(names) > 1 else "is", listing(names, 3))
    return Check("slices", False, reason, scenario=scenario, estimate=gap)


# The gate of `side-by-side`


def gate_win_rate(
    rules: Sequence[Rule],
    judgement: Judgement,
    slices: "GapSlices | None",
    label_gains: Sample | None,
) -> Gate | None:
    """The gate on the new version's win rate, or None if there are no rules.

    A win rate is estimated as a gap: `judgement` is of its distance above an even split. The rules
    about gaps therefore apply as they do in `compare`, while a floor is about the win rate itself.
    `label_gains` has the net win of each case that people labelled, times its sampling weight.
    """
    if not rules:
        return None
    validate_rules(rules, judgement.study.scores.metric)
    checks = [_check_win_rate(rule, judgement) for rule in rules]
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


def _check_win_rate(rule: Rule, judgement: Judgement) -> Check:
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
