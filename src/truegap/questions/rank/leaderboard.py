"""The whole field at once: its order, and which versions are beaten."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from truegap.errors import InputError
from truegap.estimate.study import Study
from truegap.questions.parts.many_gaps import judge_together, line_up
from truegap.scores.cases import Cases
from truegap.scores.pairs import Pairs
from truegap.stats.estimate import Estimate, z_quantile
from truegap.stats.ranking import Standings, fit_standings, sign_flip_p
from truegap.stats.sample import Codes, Floats, totals

_MOST_CELLS = 50_000_000
# How many exact comparisons a ranking may spend on finding who beats whom.
_TESTS = 600
_FEW_CLUSTERS = 60
_SEPARATE = (
    "so they cannot be ranked on the same cases. If those are the same cases, give them the same "
    "ids. If they really are separate sets, add --unpaired."
)


def standings(study: Study, sides: Sequence[Cases], scores: Sequence[Estimate]) -> Standings:
    """The versions' standing, with higher always better."""
    means = np.array([score.estimate for score in scores])
    variances = (np.array([score.margin for score in scores]) / z_quantile(study.method.alpha)) ** 2
    variances = np.minimum(variances, 1e100)
    direction = study.scores.scale.direction
    if study.design.unpaired:
        return Standings(means * direction, np.diag(variances))
    table, clusters = _table(study, sides)
    if (fitted := fit_standings(table, clusters)) is None:
        raise InputError(f"Some versions share no scored case with the rest, {_SEPARATE}")
    if np.isnan(table).any():
        means = means + fitted.means - np.nanmean(table, axis=1)
    covariance = fitted.covariance
    if not _plain_mean(study):
        plain = np.nanvar(table, axis=1) / [side.size for side in sides]
        covariance = covariance + np.diag(np.maximum(variances - plain, 0))
    return Standings(means * direction, covariance)


def _plain_mean(study: Study) -> bool:
    return not (
        study.corrected
        or study.design.weights
        or study.design.unpaired
        or not study.estimator.averages
    )


def _table(study: Study, sides: Sequence[Cases]) -> tuple[Floats, Codes | None]:
    """A row of scores for each version, and each column's cluster."""
    frames = [side.frame.with_columns(score=study.values(side)) for side in sides]
    if all(frame["case"].equals(frames[0]["case"]) for frame in frames[1:]):
        rows = frames[0]
        table = np.array([frame["score"].to_numpy() for frame in frames])
        columns = np.arange(rows.height)
    else:
        rows = pl.concat(frames)
        distinct, columns = np.unique(rows["case"].hash().to_numpy(), return_inverse=True)
        if len(sides) * len(distinct) > max(_MOST_CELLS, 4 * rows.height):
            raise InputError(f"The versions share few of their cases, {_SEPARATE}")
        table = np.full((len(sides), len(distinct)), np.nan)
        owners = np.repeat(np.arange(len(sides)), [frame.height for frame in frames])
        table[owners, columns] = rows["score"].to_numpy()
    if "cluster" not in rows:
        return table, None
    clusters = np.zeros(table.shape[1], np.intp)
    clusters[columns] = np.unique(rows["cluster"].hash().to_numpy(), return_inverse=True)[1]
    return table, clusters


def beaten_by(
    study: Study, names: Sequence[str], field: Standings, order: Sequence[int]
) -> dict[str, str]:
    """For each version that cannot be the best, one that proves it (after Gupta 1965).

    The true best is beaten at most `alpha` of the time, since it meets each of its rivals at a
    one-sided level of `alpha` over their number. Rough z-scores only choose which rivals to try;
    the same gap as in `compare` decides, so a rival that is missed can only keep a version in.
    """
    alpha = study.method.alpha
    # For two versions this is `compare` itself, so that the two cannot disagree.
    level = min(alpha, 2 * alpha / (len(names) - 1))
    hopeless = z_quantile(level) * (0.7 if _plain_mean(study) else 0.4)
    if study.corrected:
        # Labels can settle a gap and yet leave both scores wide open, as when most answers agree.
        hopeless = 0.0
    z_scores, tries = field.z_scores(), max(_TESTS // len(names), 3)
    beaten = {}
    for place, loser in enumerate(order):
        # Only those ranked higher count: on different cases, wins could otherwise go in a circle.
        rivals = [rival for rival in order[:place] if z_scores[rival, loser] > hopeless]
        rivals.sort(key=lambda rival: -round(z_scores[rival, loser], 6))
        for rival in rivals[:tries]:
            pairs = line_up(study, names[loser], names[rival])
            if pairs and _beats(study, pairs, level):
                beaten[names[loser]] = names[rival]
                break
    return beaten


def _beats(study: Study, everything: Pairs, level: float) -> bool:
    def proven(alpha: float) -> bool:
        return judge_together(study, [everything], alpha)[0].verdict in ("better", "higher")

    if proven(level):
        return True
    if not (study.design.cluster and _plain_mean(study)):
        return False
    # With a few uneven clusters, Student's t has such long tails that no gap passes a strict
    # level. There the interval need only hold as in `compare`, and an exact test does the rest.
    readings = [study.counted_pairs(everything)]
    if harsh := study.unscored.as_failures(everything):
        readings.append(harsh)
    for sample in map(study.differences, readings):
        assert sample.clusters is not None
        sums = totals(sample.clusters, sample.values * sample.counts)
        if len(sums) > _FEW_CLUSTERS or sign_flip_p(sums) > level:
            return False
    return proven(study.method.alpha)
