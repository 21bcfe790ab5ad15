"""The mean: a pass rate, or an average score."""

from truegap.estimate.study import Estimator, Study
from truegap.scores.cases import Cases
from truegap.scores.pairs import Pairs
from truegap.stats.bootstrap import bootstrap_mean
from truegap.stats.estimate import Fit, Limits, difference
from truegap.stats.means import fit_paired_gap, fit_score, fit_unpaired_gap


class Mean(Estimator):
    def score(self, study: Study, cases: Cases) -> Fit:
        sample, method, bounds = study.sample(cases), study.method, study.scores.scale.bounds
        fit = fit_score(sample, bounds, cases.pass_fail, method.name == "conservative")
        if method.name == "bootstrap":
            return usable(bootstrap_mean(sample, method.seed), fit, bounds)
        return fit

    def gap(self, study: Study, pairs: Pairs, conservative: bool) -> Fit:
        low, high = bounds = study.scores.scale.bounds
        resampled = study.method.name == "bootstrap" and not conservative
        if not pairs.paired:
            if resampled:
                return resampled_difference(self, study, pairs)
            old, new = study.sample(pairs.old), study.sample(pairs.new)
            return fit_unpaired_gap(old, new, bounds, pairs.pass_fail, conservative)
        sample = study.differences(pairs)
        fit = fit_paired_gap(sample, bounds, pairs.pass_fail, conservative)
        if resampled:
            return usable(bootstrap_mean(sample, study.method.seed), fit, (low - high, high - low))
        return fit


def resampled_difference(statistic: Estimator, study: Study, pairs: Pairs) -> Fit:
    """The gap between separate sets of cases, from the bootstrap of each."""
    old, new = (statistic.score(study, side) for side in (pairs.old, pairs.new))
    return difference(new, old, f"mover-{new.method}")


def usable(fit: Fit, fallback: Fit, bounds: Limits) -> Fit:
    """Resampling cannot show what the cases do not: where they hardly vary, use `fallback`."""
    low, high = fit.limits(0.5)
    return fallback if high - low <= 1e-12 * abs(fit.estimate) else fit.within(bounds)
