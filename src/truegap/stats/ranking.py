"""Many versions on the same cases: how they stand, and how much of a lead is luck."""

from dataclasses import dataclass

import numpy as np

from truegap.stats.sample import Codes, Floats, totals

_DRAWS = 2000
_EXACT_CLUSTERS = 14


@dataclass(frozen=True, eq=False)
class Standings:
    """`means` are the versions' scores as if all had run equally hard cases.

    `covariance` is that of their noise, less the part that all share, which decides no order.
    """

    means: Floats
    covariance: Floats

    def z_scores(self) -> Floats:
        """How many standard errors each row's version is ahead of each column's."""
        own = np.diag(self.covariance)
        variances = np.maximum(own[:, None] + own - 2 * self.covariance, 1e-300)
        return np.asarray((self.means[:, None] - self.means) / np.sqrt(variances), dtype=float)


def fit_standings(scores: Floats, clusters: Codes | None = None) -> Standings | None:
    """A least-squares fit of version plus case, with the sandwich covariance.

    `scores` has a row for each version and a column for each case, and NaN for no score. None if
    the versions fall into groups that share no case.

    >>> fit_standings(np.array([[1, 1, 0, 0], [1, 1, np.nan, np.nan]])).means.round(9).tolist()
    [0.5, 0.5]
    """
    present = ~np.isnan(scores)
    ran, filled = present.astype(float), np.where(present, scores, 0.0)
    takers = np.maximum(ran.sum(axis=0), 1)
    case_means = filled.sum(axis=0) / takers
    information = np.diag(ran.sum(axis=1)) - (ran / takers) @ ran.T
    sizes, axes = np.linalg.eigh(information)
    if sizes[1] < 1e-7:
        return None
    inverse = (axes[:, 1:] / sizes[1:]) @ axes[:, 1:].T
    effects = inverse @ (filled.sum(axis=1) - ran @ case_means)
    difficulty = case_means - effects @ ran / takers
    residuals = (filled - difficulty - effects[:, None]) * ran
    spread = residuals @ residuals.T
    if clusters is not None:
        sums = np.array([totals(clusters, row) for row in residuals])
        # As in the intervals, clusters may add to the noise but never take from it.
        spread = max(spread, sums @ sums.T, key=np.trace)
    level = difficulty[present.any(axis=0)].mean()
    return Standings(effects + level, inverse @ spread @ inverse)


def winners_luck(means: Floats, covariance: Floats, seed: int) -> float:
    """How far the highest of `means` is likely to lie above its own true value.

    By the parametric bootstrap: take the means as true, rerun the
    contest many times, and average the noise that each winner enjoyed.

    >>> round(winners_luck(np.zeros(2), np.eye(2), seed=0), 1)  # exactly, 1 / sqrt(pi)
    0.6
    """
    sizes, axes = np.linalg.eigh(covariance)
    # The symmetric root is unique, so a seed gives the same draws on every machine.
    root = (axes * np.sqrt(np.maximum(sizes, 0))) @ axes.T
    noise = np.random.default_rng(seed).standard_normal((_DRAWS, len(means))) @ root
    # Mirrored draws cancel exactly where the winner is never in doubt.
    noise = np.concatenate([noise, -noise])
    winners = (means + noise).argmax(axis=1)
    return max(float(noise[np.arange(len(noise)), winners].mean()), 0.0)


def sign_flip_p(sums: Floats) -> float:
    """The two-sided p-value for clusters' summed differences, were the versions interchangeable.

    Each cluster's sum would then be as likely to have the other sign. It is exact
    for up to 14 clusters that changed, and from a fixed random sample of signs for more.

    >>> sign_flip_p(np.array([3.0, 1, 2, 0, 5]))
    0.125
    """
    sums = np.sort(sums[sums != 0])
    flipped = np.zeros(1)
    if len(sums) <= _EXACT_CLUSTERS:
        for one in sums:
            flipped = np.concatenate([flipped + one, flipped - one])
    else:
        signs = np.random.default_rng(0).integers(0, 2, (2**_EXACT_CLUSTERS, len(sums)), np.int8)
        flipped = np.append((2 * signs - 1) @ sums, sums.sum())
    return float((np.abs(flipped) >= abs(sums.sum()) * (1 - 1e-9)).mean())
