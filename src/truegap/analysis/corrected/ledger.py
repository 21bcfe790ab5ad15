"""Each version's scores and labels, as arrays with one place for every case."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from truegap.audit.labels import Labels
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


class Ledger:
    """Cases are numbered as they first appear; each side's `cases` carry that number as `code`."""

    def __init__(self, scores: Scores, cases: dict[str, Cases], labels: Labels) -> None:
        self.scores, self.labels = scores, labels
        frame = scores.frame
        rows = {name: np.flatnonzero((frame["version"] == name).to_numpy()) for name in cases}
        codes, self.ids = _number(frame["case"], rows, cases)
        self.size = len(self.ids)
        self.ambiguous: Flags = labels.ambiguous.fill_null(False).to_numpy()
        self._given = labels.values.is_not_null().to_numpy() | self.ambiguous
        self.sides = {name: self._side(cases[name], rows[name], codes[name]) for name in cases}

    @cached_property
    def labelled_cases(self) -> int:
        """How many cases have a label in every version that has any."""
        marks = [side.labelled for side in self.sides.values() if len(side.marked)]
        together = int(np.logical_and.reduce(marks).sum()) if marks else 0
        # Versions that share no labelled case were labelled apart.
        return together or max((int(one.sum()) for one in marks), default=0)

    def codes_of(self, ids: pl.Series) -> Codes:
        """The number of each case; -1 for one that is not in these results."""
        if ids.equals(self.ids):
            return np.arange(self.size)
        numbers = pl.int_range(self.size, eager=True)
        return ids.replace_strict(self.ids, numbers, default=-1).to_numpy().astype(np.intp)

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
            values = self.labels.values.gather(rows[marked]).fill_null(ambiguous).to_numpy()
            means[seen] = np.bincount(places, values) / counts
            return means

        low = reading(self.scores.scale.low)
        high = reading(self.scores.scale.high) if self.ambiguous.any() else low
        numbered = replace(cases, frame=cases.frame.with_columns(code=own))
        return Side(numbered, rows, codes, scores, marked, labelled, low, high)


def _number(
    ids: pl.Series, rows: dict[str, Codes], cases: dict[str, Cases]
) -> tuple[dict[str, Codes], pl.Series]:
    """The number of each answer's case, by version, and the ids in the order of their numbers."""
    first, *others = (side.frame["case"] for side in cases.values())
    single = all(side.rows == side.size for side in cases.values())
    if single and all(first.equals(other) for other in others):
        return dict.fromkeys(cases, np.arange(len(first))), first
    table = ids.to_frame().with_row_index("row")
    firsts = table.select(pl.col("row").min().over("case")).to_series().to_numpy()
    new = firsts == np.arange(len(ids))
    codes = (np.cumsum(new) - 1)[firsts]
    return {name: codes[own] for name, own in rows.items()}, ids.filter(new)
