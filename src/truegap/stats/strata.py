"""Slices reweighted to a fixed mix: their score interval, and what each case does to the mean."""

from dataclasses import dataclass
from functools import cache
from math import sqrt

import numpy as np

from truegap.stats.estimate import Limits
from truegap.stats.roots import solve
from truegap.stats.sample import Codes, Floats, Sample, totals


@dataclass(frozen=True, eq=False)
class Strata:
    """A histogram for each slice. `weights` add up to 1 within a slice."""

    values: Floats
    weights: Floats
    slices: Codes
    shares: Floats
    sizes: Floats

    @classmethod
    def of(cls, sample: Sample, strata: Codes) -> "Strata":
        # A slice of one case shows no spread, so all such slices are pooled (Cochran 1977).
        lone = totals(strata, sample.counts) < 2
        groups = np.where(lone, np.argmax(lone), np.arange(len(lone)))[strata]
        values, weights, slices = sample.histograms(groups)
        used, slices = np.unique(slices, return_inverse=True)
        shares = totals(slices, weights)
        squares = totals(groups, sample.weights**2 / np.maximum(sample.counts, 1))[used]
        # Each slice spends a case on its own mean; without this, many small slices run narrow.
        sizes = np.maximum(shares**2 / squares - 1, 1.0)
        return cls(values, weights / shares[slices], slices, shares, sizes)

    def limits(self, mean: float, bounds: Limits, quantile: float) -> Limits:
        """Lang's (2008) score interval for the weighted mean of independent slices.

        Any slice may hold unseen values within `bounds`, so a small, heavy slice widens the
        interval even if all its cases agree.
        """
        down = self._reach(self.values - bounds[0], quantile)
        up = self._reach(bounds[1] - self.values, quantile)
        return max(mean - down, bounds[0]), min(mean + up, bounds[1])

    def _reach(self, heights: Floats, quantile: float) -> float:
        """How far the mean of `heights`, which cannot be negative, may fall."""
        means = self._total(self.weights * heights)
        room = float(self.shares @ means)
        if room <= 0 or quantile == 0:
            return 0.0

        strengths = quantile * quantile / self.sizes
        pulls = strengths * self.shares

        @cache
        def allowed(fall: float) -> float:
            fitted = self._fitted(heights, means, pulls / fall)
            return max(float(self.shares @ (means - fitted)), room * 1e-12)

        # The fall that noise alone gives, or that unseen values in one slice do, is a close guess.
        variances = self._total(self.weights * (heights - means[self.slices]) ** 2)
        noise = sqrt(float((pulls * self.shares) @ variances))
        guess = min(max(noise, float((pulls * means / (1 + strengths)).max())), room)
        # `allowed` only falls, so its fixed point lies between the guess and what that allows.
        low, high = sorted((guess, allowed(guess)))
        tolerance = 1e-8 * guess / max(high - low, 1e-8 * guess)
        return solve(lambda fall: fall - allowed(fall), low, high, tolerance)

    def _fitted(self, heights: Floats, means: Floats, slopes: Floats) -> Floats:
        """Each slice's likeliest mean under a pull of `slopes`, by Newton's method from above."""
        fitted = np.minimum(means, (1 - 1e-12) / slopes)
        pulls, enough = slopes[self.slices], 1e-7 * float(means.max())
        for _ in range(50):
            offsets = heights - fitted[self.slices]
            tilts = 1 / (1 + pulls * offsets)
            tilted = self.weights * tilts
            step = self._total(tilted * offsets) * self._total(tilted) / self._total(tilted * tilts)
            fitted = fitted + np.minimum(step, 0)
            if step.min() >= -enough:
                break
        return fitted

    def _total(self, terms: Floats) -> Floats:
        return totals(self.slices, terms)


def shifts(sample: Sample, leaving: Floats | float = 1.0) -> Floats:
    """Each case's part in the fall of the mean when `leaving` cases of its slice go, with it.

    A slice that would be left empty is measured against the overall mean.
    """
    if sample.strata is None or sample.shares is None:
        return (sample.values - sample.mean) / np.maximum(sample.size - leaving, 1)
    sizes = totals(sample.strata, sample.counts)
    means = totals(sample.strata, sample.counts * sample.values) / sizes
    size = sizes[sample.strata]
    emptied = size - leaving < 0.5
    offsets = sample.values - np.where(emptied, sample.mean, means[sample.strata])
    remaining = np.where(emptied, size, size - leaving)
    return np.asarray(sample.shares[sample.strata] * offsets / remaining, dtype=float)


def variance_of_mean(sample: Sample) -> float:
    """The squared standard error, were the cases independent."""
    if sample.strata is None:
        return sample.variance / sample.size
    sizes = totals(sample.strata, sample.counts)
    squares = totals(sample.strata, sample.counts * shifts(sample) ** 2)
    return float((squares * np.maximum(sizes - 1, 1) / sizes).sum())


def weighted_size(sample: Sample) -> float:
    """How many cases of equal weight the sample is worth, by its weights alone (Kish 1965)."""
    if sample.strata is None or sample.shares is None:
        return sample.size
    return 1 / float((sample.shares**2 / totals(sample.strata, sample.counts)).sum())
