"""The columns that describe a case, and not one version's answer to it.

What follows from an answer, such as another score or an error, explains nothing: the cases that
failed would be found to have failed.
"""

import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from truegap.questions.compare.traits import Trait, is_short, lengths, sampled, traits
from truegap.scores.pairs import Pairs
from truegap.scores.table import EXPENSES, Scores

_OF_THE_ANSWER = frozenset(
    ["case", "version", "score", "repeat", "judge_run", "answer", "reason", "messages", "error"]
).union(EXPENSES)


def case_traits(scores: Scores, pairs: Pairs) -> Iterator[Trait]:
    """Every way to group `pairs`."""
    frame = scores.frame
    columns = [
        column
        for column in frame.columns
        if column not in _OF_THE_ANSWER and not column.startswith("_")
    ]
    if not columns:
        return
    own = {column: name for name, column in scores.names.items()}
    old, new = (
        _first_rows(frame, side.version, side.frame["case"]) for side in (pairs.old, pairs.new)
    )
    few_old, few_new = sampled(old), sampled(new)
    one_row = frame.select("_origin", "_row")[few_old].equals(
        frame.select("_origin", "_row")[few_new]
    )
    for column in columns:
        cells, name = frame[column], own.get(column, column)
        if cells.dtype == pl.Object:
            continue
        if column in ("question", "reference"):
            if cells.dtype == pl.String:
                yield from lengths(column, _either(cells, old, new))
                if column == "reference" and is_short(cells, 30):
                    yield from traits(name, _either(cells, old, new))
            continue
        before, after = cells.gather(few_old), cells.gather(few_new)
        if one_row or bool(before.count()) != bool(after.count()):
            if not _names_a_version(name, scores.versions):
                found = traits(name, _either(cells, old, new))
                yield from (trait for trait in found if not _tells_the_score(trait, pairs))
        elif _agree(before, after):
            yield from traits(name, _either(cells, old, new))


def _first_rows(frame: pl.DataFrame, version: str, cases: pl.Series) -> pl.Series:
    """The row of each case's first answer."""
    rows = frame.select("case", row=pl.int_range(pl.len(), dtype=pl.UInt32))
    rows = rows.filter(frame["version"] == version)
    if rows["case"].equals(cases):
        return rows["row"]
    first = rows.group_by("case").min()
    return cases.to_frame().join(first, "case", "left", maintain_order="left")["row"]


def _either(cells: pl.Series, old: pl.Series, new: pl.Series) -> pl.Series:
    found = cells.gather(old)
    return found.fill_null(cells.gather(new)) if found.null_count() else found


def _agree(old: pl.Series, new: pl.Series) -> bool:
    """Whether both versions say the same of each case. A run that failed may have lost a few."""
    if old.dtype == pl.String:
        if is_short(old, 2000):
            old, new = (
                side.str.strip_chars().str.to_lowercase().replace("", None) for side in (old, new)
            )
        else:
            old, new = old.str.len_bytes(), new.str.len_bytes()
    both = old.is_not_null() & new.is_not_null()
    filled = int((old.is_not_null() | new.is_not_null()).sum())
    return int(both.sum()) >= 0.9 * filled and old.filter(both).equals(new.filter(both))


def _names_a_version(column: str, versions: tuple[str, ...]) -> bool:
    """In a table with a row for each case, "v2_latency" belongs to an answer."""
    words = "|".join(map(re.escape, (*versions, "old", "new")))
    return bool(re.search(rf"(?i)(?<![^\W_])({words})(?![^\W_])", column))


def _tells_the_score(trait: Trait, pairs: Pairs) -> bool:
    """For a column that only one row gives, and that may so have been written after grading.

    It is taken for an outcome if it accounts for most of the spread in a score or in the change.
    """
    change = pairs.differences
    outcomes = [pairs.old.frame["score"], pairs.new.frame["score"], change.sign(), change != 0]
    return any(_spread_explained(trait, values) > 0.5 for values in outcomes)


def _spread_explained(trait: Trait, values: pl.Series) -> float:
    """The share of the variance that lies between cells, less what chance would put there."""
    centred = values.cast(pl.Float64).to_numpy()
    centred = centred - centred.mean()
    counts = np.bincount(trait.cells)
    total, spare = centred @ centred, len(centred) - np.count_nonzero(counts)
    if not total or not spare:
        return 0.0
    between = (np.bincount(trait.cells, centred) ** 2 / np.maximum(counts, 1)).sum()
    return float(1 - (total - between) / spare / (total / (len(centred) - 1)))
