"""The median, by the bootstrap or between order statistics."""

from dataclasses import replace

import numpy as np

from truegap.errors import InputError
from truegap.estimate.statistics.mean import resampled_difference, usable
from truegap.estimate.study import Estimator, Study
from truegap.scores.cases import Cases
from truegap.scores.pairs import Pairs
from truegap.scores.table import Scores
from truegap.stats.bootstrap import bootstrap_median, median
from truegap.stats.estimate import Fit, difference
from truegap.stats.quantiles import fit_quantile
from truegap.stats.sample import Sample


class Median(Estimator):
    averages = False
    words = "the median"
    resamples = True
    allows = frozenset({"engine", "bootstrap"})

    def prepared(self, scores: Scores) -> Scores:
        if scores.scale.pass_fail:
            raise InputError("The median of pass/fail scores says nothing. Leave out --statistic.")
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
