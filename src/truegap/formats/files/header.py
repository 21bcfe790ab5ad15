"""Finding the table in a sheet: its header below any title, and its rows among the blanks."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import reduce
from operator import or_

import polars as pl

from truegap.errors import InputError, listing
from truegap.formats import limits
from truegap.render.blocks import Note
from truegap.spec.roles import main_roles_named
from truegap.spec.score_words import UNSCORED, WORDS

Row = Sequence[str]
# A header is looked for among this many rows.
TOP = 50
_NUMBER = re.compile(r"[-+]?[\d.,]+%?")


def find_header(top: Sequence[Row]) -> tuple[tuple[int, bool, int], int]:
    """How much the likeliest of the first rows looks like a header, and its place.

    A title has fewer cells than the header, and a row of results names no role.

    >>> find_header([["Run of 3 May"], [], ["case", "v1", "v2"], ["q1", "1", "0"]])[1]
    2
    """
    best, widest = ((-1, False, 0), 0), 0
    for place, row in enumerate(top):
        filled = [cell.strip() for cell in row if cell.strip()]
        # Below a header, "Question id?" and "pass" are a question and its result.
        roles = main_roles_named(filled)
        if max(len(filled), 3) <= widest and any(map(_is_result, filled)):
            roles = 0
        indexed = len(filled) == len(row) - 1
        if len(filled) > widest or roles > 1:
            worded = len(filled) > 1 and not any(map(_is_result, filled))
            if (likeness := (roles, worded, len(filled))) > best[0]:
                best = likeness, place
        # pandas leaves the header's first cell empty, above its index.
        widest = max(widest, len(filled) + (len(filled) > 1 and not row[0].strip() and indexed))
    return best


def column_names(top: Sequence[Row], place: int, name: str) -> list[str]:
    """The header's names, each distinct. A first row that holds results is refused, not lost."""
    header = [" ".join(cell.split()) for cell in top[place]] if top else []
    if not any(header):
        raise InputError(f"{name} is empty.")
    if len(header) > limits.COLUMNS:
        raise InputError(
            f"{name} has over {limits.COLUMNS:,} columns, which is the limit. Give each answer a "
            "row, with its case, version and score."
        )
    below = {cell.strip().lower() for row in top[place + 1 :] for cell in row} & set(WORDS)
    marks = {"pass", "fail", "true", "false"} if below else set()
    if not main_roles_named(header) and any(
        _NUMBER.fullmatch(cell) or cell.lower() in below | marks for cell in header
    ):
        raise InputError(
            f"{name} has no header: its first row is {listing(header, 5)}. "
            "Add a row that names the columns, such as case, version, score."
        )
    seen: Counter[str] = Counter()
    names = []
    for at, cell in enumerate(header):
        column = cell or f"column {at + 1}"
        while seen[column] or (column != cell and column in header):
            seen[cell] += 1
            column = f"{cell} ({seen[cell]})"
        seen[column] += 1
        names.append(column)
    return names


def body(
    frame: pl.DataFrame, name: str, locate: Callable[[int], str]
) -> tuple[pl.DataFrame, Callable[[int], str], tuple[Note, ...]]:
    """The rows below a header, less blank ones, repeats of the header, and closing remarks."""
    blank = [c for c in frame.columns if c.startswith("column ") and not _filled(frame[c]).any()]
    frame = frame.drop(blank[: frame.width - 1])
    # Only a row whose first cell is blank, or is the header's, needs a closer look.
    first = frame.to_series()
    suspects = (~_filled(first) | first.str.ends_with(first.name)).arg_true()
    if suspects.is_empty():
        return frame, locate, ()
    rows = frame[suspects]
    # In a table of one column, a pair of quotes is an empty score, and not an empty row.
    empty = ~reduce(or_, map(_filled if frame.width > 1 else pl.Series.is_not_null, rows))
    echo = pl.repeat(frame.width > 1, rows.height, eager=True)
    for column in (column for column in rows if not column.name.startswith("column ")):
        echo &= column.str.strip_chars(" \ufeff").eq_missing(column.name)
    keep = pl.repeat(True, frame.height, eager=True).scatter(suspects.filter(empty | echo), False)
    notes: tuple[Note, ...] = ()
    if remarks := _remarks(frame, suspects.filter(empty)):
        keep = keep.scatter(remarks, False)
        message = f"Left out the remarks below the table in {name}, from {locate(remarks[0])}."
        notes = (Note("summary_rows", message),)
    kept = keep.arg_true()
    return frame.filter(keep), lambda row: locate(kept[row]), notes


def _is_result(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell)) or cell.lower() in WORDS or cell.lower() in UNSCORED


def _remarks(frame: pl.DataFrame, blanks: pl.Series) -> list[int]:
    """The last few rows, if a blank row sets them off and each is a phrase on its own."""
    found: list[int] = []
    gaps = set(blanks.tail(TOP))
    settled = 0
    for row in range(frame.height - 1, max(frame.height - TOP, 0), -1):
        cells = [cell.strip() for cell in frame.row(row) if cell and cell.strip()]
        if row in gaps:
            settled = len(found)
        elif len(cells) == 1 < frame.width and " " in cells[0]:
            found.append(row)
        else:
            break
    return found[:settled][::-1]


def _filled(cells: pl.Series) -> pl.Series:
    return (cells.str.strip_chars() != "").fill_null(False)
