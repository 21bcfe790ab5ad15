"""The one check that labels with no record of their draw could be a random one."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from truegap.labels.arrays import LabelArrays, Side
from truegap.labels.signals import SignalTable
from truegap.labels.strata import Strata, cross
from truegap.stats.correction.audited import Flags
from truegap.stats.correction.randomness import PLAINLY_Z, bunched, imbalance
from truegap.stats.sample import Codes, Floats

_FEWEST = 10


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
    for side in design.sides:
        if arrays.scores.scale.pass_fail and len(side.marked) < len(side.rows) > side.cases.size:
            marks = arrays.scores.frame["score"], arrays.labels.values
            verdicts, labels = (one.gather(side.rows).to_numpy()[np.newaxis] for one in marks)
            verdicts = np.nan_to_num(verdicts)
            yield from filter(None, [_by_outcome(verdicts, labels[:, side.marked], side.marked)])
    scored = np.logical_and.reduce([side.scored for side in design.sides])
    cases = slice(None) if scored.all() else np.flatnonzero(scored)
    strata, chosen = design.strata[cases], np.flatnonzero(design.labelled[cases])
    if len(chosen) in (0, len(strata)):
        return
    if any(bunched(side.row_of[cases], strata, chosen) for side in design.sides):
        yield "they sit together in one run of rows"
    # What picked a case for one version picked it for every version that was labelled with it.
    together = [side for side in arrays.sides.values() if side.labelled[cases][chosen].all()]
    for sides in (design.sides, together):
        if sides and (arrays.labels.preferences or all(side.cases.pass_fail for side in sides)):
            verdicts = np.nan_to_num([side.scores[cases] for side in sides])
            labels = np.array([side.low[cases][chosen] for side in sides])
            yield from filter(None, [_by_outcome(verdicts, labels, chosen)])
    named = [
        (name, values)
        for side in design.sides
        for name, signal in (signals.graders(side) | signals.of(side)).items()
        for values in (signal, _dissent(signal, side.scores, signals.known & scored))
    ]
    if not all(side.cases.pass_fail for side in design.graded):
        scores = [np.nan_to_num(side.scores) for side in design.graded]
        changes = [scores[1] - scores[0], 1.0 * (scores[1] != scores[0])] if scores[1:] else []
        named = [*(("the grader's scores", one) for one in (*scores, *changes)), *named]
    known = np.flatnonzero(signals.known & scored) if named else chosen
    strata, chosen = design.strata[known], np.flatnonzero(design.labelled[known])
    for name, values in named:
        if abs(imbalance(values[known], strata, chosen)) > PLAINLY_Z:
            yield f"they differ from the other cases in {name}"


def _dissent(signal: Floats, scores: Floats, known: Flags) -> Floats:
    """How far a signal is from the grader's score, either way, each in its own deviations."""
    one, other = (
        (values - values[known].mean()) / (values[known].std() or 1) for values in (signal, scores)
    )
    return np.asarray(np.abs(one - other), float)


def _by_outcome(scores: Floats, labels: Floats, chosen: Codes) -> str | None:
    """Why pass/fail labels seem to have been written down only where they said one thing.

    `scores` has a row for each version and a column for each case, and `labels` for each `chosen`.
    """
    if len(chosen) < _FEWEST:
        return None
    overruled = scores[:, chosen] != labels
    if overruled.any(axis=0).all() and (np.ptp(scores[:, chosen]) or not np.ptp(labels)):
        return "every one of them overrules the grader"
    if not np.ptp(labels) and overruled.any():
        agreeing = (scores == labels.flat[0]).sum(axis=0, dtype=float)
        if imbalance(agreeing, np.zeros(len(agreeing), np.intp), chosen) > 3:
            return f"only {'passes' if labels.flat[0] else 'failures'} seem to have been marked"
    return None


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
