"""Intervals for pass/fail counts."""

from bisect import bisect_left
from math import ceil, exp, factorial, lgamma, log, log1p, sqrt

from truegap.stats.estimate import Limits, z_quantile
from truegap.stats.roots import solve

# MERGED: Binomial and Poisson tails, without scipy: importing it is a third of a plain
# comparison.


def binomial_at_least(count: int, cases: int, rate: float) -> float:
    """The chance of `count` or more in `cases`, by the incomplete beta's continued fraction.

    That is formula 8.17.22 of the NIST Digital Library of Mathematical Functions.

    >>> round(binomial_at_least(9, 10, 0.5) * 1024, 9)
    11.0
    """
    if count <= 0 or count > cases or not 0 < rate < 1:
        return float(count <= 0 or (count <= cases and rate >= 1))
    a, b = count, cases - count + 1
    if rate * (a + b + 2) > a + 1:
        # The fraction converges quickly only in the tail.
        return 1 - _beta_tail(b, a, 1 - rate)
    return _beta_tail(a, b, rate)


def _beta_tail(a: int, b: int, x: float) -> float:
    above, below = 1.0, 1 / (1 - (a + b) * x / (a + 1))
    fraction = below
    for m in range(1, b):
        even = m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m))
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        for term in (even, odd):
            above, below = 1 + term / above, 1 / (1 + term * below)
            fraction *= above * below
        if abs(above * below - 1) < 1e-14:
            break
    return fraction / a * exp(lgamma(a + b) - lgamma(a) - lgamma(b) + a * log(x) + b * log1p(-x))


def poisson_lower(count: int, chance: float) -> float:
    """The mean at which a Poisson reaches a small `count` with this `chance`; at most `count`.

    >>> round(poisson_lower(1, 0.05), 4), round(poisson_lower(2, 0.05), 4)
    (0.0513, 0.3554)
    """

    def excess(log_mean: float) -> float:
        mean, term, series = exp(log_mean), 1.0, 1.0
        for step in range(count + 1, count + 30):
            term *= mean / step
            series += term
        return count * log_mean - mean + log(series / factorial(count) / chance)

    return exp(solve(excess, log(chance) / count, log(count)))


# MERGED: Intervals for pass/fail counts.


# Counts are whole, so coverage zigzags about its level. The aim is 93% at worst for a 95%
# interval, so it may miss 7/5 times `alpha`.
_DEEPEST_DIP = 1.4


def wilson(passes: float, cases: float, alpha: float) -> Limits:
    """Wilson's (1927) score interval for a rate.

    >>> [round(x, 4) for x in wilson(45, 50, 0.05)]
    [0.7864, 0.9565]
    """
    z = z_quantile(alpha)
    centre = passes + z * z / 2
    reach = z * sqrt(passes * (cases - passes) / cases + z * z / 4)
    low, high = (centre - reach) / (cases + z * z), (centre + reach) / (cases + z * z)
    return (0.0 if passes == 0 else low), (1.0 if passes == cases else high)


def filled_wilson(passes: int, cases: int, alpha: float) -> Limits:
    """Wilson's interval, stretched over the narrow dips in its coverage (our own extension).

    It also keeps any rate that the exact score test keeps at 1.4 times `alpha`, so a 95% interval
    covers at least 93% for every rate and number of cases. Most limits do not move.
    """
    low, high = wilson(passes, cases, alpha)
    level = _DEEPEST_DIP * alpha
    if level >= 1:
        return low, high
    return 1 - _stretch(cases - passes, cases, 1 - low, level), _stretch(passes, cases, high, level)


def _stretch(passes: int, cases: int, high: float, level: float) -> float:
    """The highest rate with an exact p-value above `level`, if that is beyond `high`."""
    if passes == cases:
        return high

    def p_value(rate: float, mirror: int) -> float:
        below = binomial_at_least(cases - passes, cases, 1 - rate)
        return below + binomial_at_least(mirror, cases, rate)

    def midway(mirror: int) -> float:
        return (passes + mirror) / (2 * cases)

    # The p-value peaks wherever a `mirror` count lies as far above the mean as `passes` is below.
    first = max(ceil(2 * cases * high - passes), passes + 1)
    mirror = first
    if p_value(midway(first), first) > level:
        mirrors = range(2 * cases - passes + 1)
        mirror = bisect_left(mirrors, True, first, key=lambda k: p_value(midway(k), k) <= level)
    start = max(high, midway(mirror - 1))
    return solve(lambda rate: level - p_value(rate, mirror), start, midway(mirror))


def modified_wilson(passes: int, cases: int, alpha: float) -> Limits:
    """`filled_wilson` with Poisson limits beside 0 and 1 (Brown, Cai and DasGupta 2001)."""
    low, high = filled_wilson(passes, cases, alpha)
    few = 2 if cases <= 50 else 3
    if 1 <= passes <= few:
        low = min(low, poisson_lower(passes, alpha) / cases)
    if 1 <= cases - passes <= few:
        high = max(high, 1 - poisson_lower(cases - passes, alpha) / cases)
    return low, high


def clopper_pearson(passes: float, cases: float, alpha: float) -> Limits:
    """The exact interval for a rate (Clopper and Pearson 1934): never under its level."""
    from scipy.special import betaincinv

    def lower(x: float) -> float:
        return float(betaincinv(x, cases - x + 1, alpha / 2)) if x > 0 else 0.0

    return lower(passes), 1 - lower(cases - passes)


def tango(fixed: int, broken: int, cases: int, alpha: float, correction: float = 0.0) -> Limits:
    """Tango's (1998) score interval for a paired gap; at a gap of 0 it is McNemar's test.

    A `correction` of 1 is the continuity correction.

    >>> [round(x, 4) for x in tango(15, 12, 200, 0.05)]
    [-0.0378, 0.0689]
    """
    z = z_quantile(alpha)

    def lower(b: int, c: int) -> float:
        def excess(gap: float) -> float:
            a = -b - c + (2 * cases - b + c) * gap
            rate = (sqrt(max(a * a + 8 * cases * c * gap * (1 - gap), 0)) - a) / (4 * cases)
            spread = sqrt(max(cases * (2 * rate + gap * (1 - gap)), 0))
            return z * spread - (b - c - correction - cases * gap)

        # The spread can vanish at the estimate itself, which is then a second, false, root.
        top = max((b - c - correction) / cases - 1e-15, -1.0)
        return solve(excess, -1.0, top)

    return lower(fixed, broken), -lower(broken, fixed)


def filled_tango(fixed: int, broken: int, cases: int, alpha: float) -> Limits:
    """Tango's interval without the dips that it shares with Wilson's when changes run one way."""
    low, high = tango(fixed, broken, cases, alpha)
    if broken == 0:
        rate_low, rate_high = filled_wilson(fixed, cases, alpha)
        low, high = min(low, rate_low), max(high, rate_high)
    if fixed == 0:
        rate_low, rate_high = filled_wilson(broken, cases, alpha)
        low, high = min(low, -rate_high), max(high, -rate_low)
    return low, high
