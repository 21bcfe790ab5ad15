"""Rates among labelled answers, weighted back to all the answers that they were drawn from.

The variance is that of a two-phase ratio, by linearisation (Cochran 1977). Limits
come from a beta distribution with that variance (Korn and Graubard 1998), after one more of the
heaviest cases that could pull the rate that way, as Fay and Feuer (1997) do for weighted counts.
For independent answers of equal weight, they are Clopper and Pearson's exact limits.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import sqrt

import numpy as np
from scipy.sparse import csr_array
from scipy.special import betaincinv

from truegap.stats.estimate import Fit, Limits, difference, t_quantile, z_quantile
from truegap.stats.labelled_sample import Flags
from truegap.stats.sample import Codes, Floats

# What moves a weighted total: the mean of each cell, and the rest from each labelled unit.
Influence = tuple[Floats, Floats]


class Weighting:
    """Answers in `cells`, within each of which the `labelled` ones were picked at random.

    Answers of one case, or of one cluster, need not be independent.
    """

    def __init__(
        self, cells: Codes, cases: Codes, labelled: Codes, clusters: Codes | None = None
    ) -> None:
        self.cells, self.labelled = cells, labelled
        self.sizes = np.bincount(cells)
        self.counts = np.bincount(cells[labelled], minlength=len(self.sizes))
        self.cell_weights = self.sizes / self.counts.clip(1)
        self.own_cells = cells[labelled]
        self.weights = self.cell_weights[self.own_cells]
        self.own_cases = np.unique(cases[labelled], return_inverse=True)[1]
        units = cases if clusters is None else clusters
        members = csr_array((np.ones(len(cells)), (units, cells)))
        own, self._own_units = np.unique(units[labelled], return_inverse=True)
        self._members, self._together = members[own], members.T @ members
        self.clusters = None if clusters is None else max(len(own), 2)
        # Residuals about a cell's own mean are too small, unless the whole cell is labelled.
        unseen = 1 - self.counts / self.sizes.clip(1)
        self._stretch = (
            self.weights * np.sqrt(1 + unseen / (self.counts - 1).clip(1))[self.own_cells]
        )

    @classmethod
    def whole(cls, cases: Codes) -> "Weighting":
        """Answers that are all labelled."""
        return cls(np.zeros(len(cases), np.intp), cases, np.arange(len(cases)))

    def influence(self, values: Floats) -> Influence:
        means = np.bincount(self.own_cells, values, len(self.sizes)) / self.counts.clip(1)
        rest = np.bincount(self._own_units, self._stretch * (values - means[self.own_cells]))
        return means, np.asarray(rest, float)

    def covariance(self, one: Influence, other: Influence) -> float:
        """Of two weighted totals whose terms average zero."""
        cross = one[1] @ (self._members @ other[0]) + other[1] @ (self._members @ one[0])
        found = float(one[0] @ (self._together @ other[0]) + cross + one[1] @ other[1])
        return found if self.clusters is None else found * self.clusters / (self.clusters - 1)

    def shrinking(self, alpha: float) -> float:
        """The share of a sample's size that is left after allowing for its few clusters."""
        if self.clusters is None:
            return 1.0
        return (z_quantile(alpha) / t_quantile(alpha, self.clusters - 1)) ** 2


@dataclass(frozen=True, eq=False)
class Rate:
    """The mean of `values`, from 0 to 1, over the labelled answers that are `inside` its domain.

    `room` answers of each cell could be inside, with values from `least` to `most`. A cell with no
    label counts at its worst for each limit, and at the value `right` in the estimate.
    """

    weighting: Weighting
    values: Floats
    inside: Flags
    room: Floats
    least: Floats
    most: Floats
    right: float = 0.0

    @classmethod
    def of(cls, weighting: Weighting, values: Floats) -> "Rate":
        """Over all answers, any of which could have any value.

        >>> rate = Rate.of(Weighting.whole(np.arange(36)), 1.0 * (np.arange(36) < 4))
        >>> [round(limit, 3) for limit in rate.fit().limits(0.05)]
        [0.031, 0.261]
        """
        sizes = weighting.sizes.astype(float)
        return cls(weighting, values, np.ones(len(values), bool), sizes, 0 * sizes, 0 * sizes + 1)

    @cached_property
    def total(self) -> float:
        """How many answers the labelled ones inside stand for."""
        return float(self.weighting.weights @ self.inside)

    @cached_property
    def mean(self) -> float:
        return float(self.weighting.weights @ (self.values * self.inside)) / self.total

    def influence(self, centre: float) -> Influence:
        return self.weighting.influence((self.values - centre) * self.inside)

    def fit(self, exact: bool = True) -> Fit:
        """If not `exact`, half a case is added each way, as in Jeffreys's interval."""
        blind = self.room * (self.weighting.counts == 0)
        trusted = float(blind @ ((self.least <= self.right) & (self.right <= self.most)))
        estimate = (self.mean * self.total + self.right * trusted) / (self.total + trusted)
        lower, upper = (self._quantile(side, exact, blind) for side in (-1, 1))

        def limits(alpha: float) -> Limits:
            return min(lower(alpha), estimate), max(upper(alpha), estimate)

        weighted = bool((self.weighting.weights > 1).any() or blind.any())
        alone = self._together == 1 and self.weighting.clusters is None and not weighted
        return Fit(estimate, "clopper-pearson" if alone else "weighted-beta", limits)

    @cached_property
    def _together(self) -> float:
        """How many answers of one case are inside, as a rule."""
        cases = np.bincount(self.weighting.own_cases, self.inside)
        return float(cases.sum() / np.count_nonzero(cases))

    def _unseen(self, side: int) -> tuple[float, float]:
        """The weight and value of the one more case that would pull furthest to this side."""
        weighting, ends = self.weighting, self.least if side < 0 else self.most
        open_to = (weighting.counts > 0) & (self.room > 0)
        weights = np.append(np.minimum(weighting.cell_weights, self.room)[open_to], 1)
        values = np.append(ends[open_to], side > 0)
        heaviest = int(np.argmax(weights * side * (values - self.mean)))
        return float(weights[heaviest]) * self._together, float(values[heaviest])

    def _quantile(self, side: int, exact: bool, blind: Floats) -> Callable[[float], float]:
        ends = self.least if side < 0 else self.most
        pulling = (blind > 0) & (side * (ends - self.mean) > 0)
        added = (
            [(1.0, *self._unseen(side))] if exact else [(0.5, *self._unseen(s)) for s in (-1, 1)]
        )
        added += [
            (count, 1.0, end) for count, end in zip(blind[pulling], ends[pulling], strict=True)
        ]
        counts, weights, values = np.array(added).T
        total = self.total + counts @ weights
        mean = float((self.mean * self.total + counts @ (weights * values)) / total)
        moves = self.influence(mean)
        spread = self.weighting.covariance(moves, moves) + counts @ (weights * (values - mean)) ** 2
        if not 1e-12 < mean < 1 - 1e-12 or spread <= 0:
            return lambda alpha: round(mean, 11)
        size = mean * (1 - mean) * total**2 / spread
        near = mean if side < 0 else 1 - mean

        def quantile(alpha: float) -> float:
            worth = size * self.weighting.shrinking(alpha)
            limit = float(betaincinv(near * worth, (1 - near) * worth, alpha / 2))
            return limit if side < 0 else 1 - limit

        return quantile


def combine(first: Rate, second: Rate, sign: int, exact: bool = False) -> Fit:
    """`first + sign * second`, by MOVER with their correlation (Zou and Donner 2008)."""
    weighting = first.weighting
    one, other = first.influence(first.mean), second.influence(second.mean)
    # The unseen cases are in each interval, and nothing says that they go together.
    spreads = [
        max(weighting.covariance(moves, moves), 0)
        + float(weighting.weights[rate.inside].max()) ** 2
        for rate, moves in ((first, one), (second, other))
    ]
    tie = -sign * weighting.covariance(one, other) / sqrt(spreads[0] * spreads[1])
    return difference(first.fit(exact), rescaled(second.fit(exact), 0, -sign), "mover", tie)


def rescaled(fit: Fit, start: float, step: float) -> Fit:
    """`start + step * fit`."""

    def limits(alpha: float) -> Limits:
        low, high = sorted(start + step * end for end in fit.limits(alpha))
        return low, high

    return Fit(start + step * fit.estimate, fit.method, limits)
