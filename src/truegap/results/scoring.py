"""The result of `score`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from truegap.render.blocks import Block, Grid, Headline, Interval, Intervals, Text
from truegap.results.base import HIDDEN, Result
from truegap.results.gate import Gate
from truegap.results.words import row, score_text, worth_text
from truegap.stats.estimate import Estimate
from truegap.units import Unit, about, counted, level

if TYPE_CHECKING:
    from truegap.results.confusion import Confusion
    from truegap.results.correction import Correction
    from truegap.results.guards import Expenses
    from truegap.results.noise import Noise
    from truegap.results.score_slices import ScoreSlices
    from truegap.results.stability import Stability


@dataclass(frozen=True)
class MetricSummary:
    """What was measured, on which scale. `seed` is that of the bootstrap, if one was drawn."""

    name: str
    scale: str
    low: float
    high: float
    lower_is_better: bool | None
    statistic: str
    seed: int | None
    unit: Unit = field(metadata=HIDDEN)
    # The statistic in a sentence, as in "the median"; empty for the mean.
    words: str = field(default="", metadata=HIDDEN)

    def small_print(self, method: str, *more: str) -> Iterator[str]:
        if self.words:
            yield f"Statistic: {self.words}."
        if self.lower_is_better is None:
            yield f"Scale: {self.scale}. Nothing says which way is good."
        else:
            yield f"Scale: {self.scale}, {'lower' if self.lower_is_better else 'higher'} is better."
        seed = [] if self.seed is None else [f"seed {self.seed}"]
        yield f"Method: {', '.join([method, *seed, *more])}."


@dataclass(frozen=True)
class Margin:
    """Whether a score is known to within `target` either way."""

    target: float
    reached: bool
    cases_needed: int
    more_cases: int


@dataclass(frozen=True)
class VersionScore:
    """`passed` is given where each case simply passes or fails."""

    version: str
    cases: int
    score: Estimate
    passed: int | None = None
    answers: int = 0
    unscored: int = 0
    score_unscored_as_failures: Estimate | None = None
    clusters: int | None = None
    effective_cases: float | None = None
    margin: Margin | None = None

    @property
    def basis(self) -> str:
        """What the score rests on: "184 of 200"."""
        if self.passed is not None:
            return f"{self.passed:,} of {self.cases:,}"
        if self.answers > self.cases:
            return f"{counted(self.cases, 'case')}, {self.answers:,} answers"
        return counted(self.cases, "case")


@dataclass(frozen=True)
class MetricScores:
    """Each version's score in one metric."""

    name: str
    lower_is_better: bool | None
    versions: tuple[VersionScore, ...]
    unit: Unit = field(metadata=HIDDEN)

    @property
    def label(self) -> str:
        return f"{self.name} (lower is better)" if self.lower_is_better else self.name


def score_table(versions: Iterable[VersionScore], unit: Unit) -> Grid:
    rows = (
        (one.version, *score_text(one.score, unit).split(" ", 1), one.basis) for one in versions
    )
    return Grid((), tuple(rows), "lrlr")


@dataclass(frozen=True, kw_only=True, repr=False)
class Scoring(Result):
    """Each version's score. `detectable` is the gap that separate sets of this size would show."""

    versions: tuple[VersionScore, ...]
    confidence: float
    detectable: float
    metric: MetricSummary
    metrics: tuple[MetricScores, ...] = ()
    # Whether the first of several metrics was named, and so leads.
    first_decides: bool = field(default=True, metadata=HIDDEN)
    gate: Gate | None = None
    correction: "Correction | None" = None
    confusion: "Confusion | None" = None
    slices: "ScoreSlices | None" = None
    expenses: "Expenses | None" = None
    noise: "Noise | None" = None
    stability: "Stability | None" = None

    @property
    def passed(self) -> bool:
        return self.gate is None or self.gate.passed

    def frame_rows(self) -> Iterable[object]:
        if len(self.metrics) < 2:
            return self.versions
        return [
            {"metric": metric.name, "version": one.version, "cases": one.cases, "score": one.score}
            for metric in self.metrics
            for one in metric.versions
        ]

    def body(self) -> Iterator[Block]:
        unit, several = self.metric.unit, len(self.versions) > 1
        yield self._headline()
        if self.gate:
            yield self.gate.headline()
        yield from self._scorecard() if len(self.metrics) > 1 else (self._picture(),)
        if (first := self.versions[0]).effective_cases is not None:
            worth = worth_text(first.cases, first.clusters, first.effective_cases)
            yield Text(f"For {first.version}, {worth}" if several else worth)
        parts = (self.confusion, self.slices, self.expenses, self.noise, self.stability)
        for section in (self.correction, *parts):
            yield from section.blocks() if section else ()
        yield from self._margins()
        if not self.first_decides:
            return
        advice = ""
        if several:
            advice = ": use truegap compare, and do not judge by which intervals overlap"
        yield Text(
            f"On separate cases, an eval of this size reliably shows only gaps of about "
            f"{unit.size(self.detectable)} or more. On the same cases it usually does better"
            f"{advice}."
        )

    def small_print(self) -> Iterable[str]:
        if len(self.metrics) < 2:
            return self.metric.small_print(self.versions[0].score.method)
        methods = (one.score.method for metric in self.metrics for one in metric.versions)
        return [f"Method: {', '.join(dict.fromkeys(methods))}."]

    def _picture(self) -> Intervals:
        unit, rows = self.metric.unit, []
        for one in self.versions:
            text = f"{score_text(one.score, unit)}  {one.basis}" if self.versions[1:] else ""
            rows.append(row(one.version, one.score, text))
        return Intervals("Scores", tuple(rows), unit, gaps=False)

    def _scorecard(self) -> Iterator[Block]:
        """A plot for each unit, since a rating and a rate share no axis."""
        plots: dict[Unit, list[Interval]] = {}
        for metric in self.metrics:
            for one in metric.versions:
                label = f"{metric.label}, {one.version}" if self.versions[1:] else metric.label
                text = score_text(one.score, metric.unit)
                plots.setdefault(metric.unit, []).append(row(label, one.score, text))
        for unit, rows in plots.items():
            yield Intervals("Scores", tuple(rows), unit, gaps=False)

    def _headline(self) -> Headline:
        interval = f"{level(self.confidence)} interval"
        if len(self.metrics) > 1:
            whose = counted(len(self.versions), "version")
            whose = whose if self.versions[1:] else self.versions[0].version
            reason = f"{len(self.metrics)} metrics of {whose}, each with its own {interval}"
            return Headline("SCORES", reason)
        if len(self.versions) > 1:
            return Headline("SCORES", f"{len(self.versions)} versions, each with its {interval}")
        [one] = self.versions
        unit = self.metric.unit.showing(one.score.margin)
        what = f"the score of {one.version}"
        if self.metric.words:
            what = f"{one.version}'s {self.metric.words.removeprefix('the ')}"
        reason = (
            f"is {what} "
            f"({interval} {unit.interval(one.score.low, one.score.high)}), from {one.basis}"
        )
        if one.passed is not None:
            reason += " cases"
        if self.correction:
            reason += ", corrected for the grader's mistakes"
        return Headline(unit.score(one.score.estimate), reason)

    def _margins(self) -> Iterator[Block]:
        unit, rows = self.metric.unit, []
        for one in self.versions:
            if (margin := one.margin) is None:
                return
            target, state = unit.size(margin.target), "reached"
            if not margin.reached and self.correction:
                times = margin.cases_needed / one.cases
                state = f"not reached: it takes about {times:.1f} times the labels and cases"
            elif not margin.reached:
                state = f"not reached: it takes about {about(margin.more_cases)} more cases"
            rows.append((one.version, f"±{unit.size(one.score.margin)}", state))
        if len(rows) == 1:
            yield Text(f"The score is known to {rows[0][1]}, so a margin of ±{target} is {state}.")
        else:
            yield Grid(("", "known to", f"a margin of ±{target} is"), tuple(rows))
