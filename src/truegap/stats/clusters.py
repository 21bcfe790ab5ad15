"""How many independent cases a clustered or weighted sample is worth."""

import numpy as np

from truegap.stats.estimate import t_quantile
from truegap.stats.sample import Codes, Floats, Sample, totals
from truegap.stats.strata import shifts, variance_of_mean, weighted_size


def design_effect(
    sample: Sample, paired: bool = False, conservative: bool = False
) -> tuple[float, float]:
    """How many times clusters multiply the mean's variance, and its degrees of freedom.

    The part that is measured follows Bell and McCaffrey (2002) and Korn and Graubard (1998), and
    needs two clusters or more. The part that is assumed is our own: where few clusters carry the
    evidence, a bad one may have been missed. `paired` says that the values are differences.
    """
    if sample.clusters is None:
        slices = 1 if sample.shares is None else len(sample.shares)
        return 1.0, sample.size - slices if sample.size > slices else max(sample.size - 1, 1)
    clusters = sample.clusters
    moves = totals(clusters, sample.counts * shifts(sample, _together(sample, clusters)))
    shares = totals(clusters, sample.weights)
    df = _degrees_of_freedom(shares)
    # The jackknife, and Bell and McCaffrey's estimate, which a large cluster inflates less.
    variance = (1 - 1 / len(moves)) * float(moves @ moves)
    if paired:
        unbiased = float((1 - shares) @ moves**2)
        variance = max(variance, unbiased) if conservative else unbiased
    independent = variance_of_mean(sample)
    noise = 1e-12 * max(map(abs, sample.extremes))
    carrying = carriers(moves) if np.abs(moves).max() > noise else 0.0
    measured = max(1.0, variance / independent) if independent > noise**2 else 1.0
    neighbours = max(float(shares @ shares) * weighted_size(sample) - 1, 0)
    return measured + neighbours * _assumed_correlation(carrying, df, paired, conservative), df


def _assumed_correlation(carrying: float, df: float, paired: bool, conservative: bool) -> float:
    """The correlation within clusters to allow for; it fades as more of them carry the evidence.

    The constants are tuned to hold 93% coverage up to a true correlation of 0.5.
    """
    if conservative:
        return 1 / (carrying + 1)
    if paired:
        # An assumed figure has no sampling error, so it need not pay for a very small `df`.
        return 0.25 / (carrying + 1) * min(1, 6 / t_quantile(0.05, df) ** 2)
    # A score's misses bunch in a few clusters. With a very small `df`, Student's t covers that.
    return 0.25 / (1 + (carrying if df < 5 else carrying**2 / 16))


def carriers(moves: Floats, counts: Floats | float = 1.0) -> float:
    """How many terms carry the sum of the squared `moves`: from 1, to all if they are equal."""
    squares = (moves / np.abs(moves).max()) ** 2
    return float((counts * squares).sum() ** 2 / (counts * squares**2).sum())


def _together(sample: Sample, clusters: Codes) -> Floats:
    """For each entry, the number of cases that share its cluster and its slice."""
    cells = clusters
    if sample.strata is not None:
        pairs = clusters * (int(sample.strata.max()) + 1) + sample.strata
        cells = np.unique(pairs, return_inverse=True)[1]
    return totals(cells, sample.counts)[cells]


def _degrees_of_freedom(shares: Floats) -> float:
    """One fewer than the clusters if their shares are equal, and fewer still if not."""
    if shares.max() > 1 - 1e-6:
        return 1.0
    u = shares / (1 - shares)
    return max(float(u.sum() ** 2 / ((u**2).sum() + (u**2).sum() ** 2 - (u**4).sum())), 1.0)
