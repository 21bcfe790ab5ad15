"""The interval that a typical run of a design would get, from the code that will analyse it.

Ratings, repeats and clusters get intervals that allow for what a sample may have missed, so a
normal formula would plan too few cases for them.
"""

from dataclasses import dataclass
from math import hypot, sqrt

import numpy as np
from scipy.special import betaincinv, ndtr, ndtri

from truegap.stats.estimate import Estimate, Limits, z_quantile
from truegap.stats.means import fit_paired_gap, fit_score, fit_unpaired_gap
from truegap.stats.planning.planned_eval import PlannedEval
from truegap.stats.roots import solve
from truegap.stats.sample import Floats, Sample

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
