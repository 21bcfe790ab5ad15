"""Typed columns and Python values, as columns of numbers or text."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from truegap.formats.records import text


def plain_columns(frame: pl.DataFrame) -> pl.DataFrame:
    """Typed columns as numbers or text. The fields of a struct become dotted columns."""
    columns: dict[str, pl.Series] = {}
    for column in frame:
        kind = column.dtype
        if isinstance(kind, pl.Struct):
            fields = plain_columns(column.struct.unnest())
            columns |= {f"{column.name}.{field.name}": field for field in fields}
        elif kind.is_nested() or kind in (pl.Object, pl.Binary):
            texts = [None if cell is None else _spelt(cell) for cell in column.to_list()]
            columns[column.name] = pl.Series(texts, dtype=pl.String)
        elif kind == pl.Duration:
            columns[column.name] = column.dt.total_microseconds() / 1e6
        elif kind.is_integer() or kind == pl.Float64:
            columns[column.name] = column
        else:
            # By way of text, a 32-bit 0.8 is 0.8, and not 0.800000012.
            columns[column.name] = column.cast(pl.String)
    return pl.DataFrame(columns)


def _spelt(cell: object) -> str:
    return str(text(cell) if isinstance(cell, list | dict | np.ndarray) else cell)


def column_of(values: Iterable[Any]) -> pl.Series:
    """As `cells`, but true and false stay words, as in a file: `where` and `by` go by them."""
    column = list(values)
    if set(map(type, column)) - {type(None)} in ({bool}, {np.bool_}):
        return pl.Series([None if one is None else bool(one) for one in column]).cast(pl.String)
    return cells(column)


def cells(values: Iterable[Any]) -> pl.Series:
    """A column of Python values: numbers stay numbers, and any other mixture becomes text."""
    column = list(values)
    kinds = set(map(type, column)) - {type(None)}
    if kinds <= {float, bool} or kinds == {float, int}:
        return pl.Series(column, dtype=pl.Float64, strict=False)
    if kinds == {int} and None not in column and max(map(abs, column)) < 2**63:
        return pl.Series(column, dtype=pl.Int64)
    if kinds == {str}:
        return pl.Series(column, dtype=pl.String)
    return pl.Series([None if one is None else _spelt(one) for one in column], dtype=pl.String)
