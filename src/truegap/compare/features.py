"""What is known of each case, as groups: a column's values, its tags, or bands of its numbers."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from truegap.core.cases import Pairs, in_order_of
from truegap.core.scores import EXPENSES, Scores
from truegap.stats.sample import Codes

# MERGED: What is known of each case, as groups: a column's values, its tags, or bands of its
# numbers.


# A column with more values than this names single cases, and no group.
MOST_VALUES = 1000
# Numbers with no more values than this are names, as levels of difficulty are.
_FEW_NUMBERS = 10
# In bytes: longer cells are prose, or nested, and never the name of a group.
_LONGEST_NAME, _LONGEST_NESTED = 100, 2000
_SAMPLE, _MOST_KEYS = 2000, 30
_GOLDEN = (5**0.5 - 1) / 2
_SEPARATOR = r"\s*[,;|]\s*"


@dataclass(frozen=True, eq=False)
class Trait:
    """Cases that are alike in a column share a cell, and each group is a set of cells.

    `cells` has each case's. The group `names[groups[i]]` holds the cell `members[i]`.
    """

    column: str
    cells: Codes
    names: Sequence[str]
    groups: Codes
    members: Codes
    # Whether the groups are overlapping ranges of a number, of which one is enough to tell.
    banded: bool = False

    def inside(self, group: int) -> NDArray[np.bool_]:
        """Which cases are in a group."""
        held = np.zeros(self.cells.max() + 1, bool)
        held[self.members[self.groups == group]] = True
        return held[self.cells]


def traits(column: str, cells: pl.Series) -> Iterator[Trait]:
    """The ways in which a column, with a cell for each case, groups the cases."""
    if isinstance(cells.dtype, pl.Struct):
        for part in cells.struct.unnest():
            yield from traits(f"{column}.{part.name}", part)
    elif isinstance(cells.dtype, pl.List):
        if not cells.dtype.inner.is_nested():
            yield _tags(column, np.arange(len(cells)), cells.cast(pl.List(pl.String)))
    elif cells.dtype.is_numeric():
        yield from _numbers(column, cells, cells.cast(pl.Float64))
    elif not cells.dtype.is_nested() and cells.dtype not in (pl.Binary, pl.Object):
        yield from _texts(column, cells.cast(pl.String))


def lengths(column: str, cells: pl.Series) -> Iterator[Trait]:
    """Bands of a text's length. Counting bytes does not read the text."""
    yield from _bands(f"{column} length", cells.str.len_bytes().cast(pl.Float64))


def is_short(cells: pl.Series, most: int = _LONGEST_NAME) -> bool:
    sizes = sampled(cells).str.len_bytes()
    return int(sizes.sum()) <= most * sizes.count()


def sampled(cells: pl.Series, most: int = _SAMPLE) -> pl.Series:
    """A few cells, from the same places in any column of this length, and in step with no cycle."""
    if len(cells) <= most:
        return cells
    return cells.gather((np.arange(most) * _GOLDEN % 1 * len(cells)).astype(np.int64))


def _texts(column: str, cells: pl.Series) -> Iterator[Trait]:
    seen = sampled(cells.drop_nulls())
    if not is_short(seen, _LONGEST_NESTED):
        yield from lengths(column, cells)
        return
    seen = seen.str.strip_chars().replace("", None).drop_nulls()
    if seen.is_empty():
        return
    if seen.str.starts_with("{").all():
        yield from _nested(column, cells, seen)
    elif seen.str.contains(r"^\[[^{]*\]$").all():
        codes, distinct = _coded(cells)
        items = distinct.str.extract_all(r""""(?:[^"\\]|\\.)*"|'[^']*'|[^\s,'"\[\]][^,'"\]]*""")
        yield _tags(column, codes, items.list.eval(pl.element().str.strip_chars("\"' ")))
    elif seen.cast(pl.Float64, strict=False).null_count() <= len(seen) // 20:
        yield from _numbers(column, cells, cells.cast(pl.Float64, strict=False))
    elif not is_short(seen) or seen.str.starts_with("[{").any():
        yield from lengths(column, cells)
    elif _holds_tags(seen):
        codes, distinct = _coded(cells)
        yield _tags(column, codes, distinct.str.replace_all(_SEPARATOR, "|").str.split("|"))
    elif seen.n_unique() <= min(MOST_VALUES, len(seen) / 2):
        yield _values(column, cells)


def _holds_tags(seen: pl.Series) -> bool:
    """Commas part tags if the parts are brief, and recur: "Paris, France" alone is one name."""
    distinct = seen.unique()
    parts = distinct.str.replace_all(_SEPARATOR, "|").str.split("|").list.unique().explode()
    brief = not parts.str.contains(r"(\S+\s+){4}|[.?!]$").any()
    return brief and parts.n_unique() < min(len(parts), MOST_VALUES)


def _nested(column: str, cells: pl.Series, seen: pl.Series) -> Iterator[Trait]:
    """Each key of a column of JSON objects."""
    keys: dict[str, None] = {}
    for text in seen.head(200):
        try:
            keys |= dict.fromkeys(json.loads(text))
        except (ValueError, RecursionError):
            return
    codes, distinct = _coded(cells)
    for key in [key for key in keys if key.replace("_", "").replace(" ", "").isalnum()][
        :_MOST_KEYS
    ]:
        inner = distinct.str.json_path_match(f"$['{key}']")
        yield from _texts(f"{column}.{key}", inner.gather(codes))


def _coded(cells: pl.Series) -> tuple[Codes, pl.Series]:
    """Each cell's place among the distinct cells, the last of which is null."""
    distinct = sampled(cells).drop_nulls().unique()
    codes = cells.cast(pl.Enum(distinct), strict=False)
    if codes.null_count() > cells.null_count():
        distinct = distinct.append(cells.filter(codes.is_null()).drop_nulls().unique())
        codes = cells.cast(pl.Enum(distinct))
    places = codes.to_physical().cast(pl.Int64).fill_null(len(distinct))
    return places.to_numpy(), distinct.extend_constant(None, 1)


def _values(column: str, cells: pl.Series) -> Trait:
    codes, distinct = _coded(cells)
    return _named(column, codes, distinct.to_frame("name").with_row_index("cell"))


def _tags(column: str, codes: Codes, lists: pl.Series) -> Trait:
    return _named(column, codes, lists.to_frame("name").with_row_index("cell").explode("name"))


def _named(column: str, codes: Codes, members: pl.DataFrame) -> Trait:
    """`members` has a `cell` and a `name`. Names that differ only in letter case are one group."""
    held = members.filter(pl.col("cell") <= codes.max())
    places, distinct = _coded(held["name"])
    name = pl.col("name").str.strip_chars().replace("", None)
    name = pl.when(name.str.len_bytes() <= _LONGEST_NAME).then(name)
    spelt = distinct.to_frame("name").select(name.min().over(name.str.to_lowercase()))["name"]
    group = (spelt.rank("dense").cast(pl.Int64) - 1).gather(places)
    pairs = held.select("cell", group=group).drop_nulls().unique()
    names = spelt.drop_nulls().unique().sort().to_list()
    return Trait(column, codes, names, pairs["group"].to_numpy(), pairs["cell"].to_numpy())


def _numbers(column: str, cells: pl.Series, numbers: pl.Series) -> Iterator[Trait]:
    """Few numbers are names, and several are bands. Whole ones that recur may be either."""
    seen = sampled(numbers).drop_nulls()
    distinct = seen.n_unique()
    if distinct <= _FEW_NUMBERS or (distinct <= len(seen) / 20 and (seen % 1 == 0).all()):
        yield _values(column, cells.cast(pl.String))
    if distinct > 3:
        yield from _bands(column, numbers)


def _bands(column: str, numbers: pl.Series) -> Iterator[Trait]:
    """Cells are tenths of the cases. Groups are each end up to a cut, and each fifth between."""
    numbers = numbers.fill_nan(None)
    values = numbers.to_numpy()
    seen = np.sort(sampled(numbers, 20_000).to_numpy())
    if not len(seen := seen[np.isfinite(seen)]):
        return
    cuts = np.unique(seen[np.arange(1, 10) * len(seen) // 10])
    if not len(cuts := cuts[cuts > seen[0]]):
        return
    cells = np.zeros(len(values), np.int8)
    for cut in cuts:
        cells += values >= cut
    cells[np.isnan(values)] = len(cuts) + 1
    shown = [f"{cut:,.6g}" if abs(cut) < 1e6 else f"{cut:,.0f}" for cut in cuts]
    bands = {f"under {text}": range(place + 1) for place, text in enumerate(shown)}
    bands |= {
        f"{text} or more": range(place + 1, len(cuts) + 1) for place, text in enumerate(shown)
    }
    for place in range(len(cuts) - 2):
        bands[f"{shown[place]} to under {shown[place + 2]}"] = range(place + 1, place + 3)
    top = cells.max()
    pairs = [(group, cell) for group, band in enumerate(bands.values()) for cell in band]
    groups, members = np.array([pair for pair in pairs if pair[1] <= top]).T
    yield Trait(column, cells.astype(np.intp), list(bands), groups, members, banded=True)


# MERGED: The columns that describe a case, and not one version's answer to it.  What follows from
# an answer, such as another score or an error, explains nothing: the cases that failed would be
# found to have failed.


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
