"""Each version's scores and labels, as arrays that are indexed by one numbering of the cases."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from truegap.core.cases import Cases
from truegap.core.scores import Scores
from truegap.labels.types import Labels
from truegap.stats.sample import Codes, Flags, Floats


@dataclass(frozen=True, eq=False)
class VersionArrays:
    """One version's scores and labels.

    Attributes:
        cases: Its cases, with each one's number in the column `code`.
        rows: The rows of the table that hold its answers.
        codes: The number of the case in each of `rows`.
        labelled_answers: The positions in `rows` of the answers that have a label.
        scores: The grader's score for each case; NaN where it gave none.
        labelled: Whether each case has a label.
        low: Each case's mean label, with ambiguous ones at the bottom of the scale. A case with no
            label has the score of a failure.
        high: The same, with ambiguous ones at the top of the scale.
    """

    cases: Cases
    rows: Codes
    codes: Codes
    labelled_answers: Codes
    scores: Floats
    labelled: Flags
    low: Floats
    high: Floats

    @cached_property
    def scored(self) -> Flags:
        """Whether each case has a score."""
        return np.asarray(~np.isnan(self.scores))

    @cached_property
    def row_of(self) -> Codes:
        """One row of the table for each case; 0 for a case that the version lacks."""
        rows = np.zeros(len(self.scores), np.intp)
        rows[self.codes] = self.rows
        return rows

    @cached_property
    def answers(self) -> Codes:
        """How many rows each case has."""
        return np.bincount(self.codes, minlength=len(self.scores))


class LabelArrays:
    """The arrays of every version, in `sides`. The `size` cases are numbered as they first appear.

    Args:
        scores: The table of scores.
        cases: Each version's cases in that table.
        labels: The label of each row.
    """

    def __init__(self, scores: Scores, cases: dict[str, Cases], labels: Labels) -> None:
        self.scores, self.labels = scores, labels
        frame = scores.frame
        rows = {name: np.flatnonzero((frame["version"] == name).to_numpy()) for name in cases}
        if _aligned(cases):
            self._ids = next(iter(cases.values())).frame["case"]
            codes = dict.fromkeys(cases, np.arange(len(self._ids)))
        else:
            self._ids = frame["case"]
            codes = {name: self._numbering.codes[rows[name]] for name in cases}
        self.size = max(int(codes[name].max()) for name in cases) + 1
        self.ambiguous: Flags = labels.ambiguous.to_numpy()
        self._values = labels.values.to_numpy()
        self._has_label = ~np.isnan(self._values) | self.ambiguous
        self.sides = {name: self._side(cases[name], rows[name], codes[name]) for name in cases}

    def codes_of(self, ids: pl.Series) -> Codes:
        """The number of each case in `ids`; -1 for one that is not in these results."""
        if len(ids) == self.size and ids.equals(self._ids):
            return np.arange(self.size)
        return self._numbering.look_up(ids)

    @cached_property
    def _numbering(self) -> "_Numbering":
        return _Numbering(self._ids)

    def _side(self, cases: Cases, rows: Codes, codes: Codes) -> VersionArrays:
        case_codes = codes if len(rows) == cases.size else self.codes_of(cases.frame["case"])
        scores = np.full(self.size, np.nan)
        scores[case_codes] = cases.frame["score"].to_numpy()
        answers = np.flatnonzero(self._has_label[rows])
        distinct, groups, counts = np.unique(
            codes[answers], return_inverse=True, return_counts=True
        )
        labelled = np.zeros(self.size, bool)
        labelled[distinct] = True

        def mean_labels(if_ambiguous: float) -> Floats:
            means, at = np.full(self.size, self.scores.failure), rows[answers]
            values = np.where(self.ambiguous[at], if_ambiguous, self._values[at])
            means[distinct] = np.bincount(groups, values) / counts
            return means

        low = mean_labels(self.scores.scale.low)
        high = mean_labels(self.scores.scale.high) if self.ambiguous.any() else low
        # Sorted by number, versions with the same cases pair up without a join.
        frame = cases.frame.hstack([pl.Series("code", case_codes)])
        numbered = replace(cases, frame=frame if frame["code"].is_sorted() else frame.sort("code"))
        return VersionArrays(numbered, rows, codes, answers, scores, labelled, low, high)


class _Numbering:
    """Numbers for cases, in the order in which they first appear in `ids`.

    Ids go by their 64-bit hashes, which sort several times faster than they join.
    """

    def __init__(self, ids: pl.Series) -> None:
        hashes = ids.hash().to_numpy()
        order = np.argsort(hashes)
        hashes = hashes[order]
        new = np.concatenate([[True], hashes[1:] != hashes[:-1]])
        firsts = np.minimum.reduceat(order, np.flatnonzero(new))
        self._hashes = hashes[new]
        self._numbers = (np.cumsum(np.bincount(firsts, minlength=len(ids))) - 1)[firsts]
        self.codes: Codes = np.empty(len(ids), np.intp)
        self.codes[order] = self._numbers[np.cumsum(new) - 1]

    def look_up(self, ids: pl.Series) -> Codes:
        hashes = ids.hash().to_numpy()
        order = np.argsort(hashes)
        positions = np.empty(len(ids), np.intp)
        positions[order] = np.searchsorted(self._hashes[:-1], hashes[order])
        return np.where(self._hashes[positions] == hashes, self._numbers[positions], -1)


def _aligned(cases: dict[str, Cases]) -> bool:
    """Whether each version has one row for each of the same cases, in the same order."""
    first, *others = (side.frame["case"] for side in cases.values())
    single = all(side.rows == side.size for side in cases.values())
    return single and all(first.equals(other) for other in others)
