"""The top version's score, corrected for the winner's curse.

The highest of many noisy scores tends to be too high, since sampling noise helped it to win. This
module estimates that bias, and the number of fresh cases that would confirm the remaining lead.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

import numpy as np

from truegap.estimate.family import line_up
from truegap.estimate.power import minimum_detectable_effect
from truegap.estimate.study import Study
from truegap.rank.selection import AdjustedMeans
from truegap.stats.estimate import Estimate, Limits
from truegap.stats.sample import Floats

_DRAWS = 2000
# A lead below this share of the gap worth finding is too near zero to plan around.
_NEGLIGIBLE_LEAD = 1 / 3


@dataclass(frozen=True)
class Confirmation:
    """The study that would confirm the winner's lead.

    Attributes:
        against: The baseline, or else the runner-up.
        gap: The winner's corrected lead if it `leads`, and otherwise the gap worth finding.
        cases: The number of fresh cases that would show that gap, with a power of 80%.
        leads: Whether the winner is still ahead once its score is corrected.
    """

    against: str
    gap: float
    cases: int
    leads: bool


@dataclass(frozen=True)
class Winner:
    """The top version other than the baseline.

    Attributes:
        version: Its name.
        picked_from: The number of versions that it is the top of.
        score: Its score as observed.
        corrected_score: Its score corrected for the winner's curse.
        gap: Its gap to the baseline as observed, if there is one.
        corrected_gap: That gap corrected for the winner's curse.
        confirmation: None if it shares too few cases with its rival to plan from.
    """

    version: str
    picked_from: int
    score: Estimate
    corrected_score: Estimate
    gap: Estimate | None
    corrected_gap: Estimate | None
    confirmation: Confirmation | None


def corrected_winner(
    study: Study,
    candidates: Sequence[str],
    adjusted: AdjustedMeans,
    score: Estimate,
    gap: Estimate | None,
    baseline: str | None,
    gap_worth_finding: float,
) -> Winner:
    """The first of the `candidates`, corrected for having been picked from them.

    Args:
        study: The study of the versions.
        candidates: The versions other than the baseline, from the top down.
        adjusted: Their adjusted means, in the same order.
        score: The top candidate's score.
        gap: Its gap to the baseline, if there is one.
        baseline: The version to confirm its lead against; the runner-up if None.
        gap_worth_finding: The gap to plan for, if the corrected lead is negligible.
    """
    scale, winner = study.scores.scale, candidates[0]
    bias = winners_curse(adjusted.means, adjusted.covariance, study.method.seed)
    shift = bias * scale.direction
    rival = baseline or candidates[1]
    return Winner(
        version=winner,
        picked_from=len(candidates),
        score=score,
        corrected_score=_shifted(
            score, shift, scale.bounds, covering=(score.low - shift, score.high - shift)
        ),
        gap=gap,
        # The gaps have simultaneous confidence intervals, which hold for whichever was picked.
        corrected_gap=gap and _shifted(gap, shift, (-inf, inf)),
        confirmation=_confirmation(study, winner, rival, bias, gap_worth_finding),
    )


def winners_curse(means: Floats, covariance: Floats, seed: int) -> float:
    """The bias of the highest of several estimates, by the parametric bootstrap.

    It takes the estimates as true, adds normal noise many times, and averages the noise of
    whichever comes out on top.

    Args:
        means: The estimates.
        covariance: The covariance of their errors.
        seed: The seed of the simulation.

    Returns:
        How far the highest estimate is expected to lie above its own true value.

    References:
        Efron (1979), Annals of Statistics 7:1.

    The greater of two standard normal variables has a mean of 1 / sqrt(pi), or 0.56:

    >>> round(winners_curse(np.zeros(2), np.eye(2), seed=0), 1)
    0.6
    """
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    # The symmetric square root is unique, so a seed gives the same draws on every machine.
    root = (eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))) @ eigenvectors.T
    noise = np.random.default_rng(seed).standard_normal((_DRAWS, len(means))) @ root
    # Antithetic draws cancel exactly where the winner is never in doubt.
    noise = np.concatenate([noise, -noise])
    winners = (means + noise).argmax(axis=1)
    return max(float(noise[np.arange(len(noise)), winners].mean()), 0.0)


def _shifted(
    observed: Estimate, shift: float, bounds: Limits, covering: tuple[float, ...] = ()
) -> Estimate:
    """The estimate minus `shift`, in its own interval widened to hold that and `covering`."""
    values = [observed.estimate - shift, observed.low, observed.high, *covering]
    values = np.clip(values, *bounds).tolist()
    return Estimate(values[0], min(values), max(values), f"{observed.method}-less-luck")


def _confirmation(
    study: Study, winner: str, rival: str, bias: float, gap_worth_finding: float
) -> Confirmation | None:
    if (all_pairs := line_up(study, rival, winner)) is None:
        return None
    pairs = study.counted_pairs(all_pairs)
    gap = study.gap(pairs).at(study.method.alpha)
    lead = gap.estimate * study.scores.scale.direction - bias
    leads = lead >= gap_worth_finding * _NEGLIGIBLE_LEAD
    target = lead if leads else gap_worth_finding
    _, cases = minimum_detectable_effect(study, pairs, gap, target)
    return Confirmation(rival, target, cases, leads)
