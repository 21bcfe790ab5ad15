"""`--method bootstrap` and `--statistic median`."""

from dataclasses import replace

import numpy as np

from truegap.estimate.study import Study
from truegap.scores.pairs import Pairs
from truegap.stats.bootstrap import bootstrap_mean, bootstrap_median, median
from truegap.stats.estimate import Fit, Limits, difference
from truegap.stats.quantiles import fit_quantile
from truegap.stats.sample import Sample


def resampled_score(study: Study, sample: Sample, default: Fit) -> Fit:
    bounds = study.scores.scale.bounds
    if study.options.statistic == "mean":
        return _usable(bootstrap_mean(sample, study.options.seed), default, bounds)
    ranked = _ranked_median(sample, study)
    if study.options.method == "conservative":
        return ranked
    return _usable(bootstrap_median(sample, study.options.seed), ranked, bounds)


def resampled_gap(study: Study, pairs: Pairs, default: Fit, conservative: bool) -> Fit:
    options, (low, high) = study.options, study.scores.scale.bounds
    if not pairs.paired and not conservative:
        return difference(study.score(pairs.new), study.score(pairs.old), "mover-bootstrap")
    if options.statistic == "mean":
        fit = bootstrap_mean(study.differences(pairs), options.seed)
        return _usable(fit, default, (low - high, high - low))
    old, new = (_ranked_median(study.sample(side), study) for side in (pairs.old, pairs.new))
    ranked = difference(new, old, "mover-order-statistics")
    if conservative:
        return ranked
    before, after = study.samples(pairs.old, pairs.old.frame["score"], pairs.new.frame["score"])
    return _usable(bootstrap_median(after, options.seed, before), ranked, (low - high, high - low))


def _usable(fit: Fit, fallback: Fit, bounds: Limits) -> Fit:
    """Resampling cannot show what the cases do not: where they hardly vary, use `fallback`."""
    low, high = fit.limits(0.5)
    return fallback if high - low <= 1e-12 * abs(fit.estimate) else fit.within(bounds)


def _ranked_median(sample: Sample, study: Study) -> Fit:
    """The median between two order statistics, and at least half a step between tied scores."""
    fit, centre = fit_quantile(sample, 0.5), median(sample)
    steps = np.diff(np.unique(sample.values))
    least = float(steps.min() if len(steps) else study.scores.scale.span / 4) / 2
    tied = Fit(centre, fit.method, lambda _: (centre - least, centre + least))
    return replace(fit, estimate=centre).covering(tied).within(study.scores.scale.bounds)
