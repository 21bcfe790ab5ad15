"""Intervals for Bradley-Terry strengths, which allow for ties and for games that share a question.

Each is the wider of two: the model's own, and the sandwich by question (Liang and Zeger 1986) with
Student's t. A normal interval on log-odds would call 30 wins of 30 unproven, so they are bent as
Wilson's interval is on that scale. For two versions and no ties, the first is Wilson's exactly.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import stdtrit

from truegap.stats.bradley_terry import Games, Links, Model, fit_bradley_terry
from truegap.stats.estimate import z_quantile
from truegap.stats.sample import Floats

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
