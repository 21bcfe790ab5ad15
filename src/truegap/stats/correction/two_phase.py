"""The default corrected estimate: strata, with any predictions, clusters and weights."""

from math import inf, sqrt

import numpy as np

from truegap.stats.clusters import design_effect
from truegap.stats.correction.audited import Audited
from truegap.stats.correction.prediction import predict
from truegap.stats.correction.stratified import Allowance, Stratum, fit_strata
from truegap.stats.estimate import Fit, Limits
from truegap.stats.sample import Floats, Sample, totals

ASSISTED = "two-phase-assisted"
# Labels closer than this share of the scale are merged, which frees the cost from their number.
_STEPS = 24
_USUAL_STRATA, _FEW_LABELS = 4, 12


def fit_two_phase(audited: Audited, bounds: Limits, conservative: bool = False) -> Fit:
    """The mean that people would give over all cases, for values within `bounds`."""
    predicted = predict(audited, audited.signals) if audited.signals else None
    values = audited.labels - predicted[0] if predicted else audited.labels
    strata = _strata(audited, values, (bounds[1] - bounds[0]) / _STEPS)
    counts, variances = np.maximum(audited.counts, 1), audited.variances(values)
    stakes = audited.shares**2 / counts * audited.open
    added = float(stakes @ (variances - [stratum.variance for stratum in strata]))
    if predicted:
        added += _variance_of_prediction(audited, variances)
    used = int((audited.open & (audited.counts > 0)).sum())
    whole = predicted is None and np.isin(values, (*bounds, sum(bounds) / 2)).all()
    # Each stratum spends a label on its own mean. A few large ones of whole marks can afford that.
    short = (counts < _FEW_LABELS) | (not whole or used > _USUAL_STRATA)
    added += float(stakes @ (short * variances / np.maximum(counts - 1, 1)))
    if used > _USUAL_STRATA:
        # A lone label shows no spread, so its distance from the grader's score stands in.
        errors = audited.labels - audited.scores[audited.labelled]
        added += float(stakes @ ((counts == 1) * audited.means(errors**2)))
    effect, df = 1.0, inf if whole else max(len(values) - used, 1)
    if audited.clusters is not None:
        effect, clusters_df = _clustering(
            audited, values, predicted[1] if predicted else None, strata
        )
        df = min(df, clusters_df)
    method = ASSISTED if predicted else "two-phase-score"
    return fit_strata(strata, bounds, Allowance(added, effect, df, conservative), method)


def error_if_all_labelled(audited: Audited) -> float:
    """The standard error that would be left, for independent cases."""
    means = audited.means(audited.labels)
    spread = audited.variances(audited.labels) + (means - audited.shares @ means) ** 2
    return sqrt((audited.shares**2 / np.maximum(audited.sizes, 1)) @ spread)


def _strata(audited: Audited, values: Floats, step: float) -> list[Stratum]:
    found: list[dict[float, float]] = [{} for _ in audited.sizes]
    if len(values):
        bins = np.rint(values / step).astype(np.intp)
        bins -= bins.min()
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
    audited: Audited, values: Floats, predicted: Floats | None, strata: list[Stratum]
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
    effect, df = design_effect(Sample(scaled, np.ones(cases), clusters), bool(scaled.min() < 0))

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
