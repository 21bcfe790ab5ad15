"""Many comparisons at once, with one chance of a false alarm between them all."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace

from truegap.stats.estimate import Estimate, Fit


def holm_p_values(p_values: Sequence[float]) -> list[float]:
    """Holm's (1979) adjusted p-values, in the order given.

    >>> holm_p_values([0.01, 0.04, 0.03])
    [0.03, 0.06, 0.06]
    """
    adjusted, highest = [1.0] * len(p_values), 0.0
    for step, place in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, (len(p_values) - step) * p_values[place])
        adjusted[place] = min(highest, 1.0)
    return adjusted


def holm(
    fits: Sequence[Fit], alpha: float, null: float = 0.0, family: int | None = None
) -> list[Estimate]:
    """Intervals that leave out `null` exactly where Holm's (1979) test rejects it.

    Each is Bonferroni's interval, so that all hold at once. Where only a later step of Holm's test
    rejects, the limit nearer to `null` is that step's. `family` is the number of comparisons, if
    it is more than those in `fits`.
    """
    size = max(family or 0, len(fits))
    found = [fit.at(alpha / size) for fit in fits]
    left = size
    while 0 < (remaining := size - sum(bool(one.side(null)) for one in found)) < left:
        left = remaining
        for place, one in enumerate(found):
            if not one.side(null) and (step := fits[place].at(alpha / left)).side(null):
                above = step.side(null) > 0
                found[place] = replace(one, low=step.low) if above else replace(one, high=step.high)
    return found


def fewest_cases(sizes: Sequence[int], alpha: float) -> int:
    """The smallest group worth testing among groups of these `sizes` (after Tarone 1990).

    In a smaller one, even a change in every case could be chance at the level that the larger ones
    leave it. Such groups cannot raise an alarm, so they need not make the test stricter.

    >>> fewest_cases([100, 100, 1, 1, 1], 0.05), fewest_cases([100] * 20, 0.05)
    (7, 10)
    """
    ordered, least = sorted(sizes), 1
    while 2.0 ** (1 - least) * max(len(ordered) - bisect_left(ordered, least), 1) > alpha:
        least += 1
    return least
