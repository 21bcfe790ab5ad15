"""Lang's score confidence interval for the mean of bounded values, with clusters and strata.

The values are treated as multinomial, with categories anywhere within the bounds, including ones
that the sample does not contain. The interval holds each mean that Pearson's chi-squared test does
not reject, so its width is never zero, even if all cases agree. With the normal critical value it
is Wilson's interval on 0/1 values, and Tango's on -1/0/+1 values.
"""

from dataclasses import dataclass
from functools import cache
from math import sqrt

import numpy as np

from truegap.stats.clusters import design_effect
from truegap.stats.estimate import Fit, Limits, t_quantile
from truegap.stats.roots import solve
from truegap.stats.sample import Codes, Floats, Sample, totals


def fit_bounded_mean(sample: Sample, bounds: Limits, conservative: bool = False) -> Fit:
    """Lang's score interval for a mean, adjusted for the sample's clusters and strata.

    We depart from Lang in taking the critical value from Student's t, since the variance is
    estimated, and in multiplying it by the square root of the design effect.

    Args:
        sample: The cases.
        bounds: The lowest and the highest value that any case could have. Both are finite.
        conservative: As in `design_effect`.

    Returns:
        The fit of the mean.

    References:
        Lang (2008), Statistics in Medicine 27:5975.

    Fifty zeros leave room for a share t² / (50 + t²) of ones, with t = 2.0096:

    >>> [round(x, 4) for x in fit_bounded_mean(Sample.of([0], [50]), (0, 1)).limits(0.05)]
    [0, 0.0747]
    """
    effect, df = design_effect(sample, conservative)
    strata = None if sample.strata is None else _StratumHistograms.of(sample, sample.strata)

    def limits(alpha: float) -> Limits:
        critical = t_quantile(alpha, df) * effect**0.5
        if strata is None:
            return score_limits(sample, bounds, critical)
        return strata.limits(sample.mean, bounds, critical)

    method = "multinomial" if sample.clusters is None else "clustered"
    if strata is not None:
        method = "weighted" if sample.clusters is None else "weighted-clustered"
    return Fit(sample.mean, f"{method}-score{'-conservative' if conservative else ''}", limits)


def score_limits(sample: Sample, bounds: Limits, critical: float) -> Limits:
    """Lang's score interval as published, for a simple random sample.

    Args:
        sample: The cases.
        bounds: The lowest and the highest value that any case could have.
        critical: The critical value, such as 1.96.

    Returns:
        The confidence limits of the mean.

    References:
        Lang (2008), Statistics in Medicine 27:5975.

    >>> [round(x, 4) for x in score_limits(Sample.of([1, 0], [45, 5]), (0, 1), 1.96)]  # Wilson's
    [0.7864, 0.9565]
    """
    values, weights = sample.histogram
    threshold = critical * critical / sample.size
    return (
        _lower_limit(values, weights, sample.mean, bounds[0], threshold),
        -_lower_limit(-values, weights, -sample.mean, -bounds[1], threshold),
    )


def _lower_limit(
    values: Floats, weights: Floats, mean: float, floor: float, threshold: float
) -> float:
    """The mean at which Pearson's statistic, per case, reaches `threshold`."""
    if mean <= floor:
        return floor
    # The limit if the constrained maximum-likelihood distribution puts weight on an unseen floor.
    with_unseen_floor = floor + (mean - floor) / (1 + threshold)

    def constraint(candidate: float) -> float:
        residuals = values - candidate
        multiplier = threshold / (mean - candidate)
        return -float((weights * residuals / (1 + multiplier * residuals)).sum())

    highest = with_unseen_floor - (with_unseen_floor - floor) * 1e-12
    return solve(constraint, floor, highest) if floor < highest < mean else highest


@dataclass(frozen=True, eq=False)
class _StratumHistograms:
    """A histogram for each stratum, for Lang's interval on a weighted sum of their means.

    Any stratum may have unseen values within the bounds, so a small stratum with a large weight
    widens the interval even if all its cases agree.

    Attributes:
        values: Each bin's value.
        weights: Each bin's weight, adding up to 1 within a stratum.
        strata: Each bin's stratum.
        shares: Each stratum's weight in the mean.
        sizes: Each stratum's effective number of cases.
    """

    values: Floats
    weights: Floats
    strata: Codes
    shares: Floats
    sizes: Floats

    @classmethod
    def of(cls, sample: Sample, strata: Codes) -> "_StratumHistograms":
        # A stratum of one case has no variance, so all such are collapsed (Cochran 1977).
        singleton = totals(strata, sample.counts) < 2
        groups = np.where(singleton, np.argmax(singleton), np.arange(len(singleton)))[strata]
        values, weights, bin_groups = sample.histograms(groups)
        used, bin_strata = np.unique(bin_groups, return_inverse=True)
        shares = totals(bin_strata, weights)
        squares = totals(groups, sample.weights**2 / np.maximum(sample.counts, 1))[used]
        # A stratum of n cases counts as n - 1, as in Bessel's correction. Without this departure
        # from Lang, many small strata give too narrow an interval.
        sizes = np.maximum(shares**2 / squares - 1, 1.0)
        return cls(values, weights / shares[bin_strata], bin_strata, shares, sizes)

    def limits(self, mean: float, bounds: Limits, critical: float) -> Limits:
        below = self._lower_margin(self.values - bounds[0], critical)
        above = self._lower_margin(bounds[1] - self.values, critical)
        return max(mean - below, bounds[0]), min(mean + above, bounds[1])

    def _lower_margin(self, heights: Floats, critical: float) -> float:
        """The distance from the mean of non-negative `heights` down to its lower limit."""
        means = self._sum(self.weights * heights)
        overall = float(self.shares @ means)
        if overall <= 0 or critical == 0:
            return 0.0

        thresholds = critical * critical / self.sizes
        weighted = thresholds * self.shares

        @cache
        def implied(margin: float) -> float:
            fitted = self._constrained_means(heights, means, weighted / margin)
            return max(float(self.shares @ (means - fitted)), overall * 1e-12)

        # Wald's margin, or the margin from unseen values in one stratum, is a close first guess.
        variances = self._sum(self.weights * (heights - means[self.strata]) ** 2)
        wald = sqrt(float((weighted * self.shares) @ variances))
        guess = min(max(wald, float((weighted * means / (1 + thresholds)).max())), overall)
        # The margin is the fixed point of `implied`, which decreases, so these two bracket it.
        low, high = sorted((guess, implied(guess)))
        tolerance = 1e-8 * guess / max(high - low, 1e-8 * guess)
        return solve(lambda margin: margin - implied(margin), low, high, tolerance)

    def _constrained_means(self, heights: Floats, means: Floats, multipliers: Floats) -> Floats:
        """Each stratum's maximum-likelihood mean under its Lagrange multiplier, by Newton."""
        fitted = np.minimum(means, (1 - 1e-12) / multipliers)
        bin_multipliers, tolerance = multipliers[self.strata], 1e-7 * float(means.max())
        for _ in range(50):
            residuals = heights - fitted[self.strata]
            tilts = 1 / (1 + bin_multipliers * residuals)
            tilted = self.weights * tilts
            step = self._sum(tilted * residuals) * self._sum(tilted) / self._sum(tilted * tilts)
            fitted = fitted + np.minimum(step, 0)
            if step.min() >= -tolerance:
                break
        return fitted

    def _sum(self, terms: Floats) -> Floats:
        return totals(self.strata, terms)
