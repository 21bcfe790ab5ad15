"""Strengths from games between pairs of versions (Bradley and Terry 1952).

The log-odds that the answer shown first wins are its strength less the other's, plus a term for
its position. A tie is half a win.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import stdtrit

from truegap.stats.estimate import z_quantile
from truegap.stats.sample import Codes, Floats

# MERGED: Strengths from games between pairs of versions (Bradley and Terry 1952).  The log-odds
# that the answer shown first wins are its strength less the other's, plus a term for its
# position. A tie is half a win.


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


# MERGED: Intervals for Bradley-Terry strengths, which allow for ties and for games that share a
# question.  Each is the wider of two: the model's own, and the sandwich by question (Liang and
# Zeger 1986) with Student's t. A normal interval on log-odds would call 30 wins of 30 unproven,
# so they are bent as Wilson's interval is on that scale. For two versions and no ties, the first
# is Wilson's exactly.


# Correlations within a question are taken to lie between 0 and 0.5. This is the middle.
_UNSEEN_CORRELATION = 0.25
_BLOCK = 2048


@dataclass(frozen=True, eq=False)
class Strengths:
    """Each array has a place for each version, and a last one for the position.

    `plain` and `sandwich` are covariances. `questions` is how many each term in effect rests on,
    and `unseen` the share of its plain variance to add for a correlation that they cannot show.
    """

    model: Model
    plain: Floats
    sandwich: Floats
    questions: Floats
    unseen: Floats

    def margins(self, alpha: float) -> Floats:
        """Half the width of each strength's interval, and then of the position's."""
        errors = self._errors(np.diag(self.plain), np.diag(self.sandwich), alpha, paired=False)
        # A strength is this share of the version's lead over the mean of the others.
        share = np.append(np.full(len(errors) - 1, 1 - 1 / (len(errors) - 1)), 1)
        return np.asarray(share * _bent(errors / share), float)

    def leads(self) -> Floats:
        """How far each row's version is ahead of each column's."""
        return self.model.strengths[:, None] - self.model.strengths

    def lead_margins(self, alpha: float) -> Floats:
        plain, sandwich = (
            np.diag(one)[:, None] + np.diag(one) - 2 * one for one in (self.plain, self.sandwich)
        )
        return _bent(self._errors(plain, sandwich, alpha, paired=True))[:-1, :-1]

    def _errors(self, plain: Floats, sandwich: Floats, alpha: float, paired: bool) -> Floats:
        df, unseen = np.maximum(self.questions - 1, 1), self.unseen
        stretch = stdtrit(df, alpha / 2) ** 2
        factors = stretch * (df + 1) / df, stretch * unseen
        # A lead is as unsure as the less tried of its two versions.
        seen, unseen = (np.maximum.outer(one, one) if paired else one for one in factors)
        squares = np.maximum(z_quantile(alpha) ** 2 * plain, seen * sandwich + unseen * plain)
        return np.asarray(np.sqrt(squares.clip(0)), float)


def _bent(margins: Floats) -> Floats:
    return np.asarray(2 * np.arcsinh(margins / 2), float)


def fit_strengths(games: Games) -> Strengths:
    model = fit_bradley_terry(games)
    chances = model.chances(games)
    residuals = games.share - chances
    # A tie varies less than a toss of a coin. Four more games that are no ties keep a run of ties
    # from seeming certain.
    tossed = float(chances @ (1 - chances)) + 1
    spread = max(tossed - games.ties.sum() / 8, float(residuals @ residuals) + 1)
    plain = model.inverse * min(spread / tossed, 1)

    cells = _Cells(games)
    slopes = cells.table(cells.sums(residuals, -residuals))
    meat = np.zeros_like(plain)
    meat[:-1, :-1] = _products(slopes)
    if model.position is not None:
        shifts = np.bincount(games.question, residuals * games.ordered)
        meat[-1] = meat[:, -1] = np.append(slopes.T @ shifts, shifts @ shifts)

    counts, won = cells.counts, cells.sums(games.share, 1 - games.share)
    played = cells.by_version(counts)
    together = cells.by_version(counts**2) / played
    # A correlation shows only in the rarer outcome. Each question that has it halves the doubt.
    showing = np.minimum(cells.by_version(won > 0), cells.by_version(won < counts))
    unseen = (together - 1) * _UNSEEN_CORRELATION * 0.5 ** showing.clip(max=100)
    sizes = np.bincount(games.question, games.ordered)
    questions = np.append(played / together, sizes.sum() ** 2 / max(sizes @ sizes, 1))
    sandwich = model.inverse @ meat @ model.inverse
    return Strengths(model, plain, sandwich, questions, np.append(unseen, 0))


class _Cells:
    """Each question with each version that played on it, `counts` times."""

    def __init__(self, games: Games) -> None:
        # Sorting question, version and place as one number is several times as quick as argsort.
        places, versions = (2 * len(games.first)).bit_length(), games.versions.bit_length()
        keys = np.concatenate(
            [games.question << versions | side for side in (games.first, games.second)]
        )
        keys <<= places
        keys |= np.arange(len(keys))
        keys.sort()
        self._order = keys & (1 << places) - 1
        keys >>= places
        new = np.append(True, keys[1:] != keys[:-1])
        self._cells, keys = new.cumsum() - 1, keys[new]
        self._questions, self._versions = keys >> versions, keys & (1 << versions) - 1
        self.counts = np.bincount(self._cells).astype(float)

    def sums(self, first: Floats, second: Floats) -> Floats:
        """Of a value for each game's first version, and one for its second."""
        values = np.concatenate([first, second]).take(self._order)
        return np.asarray(np.bincount(self._cells, values), float)

    def by_version(self, values: Floats | Links) -> Floats:
        return np.asarray(np.bincount(self._versions, values), float)

    def table(self, values: Floats) -> csr_array:
        """With a row for each question, and a column for each version."""
        ends = np.append(0, np.bincount(self._questions).cumsum())
        return csr_array((values, self._versions, ends))


def _products(table: csr_array) -> Floats:
    """The table's transpose times itself. Unless it is nearly empty, dense blocks are quicker.

    Six figures are plenty for a variance.
    """
    rows, columns = table.shape
    if 30 * table.nnz < rows * columns:
        return np.asarray((table.T @ table).toarray(), float)
    table = table.astype(np.float32)
    blocks = (table[start : start + _BLOCK].toarray() for start in range(0, rows, _BLOCK))
    return np.asarray(sum((block.T @ block).astype(float) for block in blocks), float)
