"""The top variant, less the luck of having been picked."""

from collections.abc import Sequence

import numpy as np

from truegap.estimate.study import Study
from truegap.questions.parts.detectable import reach
from truegap.questions.parts.many_gaps import line_up
from truegap.results.ranking import Confirmation, Ranked, Winner
from truegap.stats.estimate import Estimate, Limits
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
    return Confirmation(rival, size, reach(study, pairs, gap, size)[1], leads)
