"""Whether a quantile moved by more than luck, by trading the versions' answers at random.

An unchanged system's two answers to a case could as well have been the other way round, so the
test is exact however few the cases. Their interval may then have no limit at all.
"""

import numpy as np

from truegap.stats.sample import Codes, Floats, Sample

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
