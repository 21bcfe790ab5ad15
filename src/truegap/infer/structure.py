"""A table's structure: whose answer to which case each row is, and what follows from that.

Whether a column tells rows apart, recurs across versions or follows another column can each be read
from how many distinct combinations some columns have. So the structure needs only counts, which a
query engine can give as well as a table in memory. `keys` searches for it.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from truegap.core.names import find_roles, key

# The name of a column that numbers the sources.
SOURCE = "\0source"
# This share of the rows leaves room for a few strays, such as totals.
NEARLY_ALL = 0.9
MOST_CELLS = 200
_MOST_ROWS, _MOST_UNMATCHED = 20_000, 8
_MIXER = np.uint64(0x9E3779B97F4A7C15)

Owner = Literal["case", "version", "answer"]


@dataclass(frozen=True, eq=False)
class Counts(ABC):
    """The rows of all the sources, or a sample that has one in `step` of the cases.

    `names` gives each source's own name for a column, under the name that the first gives it.
    """

    names: Sequence[Mapping[str, str]]
    step: int = field(default=1, kw_only=True)
    _known: dict[frozenset[str], int] = field(default_factory=dict, init=False)

    def distinct(self, *columns: str) -> int:
        """The number of distinct combinations of the `columns`. An empty cell is a value."""
        if (combination := frozenset(columns)) not in self._known:
            self._known[combination] = self.count(sorted(combination))
        return self._known[combination]

    @cached_property
    @abstractmethod
    def rows(self) -> int: ...

    @abstractmethod
    def count(self, columns: Sequence[str]) -> int: ...

    @abstractmethod
    def cells(self, column: str) -> pl.Series:
        """The first cells of a column that are not empty, as trimmed text."""

    @abstractmethod
    def values(self, column: str) -> pl.Series:
        """The first distinct values of a column, likewise."""

    def sample(self, case: str | None) -> "Counts":
        """The counts in a sample that has all the rows of each `case` in it."""
        return self


@dataclass(frozen=True, eq=False)
class Structure:
    """The columns that identify a row.

    Attributes:
        whole: The counts of all the rows.
        case: The columns of the case's id.
        version: The column that names the version, if one does.
        question: A text that tells the cases apart, where they have no id or their ids mislead.
        rounds: The columns that tell one case's repeats apart.
        settings: The columns in which one case's rows differ, although they are no repeats.
        measure: The one of those that names each row's metric.
        rival_cases: Other columns that could as well be the case, but pair the rows differently.
        rival_versions: The columns that could equally be the version, if several could.
    """

    whole: Counts
    case: tuple[str, ...] = ()
    version: str | None = None
    question: str | None = None
    rounds: tuple[str, ...] = ()
    settings: tuple[str, ...] = ()
    measure: str | None = None
    rival_cases: tuple[str, ...] = ()
    rival_versions: tuple[str, ...] = ()
    # For a source that has its own names: the structure as it was found, and the names in that.
    _origin: tuple["Structure", Mapping[str, str]] | None = None

    @property
    def counts(self) -> Counts:
        """The counts in a sample of the cases."""
        return self.whole.sample(self.case[-1] if self.case else None)

    def per_version(self, *columns: str) -> int:
        """The number of distinct values of the `columns` in each version, added up."""
        return self.counts.distinct(*columns, SOURCE, *filter(None, [self.version]))

    def recurring(self, *columns: str) -> int:
        """How often a case, with its values of any `columns`, comes again in another version."""
        return self.per_version(*self.case, *columns) - self.counts.distinct(*self.case, *columns)

    @property
    def told_apart(self) -> float:
        """The share of the rows that these columns tell apart."""
        further = (*self.rounds, *self.settings, *filter(None, [self.question]))
        return self.per_version(*self.case, *further) / self.counts.rows

    def seen_from(self, place: int) -> "Structure":
        """The structure, by the names that one of the sources gives its columns."""
        own = self.whole.names[place]
        renamed: dict[str, Any] = {
            part: tuple(map(own.get, names, names)) if isinstance(names, tuple) else own.get(names)
            for part, names in vars(self).items()
            if part not in ("whole", "_origin")
        }
        return replace(self, _origin=(self, {own[name]: name for name in own}), **renamed)

    def owner(self, column: str) -> Owner | None:
        """What a column's values belong to; None if no case recurs to show it."""
        if self._origin:
            return self._origin[0].owner(self._origin[1][column])
        if self.per_version(column) == self.per_version():
            return "version"
        if not (self.case and self.recurring()):
            return None
        is_fixed = self.counts.distinct(*self.case, column) == self.counts.distinct(*self.case)
        return "case" if is_fixed else "answer"

    def pairs_otherwise(self, columns: Sequence[str]) -> bool:
        """Whether the rows that the case pairs often differ in these `columns`."""
        return self.recurring(*columns) < NEARLY_ALL * self.recurring()

    def fills_grid(self, column: str) -> bool:
        """Whether nearly every case has a row for each of a column's values in its version."""
        values = self.per_version(column) / self.per_version()
        every = self.per_version(*self.case) * values
        return self.per_version(*self.case, column) >= NEARLY_ALL * every

    def keeps(self, column: str) -> bool:
        """Whether the cases keep their values of a column from one version to the next."""
        share = self.recurring() / self.per_version(*self.case)
        return self.recurring(column) / self.per_version(*self.case, column) >= NEARLY_ALL * share


@dataclass(frozen=True, eq=False)
class FrameCounts(Counts):
    """The counts of frames in memory."""

    frames: Sequence[pl.DataFrame]
    whole: "FrameCounts | None" = None
    _hashes: dict[str, NDArray[np.uint64]] = field(default_factory=dict, init=False)
    _samples: dict[str | None, "FrameCounts"] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, frames: Sequence[pl.DataFrame]) -> "FrameCounts":
        return cls([matched_columns(frames[0], frame) for frame in frames], frames)

    @cached_property
    def rows(self) -> int:
        return sum(map(len, self.frames))

    def count(self, columns: Sequence[str]) -> int:
        mixed = np.zeros(self.rows, np.uint64)
        for column in columns:
            mixed = (mixed ^ mixed >> np.uint64(32)) * _MIXER + self._hashed(column)
        return int(np.count_nonzero(np.diff(np.sort(mixed)))) + 1

    def cells(self, column: str) -> pl.Series:
        return (self.whole or self)._own_text(column, 0, MOST_CELLS).drop_nulls()

    def values(self, column: str) -> pl.Series:
        return self._text(column).drop_nulls().unique(maintain_order=True).head(MOST_CELLS)

    def sample(self, case: str | None) -> "FrameCounts":
        if (step := self.rows // _MOST_ROWS + 1) == 1:
            return self
        if case not in self._samples:
            frames = [frame.gather_every(step) for frame in self.frames]
            if case and all(case in own for own in self.names):
                ids = [frame[own[case]] for frame, own in zip(self.frames, self.names, strict=True)]
                if len({cells.dtype for cells in ids}) > 1:
                    ids = [cells.cast(pl.String) for cells in ids]
                kept = [np.flatnonzero(cells.hash().to_numpy() < 2**64 // step) for cells in ids]
                # A column with few values gives no such sample, and is no id.
                if 0 < sum(map(len, kept)) < 10 * _MOST_ROWS:
                    frames = [frame[rows] for frame, rows in zip(self.frames, kept, strict=True)]
            self._samples[case] = FrameCounts(self.names, frames, self, step=step)
        return self._samples[case]

    def _text(self, column: str) -> pl.Series:
        return pl.concat(self._own_text(column, place) for place in range(len(self.frames)))

    def _own_text(self, column: str, place: int, most: int | None = None) -> pl.Series:
        frame, name = self.frames[place], self.names[place].get(column)
        if name is None or frame[name].dtype.is_nested():
            return pl.Series(dtype=pl.String).extend_constant(None, frame.height)[:most]
        return frame[name][:most].alias("").cast(pl.String, strict=False).str.strip_chars()

    def _hashed(self, column: str) -> NDArray[np.uint64]:
        if column == SOURCE:
            return np.arange(len(self.frames), dtype=np.uint64).repeat([*map(len, self.frames)])
        if column not in self._hashes:
            self._hashes[column] = self._text(column).hash().to_numpy()
        return self._hashes[column]


def matched_columns(first: pl.DataFrame, other: pl.DataFrame) -> dict[str, str]:
    """Each column of the `other` table, under the name of its match in the `first`, or its own.

    Columns match by their spelling, by the role that their names give, or else by their values.

    >>> first = pl.DataFrame({"ID": [1], "Frage": ["Wer?"], "passed": [1]})
    >>> matched_columns(first, pl.DataFrame({"case": [2], "Passed": [0], "text": ["Wer?"]}))
    {'passed': 'Passed', 'ID': 'case', 'Frage': 'text'}
    """
    spellings = {key(name): name for name in other.columns if name not in first}
    matches = {
        name: name if name in other else spellings.pop(key(name))
        for name in first.columns
        if name in other or key(name) in spellings
    }
    theirs = find_roles([*spellings.values()], ())
    for role, names in find_roles(first.columns if theirs else [], matches).items():
        matches |= dict(zip(names, theirs.get(role, ()), strict=False))
    rest = (
        [c for c in frame if c.name not in taken and c.dtype == pl.String][:_MOST_UNMATCHED]
        for frame, taken in ((first, matches), (other, {*matches.values()}))
    )
    for ours, cells in product(*rest):
        values = ours.head(MOST_CELLS).drop_nulls().unique()
        is_free = ours.name not in matches and cells.name not in matches.values()
        if is_free and 2 * cells.filter(cells.is_in(values.implode())).n_unique() > len(values):
            matches[ours.name] = cells.name
    return matches | {name: name for name in other.columns if name not in matches.values()}
