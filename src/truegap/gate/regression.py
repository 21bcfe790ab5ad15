"""Whether a new version has regressed, as `not-worse` asks.

Clusters, looks, labels, unseen collapses and variants tried all widen an interval, to prevent a
false claim of "better". None of them may excuse a drop, so a gate has a test of its own.
"""

from dataclasses import replace

import numpy as np

from truegap.core.cases import Pairs
from truegap.estimate.correction import Corrected
from truegap.estimate.means import Mean
from truegap.estimate.study import Study
from truegap.stats.estimate import t_quantile, z_quantile
from truegap.stats.sample import Floats, Sample, totals

# MERGED: Whether a drop in a mean is more than luck, with no allowance for what the cases do not
# show.  An interval must cover any true gap, so it allows for collapses and clusters that were
# not met. A gate asks less: only that an unchanged system seldom fails. Such a system's changes
# are as likely to go up as down, and that is all that these tests assume. Each `alpha` is two-
# sided.


# Between real versions, changes within a cluster have a correlation of 0 to 0.1.
_USUAL_CORRELATION = 0.05


def paired_drop(gains: Sample, alpha: float) -> bool:
    """Whether the mean of `gains` is below zero.

    The cases must show it by the normal form of the test by changes of sign, which for pass/fail
    is McNemar's. Any clusters must show it too, by Bell and McCaffrey's (2002) t.

    >>> paired_drop(Sample.of([-0.02, -0.03, -0.02, -0.06, -0.04]), 0.05)
    True
    """
    if not _cases_fell(gains, alpha):
        return False
    if gains.clusters is None:
        return True
    sizes, means = _clusters(gains)
    if sizes.max() < 2 * sizes.mean() and sizes.min() > sizes.mean() / 2:
        return _below_zero(means, sizes, alpha)
    # One large cluster leaves t few degrees of freedom, so the clusters are also weighed by what
    # each tells. The two tests agree about half of the time, so each has two thirds of `alpha`.
    told = sizes / (1 + (sizes - 1) * _USUAL_CORRELATION)
    return any(_below_zero(means, weights, alpha * 2 / 3) for weights in (sizes, told))


def fell_in_every_cluster(gains: Sample, alpha: float) -> bool:
    """Whether every cluster fell, by more than a correlation of 0.5 within clusters explains.

    Two or three clusters say so little of their own spread that t excuses almost any drop. At that
    correlation, clusters differ as much as the cases within them do, and those are many.
    """
    if gains.clusters is None or not _cases_fell(gains, alpha):
        return False
    sizes, means = _clusters(gains)
    if (means >= 0).any() or (df := gains.size - len(sizes)) < len(sizes):
        return False
    within = float(gains.counts @ np.square(gains.values - means[gains.clusters])) / df
    variance = within * (sizes @ sizes / gains.size + 1) / gains.size
    return bool(-gains.mean > t_quantile(alpha, df) * variance**0.5)


def unpaired_drop(old: Sample, new: Sample, alpha: float) -> bool:
    """Whether the mean of `new` is below that of `old`, by Student's t with a pooled spread."""
    (before, old_df), (after, new_df) = _variance(old), _variance(new)
    if not (df := old_df + new_df):
        return False
    spread = (before * old.size * old_df + after * new.size * new_df) / df
    error = (spread * (1 / old.size + 1 / new.size)) ** 0.5
    return bool(error and old.mean - new.mean > t_quantile(alpha, df) * error)


def _cases_fell(gains: Sample, alpha: float) -> bool:
    error = float(gains.weights @ gains.values**2 / gains.size) ** 0.5
    return bool(-gains.mean > z_quantile(alpha) * error)


def _clusters(sample: Sample) -> tuple[Floats, Floats]:
    """Each cluster's size and mean."""
    assert sample.clusters is not None
    sizes = totals(sample.clusters, sample.counts)
    return sizes, totals(sample.clusters, sample.counts * sample.values) / sizes


def _below_zero(means: Floats, weights: Floats, alpha: float) -> bool:
    variance, df = _cluster_variance(means, weights)
    return bool(-np.average(means, weights=weights) > t_quantile(alpha, df) * variance**0.5)


def _cluster_variance(means: Floats, weights: Floats) -> tuple[float, float]:
    """The variance of a weighted mean of clusters, and Satterthwaite's degrees of freedom."""
    shares = weights / weights.sum()
    joint = shares**2 / (1 - shares)
    df = 1 / float(shares @ shares + joint.sum() ** 2 - joint @ joint)
    return float(joint @ (means - shares @ means) ** 2), max(df, 1.0)


def _variance(sample: Sample) -> tuple[float, float]:
    independent = sample.variance / sample.size
    if sample.clusters is None:
        return independent, sample.size - 1
    sizes, means = _clusters(sample)
    variance, df = _cluster_variance(means, sizes)
    return max(variance, independent), df


# MERGED: Whether a new version has regressed, as `not-worse` asks.  Clusters, looks, labels,
# unseen collapses and variants tried all widen an interval, to prevent a false claim of "better".
# None of them may excuse a drop, so a gate has a test of its own.


# With fewer clusters than this, an unchanged system may fail a gate twice as often.
FEW_CLUSTERS = 10


def overall_level(pairs: Pairs, alpha: float) -> float:
    """The two-sided level at which a gate tests the overall gap.

    An unchanged system may fail with a chance of `alpha`, or twice that with few clusters. Slices
    and guards keep half of `alpha`, and this test has the rest.
    """
    frame = pairs.new.frame
    few = "cluster" in frame and frame["cluster"].n_unique() < FEW_CLUSTERS
    return min(3 * alpha, 0.5) if few else alpha


def dropped(study: Study, pairs: Pairs, alpha: float, conservative: bool = False) -> bool:
    """Whether these scored cases fell by more than luck explains, at the two-sided `alpha`."""
    direction = study.scores.scale.direction
    if study.method.name == "conservative":
        study = replace(study, method=replace(study.method, name="default"))
    gap = study.single_gap(pairs, conservative).at(alpha)
    if gap.side() == -direction:
        return True
    low, high = study.scores.scale.bounds
    if study.design.cluster and -gap.estimate * direction > (high - low) / 2:
        # No cluster's luck excuses losing half of the scale, whatever the statistic.
        apart = replace(study, design=replace(study.design, cluster=None))
        return dropped(apart, pairs.unclustered(), min(alpha, study.method.alpha))
    if not isinstance(study.estimator, Mean) or study.corrected or study.design.weights:
        return study.estimator.moved(study, pairs, -direction, alpha)

    def gains(sample: Sample) -> Sample:
        return sample.with_values(sample.values * direction)

    if pairs.paired:
        changes = gains(study.differences(pairs))
        strict = min(alpha, study.method.alpha)
        return paired_drop(changes, alpha) or fell_in_every_cluster(changes, strict)
    if pairs.pass_fail and not study.design.cluster:
        # Newcombe's interval makes no allowance, and holds better than t near 0% and 100%.
        return False
    return unpaired_drop(gains(study.sample(pairs.old)), gains(study.sample(pairs.new)), alpha)


def grader_drop_stands(study: Study, pairs: Pairs, alpha: float) -> bool:
    """Whether the grader alone proves a drop, which people's labels do not show to be too large."""
    if not isinstance(study.estimator, Corrected):
        return False
    grader = replace(study.estimator.grader(study), allowances=())
    if not dropped(grader, pairs, alpha):
        return False
    corrected = study.single_gap(pairs).at(study.method.alpha)
    return corrected.side(grader.single_gap(pairs).estimate) != study.scores.scale.direction
