"""Which leads in an arena are proven, allowing for the many rivals and for missing verdicts."""

from dataclasses import replace

import numpy as np

from truegap.results.words import Verdict
from truegap.stats.bradley_terry import Games, Links
from truegap.stats.strengths import Strengths, fit_strengths

# How many leaders are refitted for missing verdicts. Missing one can only keep a version in.
_MOST_LEADERS = 10


class Rivals:
    """`doubtful` are all the games, if a lead must also hold with missing verdicts as its losses.

    `withheld` says whether any lead that was asked about fell for that reason.
    """

    def __init__(self, fit: Strengths, doubtful: Games | None, alpha: float) -> None:
        self.fit, self.doubtful, self.alpha = fit, doubtful, alpha
        self.others = len(fit.model.strengths) - 1
        self.withheld = False

    def against(self, baseline: int) -> dict[int, tuple[float, float, Verdict]]:
        """Each other version's lead, its margin and its verdict. All hold at once (Dunn 1961)."""
        level = self.alpha / self.others
        leads, margins = self.fit.leads()[:, baseline], self.fit.lead_margins(level)[:, baseline]
        behind = self._survives(baseline, level) if (-leads > margins).any() else None
        found: dict[int, tuple[float, float, Verdict]] = {}
        for place, (lead, margin) in enumerate(zip(leads, margins, strict=True)):
            verdict: Verdict = "not_proven"
            if lead > margin and self._survives(place, level)[baseline]:
                verdict = "better"
            elif -lead > margin and behind is not None and behind[place]:
                verdict = "worse"
            elif abs(lead) > margin:
                # The interval must not seem to prove what the verdict does not.
                margin, self.withheld = abs(lead), True
            if place != baseline:
                found[place] = lead, margin, verdict
        return found

    def beaten_by(self) -> dict[int, int]:
        """For each version that cannot be the best, one that proves it (after Gupta 1965).

        The true best meets each rival at a one-sided level of `alpha` over their number.
        """
        level = min(self.alpha, 2 * self.alpha / self.others)
        ahead = self.fit.leads() > self.fit.lead_margins(level)
        beaten: dict[int, int] = {}
        untried = ahead.copy()
        for _ in range(len(ahead) if self.doubtful is None else _MOST_LEADERS):
            if not untried.any():
                break
            leader = int(untried.sum(axis=1).argmax())
            losers = untried[leader] & self._survives(leader, level)
            beaten |= dict.fromkeys(np.flatnonzero(losers).tolist(), leader)
            untried[leader] = untried[:, losers] = False
        self.withheld |= len(beaten) < ahead.any(axis=0).sum()
        return beaten

    def _survives(self, leader: int, level: float) -> Links:
        """Against whom a version's lead would hold, had it lost wherever a verdict is missing."""
        if (games := self.doubtful) is not None:
            lost = np.isnan(games.share) & ((games.first == leader) | (games.second == leader))
            if lost.any():
                share = np.where(lost, games.second == leader, games.share)
                harsh = fit_strengths(replace(games, share=share).where(~np.isnan(share)))
                return np.asarray(harsh.leads()[leader] > harsh.lead_margins(level)[leader])
        return np.ones(self.others + 1, bool)
