"""The power of a plain pass/fail eval, by putting its possible counts to the real interval."""

from bisect import bisect_left
from collections.abc import Callable
from math import sqrt

from scipy.special import betainc

from truegap.stats.means import fit_paired_gap, fit_unpaired_gap
from truegap.stats.planning.planned_eval import PlannedEval
from truegap.stats.sample import Sample

_TAIL, _NEGLIGIBLE = 5.0, 1e-5


def exact_power(design: PlannedEval, cases: int) -> float:
    """The chance that the interval clears the design's null. Its cost grows with the counts.

    >>> round(exact_power(PlannedEval(old=0.82, gap=0.03, disagreement=0.1), 870), 2)
    0.81
    """
    against, towards = counted_rates(design)
    bounds, cautious = design.bounds, design.cautious

    def clears(first: int, second: int) -> bool:
        if design.paired:
            changes = Sample.of((-1, 1, 0), (first, second, cases - first - second))
            fit = fit_paired_gap(changes, bounds, True, cautious)
        else:
            old, new = (Sample.of((1, 0), (passes, cases - passes)) for passes in (first, second))
            fit = fit_unpaired_gap(old, new, bounds, True, cautious)
        return fit.limits(design.alpha)[0] > design.null

    if design.paired:
        towards = min(towards / (1 - against), 1.0) if against < 1 else 0.0
    mean, spread = cases * against, _TAIL * sqrt(cases * against * (1 - against)) + 2
    low, high = max(int(mean - spread), 0), min(int(mean + spread), cases)
    power, lead = 0.0, round(cases * design.null)
    for first in range(low, high + 1):
        chance = _at_least(first, cases, against) - _at_least(first + 1, cases, against)
        if chance < _NEGLIGIBLE:
            continue
        left = cases - first if design.paired else cases
        needed = _first(lambda second: clears(first, second), first + lead, left)  # noqa: B023
        power, lead = power + chance * _at_least(needed, left, towards), needed - first
    return min(power, 1.0)


def counted_rates(design: PlannedEval) -> tuple[float, float]:
    """The rates of the two counts that decide: broken and fixed cases, or each version's passes."""
    gap, changed = design.observed_gap, design.observed_disagreement
    rates = ((changed - gap) / 2, (changed + gap) / 2) if design.paired else design.observed_scores
    against, towards = (min(max(rate, 0.0), 1.0) for rate in rates[:: design.direction])
    return against, towards


def _at_least(count: int, trials: int, rate: float) -> float:
    if not 0 < count <= trials:
        return float(count <= 0)
    return float(betainc(count, trials - count + 1, rate))


def _first(holds: Callable[[int], bool], guess: int, most: int) -> int:
    """The least count that `holds`, or one past `most`. It is quick from a close `guess`."""
    guess, step = min(max(guess, 0), most), 1
    if holds(guess):
        while guess - step >= 0 and holds(guess - step):
            guess, step = guess - step, 2 * step
        low, high = max(guess - step + 1, 0), guess
    else:
        while guess + step <= most and not holds(guess + step):
            guess, step = guess + step, 2 * step
        low, high = guess + 1, min(guess + step, most + 1)
    return bisect_left(range(high), True, low, key=holds)
