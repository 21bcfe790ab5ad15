"""The form in which cases reach the statistical methods, and the sampling variance of its mean.

Everything here treats the cases as independent. `clusters.design_effect` adjusts for clusters.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
# Integer codes that number groups from 0.
Codes = NDArray[np.intp]
Flags = NDArray[np.bool_]

_MIN_BINS = 1024
_MAX_TOTAL_BINS = 2**22


@dataclass(frozen=True, eq=False)
class Sample:
    """One value per case (a score, or a paired difference), as a frequency table.

    Attributes:
        values: The value of each entry.
        counts: The number of cases in each entry, so a billion pass/fail cases can be two entries.
        clusters: Each entry's cluster, numbered from 0 with no number unused.
        strata: Each entry's stratum (a slice with a fixed weight), numbered in the same way.
        shares: Each stratum's weight in the mean. They add up to 1.

    >>> sample = Sample.of([1, 0], counts=[45, 5])
    >>> sample.size, sample.mean
    (50, 0.9)
    """

    values: Floats
    counts: Floats
    clusters: Codes | None = None
    strata: Codes | None = None
    shares: Floats | None = None

    @classmethod
    def of(cls, values: object, counts: object = None) -> "Sample":
        """A sample of independent cases, from sequences of `values` and of any `counts`."""
        array = np.asarray(values, dtype=float)
        return cls(array, np.ones(len(array)) if counts is None else np.asarray(counts, float))

    @cached_property
    def size(self) -> int:
        """The number of cases."""
        return round(float(self.counts.sum()))

    @property
    def is_simple(self) -> bool:
        """Whether this is a simple random sample, with no clusters and no strata."""
        return self.clusters is None and self.strata is None

    @cached_property
    def weights(self) -> Floats:
        """Each entry's weight in the mean. They add up to 1."""
        if self.strata is None or self.shares is None:
            return self.counts / self.size
        sizes = totals(self.strata, self.counts)
        return np.asarray(self.counts * (self.shares / sizes)[self.strata], dtype=float)

    @cached_property
    def mean(self) -> float:
        """The weighted mean, which rounding error never takes outside the range of the values."""
        if self.strata is None:
            mean = float((self.values * self.counts).sum()) / self.size
        else:
            mean = float((self.values * self.weights).sum())
        return min(max(mean, self.extremes[0]), self.extremes[1])

    @cached_property
    def variance(self) -> float:
        """The weighted variance of the cases, with Bessel's correction."""
        mean_square = float(((self.values - self.mean) ** 2 * self.weights).sum())
        return mean_square * self.size / max(self.size - 1, 1)

    @cached_property
    def median(self) -> float:
        """The median of `histogram`, which is within a thousandth of the range of the exact one."""
        values, weights = self.histogram
        order = np.argsort(values)
        middle = np.searchsorted(np.cumsum(weights[order]), [0.5 - 1e-9, 0.5 + 1e-9])
        return float(values[order][middle].mean())

    @cached_property
    def extremes(self) -> tuple[float, float]:
        """The smallest and the largest value of any case."""
        observed = self.values[self.counts > 0]
        return float(observed.min()), float(observed.max())

    @cached_property
    def histogram(self) -> tuple[Floats, Floats]:
        """Binned values and their weights, with the same mean and almost the same variance."""
        if len(self.values) <= 16:
            used = self.weights > 0
            return self.values[used], self.weights[used]
        return self.histograms(0)[:2]

    def histograms(self, groups: Codes | int) -> tuple[Floats, Floats, Codes]:
        """Bin the values within each of `groups`. Returns each bin's mean, weight and group.

        Binning loses under a millionth of the squared range in variance, and makes the cost of an
        interval independent of the number of cases. A large sample gets more bins, so that one far
        outlier cannot hide the spread of the rest.
        """
        low, high = self.extremes
        preferred = max(_MIN_BINS, int(4 * self.size**0.5))
        steps = min(preferred, max(_MAX_TOTAL_BINS // (int(np.max(groups)) + 1), 16))
        positions = (np.clip(self.values, low, high) - low) / ((high - low) or 1.0)
        bins = (positions * steps + 0.5).astype(np.intp) + groups * (steps + 1)
        weights = totals(bins, self.weights)
        used = np.flatnonzero(weights)
        sums = totals(bins, self.weights * self.values)
        return np.clip(sums[used] / weights[used], low, high), weights[used], used // (steps + 1)

    def with_values(self, values: Floats) -> "Sample":
        """A sample of other `values` for the same cases, clusters and strata."""
        return replace(self, values=values)

    def count(self, value: float) -> int:
        """The number of cases that have exactly this `value`."""
        return round(float(self.counts[self.values == value].sum()))

    def only(self, *values: float) -> bool:
        """Whether every case has one of these `values`."""
        return sum(self.count(value) for value in values) == self.size


def variance_of_mean(sample: Sample) -> float:
    """The squared standard error of the mean of `sample`, if its cases are independent.

    With strata it is the sum of `share² · variance / cases` over them. A stratum of one case is
    measured against the overall mean.

    References:
        Cochran (1977), Sampling Techniques, chapter 5.

    >>> variance_of_mean(Sample.of([1, 3, 5, 7, 9]))  # 10 / 5
    2.0
    """
    if sample.strata is None:
        return sample.variance / sample.size
    sizes = totals(sample.strata, sample.counts)
    squares = totals(sample.strata, sample.counts * deletion_effects(sample) ** 2)
    return float((squares * np.maximum(sizes - 1, 1) / sizes).sum())


def kish_size(sample: Sample) -> float:
    """Kish's effective size of `sample`: one over the sum of the cases' squared weights.

    References:
        Kish (1965), Survey Sampling.

    >>> counts, strata = np.array([10.0, 40.0]), np.arange(2)
    >>> round(kish_size(Sample(np.zeros(2), counts, None, strata, np.array([0.5, 0.5]))))
    32
    """
    if sample.strata is None or sample.shares is None:
        return sample.size
    return 1 / float((sample.shares**2 / totals(sample.strata, sample.counts)).sum())


def deletion_effects(sample: Sample, deleted: Floats | float = 1.0) -> Floats:
    """How far the mean falls when a case is left out, as in the jackknife.

    Args:
        sample: The cases.
        deleted: For each entry, how many cases of its stratum are left out together. The effects
            of those cases then add up to the effect of leaving them all out.

    Returns:
        The effect of one case of each entry. A stratum that would be left empty is measured
        against the overall mean.

    >>> deletion_effects(Sample.of([1, 2, 6])).tolist()  # 3 minus the means 4, 3.5 and 1.5
    [-1.0, -0.5, 1.5]
    """
    if sample.strata is None or sample.shares is None:
        return (sample.values - sample.mean) / np.maximum(sample.size - deleted, 1)
    sizes = totals(sample.strata, sample.counts)
    means = totals(sample.strata, sample.counts * sample.values) / sizes
    size = sizes[sample.strata]
    emptied = size - deleted < 0.5
    residuals = sample.values - np.where(emptied, sample.mean, means[sample.strata])
    remaining = np.where(emptied, size, size - deleted)
    return np.asarray(sample.shares[sample.strata] * residuals / remaining, dtype=float)


def totals(groups: Codes, terms: Floats, size: int = 0) -> Floats:
    """The sum of `terms` in each of `groups`, padded with zeros to at least `size` groups."""
    return np.asarray(np.bincount(groups, terms, size), dtype=float)
