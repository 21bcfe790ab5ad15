"""Values that a sample may have missed: how far out an interval allows for them.

These rules are our own. The default takes unseen values to be like those seen, as far as the
sample has shown what those are like. The conservative interval takes them to be anywhere.
"""

from math import isinf
from typing import NamedTuple

import numpy as np

from truegap.stats.estimate import Fit, Limits
from truegap.stats.sample import Floats, Sample

# Unseen costs that a guard allows for, as multiples of the mean: one retry, and a timeout.
RETRY = 2.0
TIMEOUT = 15.0
# In the heaviest Pareto tail short of an infinite variance, the values beyond any point average
# twice that point.
HEAVY_TAIL = 2.0

_RATING_LEVELS = 5
# Brown, Cai and DasGupta (2001) use Poisson limits up to this count.
_FEW = 3


def largest_change(differences: Sample, span: float, conservative: bool = False) -> float:
    """The largest change in one case's score, either way, that the interval allows for.

    By default it is the largest seen, or more where few sizes of change were seen: the whole
    `span` of the scale if none was, and half as much for each one that was.

    >>> changes = [0, 0], [0, 1, -1], [0, 1, -2], [0.1, -0.2, 0.3, 0.4, 0.5]
    >>> [largest_change(Sample.of(seen), span=4) for seen in changes]
    [4.0, 2.0, 2.0, 0.5]
    """
    seen = max(map(abs, differences.extremes))
    if isinf(span):
        # With no scale to go by, a heavy tail beyond the changes seen stands in for one.
        span = max(map(abs, score_bounds(differences, (-span, span), conservative)))
    if conservative:
        return span
    sizes = np.abs(differences.histogram[0])
    return max(seen, span * 0.5 ** (_levels(np.append(sizes, 0), span) - 1))


def score_bounds(sample: Sample, bounds: Limits, conservative: bool = False) -> Limits:
    """The lowest and highest score that the interval allows for, on a scale with these `bounds`.

    By default that is the whole scale while the scores have no more levels than a rating from 1
    to 5. Each further level halves the reach from the mean, down to a heavy tail on either side.
    """
    (low, high), mean, span = sample.extremes, sample.mean, bounds[1] - bounds[0]
    tail = HEAVY_TAIL * max(high - mean, mean - low) or abs(mean) or 1.0
    if conservative:
        tail = max(tail, (TIMEOUT - 1) * float(np.abs(sample.values) @ sample.weights))
    floor = mean - tail if isinf(bounds[0]) else bounds[0]
    ceiling = mean + tail if isinf(bounds[1]) else bounds[1]
    if isinf(span):
        span = ceiling - floor
    further = _levels(sample.histogram[0], span) - _RATING_LEVELS
    if conservative or further <= 0:
        return floor, ceiling
    down, up = (max(HEAVY_TAIL * seen, span * 0.5**further) for seen in (mean - low, high - mean))
    return max(mean - down, floor), min(mean + up, ceiling)


def _levels(values: Floats, span: float) -> int:
    """How many different values there are, leaving aside differences that rounding makes."""
    rounding = max(float(np.ptp(values)) / 500, span * 1e-9)
    return len(set(np.rint((values - values.min()) / rounding).tolist()))


class UnmetDrop(NamedTuple):
    """No case fell by more than `seen`. A `share` of cases that each fell by `undoing` would
    cancel the gain, and could have been missed."""

    seen: float
    share: float
    undoing: float


def unmet_drop(gains: Sample, span: float, alpha: float) -> UnmetDrop | None:
    """The rare drop that would undo a mean gain, if the scale has room for one.

    `gains` are the paired differences, with a rise as the good way. The share is the largest that
    a sample of this size still misses `alpha` of the time.

    >>> drop = unmet_drop(Sample.of([0.03, -0.01], [72, 24]), span=1, alpha=0.05)
    >>> [round(x, 2) for x in drop]
    [0.01, 0.03, 0.63]
    """
    share = 1 - alpha ** (1 / gains.size)
    seen, undoing = max(0.0, -gains.extremes[0]), gains.mean * (1 - share) / share
    return UnmetDrop(seen, share, undoing) if seen < undoing <= span else None


def near_bounds(fit: Fit, variance: float, cases: float, bounds: Limits) -> Fit:
    """A mean, widened towards a bound from which only a few cases keep it.

    A score interval puts too much trust in so few. This carries the Poisson limits of Brown, Cai
    and DasGupta (2001) over to any values, by matching the mean's `variance` to a count.
    """

    def towards(bound: float, alpha: float) -> float:
        distance = fit.estimate - bound
        count = distance**2 / (variance + distance**2 / cases) if distance**2 else 0.0
        if not 0 < count <= _FEW:
            return fit.estimate
        from scipy.special import gammaincinv

        return bound + distance * min(float(gammaincinv(count, alpha)) / count, 1)

    def limits(alpha: float) -> Limits:
        return towards(bounds[0], alpha), towards(bounds[1], alpha)

    return Fit(fit.estimate, f"modified-{fit.method}", limits).covering(fit)
