"""The estimators for a percentile of the single answers, and for the median of the cases."""

from dataclasses import replace
from math import ceil, log

import numpy as np
import polars as pl

from truegap.core.cases import Cases, Pairs
from truegap.core.messages import InputError, Option
from truegap.core.scores import Scores
from truegap.estimate.answer_level import answer_rows, cases_with_answers, has_repeats
from truegap.estimate.means import bootstrap_or_fallback, gap_from_scores
from truegap.estimate.study import Estimator, Study
from truegap.stats.bootstrap import bootstrap_median, median
from truegap.stats.estimate import Fit, mover_difference
from truegap.stats.quantiles import (
    fit_quantile,
    fit_quantile_gap,
    fit_quantile_ratio,
    quantile_permutation_test,
)
from truegap.stats.sample import Sample

# On more answers than this, a permutation test takes seconds, and the interval is about as sharp.
_MAX_PERMUTED_ANSWERS = 5000


class Percentile(Estimator):
    """A percentile such as p95, with a confidence interval between order statistics.

    It is taken over single answers, because averaging a case's repeats would hide the slow ones.

    Args:
        percent: The percentile, as the user typed it.
    """

    averages = False
    allows = frozenset({"sequential"})

    def __init__(self, percent: str) -> None:
        self.q, self.words = float(percent) / 100, f"the p{percent}"

    def prepared(self, scores: Scores) -> Scores:
        if not self.q:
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
        return cases_with_answers(study.scores, rows=rows)

    def defined(self, cases: Cases) -> bool:
        # The repeats of a case form a cluster, and one cluster gives no interval.
        return cases.size > 1 or not has_repeats(cases)

    def fewest_cases(self, alpha: float) -> int:
        return ceil(log(alpha / 2) / log(max(self.q, 1 - self.q)))

    def score(self, study: Study, cases: Cases) -> Fit:
        return fit_quantile(_answer_sample(study, cases), self.q).within(study.scores.scale.bounds)

    def gap(self, study: Study, pairs: Pairs, conservative: bool) -> Fit:
        old, new = _answer_samples(study, pairs)
        bounds = study.scores.scale.bounds
        return fit_quantile_gap(old, new, self.q, pairs.paired, bounds, conservative)

    def ratio(self, study: Study, pairs: Pairs, spike: float | None) -> Fit | None:
        old, new = _answer_samples(study, pairs)
        return fit_quantile_ratio(old, new, self.q, pairs.paired, conservative=spike is not None)

    def moved(self, study: Study, pairs: Pairs, sign: int, alpha: float) -> bool:
        if pairs.old.rows + pairs.new.rows > _MAX_PERMUTED_ANSWERS:
            return False
        old, new = _answer_samples(study, pairs)
        return quantile_permutation_test(old, new, self.q, pairs.paired, sign, alpha)


class Median(Estimator):
    """The median of the cases' scores, with a percentile bootstrap interval.

    The interval between order statistics is the conservative one, and is also used where the
    resampled medians hardly vary.
    """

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
        by_ranks = _median_by_ranks(study, sample)
        if study.method.name == "conservative":
            return by_ranks
        bootstrap = bootstrap_median(sample, study.method.seed)
        return bootstrap_or_fallback(bootstrap, by_ranks, study.scores.scale.bounds)

    def gap(self, study: Study, pairs: Pairs, conservative: bool) -> Fit:
        if not pairs.paired and not conservative:
            return gap_from_scores(self, study, pairs)
        old, new = (_median_by_ranks(study, study.sample(side)) for side in (pairs.old, pairs.new))
        by_ranks = mover_difference(new, old, "mover-order-statistics")
        if conservative:
            return by_ranks
        low, high = study.scores.scale.bounds
        old_sample, new_sample = study.both(pairs)
        bootstrap = bootstrap_median(new_sample, study.method.seed, minus=old_sample)
        return bootstrap_or_fallback(bootstrap, by_ranks, (low - high, high - low))


def _answer_sample(study: Study, cases: Cases) -> Sample:
    """The single answers. Every case has the same weight, and its answers form a cluster."""
    if has_repeats(cases):
        answers = answer_rows(cases).with_columns(
            count=pl.col("share") * pl.len() / cases.size,
            cluster="cluster" if "cluster" in cases.frame else "case_index",
        )
        if cases.failure is not None:
            answers = answers.with_columns(pl.col("score").fill_null(cases.failure))
        cases = replace(cases, frame=answers)
    return study.sample(cases)


def _answer_samples(study: Study, pairs: Pairs) -> list[Sample]:
    if has_repeats(pairs.old):
        return [_answer_sample(study, pairs.old), _answer_sample(study, pairs.new)]
    return study.both(pairs)


def _median_by_ranks(study: Study, sample: Sample) -> Fit:
    """Between order statistics, but at least half a step of the scores each way, for ties."""
    fit, centre = fit_quantile(sample, 0.5), median(sample)
    steps = np.diff(np.unique(sample.values))
    half_step = float(steps.min() if len(steps) else study.scores.scale.span / 4) / 2
    narrowest = Fit(centre, fit.method, lambda _: (centre - half_step, centre + half_step))
    return replace(fit, estimate=centre).covering(narrowest).within(study.scores.scale.bounds)
