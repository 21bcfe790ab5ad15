"""The default and conservative intervals for a score and for a gap, chosen from the data."""

from math import exp, inf, isinf, log, sqrt

import numpy as np

from truegap.stats.clusters import carriers, design_effect
from truegap.stats.estimate import Fit, Limits, difference, t_quantile
from truegap.stats.rates import clopper_pearson, filled_tango, modified_wilson, tango, wilson
from truegap.stats.roots import solve
from truegap.stats.sample import Floats, Sample
from truegap.stats.strata import Strata, shifts, variance_of_mean, weighted_size
from truegap.stats.unseen import RETRY, largest_change, near_bounds, score_bounds

# MERGED: The multinomial score interval for a mean of bounded values.


def fit_bounded(sample: Sample, bounds: Limits, conservative: bool = False) -> Fit:
    """The mean of values that lie within `bounds`, with any clusters and weights."""
    effect, df = design_effect(sample, conservative)
    strata = None if sample.strata is None else Strata.of(sample, sample.strata)

    def limits(alpha: float) -> Limits:
        quantile = t_quantile(alpha, df) * effect**0.5
        if strata is None:
            return score_limits(sample, bounds, quantile, sample.size)
        return strata.limits(sample.mean, bounds, quantile)

    method = "multinomial" if sample.clusters is None else "clustered"
    if strata is not None:
        method = "weighted" if sample.clusters is None else "weighted-clustered"
    return Fit(sample.mean, f"{method}-score{'-conservative' if conservative else ''}", limits)


def score_limits(sample: Sample, bounds: Limits, quantile: float, effective: float) -> Limits:
    """Lang's (2008) score interval, for `effective` independent cases.

    It asks which means could have produced the sample, given that unseen values may lie anywhere
    within `bounds`. With the normal quantile it is Wilson's interval on 0/1 values and Tango's on
    -1/0/+1 values. Its width is never zero.
    """
    values, weights = sample.histogram
    strength = quantile * quantile / effective
    return (
        _lower(values, weights, sample.mean, bounds[0], strength),
        -_lower(-values, weights, -sample.mean, -bounds[1], strength),
    )


def _lower(values: Floats, weights: Floats, mean: float, floor: float, strength: float) -> float:
    if mean <= floor:
        return floor
    # Past this point the likeliest distribution with that mean puts unseen weight on the floor.
    furthest = floor + (mean - floor) / (1 + strength)

    def excess(candidate: float) -> float:
        offsets = values - candidate
        slope = strength / (mean - candidate)
        return -float((weights * offsets / (1 + slope * offsets)).sum())

    last = furthest - (furthest - floor) * 1e-12
    return solve(excess, floor, last) if floor < last < mean else last


# MERGED: Means of values with no upper bound: latency, cost, tokens.  No interval for such a mean
# can hold against every rare spike, since the sample may contain none. Each function here says
# how large an unseen value it allows for.


def doubting_spikes(fit: Fit, sample: Sample, floor: float) -> Fit:
    """One mean, with a lower limit that a single spike cannot drag up.

    That limit is the jackknife's, on the log of the distance from `floor`.
    """
    height = sample.mean - floor
    if height <= 0:
        return fit
    # If one case makes up the whole mean, nothing is left without it, and the limit is the floor.
    kept = np.maximum(1 - shifts(sample) / height, 1e-300)
    variance, df = _spread(sample, np.log(kept))

    def limits(alpha: float) -> Limits:
        return floor + height * exp(-t_quantile(alpha, df) * sqrt(variance)), sample.mean

    return Fit(fit.estimate, f"{fit.method}-log-jackknife", limits).covering(fit)


def fit_mean_ratio(
    old: Sample, new: Sample, paired: bool, spike: float | None = None
) -> Fit | None:
    """The new mean over the old, by the jackknife on the log scale (Miller 1974).

    Paired samples hold the same cases in the same order. With `spike`, the interval also allows
    for rare cases that the sample missed, as large as any seen or as `spike` times the mean: a
    claim that a cost did not rise needs that. None if a value is negative or a mean is 0.

    >>> fit = fit_mean_ratio(Sample.of([1, 2, 3, 4, 10]), Sample.of([2, 2, 5, 5, 16]), True)
    >>> [round(x, 4) for x in (fit.estimate, *fit.limits(0.05))]
    [1.5, 1.1966, 1.8804]
    """
    if min(old.extremes[0], new.extremes[0]) < 0 or min(old.mean, new.mean) <= 0:
        return None
    jackknife = _jackknife(old, new, paired)
    if jackknife and spike is None:
        return exponential(jackknife)
    unseen = _with_spikes(old, new, paired, spike)
    return exponential(unseen.covering(jackknife) if jackknife else unseen)


def logarithm(fit: Fit) -> Fit:
    """A fit of something positive, on the log scale."""

    def limits(alpha: float) -> Limits:
        low, high = fit.limits(alpha)
        return log(low) if low > 0 else -inf, log(high)

    return Fit(log(fit.estimate), fit.method, limits)


def exponential(fit: Fit) -> Fit:
    """The inverse of `logarithm`. Only an infinite limit gives an infinite one."""

    def limits(alpha: float) -> Limits:
        low, high = fit.limits(alpha)
        return exp(low), inf if isinf(high) else exp(min(high, 700))

    return Fit(exp(fit.estimate), fit.method, limits)


def _jackknife(old: Sample, new: Sample, paired: bool) -> Fit | None:
    """The log of the ratio; None if nothing varies, or if one case makes up a whole mean."""
    old_kept, new_kept = (1 - shifts(side) / side.mean for side in (old, new))
    if min(old_kept.min(), new_kept.min()) < 1e-9:
        return None
    if paired:
        parts = [_spread(_residuals(old, new), np.log(new_kept / old_kept))]
    else:
        parts = [_spread(old, np.log(old_kept)), _spread(new, np.log(new_kept))]
    variance = sum(part for part, _ in parts)
    if variance == 0:
        return None
    # Welch's degrees of freedom.
    df = 1 / sum((part / variance) ** 2 / freedom for part, freedom in parts)
    centre = log(new.mean / old.mean)

    def limits(alpha: float) -> Limits:
        margin = t_quantile(alpha, df) * sqrt(variance)
        return centre - margin, centre + margin

    return Fit(centre, "log-jackknife", limits)


def _spread(sample: Sample, left_out: Floats) -> tuple[float, float]:
    """The jackknife's variance and degrees of freedom, from each case's leave-one-out value."""
    moves = left_out - float(left_out @ sample.counts) / sample.size
    if np.abs(moves).max() < 1e-14:
        return 0.0, 1.0
    effect, df = design_effect(sample)
    variance = (1 - 1 / sample.size) * float(moves**2 @ sample.counts)
    # Satterthwaite's rule: a variance that rests on a few large cases is itself uncertain.
    few = carriers(moves, sample.counts)
    return variance * effect, min(df, 2 * few / max(1 - few / sample.size, 1e-9))


def _residuals(old: Sample, new: Sample) -> Sample:
    """Each case's pull on the ratio, as a share of it."""
    return new.with_values(new.values / new.mean - old.values / old.mean)


def _with_spikes(old: Sample, new: Sample, paired: bool, spike: float | None) -> Fit:
    """The log of the ratio, from score intervals that allow for unseen spikes in either version."""
    method, guarded = "score-with-spikes", spike is not None
    top = max(spike or RETRY, old.extremes[1] / old.mean, new.extremes[1] / new.mean)
    if not paired:
        fits = (fit_bounded(side, (0, top * side.mean), guarded) for side in (new, old))
        return difference(logarithm(next(fits)), logarithm(next(fits)), method)
    residuals = _residuals(old, new)
    reach = max(top - 1, *map(abs, residuals.extremes))
    pull = fit_bounded(residuals, (-reach, reach), guarded)
    centre = log(new.mean / old.mean)

    def limits(alpha: float) -> Limits:
        low, high = pull.limits(alpha)
        return centre - log(1 + max(-low, 0)), centre + log(1 + max(high, 0))

    return Fit(centre, method, limits)


# MERGED: The default and conservative intervals for a score and for a gap, chosen from the data.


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
