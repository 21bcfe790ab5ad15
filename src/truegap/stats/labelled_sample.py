"""The form in which cases and their labels reach the statistics."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtrc, chdtrc, gammaln

from truegap.stats.sample import Codes, Floats

# MERGED: The form in which cases and their labels reach the statistics.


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


# MERGED: Whether the labelled cases could be a random draw within their strata.


# A draw is called not random only on evidence that a random one gives once in a million.
_PLAINLY = 1e-6
PLAINLY_Z = 4.9


def bunched(places: Codes, strata: Codes, labelled: Codes) -> bool:
    """Whether the labelled cases sit together in the file, where case `i` is at `places[i]`.

    >>> cases = np.arange(1000)
    >>> bunched(cases, cases % 2, cases[:50]), bunched(cases, cases % 2, cases[::20])
    (True, False)
    """
    spots = np.sort(places[labelled])
    # A few stragglers do not make the rest random.
    most = len(spots) - len(spots) // 10
    if most < 2:
        return False
    sizes = np.bincount(strata)
    if np.count_nonzero((places >= spots[0]) & (places <= spots[-1])) == len(spots):
        # A run with no gap is one draw among all those of its size, however many are labelled.
        counts = np.bincount(strata[labelled], minlength=len(sizes))
        draws = (gammaln(sizes + 1) - gammaln(counts + 1) - gammaln(sizes - counts + 1)).sum()
        at_an_end = spots[0] == places.min() or spots[-1] == places.max()
        return bool(-draws < np.log(100 * _PLAINLY if at_an_end else _PLAINLY / len(places)))
    start = int(np.argmin(spots[most - 1 :] - spots[: len(spots) - most + 1]))
    inside = (places >= spots[start]) & (places <= spots[start + most - 1])
    held = int(inside.sum())
    if held > len(places) / 3 and most < 0.9 * held:
        return False
    # A file sorted by verdict bunches a stratum's labels without any fault.
    chance = float((np.bincount(strata, inside) / np.maximum(sizes, 1))[strata[labelled]].mean())
    return bool(bdtrc(most - 1, len(spots), chance) * len(spots) < _PLAINLY)


def imbalance(values: Floats, strata: Codes, labelled: Codes) -> float:
    """How many standard errors the labelled cases' `values` lie above those of their strata."""
    sizes = np.maximum(np.bincount(strata), 1)
    if not (spread := values.std()):
        return 0.0
    # Clipping keeps a rare, far value from looking like a pattern.
    tamed = np.clip((values - values.mean()) / spread, -2, 2)
    offsets = tamed - (np.bincount(strata, tamed) / sizes)[strata]
    counts = np.bincount(strata[labelled], minlength=len(sizes))
    variances = np.bincount(strata, offsets**2) / np.maximum(sizes - 1, 1)
    variance = float((counts * (1 - counts / sizes)) @ variances)
    # The continuity correction does the same for values that are nearly all equal.
    total = float(offsets[labelled].sum())
    beyond = max(abs(total) - np.ptp(tamed) / 2, 0.0)
    return float(np.sign(total) * beyond / variance**0.5) if variance > 1e-12 else 0.0


def evenness(groups: Codes, strata: Codes, labelled: Codes) -> float:
    """The p-value of Pearson's test that labels fall on `groups` as their strata would have it."""
    sizes = np.bincount(strata)
    rates = (np.bincount(strata[labelled], minlength=len(sizes)) / np.maximum(sizes, 1))[strata]
    variances = np.bincount(groups, rates * (1 - rates))
    excess = np.bincount(groups[labelled], minlength=len(variances)) - np.bincount(groups, rates)
    # Groups that expect almost no label would make the test far too ready.
    used = variances > 0
    statistic = float((excess[used] ** 2 / np.maximum(variances[used], 1)).sum())
    return float(chdtrc(used.sum() - 1, statistic)) if used.sum() > 1 else 1.0
