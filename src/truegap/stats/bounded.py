"""The multinomial score interval for a mean of bounded values."""

from truegap.stats.estimate import Limits
from truegap.stats.roots import solve
from truegap.stats.sample import Floats, Sample


def score_limits(sample: Sample, bounds: Limits, quantile: float, effective: float) -> Limits:
    """Lang's (2008) score interval, for `effective` independent cases.

    It asks which means could have produced the sample, given that unseen values may lie anywhere
    within `bounds`. With the normal quantile it is Wilson's interval on 0/1 values and Tango's on
    -1/0/+1 values. Its width is never zero.
    """
    values, weights = sample.histogram
    strength = quantile * quantile / effective
    return (
        _lower(values, weights, sample.mean, bounds[0], strength),
        -_lower(-values, weights, -sample.mean, -bounds[1], strength),
    )


def _lower(values: Floats, weights: Floats, mean: float, floor: float, strength: float) -> float:
    if mean <= floor:
        return floor
    # Past this point the likeliest distribution with that mean puts unseen weight on the floor.
    furthest = floor + (mean - floor) / (1 + strength)

    def excess(candidate: float) -> float:
        offsets = values - candidate
        slope = strength / (mean - candidate)
        return -float((weights * offsets / (1 + slope * offsets)).sum())

    last = furthest - (furthest - floor) * 1e-12
    return solve(excess, floor, last) if floor < last < mean else last
