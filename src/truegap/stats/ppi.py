"""Prediction-powered inference (Angelopoulos and others 2023), and its tuned form, PPI++."""

from collections.abc import Callable
from math import hypot

import numpy as np

from truegap.stats.estimate import Fit, Limits, z_quantile
from truegap.stats.labelled_sample import Audited
from truegap.stats.rates import wilson
from truegap.stats.roots import solve
from truegap.stats.sample import Floats

# MERGED: Prediction-powered inference (Angelopoulos and others 2023), and its tuned form, PPI++.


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


# MERGED: Rogan and Gladen's (1978) correction of a pass rate for known error rates.  A true rate
# is kept if the rate that the grader would then report is within reach of the one seen. The reach
# adds up the three rates' own intervals, as in MOVER (Zou and Donner 2008).


METHOD = "rogan-gladen"


def known_rate(rate: float) -> Fit:
    """An error rate that is taken as exact."""
    return Fit(rate, "given", lambda alpha: (rate, rate))


def counted_rate(mistakes: float, answers: float) -> Fit:
    """An error rate from counts. With no answers it could be anything."""
    if not answers:
        return Fit(0.0, "wilson", lambda alpha: (0.0, 1.0))
    return Fit(mistakes / answers, "wilson", lambda alpha: wilson(mistakes, answers, alpha))


def fit_labelled(reported: Fit, audited: Audited, weighted: bool) -> Fit | None:
    """One version's true rate, from its labels; None for a grader no better than a coin."""
    scores, labels = audited.scores[audited.labelled], audited.labels
    weights = np.ones(len(labels))
    if weighted:
        weights = audited.sizes[audited.homes] / audited.counts[audited.homes]

    def rate(answers: Floats, wrong: Floats) -> Fit:
        if not (total := float(weights @ answers)):
            return counted_rate(0, 0)
        effective = total**2 / float(weights**2 @ answers)
        return counted_rate(
            min(float((weights * answers) @ wrong) / total, 1) * effective, effective
        )

    false_fail, false_pass = rate(labels, 1 - scores), rate(1 - labels, scores)
    if false_fail.estimate + false_pass.estimate > 1 - 1e-9:
        return None
    return fit_rate(reported, false_fail, false_pass)


def fit_rate(reported: Fit, false_fail: Fit, false_pass: Fit) -> Fit:
    """The true pass rate. The two error rates must add up to less than 1.

    >>> round(fit_rate(known_rate(0.756), known_rate(0.1), known_rate(0.1)).estimate, 4)
    0.82
    """
    return _invert(reported, false_fail, false_pass, (0.0, 1.0), lambda rate: (-rate, 1 - rate))


def fit_gap(reported: Fit, false_fail: Fit, false_pass: Fit) -> Fit:
    """The true gap, if the grader errs at the same rates on both versions."""
    return _invert(reported, false_fail, false_pass, (-1.0, 1.0), lambda gap: (-gap, -gap))


def _invert(
    reported: Fit,
    false_fail: Fit,
    false_pass: Fit,
    bounds: Limits,
    loadings: Callable[[float], tuple[float, float]],
) -> Fit:
    """The grader reports the truth, plus each error rate times its loading at that truth."""
    rates = false_fail, false_pass

    def expected(true: float) -> float:
        return true + sum(k * rate.estimate for k, rate in zip(loadings(true), rates, strict=True))

    # A report beyond what these rates allow is moved to the edge, so the interval keeps a width.
    least, most = map(expected, bounds)
    seen = min(max(reported.estimate, least), most)
    estimate = bounds[0] + (bounds[1] - bounds[0]) * (seen - least) / (most - least)

    def limits(alpha: float) -> Limits:
        own, *others = (fit.limits(alpha) for fit in (reported, *rates))

        def room(true: float, up: bool) -> float:
            """Positive while `true` is kept, as the upper limit or the lower one."""
            slack = (
                k * (ends[(k > 0) != up] - rate.estimate)
                for k, rate, ends in zip(loadings(true), rates, others, strict=True)
            )
            return hypot(own[up] - reported.estimate, *slack) - abs(expected(true) - seen)

        low = solve(lambda true: room(true, False), bounds[0], estimate)
        return low, -solve(lambda true: room(-true, True), -bounds[1], -estimate)

    return Fit(estimate, METHOD, limits)
