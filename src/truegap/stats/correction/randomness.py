"""Whether the labelled cases could be a random draw within their strata."""

import numpy as np
from scipy.special import bdtrc, chdtrc, gammaln

from truegap.stats.sample import Codes, Floats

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
