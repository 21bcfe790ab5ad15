"""Cases needed, power, and the smallest gap that a number of cases can show."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from math import ceil, hypot, inf, sqrt

from scipy.special import ndtri

from truegap.stats.estimate import z_quantile
from truegap.stats.planning.exact import counted_rates, exact_power
from truegap.stats.planning.planned_eval import PlannedEval
from truegap.stats.planning.typical import typical_margin, typical_power
from truegap.stats.power import cases_for
from truegap.stats.roots import solve

MOST_CASES = 10**10
# The textbook figure stands while the real analysis comes this close to what was asked for.
_POWER_SHORT, _POWER_OVER, _MARGIN_OFF = 0.01, 0.02, 0.02
_SAFE_SIDE = 0.1
# The variance of a count at which its steps no longer matter.
_SMOOTH = 80


def formula_cases(design: PlannedEval) -> float:
    """The normal formula's answer: Connor's (1987) if paired, and the pooled one if not."""
    variance = sum(design.variances)
    if design.margin is not None:
        room = design.grader.j**2 * (design.margin**2 - design.least_margin**2)
        return z_quantile(design.alpha) ** 2 * variance * design.effect / room if room > 0 else inf
    if design.distance <= 0:
        return inf
    null_variance = variance
    if design.sd is None and not design.allowed:
        null_variance += design.observed_gap**2 / (1 if design.paired else 2)
    needed = cases_for(design.distance, null_variance, variance, design.alpha, design.power)
    return needed * design.effect


@lru_cache(maxsize=4096)
def cases_needed(design: PlannedEval) -> int | None:
    """The cases that reach the goal, for each version; None if no number that one could run does.

    >>> cases_needed(PlannedEval(old=0.82, gap=0.03, disagreement=0.1))
    870
    """
    if design.grader.j <= 0 or (formula := formula_cases(design)) > MOST_CASES:
        return None
    if has_formula(design) and _stands(design, cases := max(ceil(formula - 1e-9), 1)):
        return cases
    step = design.cluster_size

    def surplus(units: int) -> float:
        cases = ceil(units * step)
        if design.margin is not None:
            return design.margin / margin_with(design, cases) - 1
        # A hundredth more failed runs than were asked for is within the error of the power.
        return _probit(power_with(design, cases)) - _probit(1 - 1.01 * (1 - design.power))

    units = fewest(surplus, formula / step, 2, int(MOST_CASES / step))
    return None if units is None else ceil(units * step)


@lru_cache(maxsize=4096)
def power_with(design: PlannedEval, cases: int) -> float:
    """The chance that so many cases show the gap, or pass the gate."""
    if design.pass_fail and not design.clustered:
        rate = counted_rates(design)[0]
        if cases * rate * (1 - rate) < _SMOOTH:
            return exact_power(design, cases)
    return typical_power(design, cases)


@lru_cache(maxsize=4096)
def margin_with(design: PlannedEval, cases: int) -> float:
    """How far either way the interval from so many cases is expected to reach."""
    return hypot(typical_margin(design, cases), design.least_margin)


def detectable(design: PlannedEval, cases: int) -> float | None:
    """The smallest true gap that so many cases reliably show; for a gate, the smallest loss that
    they reliably rule out. None if not even the largest possible one would do.

    >>> round(detectable(PlannedEval(old=0.82, disagreement=0.1), 100), 3)
    0.088
    """
    low, high = design.bounds
    gaining = design.direction * (-1 if design.allowed else 1) > 0
    room = high - design.old if gaining else design.old - low
    room = min(room, inf if design.sd is None else 100 * design.sd)

    def sized(size: float) -> PlannedEval:
        if design.allowed:
            return replace(design, allowed=size)
        return replace(design, gap=design.direction * size)

    def surplus(size: float) -> float:
        return _probit(power_with(sized(size), cases)) - _probit(design.power)

    if room <= 0:
        return None
    least = room * 1e-9
    size = solve(lambda size: sqrt(cases / (formula_cases(sized(size)) or 1e-9)) - 1, least, room)
    target = design.allowed or abs(design.gap)
    # The formula may err on the safe side, but not so far as to put a target in reach out of it.
    agrees = not 0 < target < size or cases < (cases_needed(design) or inf)
    spare = power_with(sized(size), cases) - design.power
    if has_formula(design) and agrees and -_POWER_SHORT <= spare <= _SAFE_SIDE:
        return size
    top = size
    while surplus(top) < 0:
        if top >= room:
            return None
        top = min(max(2 * top, 1 / cases / 10 * room), room)
    return solve(surplus, top / 4, top, 1e-3)


def fewest(surplus: Callable[[int], float], guess: float, least: int, most: int) -> int | None:
    """The least count with a `surplus` of zero or more, to a part in a thousand.

    It is quick if `surplus` grows as the root of the count does.
    """
    low = high = min(max(ceil(guess), least), most)
    while surplus(high) < 0:
        if high >= most:
            return None
        low, high = high, min(ceil(high * (1.25 if high < 2 * guess else 3)), most)
    while low > least and surplus(low) >= 0:
        low, high = max(int(low / 1.25), least), low
    if low == high or surplus(low) >= 0:
        return low
    while high - low > max(1, high // 1000):
        short, spare = -surplus(low), surplus(high)
        share = min(max(short / (short + spare), 0.1), 0.9)
        middle = min(max(round(low + (high - low) * share), low + 1), high - 1)
        low, high = (middle, high) if surplus(middle) < 0 else (low, middle)
    return high


def has_formula(design: PlannedEval) -> bool:
    """Whether a textbook formula describes the interval that will be used."""
    return design.pass_fail and not design.clustered and not design.cautious


def _stands(design: PlannedEval, cases: int) -> bool:
    if design.margin is not None:
        return abs(margin_with(design, cases) / design.margin - 1) <= _MARGIN_OFF
    # A point of power matters more where few runs are meant to fail.
    scale = min((1 - design.power) / 0.2, 1)
    return -_POWER_SHORT <= (power_with(design, cases) - design.power) / scale <= _POWER_OVER


def _probit(chance: float) -> float:
    return float(ndtri(min(max(chance, 1e-9), 1 - 1e-9)))
