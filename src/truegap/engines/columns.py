"""A lazy frame's columns: their names, a first look at their values, and the scores in one."""

from collections.abc import Iterator
from typing import Any

import narwhals as nw
import polars as pl

from truegap.errors import InputError
from truegap.formats.frames.data_frames import collected
from truegap.infer.metrics import cell_values, direction_in_cells
from truegap.infer.told import Told

Query = nw.LazyFrame[Any]
# A column, and its type.
Field = tuple[nw.Expr, Any]
# The most distinct versions, or spellings of a score, that are fetched to be read here.
MOST_NAMES = 10_000
# What a column is for shows in this many rows, and characters of each.
_SAMPLE, _TEXT = 10_000, 200


def fetch(query: Query, most: int | None = None) -> pl.DataFrame:
    """Run a query of aggregates. One row past `most` is fetched, to show that there are more."""
    return collected(query if most is None else query.head(most + 1))


def distinct(query: Query, column: nw.Expr) -> pl.Series:
    return fetch(query.select(value=column).unique(), MOST_NAMES).to_series().cast(pl.String)


def as_text(field: Field) -> nw.Expr:
    return field[0].cast(nw.String).str.strip_chars()


def opened(source: Any) -> tuple[Query, dict[str, Field]]:
    """The query, and its columns by the user's names."""
    query: Query = nw.from_native(source).lazy()
    schema = query.collect_schema()
    if query.implementation.is_spark_like():
        # Spark takes a dot in a name for a field of a struct.
        query = nw.from_native(source.toDF(*(f"column{at}" for at in range(len(schema)))))
    fields: dict[str, Field] = {}
    for (name, kind), own in zip(schema.items(), query.collect_schema(), strict=True):
        fields.update(_fields(name, nw.col(own), kind))
    return query, fields


def _fields(name: str, column: nw.Expr, kind: Any) -> Iterator[tuple[str, Field]]:
    """The fields of a struct are dotted columns."""
    if isinstance(kind, nw.Struct):
        for inner, inner_kind in kind.to_schema().items():
            yield from _fields(f"{name}.{inner}", column.struct.field(inner), inner_kind)
    else:
        yield name, (column, kind)


def extremes(query: Query, fields: dict[str, Field]) -> pl.DataFrame:
    """Each column's least and greatest value in the first rows, as text: no row leaves the engine.

    Each stands twice, so that no column seems to hold ids. A list or the like is left empty.
    """
    plain = {
        f"field{at}": column if kind.is_numeric() else as_text((column, kind)).str.slice(0, _TEXT)
        for at, (column, kind) in enumerate(fields.values())
        if not (kind.is_nested() or kind in (nw.Binary, nw.Object, nw.Duration, nw.Unknown))
    }
    ends = {f"{own}_{end}": getattr(nw.col(own), end)() for own in plain for end in ("min", "max")}
    found = fetch(query.head(_SAMPLE).select(**plain).select(**ends, rows=nw.len()))
    row = found.cast(pl.String).row(0, named=True)
    cells = {
        name: [row.get(f"field{at}_min"), row.get(f"field{at}_max")] * 2
        for at, name in enumerate(fields)
    }
    frame = pl.DataFrame(cells, dict.fromkeys(fields, pl.String))
    return frame if found["rows"][0] else frame.clear()


def scores_in(query: Query, field: Field, told: Told, name: str) -> tuple[nw.Expr, bool | None]:
    """The scores, and whether their words say that lower is better.

    Words and percentages are read here, by the same rules as in a file, and mapped in the engine.
    """
    column, kind = field
    codes = pl.Series(told.unscored, dtype=pl.String).cast(pl.Float64, strict=False).drop_nulls()

    def graded(numbers: nw.Expr) -> nw.Expr:
        numbers = numbers.cast(nw.Float64).fill_nan(None)
        return nw.when(~numbers.is_in(codes.to_list())).then(numbers) if len(codes) else numbers

    if not told.words and (kind == nw.Boolean or (kind.is_numeric() and kind != nw.Float32)):
        return graded(column), None
    text = column.cast(nw.String)
    spellings = distinct(query, text).drop_nulls()
    numbers = cell_values(spellings, told, lambda _: name, "score", False)
    if not told.words and not spellings.cast(pl.Float64, strict=False).null_count():
        return graded(text), None
    if len(spellings) >= MOST_NAMES:
        raise InputError(
            f"{name}: the scores are text in too many spellings. Cast them to numbers."
        )
    scored = numbers.is_not_null()
    if not scored.any():
        return nw.lit(None, nw.Float64), None
    known = spellings.filter(scored).to_list(), numbers.filter(scored).to_list()
    scores = text.replace_strict(*known, default=None, return_dtype=nw.Float64)
    return scores, direction_in_cells(spellings, told.words)
