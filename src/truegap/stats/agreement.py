"""How far two raters, a grader and people, or the mistakes on two answers go together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import atanh, floor, sqrt, tanh

import numpy as np

from truegap.stats.estimate import Fit, Limits, z_quantile
from truegap.stats.labelled_sample import Flags
from truegap.stats.sample import Codes, Floats
from truegap.stats.weighted_rates import Rate, Weighting, rescaled

# MERGED: How far two raters, a grader and people, or the mistakes on two answers go together.


_DRAWS = 2_000
_MOST_KINDS = 2_000


def fit_kappa(first: Floats, second: Floats, cases: Codes, graded: bool = False) -> Fit | None:
    """Cohen's (1960) kappa; for `graded` values from 0 to 1, with quadratic weights (Cohen 1968).

    The interval is that of the raters' disagreement, over what chance would give. There is no
    kappa if both raters gave one label throughout.

    >>> first = np.repeat([1.0, 1, 0, 0], [20, 5, 10, 15])
    >>> second = np.repeat([1.0, 0, 1, 0], [20, 5, 10, 15])
    >>> round(fit_kappa(first, second, np.arange(50)).estimate, 3)
    0.4
    """
    if graded:
        apart = (first - second) ** 2
        chance = first.var() + second.var() + (first.mean() - second.mean()) ** 2
    else:
        apart = 1.0 * (first != second)
        chance = 1 - sum((first == v).mean() * (second == v).mean() for v in np.unique(first))
    if chance < 1e-12:
        return None
    fit = rescaled(Rate.of(Weighting.whole(cases), apart).fit(), 1, -1 / float(chance))
    return replace(fit.within((-1, 1)), method="quadratic-kappa" if graded else "cohen-kappa")


def correlation_parts(weights: Floats, x: Floats, y: Floats) -> tuple[float, Floats] | None:
    """Pearson's r, and each answer's part in its error before weighting; None if either is flat."""
    x, y = (values - np.average(values, weights=weights) for values in (x, y))
    spreads = [sqrt(np.average(values**2, weights=weights)) for values in (x, y)]
    if min(spreads) < 1e-9:
        return None
    x, y = x / spreads[0], y / spreads[1]
    r = min(max(float(np.average(x * y, weights=weights)), -1.0), 1.0)
    return r, (x * y - r * (x * x + y * y) / 2) / weights.sum()


def fit_correlation(weighting: Weighting, x: Floats, y: Floats, inside: Flags) -> Fit | None:
    """Pearson's r among the answers `inside`, with its linearised error on Fisher's scale."""
    weights = weighting.weights * inside
    worth = weights.sum() ** 2 / (weights @ weights)
    if worth < 5 or (found := correlation_parts(weights, x, y)) is None:
        return None
    r, moves = found[0], weighting.influence(found[1] * inside)
    centre = atanh(r * (1 - 1e-9))
    error = sqrt(max(weighting.covariance(moves, moves), 0)) / max(1 - r * r, 1e-9)
    # In a small sample the linearised error runs low, and normal theory is the safer guide.
    error = max(error, 1 / sqrt(worth - 3))

    def limits(alpha: float) -> Limits:
        reach = z_quantile(alpha) * error / sqrt(weighting.shrinking(alpha))
        return min(tanh(centre - reach), r), max(tanh(centre + reach), r)

    return Fit(r, "fisher-z", limits)


def fit_shared(outcomes: Floats, weights: Floats, identical: Limits = (0, 0)) -> Fit | None:
    """How far mistakes on two answers to one case go together: 0 if independent, 1 if shared.

    It is the mix of those two that gives the grader's verdicts as many splits as they have. Each
    row of `outcomes` counts a case's answers: rightly passed, wrongly failed, wrongly passed and
    rightly failed. `identical` counts further pairs of one answer that passed, and that failed.
    The interval is a Bayesian bootstrap of the cases (Rubin 1981).

    >>> both, one, neither = [0, 2, 0, 0], [1, 1, 0, 0], [2, 0, 0, 0]
    >>> round(fit_shared(np.array([both] + [one] * 18 + [neither] * 81), np.ones(100)).estimate, 3)
    0.0
    >>> fit_shared(np.array([both] * 10 + [neither] * 90), np.ones(100)).estimate
    1.0
    """
    paired = outcomes.sum(axis=1) > 1
    if outcomes[paired, 1:3].sum() < 5:
        return None
    rows = np.column_stack([outcomes, weights])[paired]
    kinds, counts = np.unique(rows, axis=0, return_counts=True)
    terms = _pair_counts(kinds[:, :4]) * kinds[:, 4:]
    if len(counts) > _MOST_KINDS:
        # So many kinds of case are as well resampled in batches.
        terms = np.add.reduceat(terms * counts[:, None], np.arange(0, len(counts), 8))
        counts = np.ones(len(terms), np.intp)
    estimate = float(_shared(counts @ terms, identical))
    # Half a case of each kind stands in for mistakes that the sample may have missed.
    unseen = _pair_counts(np.array([[0, 2, 0, 0], [1, 1, 0, 0], [0, 0, 2, 0], [0, 0, 1, 1]]))
    terms = np.vstack([terms, unseen * np.mean(rows[:, 4])])
    shapes = np.append(counts, [0.5] * len(unseen))
    draws = _shared(
        np.random.default_rng(0).gamma(shapes, size=(_DRAWS, len(shapes))) @ terms, identical
    )

    def limits(alpha: float) -> Limits:
        low, high = np.quantile(draws, [alpha / 2, 1 - alpha / 2])
        return min(float(low), estimate), max(float(high), estimate)

    return Fit(estimate, "bayesian-bootstrap", limits)


def _pair_counts(outcomes: Floats) -> Floats:
    kept, lost, let_in, kept_out = outcomes.T
    right, wrong = kept + lost, let_in + kept_out
    alike = (right * (right - 1) / 2, wrong * (wrong - 1) / 2)
    split = (kept + let_in) * (lost + kept_out)
    return np.column_stack([right, wrong, lost, let_in, *alike, right * wrong, split])


def _shared(totals: Floats, identical: Limits) -> Floats:
    right, wrong, lost, let_in, both_right, both_wrong, differing, split = totals.T
    false_fail, false_pass = lost / np.maximum(right, 1e-12), let_in / np.maximum(wrong, 1e-12)
    independent = (
        (both_right + identical[0]) * 2 * false_fail * (1 - false_fail)
        + (both_wrong + identical[1]) * 2 * false_pass * (1 - false_pass)
        + differing * ((1 - false_fail) * (1 - false_pass) + false_fail * false_pass)
    )
    room = independent - differing * (1 - false_fail - false_pass)
    return np.asarray(np.clip((independent - split) / np.maximum(room, 1e-12), 0, 1), float)


# MERGED: How well a grader's number tells right answers from wrong, and which grader does so
# best.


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
