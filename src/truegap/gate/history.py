"""The gate on a history: a scheduled check that fails while the latest level is worse.

A floor is tested on the latest run or period. `not-worse` fails if the latest stretch has regressed
in any scenario or, where runs are tested one by one, if the latest run has.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from truegap.core.messages import InputError, Message, Option, UserText
from truegap.core.rules import NOT_WORSE, Rule
from truegap.estimate.repeats import estimable
from truegap.estimate.study import Study
from truegap.estimate.unscored import Scenario
from truegap.estimate.verdict import Judgement, judge_family, line_up
from truegap.gate.check import Check, Gate
from truegap.gate.completeness import unfinished_runs
from truegap.gate.rules import check_floor, find_regression, regression_evidence, threshold
from truegap.render.phrases import gap_text, verdict_of
from truegap.stats.estimate import Estimate


@dataclass(frozen=True, eq=False)
class LevelChange:
    """The latest stretch of a history, against an earlier one.

    Attributes:
        judgement: The gap between the two.
        alpha: The significance level at which it is tested.
        scenario: How unscored answers were counted.
        since: The run or period from which a loss would be dated.
    """

    judgement: Judgement
    alpha: float
    scenario: Scenario
    since: str


@dataclass(frozen=True)
class LatestRun:
    """The latest run of a history by itself.

    Attributes:
        previous: The last run before it that has a score.
        gaps: Its gaps to that run and to the baseline, by their names, if they can be compared.
        family_size: The number of tests with which each gap shares its significance level.
    """

    previous: str
    gaps: Mapping[str, Estimate]
    family_size: int


@dataclass(frozen=True, eq=False)
class HistoryEvidence:
    """What the analysis of one metric's history gives the gate to test.

    Attributes:
        level_changes: In the order in which to report a loss. They are iterated at most once.
        level_is_tested: Whether the latest stretch had enough cases for a verdict.
        latest_run: None unless runs are also tested one by one.
        in_periods: Whether the versions are days, weeks or months, of which the latest may have
            only begun.
    """

    level_changes: Iterable[LevelChange]
    level_is_tested: bool
    latest_run: LatestRun | None
    in_periods: bool


def gate_history(
    rules: Sequence[Rule],
    study: Study,
    evidence: HistoryEvidence,
    objections: Iterable[Check],
    metric_count: int,
) -> Gate:
    """The gate on one metric's history.

    The `study`'s versions are the runs or periods, oldest first. `objections`, such as those of
    slices, fail any gate, and `metric_count` metrics share the significance level. Raises
    `InputError` for a rule that is neither a floor nor `not-worse`.
    """
    checks = []
    for rule in rules:
        if rule.is_floor:
            checks.append(_check_latest_floor(rule, study, evidence.in_periods))
        elif rule == NOT_WORSE:
            checks.append(_check_not_worse(study, evidence, metric_count))
        else:
            raise InputError(
                "{} is {}, which is for two versions. A history can be held to not-worse, "
                "at-least:80% or at-most:2%.",
                Option("gate"),
                UserText(rule.text),
            )
    return Gate.of(checks, objections)


def rules_for_later_metric(rules: Sequence[Rule], first_decides: bool) -> tuple[Rule, ...]:
    """The `rules` for a metric after the first. If the first decides, it need only be not worse."""
    return (NOT_WORSE,) if rules and first_decides else tuple(rules)


def _check_latest_floor(rule: Rule, study: Study, in_periods: bool) -> Check:
    *_, previous, latest = study.scores.versions
    check = check_floor(rule, study, study.cases[latest])
    if in_periods and not check.passed and _too_early_to_tell(rule, study):
        return check_floor(rule, study, study.cases[previous])
    return check


def _too_early_to_tell(rule: Rule, study: Study) -> bool:
    """Whether the latest period is under half the usual size, and its interval holds the floor."""
    *earlier, latest = (study.cases[name] for name in study.scores.versions)
    if latest.unscored or 2 * latest.size >= median(period.size for period in earlier):
        return False
    if not estimable(study, cases := study.counted_cases(latest)):
        return True
    return not study.score(cases).at(study.method.alpha).side(threshold(rule, study.scores.scale))


def _check_not_worse(study: Study, evidence: HistoryEvidence, metric_count: int) -> Check:
    latest, run, rule = study.scores.versions[-1], evidence.latest_run, NOT_WORSE.text
    subject = f"The {study.scores.metric.name}" if metric_count > 1 else "The latest level"
    if not study.cases[latest].frame["score"].count():
        return Check(rule, False, f"No answer of {latest} has a score.")
    if failure := next(_lasting_regressions(study, evidence.level_changes, subject), None):
        return failure
    if run and (failure := _regression_in_run(study, run, subject, metric_count)):
        return failure
    if objection := next(unfinished_runs(study, [latest]), None):
        return Check(rule, False, objection.reason)
    if not (evidence.level_is_tested or (run and run.gaps)):
        return Check(rule, False, f"{latest} has too little to compare with what came before.")
    return Check(rule, True, f"{subject} is not proven worse.")


def _lasting_regressions(
    study: Study, changes: Iterable[LevelChange], subject: str
) -> Iterator[Check]:
    for change in changes:
        judgement, gap = change.judgement, change.judgement.gap
        if regression_evidence(judgement.study, judgement.pairs, gap, change.alpha):
            reason = Message(
                "{} is worse since {}{}: lately by {}.",
                subject,
                change.since,
                change.scenario.phrase,
                gap_text(gap, study.scores.scale.unit),
            )
            yield Check(NOT_WORSE.text, False, reason, scenario=change.scenario, estimate=gap)


def _regression_in_run(
    study: Study, run: LatestRun, subject: str, metric_count: int
) -> Check | None:
    scale, family_size = study.scores.scale, run.family_size * metric_count
    for old, gap in run.gaps.items():
        if verdict_of(gap, scale) == "worse":
            reason = f"{subject} is proven worse than {old}: {gap_text(gap, scale.unit)}."
            return Check(NOT_WORSE.text, False, reason, estimate=gap)
    if (all_pairs := line_up(study, run.previous, study.scores.versions[-1])) is None:
        return None
    [judgement] = judge_family([(study, all_pairs)], study.method.alpha / family_size)
    return find_regression(judgement, subject, family_size)
