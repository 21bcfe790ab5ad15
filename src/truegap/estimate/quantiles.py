"""A percentile of the single answers, such as p95. One of case means would hide the slow ones."""

from dataclasses import replace
from math import ceil, log

import numpy as np
import polars as pl

from truegap.core.cases import Cases, Pairs
from truegap.core.messages import InputError, Option
from truegap.core.scores import Scores
from truegap.estimate.means import answers_of, repeated, resampled_difference, usable, with_answers
from truegap.estimate.study import Estimator, Study
from truegap.stats.bootstrap import bootstrap_median, median
from truegap.stats.estimate import Fit, difference
from truegap.stats.quantiles import (
    fit_quantile,
    fit_quantile_gap,
    fit_quantile_ratio,
    quantile_moved,
)
from truegap.stats.sample import Sample

# MERGED: A percentile of the single answers, such as p95. One of case means would hide the slow
# ones.


# Trading more answers than this takes seconds, and their interval is about as sharp.
_MOST_TRADED = 5000


class Percentile(Estimator):
    averages = False
    allows = frozenset({"sequential"})

    def __init__(self, percent: str) -> None:
        self.share, self.words = float(percent) / 100, f"the p{percent}"

    def prepared(self, scores: Scores) -> Scores:
        if not self.share:
            raise InputError("A percentile must be above 0.")
        if scores.scale.pass_fail:
            raise InputError(
                f"{scores.metric.name} is pass/fail, so {self.words} of it says nothing. "
                "Percentiles are for amounts such as latency."
            )
        return scores

    def cases(self, study: Study) -> dict[str, Cases]:
        rows = study.scores.frame
        if "judge_run" in rows:
            answer = [name for name in ("version", "case", "repeat", "turn") if name in rows]
            rows = rows.group_by(answer).agg(pl.col("score").mean())
        return with_answers(study.scores, rows=rows)

    def defined(self, cases: Cases) -> bool:
        return cases.size > 1 or not repeated(cases)

    def fewest_cases(self, alpha: float) -> int:
        return ceil(log(alpha / 2) / log(max(self.share, 1 - self.share)))

    def score(self, study: Study, cases: Cases) -> Fit:
        return fit_quantile(_sample(study, cases), self.share).within(study.scores.scale.bounds)

    def gap(self, study: Study, pairs: Pairs, conservative: bool) -> Fit:
        bounds = study.scores.scale.bounds
        return fit_quantile_gap(
            *_samples(study, pairs), self.share, pairs.paired, bounds, conservative
        )

    def moved(self, study: Study, pairs: Pairs, sign: int, alpha: float) -> bool:
        if pairs.old.rows + pairs.new.rows > _MOST_TRADED:
            return False
        return quantile_moved(*_samples(study, pairs), self.share, pairs.paired, sign, alpha)

    def ratio(self, study: Study, pairs: Pairs, spike: float | None) -> Fit | None:
        return fit_quantile_ratio(
            *_samples(study, pairs), self.share, pairs.paired, spike is not None
        )


def _sample(study: Study, cases: Cases) -> Sample:
    """Each case weighs the same, and its answers count as one cluster."""
    if repeated(cases):
        answers = answers_of(cases).with_columns(
            count=pl.col("share") * pl.len() / cases.size,
            cluster="cluster" if "cluster" in cases.frame else "place",
        )
        if cases.failure is not None:
            answers = answers.with_columns(pl.col("score").fill_null(cases.failure))
        cases = replace(cases, frame=answers)
    return study.sample(cases)


def _samples(study: Study, pairs: Pairs) -> tuple[Sample, Sample]:
    if repeated(pairs.old):
        return _sample(study, pairs.old), _sample(study, pairs.new)
    old, new = study.both(pairs)
    return old, new


# MERGED: The median, by the bootstrap or between order statistics.


class Median(Estimator):
    averages = False
    words = "the median"
    resamples = True
    allows = frozenset({"engine", "bootstrap"})

    def prepared(self, scores: Scores) -> Scores:
        if scores.scale.pass_fail:
            raise InputError(
                "The median of pass/fail scores says nothing. Leave out {}.", Option("statistic")
            )
        return scores

    def score(self, study: Study, cases: Cases) -> Fit:
        sample = study.sample(cases)
        ranked = _ranked_median(sample, study)
        if study.method.name == "conservative":
            return ranked
        return usable(
            bootstrap_median(sample, study.method.seed), ranked, study.scores.scale.bounds
        )

    def gap(self, study: Study, pairs: Pairs, conservative: bool) -> Fit:
        if not pairs.paired and not conservative:
            return resampled_difference(self, study, pairs)
        old, new = (_ranked_median(study.sample(side), study) for side in (pairs.old, pairs.new))
        ranked = difference(new, old, "mover-order-statistics")
        if conservative:
            return ranked
        low, high = study.scores.scale.bounds
        before, after = study.both(pairs)
        fit = bootstrap_median(after, study.method.seed, before)
        return usable(fit, ranked, (low - high, high - low))


def _ranked_median(sample: Sample, study: Study) -> Fit:
    """The median between two order statistics, and at least half a step between tied scores."""
    fit, centre = fit_quantile(sample, 0.5), median(sample)
    steps = np.diff(np.unique(sample.values))
    least = float(steps.min() if len(steps) else study.scores.scale.span / 4) / 2
    tied = Fit(centre, fit.method, lambda _: (centre - least, centre + least))
    return replace(fit, estimate=centre).covering(tied).within(study.scores.scale.bounds)
