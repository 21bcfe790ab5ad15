"""The strata within which the labels were drawn: from an audit's record, or worked out."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from truegap.labels.arrays import LabelArrays, Side
from truegap.labels.labels import Draw
from truegap.scores.table import Scores
from truegap.spec.roles import key
from truegap.stats.correction.audited import Flags
from truegap.stats.correction.randomness import evenness, imbalance
from truegap.stats.sample import Codes

_UNSCORED = 2
_TOPICS = {"topic", "category", "task", "tasktype", "type", "subject", "domain", "language"}
_MOST_TOPICS = 50
# Labels that fall on topics more unevenly than this by chance were picked by topic.
_BY_TOPIC = 1e-4


@dataclass(frozen=True, eq=False)
class Strata:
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


def recorded(arrays: LabelArrays, sides: tuple[Side, ...], draw: Draw) -> Strata:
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
    return Strata(
        sides, graded, labelled, strata, identical if identical.any() else None, draw=draw
    )


def inferred(arrays: LabelArrays, sides: tuple[Side, ...]) -> Strata:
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
            return Strata(sides, graded, labelled, cross(strata, topics), identical, column)
    return Strata(sides, graded, labelled, strata, identical)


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
