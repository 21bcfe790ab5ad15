"""Whether a group's mean differs from that of the other cases."""

import numpy as np
from numpy.typing import NDArray

from truegap.stats.sample import Codes

Floats = NDArray[np.float64]


def contrasts(groups: Floats, whole: Floats) -> Floats:
    """Each group's mean less the rest's, in standard errors. Rows are count, sum, sum of squares.

    The variance is taken about the common mean, as in a score test, and is the larger of two: each
    side's own, which holds where a group is only noisier, and the pooled one, which holds where a
    small group happens to have none of a rare change.

    >>> contrasts(np.array([[50.0], [-25.0], [25.0]]), np.array([100.0, -25.0, 25.0])).round(2)
    array([-5.77])
    """
    sides = groups, whole[:, None] - groups
    counts = [np.maximum(side[0], 1) for side in sides]
    mean = whole[1] / max(whole[0], 1)
    spreads = [side[2] - 2 * mean * side[1] + side[0] * mean**2 for side in sides]
    own = spreads[0] / counts[0] ** 2 + spreads[1] / counts[1] ** 2
    pooled = (spreads[0] + spreads[1]) / max(whole[0], 1) * (1 / counts[0] + 1 / counts[1])
    gap = sides[0][1] / counts[0] - sides[1][1] / counts[1]
    # The floor keeps rounding error from counting as a difference where all cases moved alike.
    floor = 1e-12 * whole[2] / max(whole[0], 1) + 1e-300
    found = gap / np.sqrt(np.maximum(np.maximum(own, pooled), floor))
    return np.where((sides[0][0] > 0) & (sides[1][0] > 0), found, 0.0)


def explained(group: Floats, whole: Floats) -> float:
    """The sum of squares between one group and the rest: how much of the spread it accounts for.

    >>> explained(np.array([50.0, -25.0, 25.0]), np.array([100.0, -25.0, 25.0]))
    6.25
    """
    excess = group[1] - group[0] * whole[1] / whole[0]
    return float(excess**2 * whole[0] / (group[0] * (whole[0] - group[0])))


def clustered_contrast(values: Floats, inside: NDArray[np.bool_], clusters: Codes) -> float:
    """As `contrasts` for one group, where the cases of a cluster may move together.

    The contrast is a part between clusters, which each count once, and a part within them. A group
    of whole clusters has only the first, and its own variance is that of Liang and Zeger (1986).
    The pooled variance gives any two cases of a cluster the same covariance.
    """
    centred, sizes = values - values.mean(), np.maximum(np.bincount(clusters), 1)
    weights = np.where(inside, 1 / inside.sum(), -1 / (~inside).sum())
    totals, pulls = np.bincount(clusters, centred), np.bincount(clusters, weights)
    within = (weights - (pulls / sizes)[clusters]) * (centred - (totals / sizes)[clusters])
    own = np.square(pulls * totals / sizes).sum()
    own += np.square(within) @ (sizes / np.maximum(sizes - 1, 1))[clusters]
    squares, alone = centred @ centred, weights @ weights
    covariance = max(totals @ totals - squares, 0) / max(int(sizes @ (sizes - 1)), 1)
    pooled = alone * squares / len(values) + covariance * (pulls @ pulls - alone)
    return float(weights @ centred / np.sqrt(max(own, pooled, 1e-300)))
