"""The percentile bootstrap (Efron 1979), drawn on counts so that its cost is free of the size."""

from dataclasses import replace

import numpy as np

from truegap.stats.clusters import design_effect
from truegap.stats.estimate import Fit, Limits, z_quantile
from truegap.stats.sample import Floats, Sample, totals

DRAWS = 4000
# Beyond this many kinds of case, close ones are drawn together.
_KINDS = 256
# Values near the median that are told apart; the rest only count as above or below it.
_STEPS = 64


def bootstrap_mean(sample: Sample, seed: int) -> Fit:
    """Resample cases, or whole clusters. For a paired gap, give the differences."""
    # Half of the draws are mirrored, so that swapping two versions mirrors the interval exactly.
    mirrored = _means(sample.with_values(-sample.values), seed)
    return _percentiles(sample.mean, np.r_[_means(sample, seed), -mirrored])


def bootstrap_median(sample: Sample, seed: int, minus: Sample | None = None) -> Fit:
    """The median, less that of `minus`, which holds the same cases and is resampled with them."""
    if minus is None:
        return _percentiles(median(sample), _medians([sample], seed, DRAWS)[0])
    new, old = _medians([sample, minus], seed, DRAWS // 2)
    old_again, new_again = _medians([minus, sample], seed, DRAWS // 2)
    return _percentiles(median(sample) - median(minus), np.r_[new - old, new_again - old_again])


def _means(sample: Sample, seed: int, draws: int = DRAWS // 2) -> Floats:
    rng = np.random.default_rng(seed)
    centres: Floats | float = sample.mean
    if sample.strata is not None:
        sums = totals(sample.strata, sample.values * sample.counts)
        centres = (sums / totals(sample.strata, sample.counts))[sample.strata]
    units, counts = _units(sample, np.c_[sample.values - centres, np.ones(len(sample.values))])
    lost = 0.0
    if len(units) > _KINDS:
        groups = (np.arange(len(units)) * _KINDS // len(units)).astype(np.intp)
        merged = np.stack([totals(groups, column * counts) for column in units.T], axis=1)
        sizes = totals(groups, counts)
        lost = float(((units[:, 0] - (merged[:, 0] / sizes)[groups]) ** 2 * counts).sum())
        units, counts = merged / sizes[:, None], sizes
    drawn = rng.multinomial(round(counts.sum()), counts / counts.sum(), draws) @ units
    moves = (drawn[:, 0] + rng.normal(0, lost**0.5, draws)) / drawn[:, 1]
    return np.asarray(np.clip(sample.mean + moves, *sample.extremes))


def _medians(sides: list[Sample], seed: int, draws: int) -> list[Floats]:
    rng, sample = np.random.default_rng(seed), sides[0]
    steps = [_steps(side) for side in sides]
    places = [
        np.searchsorted(s, side.values).clip(max=len(s) - 1)
        for s, side in zip(steps, sides, strict=True)
    ]
    offsets = np.cumsum([0, *map(len, steps)])
    # Cases at the same steps, in the same cluster and slice, are alike from here on.
    keys = [key for key in (*places, sample.clusters, sample.strata) if key is not None]
    code = np.ravel_multi_index(keys, [int(key.max()) + 1 for key in keys])
    _, first, kinds = np.unique(code, return_index=True, return_inverse=True)
    counts, weights = totals(kinds, sample.counts), totals(kinds, sample.weights)
    owners = np.arange(len(first)) if sample.clusters is None else sample.clusters[first]
    units = np.zeros((int(owners.max()) + 1, offsets[-1]))
    each = weights / counts if sample.clusters is None else weights
    for place, offset in zip(places, offsets, strict=False):
        np.add.at(units, (owners, place[first] + offset), each)
    sizes = counts if sample.clusters is None else np.ones(len(units))
    if len(units) <= 4 * _KINDS:
        times = rng.multinomial(round(sizes.sum()), sizes / sizes.sum(), draws)
        drawn = times.astype(float) @ units
    else:
        # With this many units, the resampled totals are normal.
        whole = sizes @ units
        spread = (units.T * sizes) @ units - np.outer(whole, whole) / sizes.sum()
        drawn = rng.multivariate_normal(whole, spread, draws, method="eigh", check_valid="ignore")
    return [_middle(s, drawn[:, a : a + len(s)]) for s, a in zip(steps, offsets, strict=False)]


def median(sample: Sample) -> float:
    """The middle value, or the mean of the two middle ones.

    >>> median(Sample.of([1, 2, 4, 9]))
    3.0
    """
    order = np.argsort(sample.values)
    return float(_middle(sample.values[order], sample.weights[order][None, :])[0])


def _middle(values: Floats, weights: Floats) -> Floats:
    """The median of sorted `values` under each row of `weights`."""
    reached = np.cumsum(weights, axis=1)
    half = reached[:, -1:] / 2
    below, above = ((reached >= half * (1 + nudge)).argmax(axis=1) for nudge in (-1e-9, 1e-9))
    return np.asarray((values[below] + values[above]) / 2)


def _steps(sample: Sample) -> Floats:
    """The values that a resampled median can take: those within five standard errors of it."""
    order = np.argsort(sample.values)
    values, reached = sample.values[order], np.cumsum(sample.weights[order])
    above = replace(sample, values=(sample.values > values[np.searchsorted(reached, 0.5)]) * 1.0)
    variance = design_effect(above)[0] * float((sample.weights**2 / sample.counts).sum())
    shares = (0.5 + np.linspace(-2.5, 2.5, 2 * _STEPS + 1) * variance**0.5).clip(0, 1)
    return np.unique(values[np.searchsorted(reached, shares).clip(max=len(values) - 1)])


def _units(sample: Sample, terms: Floats) -> tuple[Floats, Floats]:
    """The distinct weighted `terms` of one case or cluster, sorted, and how many have each."""
    counts = sample.counts
    terms = terms * (sample.weights / counts)[:, None]
    if sample.clusters is not None:
        terms = np.stack([totals(sample.clusters, column * counts) for column in terms.T], axis=1)
        counts = np.ones(len(terms))
    # Rounding makes equal units equal whatever the order in which they were added up.
    rounded = np.round(terms / (np.abs(terms).max(axis=0) + 1e-300), 10)
    _, first, kinds = np.unique(rounded @ [1, 1j], return_index=True, return_inverse=True)
    return terms[first], totals(kinds, counts)


def _percentiles(estimate: float, draws: Floats) -> Fit:
    # Rounding error must not lift a limit of exactly zero off it.
    draws = np.sort(np.where(np.abs(draws) < 1e-12 * np.abs(draws).max(), 0.0, draws))
    finest = 20 / DRAWS

    def limits(alpha: float) -> Limits:
        rank = int(max(alpha, finest) / 2 * DRAWS)
        low, high = min(draws[rank], estimate), max(draws[-rank - 1], estimate)
        if alpha >= finest:
            return float(low), float(high)
        # The draws cannot resolve a tail this thin, so it is extended as a normal one.
        stretch = z_quantile(alpha) / z_quantile(finest)
        return estimate - (estimate - low) * stretch, estimate + (high - estimate) * stretch

    return Fit(estimate, "bootstrap", limits)
