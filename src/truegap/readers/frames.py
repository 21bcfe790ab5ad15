"""Data frames of other libraries."""

from typing import Any

import narwhals as nw
import polars as pl

from truegap.errors import InputError
from truegap.readers.objects import cells


def to_polars(source: Any, name: str) -> pl.DataFrame:
    """A frame that is already in memory, column by column, so that pyarrow is not needed."""
    frame = nw.from_native(source, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, nw.DataFrame):
        raise InputError(f"{name} is a {type(source).__name__}, which is not a known data frame.")
    return pl.DataFrame({str(column.name): _column(column) for column in frame.iter_columns()})


def _column(column: nw.Series[Any]) -> pl.Series:
    if column.dtype.is_numeric() and not column.null_count() and column.dtype != nw.Decimal:
        return pl.Series(column.to_numpy())
    empty = column.is_null().to_list()
    return cells(
        None if gone else value for value, gone in zip(column.to_list(), empty, strict=True)
    )
