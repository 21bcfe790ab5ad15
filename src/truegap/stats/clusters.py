"""How many independent cases a clustered or weighted sample is worth."""

import numpy as np

from truegap.stats.sample import Codes, Floats, Sample, totals
from truegap.stats.strata import shifts, variance_of_mean, weighted_size

# Correlations within clusters are taken to lie between 0 and 0.5. This is the middle.
_UNSEEN_CORRELATION = 0.25


def design_effect(sample: Sample, conservative: bool = False) -> tuple[float, float]:
    """How many times clusters multiply the mean's variance, and its degrees of freedom.

    To what is measured it adds a part that is assumed, and our own: where few clusters show
    anything, a bad one may have been missed. Cases over this effect are the effective cases of
    Korn and Graubard (1998).
    """
    effect, df = _measured_effect(sample, conservative)
    if (clusters := sample.clusters) is None:
        return effect, df
    assumed = _assumed_correlation(sample, clusters)
    if conservative:
        # Whole clusters may fail: by the rule of succession, from those that carry the variance.
        moves = _moves(sample, clusters)
        carrying = carriers(moves) if np.abs(moves).max() > _rounding(sample) else 0.0
        assumed = max(assumed, 1 / (carrying + 1))
    shares = totals(clusters, sample.weights)
    neighbours = max(float(shares @ shares) * weighted_size(sample) - 1, 0)
    return effect + neighbours * assumed, df


def _measured_effect(sample: Sample, conservative: bool = False) -> tuple[float, float]:
    """The design effect that the clusters show, at least 1, and its degrees of freedom.

    Both are Bell and McCaffrey's (2002), and need two clusters or more.
    """
    if sample.clusters is None:
        slices = 1 if sample.shares is None else len(sample.shares)
        return 1.0, sample.size - slices if sample.size > slices else max(sample.size - 1, 1)
    moves, shares = _moves(sample, sample.clusters), totals(sample.clusters, sample.weights)
    variance, df = float((1 - shares) @ moves**2), _degrees_of_freedom(shares, 1 - shares)
    if conservative:
        # The jackknife, which a large cluster inflates more.
        variance = max(variance, (1 - 1 / len(moves)) * float(moves @ moves))
        df = min(df, _degrees_of_freedom(shares, np.ones(len(shares))))
    independent = variance_of_mean(sample)
    return (max(1.0, variance / independent) if independent > _rounding(sample) ** 2 else 1.0), df


def _moves(sample: Sample, clusters: Codes) -> Floats:
    """How far the mean falls without each cluster."""
    return totals(clusters, sample.counts * shifts(sample, _together(sample, clusters)))


def _rounding(sample: Sample) -> float:
    return 1e-12 * max(map(abs, sample.extremes))


def _assumed_correlation(sample: Sample, clusters: Codes) -> float:
    """The correlation within clusters to allow for, beyond what was measured.

    It can be measured only on unusual cases, such as failures or changes. Each cluster that holds
    one halves the doubt, and where all clusters do, such cases plainly do not bunch in a few.
    """
    low, high = sample.extremes
    # The median is known to a thousandth of the range.
    unusual = np.abs(sample.values - sample.median) > (high - low) / 1000
    holding = np.minimum(totals(clusters, sample.counts * unusual), 1)
    return min(_UNSEEN_CORRELATION, 0.5 ** float(holding.sum()) * (1 - float(holding.mean())))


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


def _degrees_of_freedom(shares: Floats, factors: Floats) -> float:
    """Satterthwaite's, for the sum of the clusters' squared moves, each times its factor.

    They are one fewer than the clusters if their shares are equal, and fewer still if not.
    """
    if shares.max() > 1 - 1e-6:
        return 1.0
    own = factors * shares / (1 - shares)
    joint = own * shares / (1 - shares)
    return max(float(own.sum() ** 2 / (own @ own + joint.sum() ** 2 - joint @ joint)), 1.0)
