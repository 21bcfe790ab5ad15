"""Sequential inference: confidence intervals that stay valid over any number of interim analyses.

All methods assume that the cases arrive in random order.

| Design                                   | Method                                      |
|------------------------------------------|---------------------------------------------|
| A budget of cases, fixed in advance      | O'Brien and Fleming's boundary, capped      |
| No budget                                | Robbins's normal mixture boundary           |
| No budget, independent pass/fail pairs   | The betting confidence sequence             |
| Labels that arrive in rounds of an audit | A falling share of `alpha` for each round   |
"""

from collections.abc import Callable
from math import inf, log, sqrt

import numpy as np

from truegap.stats.estimate import Fit, Limits, alpha_of, z_quantile
from truegap.stats.roots import solve
from truegap.stats.sample import Floats, Sample

# Bets from nearly all of the wealth down to 2% of it, each 1/√2 of the last. The best bet is the
# gap over its variance, and one of these grows at least 97% as fast as any in that range.
_BETS = 0.9 * 2 ** (-np.arange(12) / 2)
# The mixture's prior expects gaps of about 1/√50 of one case's standard deviation: 5 points, if one
# case in eight changes. The boundary is then tightest at a few hundred cases.
_PRIOR_CASES = 50
# The first round's share of `alpha`, assuming that four audits in five have no second round. Round
# k gets 2/k³ as much. With rounds of equal size, the overall error rate is then 4.7% at 5%.
_FIRST_ROUND_SHARE = 0.8


def stopping_boundary(alpha: float, cases: float, budget: int | None = None) -> float:
    """The critical value at an interim analysis, valid however many of them there are.

    Up to the budget it is O'Brien and Fleming's boundary for continuous monitoring,
    `z_quantile(alpha / 2) / sqrt(cases / budget)`. We depart from it in two ways. The *boundary
    cap* is a strict mixture boundary, so that an overwhelming gap stops a run early. In an
    *overrun* of the budget the boundary rises steeply to that cap, so a last batch that overruns
    costs little, and running on adds at most a twentieth to `alpha`.

    Args:
        alpha: The two-sided significance level over all analyses.
        cases: The number of cases so far.
        budget: The planned number of cases. With none, the result is `mixture_boundary`.

    Returns:
        The number of standard errors that a gap must exceed.

    References:
        O'Brien and Fleming (1979), Biometrics 35:549.

    >>> [round(stopping_boundary(0.05, cases, budget=400), 4) for cases in (100, 200, 400)]
    [4.0944, 3.1698, 2.2414]
    """
    if budget is None:
        return mixture_boundary(alpha, cases)
    final, fraction = z_quantile(alpha / 2), cases / budget
    uncapped = final / sqrt(fraction) if fraction <= 1 else final * fraction**2
    return min(uncapped, _boundary_cap(alpha, cases, budget))


def mixture_boundary(alpha: float, cases: float, prior_cases: float = _PRIOR_CASES) -> float:
    """Robbins's normal mixture boundary, which is always valid for a near-normal estimate.

    Args:
        alpha: The two-sided significance level over all analyses.
        cases: The number of cases so far.
        prior_cases: The precision of the mixing distribution, as a number of cases.

    Returns:
        The number of standard errors that a gap must exceed.

    References:
        Robbins (1970), Annals of Mathematical Statistics 41:1397.

    >>> round(mixture_boundary(0.05, 50, prior_cases=50), 3)  # sqrt(2 * log(2 / 0.05**2))
    3.656
    """
    growth = 1 + cases / prior_cases
    return sqrt(growth / (growth - 1) * (log(growth) - 2 * log(alpha)))


def _boundary_cap(alpha: float, cases: float, budget: int) -> float:
    """A mixture boundary at the level that O'Brien and Fleming's leaves unspent.

    Analyses come after whole cases, so a crossing overshoots the continuous boundary by 0.583 of
    one case's standard deviation (Siegmund 1985). At 5% that leaves `1.5 · alpha / √budget`
    unspent. The mixture is tuned to a gap as large as that standard deviation.
    """
    return mixture_boundary(alpha / sqrt(budget), cases, prior_cases=1)


def cases_to_stop(gap: float, variance: float, alpha: float, budget: int | None = None) -> float:
    """The sample size at which an estimate that stays at `gap` crosses `stopping_boundary`.

    Args:
        gap: The size of the gap, above 0.
        variance: The variance of one case.
        alpha: The two-sided significance level over all analyses.
        budget: The planned number of cases, if any.

    Returns:
        The number of cases. A number above the budget means only that the budget is too small.

    >>> round(cases_to_stop(0.1, 0.16, alpha=0.05, budget=400))  # 2.2414 * sqrt(400 * 0.16) / 0.1
    179
    """

    def crossing(boundary: Callable[[float], float]) -> float:
        cases = 100.0
        for _ in range(30):
            cases = sqrt(max(boundary(cases) ** 2 * variance / gap**2, 1.0) * cases)
        return cases

    if budget is None:
        return crossing(lambda cases: mixture_boundary(alpha, cases))
    uncapped = z_quantile(alpha / 2) * sqrt(budget * variance) / gap
    return min(uncapped, crossing(lambda cases: _boundary_cap(alpha, cases, budget)))


def audit_alpha(
    alpha: float,
    rounds: int,
    labelled: int,
    drawn: int,
    budget: int | None = None,
    available: float = inf,
) -> float:
    """The significance level for an interim analysis of an audit, as its labels come in.

    With a budget, it is the level of `stopping_boundary`. Without one, our *spending by rounds*
    puts 80% of `alpha` on the first round and `2 / k³` as much on round `k`. An unfinished round is
    analysed as if its drawn cases were the budget.

    No round can follow one that takes the whole budget, or every case. Such a *single round* gets
    all of `alpha` once it is labelled. Until then it gets the boundary for half of `alpha`, so that
    checking after every label adds at most a twentieth to the error rate.

    Args:
        alpha: The two-sided significance level over all analyses.
        rounds: The number of the current round, from 1.
        labelled: The cases labelled so far.
        drawn: The cases drawn so far.
        budget: The planned number of labelled cases, if it was fixed in advance.
        available: The number of cases that could be drawn.

    Returns:
        The two-sided level for this analysis.

    >>> [round(audit_alpha(0.05, k, 100 * k, 100 * k), 4) for k in (1, 2)]
    [0.04, 0.01]
    >>> audit_alpha(0.05, rounds=1, labelled=200, drawn=200, budget=200)
    0.05
    """
    if rounds <= 1 and drawn >= min(budget or inf, available):
        finished, unfinished = alpha, alpha / 2
    elif budget is not None:
        return alpha_of(stopping_boundary(alpha, max(labelled, 1), budget))
    else:
        finished = unfinished = _FIRST_ROUND_SHARE * alpha * (1 if rounds <= 1 else 2 / rounds**3)
    if labelled >= drawn:
        return finished
    return alpha_of(stopping_boundary(unfinished, max(labelled, 1), drawn))


def fit_betting(sample: Sample, bounds: Limits) -> Fit:
    """The betting confidence sequence for a bounded mean, which assumes only independent cases.

    We average the wealth of a grid of *fixed bets*, and do not adapt the bet to earlier cases, so
    the result does not depend on the order of the rows.

    Args:
        sample: The cases so far.
        bounds: The lowest and the highest possible value.

    Returns:
        The fit of the mean.

    References:
        Waudby-Smith and Ramdas (2024), JRSS B 86:1.

    >>> fit = fit_betting(Sample.of([1, -1, 0], [15, 12, 173]), (-1, 1))
    >>> [round(x, 4) for x in fit.limits(0.05)]
    [-0.0746, 0.1063]
    """
    low, high = bounds
    span = high - low
    values, weights = sample.histogram
    rescaled, counts = np.clip((values - low) / span, 0, 1), weights * sample.size

    def limits(alpha: float) -> Limits:
        return (
            low + span * _betting_lower_limit(rescaled, counts, alpha),
            high - span * _betting_lower_limit(1 - rescaled, counts, alpha),
        )

    return Fit(sample.mean, "betting", limits)


def cases_to_stop_betting(gap: float, variance: float, alpha: float) -> float:
    """As `cases_to_stop`, for `fit_betting` on differences that lie between -1 and +1.

    It uses a second-order approximation to the expected growth of each bet's log wealth.
    """
    growth = _BETS * gap - _BETS**2 * (variance + gap**2) / 2
    # Even the smallest bet loses on a minute gap; the mixture then gives the order of magnitude.
    if growth.max() <= 0:
        return cases_to_stop(gap, variance, alpha)
    most = log(2 * len(_BETS) / alpha) / float(growth.max())
    return solve(lambda cases: -_wealth_shortfall(cases * growth, alpha), most / 100, most)


def _betting_lower_limit(values: Floats, counts: Floats, alpha: float) -> float:
    mean = float(values @ counts / counts.sum())
    if mean <= 0:
        return 0.0

    def shortfall(candidate: float) -> float:
        log_wealths = np.log1p(np.outer(_BETS, values / candidate - 1)) @ counts
        return _wealth_shortfall(log_wealths, alpha)

    return solve(shortfall, mean * 1e-15, mean)


def _wealth_shortfall(log_wealths: Floats, alpha: float) -> float:
    """How far the log of the bets' mean wealth is below `log(2 / alpha)`, where a test rejects."""
    return log(2 * len(_BETS) / alpha) - float(np.logaddexp.reduce(log_wealths))
