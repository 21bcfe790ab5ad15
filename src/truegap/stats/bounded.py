"""The multinomial score interval for a mean of bounded values."""

from truegap.stats.clusters import design_effect
from truegap.stats.estimate import Fit, Limits, t_quantile
from truegap.stats.roots import solve
from truegap.stats.sample import Floats, Sample
from truegap.stats.strata import Strata


def fit_bounded(sample: Sample, bounds: Limits, conservative: bool = False) -> Fit:
    """The mean of values that lie within `bounds`, with any clusters and weights."""
    effect, df = design_effect(sample, conservative)
    strata = None if sample.strata is None else Strata.of(sample, sample.strata)

    def limits(alpha: float) -> Limits:
        quantile = t_quantile(alpha, df) * effect**0.5
        if strata is None:
            return score_limits(sample, bounds, quantile, sample.size)
        return strata.limits(sample.mean, bounds, quantile)

    method = "multinomial" if sample.clusters is None else "clustered"
    if strata is not None:
        method = "weighted" if sample.clusters is None else "weighted-clustered"
    return Fit(sample.mean, f"{method}-score{'-conservative' if conservative else ''}", limits)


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
