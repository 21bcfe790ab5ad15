"""The top variant, less the luck of having been picked."""

from collections.abc import Sequence

import numpy as np

from truegap.analysis.many_gaps import line_up
from truegap.analysis.reach import reach
from truegap.analysis.study import Study
from truegap.results.ranking import Confirmation, Ranked, Winner
from truegap.stats.estimate import Estimate
from truegap.stats.ranking import Standings, winners_luck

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
    """`ranked` holds the versions of `field` in `order`. The baseline was not picked, so is no rival."""
    scale, options = study.scores.scale, study.options
    places = [place for place, one in zip(order, ranked, strict=True) if one.version != baseline]
    top, *rest = [one for one in ranked if one.version != baseline]
    luck = winners_luck(field.means[places], field.covariance[np.ix_(places, places)], options.seed)

    def corrected(lucky: Estimate, floor: float, ceiling: float) -> Estimate:
        estimate = min(max(lucky.estimate - luck * scale.direction, floor), ceiling)
        low, high = min(lucky.low, estimate), max(lucky.high, estimate)
        return Estimate(estimate, low, high, f"{lucky.method}-less-luck")

    # An interval that holds for every variant at once holds for whichever was picked.
    cases = study.counted_cases(study.cases[top.version])
    score = study.score(cases).at(options.alpha / len(places))
    return Winner(
        version=top.version,
        picked_from=len(places),
        score=top.score,
        corrected_score=corrected(score, *scale.bounds),
        gap=top.gap,
        corrected_gap=top.gap and corrected(top.gap, -np.inf, np.inf),
        confirmation=_confirmation(study, top.version, baseline or rest[0].version, luck, worth),
    )


def _confirmation(
    study: Study, winner: str, rival: str, luck: float, worth: float
) -> Confirmation | None:
    if (everything := line_up(study, rival, winner)) is None:
        return None
    pairs = study.counted_pairs(everything)
    gap = study.gap(pairs).at(study.options.alpha)
    lead = gap.estimate * study.scores.scale.direction - luck
    leads = lead >= worth * _SLIGHT
    size = lead if leads else worth
    return Confirmation(rival, size, reach(study, pairs, gap, size)[1], leads)
