"""Verdicts among many versions, from any number of tables, as numbered games."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from truegap.core.messages import InputError, Note, Option, UserText
from truegap.core.names import find_roles, match_name, named_column
from truegap.core.options import one_of
from truegap.core.run import Input
from truegap.core.units import counted
from truegap.formats.table import Table
from truegap.infer.clusters import names_a_group
from truegap.infer.tidy import filtered
from truegap.infer.verdicts import TIE, Verdicts, matching, read_verdicts, trimmed
from truegap.rank import RankOptions
from truegap.render.phrases import Verdict
from truegap.stats.bradley_terry import Games, Links, Strengths, fit_strengths
from truegap.stats.sample import Codes, Floats

# MERGED: Verdicts among many versions, from any number of tables, as numbered games.


# With fewer values, a column that nobody named is a kind of case, and not its question.
_FEWEST_GROUPS = 10


@dataclass(frozen=True, eq=False)
class Matches:
    """A game's share is NaN where it has no verdict. `grouped_by` is the column of its question.

    `shuffled` says that a tool put each pair in a random order.
    """

    versions: tuple[str, ...]
    games: Games
    grouped_by: str | None
    shuffled: bool
    notes: tuple[Note, ...]
    inputs: tuple[Input, ...]


def read_matches(tables: Sequence[Table], given: RankOptions) -> Matches:
    if letters := given.get("letters"):
        letters = one_of(letters, ("versions", "positions"), Option("letters"))
    columns = given.get("verdict_column"), given.get("order_column"), given.get("case_column")
    parts = [
        read_verdicts(filtered(table, given), (None, None), *columns, letters, needs_cases=False)
        for table in tables
    ]
    for part in parts:
        if len(part.versions) < 2:
            raise InputError(
                "{} names only {}.", part.origin.input.name, UserText(part.versions[0])
            )
    notes = [note for table in tables for note in table.notes]
    spellings = sorted({name for part in parts for name in part.versions})
    versions = tuple({name.casefold(): name for name in reversed(spellings)}.values())[::-1]
    places = {name.casefold(): place for place, name in enumerate(versions)}
    numbered = [_games(part, places) for part in parts]
    joined = map(np.concatenate, zip(*numbered, strict=True))
    first, second, share, ordered = joined if parts[1:] else numbered[0]
    questions, column = _questions(_joined(parts), parts[0], given.get("cluster"))
    games = Games(len(versions), first, second, share, ordered, questions)
    if alone := int((first == second).sum()):
        message = f"Left out {counted(alone, 'row')} in which a version met itself."
        notes.append(Note("own_games", message))
    inputs = tuple(part.origin.input for part in parts)
    shuffled = all(part.shuffled for part in parts)
    return Matches(versions, games.where(first != second), column, shuffled, tuple(notes), inputs)


def _games(part: Verdicts, places: Mapping[str, int]) -> tuple[Codes, Codes, Floats, Links]:
    """Each row's first version and its second, the first one's share, and if the order is known."""
    a, b = (pl.col(side).cast(pl.Enum([*part.versions, TIE])) for side in ("_a", "_b"))
    turned, winner = (pl.col("_first") == pl.col("_b")).fill_null(False), pl.col("_winner")
    found = part.frame.select(
        first=pl.when(turned).then(b).otherwise(a).to_physical(),
        second=pl.when(turned).then(a).otherwise(b).to_physical(),
        share=pl.when(winner == TIE).then(0.5).otherwise((winner == pl.col("_a")) != turned),
        ordered=pl.col("_first").is_not_null(),
    )
    numbers = np.array([places[name.casefold()] for name in part.versions])
    first, second, share, ordered = (column.to_numpy() for column in found)
    return numbers[first], numbers[second], share, ordered


def _joined(parts: Sequence[Verdicts]) -> pl.DataFrame:
    """All the rows. One with no id is a case of its own."""
    frames, start = [], 0
    for part in parts:
        own = -1 - start - pl.col("_row").cast(pl.Int64)
        frame = part.frame if "_case" in part.frame else part.frame.with_columns(_case=own)
        frames.append(frame.select("_case", pl.exclude("^_.*$")))
        start += part.frame.height
    return frames[0] if len(frames) == 1 else pl.concat(frames, how="diagonal_relaxed")


def _questions(frame: pl.DataFrame, first: Verdicts, told: str | None) -> tuple[Codes, str | None]:
    """A number for each game's cluster or else its case, and the column that gave it.

    An id may be that of the verdict, so the text of the question can show more that they share.
    """
    columns = [name for name in frame.columns if not name.startswith("_")]
    roles, source = find_roles(columns, ()), first.origin.input.name
    cases, column = _numbered(frame["_case"]), first.roles.get("case")
    if told is not None and told.lower() == "none" and not match_name(told, columns):
        return cases, column
    if named := told or next(iter(roles.get("cluster", ())), None):
        column = named_column(named, columns, Option("cluster"), source)
        if (cells := trimmed(frame[column])).null_count():
            raise InputError(
                "{}: the cluster column {} has an empty cell. Give a case that stands alone a "
                "cluster of its own.",
                source,
                UserText(column),
            )
        return _numbered(cells), column
    texts = [*roles.get("question", ()), *matching(columns, "prompt|instruction")]
    found = cases
    for name in (*texts, *filter(names_a_group, columns)):
        if name == column or frame[name].dtype.is_nested():
            continue
        own = _numbered(trimmed(frame[name]).fill_null(frame["_case"].cast(pl.String)))
        if _FEWEST_GROUPS <= own.max() + 1 <= found.max() and _holds_whole(own, cases):
            found, column = own, name
    return found, column


def _holds_whole(groups: Codes, cases: Codes) -> bool:
    of_case = np.zeros(cases.max() + 1, np.intp)
    of_case[cases] = groups
    return bool((of_case[cases] == groups).all())


def _numbered(cells: pl.Series) -> Codes:
    return np.unique(cells.hash().to_numpy(), return_inverse=True)[1]


# MERGED: Which leads in an arena are proven, allowing for the many rivals and for missing
# verdicts.


# How many leaders are refitted for missing verdicts. Missing one can only keep a version in.
_MOST_LEADERS = 10


class Rivals:
    """`doubtful` are all the games, if a lead must also hold with missing verdicts as its losses.

    `withheld` says whether any lead that was asked about fell for that reason.
    """

    def __init__(self, fit: Strengths, doubtful: Games | None, alpha: float) -> None:
        self.fit, self.doubtful, self.alpha = fit, doubtful, alpha
        self.others = len(fit.model.strengths) - 1
        self.withheld = False

    def against(self, baseline: int) -> dict[int, tuple[float, float, Verdict]]:
        """Each other version's lead, its margin and its verdict. All hold at once (Dunn 1961)."""
        level = self.alpha / self.others
        leads, margins = self.fit.leads()[:, baseline], self.fit.lead_margins(level)[:, baseline]
        behind = self._survives(baseline, level) if (-leads > margins).any() else None
        found: dict[int, tuple[float, float, Verdict]] = {}
        for place, (lead, margin) in enumerate(zip(leads, margins, strict=True)):
            verdict: Verdict = "not_proven"
            if lead > margin and self._survives(place, level)[baseline]:
                verdict = "better"
            elif -lead > margin and behind is not None and behind[place]:
                verdict = "worse"
            elif abs(lead) > margin:
                # The interval must not seem to prove what the verdict does not.
                margin, self.withheld = abs(lead), True
            if place != baseline:
                found[place] = lead, margin, verdict
        return found

    def beaten_by(self) -> dict[int, int]:
        """For each version that cannot be the best, one that proves it (after Gupta 1965).

        The true best meets each rival at a one-sided level of `alpha` over their number.
        """
        level = min(self.alpha, 2 * self.alpha / self.others)
        ahead = self.fit.leads() > self.fit.lead_margins(level)
        beaten: dict[int, int] = {}
        untried = ahead.copy()
        for _ in range(len(ahead) if self.doubtful is None else _MOST_LEADERS):
            if not untried.any():
                break
            leader = int(untried.sum(axis=1).argmax())
            losers = untried[leader] & self._survives(leader, level)
            beaten |= dict.fromkeys(np.flatnonzero(losers).tolist(), leader)
            untried[leader] = untried[:, losers] = False
        self.withheld |= len(beaten) < ahead.any(axis=0).sum()
        return beaten

    def _survives(self, leader: int, level: float) -> Links:
        """Against whom a version's lead would hold, had it lost wherever a verdict is missing."""
        if (games := self.doubtful) is not None:
            lost = np.isnan(games.share) & ((games.first == leader) | (games.second == leader))
            if lost.any():
                share = np.where(lost, games.second == leader, games.share)
                harsh = fit_strengths(replace(games, share=share).where(~np.isnan(share)))
                return np.asarray(harsh.leads()[leader] > harsh.lead_margins(level)[leader])
        return np.ones(self.others + 1, bool)
