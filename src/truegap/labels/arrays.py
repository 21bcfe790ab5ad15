"""Each version's scores and labels, as arrays with one place for every case."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from truegap.labels.labels import Labels
from truegap.scores.cases import Cases
from truegap.scores.table import Scores
from truegap.stats.correction.audited import Flags
from truegap.stats.sample import Codes, Floats


@dataclass(frozen=True, eq=False)
class Side:
    """One version. Its answers are in `rows` of the table, and belong to the cases `codes`.

    The other arrays are indexed by case. `scores` is NaN where the grader gave none. `low` and
    `high` are the mean label with ambiguous ones read at their lowest and highest; a case with
    neither score nor label has a failure's. `marked` holds the places in `rows` that have a label.
    """

    cases: Cases
    rows: Codes
    codes: Codes
    scores: Floats
    marked: Codes
    labelled: Flags
    low: Floats
    high: Floats

    @cached_property
    def scored(self) -> Flags:
        return np.asarray(~np.isnan(self.scores))

    @cached_property
    def row_of(self) -> Codes:
        """One row of the table for each case; 0 for a case that the version lacks."""
        rows = np.zeros(len(self.scores), np.intp)
        rows[self.codes] = self.rows
        return rows

    @cached_property
    def answers(self) -> Codes:
        return np.bincount(self.codes, minlength=len(self.scores))


class LabelArrays:
    """Cases are numbered as they first appear; each side's `cases` carry that number as `code`."""

    def __init__(self, scores: Scores, cases: dict[str, Cases], labels: Labels) -> None:
        self.scores, self.labels = scores, labels
        frame = scores.frame
        rows = {name: np.flatnonzero((frame["version"] == name).to_numpy()) for name in cases}
        if _aligned(cases):
            self._ids = next(iter(cases.values())).frame["case"]
            codes = dict.fromkeys(cases, np.arange(len(self._ids)))
        else:
            self._ids = frame["case"]
            codes = {name: self._numbering.codes[own] for name, own in rows.items()}
        self.size = max(int(own.max()) for own in codes.values()) + 1
        self.ambiguous: Flags = labels.ambiguous.to_numpy()
        self._values = labels.values.to_numpy()
        self._given = ~np.isnan(self._values) | self.ambiguous
        self.sides = {name: self._side(cases[name], rows[name], codes[name]) for name in cases}

    def codes_of(self, ids: pl.Series) -> Codes:
        """The number of each case; -1 for one that is not in these results."""
        return (
            np.arange(self.size)
            if len(ids) == self.size and ids.equals(self._ids)
            else self._numbering(ids)
        )

    @cached_property
    def _numbering(self) -> "_Numbering":
        return _Numbering(self._ids)

    def _side(self, cases: Cases, rows: Codes, codes: Codes) -> Side:
        own = codes if len(rows) == cases.size else self.codes_of(cases.frame["case"])
        scores = np.full(self.size, np.nan)
        scores[own] = cases.frame["score"].to_numpy()
        marked = np.flatnonzero(self._given[rows])
        seen, places, counts = np.unique(codes[marked], return_inverse=True, return_counts=True)
        labelled = np.zeros(self.size, bool)
        labelled[seen] = True

        def reading(ambiguous: float) -> Floats:
            means = np.full(self.size, self.scores.failure)
            values = np.where(self.ambiguous[rows[marked]], ambiguous, self._values[rows[marked]])
            means[seen] = np.bincount(places, values) / counts
            return means

        low = reading(self.scores.scale.low)
        high = reading(self.scores.scale.high) if self.ambiguous.any() else low
        # In one order, versions with the same cases pair up without a join.
        frame = cases.frame.hstack([pl.Series("code", own)])
        numbered = replace(cases, frame=frame if frame["code"].is_sorted() else frame.sort("code"))
        return Side(numbered, rows, codes, scores, marked, labelled, low, high)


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

    def __call__(self, ids: pl.Series) -> Codes:
        hashes = ids.hash().to_numpy()
        order = np.argsort(hashes)
        places = np.empty(len(ids), np.intp)
        places[order] = np.searchsorted(self._hashes[:-1], hashes[order])
        return np.where(self._hashes[places] == hashes, self._numbers[places], -1)


def _aligned(cases: dict[str, Cases]) -> bool:
    """Whether each version has one row for each of the same cases, in the same order."""
    first, *others = (side.frame["case"] for side in cases.values())
    single = all(side.rows == side.size for side in cases.values())
    return single and all(first.equals(other) for other in others)
