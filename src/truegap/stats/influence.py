"""Intervals for statistics that are not means, from each case's influence on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import hypot, sqrt

import numpy as np

from truegap.stats.clusters import design_effect
from truegap.stats.estimate import Fit, Limits, alpha_of, difference, t_quantile, z_quantile
from truegap.stats.means import fit_mean_ratio
from truegap.stats.rates import clopper_pearson, wilson
from truegap.stats.sample import Codes, Floats, Sample
from truegap.stats.strata import variance_of_mean, weighted_size
from truegap.stats.unseen import RETRY, largest_change

# MERGED: Intervals for statistics that are not means, from each case's influence on them.


@dataclass(frozen=True, eq=False)
class Influence:
    """To first order, the `estimate` moves as the weighted mean of the cases' `pulls` does.

    `step` is how far one case moves it by turning from right to wrong: one over the cases that it
    rests on. `bias` is how far it is thought to overstate. Where cases move it by degrees,
    `gradual` of them show its spread, and unseen changes are taken to be like those seen.
    """

    estimate: float
    pulls: Floats
    step: float
    bias: float = 0.0
    gradual: float = 0.0


@dataclass(frozen=True, eq=False)
class Spread:
    """The variance of the mean of a `sample` of pulls."""

    sample: Sample
    conservative: bool = False

    @cached_property
    def design(self) -> tuple[float, float]:
        return design_effect(self.sample, conservative=self.conservative)

    @cached_property
    def variance(self) -> float:
        return variance_of_mean(self.sample) * self.design[0]

    def level(self, alpha: float) -> float:
        """The level at which a normal interval is as wide as Student's, for few clusters."""
        if self.sample.clusters is None:
            return alpha
        return alpha_of(t_quantile(alpha, self.design[1]))


def fit_share(found: Influence, sample: Sample, method: str, conservative: bool = False) -> Fit:
    """A statistic from 0 to 1, as a rate on the cases that it is worth (Korn and Graubard 1998).

    `sample` holds the pulls. One case is taken to have gone the other way unseen, so that a
    statistic of 1, which shows no variance, is worth just the cases that it rests on.
    """
    share, spread = found.estimate, Spread(sample, conservative)
    unseen = found.step**2 * spread.design[0]
    cases = (share * (1 - share) + found.step) / (spread.variance + unseen)
    interval = clopper_pearson if conservative else wilson

    def limits(alpha: float) -> Limits:
        return interval(share * cases, cases, spread.level(alpha))

    return Fit(share, method, limits)


def fit_gap(
    found: Sequence[Influence],
    fits: Sequence[Fit],
    samples: Sequence[Sample] | None,
    conservative: bool = False,
) -> Fit:
    """New minus old, which comes first in each argument. Paired cases give `samples` of pulls.

    For separate cases it is MOVER (Zou and Donner 2008). For the same cases, that is narrowed by
    as much as pairing narrows the pulls. As Agresti and Coull (1998) do for a rate, z²/2 changed
    cases are added, so that versions that agree on every case still get an interval.
    """
    apart = difference(fits[1], fits[0], f"mover-{fits[1].method}")
    bias = found[1].bias - found[0].bias
    if samples is None:
        return allowing_bias(apart, bias)
    old, new = (Spread(sample, conservative) for sample in samples)
    change = Spread(samples[0].with_values(samples[1].values - samples[0].values), conservative)
    step, size = hypot(found[0].step, found[1].step) / sqrt(2), weighted_size(change.sample)
    seen = (
        largest_change(change.sample, step * size, conservative) / size
        if found[0].gradual
        else step
    )

    def limits(alpha: float) -> Limits:
        z = z_quantile(alpha)
        added = z * z / 2 * change.design[0]
        paired = change.variance + added * step**2
        if seen < step:
            # The spread is then all that there is to go by, and few cases may have shown it.
            student = t_quantile(alpha, max(found[0].gradual - 1, 1)) / z
            paired = min(paired, (change.variance + added * seen**2) * student**2)
        kept = sqrt(paired / (old.variance + new.variance + added * step**2))
        low, high = (apart.estimate + (end - apart.estimate) * kept for end in apart.limits(alpha))
        return low, high

    return allowing_bias(Fit(apart.estimate, apart.method, limits), bias)


def allowing_bias(fit: Fit, bias: float) -> Fit:
    """The same estimate, with an interval that also holds the one moved back by its `bias`."""

    def limits(alpha: float) -> Limits:
        low, high = fit.limits(alpha)
        return low - max(bias, 0.0), high - min(bias, 0.0)

    return Fit(fit.estimate, fit.method, limits)


# MERGED: A ratio of two sums over the same cases.


def ratio_of_sums(top: Floats, bottom: Floats, weights: Floats, largest: float) -> Influence:
    """The ratio and its pulls (Cochran 1977, chapter 6).

    A step is one case's worth of the top or of the bottom. Where the top is 0 throughout, it is a
    case with the `largest` ratio.
    """
    above, below = float(weights @ top), float(weights @ bottom)
    ratio = above / below
    step = float(weights**2 @ bottom**2) / below**2
    step = (
        max(ratio * step, float(weights**2 @ top**2) / (above * below)) if above else largest * step
    )
    return Influence(ratio, (top - ratio * bottom) / below, step)


def fit_ratio(
    top: Sample, bottom: Sample, largest: float, part_of_whole: bool, conservative: bool = False
) -> Fit:
    """The jackknife on the log scale. The samples hold the same cases in the same order.

    A `part_of_whole` is most skewed near either end, so it is fitted from the nearer one.
    """
    if part_of_whole and 2 * top.mean > bottom.mean:
        rest = fit_ratio(
            top.with_values(bottom.values - top.values), bottom, 1, False, conservative
        )

        def mirrored(alpha: float) -> Limits:
            low, high = rest.limits(alpha)
            return max(1 - high, 0.0), 1 - low

        return Fit(top.mean / bottom.mean, rest.method, mirrored)
    if fit := fit_mean_ratio(bottom, top, True, RETRY if conservative else None):
        return fit
    # Nothing was counted, but a share of the cases with the `largest` ratio could be unseen.
    spread = Spread(top)
    squares = float((bottom.weights**2 / bottom.counts) @ bottom.values**2)
    cases = bottom.mean**2 / squares / spread.design[0]
    return Fit(0.0, "clopper-pearson", lambda a: (0.0, largest * clopper_pearson(0, cases, a)[1]))


# MERGED: A classifier's statistics, and each case's influence on them.  `weights` has an entry
# for each case, and adds up to 1. Where the other arrays have an entry for each answer, `places`
# numbers its case and `shares` is its part of that case.


NO_CLASS = -1


def rate_among(hits: Floats, among: Floats, weights: Floats) -> Influence:
    """The sum of the cases' `hits` over that of `among`, as precision and recall are.

    >>> rate_among(np.array([1.0, 0, 0]), np.array([1.0, 1, 0]), np.full(3, 1 / 3)).estimate
    0.5
    """
    total = float(weights @ among)
    rate = float(weights @ hits) / total
    return Influence(rate, (hits - rate * among) / total, float(weights**2 @ among) / total**2)


def f1_of(rate: float) -> float:
    """F1, from the share found of the cases that are of the class or are predicted to be.

    >>> round(f1_of(6 / (6 + 1 + 3)), 9)
    0.75
    """
    return 2 * rate / (1 + rate)


def fit_f1(rate: Fit) -> Fit:
    def limits(alpha: float) -> Limits:
        low, high = rate.limits(alpha)
        return f1_of(low), f1_of(high)

    return Fit(f1_of(rate.estimate), rate.method, limits)


def f1_influence(rate: Influence) -> Influence:
    slope = 2 / (1 + rate.estimate) ** 2
    return Influence(f1_of(rate.estimate), rate.pulls * slope, rate.step * slope)


def macro_f1(
    truth: Codes, predicted: Codes, places: Codes, shares: Floats, weights: Floats
) -> Influence:
    """The mean F1 of the classes in `truth`, with the jackknife's pulls and bias (Miller 1974).

    Classes are numbered from 0, and an answer that failed has predicted `NO_CLASS`. With many
    small classes, a derivative would miss what leaving a case out shows: that a class can vanish.
    """
    if (failed := predicted == NO_CLASS).any():
        predicted = np.where(failed, _nearest_in_size(truth), predicted)
    classes, right = int(max(truth.max(), predicted.max())) + 1, truth == predicted
    strayed = ~right
    # An entry for each class that an answer touches: its own, and any other that it predicted.
    owners, kinds = np.r_[places, places[strayed]], np.r_[truth, predicted[strayed]]
    none = np.zeros(int(strayed.sum()))
    terms = [
        np.r_[shares * right, none],
        np.r_[shares, none],
        np.r_[shares * right, shares[strayed]],
    ]
    if len(places) > len(weights):
        cells, entries = np.unique(owners * classes + kinds, return_inverse=True)
        (owners, kinds), terms = divmod(cells, classes), [_totals(entries, t) for t in terms]
    own = [term * weights[owners] for term in terms]
    whole = [_totals(kinds, term, classes) for term in own]
    least = 1e-9 * weights[weights > 0].min()

    def f1(hits: Floats, true: Floats, said: Floats) -> tuple[Floats, Floats]:
        present = true > least
        return 2 * hits * present / np.maximum(true + said, least), present * 1.0

    each, present = f1(*whole)
    count = float(present.sum())
    estimate = float(each.sum()) / count
    without, kept = f1(*(total[kinds] - part for total, part in zip(whole, own, strict=True)))
    lost = _totals(owners, present[kinds] - kept, len(weights))
    fall = _totals(owners, each[kinds] - without, len(weights))
    moves = (fall - estimate * lost) / np.maximum(count - lost, 1)
    squares = _totals(kinds, own[1] * weights[owners], classes)
    step = float((present * squares / np.maximum(whole[1], least) ** 2).sum()) / count**2
    sizes = np.bincount(kinds[own[1] > 0], minlength=classes)
    bias = estimate * _unseen_share(sizes) - float(moves.sum())
    return Influence(estimate, moves / np.where(weights > 0, weights, 1.0), step, bias)


def _nearest_in_size(truth: Codes) -> Codes:
    """A wrong class for each answer. With none at all, giving no answer would raise a precision."""
    order = np.argsort(-np.bincount(truth), kind="stable")
    other = np.empty_like(order)
    other[order] = np.r_[order[1], order[:-1]]
    return np.asarray(other[truth])


def _unseen_share(sizes: Codes) -> float:
    """The share of all classes that have no case, beyond those that the jackknife allows for.

    That is one for each class with a single case. Where those abound, Chao (1984) expects more.
    """
    single, double = int((sizes == 1).sum()), int((sizes == 2).sum())
    unseen = single**2 / (2 * max(double, 1))
    return max(unseen - single, 0.0) / (int((sizes > 0).sum()) + unseen)


def auc(
    positive: Floats, confidence: Floats, places: Codes, shares: Floats, weights: Floats
) -> Influence:
    """The chance that a positive outranks a negative, with the pulls of DeLong et al. (1988)."""
    ranked = placements(positive, confidence, shares * weights[places])
    pulls, steps, estimate = np.zeros(len(weights)), [], 0.0
    for member in (positive, 1 - positive):
        among = _totals(places, shares * member, len(weights))
        hits = _totals(places, shares * member * ranked, len(weights))
        side = rate_among(hits, among, weights)
        # Each class spends a case on its own mean.
        pulls += side.pulls / max(1 - side.step, 0.5) ** 0.5
        steps.append(side.step)
        estimate = min(side.estimate, 1.0)
    # A case that loses its signal falls to the middle of the ranking, which is half the way.
    return Influence(estimate, pulls, max(steps) / 2, gradual=1 / max(steps))


def placements(positive: Floats, confidence: Floats, masses: Floats) -> Floats:
    """For each answer, the share of the other class that it is rightly ranked against.

    >>> placements(np.array([0.0, 1, 0, 1]), np.array([1.0, 2, 3, 4]), np.ones(4)).tolist()
    [1.0, 0.5, 0.5, 1.0]
    """
    ranks = np.unique(confidence, return_inverse=True)[1]

    def below(member: Floats) -> Floats:
        tied = _totals(ranks, masses * member)
        return np.asarray(((np.cumsum(tied) - tied / 2) / (tied.sum() or 1.0))[ranks])

    return np.where(positive > 0, below(1 - positive), 1 - below(positive)).clip(0, 1)


def _totals(groups: Codes, terms: Floats, size: int = 0) -> Floats:
    return np.asarray(np.bincount(groups, terms, size), dtype=float)
