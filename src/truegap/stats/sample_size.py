"""Cases needed, power, and the smallest gap that a number of cases can show."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from math import ceil, hypot, inf, sqrt

import numpy as np
from scipy.special import betainc, betaincinv, ndtr, ndtri

from truegap.stats.estimate import Estimate, Limits, z_quantile
from truegap.stats.means import fit_paired_gap, fit_score, fit_unpaired_gap
from truegap.stats.planned_eval import PlannedEval
from truegap.stats.power import cases_for
from truegap.stats.roots import solve
from truegap.stats.sample import Floats, Sample

# MERGED: The power of a plain pass/fail eval, by putting its possible counts to the real
# interval.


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


# MERGED: The interval that a typical run of a design would get, from the code that will analyse
# it.  Ratings, repeats and clusters get intervals that allow for what a sample may have missed,
# so a normal formula would plan too few cases for them.


_QUANTILES = (np.arange(16) + 0.5) / 16
# Past these sizes an interval is all but the normal one, and what is left of the excess fades.
_MOST_CLUSTERS, _MOST_CASES = 300, 10**7
_LONGEST_RATING = 10


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The values that a case can have, in rising order, and their chances."""

    values: Floats
    chances: Floats

    @property
    def mean(self) -> float:
        return float(self.values @ self.chances)

    def moment(self, order: int) -> float:
        return float((self.values - self.mean) ** order @ self.chances)

    def moved(self, shift: float) -> "Outcomes":
        """The likeliest way for a sample's mean to be off by `shift`."""
        if not (variance := self.moment(2)):
            return self
        chances = self.chances * np.maximum(1 + shift * (self.values - self.mean) / variance, 0)
        return Outcomes(self.values, chances / chances.sum())


def typical_power(design: PlannedEval, cases: float) -> float:
    """The chance that the estimate lies further from the null than its interval reaches."""
    error, sides = standard_error(design, cases), outcomes(design)
    reach = z_quantile(design.alpha) * error
    for _ in range(2):
        # What matters is the reach of a run that only just succeeds.
        shift = min(max(reach - design.distance, -3 * error), 3 * error)
        reach = _reaches(design, sides, cases, shift)[0]
    spread = hypot(error, reach * _wobble(design, sides, cases, reach))
    spare = design.distance - reach
    return float(ndtr(spare / spread) if spread else spare > 0)


def typical_margin(design: PlannedEval, cases: float) -> float:
    """Half the width of the interval, on the true scale."""
    return sum(_reaches(design, outcomes(design), cases, 0.0)) / 2 / design.grader.j


def standard_error(design: PlannedEval, cases: float) -> float:
    return sqrt(sum(design.variances) * design.effect / cases)


def outcomes(design: PlannedEval) -> list[Outcomes]:
    """What the grader reports: the gain on a case if paired, else each version's score."""
    low, high = design.bounds
    if not design.paired:
        means = design.observed_scores[:: design.direction]
        return [
            _two_values(mean) if design.pass_fail else _spread(mean, variance, design.bounds)
            for mean, variance in zip(means, design.variances, strict=False)
        ]
    gain, (variance,) = design.direction * design.observed_gap, design.variances
    square = variance + gain**2
    if design.sd is not None:
        # Ratings move by whole steps, and so few kinds of change get a wider interval.
        if design.repeats == 1 and 1 < high - low <= _LONGEST_RATING and abs(gain) <= square <= 1:
            return [_steps(gain, square, 1.0)]
        return [_spread(gain, variance, (low - high, high - low))]
    # A case changes by a whole point, or by the smaller steps of repeats that come and go.
    luck = design.answer_variances[0] * design.luck / design.repeats
    step = sqrt(1 - luck / square * (1 - min(1.5 / design.repeats, 1))) if square else 1.0
    return [_steps(gain, square, max(min(step, square / abs(gain) if gain else 1.0), sqrt(square)))]


def _steps(gain: float, square: float, step: float) -> Outcomes:
    """A step down, none or a step up, with this mean and mean square."""
    down, up = (max(square / step**2 + sign * gain / step, 0) / 2 for sign in (-1, 1))
    return Outcomes(np.array([-step, 0, step]), np.array([down, max(1 - down - up, 0), up]))


def _two_values(rate: float) -> Outcomes:
    return Outcomes(np.array([0.0, 1.0]), np.array([1 - rate, rate]).clip(0, 1))


def _spread(mean: float, variance: float, bounds: Limits) -> Outcomes:
    """Quantiles of the beta distribution with this mean and variance."""
    far = 30 * sqrt(variance)
    low, high = max(bounds[0], mean - far), min(bounds[1], mean + far)
    room = (mean - low) * (high - mean)
    if room <= 0:
        return Outcomes(np.array([mean]), np.ones(1))
    place, size = (mean - low) / (high - low), room / variance - 1
    if size > 0:
        values = low + (high - low) * betaincinv(place * size, (1 - place) * size, _QUANTILES)
        values -= values.mean()
        values = (mean + values * sqrt(variance / (values.var() or variance))).clip(low, high)
        if abs(values.var() / variance - 1) < 0.02:
            return Outcomes(values, np.full(len(values), 1 / len(values)))
    # Too lopsided for so few quantiles: one rare value on the far bound, and one usual value.
    rare = low if place > 0.5 else high
    chance = min(variance / (variance + (rare - mean) ** 2), place, 1 - place)
    ends = sorted([(rare, chance), ((mean - chance * rare) / (1 - chance), 1 - chance)])
    return Outcomes(*np.array(ends).T)


def _reaches(design: PlannedEval, sides: list[Outcomes], cases: float, shift: float) -> Limits:
    """How far the interval reaches down and up, for a run whose estimate is off by `shift`."""
    most = _MOST_CLUSTERS * design.cluster_size if design.clustered else _MOST_CASES
    built = min(cases, most)
    found = _estimate(design, sides, built, shift * sqrt(cases / built))
    normal = z_quantile(design.alpha) * standard_error(design, built)
    below, above = (
        normal * sqrt(built / cases) + (reach - normal) * (built / cases) ** (1.5 if normal else 1)
        for reach in (found.estimate - found.low, found.high - found.estimate)
    )
    return below, above


def _estimate(design: PlannedEval, sides: list[Outcomes], cases: float, shift: float) -> Estimate:
    total = sum(design.variances) or 1.0
    signs = (-1, 1)[-len(sides) :]
    samples = [
        _sample(design, side.moved(sign * shift * side.moment(2) / total), cases)
        for side, sign in zip(sides, signs, strict=True)
    ]
    method = design.bounds, design.pass_fail, design.cautious
    if design.layout == "unpaired":
        return fit_unpaired_gap(samples[0], samples[1], *method).at(design.alpha)
    return (fit_paired_gap if design.paired else fit_score)(samples[0], *method).at(design.alpha)


def _sample(design: PlannedEval, side: Outcomes, cases: float) -> Sample:
    if not design.clustered:
        counts = side.chances * cases
        if design.pass_fail:
            # These intervals take whole counts.
            counts = np.diff(np.round(np.cumsum([0, *counts])))
        return Sample(side.values, counts)
    clusters = max(round(cases / design.cluster_size), 2)
    wanted = side.moment(2) * design.effect / design.cluster_size * (1 - 1 / clusters)
    cuts = ndtri(np.cumsum([0, *side.chances]).clip(1e-15, 1 - 1e-15))
    levels = ndtri((np.arange(clusters) + 0.5) / clusters)[:, None]

    def chances(pull: float) -> Floats:
        """Each cluster's own chances, where its cases share a normal level with this `pull`."""
        table = np.abs(np.diff(ndtr((cuts - pull * levels) / sqrt(1 - pull**2)))) + 1e-30
        for _ in range(3):
            table *= (side.chances + 1e-30) / table.mean(axis=0)
            table /= table.sum(axis=1, keepdims=True)
        return np.asarray(table)

    pull = solve(lambda pull: float((chances(pull) @ side.values).var()) - wanted, 0, 0.99, 1e-3)
    codes = np.repeat(np.arange(clusters), len(side.values))
    counts = (chances(pull) * (side.chances > 0)).ravel() * design.cluster_size
    return Sample(np.tile(side.values, clusters), counts, codes)


def _wobble(design: PlannedEval, sides: list[Outcomes], cases: float, reach: float) -> float:
    """How much the reach varies between runs with one estimate, as a share of itself."""
    if not all(side.moment(2) for side in sides):
        return 0.0
    if design.clustered:
        unsure = 2 / max(cases / design.cluster_size - 1, 1)
    else:
        second, third, fourth = (sides[0].moment(order) for order in (2, 3, 4))
        unsure = max(fourth / second**2 - 1 - third**2 / second**3, 0) / cases
    # Only the part of the reach that the data decide varies; the allowances stay.
    measured = min(z_quantile(design.alpha) * standard_error(design, cases) / reach, 1) ** 2
    return measured * sqrt(unsure / len(sides)) / 2


# MERGED: Cases needed, power, and the smallest gap that a number of cases can show.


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
