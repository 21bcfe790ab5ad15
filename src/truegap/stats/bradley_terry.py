"""Strengths from games between pairs of versions (Bradley and Terry 1952).

The log-odds that the answer shown first wins are its strength less the other's, plus a term for
its position. A tie is half a win.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from truegap.stats.sample import Codes, Floats

Links = NDArray[np.bool_]
_MOST_STEPS = 500


@dataclass(frozen=True, eq=False)
class Games:
    """`first` met `second`, and took this `share` of the win: 1, 0.5 or 0.

    `ordered` marks the games in which `first` is known to have been shown first. Games of one
    `question` need not be independent.
    """

    versions: int
    first: Codes
    second: Codes
    share: Floats
    ordered: Links
    question: Codes

    def where(self, keep: Links) -> "Games":
        if keep.all():
            return self
        sides, share = (self.first[keep], self.second[keep]), self.share[keep]
        return Games(self.versions, *sides, share, self.ordered[keep], self.question[keep])

    def table(self, values: Floats | Links | None = None) -> Floats:
        """The sum of `values`, or the count of games, by first version and second."""
        sums = np.bincount(self._cells, values, self.versions**2)
        return sums.reshape(self.versions, self.versions).astype(float)

    @cached_property
    def _cells(self) -> Codes:
        return self.first * self.versions + self.second

    @cached_property
    def played(self) -> Floats:
        """How often each row's version met each column's."""
        counts = self.table()
        return counts + counts.T

    @cached_property
    def points(self) -> Floats:
        """What each row's version won from each column's."""
        return self.table(self.share) + self.table(1 - self.share).T

    @cached_property
    def ties(self) -> Floats:
        counts = self.table(self.share == 0.5)
        return counts + counts.T


@dataclass(frozen=True, eq=False)
class Model:
    """`strengths` sum to 0. `position` is None where the games cannot show it.

    `inverse` is that of the information, with a last row and column for the position. `padded`
    says that some versions won, or lost, every game against the rest.
    """

    strengths: Floats
    position: float | None
    inverse: Floats
    padded: bool

    def chances(self, games: Games) -> Floats:
        """That `first` wins each game."""
        lead = self.strengths[games.first] - self.strengths[games.second]
        return expit(lead + (self.position or 0) * games.ordered)


def expit(log_odds: Floats) -> Floats:
    return np.asarray((1 + np.tanh(log_odds / 2)) / 2, float)


def groups(links: Links) -> Codes:
    """For each version, the first of those that it reaches by `links`, and that reach it.

    >>> groups(np.array([[0, 1, 0], [1, 0, 1], [0, 0, 0]], bool)).tolist()
    [0, 0, 2]
    """
    reached = links | np.eye(len(links), dtype=bool)
    while ((further := (step := reached.astype(np.float32)) @ step > 0) != reached).any():
        reached = further
    return np.asarray((reached & reached.T).argmax(axis=1), np.intp)


def fit_bradley_terry(games: Games) -> Model:
    """By maximum likelihood. All versions must be linked by games.

    >>> one, other = np.zeros(4, int), np.ones(4, int)
    >>> games = Games(2, one, other, np.array([1, 1, 1, 0.0]), other < 0, np.arange(4))
    >>> fit_bradley_terry(games).strengths.round(4).tolist()  # half of log(3)
    [0.5493, -0.5493]
    """
    size, shown = games.versions, games.table(games.ordered)
    # If versions are always shown in one order of precedence, position passes for strength.
    positional = bool((groups(shown > 0) != np.arange(size)).any())
    padding = _padding(games)
    shown_won = games.table(games.share * games.ordered)
    # Games in a known order, and then the rest.
    counts = np.array([shown, games.table() - shown + padding])
    wins = np.array([shown_won, games.table(games.share) - shown_won + padding / 2])
    kind, first, second = cells = np.nonzero(counts)
    counts, wins, placed = counts[cells], wins[cells], 1.0 * ((kind == 0) & positional)

    def log_odds(terms: Floats) -> Floats:
        return np.asarray(terms[first] - terms[second] + terms[size] * placed, float)

    def by_term(values: Floats) -> Floats:
        own = np.bincount(first, values, size) - np.bincount(second, values, size)
        return np.append(own, values @ placed)

    terms = np.zeros(size + 1)
    # Only differences in strength can be known, so their sum is pinned.
    level = np.append(np.full(size, size**-0.5), 0)
    for _ in range(_MOST_STEPS):
        chances, bias = expit(log_odds(terms)), expit(terms[size])
        weights = counts * chances * (1 - chances)
        met = np.bincount(first * size + second, weights, size**2).reshape(size, size)
        information = np.outer(level, level)
        information[:size, :size] += np.diag((met + met.T).sum(axis=1)) - met - met.T
        information[size] = information[:, size] = by_term(weights * placed)
        slope = by_term(wins - counts * chances)
        # One tie between equals keeps the position finite, for a judge that always follows it.
        information[size, size] += bias * (1 - bias)
        slope[size] += 0.5 - bias
        step = np.linalg.solve(information, slope)
        # Newton's steps overshoot where the odds are long.
        terms += step / max((longest := np.abs(log_odds(step)).max()) / 2, 1)
        if longest < 1e-7:
            break
    inverse = np.linalg.inv(information) - np.outer(level, level)
    position = float(terms[size]) if positional else None
    return Model(terms[:size], position, inverse, bool(padding.any()))


def _padding(games: Games) -> Floats:
    """Ties to add, so that every strength is finite; none where they are already.

    They are finite if every version reaches every other by a chain of wins (Ford 1957). Each group
    that falls short gets one tie, spread over its games with the others.
    """
    group = groups(games.points > 0)
    across = games.table() * (group[:, None] != group)
    totals = np.bincount(group, (across + across.T).sum(axis=1))[group].clip(1)
    return np.asarray(across / np.minimum(totals[:, None], totals), float)
