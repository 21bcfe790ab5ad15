"""Stricter levels for a verdict that is checked again as an audit's labels come in."""

from truegap.stats.estimate import alpha_of
from truegap.stats.sequential import boundary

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
