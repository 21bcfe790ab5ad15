"""Stricter levels for a verdict that is checked again as an audit's labels come in."""

from truegap.stats.estimate import alpha_of
from truegap.stats.sequential import boundary


def level_after(
    alpha: float, rounds: int, labelled: int, drawn: int, budget: int | None = None
) -> float:
    """The two-sided level for a look at `labelled` of the `drawn` cases, in round `rounds`.

    Within a `budget` fixed in advance, any number of looks together err at most `alpha` of the
    time. Without one, the first round has spent `alpha`, and the later ones get shares so small
    that they add about a seventh to it. A look at an unfinished round treats it as the budget.

    >>> level_after(0.05, 1, 100, 100), level_after(0.05, 2, 200, 200)
    (0.05, 0.0125)
    """
    if budget is not None:
        return alpha_of(boundary(alpha, max(labelled, 1), budget))
    share = alpha if rounds <= 1 else 2 * alpha / rounds**3
    return share if labelled >= drawn else alpha_of(boundary(share, max(labelled, 1), drawn))
