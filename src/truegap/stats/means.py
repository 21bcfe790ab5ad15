"""The default and conservative intervals for a score and for a gap, chosen from the data."""

from math import isinf

from truegap.stats.bounded import fit_bounded
from truegap.stats.clusters import design_effect
from truegap.stats.estimate import Fit, Limits, difference
from truegap.stats.rates import clopper_pearson, filled_tango, modified_wilson, tango, wilson
from truegap.stats.sample import Sample
from truegap.stats.strata import variance_of_mean, weighted_size
from truegap.stats.unbounded import doubting_spikes
from truegap.stats.unseen import largest_change, near_bounds, score_bounds


def effective_cases(sample: Sample, conservative: bool = False) -> tuple[float, float]:
    """How many independent cases the sample is worth, and its degrees of freedom."""
    effect, df = design_effect(sample, conservative)
    cases = weighted_size(sample)
    if sample.strata is not None and sample.variance > 0 and (spread := variance_of_mean(sample)):
        # The weights alone flatter a sample whose small, heavy slices vary the most.
        cases = min(cases, sample.variance / spread)
    return cases / effect, df


def fit_score(sample: Sample, bounds: Limits, pass_fail: bool, conservative: bool = False) -> Fit:
    """One version's mean score. `pass_fail` says that a case can only score 0 or 1."""
    if pass_fail and sample.is_simple:
        passes, cases = sample.count(1), sample.size
        if conservative:
            return Fit(sample.mean, "clopper-pearson", lambda a: clopper_pearson(passes, cases, a))
        return Fit(
            sample.mean, "filled-modified-wilson", lambda a: modified_wilson(passes, cases, a)
        )
    fit = fit_bounded(sample, score_bounds(sample, bounds, conservative), conservative)
    if isinf(bounds[0]):
        return fit
    if isinf(bounds[1]):
        return doubting_spikes(fit, sample, bounds[0])
    effect, _ = design_effect(sample, conservative)
    return near_bounds(fit, variance_of_mean(sample) * effect, weighted_size(sample), bounds)


def fit_paired_gap(
    differences: Sample, bounds: Limits, pass_fail: bool, conservative: bool = False
) -> Fit:
    """The mean of new minus old on the same cases. `bounds` are those of a score."""
    if pass_fail and differences.is_simple:
        counts = differences.count(1), differences.count(-1), differences.size
        if conservative:
            return Fit(differences.mean, "tango-corrected", lambda a: tango(*counts, a, 1))
        return Fit(differences.mean, "filled-tango", lambda a: filled_tango(*counts, a))
    span = bounds[1] - bounds[0]
    reach = largest_change(differences, span, conservative or pass_fail)
    return fit_bounded(differences, (-reach, reach), conservative)


def fit_unpaired_gap(
    old: Sample, new: Sample, bounds: Limits, pass_fail: bool, conservative: bool = False
) -> Fit:
    """New minus old on separate cases; for pass/fail it is Newcombe's (1998) hybrid interval."""

    def plain(sample: Sample) -> Fit:
        return Fit(sample.mean, "wilson", lambda a: wilson(sample.count(1), sample.size, a))

    if pass_fail and old.is_simple and new.is_simple and not conservative:
        return difference(plain(new), plain(old), "newcombe")
    old_fit, new_fit = (fit_score(side, bounds, pass_fail, conservative) for side in (old, new))
    return difference(new_fit, old_fit, f"mover-{new_fit.method}")
