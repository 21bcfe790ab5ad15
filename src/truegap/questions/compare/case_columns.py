"""The columns that describe a case, and not one version's answer to it.

What follows from an answer, such as another score or an error, explains nothing: the cases that
failed would be found to have failed.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from truegap.questions.compare.traits import Trait, is_short, lengths, sampled, traits
from truegap.scores.pairs import Pairs, in_order_of
from truegap.scores.table import EXPENSES, Scores
from truegap.stats.sample import Codes

_OF_THE_ANSWER = frozenset(
    ["case", "version", "score", "repeat", "judge_run", "answer", "reason", "messages", "error"]
).union(EXPENSES)
# In bytes: a reference this short may be a class, and a cell this short is compared as text.
_CLASS, _COMPARED = 30, 2000


@dataclass(frozen=True, eq=False)
class CaseColumns:
    """What a table says of each of `pairs`. The columns of the `metrics` are left out."""

    scores: Scores
    pairs: Pairs
    metrics: Collection[str | None] = ()

    def names(self) -> list[str]:
        return [
            name
            for name, kind in self.scores.frame.schema.items()
            if not (name in _OF_THE_ANSWER or name in self.metrics or name.startswith("_"))
            and kind != pl.Object
        ]

    def traits(self, column: str, among: Codes | slice = slice(None)) -> Iterator[Trait]:
        """How a column groups the cases at these places; in no way, if it is an answer's."""
        cells, (old, new) = self.scores.frame[column], self._rows
        name = {known: own for own, known in self.scores.names.items()}.get(column, column)

        def of_cases() -> pl.Series:
            found = cells.gather(old[among])
            return found.fill_null(cells.gather(new[among])) if found.null_count() else found

        if column in ("question", "reference"):
            if cells.dtype == pl.String:
                yield from lengths(column, of_cases())
            if column == "reference" and (cells.dtype != pl.String or is_short(cells, _CLASS)):
                yield from traits(name, of_cases())
            return
        before, after = cells.gather(sampled(old)), cells.gather(sampled(new))
        if self._one_row or bool(before.count()) != bool(after.count()):
            if not _names_a_version(name, self.scores.versions):
                found = traits(name, of_cases())
                yield from (trait for trait in found if not self._tells_the_score(trait, among))
        elif _agree(before, after):
            yield from traits(name, of_cases())

    @cached_property
    def _rows(self) -> list[pl.Series]:
        """For each version, the row of each case's first answer."""
        frame, found = self.scores.frame, []
        for side in (self.pairs.old, self.pairs.new):
            own = frame["version"] == side.version
            rows = frame.select("case").filter(own).with_columns(row=own.arg_true())
            rows = in_order_of(side.frame["case"], rows)
            if not rows["case"].equals(side.frame["case"]):
                first = rows.group_by("case").min()
                rows = side.frame.select("case").join(first, "case", "left", maintain_order="left")
            found.append(rows["row"])
        return found

    @cached_property
    def _one_row(self) -> bool:
        """Whether the source has one row for both versions of a case."""
        places = self.scores.frame.select("_origin", "_row")
        old, new = (places[sampled(rows)] for rows in self._rows)
        return old.equals(new)

    def _tells_the_score(self, trait: Trait, among: Codes | slice) -> bool:
        """For a column that only one row gives, and that may so have been written after grading.

        It is taken for an outcome if it accounts for most of the spread in a score or a change.
        """
        old, new = (
            side.frame["score"].to_numpy()[among] for side in (self.pairs.old, self.pairs.new)
        )
        outcomes = old, new, np.sign(new - old), new != old
        return any(_spread_explained(trait.cells, values) > 0.5 for values in outcomes)


def _agree(old: pl.Series, new: pl.Series) -> bool:
    """Whether both versions say the same of each case. A run that failed may have lost a few."""
    if old.dtype == pl.String and is_short(old, _COMPARED):
        old, new = (
            side.str.strip_chars().str.to_lowercase().replace("", None) for side in (old, new)
        )
    elif old.dtype == pl.String:
        old, new = old.str.len_bytes(), new.str.len_bytes()
    both = old.is_not_null() & new.is_not_null()
    filled = int((old.is_not_null() | new.is_not_null()).sum())
    return int(both.sum()) >= 0.9 * filled and old.filter(both).equals(new.filter(both))


def _names_a_version(column: str, versions: tuple[str, ...]) -> bool:
    """In a table with a row for each case, "v2_latency" belongs to an answer."""
    words = "|".join(map(re.escape, (*versions, "old", "new")))
    return bool(re.search(rf"(?i)(?<![^\W_])({words})(?![^\W_])", column))


def _spread_explained(cells: Codes, values: np.ndarray) -> float:
    """The share of the variance that lies between cells, less what chance would put there."""
    centred, counts = values - values.mean(), np.bincount(cells)
    total, spare = centred @ centred, len(centred) - np.count_nonzero(counts)
    if not total or not spare:
        return 0.0
    between = (np.bincount(cells, centred) ** 2 / np.maximum(counts, 1)).sum()
    return float(1 - (total - between) / spare / (total / (len(centred) - 1)))
