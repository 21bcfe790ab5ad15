"""Subset selection: the order of many versions, and which of them cannot be the best.

A two-way fit of version and case orders the versions as if all had run equally hard cases. Its
z-scores then suggest which pairs to test, and the same test as in `compare` rules a version out.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from truegap.core.cases import Cases, Pairs
from truegap.core.messages import InputError, Message, Option
from truegap.estimate.family import judge_together, line_up
from truegap.estimate.study import Study
from truegap.stats.estimate import Estimate, z_quantile
from truegap.stats.sample import Codes, Floats, totals

# The largest table of versions by cases that is built when most of its cells would be empty.
_MAX_CELLS = 50_000_000
# About how many pairs a ranking may test in full.
_TEST_BUDGET = 600
# The permutation test is used with up to this many clusters, and is exact with up to that many.
_FEW_CLUSTERS = 60
_EXACT_CLUSTERS = 14
_ADD_UNPAIRED = Message(
    "so they cannot be ranked on the same cases. If those are the same cases, give them the same "
    "ids. If they really are separate sets, add {}.",
    Option("unpaired", True),
)


@dataclass(frozen=True, eq=False)
class AdjustedMeans:
    """The versions' scores as if all had run equally hard cases (least-squares means).

    Attributes:
        means: One for each version.
        covariance: That of their errors, without the part that all share, which affects no order.
    """

    means: Floats
    covariance: Floats

    def take(self, indices: Sequence[int]) -> "AdjustedMeans":
        """Those of the versions at `indices`, in that order."""
        return AdjustedMeans(self.means[list(indices)], self.covariance[np.ix_(indices, indices)])

    def z_scores(self) -> Floats:
        """How many standard errors each row's version is ahead of each column's."""
        diagonal = np.diag(self.covariance)
        variances = np.maximum(diagonal[:, None] + diagonal - 2 * self.covariance, 1e-300)
        return np.asarray((self.means[:, None] - self.means) / np.sqrt(variances), dtype=float)


def adjusted_means(
    study: Study, versions: Sequence[Cases], scores: Sequence[Estimate]
) -> AdjustedMeans:
    """The `scores` of the `versions`, adjusted for their cases and signed so that higher is better.

    Raises:
        InputError: If a paired study's versions share too few cases to be put in one order.
    """
    means = np.array([score.estimate for score in scores])
    errors = np.array([score.margin for score in scores]) / z_quantile(study.method.alpha)
    variances = np.minimum(errors**2, 1e100)
    direction = study.scores.scale.direction
    if study.design.unpaired:
        return AdjustedMeans(means * direction, np.diag(variances))
    table, clusters = _versions_by_cases(study, versions)
    if (fitted := fit_two_way(table, clusters)) is None:
        raise InputError("Some versions share no scored case with the rest, {}", _ADD_UNPAIRED)
    if np.isnan(table).any():
        means = means + fitted.means - np.nanmean(table, axis=1)
    covariance = fitted.covariance
    if not _is_plain_mean(study):
        # What a correction, weights or another statistic adds to a variance is taken as unshared.
        of_plain_mean = np.nanvar(table, axis=1) / [cases.size for cases in versions]
        covariance = covariance + np.diag(np.maximum(variances - of_plain_mean, 0))
    return AdjustedMeans(means * direction, covariance)


def ruled_out(study: Study, names: Sequence[str], adjusted: AdjustedMeans) -> dict[str, str]:
    """The versions that cannot be the best, by subset selection.

    Each version is tested against each rival at a one-sided significance level of alpha over the
    number of rivals, so the true best is ruled out with a probability of at most alpha. Gupta's
    rule uses one critical value for normal means. We use Bonferroni's bound and the test of
    `compare`, so that any statistic and design can be ranked. Only promising rivals are tested,
    and one that is missed can only keep a version in.

    Args:
        study: The study of the versions.
        names: The versions, from the top down.
        adjusted: Their adjusted means, in the same order.

    Returns:
        For each version that is ruled out, a rival that is significantly ahead of it.

    References:
        Gupta (1965), Technometrics 7:225.
    """
    alpha = study.method.alpha
    # For two versions this is the level of `compare`, so that the two cannot disagree.
    level = min(alpha, 2 * alpha / (len(names) - 1))
    if study.corrected:
        # Labels can settle a gap and yet leave both scores uncertain, as when most answers agree.
        promising_z = 0.0
    else:
        promising_z = z_quantile(level) * (0.7 if _is_plain_mean(study) else 0.4)
    z_scores, tests_each = adjusted.z_scores(), max(_TEST_BUDGET // len(names), 3)
    beaten_by = {}
    for loser, name in enumerate(names):
        # Only higher-ranked rivals count: on different cases, wins could otherwise go in a circle.
        rivals = [rival for rival in range(loser) if z_scores[rival, loser] > promising_z]
        rivals.sort(key=lambda rival: -round(z_scores[rival, loser], 6))
        for rival in rivals[:tests_each]:
            all_pairs = line_up(study, name, names[rival])
            if all_pairs and _new_is_ahead(study, all_pairs, level):
                beaten_by[name] = names[rival]
                break
    return beaten_by


def fit_two_way(scores: Floats, clusters: Codes | None = None) -> AdjustedMeans | None:
    """A least-squares fit of the model score = version + case, with the sandwich covariance.

    Args:
        scores: A row for each version and a column for each case, with NaN for no score.
        clusters: Each case's cluster, if the cases are clustered.

    Returns:
        The least-squares means, or None if the versions fall into groups that share no case.

    References:
        Liang and Zeger (1986), Biometrika 73:13, for the sandwich variance (CR0).

    The second version ran only the easy cases, and did no better on them than the first:

    >>> fit_two_way(np.array([[1, 1, 0, 0], [1, 1, np.nan, np.nan]])).means.round(9).tolist()
    [0.5, 0.5]
    """
    present = ~np.isnan(scores)
    ran, filled = present.astype(float), np.where(present, scores, 0.0)
    versions_per_case = np.maximum(ran.sum(axis=0), 1)
    case_means = filled.sum(axis=0) / versions_per_case
    information = np.diag(ran.sum(axis=1)) - (ran / versions_per_case) @ ran.T
    eigenvalues, eigenvectors = np.linalg.eigh(information)
    # The overall level gives one eigenvalue of 0, and each disconnected group gives another.
    if eigenvalues[1] < 1e-7:
        return None
    inverse = (eigenvectors[:, 1:] / eigenvalues[1:]) @ eigenvectors[:, 1:].T
    version_effects = inverse @ (filled.sum(axis=1) - ran @ case_means)
    case_effects = case_means - version_effects @ ran / versions_per_case
    residuals = (filled - case_effects - version_effects[:, None]) * ran
    meat = residuals @ residuals.T
    if clusters is not None:
        sums = np.array([totals(clusters, row) for row in residuals])
        # As in every confidence interval here, clusters may raise the variance but never lower it.
        meat = max(meat, sums @ sums.T, key=np.trace)
    overall = case_effects[present.any(axis=0)].mean()
    return AdjustedMeans(version_effects + overall, inverse @ meat @ inverse)


def sign_flip_p(sums: Floats) -> float:
    """The two-sided p-value of the sign-flip permutation test, on whole clusters.

    If the versions were interchangeable, each cluster's sum would be as likely to have the other
    sign. The test is exact for up to 14 sums that are not 0, and uses a fixed random sample of
    signs for more.

    Args:
        sums: Each cluster's sum of the differences between two versions.

    References:
        Fisher (1935), The Design of Experiments, section 21.

    Four sums have a sign, and 2 of their 16 arrangements are as extreme as this one:

    >>> sign_flip_p(np.array([3.0, 1, 2, 0, 5]))
    0.125
    """
    sums = np.sort(sums[sums != 0])
    flipped = np.zeros(1)
    if len(sums) <= _EXACT_CLUSTERS:
        for cluster_sum in sums:
            flipped = np.concatenate([flipped + cluster_sum, flipped - cluster_sum])
    else:
        signs = np.random.default_rng(0).integers(0, 2, (2**_EXACT_CLUSTERS, len(sums)), np.int8)
        flipped = np.append((2 * signs - 1) @ sums, sums.sum())
    return float((np.abs(flipped) >= abs(sums.sum()) * (1 - 1e-9)).mean())


def _is_plain_mean(study: Study) -> bool:
    design = study.design
    return study.estimator.averages and not (study.corrected or design.weights or design.unpaired)


def _versions_by_cases(study: Study, versions: Sequence[Cases]) -> tuple[Floats, Codes | None]:
    """A row of scores for each version, and each column's cluster."""
    frames = [cases.frame.with_columns(score=study.values(cases)) for cases in versions]
    if all(frame["case"].equals(frames[0]["case"]) for frame in frames[1:]):
        rows = frames[0]
        table = np.array([frame["score"].to_numpy() for frame in frames])
        columns = np.arange(rows.height)
    else:
        rows = pl.concat(frames)
        distinct, columns = np.unique(rows["case"].hash().to_numpy(), return_inverse=True)
        if len(frames) * len(distinct) > max(_MAX_CELLS, 4 * rows.height):
            raise InputError("The versions share few of their cases, {}", _ADD_UNPAIRED)
        table = np.full((len(frames), len(distinct)), np.nan)
        version_of_row = np.repeat(np.arange(len(frames)), [frame.height for frame in frames])
        table[version_of_row, columns] = rows["score"].to_numpy()
    if "cluster" not in rows:
        return table, None
    clusters = np.zeros(table.shape[1], np.intp)
    clusters[columns] = np.unique(rows["cluster"].hash().to_numpy(), return_inverse=True)[1]
    return table, clusters


def _new_is_ahead(study: Study, all_pairs: Pairs, level: float) -> bool:
    def significant(alpha: float) -> bool:
        return judge_together(study, [all_pairs], alpha)[0].verdict in ("better", "higher")

    if significant(level):
        return True
    if not (study.design.cluster and _is_plain_mean(study)):
        return False
    # With a few uneven clusters, Student's t has such long tails that no gap passes a strict
    # level. There the gap need only be significant as in `compare`, if the permutation test
    # passes the strict level.
    scenarios = [study.counted_pairs(all_pairs)]
    if as_failures := study.unscored.as_failures(all_pairs):
        scenarios.append(as_failures)
    for differences in map(study.differences, scenarios):
        assert differences.clusters is not None
        sums = totals(differences.clusters, differences.values * differences.counts)
        if len(sums) > _FEW_CLUSTERS or sign_flip_p(sums) > level:
            return False
    return significant(study.method.alpha)
