"""The whole field at once: its order, and which versions are beaten."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from truegap.core.cases import Cases, Pairs
from truegap.core.messages import InputError, Message, Option
from truegap.estimate.power import minimum_detectable_effect
from truegap.estimate.study import Study
from truegap.render.phrases import Verdict
from truegap.sections.many_gaps import judge_together, line_up
from truegap.sections.summary import VersionScore
from truegap.stats.estimate import Estimate, Limits, z_quantile
from truegap.stats.sample import Codes, Floats, totals

# MERGED: Many versions on the same cases: how they stand, and how much of a lead is luck.


_DRAWS = 2000
_EXACT_CLUSTERS = 14


@dataclass(frozen=True, eq=False)
class Standings:
    """`means` are the versions' scores as if all had run equally hard cases.

    `covariance` is that of their noise, less the part that all share, which decides no order.
    """

    means: Floats
    covariance: Floats

    def z_scores(self) -> Floats:
        """How many standard errors each row's version is ahead of each column's."""
        own = np.diag(self.covariance)
        variances = np.maximum(own[:, None] + own - 2 * self.covariance, 1e-300)
        return np.asarray((self.means[:, None] - self.means) / np.sqrt(variances), dtype=float)


def fit_standings(scores: Floats, clusters: Codes | None = None) -> Standings | None:
    """A least-squares fit of version plus case, with the sandwich covariance.

    `scores` has a row for each version and a column for each case, and NaN for no score. None if
    the versions fall into groups that share no case.

    >>> fit_standings(np.array([[1, 1, 0, 0], [1, 1, np.nan, np.nan]])).means.round(9).tolist()
    [0.5, 0.5]
    """
    present = ~np.isnan(scores)
    ran, filled = present.astype(float), np.where(present, scores, 0.0)
    takers = np.maximum(ran.sum(axis=0), 1)
    case_means = filled.sum(axis=0) / takers
    information = np.diag(ran.sum(axis=1)) - (ran / takers) @ ran.T
    sizes, axes = np.linalg.eigh(information)
    if sizes[1] < 1e-7:
        return None
    inverse = (axes[:, 1:] / sizes[1:]) @ axes[:, 1:].T
    effects = inverse @ (filled.sum(axis=1) - ran @ case_means)
    difficulty = case_means - effects @ ran / takers
    residuals = (filled - difficulty - effects[:, None]) * ran
    spread = residuals @ residuals.T
    if clusters is not None:
        sums = np.array([totals(clusters, row) for row in residuals])
        # As in the intervals, clusters may add to the noise but never take from it.
        spread = max(spread, sums @ sums.T, key=np.trace)
    level = difficulty[present.any(axis=0)].mean()
    return Standings(effects + level, inverse @ spread @ inverse)


def winners_luck(means: Floats, covariance: Floats, seed: int) -> float:
    """How far the highest of `means` is likely to lie above its own true value.

    By the parametric bootstrap: take the means as true, rerun the
    contest many times, and average the noise that each winner enjoyed.

    >>> round(winners_luck(np.zeros(2), np.eye(2), seed=0), 1)  # exactly, 1 / sqrt(pi)
    0.6
    """
    sizes, axes = np.linalg.eigh(covariance)
    # The symmetric root is unique, so a seed gives the same draws on every machine.
    root = (axes * np.sqrt(np.maximum(sizes, 0))) @ axes.T
    noise = np.random.default_rng(seed).standard_normal((_DRAWS, len(means))) @ root
    # Mirrored draws cancel exactly where the winner is never in doubt.
    noise = np.concatenate([noise, -noise])
    winners = (means + noise).argmax(axis=1)
    return max(float(noise[np.arange(len(noise)), winners].mean()), 0.0)


def sign_flip_p(sums: Floats) -> float:
    """The two-sided p-value for clusters' summed differences, were the versions interchangeable.

    Each cluster's sum would then be as likely to have the other sign. It is exact
    for up to 14 clusters that changed, and from a fixed random sample of signs for more.

    >>> sign_flip_p(np.array([3.0, 1, 2, 0, 5]))
    0.125
    """
    sums = np.sort(sums[sums != 0])
    flipped = np.zeros(1)
    if len(sums) <= _EXACT_CLUSTERS:
        for one in sums:
            flipped = np.concatenate([flipped + one, flipped - one])
    else:
        signs = np.random.default_rng(0).integers(0, 2, (2**_EXACT_CLUSTERS, len(sums)), np.int8)
        flipped = np.append((2 * signs - 1) @ sums, sums.sum())
    return float((np.abs(flipped) >= abs(sums.sum()) * (1 - 1e-9)).mean())


# MERGED: The whole field at once: its order, and which versions are beaten.


_MOST_CELLS = 50_000_000
# How many exact comparisons a ranking may spend on finding who beats whom.
_TESTS = 600
_FEW_CLUSTERS = 60
_SEPARATE = Message(
    "so they cannot be ranked on the same cases. If those are the same cases, give them the same "
    "ids. If they really are separate sets, add {}.",
    Option("unpaired", True),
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


@dataclass(frozen=True, kw_only=True)
class Ranked(VersionScore):
    """`gap`, `verdict` and `p_value` are against the baseline, and allow for the number tried.

    Where nothing says which way is good, `could_be_best` is None, and `beaten_by` is proven higher.
    """

    could_be_best: bool | None
    beaten_by: str | None
    gap: Estimate | None
    verdict: Verdict | None
    p_value: float | None


@dataclass(frozen=True)
class Confirmation:
    """The fresh `cases` that would reliably show a lead of `gap` over the version `against`.

    If the winner still `leads` without its luck, `gap` is that lead; if not, the gap worth finding.
    """

    against: str
    gap: float
    cases: int
    leads: bool


@dataclass(frozen=True)
class Winner:
    """The highest version other than the baseline, as seen and without the luck of the pick."""

    version: str
    picked_from: int
    score: Estimate
    corrected_score: Estimate
    gap: Estimate | None
    corrected_gap: Estimate | None
    confirmation: Confirmation | None


# MERGED: The top variant, less the luck of having been picked.


# A lead below this share of the gap worth finding is too near zero to plan around.
_SLIGHT = 1 / 3


def winner_of(
    study: Study,
    ranked: Sequence[Ranked],
    field: Standings,
    order: Sequence[int],
    baseline: str | None,
    worth: float,
) -> Winner:
    """`ranked` holds the versions of `field` in `order`. The baseline was not one of the picks."""
    scale = study.scores.scale
    places = [place for place, one in zip(order, ranked, strict=True) if one.version != baseline]
    top, *rest = [one for one in ranked if one.version != baseline]
    luck = winners_luck(
        field.means[places], field.covariance[np.ix_(places, places)], study.method.seed
    )

    shift = luck * scale.direction
    score = _less_luck(
        top.score, shift, (top.score.low - shift, top.score.high - shift), scale.bounds
    )
    return Winner(
        version=top.version,
        picked_from=len(places),
        score=top.score,
        corrected_score=score,
        gap=top.gap,
        # The gap's interval holds for every variant at once, and so for whichever was picked.
        corrected_gap=top.gap and _less_luck(top.gap, shift, (), (-np.inf, np.inf)),
        confirmation=_confirmation(study, top.version, baseline or rest[0].version, luck, worth),
    )


def _less_luck(lucky: Estimate, shift: float, also: tuple[float, ...], bounds: Limits) -> Estimate:
    """The estimate moved by `shift`, in an interval that is widened to hold it and `also`."""
    ends = np.clip([lucky.estimate - shift, lucky.low, lucky.high, *also], *bounds).tolist()
    return Estimate(ends[0], min(ends), max(ends), f"{lucky.method}-less-luck")


def _confirmation(
    study: Study, winner: str, rival: str, luck: float, worth: float
) -> Confirmation | None:
    if (everything := line_up(study, rival, winner)) is None:
        return None
    pairs = study.counted_pairs(everything)
    gap = study.gap(pairs).at(study.method.alpha)
    lead = gap.estimate * study.scores.scale.direction - luck
    leads = lead >= worth * _SLIGHT
    size = lead if leads else worth
    return Confirmation(rival, size, minimum_detectable_effect(study, pairs, gap, size)[1], leads)
