"""Data frames of other libraries."""

from typing import Any

import narwhals as nw
import polars as pl
from narwhals.dependencies import is_pandas_like_dataframe

from truegap.errors import InputError
from truegap.formats.frames.columns import column_of, plain_columns
from truegap.formats.records import record_frame


def is_query(source: Any) -> bool:
    return not is_pandas_like_dataframe(source) and isinstance(
        nw.from_native(source, pass_through=True), nw.LazyFrame
    )


def collected(query: nw.LazyFrame[Any]) -> pl.DataFrame:
    if query.implementation.is_duckdb():
        # Its Arrow stream needs no pyarrow, which a user of DuckDB may not have.
        return pl.DataFrame(query.to_native())
    return query.collect(backend="polars").to_polars()


def to_polars(source: Any, name: str) -> pl.DataFrame:
    """A whole frame, in memory, as numbers and text."""
    frame = _in_memory(source, name)
    if not frame.implementation.is_pandas_like():
        return plain_columns(frame.to_polars())
    return plain_columns(
        pl.DataFrame({str(one.name): _column(one) for one in frame.iter_columns()})
    )


def to_records(source: Any, name: str) -> list[dict[str, Any]]:
    """A frame's rows, with their lists, flags and dates as they are."""
    return _in_memory(source, name).rows(named=True)


def _in_memory(source: Any, name: str) -> nw.DataFrame[Any]:
    if is_pandas_like_dataframe(source) and any(source.index.names):
        # A named index holds ids, and a table read without it would be read without them.
        twice = set(source.index.names) <= set(source.columns)
        source = source.reset_index(drop=twice)
    try:
        frame = nw.from_native(source, pass_through=True)
    except nw.exceptions.DuplicateError:
        raise InputError(f"{name} has two columns with one name. Rename one.") from None
    if isinstance(frame, nw.LazyFrame):
        return nw.from_native(collected(frame), eager_only=True)
    if not isinstance(frame, nw.DataFrame):
        raise InputError(f"{name} is a {type(source).__name__}, which is not a known data frame.")
    return frame


def _column(column: nw.Series[Any]) -> pl.Series:
    """A pandas column may mix types, and converting it whole would need pyarrow."""
    kind = column.dtype
    if kind.is_float() or ((kind.is_integer() or kind == nw.Boolean) and not column.null_count()):
        return pl.Series(column.to_numpy())
    empty = column.is_null().to_list()
    if kind == nw.Object and set(map(type, column.drop_nulls().to_list())) == {dict}:
        records = [one if isinstance(one, dict) else {} for one in column.to_list()]
        return record_frame(records, str(column.name)).to_struct()
    values = zip(column.to_list(), empty, strict=True)
    return column_of(None if gone else one for one, gone in values)
