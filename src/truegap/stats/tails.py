"""Binomial and Poisson tails, without scipy: importing it is a third of a plain comparison."""

from math import exp, factorial, lgamma, log, log1p

from truegap.stats.roots import solve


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
