"""Results that are already in Python: data frames, mappings and sequences."""

import os
from collections.abc import Iterable, Mapping, Set
from typing import Any, TypeGuard

import narwhals as nw
import numpy as np
import polars as pl
from narwhals.dependencies import is_pandas_like_dataframe

from truegap.core.messages import InputError
from truegap.formats import limits
from truegap.formats.records import record_frame, text
from truegap.formats.table import Table

# MERGED: Typed columns and Python values, as columns of numbers or text.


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


# MERGED: Results that are already in Python: data frames, mappings and sequences.


def is_path(source: object) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(source, str | os.PathLike)


def is_lazy(source: object) -> bool:
    """Whether the source is a query that an engine, such as DuckDB or Spark, has yet to run."""
    if not _is_frame(source) or isinstance(source, pl.DataFrame):
        return False

    return is_query(source)


def collected(sources: Iterable[object]) -> list[object]:
    """The sources, with each lazy frame run and brought into memory."""
    return [object_table(one, "the frame").frame if is_lazy(one) else one for one in sources]


def _is_frame(source: object) -> bool:
    # Asking a lazy frame itself for its columns would start to run it.
    return hasattr(type(source), "columns")


def object_table(source: Any, name: str) -> Table:
    if isinstance(source, pl.DataFrame):
        return Table(plain_columns(source), name, "data frame")
    if _is_frame(source):
        return Table(to_polars(source, name), name, "data frame")
    # A pandas Series has `items` too: its index holds the case ids.
    if hasattr(source, "items"):
        entries = list(source.items())
        return _mapping([str(key) for key, _ in entries], [value for _, value in entries], name)
    if isinstance(source, Set | bytes) or not isinstance(source, Iterable):
        raise InputError(
            f"{name} is a {type(source).__name__}. Give a path, a data frame, a mapping from case "
            "to score, or a sequence of scores in case order."
        )
    values = source.tolist() if isinstance(source, np.ndarray) else list(source)
    if values and all(isinstance(value, Mapping) for value in values):
        from truegap.formats.records import record_frame

        return Table(record_frame(values, name), name, "Python")
    return _scores([str(place + 1) for place in range(len(values))], values, name, keyed="position")


def _mapping(keys: list[str], values: list[Any], name: str) -> Table:
    if len(set(keys)) < len(keys):
        raise InputError(f'{name} has two ids that read the same, such as 1 and "1". Rename one.')
    if {"case", "score"} <= set(keys) and all(_is_sequence(value) for value in values):
        if len({len(value) for value in values}) > 1:
            raise InputError(f"The columns of {name} differ in length.")
        columns = dict(zip(keys, map(column_of, values), strict=True))
        return Table(pl.DataFrame(columns), name, "Python")
    return _scores(keys, values, name, keyed="id")


def _scores(ids: list[str], values: list[Any], name: str, keyed: Any) -> Table:
    """A case's value is its score, or a sequence of the scores of its repeats."""
    columns: dict[str, Any] = {"case": ids, "score": values}
    if any(issubclass(kind, list | tuple | np.ndarray) for kind in set(map(type, values))):
        runs = [(list(value) or [None]) if _is_sequence(value) else [value] for value in values]
        columns = {
            "case": [case for case, run in zip(ids, runs, strict=True) for _ in run],
            "score": [score for run in runs for score in run],
            "repeat": [place for run in runs for place in range(len(run))],
        }
    frame = pl.DataFrame({role: cells(column) for role, column in columns.items()})
    roles = {role: role for role in columns}
    return Table(
        frame, name, "Python", lambda row: f"case {frame['case'][row]}", None, roles, keyed=keyed
    )


def _is_sequence(value: object) -> bool:
    return isinstance(value, list | tuple | np.ndarray)


# MERGED: Data frames of other libraries.


def is_query(source: Any) -> bool:
    return not is_pandas_like_dataframe(source) and isinstance(
        nw.from_native(source, pass_through=True), nw.LazyFrame
    )


def collected_data_frames(query: nw.LazyFrame[Any]) -> pl.DataFrame:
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
        return nw.from_native(collected_data_frames(frame), eager_only=True)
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


# MERGED: Parquet.


def parquet_table(data: bytes, name: str, stem: str) -> Table:
    try:
        table = pl.scan_parquet(data)
        # Parquet can pack a billion equal cells into a few bytes.
        cells = table.select(pl.len()).collect().item() * len(table.collect_schema())
        if cells > limits.PARQUET_CELLS:
            raise InputError(
                f"{name} is past the limit of {limits.PARQUET_CELLS:,} cells. In Python, give it "
                "as a lazy frame, such as polars.scan_parquet(path)."
            )
        frame = table.collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(f"{name} is a damaged Parquet file ({error}). Write it again.") from None
    return Table(plain_columns(frame), name, "Parquet", version=stem)
