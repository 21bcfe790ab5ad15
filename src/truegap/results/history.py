"""The result of `history`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from truegap.render.blocks import Block, Detail, Fact, Grid, Headline, Overview, Text
from truegap.results.base import HIDDEN, Result
from truegap.results.correction import Correction
from truegap.results.gate import Gate
from truegap.results.history_charts import drift_chart, proven_steps, score_chart, score_table
from truegap.results.history_parts import MetricTrend, Point, Step, Stretch, TrafficMix, span
from truegap.results.scoring import MetricSummary
from truegap.results.slices import GapSlices
from truegap.results.words import TONES, Verdict, gap_text, score_text, subject
from truegap.stats.estimate import Estimate
from truegap.units import counted, level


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
            how = "using truegap compare --show-cases"
            return f"To see what broke, compare {old} with {last.version}, {how}."
        if self.verdict == "worse":
            if self.slices:
                return f"Read the failing answers since {self.worse_since}."
            return "To tell a change in quality from one in the mix of traffic, add --by COLUMN."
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
