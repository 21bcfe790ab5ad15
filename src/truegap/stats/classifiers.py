"""A classifier's statistics, and each case's influence on them.

`weights` has an entry for each case, and adds up to 1. Where the other arrays have an entry for
each answer, `places` numbers its case and `shares` is its part of that case.
"""

import numpy as np

from truegap.stats.estimate import Fit, Limits
from truegap.stats.influence import Influence
from truegap.stats.sample import Codes, Floats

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
