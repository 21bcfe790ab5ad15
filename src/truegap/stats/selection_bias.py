"""Tests of whether the labelled cases could be a stratified random sample.

They notice only obvious departures, such as labelling the first hundred rows, because a false alarm
stops the user's analysis.
"""

import numpy as np
from scipy.special import bdtrc, chdtrc, gammaln

from truegap.stats.sample import Codes, Floats

# The significance level at which a sample is rejected as not random, and its critical value.
_ALPHA = 1e-6
CRITICAL_Z = 4.9
# Labels whose spread over the strata has a p-value above this count as a simple random sample.
SIMPLE_SAMPLE_ALPHA = 0.01


def is_bunched(positions: Codes, strata: Codes, labelled: Codes) -> bool:
    """A scan test of whether the labelled cases sit together in the file.

    It takes the shortest run of rows that holds 90% of the labels. The binomial tail probability of
    so many labels in that run gets a Bonferroni correction for the runs that were scanned. A run
    with no unlabelled row is tested exactly, as one of all the equally likely samples. This *scan
    test* is our own.

    Args:
        positions: Each case's row in the file.
        strata: Each case's stratum.
        labelled: The numbers of the labelled cases.

    Returns:
        True if a random sample would hardly ever be so bunched.

    >>> cases = np.arange(1000)
    >>> is_bunched(cases, cases % 2, cases[:50]), is_bunched(cases, cases % 2, cases[::20])
    (True, False)
    """
    rows = np.sort(positions[labelled])
    # A few stragglers do not make the rest random.
    most = len(rows) - len(rows) // 10
    if most < 2:
        return False
    sizes = np.bincount(strata)
    if np.count_nonzero((positions >= rows[0]) & (positions <= rows[-1])) == len(rows):
        counts = np.bincount(strata[labelled], minlength=len(sizes))
        log_samples = (gammaln(sizes + 1) - gammaln(counts + 1) - gammaln(sizes - counts + 1)).sum()
        at_an_end = rows[0] == positions.min() or rows[-1] == positions.max()
        return bool(-log_samples < np.log(100 * _ALPHA if at_an_end else _ALPHA / len(positions)))
    start = int(np.argmin(rows[most - 1 :] - rows[: len(rows) - most + 1]))
    inside = (positions >= rows[start]) & (positions <= rows[start + most - 1])
    run_length = int(inside.sum())
    if run_length > len(positions) / 3 and most < 0.9 * run_length:
        return False
    # The chance is taken within strata, as a file sorted by verdict bunches even random labels.
    chance = float((np.bincount(strata, inside) / np.maximum(sizes, 1))[strata[labelled]].mean())
    return bool(bdtrc(most - 1, len(rows), chance) * len(rows) < _ALPHA)


def imbalance(values: Floats, strata: Codes, labelled: Codes) -> float:
    """The z statistic of a covariate's total over the labelled cases, against their strata's means.

    The variance is that of stratified sampling without replacement. So that the normal
    approximation holds far into the tail, our *winsorised balance test* clips the values at two
    standard deviations and applies a continuity correction.

    Args:
        values: The covariate for each case, such as the answer's length.
        strata: Each case's stratum.
        labelled: The numbers of the labelled cases.

    Returns:
        How many standard errors the labelled cases lie above their strata; 0 if nothing varies.

    References:
        Cochran (1977), Sampling Techniques, chapter 5.

    All 50 labels fall on the 50 ones among 100 cases, so z is (25 - 0.5) / sqrt(25 * 25 / 99):

    >>> round(imbalance(np.repeat([1.0, 0.0], 50), np.zeros(100, int), np.arange(50)), 2)
    9.75
    """
    sizes = np.maximum(np.bincount(strata), 1)
    if not (deviation := values.std()):
        return 0.0
    winsorised = np.clip((values - values.mean()) / deviation, -2, 2)
    centred = winsorised - (np.bincount(strata, winsorised) / sizes)[strata]
    counts = np.bincount(strata[labelled], minlength=len(sizes))
    variances = np.bincount(strata, centred**2) / np.maximum(sizes - 1, 1)
    variance = float((counts * (1 - counts / sizes)) @ variances)
    total = float(centred[labelled].sum())
    excess = max(abs(total) - np.ptp(winsorised) / 2, 0.0)
    return float(np.sign(total) * excess / variance**0.5) if variance > 1e-12 else 0.0


def evenness(groups: Codes, strata: Codes, labelled: Codes) -> float:
    """Pearson's chi-squared test that labels fall on groups as their strata's rates predict.

    Our *variance floor* raises each group's variance to at least 1, because groups that expect
    almost no label would otherwise make the test reject far too often.

    Args:
        groups: Each case's group, such as its topic.
        strata: Each case's stratum.
        labelled: The numbers of the labelled cases.

    Returns:
        The p-value, which is small if some groups were favoured.

    Two groups of 50 get 15 and 5 labels, so the statistic is 2 * 25 / 8, on one degree of freedom:

    >>> round(evenness(np.repeat([0, 1], 50), np.zeros(100, int), np.arange(35, 55)), 4)
    0.0124
    """
    sizes = np.bincount(strata)
    rates = (np.bincount(strata[labelled], minlength=len(sizes)) / np.maximum(sizes, 1))[strata]
    variances = np.bincount(groups, rates * (1 - rates))
    excess = np.bincount(groups[labelled], minlength=len(variances)) - np.bincount(groups, rates)
    used = variances > 0
    statistic = float((excess[used] ** 2 / np.maximum(variances[used], 1)).sum())
    return float(chdtrc(used.sum() - 1, statistic)) if used.sum() > 1 else 1.0
