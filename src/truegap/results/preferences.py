"""The part of a side-by-side result that sets the judge's word beside people's."""

from collections.abc import Iterator
from dataclasses import dataclass

from truegap.render.blocks import Block, Text
from truegap.results.correction import Correction
from truegap.results.words import score_text
from truegap.stats.estimate import Estimate
from truegap.units import PERCENT, counted


@dataclass(frozen=True)
class Agreement:
    """How often the judge gives people's verdict, and how often it prefers the other answer.

    In the rest, just one of them calls a tie. Both are weighted back from the labelled `pairs`.
    """

    pairs: int
    same: Estimate
    opposite: Estimate


@dataclass(frozen=True, kw_only=True)
class PreferenceCorrection(Correction):
    """The one `grader_score` is the judge's own win rate."""

    agreement: Agreement | None

    def blocks(self) -> Iterator[Block]:
        yield Text(" ".join([*self._basis(), *self._grader()]))
        if self.labels and self.labels.wanted:
            yield Text("Next, label more pairs. Pick them at random, as `truegap audit draw` does.")

    def _grader(self) -> Iterator[str]:
        own = f"The judge alone gives {score_text(self.versions[0].grader_score, PERCENT)}"
        if self.grader_verdict and self.grader_verdict != self.verdict:
            own += f", which would read {self.grader_verdict.replace('_', ' ')}"
        yield f"{own}."
        if found := self.agreement:
            yield (
                f"By {counted(found.pairs, 'labelled pair')}, it agrees with people on "
                f"{score_text(found.same, PERCENT)}, and prefers the other answer on "
                f"{score_text(found.opposite, PERCENT)}."
            )
