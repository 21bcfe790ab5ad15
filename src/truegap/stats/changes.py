"""Where a series of scores changed its level, and how strict a test of that must be.

A lasting change is looked for by setting each recent stretch of periods against those before it
(the change-point model of Hawkins, Qiu and Kang 2003).
"""

from functools import cache

import numpy as np
from scipy.special import log_ndtr, ndtr

from truegap.stats.estimate import z_quantile
from truegap.stats.sample import Codes, Floats

# The chance of a false alarm is held over this many readings in a row.
READINGS = 30
# Longer stretches hardly move between readings, so they add almost no chances of an alarm.
_LONGEST = 128
_HISTORIES = 20_000


def stretch_lengths(periods: int) -> Codes:
    """The recent stretches that are tried. Past a dozen periods, one more makes little difference.

    >>> stretch_lengths(20).tolist()
    [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 15, 16, 18, 19]
    """
    lengths = {*range(1, 13), *(round(12 * 1.1**step) for step in range(80))}
    return np.array(sorted(length for length in lengths if length < periods), np.intp)


def _weight(recent: Codes | int, earlier: Codes | int) -> Floats:
    """A split's share of the chance of an alarm.

    A short stretch is new at every reading, and a long one is not, so this gives stretches of every
    length about the same chance of ever raising one.
    """
    return np.asarray(recent * earlier / (recent + earlier), dtype=float)


@cache
def _flat_histories(periods: int) -> Floats:
    """In simulated flat series, the least weighted p-value at any of the last `READINGS`."""
    steps = np.random.default_rng(0).standard_normal((periods, _HISTORIES), np.float32)
    sums = np.vstack([np.zeros(_HISTORIES, np.float32), steps.cumsum(axis=0)])
    least = np.full(_HISTORIES, np.inf)
    for now in range(max(periods - READINGS + 1, 2), periods + 1):
        recent = stretch_lengths(now)
        weights, before = _weight(recent, now - recent)[:, None], sums[now - recent]
        gaps = (sums[now] - before) / recent[:, None] - before / (now - recent)[:, None]
        z = gaps * np.sqrt(weights)
        # Only a large drop can be the least of a history that raises an alarm.
        split, history = np.nonzero(z < -2)
        np.minimum.at(least, history, ndtr(z[split, history]) / weights[split, 0])
    return np.sort(least)


def split_level(alpha: float, periods: int, recent: int, earlier: int) -> float:
    """The two-sided level for one split, such that a flat series of normal scores is ever called
    worse with a chance of `alpha`, in `READINGS` readings up to or around this one."""
    flat = _flat_histories(READINGS if periods <= READINGS else min(periods, _LONGEST))
    # Far out in the tail, the chance of any alarm is in proportion to the level.
    measured = min(max(alpha, 0.01), 0.3)
    unit = float(flat[int(measured * _HISTORIES)]) * min(alpha / measured, 1)
    return min(2 * unit * float(_weight(recent, earlier)), alpha)


def likeliest_split(gains: Floats, variances: Floats, first: int = 1) -> tuple[int, float]:
    """The period, from `first` on, since which the series has most surely risen, and its z."""
    periods = len(gains)
    recent = stretch_lengths(periods)
    recent = np.append(recent[recent < periods - first], periods - first)
    precision, sums = np.cumsum(1 / variances), np.cumsum(gains / variances)
    before, total = precision[periods - recent - 1], sums[periods - recent - 1]
    after = precision[-1] - before
    z = ((sums[-1] - total) / after - total / before) / np.sqrt(1 / after + 1 / before)
    best = int(np.argmin(log_ndtr(-z) - np.log(_weight(recent, periods - recent))))
    return periods - int(recent[best]), float(z[best])


def level_starts(scores: Floats, variances: Floats, alpha: float) -> list[int]:
    """The first period of each level, by optimal partitioning (Jackson and others 2005).

    A further level must pay for itself with a z that would be rare at any of the periods.

    >>> level_starts(np.array([9.0, 9, 9, 1, 1, 9, 9]), np.ones(7), 0.05)
    [0, 3, 5]
    """
    periods = len(scores)
    penalty = z_quantile(alpha / periods) ** 2
    precision = np.append(0, np.cumsum(1 / variances))
    sums = np.append(0, np.cumsum((scores - scores.mean()) / variances))
    cost, start = np.zeros(periods + 1), np.zeros(periods + 1, np.intp)
    for end in range(1, periods + 1):
        fit = (sums[end] - sums[:end]) ** 2 / (precision[end] - precision[:end])
        start[end] = np.argmin(options := cost[:end] - fit)
        cost[end] = options[start[end]] + penalty
    starts = [int(start[periods])]
    while starts[0]:
        starts.insert(0, int(start[starts[0]]))
    return starts
