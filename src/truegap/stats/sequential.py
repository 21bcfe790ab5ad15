"""Intervals that hold however often they are looked at, for cases in random order."""

from collections.abc import Callable
from math import log, sqrt

import numpy as np

from truegap.stats.estimate import Fit, Limits, alpha_of, z_quantile
from truegap.stats.roots import solve
from truegap.stats.sample import Floats, Sample

# MERGED: Intervals that hold however often they are looked at, for cases in random order.


# Stakes from nearly all of the wealth down to 2% of it, each 1/√2 of the last. The best stake is
# the gap over its variance, and one of these grows at least 97% as fast as any in that range.
_BETS = 0.9 * 2 ** (-np.arange(12) / 2)
# The mixture expects gaps of about 1/√50 of one case's standard deviation: 5 points, where one
# case in eight changes. It is then tightest at a few hundred cases.
_PRIOR_CASES = 50


def boundary(alpha: float, cases: float, budget: int | None = None) -> float:
    """How many standard errors a gap must reach after `cases`, with any number of looks.

    Up to a `budget` it is the continuous boundary of O'Brien and Fleming (1979), capped so that an
    overwhelming gap is called early. Past the budget it climbs steeply to the same cap: a last
    batch that ran over costs little, and running on adds at most a twentieth to `alpha`.

    >>> [round(boundary(0.05, cases, budget=400), 4) for cases in (100, 200, 400)]
    [4.0944, 3.1698, 2.2414]
    """
    if budget is None:
        return mixture_boundary(alpha, cases)
    last, share = z_quantile(alpha / 2), cases / budget
    return min(last / sqrt(share) if share <= 1 else last * share**2, _cap(alpha, cases, budget))


def _cap(alpha: float, cases: float, budget: int) -> float:
    """A strict always-valid boundary, paid for by what the budget's own leaves unspent (ours).

    Looks come after whole cases, so a crossing overshoots the continuous boundary by 0.583 of one
    case's standard deviation (Siegmund 1985). At 5% that leaves 1.5 `alpha` / √`budget` unspent.
    The mixture is the one for a gap as large as that standard deviation.
    """
    return mixture_boundary(alpha / sqrt(budget), cases, prior_cases=1)


def mixture_boundary(alpha: float, cases: float, prior_cases: float = _PRIOR_CASES) -> float:
    """Robbins's (1970) normal mixture, which needs no budget and suits any near-normal estimate."""
    growth = 1 + cases / prior_cases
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

    def crossing(limit: Callable[[float], float]) -> float:
        cases = 100.0
        for _ in range(30):
            cases = sqrt(max(limit(cases) ** 2 * variance / gap**2, 1.0) * cases)
        return cases

    if budget is None:
        return crossing(lambda cases: mixture_boundary(alpha, cases))
    planned = z_quantile(alpha / 2) * sqrt(budget * variance) / gap
    return min(planned, crossing(lambda cases: _cap(alpha, cases, budget)))


def cases_to_win(gap: float, variance: float, alpha: float) -> float:
    """As `cases_to_cross`, for `fit_betting` on differences that lie from -1 to +1."""
    growth = _BETS * gap - _BETS**2 * (variance + gap**2) / 2
    # Even the smallest bet loses on a minute gap; the mixture then gives the order of size.
    if growth.max() <= 0:
        return cases_to_cross(gap, variance, alpha)
    most = log(2 * len(_BETS) / alpha) / float(growth.max())
    return solve(lambda cases: -_shortfall(cases * growth, alpha), most / 100, most)


# MERGED: Stricter levels for a verdict that is checked again as an audit's labels come in.


# It assumes that four audits in five have only one round. Round k gets 2/k³ as much: with rounds
# of equal size, a random walk then crosses some round's limit 4.7% of the time at a level of 5%.
_FIRST_ROUND = 0.8


def level_after(
    alpha: float, rounds: int, labelled: int, drawn: int, budget: int | None = None
) -> float:
    """The two-sided level for a look at `labelled` of the `drawn` cases, in round `rounds`.

    Within a `budget` fixed in advance, any number of looks together err at most `alpha` of the
    time. Without one, so do the looks after each round: the first gets most of `alpha`, as most
    audits have no other. A look at an unfinished round treats it as the budget.

    >>> [round(level_after(0.05, k, 100 * k, 100 * k), 4) for k in (1, 2)]
    [0.04, 0.01]
    """
    if budget is not None:
        return alpha_of(boundary(alpha, max(labelled, 1), budget))
    share = _FIRST_ROUND * alpha * (1 if rounds <= 1 else 2 / rounds**3)
    return share if labelled >= drawn else alpha_of(boundary(share, max(labelled, 1), drawn))
