"""Stricter levels for a verdict that is checked again as labels come in."""

from math import log, sqrt

from truegap.stats.estimate import alpha_of, z_quantile

# The number of labels near which the boundary with no budget is tightest, over ten.
_MIXTURE = 20


def level_after(
    alpha: float, rounds: int, labelled: int, drawn: int, budget: int | None = None
) -> float:
    """The two-sided level for a look at `labelled` of the `drawn` cases, in round `rounds`.

    Within a `budget` fixed in advance, any number of looks together err at most `alpha` of the
    time (O'Brien and Fleming 1979). Without one, the first round has spent `alpha`, and the later
    ones get shares so small that they add about a fifth to it. A look at an unfinished round
    treats that round as the budget.

    >>> level_after(0.05, 1, 100, 100), level_after(0.05, 2, 200, 200)
    (0.05, 0.0125)
    """
    if budget is not None and drawn <= budget:
        return _within_budget(alpha, labelled, budget)
    share = alpha / max(rounds, 1 + (budget is not None)) ** 2
    return share if labelled >= drawn else _within_budget(share, labelled, drawn)


def level_at_any_time(alpha: float, labelled: int) -> float:
    """The level for looks with no end in sight: Robbins's (1970) normal mixture boundary."""
    grown = 1 + max(labelled, 1) / _MIXTURE
    return alpha_of(sqrt(grown / (grown - 1) * log(grown / alpha**2)))


def _within_budget(alpha: float, labelled: int, budget: int) -> float:
    return alpha_of(z_quantile(alpha / 2) * sqrt(budget / max(labelled, 1)))
