"""The result of `rank`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from truegap.render.blocks import Block, Detail, Fact, Intervals, Overview, Text
from truegap.results.base import Result
from truegap.results.correction import Correction
from truegap.results.scoring import MetricSummary, VersionScore
from truegap.results.standing import Standing
from truegap.results.words import Verdict, gap_text, row, score_text, subject
from truegap.stats.estimate import Estimate
from truegap.units import about, counted, level


@dataclass(frozen=True, kw_only=True)
class Ranked(VersionScore):
    """`gap`, `verdict` and `p_value` are against the baseline, and allow for the number tried.

    Where nothing says which way is good, `could_be_best` is None, and `beaten_by` is proven higher.
    """

    could_be_best: bool | None
    beaten_by: str | None
    gap: Estimate | None
    verdict: Verdict | None
    p_value: float | None


@dataclass(frozen=True)
class Confirmation:
    """The fresh `cases` that would reliably show a lead of `gap` over the version `against`.

    If the winner still `leads` without its luck, `gap` is that lead; if not, the gap worth finding.
    """

    against: str
    gap: float
    cases: int
    leads: bool


@dataclass(frozen=True)
class Winner:
    """The highest version other than the baseline, as seen and without the luck of the pick."""

    version: str
    picked_from: int
    score: Estimate
    corrected_score: Estimate
    gap: Estimate | None
    corrected_gap: Estimate | None
    confirmation: Confirmation | None


@dataclass(frozen=True, kw_only=True, repr=False)
class Ranking(Result):
    """`versions` run from best to worst. `best` is given only if every other is ruled out.

    Where nothing says which way is good, they run from the `highest` down, and none is the best.
    """

    best: str | None
    highest: str | None
    versions: tuple[Ranked, ...]
    baseline: str | None
    winner: Winner
    confidence: float
    design: Literal["paired", "unpaired"]
    correction: Correction | None
    clusters: int | None
    seed: int
    metric: MetricSummary

    def body(self) -> Iterator[Block]:
        standing = Standing(self.versions, self.baseline, self.metric.lower_is_better)
        yield from standing.headlines()
        yield self._summary(standing)
        yield self._scores(standing)
        yield from standing.gaps(self.metric.unit)
        if evidence := " ".join(self._evidence()):
            yield Text(evidence)
        yield from self.correction.blocks() if self.correction else ()
        yield from map(Text, (*self._luck(), *self._next_step()))

    def small_print(self) -> Iterable[str]:
        return self.metric.small_print(
            f"{self.versions[0].score.method} scores with {level(self.confidence)} intervals; "
            f"{self.design} gaps, allowing for {len(self.versions):,} versions"
        )

    def frame_rows(self) -> Iterable[object]:
        return self.versions

    def _summary(self, standing: Standing) -> Overview:
        top = self.versions[0]
        unit = self.metric.unit.showing(top.score.margin)
        likely = f"{top.basis}; likely {unit.interval(top.score.low, top.score.high)}"
        lead = Fact(f"Top: {top.version}", unit.score(top.score.estimate), likely)
        title = f"A ranking of {len(self.versions):,} versions"
        return Overview(title, standing.advice(), subject(self.metric), (lead, standing.fact()))

    def _scores(self, standing: Standing) -> Block:
        unit, uneven = self.metric.unit, len({one.cases for one in self.versions}) > 1
        rows, marks = [], []
        for one in self.versions:
            text = score_text(one.score, unit)
            cases = [counted(one.cases, "case")] if uneven else []
            rows.append((*text.split(" ", 1), *cases))
            text = standing.marked(one, ", ".join([text, *cases]))
            marks.append(row(one.version, one.score, text, standing.tone(one)))
        chart = Intervals("Scores", tuple(marks), unit, gaps=False)
        return Detail((chart,), instead=tuple(standing.tables(rows, "lrlr")))

    def _evidence(self) -> Iterator[str]:
        sizes = {one.cases for one in self.versions}
        if len(sizes) == 1:
            yield f"Each score is from {counted(sizes.pop(), 'case')}."
        if self.clusters:
            yield (
                f"The cases come in {self.clusters:,} clusters, and the ranking holds for other "
                "clusters like them. To speak of these clusters alone, use --cluster none."
            )
        if self.design == "paired" and any(one.beaten_by for one in self.versions):
            yield "Versions are compared case by case, so one can be out though intervals overlap."

    def _luck(self) -> Iterator[str]:
        winner, unit = self.winner, self.metric.unit
        if winner.picked_from == 1:
            return
        among = counted(winner.picked_from, "version" if self.baseline is None else "variant")
        shown = unit.showing(winner.score.margin)
        lucky = shown.score(winner.score.estimate)
        expect = score_text(winner.corrected_score, unit)
        if winner.corrected_gap:
            expect += f", and a gap of {gap_text(winner.corrected_gap, unit)}"
        if lucky == shown.score(winner.corrected_score.estimate):
            yield f"Being picked adds next to nothing to the score of {winner.version}."
        else:
            yield (
                f"The top score among {among} is partly luck: {winner.version} scored "
                f"{lucky}, but on fresh cases expect about {expect}."
            )

    def _next_step(self) -> Iterator[str]:
        if (plan := self.winner.confirmation) is None:
            return
        gap = self.metric.unit.size(plan.gap)
        cases = f"about {about(plan.cases)} fresh cases"
        if self.design == "unpaired":
            cases += " each"
        if self.clusters:
            cases += " from new clusters"
        if self.correction:
            cases += ", labelled at the same rate"
        who = "it" if self.winner.picked_from > 1 else self.winner.version
        if plan.leads:
            yield f"If {who} really leads {plan.against} by {gap}, {cases} would confirm that."
        else:
            yield (
                f"There is no lead over {plan.against} worth confirming. To find a gap of {gap} "
                f"between the two would take {cases}."
            )
