"""Cluster-robust variance, the design effect, and the effective sample size.

A confidence interval for clustered cases is the interval for independent cases, with its variance
multiplied by the design effect and its critical value taken from Student's t.
"""

import numpy as np

from truegap.stats.sample import (
    Codes,
    Floats,
    Sample,
    deletion_effects,
    kish_size,
    totals,
    variance_of_mean,
)

# Intracluster correlations are assumed to lie between 0 and 0.5. This is the middle.
ASSUMED_CORRELATION = 0.25


def cr2_variance(effects: Floats, shares: Floats) -> tuple[float, float]:
    """Bell and McCaffrey's bias-reduced cluster-robust variance (CR2) of a weighted mean.

    For a mean it is the sum of `(1 - share) · effect²` over the clusters. The degrees of freedom
    are Satterthwaite's: one fewer than the clusters if their shares are equal, and fewer if not.

    Args:
        effects: How far the mean falls when each cluster is left out. Without strata, that is
            `share · (cluster mean - mean) / (1 - share)`. There must be two clusters or more.
        shares: Each cluster's weight in the mean. They add up to 1.

    Returns:
        The variance of the mean, and its degrees of freedom.

    References:
        Bell and McCaffrey (2002), Survey Methodology 28:169.

    Equal clusters with means of 1, 2 and 6 give the t test of those means, with variance 7 / 3:

    >>> [round(x, 4) for x in cr2_variance(np.array([-1, -0.5, 1.5]), np.full(3, 1 / 3))]
    [2.3333, 2.0]
    """
    return float((1 - shares) @ effects**2), _satterthwaite_df(shares, 1 - shares)


def design_effect(sample: Sample, conservative: bool = False) -> tuple[float, float]:
    """The factor by which clustering multiplies the variance of the mean.

    The measured part is the CR2 variance over the variance for independent cases, and at least 1.
    We add an assumed part, `(cluster size - 1) · correlation`, because a sample in which few
    clusters show any variation may have missed a bad one. That addition has no published source.

    Args:
        sample: The cases. With no clusters, the design effect is 1.
        conservative: Use the jackknife variance (CR3) where it is larger, and assume that whole
            clusters may fail.

    Returns:
        The design effect, and the degrees of freedom of the variance.

    References:
        Kish (1965), Survey Sampling. Bell and McCaffrey (2002), Survey Methodology 28:169.

    Ten clusters of ten passes show no variation, so the effect is 1 + 9 · 0.25:

    >>> sample = Sample(np.ones(10), np.full(10, 10.0), clusters=np.arange(10))
    >>> [round(x, 4) for x in design_effect(sample)]
    [3.25, 9.0]
    """
    if (clusters := sample.clusters) is None:
        strata = 1 if sample.shares is None else len(sample.shares)
        return 1.0, sample.size - strata if sample.size > strata else max(sample.size - 1, 1)
    effects, shares = _cluster_deletion_effects(sample, clusters), totals(clusters, sample.weights)
    variance, df = cr2_variance(effects, shares)
    correlation = _assumed_correlation(sample, clusters)
    rounding_error = 1e-12 * max(map(abs, sample.extremes))
    if conservative:
        variance = max(variance, (1 - 1 / len(effects)) * float(effects @ effects))
        df = min(df, _satterthwaite_df(shares, np.ones(len(shares))))
        # Laplace's rule of succession, on the clusters that account for the variance.
        informative = effective_terms(effects) if np.abs(effects).max() > rounding_error else 0.0
        correlation = max(correlation, 1 / (informative + 1))
    independent = variance_of_mean(sample)
    measured = max(1.0, variance / independent) if independent > rounding_error**2 else 1.0
    cluster_size = float(shares @ shares) * kish_size(sample)
    return measured + max(cluster_size - 1, 0) * correlation, df


def effective_cases(sample: Sample, conservative: bool = False) -> tuple[float, float]:
    """The effective sample size: how many independent, unweighted cases are as precise.

    Args:
        sample: The cases, with any clusters and strata.
        conservative: As in `design_effect`.

    Returns:
        The effective sample size, and the degrees of freedom of the variance.

    References:
        Korn and Graubard (1998), Survey Methodology 24:193.

    >>> sample = Sample(np.ones(10), np.full(10, 10.0), clusters=np.arange(10))
    >>> round(effective_cases(sample)[0], 1)  # 100 / 3.25
    30.8
    """
    effect, df = design_effect(sample, conservative)
    cases = kish_size(sample)
    if sample.strata is not None and sample.variance > 0 and (variance := variance_of_mean(sample)):
        # Kish's size is too large if small, heavily weighted strata vary the most.
        cases = min(cases, sample.variance / variance)
    return cases / effect, df


def effective_terms(terms: Floats, counts: Floats | float = 1.0) -> float:
    """Satterthwaite's effective number of terms in a sum of squares: `(Σx²)² / Σx⁴`.

    Args:
        terms: The values that are squared. They must not all be 0.
        counts: How often each occurs.

    Returns:
        From 1, if one term dominates, to the number of terms, if all are of equal size.

    >>> effective_terms(np.array([2.0, -2.0, 2.0, 0.0]))
    3.0
    """
    squares = (terms / np.abs(terms).max()) ** 2
    return float((counts * squares).sum() ** 2 / (counts * squares**2).sum())


def _cluster_deletion_effects(sample: Sample, clusters: Codes) -> Floats:
    cells = clusters
    if sample.strata is not None:
        crossed = clusters * (int(sample.strata.max()) + 1) + sample.strata
        cells = np.unique(crossed, return_inverse=True)[1]
    deleted_together = totals(cells, sample.counts)[cells]
    return totals(clusters, sample.counts * deletion_effects(sample, deleted_together))


def _assumed_correlation(sample: Sample, clusters: Codes) -> float:
    """The intracluster correlation to assume on top of what was measured.

    Only unusual cases, such as failures or changes, can reveal a correlation. Each cluster that
    contains one halves the assumption, and it is 0 if every cluster contains one.
    """
    low, high = sample.extremes
    # The median is known to a thousandth of the range.
    unusual = np.abs(sample.values - sample.median) > (high - low) / 1000
    affected = np.minimum(totals(clusters, sample.counts * unusual), 1)
    return min(ASSUMED_CORRELATION, 0.5 ** float(affected.sum()) * (1 - float(affected.mean())))


def _satterthwaite_df(shares: Floats, factors: Floats) -> float:
    """The degrees of freedom of the sum of `factor · effect²`, if the cases are independent."""
    if shares.max() > 1 - 1e-6:
        return 1.0
    diagonal = factors * shares / (1 - shares)
    cross = diagonal * shares / (1 - shares)
    sum_of_squares = diagonal @ diagonal + cross.sum() ** 2 - cross @ cross
    return max(float(diagonal.sum() ** 2 / sum_of_squares), 1.0)
