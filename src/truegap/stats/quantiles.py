"""Quantiles such as p95, from order statistics. They assume nothing about the distribution."""

from bisect import bisect_left
from math import inf

import numpy as np
from scipy.special import betainc

from truegap.stats.estimate import Fit, Limits, alpha_of, difference, t_quantile
from truegap.stats.means import effective_cases
from truegap.stats.sample import Sample
from truegap.stats.unbounded import exponential, logarithm


def fit_quantile(sample: Sample, q: float) -> Fit:
    """The `q` quantile, between two order statistics (Hahn and Meeker 1991).

    With too few cases the upper limit is infinite (below 72, for p95 at 95%), and the lower one is
    0, or minus infinity if any value is negative. Clusters and weights enter through the effective
    number of cases, after Woodruff (1952).

    >>> fit_quantile(Sample.of(range(1, 201)), 0.95).limits(0.05)
    (184.0, 197.0)
    """
    order = np.argsort(sample.values)
    order = order[sample.weights[order] > 0]
    # Whole counts add up without rounding error, which keeps the ranks exact.
    masses = sample.counts if sample.strata is None else sample.weights
    values, reached = sample.values[order], np.cumsum(masses[order])
    floor = 0.0 if values[0] >= 0 else -inf

    def value_at(share: float) -> float:
        return float(values[np.searchsorted(reached, share * reached[-1] * (1 - 1e-12))])

    estimate = value_at(q)
    effective, df = effective_cases(_tail(sample, estimate))
    n = max(round(effective), 1)

    def limits(alpha: float) -> Limits:
        level = alpha if sample.clusters is None else alpha_of(t_quantile(alpha, df))
        low, high = _rank(n, q, level), _rank(n, 1 - q, level)
        return (
            min(value_at(low / n), estimate) if low else floor,
            max(value_at((n - high) / n + 1e-11), estimate) if high else inf,
        )

    return Fit(estimate, "order-statistics", limits)


def fit_quantile_ratio(old: Sample, new: Sample, q: float) -> Fit | None:
    """The new quantile over the old, by MOVER on the logs; None unless both are positive.

    It ignores pairing, which errs on the wide side. Where a quantile has no upper limit, the ratio
    runs from 0 to infinity.
    """
    old_fit, new_fit = fit_quantile(old, q), fit_quantile(new, q)
    if min(old_fit.estimate, new_fit.estimate) <= 0:
        return None
    return exponential(difference(logarithm(new_fit), logarithm(old_fit), "mover-order-statistics"))


def _tail(sample: Sample, cut: float) -> Sample:
    """Which cases lie beyond `cut`: their clustering is what blurs the quantile."""
    beyond = sample.values > cut if cut < sample.extremes[1] else sample.values >= cut
    return sample.with_values(beyond.astype(float))


def _rank(n: int, q: float, alpha: float) -> int:
    """The highest rank that lies above the quantile with chance at most `alpha / 2`, or 0."""
    return bisect_left(
        range(1, n + 1), True, key=lambda k: float(betainc(n - k + 1, k, 1 - q)) > alpha / 2
    )
