"""The result of `rank`, on verdicts between pairs of versions."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from truegap.errors import quoted
from truegap.render.blocks import Block, Detail, Fact, Grid, Heading, Intervals, Overview, Text
from truegap.render.heatmap_block import Cell, Heatmap
from truegap.render.text import told_apart
from truegap.results.base import Result
from truegap.results.standing import Standing
from truegap.results.tables import rough
from truegap.results.words import Verdict, row, score_text
from truegap.stats.estimate import Estimate
from truegap.units import PERCENT, Unit, counted, level

_LOG_ODDS, _WHOLE_PERCENT = Unit(decimals=2), Unit(percent=True, decimals=0)
_MOST_IN_TERMINAL = 6


@dataclass(frozen=True, kw_only=True)
class Contender:
    """`strength` is in Bradley-Terry log-odds, which sum to 0 over the versions.

    `gap`, in the same unit, and `verdict` are against the baseline, and allow for the number tried.
    """

    version: str
    strength: Estimate
    could_be_best: bool
    beaten_by: str | None
    wins: int
    losses: int
    ties: int
    gap: Estimate | None
    verdict: Verdict | None


@dataclass(frozen=True)
class HeadToHead:
    """`win_rate` is what the strengths imply, and the counts are the two versions' own verdicts."""

    version: str
    against: str
    win_rate: Estimate
    wins: int
    losses: int
    ties: int

    def turned(self) -> "HeadToHead":
        own = self.win_rate
        rate = Estimate(1 - own.estimate, 1 - own.high, 1 - own.low, own.method)
        return HeadToHead(self.against, self.version, rate, self.losses, self.wins, self.ties)

    def cell(self) -> Cell:
        rate, unit = self.win_rate, _WHOLE_PERCENT
        spoken = (
            f"{self.version} beats {self.against} {rough(rate)} of the time. When they met, it won "
            f"{self.wins:,}, lost {self.losses:,} and tied {self.ties:,}."
        )
        likely = unit.interval(rate.low, rate.high)
        return Cell(rate.estimate, unit.score(rate.estimate), likely, spoken)


@dataclass(frozen=True)
class NextPair:
    """The two versions to judge next, and how many `verdicts` they have between them."""

    versions: tuple[str, str]
    verdicts: int


@dataclass(frozen=True, kw_only=True, repr=False)
class Arena(Result):
    """`versions` run from strongest to weakest. `best` is given only if every other is ruled out.

    `head_to_head` has each pair of the strongest 12. `first_wins` is the win rate, between equals,
    of the answer shown first. Verdicts that share the column `grouped_by` are one of `questions`.
    """

    best: str | None
    versions: tuple[Contender, ...]
    baseline: str | None
    head_to_head: tuple[HeadToHead, ...]
    next_pair: NextPair | None
    first_wins: Estimate | None
    judgements: int
    questions: int
    grouped_by: str | None
    confidence: float

    def body(self) -> Iterator[Block]:
        standing = Standing(self.versions, self.baseline, lower_is_better=False)
        yield from standing.headlines()
        yield self._summary(standing)
        rows = [
            (*score_text(one.strength, _LOG_ODDS).split(" ", 1), _record(one))
            for one in self.versions
        ]
        marks = tuple(
            row(one.version, one.strength, standing.marked(one, text), standing.tone(one))
            for one in self.versions
            for text in [score_text(one.strength, _LOG_ODDS)]
        )
        chart = Intervals("Strengths", marks, _LOG_ODDS, gaps=False, mark=0)
        yield Detail((chart,), instead=tuple(standing.tables(rows, "lrll")))
        yield from standing.gaps(_LOG_ODDS)
        yield Text(" ".join(self._evidence()))
        yield from self._who_beats_whom()
        if plan := self.next_pair:
            why = "Their order is the least sure" if self.best else "Either could be the best"
            yield Text(
                f"Judge {' against '.join(plan.versions)} next, on fresh questions and in both "
                f"orders. {why}, and they have {counted(plan.verdicts, 'verdict')} so far."
            )

    def frame_rows(self) -> Iterable[object]:
        return self.versions

    def small_print(self) -> Iterable[str]:
        yield (
            f"Method: {self.versions[0].strength.method}, with {level(self.confidence)} intervals, "
            f"allowing for {len(self.versions):,} versions."
        )

    def _summary(self, standing: Standing) -> Overview:
        top = self.versions[0]
        facts = (
            Fact("Strongest so far", top.version, _record(top), standing.tone(top)),
            standing.fact(),
            Fact("Verdicts", f"{self.judgements:,}", f"on {counted(self.questions, 'question')}"),
        )
        subject = "Metric: strength, from verdicts on pairs of answers (higher is better)"
        return Overview(
            f"An arena of {len(self.versions):,} versions", standing.advice(), subject, facts
        )

    def _evidence(self) -> Iterator[str]:
        yield "A lead of 0.4 in strength wins 60% of the time, and a tie counts as half a win."
        if self.questions < self.judgements:
            yield (
                f"The intervals allow for the {self.judgements:,} verdicts coming in "
                f"{self.questions:,} groups, by {quoted(self.grouped_by)}."
            )
        if first := self.first_wins:
            place = {1: "first", -1: "second"}.get(first.side(0.5))
            finding = f"The judge favours the {place} answer" if place else "No bias is proven"
            yield (
                f"{finding}: between equals, the first wins {score_text(first, PERCENT)}. The "
                "strengths are freed of that."
            )

    def _who_beats_whom(self) -> Iterator[Block]:
        pairs = [*self.head_to_head, *(one.turned() for one in self.head_to_head)]
        cells = {(one.version, one.against): one.cell() for one in pairs}
        shown = {one.version for one in pairs}
        names = tuple(one.version for one in self.versions if one.version in shown)

        def title(count: int) -> str:
            among = f", among the strongest {count}" if count < len(self.versions) else ""
            return f"Who beats whom{among}"

        key = "How often each row's version beats each column's, by their strengths."
        rows = tuple(tuple(cells.get((one, other)) for other in names) for one in names)
        chart = Heatmap(title(len(names)), names, rows, f"{key} Its interval is under each.")
        few = names[:_MOST_IN_TERMINAL]
        table = tuple(
            (
                f"{place}. {name}",
                *(cell.detail.replace(" to ", "-") if cell else "" for cell in own[: len(few)]),
            )
            for place, (name, own) in enumerate(zip(told_apart(few, 30), rows, strict=False), 1)
        )
        columns = ("", *(f"v. {place}" for place in range(1, len(few) + 1)))
        grid = Grid(columns, table, "l" + "r" * len(few))
        yield Detail(
            (chart,), instead=(Heading(f"{title(len(few))}: each row's win rate, in %"), grid)
        )


def _record(one: Contender) -> str:
    return f"won {one.wins:,}, lost {one.losses:,}, tied {one.ties:,}"
