"""Labels from any source as one sample: the strata that it was drawn in, and whether at random."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from truegap.core.cases import Cases
from truegap.core.messages import InputError, Message, Note, Option
from truegap.core.names import key
from truegap.core.scores import Scores
from truegap.labels.signals import LabelArrays, Side, SignalTable, signal_columns
from truegap.labels.values import Draw, Labels
from truegap.stats.labelled_sample import PLAINLY_Z, Flags, bunched, evenness, imbalance
from truegap.stats.sample import Codes, Floats

# MERGED: The strata within which the labels were drawn: from an audit's record, or worked out.


_UNSCORED = 2
_TOPICS = {"topic", "category", "task", "tasktype", "type", "subject", "domain", "language"}
_MOST_TOPICS = 50
# Labels that fall on topics more unevenly than this by chance were picked by topic.
_BY_TOPIC = 1e-4


@dataclass(frozen=True, eq=False)
class LabelStrata:
    """Arrays are indexed by case. A case is `labelled` if all of `sides` have its label.

    `strata` rest on the verdicts of `graded`, and on the column `topic`. `identical` marks the
    cases to which two versions gave the same answer. `flaw` says why the labels are no random draw.
    `draw` is an audit file's record of it.
    """

    sides: tuple[Side, ...]
    graded: tuple[Side, ...]
    labelled: Flags
    strata: Codes
    identical: Flags | None = None
    topic: str | None = None
    flaw: str | None = None
    draw: Draw | None = None


def cross(first: Codes, *others: Codes | Flags) -> Codes:
    """A small number for each combination of codes."""
    codes = first
    for other in others:
        codes = codes * (int(other.max(initial=0)) + 1) + other
        if codes.max(initial=0) > 32:
            codes = np.unique(codes, return_inverse=True)[1]
    return codes


def numbered(names: pl.Series) -> Codes:
    """Each name's place among the sorted names."""
    return names.fill_null("").rank("dense").to_numpy().astype(np.intp) - 1


def recorded(arrays: LabelArrays, sides: tuple[Side, ...], draw: Draw) -> LabelStrata:
    """The design of an audit file. Cases that it could not have drawn form a stratum apart."""
    codes, skipped = arrays.codes_of(draw.strata["case"]), arrays.codes_of(draw.identical)
    strata, identical = np.zeros(arrays.size, np.intp), np.zeros(arrays.size, bool)
    strata[codes[codes >= 0]] = draw.strata["stratum"].rank("dense").to_numpy()[codes >= 0]
    identical[skipped[skipped >= 0]] = True
    strata = cross(strata, identical, *(~side.scored for side in sides))
    graded = tuple(arrays.sides[name] for name in draw.versions if name in arrays.sides)
    counting = np.logical_and.reduce([~side.scored for side in sides])
    counting[codes[(codes >= 0) & draw.strata["labelled"].to_numpy()]] = True
    labelled = _labelled(sides) & counting
    return LabelStrata(
        sides, graded, labelled, strata, identical if identical.any() else None, draw=draw
    )


def inferred(arrays: LabelArrays, sides: tuple[Side, ...]) -> LabelStrata:
    """Labels that came without a record are taken as random among cases that were graded alike."""
    labelled = _labelled(sides)
    chosen = np.flatnonzero(labelled)
    graded = sides if len(sides) == 2 else (*sides, *_partner(arrays, sides[0], chosen))
    strata = cross(*(_verdicts(arrays, side) for side in graded))
    identical = _identical(arrays, *graded) if len(graded) == 2 else None
    if identical is not None:
        values = identical.astype(float)
        # Unless identical answers were skipped, a stratum for them would only thin the labels.
        if abs(imbalance(values, strata, chosen)) > 1.5:
            strata = cross(strata, identical)
        identical = identical if _labelled_alike(identical, *graded) else None
    for column in _topic_columns(arrays.scores):
        topics = numbered(arrays.scores.text(column).gather(sides[0].row_of))
        if topics.max() < _MOST_TOPICS and evenness(topics, strata, chosen) < _BY_TOPIC:
            return LabelStrata(sides, graded, labelled, cross(strata, topics), identical, column)
    return LabelStrata(sides, graded, labelled, strata, identical)


def _topic_columns(scores: Scores) -> list[str]:
    """Columns by which people often choose what to label."""
    return [name for name in scores.frame.columns if name == "_slice" or key(name) in _TOPICS]


def _labelled(sides: tuple[Side, ...]) -> Flags:
    # An unscored answer is met only where it counts as a failure, which takes no label.
    return np.asarray(np.logical_and.reduce([side.labelled | ~side.scored for side in sides]))


def _verdicts(arrays: LabelArrays, side: Side) -> Codes:
    """1 for a pass and 0 for a fail; all 0 where the scores have more values than two."""
    low, high = arrays.scores.scale.bounds
    passed = side.scores == high
    two_values = (passed | (side.scores == low) | ~side.scored).all()
    verdicts: Codes = (passed & two_values).astype(np.intp)
    verdicts[~side.scored] = _UNSCORED
    return verdicts


def _partner(arrays: LabelArrays, side: Side, chosen: Codes) -> tuple[Side, ...]:
    """The other version, if any, whose scores seem to have guided the choice of cases."""
    others = [other for other in arrays.sides.values() if other is not side]
    if len(others) == 1 and 2 * (others[0].labelled & side.labelled).sum() > side.labelled.sum():
        return (others[0],)
    own = _verdicts(arrays, side)

    def pull(other: Side) -> float:
        differing = (other.scores != side.scores) & other.scored
        return abs(imbalance(differing * 1.0, own, chosen))

    strongest = max(others, key=pull, default=None)
    return (strongest,) if strongest is not None and pull(strongest) > 3 else ()


def _identical(arrays: LabelArrays, old: Side, new: Side) -> Flags | None:
    """The cases whose only two answers are the same text, and got the same score."""
    if "answer" not in arrays.scores.frame:
        return None
    answers = arrays.scores.text("answer")
    same = (answers.gather(old.row_of) == answers.gather(new.row_of)).fill_null(False).to_numpy()
    same = same & (old.answers == 1) & (new.answers == 1) & (old.scores == new.scores)
    return same if same.any() else None


def _labelled_alike(identical: Flags, old: Side, new: Side) -> bool:
    """False if people told two identical answers apart: they must have seen more than the text."""
    seen = identical & old.labelled & new.labelled
    return not ((old.low[seen] > new.high[seen]) | (new.low[seen] > old.high[seen])).any()


# MERGED: The one check that labels with no record of their draw could be a random one.


_FEWEST = 10


def checked(arrays: LabelArrays, design: LabelStrata, signals: SignalTable) -> LabelStrata:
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


def _flaws(arrays: LabelArrays, design: LabelStrata, signals: SignalTable) -> Iterator[str]:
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


def _picked_repeats(arrays: LabelArrays, design: LabelStrata) -> list[Side]:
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


# MERGED: Labels from any source as one sample: the strata that it was drawn in, and whether at
# random.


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
        self._strata: dict[tuple[str, ...], LabelStrata] = {}

    def strata(self, *names: str | None) -> LabelStrata:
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

    def _refuse_useless(self, strata: LabelStrata) -> None:
        """Picked labels speak only for their own cases. If most have none, anything is possible."""
        if strata.flaw is None:
            return
        scored = np.logical_and.reduce([side.scored for side in strata.sides])
        labelled, cases = int((strata.labelled & scored).sum()), int(scored.sum())
        if 2 * labelled >= cases:
            return
        each = ", on each version" if len(self.arrays.sides) > 1 else ""
        raise InputError(
            "The labels in {source} are no random draw: {flaw}. They say nothing about the other "
            "{cases:,} of {other_cases:,} cases, so they can neither check the grader nor correct "
            "it.\n"
            "Label {useful_labels:,} cases picked at random{each}: truegap audit draw picks them. "
            "If these really were picked at random, add {random_labels}.",
            source=self.arrays.labels.source,
            flaw=strata.flaw,
            cases=cases - labelled,
            other_cases=cases,
            useful_labels=min(USEFUL_LABELS, cases),
            each=each,
            random_labels=Option("random_labels", True),
        )


def not_random(flaw: str) -> Note:
    return Note(
        "labels_not_random",
        Message(
            "The labelled cases are not a random draw: {}. They say nothing about the other "
            "cases, so the interval allows for anything there, and the estimate takes the "
            "grader's word. If they really were picked at random, add {}.",
            flaw,
            Option("random_labels", True),
        ),
    )
