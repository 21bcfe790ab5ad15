"""How well a grader's number tells right answers from wrong, and which grader does so best."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import floor, sqrt

import numpy as np

from truegap.stats.correction.audited import Flags
from truegap.stats.estimate import Fit, Limits, z_quantile
from truegap.stats.sample import Codes, Floats
from truegap.stats.weighted_rates import Weighting

_FOLDS = 10


def best_threshold(scores: Floats, right: Flags, weights: Floats) -> float:
    """Passing the scores at or above this gives the highest J (Youden 1950).

    It is the roundest number that splits the scores so.

    >>> best_threshold(np.array([0.1, 0.3, 0.55, 0.63, 0.9]), np.arange(5) > 2, np.ones(5))
    0.6
    """
    values, passes, fails = _shares(scores, right, weights)
    best = int(np.argmax(np.round(np.cumsum((passes - fails)[::-1])[::-1], 12)))
    lowest, below = float(values[best]), float(values[best - 1]) if best else -np.inf
    rounded = (floor(round(lowest * 10**digits, 9)) / 10**digits for digits in range(12))
    return next((one for one in rounded if below < one <= lowest), lowest)


def held_out_passes(scores: Floats, right: Flags, weights: Floats, cases: Codes) -> Flags:
    """Whether each answer passes a threshold that was chosen without its case's labels."""
    folds = np.random.default_rng(0).permutation(cases.max() + 1)[cases] % _FOLDS
    passes = np.zeros(len(scores), bool)
    for held in (folds == fold for fold in np.unique(folds)):
        if (~held).any():
            passes[held] = scores[held] >= best_threshold(
                scores[~held], right[~held], weights[~held]
            )
    return passes


def fit_auc(weighting: Weighting, scores: Floats, right: Flags, inside: Flags) -> Fit:
    """The chance that a right answer outscores a wrong one, among the labelled ones `inside`.

    The variance is from each answer's placement (DeLong, DeLong and Clarke-Pearson 1988). The
    limits are Wilson's, for a sample of the size that has this variance.

    >>> scores, right = np.array([0.1, 0.4, 0.35, 0.8]), np.array([0, 0, 1, 1]) == 1
    >>> fit_auc(Weighting.whole(np.arange(4)), scores, right, np.ones(4, bool)).estimate
    0.75
    """
    weights = weighting.weights * inside
    values, passes, fails = _shares(scores, right, weights)
    beats = np.cumsum(fails) - fails / 2
    auc = min(float(passes @ beats), 1.0)
    places = np.searchsorted(values, scores)
    placed = np.where(right, beats[places], 1 - (np.cumsum(passes) - passes / 2)[places])
    totals = np.where(right, weights @ right, weights @ ~right)
    moves = weighting.influence((placed - auc) * inside / totals)
    # Perfect separation shows no variance; it is then worth only as much as the rarer kind.
    rarer = min(weights[kind].sum() ** 2 / (weights[kind] ** 2).sum() for kind in (right, ~right))
    size = (auc * (1 - auc) + 1 / rarer) / (max(weighting.covariance(moves, moves), 0) + rarer**-2)

    def limits(alpha: float) -> Limits:
        pull = z_quantile(alpha) ** 2 / (size * weighting.shrinking(alpha))
        reach = sqrt(pull * auc * (1 - auc) + pull**2 / 4)
        low, high = ((auc + pull / 2 + side * reach) / (1 + pull) for side in (-1, 1))
        return max(min(low, auc), 0.0), min(max(high, auc), 1.0)

    return Fit(auc, "delong-wilson", limits)


@dataclass(frozen=True, eq=False)
class Merit:
    """A grader's `value`, and each labelled answer's part in its error, before weighting.

    `unseen` is the variance that one more answer could add, of a kind not yet met.
    """

    value: float
    parts: Floats
    unseen: float


def could_be_best(weighting: Weighting, merits: Sequence[Merit], alpha: float) -> list[bool]:
    """A grader drops out only if another beats it on the same answers, at a one-sided level of
    `alpha` over its rivals: Bonferroni's form of subset selection (Gupta 1965)."""
    level = min(2 * alpha / max(len(merits) - 1, 1), 1.0)
    z = z_quantile(level) / sqrt(weighting.shrinking(min(level, 0.5)))

    def beats(one: Merit, other: Merit) -> bool:
        moves = weighting.influence(one.parts - other.parts)
        variance = max(weighting.covariance(moves, moves), 0) + max(one.unseen, other.unseen)
        return one.value - other.value > z * sqrt(variance)

    return [not any(beats(rival, own) for rival in merits) for own in merits]


def _shares(scores: Floats, right: Flags, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Each distinct score, and the share of the right answers and of the wrong that have it."""
    values, places = np.unique(scores, return_inverse=True)
    passes, fails = (np.bincount(places, weights * kind) for kind in (right, ~right))
    return values, passes / (passes.sum() or 1), fails / (fails.sum() or 1)
