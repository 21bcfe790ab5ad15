"""A scheduled check: it fails while the latest level is proven worse."""

from collections.abc import Iterator
from statistics import median

from truegap.core.messages import InputError, Option, UserText
from truegap.core.rules import Rule
from truegap.estimate.repeats import estimable
from truegap.estimate.study import Study
from truegap.estimate.verdict import judge_family
from truegap.gate.check import RuleCheck
from truegap.gate.completeness import unfinished
from truegap.gate.rules import Gated, floor
from truegap.history.levels import ScoreSeries
from truegap.history.steps import REREADING, Steps
from truegap.render.phrases import gap_text
from truegap.sections.many_gaps import line_up


def check(
    rule: Rule,
    study: Study,
    steps: Steps | None,
    readings: dict[str, ScoreSeries],
    family: int,
    every: str | None,
) -> RuleCheck:
    """`readings` are the series under each way of counting unscored answers, by its words.

    `steps` are those of runs, which are also judged one by one. `family` is the number of metrics.
    """
    latest = study.scores.versions[-1]
    if rule.is_floor:
        found = floor(rule, study, study.cases[latest])
        if every and not found.passed and _too_early(rule, study):
            return floor(rule, study, study.cases[study.scores.versions[-2]])
        return found
    if rule.kind != "not-worse":
        raise InputError(
            "{} is {}, which is for two versions. A history can be held to not-worse, "
            "at-least:80% or at-most:2%.",
            Option("gate"),
            UserText(rule.text),
        )
    subject = f"The {study.scores.metric.name}" if family > 1 else "The latest level"
    if not study.cases[latest].frame["score"].count():
        return RuleCheck(rule.text, False, f"No answer of {latest} has a score.")
    failures = [*_lasting(readings), *(_in_latest_run(study, steps, family) if steps else ())]
    if failures:
        return RuleCheck(rule.text, False, f"{subject} is {failures[0]}")
    if objection := next(unfinished(study, [latest]), None):
        return RuleCheck(rule.text, False, objection)
    deciding = next(iter(readings.values())).deciding
    if deciding is None and not (
        steps and (steps.points[-1].step or steps.points[-1].since_baseline)
    ):
        return RuleCheck(
            rule.text, False, f"{latest} has too little to compare with what came before."
        )
    return RuleCheck(rule.text, True, f"{subject} is not proven worse.")


def _too_early(rule: Rule, study: Study) -> bool:
    """Whether the latest period has only begun, and its few answers leave a floor open."""
    *earlier, latest = (study.cases[name] for name in study.scores.versions)
    if latest.unscored or 2 * latest.size >= median(one.size for one in earlier):
        return False
    if not estimable(study, cases := study.counted_cases(latest)):
        return True
    return not study.score(cases).at(study.method.alpha).side(rule.level)


def _lasting(readings: dict[str, ScoreSeries]) -> Iterator[str]:
    for words, series in readings.items():
        for one in reversed(series.contrasts):
            if one.side < 0 or one.regressed():
                gap = gap_text(one.found.gap, series.scale.unit)
                yield f"worse since {series.worse_since or one.later[0]}{words}: lately by {gap}."


def _in_latest_run(study: Study, steps: Steps, family: int) -> Iterator[str]:
    latest = steps.points[-1].version
    shared = steps.comparisons * REREADING * family
    for step in (steps.points[-1].step, steps.points[-1].since_baseline):
        if step and step.verdict == "worse":
            yield f"proven worse than {step.old}: {gap_text(step.gap, study.scores.scale.unit)}."
    if everything := line_up(study, steps.points[-2].version, latest):
        [found] = judge_family([(study, everything)], study.method.alpha / shared)
        yield from Gated(study, everything, found, shared).regressions()
