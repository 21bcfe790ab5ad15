"""A lazy frame's rows of case, version and score, as a query that has not run."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import polars as pl

from truegap.errors import InputError, listing
from truegap.formats.frames.data_frames import collected
from truegap.formats.numbers import to_numbers
from truegap.formats.table import Table
from truegap.infer.layout import Layout, Wanted, find_layout
from truegap.infer.outages import OUTAGE
from truegap.infer.tidy import conditions, same_versions
from truegap.render.blocks import Note
from truegap.scores.cases import tells_rows_apart
from truegap.spec.options.reading import ReadOptions
from truegap.spec.roles import key, named_column

Query = nw.LazyFrame[Any]
# A column, and its type.
Field = tuple[nw.Expr, Any]
# The most distinct versions, or spellings of a score, that are fetched to be read here.
MOST_NAMES = 10_000
_KEPT = ("repeat", "judge_run", "cluster", "question")


@dataclass(frozen=True, eq=False)
class Rows:
    """`query` has text columns but for `score`. `names` maps the user's names to its columns."""

    query: Query
    name: str
    layout: Layout
    versions: tuple[str, ...]
    names: dict[str, str]
    # The same for columns, such as "dataset", within which a case must not recur.
    kinds: dict[str, str]
    notes: tuple[Note, ...] = ()


def fetch(query: Query, most: int | None = None) -> pl.DataFrame:
    """Run a query of aggregates. One row past `most` is fetched, to show that there are more."""
    return collected(query if most is None else query.head(most + 1))


def engine_rows(source: Any, name: str, options: ReadOptions, wanted: Wanted, alone: bool) -> Rows:
    query, fields = _opened(source)
    header = Table(pl.DataFrame(schema=list(fields)), name, "lazy frame")
    layout = find_layout(header, options, wanted, alone)

    def text(column: str) -> nw.Expr:
        return fields[column][0].cast(nw.String).str.strip_chars()

    for column, value in conditions(options, list(fields), name):
        query = query.filter(text(column).str.to_lowercase() == value.lower())
    roles = layout.roles
    names = {roles[role]: role for role in _KEPT if role in roles}
    for place, typed in enumerate(wanted.columns):
        if typed.lower() != "none":
            names.setdefault(named_column(typed, list(fields), "an option", name), f"extra{place}")
    if not layout.case:
        raise InputError(f"{name} has no column of case ids. Name it with case_column=.")
    if key(roles.get("score", "")) == "status" and not options.get("metric"):
        raise InputError(f'{name}: "status" may only say that a case ran. Name the score: metric=.')
    free = [column for column in fields if column not in (*layout.case, *roles.values())]
    kinds = {column: f"kind{at}" for at, column in enumerate(filter(tells_rows_apart, free))}
    case = nw.concat_str([text(column) for column in layout.case], separator="/")
    shared = {
        "case": case,
        **{own: text(column) for column, own in (*names.items(), *kinds.items())},
    }

    def rows(column: str, version: nw.Expr) -> Query:
        score = _score(query, *fields[column], name)
        if "error" in roles and not layout.wide:
            outage = text(roles["error"]).str.to_lowercase().str.contains(OUTAGE) & (score == 0)
            score = nw.when(~outage.fill_null(False)).then(score)
        return query.select(**shared, version=version, score=score)

    if layout.wide:
        parts = [rows(column, nw.lit(column)) for column in layout.wide]
        return Rows(nw.concat(parts), name, layout, layout.wide, names, kinds)
    if "version" not in roles:
        return Rows(rows(roles["score"], nw.lit("")), name, layout, ("",), names, kinds)
    version = text(roles["version"])
    spellings = _distinct(query, version).sort()
    if spellings.is_empty():
        raise InputError(f"{name} has no rows of results.")
    if len(spellings) > MOST_NAMES:
        raise InputError(
            f"{name} has over {MOST_NAMES:,} versions, such as {listing(spellings, 3)}."
        )
    meant, versions, notes = same_versions(spellings, lambda _: name)
    if len(versions) < len(spellings):
        version = version.replace_strict(
            spellings.to_list(), meant.to_list(), default=None, return_dtype=nw.String
        )
    return Rows(rows(roles["score"], version), name, layout, versions, names, kinds, tuple(notes))


def _opened(source: Any) -> tuple[Query, dict[str, Field]]:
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


def _distinct(query: Query, column: nw.Expr) -> pl.Series:
    return fetch(query.select(value=column).unique(), MOST_NAMES).to_series().cast(pl.String)


def _score(query: Query, column: nw.Expr, kind: Any, name: str) -> nw.Expr:
    """Words and percentages are read here, by the same rules as in a file, and mapped there."""
    if kind == nw.Boolean or (kind.is_numeric() and kind != nw.Float32):
        return column.cast(nw.Float64).fill_nan(None)
    text = column.cast(nw.String)
    spellings = _distinct(query, text).drop_nulls()
    numbers = to_numbers(spellings, lambda _: name)
    if not spellings.cast(pl.Float64, strict=False).null_count():
        return text.cast(nw.Float64).fill_nan(None)
    if len(spellings) >= MOST_NAMES:
        raise InputError(
            f"{name}: the scores are text in too many spellings. Cast them to numbers."
        )
    scored = numbers.is_not_null()
    if not scored.any():
        return nw.lit(None, nw.Float64)
    known = spellings.filter(scored).to_list(), numbers.filter(scored).to_list()
    return text.replace_strict(*known, default=None, return_dtype=nw.Float64)
