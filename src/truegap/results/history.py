"""The result of `history`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from truegap.render.blocks import Block, Detail, Grid, Headline, Lines, Mark, Series, Text
from truegap.results.base import Result
from truegap.results.correction import Correction
from truegap.results.scoring import MetricSummary, VersionScore
from truegap.results.words import TONES, Verdict, gap_text, score_text
from truegap.stats.estimate import Estimate
from truegap.units import counted, level

_MOST_ROWS = 15
_MOST_MARKS = 12


@dataclass(frozen=True)
class Step:
    """A run minus the earlier run `old`, on the cases of both, allowing for all the comparisons."""

    old: str
    cases: int
    gap: Estimate
    verdict: Verdict


@dataclass(frozen=True, kw_only=True)
class Point(VersionScore):
    """One run. `step` and the cases added and removed are against the run before."""

    date: str | None
    step: Step | None
    since_baseline: Step | None
    cases_added: int
    cases_removed: int

    @property
    def remarks(self) -> list[str]:
        changes = ((self.cases_added, "+"), (self.cases_removed, "-"))
        cases = " ".join(f"{sign}{number:,}" for number, sign in changes if number)
        proven = [self.step.verdict] if self.step and self.step.verdict != "not_proven" else []
        return [*proven, *[f"{cases} cases"] * bool(cases)]


@dataclass(frozen=True, kw_only=True, repr=False)
class History(Result):
    """`verdict` is on the latest run: worse, or else better, than the run before or the baseline.

    `slide` says that it is worse than the baseline although no step since is.
    """

    verdict: Verdict
    slide: bool
    baseline: str
    versions: tuple[Point, ...]
    comparisons: int
    detectable: float
    latest_unscored: str | None
    confidence: float
    design: Literal["paired", "unpaired"]
    correction: Correction | None
    metric: MetricSummary
    dates_from: tuple[str, ...] = ()

    @classmethod
    def of(cls, points: tuple[Point, ...], baseline: str, **rest: Any) -> "History":
        deciding = _deciding(points[-1])
        verdict = deciding.verdict if deciding else "not_proven"
        slide = verdict == "worse" and not _steps(points, baseline, "worse")
        return cls(verdict=verdict, slide=slide, baseline=baseline, versions=points, **rest)

    def body(self) -> Iterator[Block]:
        yield self._headline()
        if self.latest_unscored is not None:
            reason = f"no answer of the latest run, {self.latest_unscored}, has a score"
            yield Headline("BUT", reason, "bad")
        yield self._chart()
        yield from self._table()
        yield from self._drift()
        yield Text(" ".join(self._evidence()))
        if self.correction:
            basis, *rest = self.correction.blocks()
            yield from (basis, Detail(tuple(rest)))
        yield Text(" ".join(self._next_step()))

    def small_print(self) -> Iterable[str]:
        if self.dates_from:
            yield f"Dates are from {' and '.join(self.dates_from)}."
        yield from self.metric.small_print(
            f"{self.versions[-1].score.method} scores with {level(self.confidence)} intervals; "
            f"{self.design} gaps, allowing for {counted(self.comparisons, 'comparison')}"
        )

    def _headline(self) -> Headline:
        latest = self.versions[-1]
        if (step := _deciding(latest)) is None:
            reason = f"{latest.version} has too few cases in common with earlier runs"
            return Headline("NOT PROVEN", reason, "unsure")
        reason = f"{latest.version} is {gap_text(step.gap, self.metric.unit)} against {step.old}"
        reason += ", where lower is better" * bool(self.metric.lower_is_better)
        reason += ": a slow slide that no single step shows" * self.slide
        return Headline(self.verdict.replace("_", " ").upper(), reason, TONES[self.verdict])

    def _names(self) -> tuple[str, ...]:
        return tuple(one.date[:10] if one.date else one.version for one in self.versions)

    def _chart(self) -> Lines:
        marks = [
            Mark(
                place,
                one.score.estimate,
                ", ".join(one.remarks),
                TONES[one.step.verdict] if one in self._proven() and one.step else "plain",
            )
            for place, one in enumerate(self.versions)
            if one.remarks
        ]
        marks = sorted(marks, key=lambda mark: mark.tone != "plain")[-_MOST_MARKS:]
        band = _band("score", {place: one.score for place, one in enumerate(self.versions)})
        return Lines(
            "Score over time",
            "run",
            self.metric.name,
            (band,),
            y_unit=self.metric.unit,
            x_names=self._names(),
            marks=tuple(sorted(marks, key=lambda mark: mark.x)),
        )

    def _drift(self) -> Iterator[Block]:
        gaps = {
            place: one.since_baseline.gap
            for place, one in enumerate(self.versions)
            if one.since_baseline
        }
        if len(gaps) > 1:
            title, band = f"Gap to {self.baseline}", (_band("gap", gaps),)
            yield Lines(
                title, "run", "gap", band, y_unit=self.metric.unit, x_names=self._names(), rule=0
            )

    def _table(self) -> Iterator[Block]:
        unit = self.metric.unit
        dated = any(
            one.date and one.date[:10].replace("-", "") not in one.version.replace("-", "")
            for one in self.versions
        )

        def cells(one: Point) -> tuple[str, ...]:
            step = gap_text(one.step.gap, unit).replace(" points", "") if one.step else ""
            day = [(one.date or "")[:10]] * dated
            return *day, one.version, score_text(one.score, unit), step, ", ".join(one.remarks)

        columns = (*["date"] * dated, "run", "score", "step" + ", in points" * unit.percent, "")
        shown = self.versions
        if len(shown) > _MOST_ROWS:
            kept = {self.baseline, *(one.version for one in (*self._proven()[-9:], *shown[-5:]))}
            kept |= {*[one.version for one in shown if one.remarks][-5:]}
            shown = tuple(one for one in shown if one.version in kept)
        short: list[Block] = [Grid(columns, tuple(map(cells, shown)))]
        if rest := len(self.versions) - len(shown):
            short.append(Text(f"{rest:,} more runs are in the --html report and in --json.", True))
        yield Detail((Grid(columns, tuple(map(cells, self.versions))),), instead=tuple(short))

    def _proven(self) -> list[Point]:
        return [one for one in self.versions if one.step and one.step.verdict != "not_proven"]

    def _evidence(self) -> Iterator[str]:
        steps, proven = sum(one.step is not None for one in self.versions), self._proven()
        if proven:
            verb = "is" if len(proven) == 1 else "are"
            yield f"{len(proven):,} of {counted(steps, 'step')} {verb} too large to be chance."
        elif steps:
            yield f"{'The step' if steps == 1 else f'Each of the {steps:,} steps'} could be chance."
        latest, unit = self.versions[-1], self.metric.unit
        if (since := latest.since_baseline) and since != _deciding(latest):
            said = since.verdict.replace("_", " ")
            yield f"Against {self.baseline}, the latest run is {gap_text(since.gap, unit)}: {said}."
        if len(below := self._below_baseline()) and (self.slide or self.verdict != "worse"):
            yield f"The first run proven worse than {self.baseline} was {below[0].version}."

    def _below_baseline(self) -> list[Point]:
        return [
            one
            for one in self.versions
            if one.since_baseline and one.since_baseline.verdict == "worse"
        ]

    def _next_step(self) -> Iterator[str]:
        if self.verdict == "worse":
            drops = _steps(self.versions, self.baseline, "worse") or self.versions[-1:]
            step = drops[-1].since_baseline if self.slide else drops[-1].step
            assert step is not None
            yield (
                f"To see what broke, compare {step.old} with {drops[-1].version}, using "
                "truegap compare --show-cases."
            )
        elif self.detectable >= self.metric.high - self.metric.low:
            yield "Runs of this size cannot reliably show a change of any size."
        else:
            size = self.metric.unit.size(self.detectable)
            yield f"This history reliably shows only changes of about {size} or more."


def _deciding(latest: Point) -> Step | None:
    """The latest run's gap that matters most: a loss, then a gain, then the longer view."""
    steps = [step for step in (latest.step, latest.since_baseline) if step]
    proven = [step for said in ("worse", "better") for step in steps if step.verdict == said]
    return next(iter(proven or steps[-1:]), None)


def _steps(points: tuple[Point, ...], baseline: str, verdict: Verdict) -> tuple[Point, ...]:
    """The runs after the baseline whose step has this verdict."""
    after = points[[one.version for one in points].index(baseline) + 1 :]
    return tuple(one for one in after if one.step and one.step.verdict == verdict)


def _band(name: str, estimates: dict[int, Estimate]) -> Series:
    found = estimates.values()
    return Series(
        name,
        tuple(estimates),
        tuple(one.estimate for one in found),
        tuple(one.low for one in found),
        tuple(one.high for one in found),
    )
