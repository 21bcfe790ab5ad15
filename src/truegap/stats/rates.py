"""Confidence intervals for pass/fail counts: one rate, and the gap between two paired rates.

Counts are discrete, so the coverage of Wilson's and Tango's intervals oscillates about its nominal
level. The "filled" intervals widen them just where it would dip too far.
"""

from bisect import bisect_left
from math import ceil, exp, factorial, lgamma, log, log1p, sqrt

from truegap.stats.estimate import Limits, z_quantile
from truegap.stats.roots import solve

# A filled interval misses at most this multiple of `alpha`: a 95% interval covers 93% at worst.
_MAX_ERROR_RATIO = 1.4


def wilson(passes: float, cases: float, alpha: float) -> Limits:
    """Wilson's score interval for a rate.

    Args:
        passes: The number of passes, which may be fractional.
        cases: The number of cases, or the effective sample size.
        alpha: The two-sided significance level.

    Returns:
        The confidence limits.

    References:
        Wilson (1927), JASA 22:209.

    >>> [round(x, 4) for x in wilson(45, 50, 0.05)]
    [0.7864, 0.9565]
    """
    z = z_quantile(alpha)
    centre = passes + z * z / 2
    margin = z * sqrt(passes * (cases - passes) / cases + z * z / 4)
    low, high = (centre - margin) / (cases + z * z), (centre + margin) / (cases + z * z)
    return (0.0 if passes == 0 else low), (1.0 if passes == cases else high)


def modified_wilson(passes: int, cases: int, alpha: float) -> Limits:
    """The default interval for a rate: Brown, Cai and DasGupta's modified Wilson interval, filled.

    With up to 3 passes or failures (2, in 50 cases or fewer), the limit next to 0 or 1 is a
    one-sided Poisson limit. Our own addition is to include any rate that the exact score test
    accepts at 1.4 times `alpha`, so a 95% interval covers at least 93% for every rate and size.

    Args:
        passes: The number of passes.
        cases: The number of cases.
        alpha: The two-sided significance level.

    Returns:
        The confidence limits.

    References:
        Brown, Cai and DasGupta (2001), Statistical Science 16:101.

    >>> round(modified_wilson(1, 50, 0.05)[0], 5)  # -log(0.95) / 50
    0.00103
    """
    low, high = _filled_wilson(passes, cases, alpha)
    few = 2 if cases <= 50 else 3
    if 1 <= passes <= few:
        low = min(low, poisson_lower_limit(int(passes), alpha) / cases)
    if 1 <= cases - passes <= few:
        high = max(high, 1 - poisson_lower_limit(int(cases - passes), alpha) / cases)
    return low, high


def _filled_wilson(passes: int, cases: int, alpha: float) -> Limits:
    """Wilson's interval, and any rate that the exact score test accepts at a looser level."""
    low, high = wilson(passes, cases, alpha)
    level = _MAX_ERROR_RATIO * alpha
    if level >= 1:
        return low, high
    return (
        1 - _extend_upper_limit(cases - passes, cases, 1 - low, level),
        _extend_upper_limit(passes, cases, high, level),
    )


def _extend_upper_limit(passes: int, cases: int, high: float, level: float) -> float:
    """The highest rate whose exact p-value exceeds `level`, or `high` if that is higher."""
    if passes == cases:
        return high

    def p_value(rate: float, mirror: int) -> float:
        lower_tail = binomial_at_least(cases - passes, cases, 1 - rate)
        return lower_tail + binomial_at_least(mirror, cases, rate)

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


def clopper_pearson(passes: float, cases: float, alpha: float) -> Limits:
    """The Clopper-Pearson exact interval for a rate, whose coverage is never below its level.

    Args:
        passes: The number of passes, which may be fractional.
        cases: The number of cases, or the effective sample size.
        alpha: The two-sided significance level.

    Returns:
        The confidence limits.

    References:
        Clopper and Pearson (1934), Biometrika 26:404.

    >>> [round(x, 4) for x in clopper_pearson(0, 10, 0.05)]  # 1 - 0.025 ** (1 / 10)
    [0.0, 0.3085]
    """
    from scipy.special import betaincinv

    def lower(count: float) -> float:
        return float(betaincinv(count, cases - count + 1, alpha / 2)) if count > 0 else 0.0

    return lower(passes), 1 - lower(cases - passes)


def tango(fixed: int, broken: int, cases: int, alpha: float, correction: float = 0.0) -> Limits:
    """Tango's score interval for a difference of paired rates.

    Without a correction, it excludes 0 exactly when McNemar's test rejects.

    Args:
        fixed: The cases that only the new version passes.
        broken: The cases that only the old version passes.
        cases: All paired cases.
        alpha: The two-sided significance level.
        correction: The continuity correction, in cases: 0 or 1.

    Returns:
        The confidence limits of the new rate minus the old.

    References:
        Tango (1998), Statistics in Medicine 17:891.

    >>> [round(x, 4) for x in tango(15, 12, 200, 0.05)]
    [-0.0378, 0.0689]
    """
    z = z_quantile(alpha)

    def lower(b: int, c: int) -> float:
        def excess(gap: float) -> float:
            linear = -b - c + (2 * cases - b + c) * gap
            # The maximum-likelihood rate of the `c` cases, if the true gap is `gap`.
            root = sqrt(max(linear * linear + 8 * cases * c * gap * (1 - gap), 0))
            rate = (root - linear) / (4 * cases)
            standard_error = sqrt(max(cases * (2 * rate + gap * (1 - gap)), 0))
            return z * standard_error - (b - c - correction - cases * gap)

        # The standard error can vanish at the estimate itself, which is then a spurious root.
        highest = max((b - c - correction) / cases - 1e-15, -1.0)
        return solve(excess, -1.0, highest)

    return lower(fixed, broken), -lower(broken, fixed)


def filled_tango(fixed: int, broken: int, cases: int, alpha: float) -> Limits:
    """The default interval for a difference of paired rates: `tango`, filled.

    When all changes go one way, the gap is a single rate, and Tango's interval has the same dips in
    coverage as Wilson's. We fill them as in `modified_wilson`. The arguments and the result are
    those of `tango`.

    >>> filled_tango(15, 12, 200, 0.05) == tango(15, 12, 200, 0.05)
    True
    """
    low, high = tango(fixed, broken, cases, alpha)
    if broken == 0:
        rate_low, rate_high = _filled_wilson(fixed, cases, alpha)
        low, high = min(low, rate_low), max(high, rate_high)
    if fixed == 0:
        rate_low, rate_high = _filled_wilson(broken, cases, alpha)
        low, high = min(low, -rate_high), max(high, -rate_low)
    return low, high


def poisson_lower_limit(count: int, alpha: float) -> float:
    """The exact lower confidence limit for the mean of a small Poisson count.

    This is `scipy.special.gammaincinv(count, alpha)`, without the time that importing scipy takes.

    Args:
        count: The observed count, from 1 to 3.
        alpha: The significance level, which here is one-sided.

    Returns:
        The mean at which `count` or more has the probability `alpha`, but at most `count`.

    References:
        Brown, Cai and DasGupta (2001), Statistical Science 16:101.

    >>> round(poisson_lower_limit(1, 0.05), 4), round(poisson_lower_limit(2, 0.05), 4)
    (0.0513, 0.3554)
    """

    def log_excess(log_mean: float) -> float:
        mean, term, series = exp(log_mean), 1.0, 1.0
        for step in range(count + 1, count + 30):
            term *= mean / step
            series += term
        return count * log_mean - mean + log(series / factorial(count) / alpha)

    return exp(solve(log_excess, log(alpha) / count, log(count)))


def binomial_at_least(count: int, cases: int, rate: float) -> float:
    """The probability of `count` or more passes in `cases` that each pass at this `rate`.

    This is `scipy.special.bdtrc(count - 1, cases, rate)`. Every default interval for a rate needs
    it, and importing scipy would add a third to the time of a plain comparison.

    References:
        NIST Digital Library of Mathematical Functions, formula 8.17.22.

    >>> round(binomial_at_least(9, 10, 0.5) * 1024, 9)
    11.0
    """
    if count <= 0 or count > cases or not 0 < rate < 1:
        return float(count <= 0 or (count <= cases and rate >= 1))
    a, b = count, cases - count + 1
    if rate * (a + b + 2) > a + 1:
        # The continued fraction converges quickly only in the tail.
        return 1 - _incomplete_beta(b, a, 1 - rate)
    return _incomplete_beta(a, b, rate)


def _incomplete_beta(a: int, b: int, x: float) -> float:
    """The regularised incomplete beta function, from its continued fraction by Lentz's method."""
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
