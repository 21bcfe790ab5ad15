"""What changed over time?"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

from truegap.audit_file.store import is_audit
from truegap.estimate.assemble import open_study
from truegap.estimate.study import Study
from truegap.questions.history.gate import check
from truegap.questions.history.levels import Series, at_fixed_mix, series_of
from truegap.questions.history.loading import Timeline, load_timeline
from truegap.questions.history.mix import traffic_mix
from truegap.questions.history.steps import REREADING, Steps, judge_steps
from truegap.questions.parts.detectable import POWER
from truegap.questions.parts.many_gaps import correction_of
from truegap.questions.parts.slices import compare_slices
from truegap.questions.parts.summary import metric_of
from truegap.render.blocks import Note
from truegap.results.gate import Gate
from truegap.results.history import History, deciding_step
from truegap.results.words import Verdict
from truegap.scores.table import Scores
from truegap.spec.design import CORRECTIONS
from truegap.spec.options.history import HistoryOptions
from truegap.spec.options.option import several
from truegap.spec.rules import is_floor, parse_rules
from truegap.stats.power import detectable_from

_OF_THE_GRADER = ("labels", "false_fail", "false_pass", "signal", "random_labels")
_WITHHELD = Note(
    "verdict_withheld",
    "The verdict depends on whether unscored answers count as failures. Rerun those answers, or "
    "choose a reading with --missing drop or --missing fail.",
)


def history(sources: Sequence[object], given: HistoryOptions) -> History:
    timeline = load_timeline(sources, given)
    given = {**given, "labels": timeline.labels}
    if timeline.unpaired:
        given = {**given, "unpaired": True}
    first, *rest = (
        _of_metric(table, timeline, _for_another(table, timeline, given) if place else given)
        for place, table in enumerate(timeline.tables)
    )
    return _together(first, rest, timeline.first_decides) if rest else first


def _for_another(scores: Scores, timeline: Timeline, given: HistoryOptions) -> HistoryOptions:
    """As in `compare`, a correction, a floor and a statistic are for the metric that decides."""
    kept: dict[str, Any] = {name: one for name, one in given.items() if name not in _OF_THE_GRADER}
    if given.get("method") in CORRECTIONS:
        del kept["method"]
    if timeline.first_decides or scores.metric.statistic != "mean":
        kept.pop("statistic", None)
    gates = several(given.get("gate"))
    if gates and (timeline.first_decides or not any(map(is_floor, gates))):
        kept["gate"] = ["not-worse"]
    return cast(HistoryOptions, kept)


def _of_metric(scores: Scores, timeline: Timeline, given: HistoryOptions) -> History:
    study, family = open_study(scores, given), len(timeline.tables)
    rules = parse_rules(given.get("gate"), study.scores.metric)
    alpha = study.method.alpha / family
    steps = judge_steps(study, timeline.moments, timeline.baseline, alpha)
    # Runs are also judged one by one, which takes the other half of the chance of an alarm.
    lasting = alpha if timeline.every else alpha / 2
    raw = _readings(scores, study, given, steps, lasting)
    readings = raw
    if mixed := bool(study.design.by and not study.design.weights and timeline.unpaired):
        readings = {words: at_fixed_mix(series, study) for words, series in raw.items()}
    series, *harsh = readings.values()
    verdict, notes = series.verdict, [*study.notes, *steps.notes]
    if verdict != "not_proven" and any(other.verdict != verdict for other in harsh):
        verdict, notes = "not_proven", [*notes, _WITHHELD]
    by_run = None if timeline.every or mixed else steps
    step = deciding_step(steps.points[-1]) if by_run else None
    # A run that stands out by itself says more than a stretch that only has it for a part.
    if step and _weight(step.verdict) >= _weight(verdict):
        verdict = step.verdict
    deciding, scale = series.deciding, study.scores.scale
    slices = None
    if deciding and study.design.by:
        share = deciding.level / deciding.study.method.alpha
        slices = compare_slices(deciding.study, deciding.everything, share)
        notes += deciding.study.notes
    gate = None
    if rules:
        checks = [check(rule, study, by_run, readings, family, timeline.every) for rule in rules]
        gate = Gate.of(checks, slices.objections() if slices else ())
    names = [one.version for one in steps.points]
    correction = correction_of(study, names)
    found = History(
        verdict=verdict,
        worse_since=None,
        recovered=verdict != "worse" and series.dip is not None,
        slide=False,
        stretch=deciding.stretch() if deciding else None,
        dip=series.dip.stretch() if series.dip else None,
        gate=gate,
        every=timeline.every,
        baseline=steps.baseline,
        versions=steps.points,
        comparisons=steps.comparisons,
        detectable=min(_detectable(steps, series, by_run, alpha), scale.high - scale.low),
        latest_unscored=None if (last := study.scores.versions[-1]) in names else last,
        confidence=study.method.confidence,
        design="unpaired" if study.design.unpaired else "paired",
        correction=correction,
        mix=traffic_mix(next(iter(raw.values())), series) if mixed else None,
        slices=slices,
        metric=metric_of(study),
        dates_from=timeline.dates_from,
        step=step,
        notes=tuple(dict.fromkeys([*notes, *(correction.notes if correction else ())])),
        inputs=study.scores.inputs,
    )
    return found.dated(series.worse_since)


def _weight(verdict: Verdict) -> int:
    """A loss matters most, and then any other proven change."""
    return {"worse": 2, "not_proven": 0}.get(verdict, 1)


def _readings(
    scores: Scores, study: Study, given: HistoryOptions, steps: Steps, alpha: float
) -> dict[str, Series]:
    """The series under each way of counting unscored answers, by its words."""
    points = steps.since_baseline
    if is_audit(given.get("labels")):
        # Runs that share their cases were drawn in different strata, so no stretch can pool them.
        points = points[-1:]
    if not any(study.unscored.in_doubt(study.cases[one.version]) for one in points):
        return {"": series_of(scores, study, given, points, alpha)}
    dropping: HistoryOptions = {**given, "missing": "drop"}
    as_failures: HistoryOptions = {**given, "missing": "fail"}
    harsh = open_study(scores, as_failures)
    failing = [
        replace(
            one,
            score=harsh.score(harsh.counted_cases(harsh.cases[one.version])).at(study.method.alpha),
        )
        if one.unscored and one.score.method != "none"
        else one
        for one in points
    ]
    return {
        "": series_of(scores, study, dropping, points, alpha),
        " with unscored answers counted as failures": series_of(
            scores, harsh, as_failures, failing, alpha
        ),
    }


def _detectable(steps: Steps, series: Series, by_run: Steps | None, alpha: float) -> float:
    """The change that the latest run would reliably show or, for periods, the latest third."""
    if by_run is None:
        return series.detectable()
    margins = [
        one.gap.margin
        for point in steps.points
        for one in (point.since_baseline, point.step)
        if one
    ]
    if not margins:
        return series.detectable()
    return detectable_from(margins[-1], alpha / REREADING / steps.comparisons, POWER)


def _together(first: History, rest: Sequence[History], first_decides: bool) -> History:
    """Several metrics, in the history of the one that decides, or else that fares worst."""
    every = [first, *rest]
    shown = first if first_decides else max(every, key=lambda one: _weight(one.verdict))
    gate = None
    if gates := [one.gate for one in every if one.gate]:
        checks = [check for one in gates for check in one.rules]
        objections = [
            one.reason for one in gates if not one.passed and all(c.passed for c in one.rules)
        ]
        gate = Gate.of(checks, objections)
    return replace(
        shown,
        gate=gate,
        metrics=tuple(trend for one in every for trend in one.metrics),
        notes=tuple(dict.fromkeys(note for one in every for note in one.notes)),
    )
