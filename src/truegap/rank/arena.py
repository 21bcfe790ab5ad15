"""Which of many versions is best, by verdicts on pairs of them?"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import erfc, exp, pi, sqrt

import numpy as np

from truegap.core.messages import InputError, Message, Note, Option, UserText, flag, listing
from truegap.core.names import match_name
from truegap.core.options import several
from truegap.core.spec import Method
from truegap.core.units import PERCENT, Unit, counted, level
from truegap.formats.table import Table
from truegap.infer.versions import find_version
from truegap.rank import RankOptions
from truegap.rank.games import Matches, Rivals, read_matches
from truegap.rank.standing import Standing, refuse_too_many
from truegap.render.blocks import (
    Block,
    Cell,
    Detail,
    Fact,
    Grid,
    Heading,
    Heatmap,
    Intervals,
    Overview,
    Text,
)
from truegap.render.phrases import Verdict, interval_row, rough, score_text
from truegap.render.result import Result
from truegap.render.text import told_apart
from truegap.stats.bradley_terry import Games, Strengths, expit, fit_strengths, groups
from truegap.stats.estimate import Estimate, z_quantile

# MERGED: The result of `rank`, on verdicts between pairs of versions.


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
            interval_row(one.version, one.strength, standing.marked(one, text), standing.tone(one))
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
                Message(
                    "The intervals allow for the {:,} verdicts coming in {:,} groups, by {}.",
                    self.judgements,
                    self.questions,
                    UserText(self.grouped_by),
                )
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


# MERGED: Which of many versions is best, by verdicts on pairs of them?


METHOD = "bradley-terry-sandwich"
# The strongest versions, whose every pair is shown.
_MOST_HEAD_TO_HEAD = 12
# These ask for an estimate that only scores have. Options on how to read scores may come from a
# team's settings, and are passed over.
_OF_SCORES = {"statistic", "per", "by", "weights", "unpaired", "method", "lower_is_better"}
_OF_SCORES |= {"false_fail", "false_pass", "signal", "prediction", "truth", "gap"}


def arena(tables: Sequence[Table], given: RankOptions) -> Arena:
    method = Method.parse(given)
    _refuse_options(given, method, tables[0])
    matches = read_matches(tables, given)
    names, alpha = matches.versions, method.alpha
    refuse_too_many(len(names))
    judged = ~np.isnan(matches.games.share)
    games = matches.games.where(judged)
    questions = int(np.count_nonzero(np.bincount(games.question)))
    _refuse_unrankable(matches, games, questions)
    if (baseline := given.get("baseline")) is not None:
        baseline = find_version(str(baseline), names, Option("baseline"))
    fit = fit_strengths(games)
    rivals = Rivals(fit, None if method.missing or judged.all() else matches.games, alpha)
    gaps = {} if baseline is None else rivals.against(names.index(baseline))
    beaten = rivals.beaten_by()
    order = np.argsort(-fit.model.strengths.round(9), kind="stable").tolist()
    margins = fit.margins(alpha)

    def contender(place: int) -> Contender:
        played, ties = games.played[place].sum(), games.ties[place].sum()
        wins = games.points[place].sum() - ties / 2
        gap: Estimate | None = None
        verdict: Verdict | None = None
        if place in gaps:
            lead, margin, verdict = gaps[place]
            gap = _estimate(lead, margin)
        return Contender(
            version=names[place],
            strength=_estimate(fit.model.strengths[place], margins[place]),
            could_be_best=place not in beaten,
            beaten_by=names[beaten[place]] if place in beaten else None,
            wins=round(wins),
            losses=round(played - wins - ties),
            ties=round(ties),
            gap=gap,
            verdict=verdict,
        )

    left = [place for place in order if place not in beaten]
    position = fit.model.position
    return Arena(
        best=names[left[0]] if len(left) == 1 else None,
        versions=tuple(map(contender, order)),
        baseline=baseline,
        head_to_head=tuple(_head_to_head(names, games, fit, order[:_MOST_HEAD_TO_HEAD], alpha)),
        next_pair=_next_pair(names, games, fit, order, left, alpha),
        first_wins=None if position is None else _chance(position, margins[-1]),
        judgements=len(games.share),
        questions=questions,
        grouped_by=matches.grouped_by,
        confidence=method.confidence,
        notes=(*matches.notes, *_notes(matches, games, fit, rivals)),
        inputs=matches.inputs,
    )


def _estimate(value: float, margin: float) -> Estimate:
    return Estimate(float(value), float(value - margin), float(value + margin), METHOD)


def _chance(log_odds: float, margin: float) -> Estimate:
    middle, low, high = expit(np.array([log_odds, log_odds - margin, log_odds + margin])).tolist()
    return Estimate(middle, low, high, METHOD)


def _refuse_options(given: RankOptions, method: Method, table: Table) -> None:
    for name in several(given.get("metric")):
        if match_name(name, table.frame.columns):
            raise InputError(
                "{table} holds verdicts on pairs, and no scores. To rank by {name}, name it with "
                "{verdict_column} in place of {metric}.",
                table=table.name,
                name=UserText(name),
                verdict_column=Option("verdict_column"),
                metric=Option("metric"),
            )
    if "labels" in given:
        raise InputError(
            "rank cannot correct verdicts on pairs with {}. Rank by people's own column with {}, "
            "or correct one pair of versions with side-by-side.",
            Option("labels"),
            Option("verdict_column"),
        )
    if others := [flag(name) for name in given if name in _OF_SCORES]:
        raise InputError(
            f"{others[0]} is for scores, and these are verdicts on pairs. Leave it out."
        )
    if method.missing == "fail":
        raise InputError(
            "A missing verdict is no failure of one version, so {} cannot apply. Leave it out, "
            "and each version's lead must hold with its own counted as losses.",
            Option("missing", "fail"),
        )


def _refuse_unrankable(matches: Matches, games: Games, questions: int) -> None:
    names, source = matches.versions, listing(one.name for one in matches.inputs)
    if not questions:
        raise InputError("{} has no verdict between two versions.", source)
    group = groups(games.played > 0)
    if group.any():
        members = [[names[at] for at in np.flatnonzero(group == one)] for one in np.unique(group)]
        lines = [Message("  {}", listing(own, 12)) for own in sorted(members, key=len)[:12]]
        if members[12:]:
            lines.append(f"  and {counted(len(members) - 12, 'more group')}")
        raise InputError(
            "These groups of versions never met in a verdict, so nothing says which is stronger:\n"
            + "\n".join(lines)
            + "\nJudge a version of each group against one of another, or rank each by itself."
        )
    if questions == 1 < len(games.share):
        raise InputError(
            "All verdicts have the same {}, so they cannot show how much questions differ. Add "
            "verdicts on others.",
            UserText(matches.grouped_by),
        )


def _head_to_head(
    names: Sequence[str], games: Games, fit: Strengths, shown: Sequence[int], alpha: float
) -> Iterator[HeadToHead]:
    leads, margins = fit.leads(), fit.lead_margins(alpha)
    for at, one in enumerate(shown):
        for other in shown[at + 1 :]:
            ties = games.ties[one, other]
            wins, losses = (games.points[pair] - ties / 2 for pair in ((one, other), (other, one)))
            chance = _chance(leads[one, other], margins[one, other])
            yield HeadToHead(names[one], names[other], chance, *map(round, (wins, losses, ties)))


def _next_pair(
    names: Sequence[str],
    games: Games,
    fit: Strengths,
    order: Sequence[int],
    left: Sequence[int],
    alpha: float,
) -> NextPair | None:
    """The pair whose order, were it wrong, is expected to cost the most strength.

    It is the leader and one that could be the best or, once none could, two neighbours.
    """
    leads, margins = fit.leads(), fit.lead_margins(alpha)
    pairs = [(left[0], other) for other in left[1:]] or [
        pair for pair in pairwise(order) if leads[pair] <= margins[pair]
    ]

    def expected_loss(pair: tuple[int, int]) -> float:
        error = float(margins[pair]) / z_quantile(alpha)
        z = float(leads[pair]) / error
        return round(error * (exp(-z * z / 2) / sqrt(2 * pi) - z * erfc(z / sqrt(2)) / 2), 9)

    if not pairs:
        return None
    one, other = max(pairs, key=expected_loss)
    return NextPair((names[one], names[other]), round(games.played[one, other]))


def _upsets(games: Games, fit: Strengths, alpha: float) -> list[int]:
    """The versions that beat the strongest in their own games, by a sign test."""
    top = fit.model.strengths.argmax()
    net, decisive = games.points[:, top] - games.points[top], (games.played - games.ties)[top]
    return np.flatnonzero(net > z_quantile(alpha / games.versions) * np.sqrt(decisive)).tolist()


def _notes(matches: Matches, games: Games, fit: Strengths, rivals: Rivals) -> Iterator[Note]:
    if missing := len(matches.games.share) - len(games.share):
        yield Note("unscored", f"Left out {counted(missing, 'row')} with no verdict.")
    if rivals.withheld:
        yield Note(
            "verdict_withheld",
            Message(
                "A lead was not called proven, because it would not hold if the leader had lost "
                "where verdicts are missing. Judge those again, or add {}.",
                Option("missing", "drop"),
            ),
        )
    if fit.model.padded:
        points, names = games.points, np.array(matches.versions)
        perfect = (("won", points.sum(axis=0) == 0), ("lost", points.sum(axis=1) == 0))
        who = [
            Message("{} {} every game", listing(names[own].tolist()), how)
            for how, own in perfect
            if any(own)
        ]
        yield Note(
            "one_sided",
            f"{'; '.join(who) or 'Some versions won every game against the rest'}. One tie was "
            "added to keep such strengths finite, and the true gap may be any amount larger.",
        )
    if upsets := _upsets(games, fit, rivals.alpha):
        top = matches.versions[fit.model.strengths.argmax()]
        yield Note(
            "not_transitive",
            Message(
                "{} is the strongest overall, but lost clearly to {} where they met. One order "
                "does not sum these verdicts up: check such a pair with side-by-side.",
                UserText(top),
                listing(matches.versions[place] for place in upsets),
            ),
        )
    if fit.model.position is None and not matches.shuffled:
        why = "Each pair was judged in one order" if games.ordered.any() else "No order is given"
        yield Note(
            "one_order",
            f"{why}, so a judge that favours a position could account for these strengths. Judge "
            "pairs both ways round, with the version shown first as model_a.",
        )
    if matches.grouped_by is None:
        yield Note(
            "no_case_ids",
            Message(
                "No column names the question, so each verdict was taken to have its own. If some "
                "share one, the intervals are too narrow: name it with {}.",
                Option("case_column"),
            ),
        )
