"""From some of a study's cases to the arrays that a correction takes."""

from collections.abc import Mapping

import numpy as np

from truegap.labels.sampling import Sampling
from truegap.labels.strata import Strata, cross, numbered
from truegap.scores.cases import Cases
from truegap.stats.correction.audited import Audited, Signals
from truegap.stats.sample import Codes, Floats

# One version's cases, for its score; or old's and new's, row for row, for their gap. A frame's
# `partner` is the place of the version that it was paired with.
View = tuple[Cases, ...]


class Evidence:
    """The labels, and all that bears on them."""

    def __init__(self, sampling: Sampling) -> None:
        self.sampling, self.arrays, self.signals = sampling, sampling.arrays, sampling.signals

    def partner(self, cases: Cases) -> str | None:
        paired = "partner" in cases.frame and cases.frame.height
        return self.arrays.scores.versions[cases.frame["partner"][0]] if paired else None

    def design(self, view: View) -> Strata:
        return self.sampling.strata(view[0].version, self.partner(view[0]))

    def count(self, view: View) -> int:
        """How many of the cases people labelled, in every version that the estimate rests on."""
        design = self.design(view)
        marks = np.logical_and.reduce([design.labelled, *(side.labelled for side in design.sides)])
        return int(marks[codes_of(view)].sum())

    def is_whole(self, view: View) -> bool:
        """Whether every case that needs a label has one."""
        design = self.design(view)
        free = design.identical if len(view) == 2 and design.identical is not None else False
        return bool((design.labelled | free)[codes_of(view)].all())

    def is_bare(self, view: View) -> bool:
        """Whether nothing is known about these answers but the grader's verdicts."""
        sides = (self.arrays.sides[cases.version] for cases in view)
        return all(side.cases.pass_fail and not self.signals.of(side) for side in sides)

    def audited(
        self, view: View, weights: Mapping[str, float] | None, high: bool = False
    ) -> Audited:
        """The scores or differences, with their labels, read as `given` reads them."""
        design, frame, codes = self.design(view), view[0].frame, codes_of(view)
        strata, labelled = design.strata[codes], np.flatnonzero(design.labelled[codes])
        identical = None if design.identical is None or len(view) == 1 else design.identical[codes]
        if identical is not None:
            strata = np.where(identical, 0, strata + 1)
        shares = None
        if weights:
            slices = numbered(frame["slice"])
            strata = cross(strata, slices)
            each = frame["slice"].replace_strict(weights, default=0.0).to_numpy()
            shares = np.bincount(strata, each / np.bincount(slices)[slices]).astype(float)
            shares /= shares.sum()
        scores = [cases.frame["score"].to_numpy() for cases in view]
        assisted = not (design.flaw or self.is_bare(view))
        return Audited(
            strata=strata,
            scores=_change(scores),
            labelled=labelled,
            labels=_change(self.given(view, labelled, high)),
            settled=None if identical is None else np.bincount(strata, identical) > 0,
            weights=shares,
            clusters=numbered(frame["cluster"]) if "cluster" in frame else None,
            signals=self._signals(view, scores, codes[labelled]) if assisted else None,
            paired=len(view) == 2,
        )

    def given(self, view: View, places: Codes, high: bool) -> list[Floats]:
        """Each version's labels for the cases at `places`.

        `high` reads ambiguous ones so as to raise the result, and otherwise so as to lower it.
        """
        found, codes = [], codes_of(view)
        for cases, up in zip(view, (not high, high)[-len(view) :], strict=True):
            side = self.arrays.sides[cases.version]
            labels = (side.high if up else side.low)[codes[places]]
            if cases.unscored and (side.scores[codes] != cases.frame["score"].to_numpy()).any():
                # Unscored repeats count as failures in this reading, for people as for the grader.
                share = (cases.frame["unscored"] / cases.frame["answers"]).to_numpy()[places]
                share = np.where(share < 1, share, 0)
                labels = labels * (1 - share) + self.arrays.scores.failure * share
            found.append(labels)
        return found

    def _signals(self, view: View, scores: list[Floats], labelled: Codes) -> Signals:
        sides, codes = [self.arrays.sides[cases.version] for cases in view], codes_of(view)
        places = np.flatnonzero((self.signals.known | self.design(view).labelled)[codes])
        features = [
            self.signals.features(side, codes[places], values[places])
            for side, values in zip(sides, scores, strict=True)
        ]
        if len({tuple(self.signals.of(side)) for side in sides}) > 1:
            # One version lacks a signal, so the two cannot share their slopes.
            features = [np.column_stack(features)]
        return Signals(places, _change(features), self.signals.twins(sides[0], labelled))


def codes_of(view: View) -> Codes:
    """Each case's number in the arrays."""
    return view[0].frame["code"].to_numpy()


def _change(values: list[Floats]) -> Floats:
    return values[1] - values[0] if len(values) == 2 else values[0]
