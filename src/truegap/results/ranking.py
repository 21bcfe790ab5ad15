"""The result of `rank`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from truegap.render.blocks import Block, Detail, Heading, Headline, Intervals, Text
from truegap.results.base import Result
from truegap.results.correction import Correction
from truegap.results.scoring import MetricSummary, VersionScore
from truegap.results.tables import short_table
from truegap.results.words import TONES, Verdict, gap_text, row, score_text
from truegap.stats.estimate import Estimate
from truegap.units import about, counted, level

_MOST_ROWS = 40


@dataclass(frozen=True, kw_only=True)
class Ranked(VersionScore):
    """`gap`, `verdict` and `p_value` are against the baseline, and allow for the number tried."""

    could_be_best: bool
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
    """`versions` run from best to worst. `best` is given only if every other is ruled out."""

    best: str | None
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
        if self.baseline is not None:
            yield self._against_baseline()
        yield self._headline()
        yield from self._scores()
        if self.baseline is not None:
            yield from self._gaps()
        if evidence := " ".join(self._evidence()):
            yield Text(evidence)
        yield from self.correction.blocks() if self.correction else ()
        yield from map(Text, (*self._luck(), *self._next_step()))

    def small_print(self) -> Iterable[str]:
        return self.metric.small_print(
            f"{self.versions[0].score.method} scores with {level(self.confidence)} intervals; "
            f"{self.design} gaps, allowing for {len(self.versions):,} versions"
        )

    def _headline(self) -> Headline:
        count, left = len(self.versions), sum(one.could_be_best for one in self.versions)
        lower = ", where lower is better" * bool(self.metric.lower_is_better)
        if self.best is not None:
            few = {2: "the other version", 3: "both other versions"}
            others = few.get(count, f"all {count - 1:,} other versions")
            return Headline("BEST", f"{self.best} is proven ahead of {others}{lower}", "good")
        some = f"{left:,} of the {count:,}" if left < count else f"any of the {count:,}"
        return Headline("NO CLEAR BEST", f"{some} versions could be the best{lower}", "unsure")

    def _against_baseline(self) -> Headline:
        verdicts = [one.verdict for one in self.versions if one.version != self.baseline]
        better, worse, tried = verdicts.count("better"), verdicts.count("worse"), len(verdicts)

        def of(number: int) -> str:
            return f"{number:,} of {counted(tried, 'variant')} {'is' if number == 1 else 'are'}"

        if worse == tried:
            return Headline("WORSE", f"{of(worse)} proven worse than {self.baseline}", "bad")
        rest = f"; {worse:,} {'is' if worse == 1 else 'are'} worse" * bool(worse)
        if better:
            return Headline(
                "BETTER", f"{of(better)} proven better than {self.baseline}{rest}", "good"
            )
        return Headline(
            "NOT PROVEN", f"no variant is proven better than {self.baseline}{rest}", "unsure"
        )

    def _scores(self) -> Iterator[Block]:
        unit, sizes = self.metric.unit, len({one.cases for one in self.versions}) > 1
        tables: list[Block] = []
        for title, kept in (
            ("The best" if self.best else "Could be the best", True),
            ("Ruled out", False),
        ):
            rows = [
                (one.version, *score_text(one.score, unit).split(" ", 1))
                + (counted(one.cases, "case"),) * sizes
                for one in self.versions
                if one.could_be_best == kept
            ]
            tables += _listed(title, rows, "lrlr")
        marks = (
            row(
                one.version,
                one.score,
                score_text(one.score, unit)
                + f", {counted(one.cases, 'case')}" * sizes
                + ", ruled out" * (not one.could_be_best),
                "plain" if not one.could_be_best else "good" if self.best else "unsure",
            )
            for one in self.versions
        )
        yield Detail((Intervals("Scores", tuple(marks), unit, gaps=False),), instead=tuple(tables))

    def _gaps(self) -> Iterator[Block]:
        unit = self.metric.unit
        judged = [(one.version, one.gap, one.verdict) for one in self.versions]
        found = [(name, gap, verdict) for name, gap, verdict in judged if gap and verdict]
        if not found:
            return
        allowing = f", allowing for the {len(found):,} tried" * (len(found) > 1)
        tables: list[Block] = [
            Text(f"Gaps to {self.baseline}{', in points' * unit.percent}{allowing}:")
        ]
        for verdict in ("better", "not_proven", "worse"):
            rows = [
                (name, *gap_text(gap, unit).replace(" points", "").split(" ", 1))
                for name, gap, said in found
                if said == verdict
            ]
            tables += _listed(verdict.replace("_", " ").capitalize(), rows, "lrl")
        marks = (
            row(name, gap, f"{gap_text(gap, unit)}, {verdict.replace('_', ' ')}", TONES[verdict])
            for name, gap, verdict in found
        )
        chart = Intervals(f"Gaps to {self.baseline}{allowing}", tuple(marks), unit)
        yield Detail((chart,), instead=tuple(tables))

    def _evidence(self) -> Iterator[str]:
        sizes = {one.cases for one in self.versions}
        if len(sizes) == 1:
            yield f"Each score is from {counted(sizes.pop(), 'case')}."
        if self.clusters:
            yield (
                f"The cases come in {self.clusters:,} clusters, and the ranking holds for other "
                "clusters like them. To speak of these clusters alone, use --cluster none."
            )
        if self.design == "paired" and not all(one.could_be_best for one in self.versions):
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
        cases = f"about {about(plan.cases)} fresh cases" + " each" * (self.design == "unpaired")
        cases += " from new clusters" * bool(self.clusters)
        cases += ", labelled at the same rate" * bool(self.correction)
        who = "it" if self.winner.picked_from > 1 else self.winner.version
        if plan.leads:
            yield f"If {who} really leads {plan.against} by {gap}, {cases} would confirm that."
        else:
            yield (
                f"There is no lead over {plan.against} worth confirming. To find a gap of {gap} "
                f"between the two would take {cases}."
            )


def _listed(title: str, rows: list[tuple[str, ...]], align: str) -> list[Block]:
    return [Heading(title), *short_table((), rows, "versions", align, _MOST_ROWS)] if rows else []
