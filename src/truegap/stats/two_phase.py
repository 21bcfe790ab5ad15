"""The default corrected estimate: strata, with any predictions, clusters and weights."""

from collections.abc import Sequence
from math import inf, sqrt

import numpy as np

from truegap.stats.clusters import design_effect
from truegap.stats.estimate import Fit, Limits
from truegap.stats.labelled_sample import Audited, Signals
from truegap.stats.sample import Floats, Sample, totals
from truegap.stats.stratified import Allowance, Stratum, fit_strata
from truegap.stats.unseen import HEAVY_TAIL, largest_change, score_bounds

# MERGED: Predicting a case's label from what else is known about it.  This is the regression
# estimator of survey sampling (Cochran 1977, chapter 7). No case's prediction comes from its own
# label, so a useless signal cannot make the labels look better explained than they are, and a
# signal need not be accurate or fair for the interval to hold.


# Ten labels for each slope is the usual least, and a signal has two: in a pass and in a fail.
FEWEST_LABELS = 20
# The ridge penalty. It assumes that one standard deviation of a signal moves the label by about
# half a standard deviation of what is left: 1 / 0.5².
_PENALTY = 4.0
# A normal signal lies this many standard deviations out in one case of 16,000.
_WILD = 4.0
# A useless slope cuts the variance of n labels by more than 3.84/n one time in twenty. Leaving each
# case out has already charged it 2/n.
_LUCK = 3.84 - 2


def by_verdict(scores: Floats, signals: Sequence[Floats]) -> Floats:
    """Columns to predict from: the scores, from 0 to 1, and each signal twice.

    A signal such as confidence means one thing in a pass, and the opposite in a fail.
    """
    parts = (signal * part for signal in signals for part in (scores, 1 - scores))
    return np.column_stack([scores, *parts])


def predict(audited: Audited, signals: Signals) -> tuple[Floats, Floats] | None:
    """How far each label is expected to lie from its stratum's mean; None if that is no help.

    The second array is for all of `signals.cases`, from the fit to every label.
    """
    if len(audited.labels) < FEWEST_LABELS:
        return None
    known = _standardised(audited, signals)
    if not known.shape[1]:
        return None
    seen = known[np.searchsorted(signals.cases, audited.labelled)]
    homes, labels = audited.homes, audited.labels
    x = seen - np.column_stack([audited.means(column) for column in seen.T])[homes]
    y = labels - audited.means(labels)[homes]
    pulls = np.linalg.solve(x.T @ x + _PENALTY * np.eye(x.shape[1]), x.T).T
    slopes = pulls.T @ y

    # Leaving a case out, with its copies, moves the slopes by its residual over 1 - leverage.
    errors, copies = y - x @ slopes, np.ones(len(y))
    if signals.twins is not None:
        keys = np.column_stack([signals.twins, homes, seen])
        groups = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
        errors, copies = totals(groups, errors)[groups], totals(groups, copies)[groups]
    leverage = copies * ((pulls * x).sum(axis=1) + 1 / audited.counts[homes])
    moves = errors / np.maximum(1 - leverage, 1e-9) * (leverage < 1 - 1e-9)
    predicted = seen @ slopes - (seen * pulls).sum(axis=1) * moves

    stakes = audited.shares**2 / np.maximum(audited.counts, 1) * audited.open
    before, after = (stakes @ audited.variances(values) for values in (labels, labels - predicted))
    return (predicted, known @ slopes) if after < before * (1 - _LUCK / len(y)) else None


def _standardised(audited: Audited, signals: Signals) -> Floats:
    """The signals that vary within strata, about their strata's means and on one scale."""
    strata = audited.strata[signals.cases]
    sizes = np.maximum(np.bincount(strata), 1)

    def centred(column: Floats) -> Floats:
        return np.asarray(column - (np.bincount(strata, column) / sizes)[strata], dtype=float)

    columns = []
    for raw in signals.values.T:
        column = centred(raw)
        if (spread := column.std()) > 1e-9 * np.abs(raw).max():
            # A few wild values, unlikely to be among the labelled, must not carry the estimate.
            columns.append(centred(np.clip(column / spread, -_WILD, _WILD)))
    return np.column_stack(columns) if columns else np.empty((len(strata), 0))


# MERGED: The default corrected estimate: strata, with any predictions, clusters and weights.


ASSISTED = "two-phase-assisted"
# Labels closer than this share of their range are merged, which frees the cost from their number.
_STEPS = 256
# The grader's two verdicts make four strata.
_VERDICT_STRATA = 4


def fit_two_phase(audited: Audited, bounds: Limits, conservative: bool = False) -> Fit:
    """The mean that people would give over all cases, for values within `bounds`."""
    predicted = predict(audited, audited.signals) if audited.signals else None
    values = audited.labels - predicted[0] if predicted else audited.labels
    strata = _strata(audited, values)
    counts, variances = np.maximum(audited.counts, 1), audited.variances(values)
    stakes = audited.shares**2 / counts * audited.open
    added = float(stakes @ (variances - [stratum.variance for stratum in strata]))
    if predicted:
        added += _variance_of_prediction(audited, variances)
    used = int((audited.open & (audited.counts > 0)).sum())
    whole = predicted is None and np.isin(values, (*bounds, sum(bounds) / 2)).all()
    # Each stratum spends a label on its own mean. The score interval has room for that in one
    # stratum, and on pass/fail labels in those of the grader's verdicts.
    if used > (_VERDICT_STRATA if whole else 1):
        added += float(stakes @ (variances / np.maximum(counts - 1, 1)))
    if used > _VERDICT_STRATA:
        # A lone label shows no spread, so its distance from the grader's score stands in.
        errors = audited.labels - audited.scores[audited.labelled]
        added += float(stakes @ ((counts == 1) * audited.means(errors**2)))
    effect, df = 1.0, inf if whole else max(len(values) - used, 1)
    if audited.clusters is not None:
        predictions = predicted[1] if predicted else None
        effect, clusters_df = _clustering(audited, values, predictions, strata, conservative)
        df = min(df, clusters_df)
    method = ASSISTED if predicted else "two-phase-score"
    if conservative:
        method += "-conservative"
    else:
        bounds = _likely_bounds(audited, values, bounds, predicted is not None)
    return fit_strata(strata, bounds, Allowance(added, effect, df, conservative), method)


def _likely_bounds(audited: Audited, values: Floats, bounds: Limits, informative: bool) -> Limits:
    """How far out to allow for the unlabelled cases: as far as the labels alone would.

    That needs labels in every stratum. And if an `informative` grader scored some cases far beyond
    all the labelled ones, they are a kind that the labels have missed, so they count too.
    """
    if audited.unlabelled.any() or not len(audited.labels):
        return bounds
    labels = Sample.of(audited.labels)
    if audited.paired:
        reach = largest_change(labels, bounds[1])
        low, high = -reach, reach
    elif score_bounds(labels, bounds) == bounds:
        return bounds
    else:
        # Fine-grained labels are doubted by a tail beyond what their prediction leaves.
        low, high = score_bounds(Sample.of(values), bounds)
    if informative:
        scores = audited.scores - audited.scores[audited.labelled].mean()
        met = HEAVY_TAIL * np.abs(scores[audited.labelled]).max()
        missed = labels.mean + scores[np.abs(scores) > met]
        low, high = float(missed.min(initial=low)), float(missed.max(initial=high))
    return max(low, bounds[0]), min(high, bounds[1])


def error_if_all_labelled(audited: Audited) -> float:
    """The standard error that would be left, for independent cases."""
    means = audited.means(audited.labels)
    spread = audited.variances(audited.labels) + (means - audited.shares @ means) ** 2
    return sqrt((audited.shares**2 / np.maximum(audited.sizes, 1)) @ spread)


def _strata(audited: Audited, values: Floats) -> list[Stratum]:
    found: list[dict[float, float]] = [{} for _ in audited.sizes]
    if len(values):
        bins = np.rint((values - values.min()) * _STEPS / (np.ptp(values) or 1)).astype(np.intp)
        width = int(bins.max()) + 1
        cells = audited.homes * width + bins
        counts, sums = np.bincount(cells), np.bincount(cells, values)
        for cell in np.flatnonzero(counts).tolist():
            found[cell // width][float(sums[cell] / counts[cell])] = float(counts[cell])
    guesses = audited.guesses if audited.unlabelled.any() else np.zeros(len(found))
    columns = (audited.sizes, audited.open, guesses, audited.shares)
    return [
        Stratum(size, labels if needs_labels else {0.0: size}, guess, share)
        for labels, size, needs_labels, guess, share in zip(
            found, *(column.tolist() for column in columns), strict=True
        )
    ]


def _variance_of_prediction(audited: Audited, left: Floats) -> float:
    """What a prediction explains still varies among the cases on which it is known."""
    assert audited.signals is not None
    known = np.bincount(audited.strata[audited.signals.cases], minlength=len(left))
    explained = audited.variances(audited.labels) - left
    return max(float((audited.shares**2 / np.maximum(known, 1) * audited.open) @ explained), 0.0)


def _clustering(
    audited: Audited,
    values: Floats,
    predicted: Floats | None,
    strata: list[Stratum],
    conservative: bool,
) -> tuple[float, float]:
    """The design effect of the cases' clusters, and its degrees of freedom.

    It is that of the grader's scores, or more if the labels show it: the grader may be wrong about
    whole clusters, and labels may have been given a cluster at a time.
    """
    clusters, homes = audited.clusters, audited.homes
    assert clusters is not None
    cases = len(clusters)
    weights = (audited.shares / np.maximum(audited.sizes, 1))[audited.strata]
    scaled = audited.scores * weights * cases
    effect, df = design_effect(Sample(scaled, np.ones(cases), clusters), conservative=conservative)

    # Each case's part in the estimate's error; their squares add up to its variance.
    means = np.array([stratum.mean for stratum in strata])
    parts = (means - audited.shares @ means)[audited.strata]
    if predicted is not None and audited.signals is not None:
        parts[audited.signals.cases] += predicted
    blown_up = (audited.sizes * audited.open)[homes] / audited.counts[homes]
    parts[audited.labelled] += blown_up * (values - means[homes])
    parts *= weights
    shares = totals(clusters, weights)
    together = float((totals(clusters, parts) ** 2 / np.maximum(1 - shares, 1e-9)).sum())
    if independent := error_if_all_labelled(audited) ** 2:
        effect = max(effect, 1 + (together - float(parts @ parts)) / independent)
    return effect, min(df, max(len(np.unique(clusters[audited.labelled])) - 1, 1))
