"""The analysis of a history, and its result: is the latest level worse, and since when?

Each metric is tested in two ways. `history/levels.py` looks for a lasting change of level, and
`history/steps.py` compares the latest run by itself. Periods of traffic are judged by the first
alone. Each category is tested in the same two ways, and `gate.history` shares the false-alarm rate.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from truegap.core.messages import InputError, Message, Note, Option, UserText
from truegap.core.units import Unit, counted, level
from truegap.estimate.assemble import Dataset, open_study
from truegap.estimate.power import POWER
from truegap.estimate.study import Study
from truegap.estimate.unscored import Scenario
from truegap.gate.check import Check, Gate
from truegap.gate.completeness import absences
from truegap.gate.history import (
    HistoryEvidence,
    gate_history,
    history_levels,
)
from truegap.gate.regression import Levels, slice_objections
from truegap.gate.rules import require_directions, validate_rules
from truegap.history.categories import SeriesRows, history_categories
from truegap.history.evidence import category_drops_in_run, lasting_category_drops, overall_changes
from truegap.history.levels import ScoreSeries, Stretch, span
from truegap.history.mix import MixedSeries, TrafficMix
from truegap.history.resolve import HistorySpec, Timeline, each_metric
from truegap.history.steps import (
    Point,
    Step,
    Steps,
    drift_chart,
    from_baseline,
    judge_steps,
    score_chart,
    score_table,
)
from truegap.render.blocks import (
    Block,
    Detail,
    Fact,
    Grid,
    Headline,
    Overview,
    Recommendation,
    Text,
)
from truegap.render.phrases import TONES, Verdict, gap_text, score_text, subject
from truegap.render.result import HIDDEN, Outcome, Result
from truegap.sections.correction import Correction
from truegap.sections.groupings import Grouping
from truegap.sections.slices import GapSlices, compare_slices
from truegap.sections.summary import MetricSummary, correction_of, metric_of
from truegap.stats.estimate import Estimate
from truegap.stats.power import detectable_effect

_WITHHELD = Note(
    "verdict_withheld",
    Message(
        "The verdict depends on whether unscored answers count as failures. Rerun those answers, "
        "or choose a reading with {} or {}.",
        Option("missing", "drop"),
        Option("missing", "fail"),
    ),
)


@dataclass(frozen=True, kw_only=True)
class MetricTrend:
    """One metric's row in a history: its latest level (`new`), against an earlier one (`old`).

    It is `secondary` if it only stands beside the metric that decides, and was not named.
    """

    name: str
    lower_is_better: bool | None
    old: Estimate | None
    new: Estimate | None
    gap: Estimate | None
    verdict: Verdict
    worse_since: str | None
    secondary: bool
    unit: Unit = field(metadata=HIDDEN)


@dataclass(frozen=True, kw_only=True, repr=False)
class History(Result):
    """The result of `truegap.history`.

    With several metrics, all but `gate`, `metrics` and `notes` are about the one that decides, or
    else the one that fares worst.

    Attributes:
        verdict: The verdict on the latest level: the recent `stretch`, or the latest run alone.
        gap: The gap behind that verdict; None if there is too little to compare.
        worse_since: The run or period in which the loss began, if the verdict is "worse".
        recovered: Whether there was a `dip`, and the latest level is not worse.
        slide: Whether the latest level is worse although no single step between runs is.
        stretch: The recent stretch that is likeliest to have changed, against an earlier one.
        dip: An earlier stretch that was significantly worse than the first level.
        gate: The outcome of the gate, if there is one.
        metrics: The verdict on each metric.
        every: "day", "week" or "month" if the answers were grouped into periods; None for runs.
        baseline: The run or period from which a lasting change is sought.
        versions: Each run or period that has a score, oldest first.
        comparisons: How many gaps between single runs or periods were tested together.
        detectable: The minimum detectable effect, with a power of 80%.
        latest_unscored: The latest run or period, if none of its answers has a score.
        confidence: The confidence level of the intervals.
        design: Whether runs or periods were compared on the same cases.
        correction: How the scores were corrected for the grader's mistakes, if they were.
        mix: How the mix of slices changed, if the verdict is at a fixed mix or could be.
        slices: The gap of `stretch` in each slice.
        metric: What was measured, and on what scale.
        dates_from: Where the dates were found, such as "file names".
        step: The latest run's own gap, if the verdict rests on that and not on `stretch`.
        objections: The categories that are worse, and so would fail any gate.
    """

    verdict: Verdict
    gap: Estimate | None
    worse_since: str | None
    recovered: bool
    slide: bool
    stretch: Stretch | None
    dip: Stretch | None
    gate: Gate | None
    metrics: tuple[MetricTrend, ...]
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
    dates_from: tuple[str, ...]
    step: Step | None = field(metadata=HIDDEN)
    objections: tuple[Check, ...] = field(metadata=HIDDEN)

    @property
    def _noun(self) -> str:
        return self.every or "run"

    @property
    def _leading(self) -> Step | Stretch | None:
        """The gap that the verdict rests on."""
        return self.step or self.stretch

    def outcome(self) -> Outcome:
        verdicts = {trend.name: trend.verdict for trend in self.metrics if not trend.secondary}
        return Outcome(
            verdicts=verdicts if len(verdicts) > 1 else {"": self.verdict},
            worse_since=self.worse_since,
            passed=self.gate.passed if self.gate else None,
        )

    def withheld(self, other: Self, objection: Check) -> Self:
        shared = {(trend.name, trend.verdict) for trend in other.metrics}
        unproven: dict[str, Any] = {"verdict": "not_proven", "worse_since": None}
        metrics = tuple(
            trend if (trend.name, trend.verdict) in shared else replace(trend, **unproven)
            for trend in self.metrics
        )
        result = replace(self, metrics=metrics, objections=(objection, *self.objections))
        return result if self.verdict == other.verdict else replace(result, slide=False, **unproven)

    def frame_rows(self) -> Iterable[object]:
        return self.versions

    def body(self) -> Iterator[Block]:
        yield self._headline()
        if self.gate:
            yield self.gate.headline()
        yield from (Headline("BUT", warning, "bad") for warning in self._warnings())
        if self.mix and self.mix.explains and self.mix.applied:
            yield Headline("MIX CHANGED", self.mix.sentence(), "unsure")
        yield self._overview()
        if self.metrics[1:]:
            yield self._scorecard()
        yield from score_chart(self.versions, self.metric, self._noun, self._levels())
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
            if self.mix and self.mix.applied:
                reason += f", at a fixed mix of {self.mix.by}"
        if self.metric.lower_is_better:
            reason += ", where lower is better"
        if self.slide and isinstance(leading, Step):
            reason += ": a slow slide that no single step shows"
        if self.recovered and self.verdict == "not_proven":
            return Headline("RECOVERED", reason, "unsure")
        return Headline(self.verdict.replace("_", " ").upper(), reason, TONES[self.verdict])

    def _warnings(self) -> Iterator[str]:
        if self.latest_unscored is not None:
            yield f"no answer of the latest {self._noun}, {self.latest_unscored}, has a score"
        if self.gate is None:
            for trend in self.metrics:
                if trend.worse_since and trend.name != self.metric.name:
                    yield f"{trend.name} has been worse since {trend.worse_since}"
            yield from (objection.reason for objection in self.objections)

    def _overview(self) -> Overview:
        first, last = self.versions[0], self.versions[-1]
        title = f"{self.metric.name} from {span(first.version, last.version)}"
        advice: Recommendation | str
        if self.verdict == "worse":
            action = f"Look at what changed around {self.worse_since}."
            advice = Recommendation(action, "It has been worse since.")
        elif self.gate and not self.gate.passed:
            advice = Recommendation("Look into why the gate failed.", self.gate.reason)
        elif self.recovered:
            advice = "It was worse for a while, and has risen since."
        elif self.verdict == "not_proven":
            advice = Recommendation(
                "No lasting change is shown.", "The ups and downs could be luck."
            )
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
                trend.name,
                *(
                    trend.unit.score(side.estimate) if side else "-"
                    for side in (trend.old, trend.new)
                ),
                gap_text(trend.gap, trend.unit) if trend.gap else "-",
                f"worse since {trend.worse_since}"
                if trend.worse_since
                else trend.verdict.replace("_", " "),
            )
            for trend in self.metrics
        )
        return Grid(("metric", "before", "lately", "gap", ""), rows, "lrrrl")

    def _levels(self) -> dict[str, float]:
        """The score at each end of the stretches that are significantly different."""
        levels: dict[str, float] = {}
        for stretch in (self.dip, self.stretch):
            if stretch and stretch.verdict != "not_proven":
                levels |= dict.fromkeys(
                    (stretch.old_since, stretch.old_until), stretch.old.estimate
                )
                levels |= dict.fromkeys((stretch.since, stretch.until), stretch.new.estimate)
        return levels

    def _evidence(self) -> Iterator[str]:
        unit, stretch = self.metric.unit, self.stretch
        if self.every is None:
            yield from self._step_sentences()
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

    def _step_sentences(self) -> Iterator[str]:
        steps = [point.step.proven for point in self.versions if point.step]
        if proven := sum(steps):
            verb = "is" if proven == 1 else "are"
            yield f"{proven:,} of {counted(len(steps), 'step')} {verb} too large to be chance."
        elif steps:
            each = f"Each of the {len(steps):,} steps" if steps[1:] else "The step"
            yield f"{each} could be chance."
        if (since := self.versions[-1].since_baseline) and since != self._leading:
            gap, verdict = gap_text(since.gap, self.metric.unit), since.verdict.replace("_", " ")
            yield f"Against {self.baseline}, the latest run is {gap}: {verdict}."

    def _next_step(self) -> str:
        if self.verdict == "worse" and self.every is None and self.design == "paired":
            last = _last_drop(self.versions, self.baseline) or self.versions[-1]
            old = last.step.old if last.step and not self.slide else self.baseline
            return Message(
                "To see what broke, compare {} with {}, using truegap compare {}.",
                old,
                last.version,
                Option("show_cases", True),
            )
        if self.verdict == "worse":
            if self.mix and self.mix.explains and not self.mix.applied:
                return Message(
                    "The mix of {by} could explain this drop, or be a result of it. If {by} is "
                    "settled before an answer is made, add {option}.",
                    by=self.mix.by,
                    option=Option("by", self.mix.by),
                )
            return f"Read the failing answers since {self.worse_since}."
        if self.detectable >= self.metric.high - self.metric.low:
            return f"So few cases a {self._noun} cannot reliably show a change of any size."
        size = self.metric.unit.size(self.detectable)
        sentence = f"This history reliably shows only changes of about {size} or more"
        if self.every:
            lasted = counted(max(len(self.versions) // 3, 1), self.every)
            return f"{sentence}, once they have lasted {lasted}."
        return f"{sentence}."


@dataclass(frozen=True, eq=False)
class _MetricInput:
    """One metric's data and spec, with its study and its categories."""

    data: Dataset
    spec: HistorySpec
    study: Study
    categories: Sequence[Grouping]


def analyse_history(timeline: Timeline, spec: HistorySpec) -> History:
    """Test each metric of the `timeline` for a change, and apply the `spec`'s gate."""
    if not all(rule.is_floor for rule in spec.gate):
        require_directions(spec.metrics)
    metrics: list[_MetricInput] = []
    for data, metric_spec in each_metric(timeline, spec):
        study = open_study(data, metric_spec)
        # The metrics of one table have the same rows, unlike those that an engine has reduced.
        shares_rows = metrics and not data.scores.aggregated
        categories = metrics[0].categories if shares_rows else history_categories(study)
        metrics.append(_MetricInput(data, metric_spec, study, categories))
    tables = sum(len(metric.categories) for metric in metrics)
    levels = history_levels(spec, [metric.study for metric in metrics], tables)
    histories, notes = [], []
    for metric in metrics:
        try:
            histories.append(_analyse_metric(metric, levels, named=len(metrics) > 1))
        except InputError:
            if not metric.data.scores.metric.secondary:
                raise
            template = "Left out {}, which has too few scores to follow over time."
            message = Message(template, UserText(metric.data.scores.metric.name))
            notes.append(Note("metrics_left_out", message))
    shown = histories[0]
    if not spec.first_decides:
        shown = max(histories, key=lambda history: _severity(history.verdict))
    gates = [history.gate for history in histories if history.gate]
    return replace(
        shown,
        gate=Gate.combining(gates) if gates[1:] else shown.gate,
        metrics=tuple(trend for history in histories for trend in history.metrics),
        objections=tuple(check for history in histories for check in history.objections),
        notes=tuple(dict.fromkeys([*(note for each in histories for note in each.notes), *notes])),
    )


def _analyse_metric(source: _MetricInput, levels: Levels, named: bool) -> History:
    data, spec, study = source.data, source.spec, source.study
    validate_rules(spec.gate, study.scores.metric)
    alpha = levels.other if study.scores.metric.secondary else levels.main
    steps = judge_steps(study, spec.baseline, alpha)
    # Runs are also tested one by one, which takes the other half of the false-alarm rate.
    share = 1.0 if spec.every else 0.5
    mixed = {
        scenario: MixedSeries.of(SeriesRows(series, study), source.categories)
        for scenario, series in _series_by_scenario(data, spec, study, steps, alpha * share).items()
    }
    series = mixed[Scenario.AS_COUNTED].deciding

    verdict, notes = series.verdict, [*study.notes, *steps.notes]
    if verdict != "not_proven" and any(each.deciding.verdict != verdict for each in mixed.values()):
        verdict, notes = "not_proven", [*notes, _WITHHELD]
    tests_runs = not (spec.every or series.fixes_mix)
    step = _most_severe_step(steps.points[-1]) if tests_runs else None
    # A run that stands out by itself says more than a stretch of which it is only a part.
    if step and _severity(step.verdict) >= _severity(verdict):
        verdict = step.verdict
    else:
        step = None
    drop, worse_since = _last_drop(steps.points, steps.baseline), None
    if verdict == "worse":
        worse_since = series.worse_since or (drop or steps.points[-1]).version

    deciding, slices = series.deciding, None
    if deciding and deciding.study.design.by:
        table_alpha = deciding.alpha * min(levels.other / alpha, 1)
        slices = compare_slices(deciding.study, deciding.all_pairs, table_alpha)
        notes += deciding.study.notes
    name, categories = study.scores.metric.name if named else "", source.categories
    # A category that dropped is reported once, by the first test that finds it.
    objections = tuple(lasting_category_drops(mixed, categories, levels.other * share, name))
    objections = objections or slice_objections(slices)
    if tests_runs and not objections:
        objections = category_drops_in_run(steps, len(categories), levels.other, name)
    gate = None
    if spec.gate:
        evidence = HistoryEvidence(
            level_changes=overall_changes(mixed),
            level_is_tested=deciding is not None,
            latest_run=steps.latest if tests_runs else (),
            run_alpha=alpha / max(steps.family_size, 1),
            in_periods=spec.every is not None,
        )
        latest_two = replace(data.scores, versions=data.scores.versions[-2:])
        lacking = () if spec.every else absences(latest_two, ())
        gate = gate_history(spec.gate, study, evidence, [*objections, *lacking], named)

    stretch, metric = deciding.stretch() if deciding else None, metric_of(study)
    gap = leading.gap if (leading := step or stretch) else None
    trend = MetricTrend(
        name=metric.name,
        lower_is_better=metric.lower_is_better,
        old=stretch.old if stretch else None,
        new=stretch.new if stretch else None,
        gap=stretch.gap if stretch else gap,
        verdict=verdict,
        worse_since=worse_since,
        secondary=study.scores.metric.secondary,
        unit=metric.unit,
    )
    detectable = _detectable_in_one_run(steps, alpha) if tests_runs else None
    if detectable is None:
        detectable = series.minimum_detectable_effect()
    scored, latest = [point.version for point in steps.points], study.scores.versions[-1]
    correction = correction_of(study, scored)
    return History(
        verdict=verdict,
        gap=gap,
        worse_since=worse_since,
        recovered=verdict != "worse" and series.dip is not None,
        slide=verdict == "worse" and spec.every is None and drop is None,
        stretch=stretch,
        dip=series.dip.stretch() if series.dip else None,
        gate=gate,
        metrics=(trend,),
        every=spec.every,
        baseline=steps.baseline,
        versions=steps.points,
        comparisons=steps.comparisons,
        detectable=min(detectable, metric.high - metric.low),
        latest_unscored=None if latest in scored else latest,
        confidence=study.method.confidence,
        design="unpaired" if study.design.unpaired else "paired",
        correction=correction,
        mix=mixed[Scenario.AS_COUNTED].mix(),
        slices=slices,
        metric=metric,
        dates_from=spec.dates_from,
        step=step,
        objections=objections,
        notes=tuple(dict.fromkeys([*notes, *(correction.notes if correction else ())])),
        inputs=study.scores.inputs,
    )


def _series_by_scenario(
    data: Dataset, spec: HistorySpec, study: Study, steps: Steps, alpha: float
) -> dict[Scenario, ScoreSeries]:
    """The series as counted and, if that leaves out unscored answers, with those as failures."""
    points = from_baseline(steps.points, steps.baseline)
    if data.labels and data.labels.audit:
        # Runs that share their cases were sampled in different strata, so they cannot be pooled.
        points = points[-1:]
    if not any(study.unscored.in_doubt(study.cases[point.version]) for point in points):
        return {Scenario.AS_COUNTED: ScoreSeries.of(data, spec, study, points, alpha)}
    dropping, failing = (
        replace(spec, method=replace(spec.method, missing=rule)) for rule in ("drop", "fail")
    )
    failing_study = open_study(data, failing)

    def with_failures(point: Point) -> Point:
        if not point.unscored or point.score.method == "none":
            return point
        cases = failing_study.counted_cases(failing_study.cases[point.version])
        return replace(point, score=failing_study.score(cases).at(study.method.alpha))

    failing_points = list(map(with_failures, points))
    return {
        Scenario.AS_COUNTED: ScoreSeries.of(data, dropping, study, points, alpha),
        Scenario.UNSCORED_FAIL: ScoreSeries.of(data, failing, failing_study, failing_points, alpha),
    }


def _severity(verdict: Verdict) -> int:
    """A loss matters most, and then any other significant change."""
    return {"worse": 2, "not_proven": 0}.get(verdict, 1)


def _most_severe_step(latest: Point) -> Step | None:
    """The run's significant gap, with a loss first; or else its gap to the baseline."""
    steps = [step for step in (latest.step, latest.since_baseline) if step]
    order = ("worse", "better", "lower", "higher")
    proven = [step for verdict in order for step in steps if step.verdict == verdict]
    return next(iter(proven or steps[-1:]), None)


def _last_drop(points: Sequence[Point], baseline: str) -> Point | None:
    """The last run after the baseline that is significantly worse than the run before it."""
    latest_first = reversed(from_baseline(points, baseline)[1:])
    return next((run for run in latest_first if run.step and run.step.verdict == "worse"), None)


def _detectable_in_one_run(steps: Steps, alpha: float) -> float | None:
    """The minimum detectable effect, from the margin of the latest gap between two runs."""
    for point in reversed(steps.points):
        if step := point.step or point.since_baseline:
            return detectable_effect(step.gap.margin, alpha / steps.family_size, POWER)
    return None
