"""Text in a CSV file that a spreadsheet would run as a formula, and the quote that stops it."""

import re

import polars as pl

_LIVE = r"'*\s*[=+\-@\t\r]"
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def inert(frame: pl.DataFrame) -> pl.DataFrame:
    """A quote before each cell or heading that could be a formula. `as_written` undoes it.

    >>> inert(pl.DataFrame({"@a": ["=1+1", "-2"]})).to_dict(as_series=False)
    {"'@a": ["'=1+1", '-2']}
    """

    def quoted(cells: pl.Series) -> pl.Series:
        live = cells.str.contains(f"^{_LIVE}") & ~cells.str.contains(_NUMBER)
        return ("'" + cells).zip_with(live, cells)

    names = quoted(pl.Series(frame.columns, dtype=pl.String))
    cells = (quoted(column) if column.dtype == pl.String else column for column in frame)
    return pl.DataFrame(dict(zip(names, cells, strict=True)))


def as_written(frame: pl.DataFrame, data: bytes) -> pl.DataFrame:
    """The cells without those quotes. `data` is the file, which seldom holds any."""
    if b"'" not in data or not re.search(f"'{_LIVE}".encode(), data):
        return frame

    def bare(cells: pl.Series) -> pl.Series:
        return cells.str.replace(f"^'({_LIVE})", "$1")

    names = bare(pl.Series(frame.columns))
    kept = names if names.is_unique().all() else frame.columns
    return pl.DataFrame(dict(zip(kept, map(bare, frame), strict=True)))
