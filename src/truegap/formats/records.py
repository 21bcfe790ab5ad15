"""Records to columns of text. Nested fields become dotted columns."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import polars as pl

from truegap.errors import InputError, quoted
from truegap.formats import limits

# An object with more keys than this is keyed by data, such as the ids of documents.
_MOST_FIELDS = 300
_NOTHING: Mapping[Any, Any] = {}


def text(value: object) -> str | None:
    """Any value as a cell.

    >>> text(True), text(["é", 1]), text(None)
    ('true', '["é", 1]', None)
    """
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, list | dict) or getattr(value, "ndim", False):
        return json.dumps(value, ensure_ascii=False, default=_plain, skipkeys=True)
    return str(value)


def _plain(value: Any) -> Any:
    """pandas holds a list as an array, which prints with no commas."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def encodable(cell: str) -> str:
    r"""JSON can spell half of an emoji, as `\ud83d`, and UTF-8 cannot."""
    return cell.encode(errors="backslashreplace").decode()


def record_frame(records: Sequence[Any], name: str) -> pl.DataFrame:
    """A row for each record. One that is a bare value is a score."""
    if set(map(type, records)) != {dict}:
        records = [row if isinstance(row, Mapping) else {"score": row} for row in records]
    columns: dict[str, pl.Series] = {}
    try:
        for column, cells in _columns(records, "", 1, name):
            if column in columns:
                if (cells != columns[column]).any():
                    raise InputError(f"{name} has two fields called {quoted(column)}. Rename one.")
                cells = cells.fill_null(columns[column])
            columns[column] = cells
            _check_size(len(columns), len(records), columns.values(), name)
    except RecursionError:
        raise limits.too_deep(name) from None
    return pl.DataFrame(columns or {"score": _series([None] * len(records))})


def stacked(frames: Sequence[pl.DataFrame], name: str) -> pl.DataFrame:
    """Batches of records as one table."""
    width = len({column for frame in frames for column in frame.columns})
    _check_size(width, sum(map(len, frames)), chain.from_iterable(frames), name)
    # In one chunk, rows can be picked and reordered without copying their text.
    return pl.concat(frames, how="diagonal", rechunk=True) if frames else pl.DataFrame()


def _columns(
    records: Sequence[Mapping[Any, Any]], prefix: str, depth: int, name: str
) -> Iterator[tuple[str, pl.Series]]:
    if depth > limits.NESTING:
        raise limits.too_deep(name)
    keys = dict.fromkeys(chain.from_iterable(records))
    _check_size(len(keys), 0, (), name)
    for key in keys:
        column, cells = encodable(f"{prefix}{key}"), [record.get(key) for record in records]
        kinds = set(map(type, cells)) - {type(None)}
        if any(issubclass(kind, Mapping) for kind in kinds):
            inner = [cell if isinstance(cell, Mapping) else _NOTHING for cell in cells]
            if len(set(chain.from_iterable(inner))) <= _MOST_FIELDS:
                yield from _columns(inner, f"{column}.", depth + 1, name)
                if all(issubclass(kind, Mapping) for kind in kinds):
                    continue
                cells = [None if isinstance(cell, Mapping) else cell for cell in cells]
        if kinds == {bool}:
            yield column, pl.Series(cells, dtype=pl.Boolean).cast(pl.String)
        else:
            yield column, _series(cells if kinds <= {str} else list(map(text, cells)))


def _series(cells: list[str | None]) -> pl.Series:
    try:
        return pl.Series(cells, dtype=pl.String)
    except UnicodeError:
        return pl.Series([cell and encodable(cell) for cell in cells], dtype=pl.String)


def _check_size(width: int, height: int, columns: Iterable[pl.Series], name: str) -> None:
    cells = width * height
    if width > limits.COLUMNS or (
        cells > limits.EMPTY_CELLS
        and cells - sum(column.count() for column in columns) > limits.EMPTY_CELLS
    ):
        raise InputError(
            f"{name} has too many different fields: the limits are {limits.COLUMNS:,} columns and "
            f"{limits.EMPTY_CELLS:,} empty cells. Give every record the same few fields."
        )
