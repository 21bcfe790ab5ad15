"""How far two raters, a grader and people, or the mistakes on two answers go together."""

from dataclasses import replace
from math import atanh, sqrt, tanh

import numpy as np

from truegap.stats.correction.audited import Flags
from truegap.stats.estimate import Fit, Limits, z_quantile
from truegap.stats.sample import Codes, Floats
from truegap.stats.weighted_rates import Rate, Weighting, rescaled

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
