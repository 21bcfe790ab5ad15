"""The form in which cases and their labels reach the statistics."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from truegap.stats.sample import Codes, Floats

Flags = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Signals:
    """What else is known about some cases: `values` has a row for each of `cases`.

    `cases` ascend. They hold every labelled case, and all the others or a random share of them.
    `twins` is equal for labelled cases that are copies of each other.
    """

    cases: Codes
    values: Floats
    twins: Codes | None = None


@dataclass(frozen=True, eq=False)
class Audited:
    """Case `i` is in stratum `strata[i]`, and the grader gave it `scores[i]`.

    A value is a score, or a paired difference. The cases numbered in `labelled` were drawn at
    random within their strata, and people gave them `labels`. `settled` marks the strata whose
    value is known to be 0 without a label. `weights` gives each stratum's share of the mean.
    `paired` says that the values are differences.
    """

    strata: Codes
    scores: Floats
    labelled: Codes
    labels: Floats
    settled: Flags | None = None
    weights: Floats | None = None
    clusters: Codes | None = None
    signals: Signals | None = None
    paired: bool = False

    @cached_property
    def sizes(self) -> Floats:
        """The number of cases in each stratum; it may be 0."""
        known = 0 if self.settled is None else len(self.settled)
        return np.bincount(self.strata, minlength=known).astype(float)

    @cached_property
    def shares(self) -> Floats:
        return self.sizes / len(self.strata) if self.weights is None else self.weights

    @cached_property
    def homes(self) -> Codes:
        """The stratum of each labelled case."""
        return self.strata[self.labelled]

    @cached_property
    def counts(self) -> Floats:
        """The number of labelled cases in each stratum."""
        return np.bincount(self.homes, minlength=len(self.sizes)).astype(float)

    @cached_property
    def open(self) -> Flags:
        """The strata that need labels."""
        return self.sizes > 0 if self.settled is None else (self.sizes > 0) & ~self.settled

    @cached_property
    def unlabelled(self) -> Flags:
        """The strata that need labels, and have none."""
        return np.asarray(self.open & (self.counts == 0) & (self.shares > 0))

    @cached_property
    def guesses(self) -> Floats:
        """The grader's mean in each stratum."""
        totals = np.bincount(self.strata, self.scores, len(self.sizes))
        return np.asarray(totals / np.maximum(self.sizes, 1), dtype=float)

    def means(self, values: Floats) -> Floats:
        """Each stratum's mean of `values`, which has an entry for each labelled case."""
        totals = np.bincount(self.homes, values, len(self.sizes))
        return np.asarray(totals / np.maximum(self.counts, 1), dtype=float)

    def variances(self, values: Floats) -> Floats:
        return self.means((values - self.means(values)[self.homes]) ** 2)
