"""A grader's error rates against people's labels.

All rates are weighted back from the labelled answers to all the answers.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl

from truegap.audit.findings import GraderErrors, LabelCounts
from truegap.labels.sampling import LabelSample
from truegap.stats.agreement import Merit, fit_correlation, fit_shared_errors, weighted_correlation
from truegap.stats.estimate import Estimate, Fit
from truegap.stats.sample import Flags, Floats
from truegap.stats.weighted_rates import Rate, combine_rates, rescaled

# The "residual" is the offset that is left after allowing for a grader that compresses the scale.
Measure = Literal["false_fail", "false_pass", "offset", "residual", "distance"]

ERROR_RATES: tuple[Measure, ...] = ("false_fail", "false_pass")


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
            false_fail, false_pass = (self.rate(measure, among) for measure in ERROR_RATES)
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

    def rate(self, measure: Measure, among: Flags | None = None) -> Rate | None:
        """A `measure`, mapped to 0..1, `among` some answers or all. None if no label shows it."""
        return _restricted(self._rates[measure], among)

    def on_scale(self, measure: Measure, fit: Fit, is_difference: bool = False) -> Fit:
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
            rates = [rate for measure in ERROR_RATES if (rate := self.rate(measure))]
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

    def shifts(self, bias: float) -> dict[str, float]:
        """What to subtract from each figure of `errors`, if its `merit` is too high by `bias`.

        The two error rates share a bias in J in proportion to their variances, since luck moves the
        less certain one further.
        """
        if not self.sample.binary:
            return {"correlation": bias}
        rates = {measure: self._rates[measure].fit().at(0.05) for measure in ERROR_RATES}
        total = sum(rate.margin**2 for rate in rates.values())
        shares = {measure: rate.margin**2 / total for measure, rate in rates.items()}
        return {"j": bias, **{measure: -bias * share for measure, share in shares.items()}}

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
    def _rates(self) -> dict[Measure, Rate]:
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


def _restricted(rate: Rate, among: Flags | None) -> Rate | None:
    """The rate among some of the answers, or None if none of its labelled answers is there."""
    if among is not None:
        weighting = rate.weighting
        sizes = np.bincount(weighting.cells[among], minlength=len(rate.capacity))
        capacity = (sizes * (rate.capacity > 0)).astype(float)
        rate = replace(rate, inside=rate.inside & among[weighting.labelled], capacity=capacity)
    return rate if rate.total else None
