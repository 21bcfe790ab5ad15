"""The result of `score`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from truegap.render.blocks import Block, Headline, Intervals, Table, Text
from truegap.results.base import HIDDEN, Result
from truegap.results.words import row, score_text, worth_text
from truegap.stats.estimate import Estimate
from truegap.units import Unit, about, counted, level

if TYPE_CHECKING:
    from truegap.results.correction import Correction
    from truegap.results.guards import Expenses
    from truegap.results.noise import Noise
    from truegap.results.slices import ScoreSlices
    from truegap.results.stability import Stability


@dataclass(frozen=True)
class Metric:
    """What was measured, on which scale. `seed` is that of the bootstrap, if one was drawn."""

    name: str
    scale: str
    low: float
    high: float
    lower_is_better: bool
    statistic: str
    seed: int | None
    unit: Unit = field(metadata=HIDDEN)

    def small_print(self, method: str) -> Iterator[str]:
        good = "lower" if self.lower_is_better else "higher"
        yield f"Scale: {self.scale}, {good} is better."
        seed = "" if self.seed is None else f", seed {self.seed}"
        yield f"Method: {method}{' of the median' * (self.statistic == 'median')}{seed}."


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
        return counted(self.cases, "case") + f", {self.answers:,} answers" * (
            self.answers > self.cases
        )


def score_table(versions: Iterable[VersionScore], unit: Unit) -> Table:
    rows = (
        (one.version, *score_text(one.score, unit).split(" ", 1), one.basis) for one in versions
    )
    return Table((), tuple(rows), "lrlr")


@dataclass(frozen=True, kw_only=True, repr=False)
class Scoring(Result):
    """Each version's score. `detectable` is the gap that separate sets of this size would show."""

    versions: tuple[VersionScore, ...]
    confidence: float
    detectable: float
    metric: Metric
    correction: "Correction | None" = None
    slices: "ScoreSlices | None" = None
    expenses: "Expenses | None" = None
    noise: "Noise | None" = None
    stability: "Stability | None" = None

    def body(self) -> Iterator[Block]:
        unit, several = self.metric.unit, len(self.versions) > 1
        yield self._headline()
        rows = (
            row(one.version, one.score, f"{score_text(one.score, unit)}  {one.basis}" * several)
            for one in self.versions
        )
        yield Intervals("Scores", tuple(rows), unit, gaps=False)
        if (first := self.versions[0]).effective_cases is not None:
            worth = worth_text(first.cases, first.clusters, first.effective_cases)
            yield Text(f"For {first.version}, {worth}" if several else worth)
        for section in (self.correction, self.slices, self.expenses, self.noise, self.stability):
            yield from section.blocks() if section else ()
        yield from (Text(self._margin(one, one.margin)) for one in self.versions if one.margin)
        yield Text(
            f"On separate cases, an eval of this size reliably shows only gaps of about "
            f"{unit.size(self.detectable)} or more. On the same cases it usually does better"
            + (
                ": use truegap compare or truegap rank, and do not judge by which intervals overlap."
                if several
                else "."
            )
        )

    def small_print(self) -> Iterable[str]:
        return self.metric.small_print(self.versions[0].score.method)

    def _headline(self) -> Headline:
        interval = f"{level(self.confidence)} interval"
        if len(self.versions) > 1:
            return Headline("SCORES", f"{len(self.versions)} versions, each with its {interval}")
        [one] = self.versions
        unit = self.metric.unit.showing(one.score.margin)
        return Headline(
            unit.score(one.score.estimate),
            f"is the {'median' if self.metric.statistic == 'median' else 'score'} of {one.version} "
            f"({interval} {unit.interval(one.score.low, one.score.high)}), from {one.basis}"
            + " cases"
            * (one.passed is not None),
        )

    def _margin(self, one: VersionScore, margin: Margin) -> str:
        unit = self.metric.unit
        state = f"{one.version} is known to ±{unit.size(one.score.margin)}"
        if margin.reached:
            return f"{state}: the margin of ±{unit.size(margin.target)} is reached."
        what = "labels as well as cases" if self.correction else "cases"
        return (
            f"{state}: the margin of ±{unit.size(margin.target)} is not reached. It takes about "
            + (
                f"{margin.cases_needed / one.cases:.1f} times the {what}."
                if self.correction
                else f"{about(margin.more_cases)} more {what}, {about(margin.cases_needed)} in all."
            )
        )
