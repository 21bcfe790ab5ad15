"""The form in which cases reach the statistics."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Codes = NDArray[np.intp]

_BINS = 1024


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
        sizes = np.bincount(self.strata, self.counts)
        return np.asarray(self.counts * (self.shares / sizes)[self.strata], dtype=float)

    @cached_property
    def mean(self) -> float:
        if self.strata is None:
            mean = float((self.values * self.counts).sum()) / self.size
        else:
            mean = float((self.values * self.weights).sum())
        return min(max(mean, float(self.values.min())), float(self.values.max()))

    @cached_property
    def variance(self) -> float:
        """The cases' variance about the mean, with Bessel's correction."""
        spread = float(((self.values - self.mean) ** 2 * self.weights).sum())
        return spread * self.size / max(self.size - 1, 1)

    @cached_property
    def histogram(self) -> tuple[Floats, Floats]:
        """At most about a thousand values and their weights, with the same mean.

        Close values merge into their mean, which costs under a millionth of the squared range
        in variance and makes every interval's cost independent of the number of cases.
        """
        low, high = float(self.values.min()), float(self.values.max())
        if len(self.values) <= 16 or low == high:
            return self.values, self.weights
        bins = ((self.values - low) / (high - low) * _BINS + 0.5).astype(np.intp)
        weights = np.bincount(bins, self.weights).astype(float)
        used = weights > 0
        totals = np.bincount(bins, self.weights * self.values)
        return np.clip(totals[used] / weights[used], low, high), weights[used]

    def count(self, value: float) -> int:
        """How many cases have exactly this value."""
        return round(float(self.counts[self.values == value].sum()))

    def only(self, *values: float) -> bool:
        """Whether every case has one of these values."""
        return sum(self.count(value) for value in values) == self.size
