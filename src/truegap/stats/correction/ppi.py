"""Prediction-powered inference (Angelopoulos and others 2023), and its tuned form, PPI++."""

import numpy as np

from truegap.stats.correction.audited import Audited
from truegap.stats.estimate import Fit, Limits, z_quantile


def fit_ppi(audited: Audited, bounds: Limits, tuned: bool, weighted: bool) -> Fit | None:
    """The grader's mean, plus its mean error on the labelled cases, with a Wald interval.

    `tuned` trusts the grader only as far as it helps (Angelopoulos, Duchi and Zrnic 2023). Unless
    `weighted`, the labels must be a simple random sample; if so, every stratum must have one.
    None where the labels show no spread, and the interval would have no width.
    """
    estimate, variance = (_weighted if weighted else _simple)(audited, tuned)
    if variance < (1e-9 * (bounds[1] - bounds[0])) ** 2:
        return None
    estimate = min(max(estimate, bounds[0]), bounds[1])

    def limits(alpha: float) -> Limits:
        reach = z_quantile(alpha) * variance**0.5
        return estimate - reach, estimate + reach

    return Fit(estimate, "ppi++" if tuned else "ppi", limits).within(bounds)


def _simple(audited: Audited, tuned: bool) -> tuple[float, float]:
    labels, scores = audited.labels, audited.scores[audited.labelled]
    rest = np.delete(audited.scores, audited.labelled)
    trust = 1.0
    if tuned:
        together = float(np.mean((labels - labels.mean()) * (scores - scores.mean())))
        spread = (1 + len(labels) / len(rest)) * float(audited.scores.var(ddof=1))
        trust = _share(together, spread)
    errors = labels - trust * scores
    variance = trust**2 * rest.var() / len(rest) + errors.var() / len(errors)
    return float(trust * rest.mean() + errors.mean()), float(variance)


def _weighted(audited: Audited, tuned: bool) -> tuple[float, float]:
    """Each label stands for its stratum's cases, and a settled case for itself."""
    cases, counted = len(audited.scores), audited.open[audited.homes]
    settled = np.flatnonzero(~audited.open[audited.strata])
    drawn = (audited.sizes / np.maximum(audited.counts, 1))[audited.homes[counted]]
    weights = np.concatenate([drawn, np.ones(len(settled))]) / cases
    labels = np.concatenate([audited.labels[counted], np.zeros(len(settled))])
    scores = audited.scores[np.concatenate([audited.labelled[counted], settled])]
    y, x = labels - weights @ labels, scores - weights @ scores
    # What each label adds to the variance by standing for cases other than its own.
    stakes = weights * (weights - 1 / cases)
    trust = _share(float(stakes @ (x * y)), float(stakes @ x**2)) if tuned else 1.0
    estimate = weights @ labels + trust * (audited.scores.mean() - weights @ scores)
    return float(estimate), float(weights @ y**2 / cases + stakes @ (y - trust * x) ** 2)


def _share(part: float, whole: float) -> float:
    return min(max(part / whole, 0.0), 1.0) if whole > 0 else 0.0
