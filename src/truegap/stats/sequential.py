"""Intervals that hold however often they are looked at, for cases in random order."""

from math import log, sqrt

import numpy as np

from truegap.stats.estimate import Fit, Limits, z_quantile
from truegap.stats.roots import solve
from truegap.stats.sample import Floats, Sample

_BETS = 0.9 * 2 ** (-np.arange(12) / 2)
# Makes the mixture boundary tightest at a few hundred cases.
_PRIOR_CASES = 50
# The share of `alpha` risked on looks long after a budget has been passed.
_LATE_SHARE = 0.1


def boundary(alpha: float, cases: float, budget: int | None = None) -> float:
    """How many standard errors a gap must reach after `cases`, with any number of looks.

    Up to a `budget` it is the continuous boundary of O'Brien and Fleming (1979). That spends
    nearly all of `alpha`, so past the budget it climbs steeply to a strict always-valid one (our
    own extension): a last batch that ran over costs little, and running on wins nothing by luck.

    >>> [round(boundary(0.05, cases, budget=400), 4) for cases in (100, 400)]
    [4.4828, 2.2414]
    """
    if budget is None:
        return mixture_boundary(alpha, cases)
    last, share = z_quantile(alpha / 2), cases / budget
    if share <= 1:
        return last / sqrt(share)
    return min(last * share**2, mixture_boundary(alpha * _LATE_SHARE, cases))


def mixture_boundary(alpha: float, cases: float) -> float:
    """Robbins's (1970) normal mixture, which needs no budget and suits any near-normal estimate."""
    growth = 1 + cases / _PRIOR_CASES
    return sqrt(growth / (growth - 1) * (log(growth) - 2 * log(alpha)))


def fit_betting(sample: Sample, bounds: Limits) -> Fit:
    """The betting confidence sequence for a bounded mean (Waudby-Smith and Ramdas 2024).

    It assumes only independent cases. The bets are fixed, so the cases' order does not matter.

    >>> fit = fit_betting(Sample.of([1, -1, 0], [15, 12, 173]), (-1, 1))
    >>> [round(x, 4) for x in fit.limits(0.05)]
    [-0.0746, 0.1063]
    """
    low, high = bounds
    span = high - low
    values, weights = sample.histogram
    heights, counts = np.clip((values - low) / span, 0, 1), weights * sample.size

    def limits(alpha: float) -> Limits:
        return (
            low + span * _lowest_mean(heights, counts, alpha),
            high - span * _lowest_mean(1 - heights, counts, alpha),
        )

    return Fit(sample.mean, "betting", limits)


def _lowest_mean(heights: Floats, counts: Floats, alpha: float) -> float:
    mean = float(heights @ counts / counts.sum())
    if mean <= 0:
        return 0.0

    def shortfall(candidate: float) -> float:
        return _shortfall(np.log1p(np.outer(_BETS, heights / candidate - 1)) @ counts, alpha)

    return solve(shortfall, mean * 1e-15, mean)


def _shortfall(log_wealths: Floats, alpha: float) -> float:
    """How far the bets' mean wealth is from the level that rejects, in logs."""
    return log(2 * len(_BETS) / alpha) - float(np.logaddexp.reduce(log_wealths))


def cases_to_cross(gap: float, variance: float, alpha: float, budget: int | None = None) -> float:
    """The cases at which an estimate of `gap` meets `boundary`; `variance` is that of one case.

    With a budget, an answer above it means only that the budget is too small.

    >>> round(cases_to_cross(0.1, 0.16, alpha=0.05, budget=400))
    179
    """
    if budget is not None:
        return z_quantile(alpha / 2) * sqrt(budget * variance) / gap
    cases = 100.0
    for _ in range(30):
        cases = (
            max(mixture_boundary(alpha, cases) ** 2 * variance / gap**2, 1.0) ** 0.5 * cases**0.5
        )
    return cases


def cases_to_win(gap: float, variance: float, alpha: float) -> float:
    """As `cases_to_cross`, for `fit_betting` on differences that lie from -1 to +1."""
    growth = _BETS * gap - _BETS**2 * (variance + gap**2) / 2
    # Even the smallest bet loses on a minute gap; the mixture then gives the order of size.
    if growth.max() <= 0:
        return cases_to_cross(gap, variance, alpha)
    most = log(2 * len(_BETS) / alpha) / float(growth.max())
    return solve(lambda cases: -_shortfall(cases * growth, alpha), most / 100, most)
