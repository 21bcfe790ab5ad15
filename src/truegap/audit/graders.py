"""Measuring graders against people's labels: their error rates, any bias, and which is the best.

All rates are weighted back from the labelled answers to all the answers. A bias is an error rate
that differs significantly between versions, between slices, or between long and short answers. A
grader that gives a number, where people give pass or fail, is first given a threshold.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from typing import Literal

import numpy as np
import polars as pl

from truegap.audit.findings import GraderCard, GraderErrors, LabelCounts, Pattern, PatternKind
from truegap.core.messages import InputError, Option, UserText
from truegap.core.spec import Metric
from truegap.estimate.power import POWER
from truegap.labels.sampling import LabelSample
from truegap.stats.agreement import (
    Merit,
    best_threshold,
    could_be_best,
    cross_validated_passes,
    fit_auc,
    fit_correlation,
    fit_shared_errors,
    weighted_correlation,
)
from truegap.stats.estimate import Estimate, Fit, mover_difference, z_quantile
from truegap.stats.multiple import holm_p_values
from truegap.stats.sample import Flags, Floats
from truegap.stats.weighted_rates import Rate, combine_rates, rescaled

# The "residual" is the offset that is left after allowing for a grader that compresses the scale.
_Measure = Literal["false_fail", "false_pass", "offset", "residual", "distance"]

_ERROR_RATES: tuple[_Measure, ...] = ("false_fail", "false_pass")
# A group with fewer labelled answers could show nothing, and would cost the other tests power.
_MIN_GROUP_LABELS = 5
_MAX_GROUPS = 100
# A difference in one error rate that would move a gap by less than this is not called a bias,
# unless the net effect of both error rates is significant.
_SLIGHT_GAP = 0.01
# The share of cases on which two versions are assumed to differ, if only one was audited.
_ASSUMED_DISAGREEMENT = 0.1


@dataclass(frozen=True, eq=False)
class MistakeRates:
    """The errors of a grader's `scores` for the answers of a `sample`. Missing scores are null."""

    sample: LabelSample
    scores: pl.Series

    def errors(self, alpha: float, among: Flags | None = None) -> GraderErrors:
        """The grader's errors `among` some answers, or all, at the significance level `alpha`."""
        sample, weighting = self.sample, self.sample.weighting
        is_ambiguous = sample.seen["ambiguous"].to_numpy()
        ambiguous = _restricted(Rate.of(weighting, 1.0 * is_ambiguous), among)
        assert ambiguous is not None
        errors = GraderErrors(counts=self._counts(among), ambiguous=ambiguous.fit().at(alpha))
        if sample.binary:
            false_fail, false_pass = (self.rate(measure, among) for measure in _ERROR_RATES)
            j = None
            if false_fail and false_pass:
                total = combine_rates(false_fail, false_pass, 1, exact=True)
                j = rescaled(total, 1, -1).within((-1, 1)).at(alpha)
            return replace(
                errors,
                false_fail=false_fail.fit().at(alpha) if false_fail else None,
                false_pass=false_pass.fit().at(alpha) if false_pass else None,
                j=j,
            )
        offset, distance = self.rate("offset", among), self.rate("distance", among)
        if offset is None or distance is None:
            return errors
        correlation = fit_correlation(weighting, *self._scores_and_labels, offset.inside)
        return replace(
            errors,
            offset=self.on_scale("offset", offset.fit(exact=False)).at(alpha),
            distance=self.on_scale("distance", distance.fit(exact=False)).at(alpha),
            correlation=correlation.at(alpha) if correlation else None,
        )

    def rate(self, measure: _Measure, among: Flags | None = None) -> Rate | None:
        """A `measure`, mapped to 0..1, `among` some answers or all. None if no label shows it."""
        return _restricted(self._rates[measure], among)

    def on_scale(self, measure: _Measure, fit: Fit, is_difference: bool = False) -> Fit:
        """The `fit` of a `measure`'s rate, or of a difference of two, on the scores' scale."""
        span = self.sample.scale.span
        if measure == "offset":
            return rescaled(fit, 0 if is_difference else -span, 2 * span)
        return rescaled(fit, 0, span) if measure == "distance" else fit

    def shared(self, alpha: float) -> Estimate | None:
        """How far its mistakes on two versions' answers to a case coincide, for pass/fail."""
        sample, cases = self.sample, self.sample.weighting.labelled_cases
        pass_fail = sample.scale.pass_fail or self.scores.drop_nulls().is_in([0.0, 1.0]).all()
        if not (sample.binary and pass_fail and len(sample.versions) > 1):
            return None
        # Only one answer of each version counts, since this is not about a version's own repeats.
        first = sample.seen.select(pl.struct("case", "version").is_first_distinct())[:, 0]
        usable = self._comparable & first.to_numpy()
        outcomes = np.column_stack([np.bincount(cases, usable & mask) for mask in self._outcomes])
        weights = np.bincount(cases, sample.weighting.weights) / np.bincount(cases)
        passed, failed = sample.identical[:: sample.scale.direction]
        fit = fit_shared_errors(outcomes.astype(float), weights, (passed, failed))
        return fit.at(alpha) if fit else None

    def merit(self) -> Merit | None:
        """What graders are ranked by: Youden's J, or for ratings the correlation with people."""
        weights, comparable = self.sample.weighting.weights, self._comparable
        if self.sample.binary:
            rates = [rate for measure in _ERROR_RATES if (rate := self.rate(measure))]
            if len(rates) < 2:
                return None
            influences = [(rate.mean - rate.values) * rate.inside / rate.total for rate in rates]
            return Merit(
                1 - sum(rate.mean for rate in rates),
                np.sum(influences, axis=0),
                sum((weights[rate.inside].max() / rate.total) ** 2 for rate in rates),
            )
        correlation = weighted_correlation(weights * comparable, *self._scores_and_labels)
        if correlation is None:
            return None
        r, influence = correlation
        largest = float(((weights * influence)[comparable] ** 2).max())
        return Merit(r, influence * comparable, largest)

    def regression(self) -> tuple[float, float]:
        """The weighted least-squares slope of scores on labels, and the residual variance.

        Both are on a scale from 0 to 1. For pass/fail, the slope is Youden's J.
        """
        weights = self.sample.weighting.weights * self._comparable
        score, label = (
            values - np.average(values, weights=weights) for values in self._scores_and_labels
        )
        slope = float(weights @ (label * score) / max(weights @ label**2, 1e-12))
        return slope, float(np.average((score - slope * label) ** 2, weights=weights))

    def large_errors(self) -> tuple[Floats, Floats]:
        """How far each labelled answer was underrated, and how far overrated, or 0 if little."""
        (score, label), sample = self._scores_and_labels, self.sample
        direction, smallest = (1, 0.5) if sample.binary else (sample.scale.direction, 0.25)
        error = (score - label) * self._comparable * direction
        return -error * (-error >= smallest), error * (error >= smallest)

    def _normalised(self, values: pl.Series) -> Floats:
        """Values mapped to 0..1. For pass/fail, 1 is always the good end."""
        scale = self.sample.scale
        shares = (values.to_numpy() - scale.low) / scale.span
        return np.asarray(1 - shares if self.sample.binary and scale.lower_is_better else shares)

    @cached_property
    def _comparable(self) -> Flags:
        """Which labelled answers have both a score and a label that is not ambiguous."""
        scores = self.scores.gather(self.sample.weighting.labelled)
        return (scores.is_not_null() & self.sample.seen["label"].is_not_null()).to_numpy()

    @cached_property
    def _scores_and_labels(self) -> tuple[Floats, Floats]:
        """Those of the labelled answers, normalised, with 0 where one is missing."""
        scores = self._normalised(self.scores)[self.sample.weighting.labelled]
        return np.nan_to_num(scores), np.nan_to_num(self._normalised(self.sample.seen["label"]))

    @cached_property
    def _outcomes(self) -> list[Flags]:
        """Which were rightly passed, wrongly failed, wrongly passed and rightly failed."""
        passed, correct = (values >= 0.5 for values in self._scores_and_labels)
        return [correct & passed, correct & ~passed, ~correct & passed, ~correct & ~passed]

    @cached_property
    def _rates(self) -> dict[_Measure, Rate]:
        weighting, (score, label) = self.sample.weighting, self._scores_and_labels
        # The range of the grader's scores in a stratum bounds the errors that it could make there.
        low, high = np.ones(len(weighting.sizes)), np.zeros(len(weighting.sizes))
        all_scores = self._normalised(self.scores)
        np.fmin.at(low, weighting.cells, all_scores)
        np.fmax.at(high, weighting.cells, all_scores)
        capacity, usable = (weighting.sizes * (low <= high)).astype(float), self._comparable
        if self.sample.binary:
            correct, wrong = (label == 1) & usable, (label == 0) & usable
            return {
                "false_fail": Rate(weighting, 1 - score, correct, capacity, 1 - high, 1 - low),
                "false_pass": Rate(weighting, score, wrong, capacity, low, high),
            }

        def signed(errors: Floats) -> Rate:
            return Rate(weighting, (errors + 1) / 2, usable, capacity, low / 2, (high + 1) / 2, 0.5)

        slope, farthest = np.clip(self.regression()[0], 0, 1), np.maximum(high, 1 - low)
        return {
            "offset": signed(score - label),
            "residual": signed(score - slope * label),
            "distance": Rate(weighting, abs(score - label), usable, capacity, 0 * low, farthest),
        }

    def _counts(self, among: Flags | None) -> LabelCounts:
        sample = self.sample
        ambiguous = sample.seen["ambiguous"].to_numpy()
        chosen = np.ones_like(ambiguous) if among is None else among[sample.weighting.labelled]
        counts = LabelCounts(int(chosen.sum()), int((ambiguous & chosen).sum()))
        if not sample.binary:
            return counts
        true_passes, false_fails, false_passes, true_fails = (
            int((mask & chosen & self._comparable).sum()) for mask in self._outcomes
        )
        return replace(
            counts,
            correct=true_passes + false_fails,
            failed=false_fails,
            wrong=false_passes + true_fails,
            passed=false_passes,
        )


@dataclass(frozen=True, eq=False)
class Grader:
    """A grader's scores on the scale of the labels.

    Attributes:
        name: The name of its metric, column or file.
        mistakes: Its scores beside the labels. With a threshold, these are cross-validated.
        threshold: Where its numbers are cut into pass and fail, if they need to be.
        auc: The area under its ROC curve, if it has a threshold.
        lower_passes: Whether the scores below the threshold are the ones that pass.
        at_threshold: Its verdicts under that one threshold, which was chosen with all the labels.
    """

    name: str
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


@dataclass(frozen=True)
class _RateContrast:
    """A `measure`'s `rates` in one `group` and in all the other answers."""

    measure: _Measure
    group: str
    rates: tuple[Rate, Rate]
    difference: Fit
    p_value: float


def grader_of(metric: Metric, values: pl.Series, sample: LabelSample) -> Grader:
    """The grader whose `metric` has these `values` for the answers of a `sample`."""
    scale, lower = sample.scale, metric.scale.lower_is_better
    lower = bool(scale.lower_is_better if lower is None else lower)
    pass_fail = metric.scale.pass_fail or values.drop_nulls().is_in([0.0, 1.0]).all()
    if sample.binary and not pass_fail:
        return _with_threshold(metric.name, values, sample, lower)
    if ((values < scale.low) | (values > scale.high)).any():
        raise InputError(
            "{} has scores beyond the scale of the labels ({}). Put both on one scale.",
            Option("grader", UserText(metric.name)),
            scale,
        )
    if lower != bool(scale.lower_is_better):
        values = scale.low + scale.high - values
    return Grader(metric.name, MistakeRates(sample, values))


def _with_threshold(name: str, values: pl.Series, sample: LabelSample, lower: bool) -> Grader:
    weighting, labels = sample.weighting, sample.seen["label"].to_numpy()
    sign, good = -1 if lower else 1, 0 if sample.scale.lower_is_better else 1
    scores = sign * values.to_numpy()
    labelled_scores, correct = scores[weighting.labelled], labels == good
    usable = ~np.isnan(labelled_scores) & ~np.isnan(labels)
    if len(set(correct[usable])) < 2:
        raise InputError(
            "{} gives a number, and people gave every answer that it scored the same label, so "
            "nothing shows where its threshold lies. Label more answers.",
            UserText(name),
        )

    def mistakes_of(passes: Flags) -> MistakeRates:
        verdicts = pl.Series(np.where(passes, good, 1.0 - good))
        return MistakeRates(sample, verdicts.set(values.is_null(), None))

    training = labelled_scores[usable], correct[usable], weighting.weights[usable]
    threshold = best_threshold(*training)
    passes = scores >= threshold
    cross_validated = passes.copy()
    cross_validated[weighting.labelled[usable]] = cross_validated_passes(
        *training, weighting.labelled_cases[usable]
    )
    return Grader(
        name,
        mistakes_of(cross_validated),
        threshold=sign * threshold + 0.0,  # Adding zero turns -0.0 into 0.0.
        auc=fit_auc(weighting, np.nan_to_num(labelled_scores), correct, usable),
        lower_passes=lower,
        at_threshold=mistakes_of(passes),
    )


def grader_cards(graders: Sequence[Grader], alpha: float, gap: float) -> list[GraderCard]:
    """A card for each of the `graders` of one sample, at the significance level `alpha`.

    `gap` is the true gap for which to count the cases that each one needs.
    """
    weighting = graders[0].mistakes.sample.weighting
    merits = [merit for grader in graders if (merit := grader.mistakes.merit())]
    kept = [True] * len(graders)
    # If some stratum has no label, any grader could be the best on its answers.
    if (weighting.counts[weighting.cells] > 0).all() and len(merits) == len(graders):
        kept = could_be_best(weighting, merits, alpha)
    cards = []
    for grader, is_kept in zip(graders, kept, strict=True):
        patterns, errors = _find_patterns(grader.mistakes, alpha), grader.errors(alpha)
        agreement = errors.j or errors.correlation
        beats_chance = agreement and agreement.low > 0
        cards.append(
            GraderCard(
                grader=grader.name,
                biased=any(
                    pattern.kind == "version" and pattern.shown and not pattern.slight
                    for pattern in patterns
                ),
                **vars(errors),
                shared=grader.mistakes.shared(alpha),
                patterns=patterns,
                could_be_best=is_kept,
                cases_needed=_cases_needed(grader.mistakes, alpha, gap) if beats_chance else None,
                threshold=grader.threshold,
                auc=grader.auc.at(alpha) if grader.auc else None,
                lower_passes=grader.lower_passes,
            )
        )
    return cards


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


def _find_patterns(mistakes: MistakeRates, alpha: float) -> tuple[Pattern, ...]:
    """The most significant contrast in a grader's errors by version, by slice and by length.

    Error rates are compared among correct answers, and among wrong ones, so that a group does not
    seem ill-treated merely because more of its answers are correct. Each kind of grouping's
    smallest p-value gets a Bonferroni correction for its number of contrasts. Holm's method (1979,
    Scandinavian Journal of Statistics 6:65) is then applied across the kinds, at the family-wise
    level `alpha`. A kind with too few labels to test is left out.
    """
    strongest = {}
    for kind, groups in _groupings(mistakes.sample).items():
        if contrasts := list(_contrasts(mistakes, groups)):
            best = min(contrasts, key=lambda each: (each.p_value, -abs(each.difference.estimate)))
            strongest[kind] = best, len(contrasts), groups
    p_values = holm_p_values([best.p_value * tests for best, tests, _ in strongest.values()])
    not_rejected = sum(p_value >= alpha for p_value in p_values)
    patterns = []
    for (kind, (best, tests, groups)), p_value in zip(strongest.items(), p_values, strict=True):
        # The interval is at the level of Holm's last step, so that it agrees with the test.
        adjusted_alpha = alpha / tests / (not_rejected + (p_value < alpha))
        best = replace(best, p_value=p_value)
        patterns.append(_pattern(mistakes, kind, best, groups, alpha, adjusted_alpha))
    return tuple(patterns)


def _groupings(sample: LabelSample) -> dict[PatternKind, pl.Series]:
    answers, length = sample.answers, pl.col("length")
    # The split is within each version, or a bias against a wordy version would be blamed on length.
    median = length.median().over("version")
    above, below = (side.any().over("version") for side in (length > median, length < median))
    longer = pl.when(above).then(length > median).when(below).then(length >= median)
    halves = answers.select(longer.replace_strict({True: "longer", False: "shorter"}, default=None))
    groupings: dict[PatternKind, pl.Series] = {"version": answers["version"]}
    if "slice" in answers:
        groupings["slice"] = answers["slice"]
    return {**groupings, "length": halves.to_series()}


def _contrasts(mistakes: MistakeRates, groups: pl.Series) -> Iterator[_RateContrast]:
    sample = mistakes.sample
    sizes = groups.alias("name").filter(sample.answers["seen"]).drop_nulls().value_counts()
    names = sizes.sort("count", "name", descending=[True, False])["name"].to_list()
    measures: tuple[_Measure, ...] = _ERROR_RATES if sample.binary else ("offset",)
    for name in names[: 1 if len(names) == 2 else _MAX_GROUPS]:
        sides = _group_and_rest(groups, name)
        for measure in measures:
            if (rates := _rates_on(mistakes, measure, sides)) is None:
                continue
            contrast = combine_rates(*rates, -1)
            p_value = contrast.p_value()
            if measure == "offset" and (residuals := _rates_on(mistakes, "residual", sides)):
                # Offsets also differ if the grader merely compresses the scale, and residuals if
                # people's ratings are merely noisy. Only a bias shows in both.
                residual = combine_rates(*residuals, -1)
                same_sign = residual.estimate * contrast.estimate > 0
                p_value = max(p_value, residual.p_value()) if same_sign else 1.0
            yield _RateContrast(measure, name, rates, contrast, p_value)


def _pattern(
    mistakes: MistakeRates,
    kind: PatternKind,
    contrast: _RateContrast,
    groups: pl.Series,
    alpha: float,
    adjusted_alpha: float,
) -> Pattern:
    measure, group, rates = contrast.measure, contrast.group, contrast.rates
    others = groups.filter(groups != group).unique()
    other = others[0] if len(others) == 1 else None
    if other is not None and contrast.difference.estimate < 0:
        group, other, rates = other, group, rates[::-1]
    is_error_rate = measure in _ERROR_RATES
    in_group, in_other = (
        mistakes.on_scale(measure, rate.fit(exact=is_error_rate)).at(alpha) for rate in rates
    )
    gap = mistakes.on_scale(measure, combine_rates(*rates, -1), is_difference=True)
    favour, matters = None, True
    if kind == "version" and is_error_rate:
        effects = _effects_on_gap(mistakes, _group_and_rest(groups, group))
        if len(effects) == 2:
            net_effect = mover_difference(effects["false_pass"], effects["false_fail"], "mover")
            favour = net_effect.at(alpha)
        matters = abs(effects[measure].estimate) >= _SLIGHT_GAP or bool(favour and favour.side())
    significant = contrast.p_value < alpha
    return Pattern(
        kind=kind,
        shown=significant,
        slight=significant and not matters,
        p_value=contrast.p_value,
        measure=measure,
        group=group,
        other=other,
        in_group=in_group,
        in_other=in_other,
        difference=gap.at(adjusted_alpha),
        favour=favour,
    )


def _effects_on_gap(mistakes: MistakeRates, sides: list[Flags]) -> dict[_Measure, Fit]:
    """The gap that each error rate's difference would make between two equally good versions."""
    totals = {measure: rate.total for measure in _ERROR_RATES if (rate := mistakes.rate(measure))}
    return {
        measure: rescaled(combine_rates(*rates, -1), 0, total / sum(totals.values()))
        for measure, total in totals.items()
        if (rates := _rates_on(mistakes, measure, sides))
    }


def _rates_on(
    mistakes: MistakeRates, measure: _Measure, sides: list[Flags]
) -> tuple[Rate, Rate] | None:
    """A measure's rate on each of two sides, or None if either has too few labels."""
    first, second = (mistakes.rate(measure, side) for side in sides)
    if first and second and min(first.inside.sum(), second.inside.sum()) >= _MIN_GROUP_LABELS:
        return first, second
    return None


def _group_and_rest(groups: pl.Series, name: str) -> list[Flags]:
    return [side.fill_null(False).to_numpy() for side in (groups == name, groups != name)]


def _restricted(rate: Rate, among: Flags | None) -> Rate | None:
    """The rate among some of the answers, or None if none of its labelled answers is there."""
    if among is not None:
        weighting = rate.weighting
        sizes = np.bincount(weighting.cells[among], minlength=len(rate.capacity))
        capacity = (sizes * (rate.capacity > 0)).astype(float)
        rate = replace(rate, inside=rate.inside & among[weighting.labelled], capacity=capacity)
    return rate if rate.total else None


def _covering(estimate: Estimate | None, other: Estimate | None) -> Estimate | None:
    if estimate is None or other is None:
        return estimate
    return replace(estimate, low=min(estimate.low, other.low), high=max(estimate.high, other.high))
