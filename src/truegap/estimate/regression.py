"""Hypothesis tests for a regression, which the gate `not-worse` uses.

Clusters, interim analyses, labels, unseen values and multiple comparisons all widen a confidence
interval, to prevent a false claim of "better". None of them should excuse a drop, so the gate has
tests of its own. These need only keep an unchanged system from failing often, and assume only that
its differences are symmetric about zero. Every `alpha` is two-sided.
"""

from dataclasses import replace

import numpy as np

from truegap.core.cases import Pairs
from truegap.estimate.means import Mean
from truegap.estimate.study import Study
from truegap.stats.estimate import t_quantile, z_quantile
from truegap.stats.sample import Floats, Sample, cr2_variance, totals

# With fewer clusters than this, an unchanged system may fail a gate twice as often.
_FEW_CLUSTERS = 10
# Between real versions, the differences within a cluster have a correlation of 0 to 0.1.
_USUAL_CORRELATION = 0.05


def dropped(study: Study, pairs: Pairs, alpha: float, conservative: bool = False) -> bool:
    """Whether the new version is significantly worse, by its interval or by a test of the drop.

    `pairs` are the scored cases or a slice of them. The interval is the conservative one only if
    `conservative` says so, whatever the study's method.
    """
    direction = study.scores.scale.direction
    if study.method.name == "conservative":
        study = replace(study, method=replace(study.method, name="default"))
    gap = study.single_gap(pairs, conservative).at(alpha)
    if gap.side() == -direction:
        return True
    low, high = study.scores.scale.bounds
    strict_alpha = min(alpha, study.method.alpha)
    if study.design.cluster and -gap.estimate * direction > (high - low) / 2:
        # Variation between clusters never excuses the loss of half the scale.
        unclustered = replace(study, design=replace(study.design, cluster=None))
        return dropped(unclustered, pairs.unclustered(), strict_alpha)
    if not isinstance(study.estimator, Mean) or study.design.weights:
        return study.estimator.moved(study, pairs, -direction, alpha)

    def oriented(sample: Sample) -> Sample:
        return sample.with_values(sample.values * direction)

    if pairs.paired:
        gains = oriented(study.differences(pairs))
        return paired_drop(gains, alpha) or fell_in_every_cluster(gains, strict_alpha)
    if pairs.pass_fail and not study.design.cluster:
        # Newcombe's interval is not widened, and is more accurate than t near 0% and 100%.
        return False
    old, new = oriented(study.sample(pairs.old)), oriented(study.sample(pairs.new))
    return _unpaired_drop(old, new, alpha)


def grader_drop_stands(study: Study, pairs: Pairs, alpha: float) -> bool:
    """Whether the grader's scores alone show a drop that people's labels do not contradict.

    The labels contradict it if the corrected interval lies wholly on the better side of the
    grader's estimate. The arguments are those of `dropped`. With no correction, it is False.
    """
    grader = study.estimator.uncorrected(study)
    if grader is None:
        return False
    grader = replace(grader, adjustments=())
    if not dropped(grader, pairs, alpha):
        return False
    corrected = study.single_gap(pairs).at(study.method.alpha)
    return corrected.side(grader.single_gap(pairs).estimate) != study.scores.scale.direction


def overall_level(pairs: Pairs, alpha: float) -> float:
    """The two-sided significance level at which a gate tests the overall gap of `pairs`.

    An unchanged system may fail a gate with probability `alpha`, or twice that with few clusters.
    Slices and guards take `alpha / 2` of that, and this test has the rest, in one tail.
    """
    frame = pairs.new.frame
    few = "cluster" in frame and frame["cluster"].n_unique() < _FEW_CLUSTERS
    return min(3 * alpha, 0.5) if few else alpha


def paired_drop(gains: Sample, alpha: float) -> bool:
    """Whether a mean difference is significantly below zero.

    It must pass the normal approximation to the sign-flip permutation test, which for pass/fail is
    McNemar's test. With clusters, it must also pass a t test with the CR2 variance.

    Args:
        gains: The paired differences, signed so that a rise is an improvement.
        alpha: The two-sided significance level.

    References:
        Bell and McCaffrey (2002), Survey Methodology 28:169.

    >>> paired_drop(Sample.of([-0.02, -0.03, -0.02, -0.06, -0.04]), 0.05)
    True
    """
    if not _sign_flip_test(gains, alpha):
        return False
    if gains.clusters is None:
        return True
    sizes, means = _cluster_sizes_and_means(gains)
    if sizes.max() < 2 * sizes.mean() and sizes.min() > sizes.mean() / 2:
        return _cluster_t_test(means, sizes, alpha)
    # One large cluster leaves t few degrees of freedom, so the clusters are also weighted by their
    # effective sizes. The two tests agree about half of the time, so each has 2/3 of `alpha`.
    effective = sizes / (1 + (sizes - 1) * _USUAL_CORRELATION)
    return any(_cluster_t_test(means, weights, alpha * 2 / 3) for weights in (sizes, effective))


def fell_in_every_cluster(gains: Sample, alpha: float) -> bool:
    """Whether every cluster fell, by more than an intracluster correlation of 0.5 explains.

    With two or three clusters, a t test on them excuses almost any drop. At that correlation the
    variance between clusters equals the variance within them, which many cases estimate. This test
    is our own. The arguments are those of `paired_drop`.
    """
    if gains.clusters is None or not _sign_flip_test(gains, alpha):
        return False
    sizes, means = _cluster_sizes_and_means(gains)
    if (means >= 0).any() or (df := gains.size - len(sizes)) < len(sizes):
        return False
    within = float(gains.counts @ np.square(gains.values - means[gains.clusters])) / df
    variance = within * (sizes @ sizes / gains.size + 1) / gains.size
    return bool(-gains.mean > t_quantile(alpha, df) * variance**0.5)


def _unpaired_drop(old: Sample, new: Sample, alpha: float) -> bool:
    """Student's two-sample t test, with a pooled variance."""
    (old_variance, old_df), (new_variance, new_df) = _mean_variance(old), _mean_variance(new)
    if not (df := old_df + new_df):
        return False
    pooled = (old_variance * old.size * old_df + new_variance * new.size * new_df) / df
    standard_error = (pooled * (1 / old.size + 1 / new.size)) ** 0.5
    return bool(standard_error and old.mean - new.mean > t_quantile(alpha, df) * standard_error)


def _sign_flip_test(gains: Sample, alpha: float) -> bool:
    standard_error = float(gains.weights @ gains.values**2 / gains.size) ** 0.5
    return bool(-gains.mean > z_quantile(alpha) * standard_error)


def _cluster_t_test(means: Floats, weights: Floats, alpha: float) -> bool:
    variance, df = _cr2_of_means(means, weights)
    return bool(-np.average(means, weights=weights) > t_quantile(alpha, df) * variance**0.5)


def _mean_variance(sample: Sample) -> tuple[float, float]:
    independent = sample.variance / sample.size
    if sample.clusters is None:
        return independent, sample.size - 1
    sizes, means = _cluster_sizes_and_means(sample)
    variance, df = _cr2_of_means(means, sizes)
    return max(variance, independent), df


def _cr2_of_means(means: Floats, weights: Floats) -> tuple[float, float]:
    shares = weights / weights.sum()
    return cr2_variance(shares * (means - shares @ means) / (1 - shares), shares)


def _cluster_sizes_and_means(sample: Sample) -> tuple[Floats, Floats]:
    assert sample.clusters is not None
    sizes = totals(sample.clusters, sample.counts)
    return sizes, totals(sample.clusters, sample.counts * sample.values) / sizes
