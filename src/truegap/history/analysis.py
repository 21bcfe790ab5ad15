"""What changed over time?"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, cast

from truegap.audit_file.store import is_audit
from truegap.core.messages import Message, Note, Option
from truegap.core.options import several
from truegap.core.rules import is_floor, parse_rules
from truegap.core.scores import Scores
from truegap.core.spec import CORRECTIONS
from truegap.core.units import counted, level
from truegap.estimate.assemble import open_study
from truegap.estimate.power import POWER
from truegap.estimate.study import Study
from truegap.gate.check import Gate
from truegap.history import HistoryOptions
from truegap.history.gate import check
from truegap.history.levels import ScoreSeries, at_fixed_mix, series_of, traffic_mix
from truegap.history.resolve import Timeline, load_timeline
from truegap.history.steps import (
    REREADING,
    MetricTrend,
    Point,
    Step,
    Steps,
    Stretch,
    TrafficMix,
    drift_chart,
    judge_steps,
    proven_steps,
    score_chart,
    score_table,
    span,
)
from truegap.render.blocks import Block, Detail, Fact, Grid, Headline, Overview, Text
from truegap.render.phrases import TONES, Verdict, gap_text, score_text, subject
from truegap.render.result import HIDDEN, Result
from truegap.sections.correction import Correction
from truegap.sections.many_gaps import correction_of
from truegap.sections.slices import GapSlices, compare_slices
from truegap.sections.summary import MetricSummary, metric_of
from truegap.stats.estimate import Estimate
from truegap.stats.power import detectable_from

# MERGED: The result of `history`.


@dataclass(frozen=True, kw_only=True, repr=False)
class History(Result):
    """`verdict` is on the latest level: the recent `stretch`, or the latest run by itself.

    `slide` says that it is worse although no single step is. `dip` is an earlier stretch that was
    worse; if the latest level is not, it has `recovered`.
    """

    verdict: Verdict
    gap: Estimate | None = None
    worse_since: str | None
    recovered: bool
    slide: bool
    stretch: Stretch | None
    dip: Stretch | None
    gate: Gate | None
    metrics: tuple[MetricTrend, ...] = ()
    every: str | None
    baseline: str
    versions: tuple[Point, ...]
    comparisons: int
    detectable: float
    latest_unscored: str | None
    confidence: float
    design: Literal["paired", "unpaired"]
    correction: Correction | None
    mix: TrafficMix | None
    slices: GapSlices | None
    metric: MetricSummary
    dates_from: tuple[str, ...] = ()
    # The latest run's own gap, where runs are judged one by one.
    step: Step | None = field(metadata=HIDDEN)

    def dated(self, since: str | None) -> "History":
        """The result with what follows from its verdict. A stretch has been worse `since`."""
        leading, drops = self._leading, self._drops()
        if self.verdict == "worse":
            since = since or (drops or self.versions)[-1].version
        found = replace(
            self,
            gap=leading.gap if leading else None,
            worse_since=since if self.verdict == "worse" else None,
            slide=self.verdict == "worse" and self.every is None and not drops,
        )
        trend = MetricTrend(
            name=self.metric.name,
            lower_is_better=self.metric.lower_is_better,
            old=self.stretch.old if self.stretch else None,
            new=self.stretch.new if self.stretch else None,
            gap=self.stretch.gap if self.stretch else found.gap,
            verdict=self.verdict,
            worse_since=found.worse_since,
            unit=self.metric.unit,
        )
        return replace(found, metrics=(trend,))

    @property
    def passed(self) -> bool:
        return self.gate is None or self.gate.passed

    @property
    def _noun(self) -> str:
        return self.every or "run"

    @property
    def _leading(self) -> Step | Stretch | None:
        """The gap that the verdict rests on."""
        return self.step if self.step and self.step.verdict == self.verdict else self.stretch

    def frame_rows(self) -> Iterable[object]:
        return self.versions

    def body(self) -> Iterator[Block]:
        yield self._headline()
        if self.gate:
            yield self.gate.headline()
        yield from (Headline("BUT", reason, "bad") for reason in self._objections())
        if self.mix and self.mix.explains:
            yield Headline("MIX CHANGED", self.mix.sentence(), "unsure")
        yield self._overview()
        if self.metrics[1:]:
            yield self._scorecard()
        proven = [one for one in (self.dip, self.stretch) if one and one.verdict != "not_proven"]
        yield from score_chart(self.versions, self.metric, self._noun, proven)
        yield score_table(self.versions, self.metric, self._noun, self.baseline)
        if self.every is None:
            yield from drift_chart(self.versions, self.metric, self.baseline)
        if evidence := " ".join(self._evidence()):
            yield Text(evidence)
        for section in (self.mix, self.slices):
            yield from section.blocks() if section else ()
        if self.correction:
            basis, *rest = self.correction.blocks()
            yield from (basis, Detail(tuple(rest)))
        yield Text(self._next_step())

    def small_print(self) -> Iterable[str]:
        if self.dates_from:
            yield f"Dates are from {' and '.join(self.dates_from)}."
        allowing = (
            "the search and for rereading"
            if self.every
            else counted(self.comparisons, "comparison")
        )
        yield from self.metric.small_print(
            f"{self.versions[-1].score.method} scores with {level(self.confidence)} intervals; "
            f"{self.design} gaps, allowing for {allowing}"
        )

    def _headline(self) -> Headline:
        latest, leading = self.versions[-1].version, self._leading
        if leading is None:
            reason = f"{latest} has too few cases in common with earlier {self._noun}s"
            return Headline("NOT PROVEN", reason, "unsure")
        gap = gap_text(leading.gap, self.metric.unit)
        if isinstance(leading, Step):
            reason = f"{latest} is {gap} against {leading.old}"
        else:
            reason = f"since {leading.since}, {self.metric.name} is {gap} against {leading.before}"
            if self.verdict == "not_proven" and not self.recovered:
                reason = f"no lasting change. The likeliest: {reason}"
            if self.mix:
                reason += f", at a fixed mix of {self.mix.by}"
        if self.metric.lower_is_better:
            reason += ", where lower is better"
        if self.slide and isinstance(leading, Step):
            reason += ": a slow slide that no single step shows"
        if self.recovered and self.verdict == "not_proven":
            return Headline("RECOVERED", reason, "unsure")
        return Headline(self.verdict.replace("_", " ").upper(), reason, TONES[self.verdict])

    def _objections(self) -> Iterator[str]:
        if self.latest_unscored is not None:
            yield f"no answer of the latest {self._noun}, {self.latest_unscored}, has a score"
        if self.gate is None:
            for one in self.metrics:
                if one.worse_since and one.name != self.metric.name:
                    yield f"{one.name} has been worse since {one.worse_since}"
            yield from self.slices.objections() if self.slices else ()

    def _overview(self) -> Overview:
        first, last = self.versions[0], self.versions[-1]
        title = f"{self.metric.name} from {span(first.version, last.version)}"
        if self.verdict == "worse":
            advice = f"Look at what changed around {self.worse_since}. It has been worse since."
        elif self.recovered:
            advice = "It was worse for a while, and has risen since."
        elif self.verdict == "not_proven":
            advice = "No lasting change is shown. The ups and downs could be luck."
        else:
            advice = f"It is {self.verdict} than before, by more than luck would explain."
        facts: tuple[Fact, ...] = ()
        if stretch := self.stretch:
            unit = self.metric.unit.showing(stretch.gap.margin)
            likely = f"likely {unit.interval(stretch.gap.low, stretch.gap.high, signed=True)}"
            facts = (
                Fact("Before", unit.score(stretch.old.estimate), stretch.before),
                Fact(
                    "Lately", unit.score(stretch.new.estimate), span(stretch.since, stretch.until)
                ),
                Fact("Gap", unit.gap(stretch.gap.estimate), likely, TONES[stretch.verdict]),
            )
        return Overview(title, advice, subject(self.metric), facts)

    def _scorecard(self) -> Grid:
        rows = tuple(
            (
                one.name,
                *(one.unit.score(side.estimate) if side else "-" for side in (one.old, one.new)),
                gap_text(one.gap, one.unit) if one.gap else "-",
                f"worse since {one.worse_since}"
                if one.worse_since
                else one.verdict.replace("_", " "),
            )
            for one in self.metrics
        )
        return Grid(("metric", "before", "lately", "gap", ""), rows, "lrrrl")

    def _evidence(self) -> Iterator[str]:
        unit, stretch = self.metric.unit, self.stretch
        if self.every is None:
            yield from self._steps()
        if stretch and (self.every or stretch.verdict != "not_proven"):
            yield (
                f"Over the last {counted(stretch.periods, self._noun)} it is "
                f"{score_text(stretch.new, unit)}, against {score_text(stretch.old, unit)} in "
                f"{stretch.before}."
            )
        if self.worse_since:
            yield f"It has been worse since {self.worse_since}, and has not recovered."
        elif dip := self.dip:
            yield (
                f"It was worse in {span(dip.since, dip.until)}, by {gap_text(dip.gap, unit)}, and "
                "has recovered."
            )

    def _steps(self) -> Iterator[str]:
        steps, proven = (
            sum(one.step is not None for one in self.versions),
            proven_steps(self.versions),
        )
        if proven:
            verb = "is" if len(proven) == 1 else "are"
            yield f"{len(proven):,} of {counted(steps, 'step')} {verb} too large to be chance."
        elif steps:
            yield f"{'The step' if steps == 1 else f'Each of the {steps:,} steps'} could be chance."
        if (since := self.versions[-1].since_baseline) and since != self._leading:
            gap, said = gap_text(since.gap, self.metric.unit), since.verdict.replace("_", " ")
            yield f"Against {self.baseline}, the latest run is {gap}: {said}."

    def _drops(self) -> tuple[Point, ...]:
        """The runs after the baseline that are proven worse than the one before."""
        after = self.versions[[one.version for one in self.versions].index(self.baseline) + 1 :]
        return tuple(one for one in after if one.step and one.step.verdict == "worse")

    def _next_step(self) -> str:
        if self.verdict == "worse" and self.every is None and self.design == "paired":
            last = (self._drops() or self.versions)[-1]
            old = last.step.old if last.step and not self.slide else self.baseline
            how = Message("using truegap compare {}", Option("show_cases", True))
            return Message("To see what broke, compare {} with {}, {}.", old, last.version, how)
        if self.verdict == "worse":
            if self.slices:
                return f"Read the failing answers since {self.worse_since}."
            return Message(
                "To tell a change in quality from one in the mix of traffic, add {}.",
                Option("by", "COLUMN"),
            )
        if self.detectable >= self.metric.high - self.metric.low:
            return f"So few cases a {self._noun} cannot reliably show a change of any size."
        size = self.metric.unit.size(self.detectable)
        sentence = f"This history reliably shows only changes of about {size} or more"
        if self.every:
            lasted = counted(max(len(self.versions) // 3, 1), self.every)
            return f"{sentence}, once they have lasted {lasted}."
        return f"{sentence}."


def deciding_step(latest: Point) -> Step | None:
    """The latest run's gap that matters most: a loss, then any change, then the longer view."""
    steps = [step for step in (latest.step, latest.since_baseline) if step]
    order = ("worse", "better", "lower", "higher")
    proven = [step for said in order for step in steps if step.verdict == said]
    return next(iter(proven or steps[-1:]), None)


# MERGED: What changed over time?


_OF_THE_GRADER = ("labels", "false_fail", "false_pass", "signal", "random_labels")
_WITHHELD = Note(
    "verdict_withheld",
    Message(
        "The verdict depends on whether unscored answers count as failures. Rerun those answers, "
        "or choose a reading with {} or {}.",
        Option("missing", "drop"),
        Option("missing", "fail"),
    ),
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
) -> dict[str, ScoreSeries]:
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


def _detectable(steps: Steps, series: ScoreSeries, by_run: Steps | None, alpha: float) -> float:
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
