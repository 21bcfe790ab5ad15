"""Whether a drop in a mean is more than luck, with no allowance for what the cases do not show.

An interval must cover any true gap, so it allows for collapses and clusters that were not met. A
gate asks less: only that an unchanged system seldom fails. Such a system's changes are as likely
to go up as down, and that is all that these tests assume.
"""

from dataclasses import replace

import numpy as np

from truegap.stats.clusters import design_effect
from truegap.stats.estimate import t_quantile, z_quantile
from truegap.stats.sample import Sample, totals


def paired_drop(gains: Sample, alpha: float) -> bool:
    """Whether the mean of `gains` is below zero, at the two-sided level `alpha`.

    Independent cases get the normal form of Fisher's test by changes of sign, which for pass/fail
    is McNemar's (1947). Clusters get Bell and McCaffrey's (2002) t.

    >>> paired_drop(Sample.of([-0.02, -0.03, -0.02, -0.06, -0.04]), 0.05)
    True
    """
    if gains.mean >= 0:
        return False
    spread = float(gains.weights @ gains.values**2 / gains.size) ** 0.5
    if -gains.mean <= z_quantile(alpha) * spread:
        return False
    if gains.clusters is None:
        return True
    variance, df = _variance(gains)
    return bool(-gains.mean > t_quantile(alpha, df) * variance**0.5)


def fell_in_every_cluster(gains: Sample, alpha: float) -> bool:
    """Whether every cluster fell, by more than a correlation of 0.5 within clusters explains.

    Two or three clusters say so little of their own spread that t excuses almost any drop. At that
    correlation, clusters differ as much as the cases within them do, and those are many.
    """
    if gains.clusters is None:
        return False
    shares = totals(gains.clusters, gains.weights)
    means = totals(gains.clusters, gains.weights * gains.values) / shares
    if (means >= 0).any() or gains.size < 2 * len(shares):
        return False
    df = gains.size - len(shares)
    within = float(gains.counts @ np.square(gains.values - means[gains.clusters])) / df
    variance = within * (float(shares @ shares) + 1 / gains.size)
    independent = paired_drop(replace(gains, clusters=None), alpha)
    return independent and bool(-gains.mean > t_quantile(alpha, df) * variance**0.5)


def unpaired_drop(old: Sample, new: Sample, alpha: float) -> bool:
    """Whether the mean of `new` is below that of `old`, by Student's t with a pooled spread."""
    (before, old_df), (after, new_df) = _variance(old), _variance(new)
    spread = (before * old.size * old_df + after * new.size * new_df) / (old_df + new_df)
    error = (spread * (1 / old.size + 1 / new.size)) ** 0.5
    return bool(error and old.mean - new.mean > t_quantile(alpha, old_df + new_df) * error)


def _variance(sample: Sample) -> tuple[float, float]:
    effect, df = design_effect(sample, True)
    return effect * sample.variance / sample.size, df
