"""Putting a grader on the scale of people's labels, and making a card for each of several.

A grader that gives a number, where people give pass or fail, is first given a threshold. The best
of several graders owes some of its lead to luck, so its figures are corrected for that.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import Any

import numpy as np
import polars as pl

from truegap.audit.findings import GraderCard, GraderErrors, Pattern
from truegap.audit.mistakes import ERROR_RATES, MistakeRates
from truegap.audit.patterns import find_patterns
from truegap.core.messages import InputError, Option, UserText
from truegap.core.spec import Metric
from truegap.estimate.power import POWER
from truegap.labels.sampling import LabelSample
from truegap.stats.agreement import (
    best_threshold,
    could_be_best,
    cross_validated_passes,
    fit_auc,
    selection_biases,
)
from truegap.stats.estimate import Estimate, Fit, z_quantile
from truegap.stats.out_of_bag import shifted
from truegap.stats.sample import Flags, Floats

# The share of cases on which two versions are assumed to differ, if only one was audited.
_ASSUMED_DISAGREEMENT = 0.1


@dataclass(frozen=True, eq=False)
class Grader:
    """A grader's scores on the scale of the labels.

    Attributes:
        name: The name of its metric, column or file.
        values: Its score for each answer. Numbers that need a threshold are as it gave them.
        mistakes: Its verdicts beside the labels, cross-validated if they chose its threshold.
        threshold: Where its numbers are cut into pass and fail, if they need to be.
        auc: The area under its ROC curve, if it has a threshold.
        lower_passes: Whether the scores below the threshold are the ones that pass.
        at_threshold: Its verdicts under that one threshold, if these same labels chose it.
    """

    name: str
    values: pl.Series
    mistakes: MistakeRates
    threshold: float | None = None
    auc: Fit | None = None
    lower_passes: bool = False
    at_threshold: MistakeRates | None = None

    def errors(self, alpha: float, among: Flags | None = None) -> GraderErrors:
        """Its errors `among` some answers, or all, at the significance level `alpha`.

        Each fold's threshold differs a little from the one that we report, so each confidence
        interval is widened to cover that of the reported threshold too.
        """
        errors = self.mistakes.errors(alpha, among)
        if self.at_threshold is None:
            return errors
        in_sample = self.at_threshold.errors(alpha, among)
        return replace(
            errors,
            false_fail=_covering(errors.false_fail, in_sample.false_fail),
            false_pass=_covering(errors.false_pass, in_sample.false_pass),
            j=_covering(errors.j, in_sample.j),
        )


def is_lower_better(metric: Metric, sample: LabelSample) -> bool:
    """Whether a grader's low scores are good. One with no direction takes that of the labels."""
    lower = metric.scale.lower_is_better
    return bool(sample.scale.lower_is_better if lower is None else lower)


def grader_of(
    metric: Metric,
    values: pl.Series,
    sample: LabelSample,
    tuning: tuple[pl.Series, LabelSample] | None = None,
) -> Grader:
    """The grader whose `metric` has these `values` for the answers of a `sample`.

    Any threshold is chosen on the values and the sample for `tuning`, if there are such.
    """
    scale, lower = sample.scale, is_lower_better(metric, sample)
    every_value = pl.concat([values, tuning[0]]) if tuning else values
    pass_fail = metric.scale.pass_fail or every_value.drop_nulls().is_in([0.0, 1.0]).all()
    if sample.binary and not pass_fail:
        return _with_threshold(metric.name, values, sample, lower, tuning)
    if ((values < scale.low) | (values > scale.high)).any():
        raise InputError(
            "{} has scores beyond the scale of the labels ({}). Put both on one scale.",
            Option("grader", UserText(metric.name)),
            scale,
        )
    if lower != bool(scale.lower_is_better):
        values = scale.low + scale.high - values
    return Grader(metric.name, values, MistakeRates(sample, values))


def _with_threshold(
    name: str,
    values: pl.Series,
    sample: LabelSample,
    lower: bool,
    tuning: tuple[pl.Series, LabelSample] | None,
) -> Grader:
    sign, good = -1 if lower else 1, 0 if sample.scale.lower_is_better else 1

    def beside_labels(values: pl.Series, sample: LabelSample) -> tuple[Floats, Flags, Flags]:
        """Each labelled answer's score, whether it is correct, and whether both are known."""
        scores = sign * values.to_numpy()[sample.weighting.labelled]
        labels = sample.seen["label"].to_numpy()
        return np.nan_to_num(scores), labels == good, ~np.isnan(scores) & ~np.isnan(labels)

    def mistakes_of(passes: Flags) -> MistakeRates:
        verdicts = pl.Series(np.where(passes, good, 1.0 - good))
        return MistakeRates(sample, verdicts.set(values.is_null(), None))

    training_values, training_sample = tuning or (values, sample)
    scores, correct, usable = beside_labels(training_values, training_sample)
    if len(set(correct[usable])) < 2:
        raise InputError(
            "{} gives a number, and people gave every answer that it scored the same label, so "
            "nothing shows where its threshold lies. Label more answers.",
            UserText(name),
        )
    training = scores[usable], correct[usable], training_sample.weighting.weights[usable]
    threshold, weighting = best_threshold(*training), sample.weighting
    passes = sign * values.to_numpy() >= threshold
    cross_validated = passes.copy()
    if not tuning:
        cross_validated[weighting.labelled[usable]] = cross_validated_passes(
            *training, weighting.labelled_cases[usable]
        )
    scores, correct, usable = beside_labels(values, sample)
    has_both_labels = len(set(correct[usable])) == 2
    return Grader(
        name,
        values,
        mistakes_of(cross_validated),
        threshold=sign * threshold + 0.0,  # Adding zero turns -0.0 into 0.0.
        auc=fit_auc(weighting, scores, correct, usable) if has_both_labels else None,
        lower_passes=lower,
        at_threshold=None if tuning else mistakes_of(passes),
    )


def grader_cards(
    graders: Sequence[Grader], alpha: float, gap: float, sound: Flags
) -> tuple[list[GraderCard], GraderCard | None]:
    """A card for each of the `graders` of one sample, and the corrected card of the best.

    Args:
        graders: The graders.
        alpha: The significance level.
        gap: The true gap for which to count the cases that each one needs.
        sound: Which answers are to cases whose reference is not shown to be faulty.

    Returns:
        The cards, and the best one. There is no best if fewer than two graders can be ranked.
    """
    weighting = graders[0].mistakes.sample.weighting
    merits = {at: merit for at, grader in enumerate(graders) if (merit := grader.mistakes.merit())}
    kept = [True] * len(graders)
    # If some stratum has no label, any grader could be the best on its answers.
    if (weighting.counts[weighting.cells] > 0).all() and len(merits) == len(graders):
        kept = could_be_best(weighting, list(merits.values()), alpha)
    biases = {}
    if len(merits) > 1:
        biases = dict(zip(merits, selection_biases(weighting, list(merits.values())), strict=True))
    patterns = find_patterns([grader.mistakes for grader in graders], alpha, sound)
    cards = [
        _card(grader, patterns[at], kept[at], biases.get(at), alpha, gap, sound)
        for at, grader in enumerate(graders)
    ]
    if not biases:
        return cards, None
    best = cards[max(merits, key=lambda at: merits[at].value)]
    return cards, replace(best, **vars(best.corrected))


def _card(
    grader: Grader,
    patterns: tuple[Pattern, ...],
    kept: bool,
    bias: float | None,
    alpha: float,
    gap: float,
    sound: Flags,
) -> GraderCard:
    """`bias` is the part of its J or correlation that is put down to having been picked."""
    mistakes, observed = grader.mistakes, grader.errors(alpha)
    shifts = mistakes.shifts(bias) if bias else {}
    corrected = _corrected(observed, shifts)
    # An observed figure takes the corrected interval, which holds although the grader was picked.
    widened: dict[str, Any] = {
        name: _covering(getattr(observed, name), getattr(corrected, name)) for name in shifts
    }
    cases_needed = None
    if (agreement := corrected.j or corrected.correlation) and agreement.low > 0:
        share_kept = agreement.estimate / (agreement.estimate + (bias or 0))
        cases_needed = _cases_needed(mistakes, alpha, gap * share_kept)
    without_faults = None
    if not sound.all() and sound[mistakes.sample.weighting.labelled].any():
        without_faults = _corrected(grader.errors(alpha, sound), shifts)
    return GraderCard(
        grader=grader.name,
        biased=any(each.is_bias() for each in patterns),
        **vars(replace(observed, **widened)),
        corrected=None if bias is None else corrected,
        without_reference_faults=without_faults,
        shared=mistakes.shared(alpha),
        patterns=patterns,
        could_be_best=kept,
        cases_needed=cases_needed,
        threshold=grader.threshold,
        auc=grader.auc.at(alpha) if grader.auc else None,
        lower_passes=grader.lower_passes,
    )


def _corrected(errors: GraderErrors, shifts: Mapping[str, float]) -> GraderErrors:
    """The `errors`, less the shift that each named figure has."""
    figures: dict[str, Any] = {
        name: shifted(figure, shift, (0 if name in ERROR_RATES else -1, 1))
        for name, shift in shifts.items()
        if (figure := getattr(errors, name))
    }
    return replace(errors, **figures)


def _cases_needed(mistakes: MistakeRates, alpha: float, gap: float) -> int:
    """The sample size of a paired z-test on the grader's scores, for a true gap of this size.

    The grader shrinks the gap by the slope of its scores on the labels. The variance is that of its
    own paired differences between the audited versions.
    """
    sample, (slope, noise) = mistakes.sample, mistakes.regression()
    score = pl.col("score") / sample.scale.span
    case_variances = (
        sample.answers.select("case", "version", score=mistakes.scores)
        .drop_nulls("score")
        .unique(["case", "version"], keep="first")
        .with_columns(score - score.mean().over("version"))
        .group_by("case")
        .agg(pl.col("score").var())["score"]
        .drop_nulls()
    )
    if len(case_variances):
        variance = 2 * float(case_variances.sum()) / (len(case_variances) + sum(sample.identical))
    else:
        variance = slope**2 * _ASSUMED_DISAGREEMENT + 2 * noise
    reported = slope * gap / sample.scale.span
    # Differences of pass/fail scores that have this mean cannot have a smaller variance.
    variance = max(variance, reported * (1 - reported) if sample.binary else 0)
    z = z_quantile(alpha) + z_quantile(2 * (1 - POWER))
    return max(ceil(variance * (z / reported) ** 2), 2)


def _covering(estimate: Estimate | None, other: Estimate | None) -> Estimate | None:
    if estimate is None or other is None:
        return estimate
    return replace(estimate, low=min(estimate.low, other.low), high=max(estimate.high, other.high))
