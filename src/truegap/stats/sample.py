"""The form in which cases reach the statistics."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Codes = NDArray[np.intp]

_BINS = 1024
_MOST_BINS = 2**22


def totals(groups: Codes, terms: Floats) -> Floats:
    """The sum of `terms` in each group."""
    return np.asarray(np.bincount(groups, terms), dtype=float)


@dataclass(frozen=True, eq=False)
class Sample:
    """One value per case (a score, or a paired difference), with like cases counted together.

    `counts[i]` cases have `values[i]`, so a billion pass/fail cases can be two entries.
    `clusters[i]` and `strata[i]` number their cluster and slice from 0, with no number unused.
    `shares[s]` is the weight of slice `s` in the mean; the shares add up to 1.
    """

    values: Floats
    counts: Floats
    clusters: Codes | None = None
    strata: Codes | None = None
    shares: Floats | None = None

    @classmethod
    def of(cls, values: object, counts: object = None) -> "Sample":
        """A sample of independent cases, from plain sequences."""
        array = np.asarray(values, dtype=float)
        return cls(array, np.ones(len(array)) if counts is None else np.asarray(counts, float))

    @cached_property
    def size(self) -> int:
        return round(float(self.counts.sum()))

    @property
    def is_simple(self) -> bool:
        """Whether the cases are independent and weigh the same."""
        return self.clusters is None and self.strata is None

    @cached_property
    def weights(self) -> Floats:
        """Each entry's share of the mean."""
        if self.strata is None or self.shares is None:
            return self.counts / self.size
        sizes = totals(self.strata, self.counts)
        return np.asarray(self.counts * (self.shares / sizes)[self.strata], dtype=float)

    @cached_property
    def mean(self) -> float:
        if self.strata is None:
            mean = float((self.values * self.counts).sum()) / self.size
        else:
            mean = float((self.values * self.weights).sum())
        return min(max(mean, self.extremes[0]), self.extremes[1])

    @cached_property
    def variance(self) -> float:
        """The cases' variance about the mean, with Bessel's correction."""
        spread = float(((self.values - self.mean) ** 2 * self.weights).sum())
        return spread * self.size / max(self.size - 1, 1)

    @cached_property
    def median(self) -> float:
        """The middle of the histogram, so within a thousandth of the range of the exact one."""
        values, weights = self.histogram
        order = np.argsort(values)
        middle = np.searchsorted(np.cumsum(weights[order]), [0.5 - 1e-9, 0.5 + 1e-9])
        return float(values[order][middle].mean())

    @cached_property
    def extremes(self) -> tuple[float, float]:
        """The smallest and largest value that a case has."""
        seen = self.values[self.counts > 0]
        return float(seen.min()), float(seen.max())

    @cached_property
    def histogram(self) -> tuple[Floats, Floats]:
        """A few values and their weights, with the same mean and almost the same variance."""
        if len(self.values) <= 16:
            used = self.weights > 0
            return self.values[used], self.weights[used]
        return self.histograms(0)[:2]

    def histograms(self, groups: Codes | int) -> tuple[Floats, Floats, Codes]:
        """The histogram of each group of entries: values, weights, and the group of each.

        Close values merge into their mean, which costs under a millionth of the squared range
        in variance and frees an interval's cost from the number of cases. A large sample gets
        more bins, so that one far outlier cannot hide the spread of the rest.
        """
        low, high = self.extremes
        wanted = max(_BINS, int(4 * self.size**0.5))
        steps = min(wanted, max(_MOST_BINS // (int(np.max(groups)) + 1), 16))
        places = (np.clip(self.values, low, high) - low) / ((high - low) or 1.0)
        bins = (places * steps + 0.5).astype(np.intp) + groups * (steps + 1)
        weights = totals(bins, self.weights)
        used = np.flatnonzero(weights)
        sums = totals(bins, self.weights * self.values)
        return np.clip(sums[used] / weights[used], low, high), weights[used], used // (steps + 1)

    def with_values(self, values: Floats) -> "Sample":
        """Other values for the same cases, clusters and slices."""
        return replace(self, values=values)

    def count(self, value: float) -> int:
        """How many cases have exactly this value."""
        return round(float(self.counts[self.values == value].sum()))

    def only(self, *values: float) -> bool:
        """Whether every case has one of these values."""
        return sum(self.count(value) for value in values) == self.size
