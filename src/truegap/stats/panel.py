"""A panel of graders: its consensus, strata by its disagreement, and its prediction of a label.

This is active inference (Zrnic and Candès 2024) in a stratified design: labels are spent where a
prediction is least sure, and the prediction is corrected by the weighted labels. The panel only
decides where to label and what to subtract. However wrong it is, the estimate stays unbiased.

Every grader's marks are first put on one scale, from 0 to 1.
"""

from typing import NamedTuple

import numpy as np

from truegap.stats.sample import Codes, Floats

# The share of a grader's marks at each end that is clipped, so that outliers do not set its scale.
_CLIPPED = 0.005
# No grader is taken to be surer than this, or two copies of one grader would outvote all the rest.
_MAX_LOADING = 0.95
_ITERATIONS = 30
# The variance to plan for in a case on which all graders agree: at least one answer in 65 is
# misjudged.
_UNANIMOUS_VARIANCE = 0.03
# Each stratum is cut to get about this many labels, which is enough to estimate its variance.
_LABELS_PER_STRATUM = 12
_MAX_LEVELS = 5
# The intercept of the logistic regression is barely penalised, since pass rates can be extreme.
_INTERCEPT_PENALTY = 0.1


class Consensus(NamedTuple):
    """The panel's `mark` for each answer, from 0 to 1, and the `variance` of a label about it."""

    mark: Floats
    variance: Floats


def consensus(scores: Floats, signals: Floats, pass_fail: bool) -> Consensus:
    """A weighted mean of the graders' marks, which needs no label.

    The weights are those of a one-factor model's scores, so a grader that agrees with the others
    counts for more, and one that runs the other way is turned round. For pass/fail, the weighted
    share of passes is extremised by doubling its log odds, because several graders that agree are
    right more often than one is.

    Args:
        scores: The main grader's mark for each answer, from 0 to 1. It settles a tied vote.
        signals: A row for each further grader, on any scale, with NaN for a missing mark.
        pass_fail: Whether people will say pass or fail.

    Returns:
        The consensus on each answer. For ratings, its variance is that of the graders' marks.

    References:
        Bartlett (1937), British Journal of Psychology 28:97, for the weights.
        Baron and others (2014), Decision Analysis 11:133, for extremising.

    Of three equally good graders, two pass the last answer. Their odds of 2 are squared:

    >>> marks = np.array([[1.0, 0, 1, 0, 1], [1, 0, 0, 1, 1], [1, 0, 1, 1, 0]])
    >>> marks = np.hstack([marks, np.tile([1.0, 0], (3, 5))])
    >>> consensus(marks[0], marks[1:], pass_fail=True).mark[[0, 1, 4]].round(6).tolist()
    [1.0, 0.0, 0.8]
    """
    low, high = np.nanquantile(signals, [_CLIPPED, 1 - _CLIPPED], axis=1, keepdims=True)
    rescaled = np.clip((signals - low) / np.where(high > low, high - low, np.nan), 0, 1)
    marks = np.vstack([scores, rescaled[(high > low).ravel()]])
    weights = _factor_weights(marks)
    weights[0] = max(weights[0], 0) + 1e-6
    marks[weights < 0] = 1 - marks[weights < 0]
    votes = np.abs(weights)[:, None] * ~np.isnan(marks)
    votes, marks = votes / votes.sum(axis=0), np.nan_to_num(marks)
    mean = (votes * marks).sum(axis=0)
    if not pass_fail:
        return Consensus(mean, (votes * (marks - mean) ** 2).sum(axis=0))
    chance = mean**2 / (mean**2 + (1 - mean) ** 2)
    return Consensus(chance, chance * (1 - chance))


def _factor_weights(marks: Floats) -> Floats:
    """Each grader's loading over its unique variance, by principal axis factoring.

    The weights are for marks on one scale, and not for standardised ones, so a grader gains nothing
    by seldom departing from its usual mark.
    """
    centred = np.nan_to_num(marks - np.nanmean(marks, axis=1, keepdims=True))
    unit = centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-12)
    correlations = unit @ unit.T
    loadings = np.abs(correlations - np.eye(len(marks)) * correlations).max(axis=1) ** 0.5
    for _ in range(_ITERATIONS):
        np.fill_diagonal(correlations, loadings**2)
        values, vectors = np.linalg.eigh(correlations)
        loadings = np.clip(vectors[:, -1] * max(values[-1], 0) ** 0.5, -_MAX_LOADING, _MAX_LOADING)
    # The first grader says which way is up. If it is near to guessing, the others do.
    loadings *= np.sign(loadings[0] + loadings.mean() / 5)
    return np.asarray(loadings / (1 - loadings**2))


def planned_variance(marks: Floats, variances: Floats) -> Floats:
    """Each case's variance, by which to allocate labels.

    It has a floor, which keeps a good share of the labels on the cases that the panel is sure of.
    Only people can show there that the whole panel is fooled. The floor rises with the mean
    variance, because graders that often disagree are also more often wrong together. It is higher
    where the panel sees a change, because a change in the other direction is twice the mistake.

    Args:
        marks: The `consensus` on each answer, indexed by version and case.
        variances: The variance of each of those.

    Returns:
        The variance of each case's label, or of the difference between its two labels.

    >>> planned_variance(np.array([[1.0, 0], [1, 1]]), np.zeros((2, 2))).tolist()
    [0.03, 0.12]
    """
    variance, largest_mistake = variances.sum(axis=0), 1 + np.abs(marks[-1] - marks[0])
    return np.asarray(variance + variance.mean() / 2 + _UNANIMOUS_VARIANCE * largest_mistake**2)


def disagreement_levels(groups: Codes, variance: Floats, labels: int) -> Codes:
    """Cut each group of cases into strata of rising disagreement, with equal shares of the labels.

    Under Neyman allocation, a case's share of the labels goes by its standard deviation. Cases of
    equal variance stay together.

    Args:
        groups: Each case's group, such as the panel's two verdicts.
        variance: Each case's `planned_variance`.
        labels: About how many cases will be labelled.

    Returns:
        Each case's level within its group. It rises with the variance, and may skip numbers.

    The last two of these six cases are due as many labels as the first four:

    >>> disagreement_levels(np.zeros(6, int), np.array([1.0, 1, 1, 1, 4, 4]), 24).tolist()
    [0, 0, 0, 0, 1, 1]
    """
    deviation = np.sqrt(variance).round(6)
    shares, levels = deviation / deviation.sum(), np.zeros(len(groups), np.intp)
    for group in np.unique(groups):
        cases = np.flatnonzero(groups == group)
        ranks = np.unique(deviation[cases], return_inverse=True)[1]
        of_rank = np.bincount(ranks, shares[cases])
        count = min(int(labels * of_rank.sum() / _LABELS_PER_STRATUM + 1e-9), _MAX_LEVELS)
        midpoints = (np.cumsum(of_rank) - of_rank / 2) / of_rank.sum()
        levels[cases] = (midpoints * count).astype(np.intp)[ranks]
    return levels


def logistic_predictions(
    features: Floats, labelled: Codes, labels: Floats, groups: Codes, penalty: float
) -> tuple[Floats, Floats]:
    """Ridge logistic regression of each answer's label on its graders' marks.

    The versions share one fit. A labelled case is predicted by the fit without its group, which
    takes one Newton step from the whole fit.

    Args:
        features: The marks, indexed by version, case and grader.
        labelled: The positions of the labelled cases in `features`.
        labels: Their labels from 0 to 1, indexed by version and case. They may be fractions.
        groups: A number from 0 for each labelled case, which it shares with its copies.
        penalty: The ridge penalty on each standardised feature.

    Returns:
        The out-of-sample prediction of each of `labels`, and the fitted value of every answer.

    References:
        Papke and Wooldridge (1996), Journal of Applied Econometrics 11:619, for fractions.
        Rad and Maleki (2020), JRSS B 82:965, for leaving a case out.

    >>> marks = np.tile([0.0, 1.0], 100).reshape(1, -1, 1)
    >>> cases = np.arange(100)
    >>> _, fitted = logistic_predictions(marks, cases, marks[:, cases, 0], cases, penalty=1)
    >>> (fitted[0, :2] > 0.5).tolist()
    [False, True]
    """
    from scipy.special import expit

    centred = features - features.mean(axis=(0, 1))
    scaled = centred / np.maximum(centred.std(axis=(0, 1)), 1e-9)
    design = np.concatenate([np.ones((*scaled.shape[:2], 1)), scaled], axis=2)
    x = design[:, labelled]
    ridge = np.diag([_INTERCEPT_PENALTY, *[penalty] * features.shape[2]])
    slopes = np.zeros(len(ridge))
    for _ in range(_ITERATIONS):
        fitted = expit(x @ slopes)
        weighted = x * (fitted * (1 - fitted))[..., None]
        hessian = np.tensordot(weighted, x, axes=((0, 1), (0, 1))) + ridge
        gradients = (x * (labels - fitted)[..., None]).sum(axis=0)
        step = np.linalg.solve(hessian, gradients.sum(axis=0) - ridge @ slopes)
        if np.abs(step).max() < 1e-8:
            break
        slopes += step
    of_group = np.zeros((groups.max() + 1, *ridge.shape))
    np.add.at(of_group, groups, np.einsum("vci,vcj->cij", weighted, x))
    pulls = np.zeros((len(of_group), len(ridge)))
    np.add.at(pulls, groups, gradients)
    without = slopes - np.linalg.solve(hessian - of_group, pulls[..., None])[..., 0]
    return expit((x * without[groups]).sum(axis=2)), expit(design @ slopes)
