"""Allowances for rare values, of which a sample may hold few or none. Both are our own."""

import numpy as np

from truegap.stats.estimate import Fit, Limits

# The share of `alpha` that samples with no collapse in them may spend. The rest covers samples
# that hold more than their due.
_COLLAPSE_SHARE = 0.82
_STEPS = np.linspace(1, 0.001, 32)
_FEW = 3


def with_collapses(fit: Fit, error: float, cases: float, usual: float, span: float) -> Fit:
    """A paired gap, widened for rare cases that cross the whole `span` of the scale.

    Such cases move the true gap, yet a sample can miss them all. However rare they are, the chance
    that a sample misses them and its interval misses the gap stays under `alpha`. `error` is the
    standard error of the `cases` seen, and `usual` their typical change. Noisy or large samples
    already leave that much room, and are not widened.
    """
    from scipy.special import ndtri

    def limits(alpha: float) -> Limits:
        allowed = _COLLAPSE_SHARE * alpha
        # Each step splits `allowed` into a chance of seeing no collapse and one of unlucky noise.
        rates = 1 - allowed ** ((1 - _STEPS) / cases)
        noise = -error * ndtri(allowed**_STEPS)
        down, up = (float((rates * (span + side) + noise).max()) for side in (usual, -usual))
        return max(fit.estimate - down, -span), min(fit.estimate + up, span)

    return fit.covering(Fit(fit.estimate, fit.method, limits))


def near_bounds(fit: Fit, variance: float, cases: float, bounds: Limits) -> Fit:
    """A mean, widened towards a bound from which only a few cases keep it.

    A score interval puts too much trust in so few. This carries the Poisson limits of Brown, Cai
    and DasGupta (2001) over to any values, by matching the mean's `variance` to a count.
    """
    from scipy.special import gammaincinv

    def towards(bound: float, alpha: float) -> float:
        distance = fit.estimate - bound
        count = distance**2 / (variance + distance**2 / cases) if distance**2 else 0.0
        if not 0 < count <= _FEW:
            return fit.estimate
        return bound + distance * min(float(gammaincinv(count, alpha)) / count, 1)

    def limits(alpha: float) -> Limits:
        return towards(bounds[0], alpha), towards(bounds[1], alpha)

    return fit.covering(Fit(fit.estimate, fit.method, limits))
