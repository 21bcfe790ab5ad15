"""The default corrected estimate: strata, with any predictions, clusters and weights."""

from math import inf, sqrt

import numpy as np

from truegap.stats.clusters import design_effect
from truegap.stats.correction.audited import Audited
from truegap.stats.correction.prediction import predict
from truegap.stats.correction.stratified import Allowance, Stratum, fit_strata
from truegap.stats.estimate import Fit, Limits
from truegap.stats.sample import Floats, Sample, totals
from truegap.stats.unseen import HEAVY_TAIL, largest_change, score_bounds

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
