"""How many independent cases a clustered or weighted sample is worth."""

import numpy as np

from truegap.stats.sample import Codes, Floats, Sample, totals
from truegap.stats.strata import shifts, variance_of_mean, weighted_size


def design_effect(sample: Sample) -> tuple[float, float]:
    """How many times clusters multiply the mean's variance, and its degrees of freedom.

    A jackknife over two or more clusters, after Bell and McCaffrey (2002) and Korn and Graubard
    (1998). The second term is our own: it assumes some correlation where few clusters carry the
    evidence.
    """
    if sample.clusters is None:
        slices = 1 if sample.shares is None else len(sample.shares)
        return 1.0, sample.size - slices if sample.size > slices else max(sample.size - 1, 1)
    clusters = sample.clusters
    moves = totals(clusters, sample.counts * shifts(sample, _together(sample, clusters)))
    variance = (len(moves) - 1) / len(moves) * float((moves**2).sum())
    independent = variance_of_mean(sample)
    noise = 1e-12 * max(map(abs, sample.extremes))
    carrying = carriers(moves) if np.abs(moves).max() > noise else 0.0
    measured = max(1.0, variance / independent) if independent > noise**2 else 1.0
    shares = totals(clusters, sample.weights)
    assumed = max(float((shares**2).sum()) * weighted_size(sample) - 1, 0) * 0.25 / (carrying + 1)
    return measured + assumed, _degrees_of_freedom(shares)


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
