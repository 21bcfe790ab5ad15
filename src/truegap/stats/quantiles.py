"""Quantiles such as p95, from order statistics. They assume nothing about the distribution."""

from bisect import bisect_left
from math import inf, prod, sqrt

import numpy as np
from scipy.special import betainc

from truegap.stats.clusters import carriers
from truegap.stats.estimate import Fit, Limits, alpha_of, difference, t_quantile
from truegap.stats.means import effective_cases, exponential, logarithm
from truegap.stats.sample import Codes, Floats, Sample, totals

# MERGED: Quantiles such as p95, from order statistics. They assume nothing about the
# distribution.


# Cases in the tail that are assumed to disagree, beyond those seen.
_DOUBT = 2


def fit_quantile(
    sample: Sample, q: float, conservative: bool = False, between: bool = False
) -> Fit:
    """The `q` quantile, between two order statistics (Hahn and Meeker 1991).

    With too few cases the upper limit is infinite (below 72, for p95 at 95%), and the lower one is
    0, or minus infinity if any value is negative. Clusters and weights enter through the effective
    number of cases, after Woodruff (1952). Whole ranks hold more often than asked. With
    `between`, a limit goes part of the way to the next rank (Nyblom 1992), unless values tie.

    >>> fit_quantile(Sample.of(range(1, 201)), 0.95).limits(0.05)
    (184.0, 197.0)
    """
    order = np.argsort(sample.values)
    order = order[sample.weights[order] > 0]
    # Whole counts add up without rounding error, which keeps the ranks exact.
    masses = sample.counts if sample.strata is None else sample.weights
    values, reached = sample.values[order], np.cumsum(masses[order])
    floor = 0.0 if values[0] >= 0 else -inf

    def value_at(share: float) -> float:
        return float(values[np.searchsorted(reached, share * reached[-1] * (1 - 1e-12))])

    estimate = value_at(q)
    effective, df = effective_cases(_tail(sample, estimate), conservative=conservative)
    if sample.clusters is not None:
        # A tail that lacks its worst clusters looks short and unclustered at once. One twice as
        # large has more cases to show the clustering.
        wider = max(2 * q - 1, 0.5) if q > 0.5 else min(2 * q, 0.5)
        tail = _tail(sample, value_at(wider))
        effective = min(effective, effective_cases(tail, conservative=conservative)[0])
    n = max(round(effective), 1)

    between = between and len(np.unique(values)) > sample.size / 2

    def towards(share: float, inner: float, part: float) -> float:
        end = value_at(share)
        return end + part * (value_at(min(inner, 1.0)) - end) if between else end

    def limits(alpha: float) -> Limits:
        level = alpha if sample.clusters is None else alpha_of(t_quantile(alpha, df))
        low, high = _rank(n, q, level), _rank(n, 1 - q, level)
        ends = [floor, inf]
        if low:
            ends[0] = towards(low / n, (low + 1) / n, _part(n, q, low, level))
        if high:
            share = (n - high) / n + 1e-11
            ends[1] = towards(share, share - 1 / n, _part(n, 1 - q, high, level))
        return min(ends[0], estimate), max(ends[1], estimate)

    return Fit(estimate, "order-statistics", limits)


def fit_quantile_ratio(
    old: Sample, new: Sample, q: float, paired: bool = False, conservative: bool = False
) -> Fit | None:
    """The new quantile over the old, by MOVER on the logs; None unless both are positive.

    `paired` samples hold the same cases in the same order, or else number their clusters alike;
    the more their tails agree, the narrower the interval. Where a quantile has no upper limit, the
    ratio runs from 0 to infinity.
    """
    old_fit, new_fit = (fit_quantile(side, q, conservative) for side in (old, new))
    if min(old_fit.estimate, new_fit.estimate) <= 0:
        return None
    correlation = _correlation(old, new, old_fit, new_fit) if paired else 0.0
    logs = logarithm(new_fit), logarithm(old_fit)
    return exponential(difference(*logs, "mover-order-statistics", correlation))


def fit_quantile_gap(
    old: Sample, new: Sample, q: float, paired: bool, bounds: Limits, conservative: bool = False
) -> Fit:
    """The new quantile less the old, by MOVER. The samples are as for `fit_quantile_ratio`."""
    old_fit, new_fit = (
        fit_quantile(side, q, conservative, not conservative).within(bounds) for side in (old, new)
    )
    correlation = _correlation(old, new, old_fit, new_fit) if paired else 0.0
    return difference(new_fit, old_fit, "mover-order-statistics", correlation)


def _correlation(old: Sample, new: Sample, old_fit: Fit, new_fit: Fit) -> float:
    """How far the same cases lie in both tails, discounted where few of them show it."""
    old_pulls, counts = _pulls(_tail(old, old_fit.estimate))
    new_pulls, _ = _pulls(_tail(new, new_fit.estimate))
    shared = float((counts * old_pulls) @ new_pulls)
    if shared <= 0:
        return 0.0
    spreads = (float((counts * pulls) @ pulls) for pulls in (old_pulls, new_pulls))
    few = min(carriers(old_pulls, counts), carriers(new_pulls, counts))
    return shared / sqrt(prod(spreads)) * few / (few + _DOUBT)


def _pulls(sample: Sample) -> tuple[Floats, Floats | float]:
    """What each case, or else each cluster, adds to the mean, and how many are like it."""
    pulls = (sample.values - sample.mean) * sample.weights
    if sample.clusters is None:
        return pulls / np.maximum(sample.counts, 1), sample.counts
    return totals(sample.clusters, pulls), 1.0


def _tail(sample: Sample, cut: float) -> Sample:
    """Which cases lie beyond `cut`: their clustering is what blurs the quantile."""
    beyond = sample.values > cut if cut < sample.extremes[1] else sample.values >= cut
    return sample.with_values(beyond.astype(float))


def _rank(n: int, q: float, alpha: float) -> int:
    """The highest rank that lies above the quantile with chance at most `alpha / 2`, or 0."""
    return bisect_left(
        range(1, n + 1), True, key=lambda k: float(betainc(n - k + 1, k, 1 - q)) > alpha / 2
    )


def _part(n: int, q: float, rank: int, alpha: float) -> float:
    """How far from `rank` to the next a lower limit lies that misses `alpha / 2` of the time."""
    if rank == n:
        return 0.0
    outer, inner = (float(betainc(n - k + 1, k, 1 - q)) for k in (rank, rank + 1))
    near, far = (n - rank) * q * (alpha / 2 - outer), rank * (1 - q) * (inner - alpha / 2)
    return near / (near + far)


# MERGED: Whether a quantile moved by more than luck, by trading the versions' answers at random.
# An unchanged system's two answers to a case could as well have been the other way round, so the
# test is exact however few the cases. Their interval may then have no limit at all.


_ROUNDS, _AT_ONCE = 20, 200


def quantile_moved(
    old: Sample, new: Sample, q: float, paired: bool, sign: int, alpha: float
) -> bool:
    """Whether the `q` quantile moved the way of `sign`, at the two-sided `alpha`.

    Clusters are traded whole. `paired` samples are as for `fit_quantile_ratio`.

    >>> quantile_moved(Sample.of(range(30, 60)), Sample.of(range(60, 120, 2)), 0.95, True, 1, 0.05)
    True
    """
    sides = [_answers(old), _answers(new)]
    values, weights, units = (np.concatenate(both) for both in zip(*sides, strict=True))
    is_new = np.arange(len(values)) >= len(sides[0][0])
    before = int(sides[0][2].max()) + 1
    if not paired:
        units = units + before * is_new
    order = np.argsort(values)
    values, weights, units, is_new = (one[order] for one in (values, weights, units, is_new))

    def moves(as_new: np.ndarray) -> Floats:
        ends = []
        for side in (~as_new, as_new):
            reached = np.cumsum(weights * side, axis=1)
            ends.append(values[(reached >= q * reached[:, -1:] * (1 - 1e-12)).argmax(axis=1)])
        return np.asarray(sign * (ends[1] - ends[0]), dtype=float)

    seen, random, as_far = moves(is_new[None])[0], np.random.default_rng(0), 0
    for _ in range(_ROUNDS):
        draws = random.random((_AT_ONCE, int(units.max()) + 1))
        if paired:
            as_new = is_new ^ (draws < 0.5)[:, units]
        else:
            as_new = (draws.argsort(axis=1) >= before)[:, units]
        as_far += int((moves(as_new) >= seen).sum())
        if (as_far + 1) / (_ROUNDS * _AT_ONCE + 1) > alpha / 2:
            return False
    return True


def _answers(sample: Sample) -> tuple[Floats, Floats, Codes]:
    """Each value, its weight in cases, and the number of what is traded with it."""
    weights = sample.weights * sample.size
    if sample.clusters is not None:
        return sample.values, weights, sample.clusters
    entries = np.repeat(np.arange(len(weights)), sample.counts.astype(np.intp))
    return (
        sample.values[entries],
        weights[entries] / sample.counts[entries],
        np.arange(len(entries)),
    )
