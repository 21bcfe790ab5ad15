"""Results that are already in Python: data frames, mappings and sequences."""

import os
from collections.abc import Iterable, Mapping, Set
from typing import Any, TypeGuard

import numpy as np
import polars as pl

from truegap.errors import InputError
from truegap.formats.frames.columns import cells, column_of, plain_columns
from truegap.formats.table import Table


def is_path(source: object) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(source, str | os.PathLike)


def is_lazy(source: object) -> bool:
    """Whether the source is a query that an engine, such as DuckDB or Spark, has yet to run."""
    if not _is_frame(source) or isinstance(source, pl.DataFrame):
        return False
    from truegap.formats.frames.data_frames import is_query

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
        from truegap.formats.frames.data_frames import to_polars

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
