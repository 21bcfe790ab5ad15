"""Labels that are plainly not a random draw."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from truegap.estimate.corrected.arrays import LabelArrays, Side
from truegap.estimate.corrected.signals import SignalTable
from truegap.estimate.corrected.strata import Strata, cross
from truegap.labels.picking import by_outcome
from truegap.stats.correction.randomness import PLAINLY_Z, bunched, imbalance
from truegap.stats.sample import Codes, Floats


def checked(arrays: LabelArrays, design: Strata, signals: SignalTable) -> Strata:
    """The design, or if it has a flaw, one in which the labels speak for their own cases alone."""
    if picked := _picked_repeats(arrays, design):
        flaw = "only the higher or lower scored of a case's answers have labels"
        labelled = design.labelled & ~np.logical_or.reduce([_partly(side) for side in picked])
    elif found := next(_flaws(arrays, design, signals), None):
        flaw, labelled = found, design.labelled
    else:
        return design
    strata = cross(design.strata, labelled)
    return replace(design, labelled=labelled, strata=strata, flaw=flaw)


def _flaws(arrays: LabelArrays, design: Strata, signals: SignalTable) -> Iterator[str]:
    scored = np.logical_and.reduce([side.scored for side in design.sides])
    cases = slice(None) if scored.all() else np.flatnonzero(scored)
    strata, chosen = design.strata[cases], np.flatnonzero(design.labelled[cases])
    if len(chosen) in (0, len(strata)):
        return
    if any(bunched(side.row_of[cases], strata, chosen) for side in design.sides):
        yield "they sit together in one run of rows"
    if all(side.cases.pass_fail for side in design.sides):
        verdicts = np.array([side.scores[cases] for side in design.sides])
        labels = np.array([side.low[cases][chosen] for side in design.sides])
        yield from filter(None, [by_outcome(verdicts, labels, chosen)])
    named = [(name, one) for side in design.sides for name, one in signals.of(side).items()]
    if not all(side.cases.pass_fail for side in design.graded):
        scores = [np.nan_to_num(side.scores) for side in design.graded]
        changes = [scores[1] - scores[0], 1.0 * (scores[1] != scores[0])] if scores[1:] else []
        named = [*(("the grader's scores", one) for one in (*scores, *changes)), *named]
    known = np.flatnonzero(signals.known & scored) if named else chosen
    strata, chosen = design.strata[known], np.flatnonzero(design.labelled[known])
    for name, values in named:
        if abs(imbalance(values[known], strata, chosen)) > PLAINLY_Z:
            yield f"they differ from the other cases in {name}"


def _picked_repeats(arrays: LabelArrays, design: Strata) -> list[Side]:
    """The versions whose labelled answers score unlike the other answers to the same cases."""

    def picked(side: Side) -> bool:
        scores = arrays.scores.frame["score"].gather(side.rows[side.marked]).to_numpy()
        codes = side.codes[side.marked]
        offsets: Floats = np.asarray(np.bincount(codes, np.nan_to_num(scores - side.scores[codes])))
        # Four standard errors, as the most that n cases can show is the root of n.
        return bool(abs(offsets.sum()) > 4 * np.linalg.norm(offsets) + 1e-9)

    return [side for side in design.sides if side.cases.rows > side.cases.size and picked(side)]


def _partly(side: Side) -> Codes:
    marked = np.bincount(side.codes[side.marked], minlength=len(side.answers))
    return np.asarray((marked > 0) & (marked < side.answers))
