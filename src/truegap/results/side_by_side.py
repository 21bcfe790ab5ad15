"""The result of `side-by-side`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields, replace
from typing import Any

from truegap.render.blocks import Block, Fact, Heading, Headline, Intervals, Overview, Text
from truegap.results.base import HIDDEN, Result
from truegap.results.decision import overview
from truegap.results.gate import Gate
from truegap.results.preferences import PreferenceCorrection
from truegap.results.slices import GapSlice, GapSlices
from truegap.results.words import TONES, Verdict, row, score_text, worth_text
from truegap.stats.estimate import Estimate
from truegap.units import PERCENT, counted, level

EVEN = 0.5


def rate_of(lead: Estimate) -> Estimate:
    """A win rate, from its distance above an even split."""
    return replace(lead, estimate=EVEN + lead.estimate, low=EVEN + lead.low, high=EVEN + lead.high)


def fields_of(instance: Any) -> dict[str, Any]:
    """A dataclass's fields, to build a subclass from."""
    return {one.name: getattr(instance, one.name) for one in fields(instance)}


@dataclass(frozen=True)
class Position:
    """`first_wins` is the win rate of whichever answer is shown first; a fair judge gives 50%.

    `changes` is how often a verdict changes with the order, among the cases judged in both.
    """

    first_wins: Estimate
    biased: bool
    both_orders: int
    changes: Estimate | None


@dataclass(frozen=True, kw_only=True)
class WinSlice(GapSlice):
    """`old` and `new` are each version's share of outright wins, and `gap` the lead over 50%."""

    win_rate: Estimate | None


@dataclass(frozen=True, kw_only=True)
class WinSlices(GapSlices):
    def columns(self) -> tuple[str, ...]:
        return ("win rate",)

    def cells(self, one: GapSlice) -> tuple[str, ...]:
        return (self.text(one.gap) if one.gap else "-",)

    def text(self, gap: Estimate) -> str:
        return score_text(rate_of(gap), PERCENT)

    def chart(self) -> Iterator[Block]:
        rows = tuple(
            row(one.slice, rate_of(one.gap), tone=TONES[one.verdict])
            for one in self.charted
            if one.gap
        )
        if rows:
            yield Intervals("The win rate in each slice", rows, gaps=False, mark=EVEN)


@dataclass(frozen=True, kw_only=True, repr=False)
class SideBySide(Result):
    """`win_rate` is the new version's, with a tie as half a win. `wins`, `losses` and `ties` count
    cases, each by the balance of its verdicts. `detectable` is a distance from 50%.

    With a `correction`, the win rate is the one that people would give; the counts are the judge's.
    """

    verdict: Verdict
    win_rate: Estimate
    p_value: float
    confidence: float
    old: str
    new: str
    cases: int
    judgements: int
    wins: int
    losses: int
    ties: int
    detectable: float
    clusters: int | None
    effective_cases: float | None
    position: Position | None
    correction: PreferenceCorrection | None
    gate: Gate | None
    slices: WinSlices | None
    letters: str | None = field(metadata=HIDDEN)

    @property
    def passed(self) -> bool:
        return self.gate is None or self.gate.passed

    def body(self) -> Iterator[Block]:
        rate, tone = self.win_rate, TONES[self.verdict]
        unit = PERCENT.showing(rate.margin)
        yield Headline(
            self.verdict.replace("_", " ").upper(),
            f"{self.new} has a win rate of {unit.score(rate.estimate)} against {self.old} "
            f"({level(self.confidence)} interval {unit.interval(rate.low, rate.high)})",
            tone,
        )
        if self.gate:
            yield self.gate.headline()
        elif self.slices:
            yield from (Headline("BUT", reason, "bad") for reason in self.slices.objections())
        yield self._summary()
        rows = [row(self.new, rate, tone=tone)]
        if self.correction:
            judged = self.correction.versions[0].grader_score
            rows = [row("corrected", rate, tone=tone), row("judge alone", judged)]
        yield Intervals("The win rate", tuple(rows), gaps=False, mark=EVEN)
        yield from self.correction.blocks() if self.correction else ()
        yield Text(" ".join(self._evidence()))
        if self.position:
            yield Heading("Position bias")
            yield Text(" ".join(self._position(self.position)))
        yield from self.slices.blocks() if self.slices else ()

    def frame_rows(self) -> Iterable[object]:
        """A row for each slice, or one for the whole."""
        if self.slices:
            return self.slices.slices
        names = ("old", "new", "cases", "wins", "losses", "ties", "win_rate", "verdict")
        return [{name: getattr(self, name) for name in names}]

    def small_print(self) -> Iterable[str]:
        if self.letters:
            yield f"A and B were taken as the {self.letters} (--letters changes that)."
        p_value = "p < 0.001" if self.p_value < 0.001 else f"p = {self.p_value:.3f}"
        yield f"Method: {self.win_rate.method}, {p_value}."

    def _summary(self) -> Overview:
        found = overview(
            (self.old, self.new),
            self.verdict,
            passed=self.gate.passed if self.gate else None,
            objections=bool(self.slices and any(self.slices.objections())),
            measured=None,
        )
        rate, unit = self.win_rate, PERCENT.showing(self.win_rate.margin)
        likely = f"likely {unit.interval(rate.low, rate.high)}"
        record = f"{self.wins:,} / {self.losses:,} / {self.ties:,}"
        facts = [
            Fact(f"Win rate of {self.new}", unit.score(rate.estimate), likely, TONES[self.verdict]),
            Fact("Won / lost / tied", record, f"{counted(self.cases, 'case')}, by the judge"),
        ]
        if self.correction and (agreed := self.correction.agreement):
            likely = f"likely {PERCENT.interval(agreed.same.low, agreed.same.high)}"
            facts.append(Fact("Agrees with people", PERCENT.score(agreed.same.estimate), likely))
        subject = "Metric: win rate (a tie is half a win, and 50% is even)"
        return Overview(f"{found.title}, side by side", found.advice, subject, tuple(facts))

    def _evidence(self) -> Iterator[str]:
        who = f"By the judge, {self.new}" if self.correction else self.new
        record = f"{who} won {counted(self.wins, 'case')}, lost {self.losses:,} and tied"
        record += f" {self.ties:,}"
        if self.judgements > self.cases:
            record += f", on the balance of {self.judgements:,} verdicts"
        yield f"{record}. A tie counts as half a win."
        if self.effective_cases is not None:
            yield worth_text(self.cases, self.clusters, self.effective_cases)
        if self.verdict == "not_proven" and self.detectable < EVEN:
            yield (
                f"These cases reliably show only a win rate about {PERCENT.size(self.detectable)} "
                "or more from 50%."
            )

    def _position(self, position: Position) -> Iterator[str]:
        place = "first" if position.first_wins.estimate > EVEN else "second"
        finding = f"The judge favours the {place} answer" if position.biased else "None is proven"
        yield f"{finding}: the first has a win rate of {score_text(position.first_wins, PERCENT)}."
        if position.changes:
            yield (
                f"Of the {counted(position.both_orders, 'case')} judged in both orders, "
                f"{score_text(position.changes, PERCENT)} get another verdict when swapped."
            )
        if not self.correction:
            yield (
                f"The win rate of {self.new} gives both orders the same weight, so any bias "
                "cancels."
            )
