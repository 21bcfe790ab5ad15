"""Labels from any source as one sample: the strata that it was drawn in, and whether at random."""

from collections.abc import Sequence

import numpy as np

from truegap.errors import InputError
from truegap.labels.arrays import LabelArrays
from truegap.labels.labels import Labels
from truegap.labels.randomness import checked
from truegap.labels.signals import SignalTable, signal_columns
from truegap.labels.strata import Strata, inferred, recorded
from truegap.render.blocks import Note
from truegap.scores.cases import Cases
from truegap.scores.table import Scores

# The size of audit to aim for; smaller ones mostly allow for mistakes that they could have missed.
USEFUL_LABELS = 100


class Sampling:
    """`signals` are columns that the user named. `trusted` labels are taken as a random draw."""

    def __init__(
        self,
        scores: Scores,
        cases: dict[str, Cases],
        labels: Labels,
        *,
        signals: Sequence[str] = (),
        seed: int = 0,
        trusted: bool = False,
    ) -> None:
        self.arrays, self.trusted = LabelArrays(scores, cases, labels), trusted
        self.signals = SignalTable(self.arrays, signal_columns(scores, signals, labels), seed)
        self._strata: dict[tuple[str, ...], Strata] = {}

    def strata(self, *names: str | None) -> Strata:
        """How the labels of one version were drawn, or those of a pair.

        It is judged on all cases, so a slice cannot hide a flaw.
        """
        arrays = self.arrays
        versions = tuple(name for name in arrays.scores.versions if name in names)
        if versions not in self._strata:
            sides = tuple(arrays.sides[name] for name in versions)
            if draw := arrays.labels.draw_of(*versions):
                found = recorded(arrays, sides, draw)
            else:
                found = inferred(arrays, sides)
                found = found if self.trusted else checked(arrays, found, self.signals)
            self._refuse_useless(found)
            self._strata[versions] = found
        return self._strata[versions]

    def _refuse_useless(self, strata: Strata) -> None:
        """Picked labels speak only for their own cases. If most have none, anything is possible."""
        if strata.flaw is None:
            return
        scored = np.logical_and.reduce([side.scored for side in strata.sides])
        labelled, cases = int((strata.labelled & scored).sum()), int(scored.sum())
        if 2 * labelled >= cases:
            return
        each = ", on each version" if len(self.arrays.sides) > 1 else ""
        raise InputError(
            f"The labels in {self.arrays.labels.source} are no random draw: {strata.flaw}. They "
            f"say nothing about the other {cases - labelled:,} of {cases:,} cases, so they can "
            f"neither check the grader nor correct it.\nLabel {min(USEFUL_LABELS, cases):,} cases "
            f"picked at random{each}: truegap audit draw picks them. If these really were picked "
            "at random, add --random-labels."
        )


def not_random(flaw: str) -> Note:
    return Note(
        "labels_not_random",
        f"The labelled cases are not a random draw: {flaw}. They say nothing about the other "
        "cases, so the interval allows for anything there, and the estimate takes the grader's "
        "word. If they really were picked at random, add --random-labels.",
    )
