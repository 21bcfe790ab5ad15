"""A lazy frame's rows of case, version and score, as a query that has not run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import narwhals as nw
import polars as pl

from truegap.core.cells import direction_in_cells, to_numbers
from truegap.core.messages import Ambiguous, InputError, Message, Note, Option, listing
from truegap.core.metric_settings import MetricOverrides, MetricSettings, without_directions
from truegap.core.names import find_roles, is_expense, key, lower_by_name, match_name, named_column
from truegap.core.options import ReadOptions, several
from truegap.formats.frames import MOST_COLLECTED_ROWS, collect_query
from truegap.formats.table import Table
from truegap.infer.categories import names_a_category
from truegap.infer.clusters import may_be_cluster
from truegap.infer.failures import OUTAGE, reports_failures
from truegap.infer.identity import false_repeats_error, tells_rows_apart
from truegap.infer.layout import AnalysisNeeds, Layout, find_layout, find_structures
from truegap.infer.long import long_columns
from truegap.infer.maximums import is_maximum
from truegap.infer.score_columns import may_be_metric
from truegap.infer.structure import MOST_CELLS, Counts, Structure, matched_columns
from truegap.infer.tidy import unify_version_names, where_conditions

Query = nw.LazyFrame[Any]
# A column, and its type.
Field = tuple[nw.Expr, Any]
# The most distinct versions, or spellings of a score, that are fetched to be read here.
MOST_NAMES = 10_000
# A column's role is inferred from this many rows, and this many characters of each.
_SAMPLE, _TEXT = 10_000, 200
_KEPT = ("repeat", "judge_run", "turn", "cluster", "question")
# The roles that give a gate the same outcome in an engine as in a file.
_SAME_IN_AN_ENGINE = ("version", "score", "repeat", "judge_run", "cluster", "date")


class LazyRows(NamedTuple):
    """One lazy frame as a query for its scores, with what was inferred about it.

    Every column of `query` but `score` is text. The mappings give the user's name for some of them.
    """

    query: Query
    name: str
    layout: Layout
    versions: tuple[str, ...]
    # The columns that the result needs: a cluster, and any that the options name.
    groups: dict[str, str]
    # The columns that may turn out to mark clusters.
    candidates: dict[str, str]
    metric: str
    overrides: MetricOverrides
    # Whether lower is better, if the words in the cells say.
    stated_lower: bool | None
    notes: list[Note]


class _Source(NamedTuple):
    """A lazy frame's selected rows. If it has a row for each metric, they are those of one."""

    query: Query
    fields: dict[str, Field]
    sample: Table
    # The columns that now have a single value.
    filtered: list[str]
    # The columns of a metric's name and of its value, and the metric that was selected.
    long: tuple[str, str] | None
    metric: str | None


@dataclass(frozen=True, eq=False)
class _EngineCounts(Counts):
    """The counts of lazy frames."""

    sources: Sequence[_Source]

    @cached_property
    def rows(self) -> int:
        return sum(fetch(source.query.select(nw.len())).item() for source in self.sources)

    def count(self, columns: Sequence[str]) -> int:
        query = self._selected(columns)
        return count_distinct(query, *query.columns)

    def cells(self, column: str) -> pl.Series:
        return fetch(self._selected([column]).head(MOST_CELLS)).to_series().drop_nulls()

    def values(self, column: str) -> pl.Series:
        values = distinct(self._selected([column]), nw.col("column0"))
        return values.drop_nulls().sort().head(MOST_CELLS)

    def _selected(self, columns: Sequence[str]) -> Query:
        def cells(place: int, column: str) -> nw.Expr:
            field = self.sources[place].fields.get(self.names[place].get(column, ""))
            return as_text(field) if field and _is_plain(field) else nw.lit(str(place))

        # A literal alone would give a single row.
        return nw.concat(
            source.query.with_columns(**named).select(*named)
            for place, source in enumerate(self.sources)
            for named in [{f"column{at}": cells(place, name) for at, name in enumerate(columns)}]
        )


def engine_rows(
    sources: Sequence[Any], options: ReadOptions, needs: AnalysisNeeds
) -> list[LazyRows]:
    """The query for each lazy frame's scores."""
    queries = list(map(open_query, sources))
    options = without_directions(options, (name for _, fields in queries for name in fields))
    if len(named := several(options.get("metric"))) > 1:
        raise InputError(
            "{} names {}, and an engine reduces one. Name one, or collect the frame.",
            Option("metric"),
            listing(named),
        )
    opened = [_selected(*each, f"source {at + 1}", options) for at, each in enumerate(queries)]
    samples = [source.sample for source in opened]
    names = [matched_columns(samples[0].frame, sample.frame) for sample in samples]
    structures = find_structures(samples, options, needs, _EngineCounts(names, opened))
    return [_rows(*each, options, needs) for each in zip(opened, structures, strict=True)]


def _selected(query: Query, fields: dict[str, Field], name: str, options: ReadOptions) -> _Source:
    conditions = list(where_conditions(options, list(fields), name))
    filtered = []
    for column in {column for column, _ in conditions}:
        accepted = [value.lower() for each, value in conditions if each == column]
        query = query.filter(as_text(fields[column]).str.to_lowercase().is_in(accepted))
        filtered += [column] if len(accepted) == 1 else []
    sample = Table(_extremes(query, fields), name, "lazy frame")
    if sample.frame.is_empty():
        raise InputError(f"{name} has no rows of results.")
    long, metric = long_columns(sample), None
    if long and (metric := _metric_of_long_table(query, fields, long[0], options)):
        query = query.filter(as_text(fields[long[0]]) == metric)
        filtered.append(long[0])
    return _Source(query, fields, sample, filtered, long, metric)


def _rows(
    source: _Source, structure: Structure, options: ReadOptions, needs: AnalysisNeeds
) -> LazyRows:
    query, fields, sample, filtered, long, metric = source
    name = sample.name
    layout = find_layout(
        sample, {**options, "metric": long[1]} if long and metric else options, needs, structure
    )
    _check_layout(layout, options, name)
    used = [*needs.columns, *filtered]
    notes = _check_unused_columns(fields, layout, used, options, name)
    roles = {role: column for role, column in layout.roles.items() if column in fields}
    metric = metric or layout.metric
    overrides = MetricSettings.parse(options).of(metric, main=True)
    # Any other column is known by its key, which two frames share however they spell its name.
    keys = [key(column) for column in fields]
    internal = {
        column: f"column{keys[:at].count(keys[at])}_{keys[at]}" for at, column in enumerate(fields)
    }
    internal |= {roles[role]: role for role in _KEPT if role in roles}
    typed = (column for column in needs.columns if column.lower() != "none")
    groups = [named_column(column, list(fields), "an option", name) for column in typed]
    groups += [roles["cluster"]] if "cluster" in roles else []
    taken = (*layout.wide, *roles.values())
    free = [column for column in fields if column not in (*layout.case, *taken)]
    apart = [
        column
        for column in free
        if tells_rows_apart(column) or column in (*(long or ()), *structure.settings)
    ]
    candidates = [
        cells.name
        for cells in sample.frame.select(*free, *(layout.case if layout.case[1:] else ()))
        if _is_plain(fields[cells.name]) and cells.name not in groups and may_be_cluster(cells)
    ]
    kept = (*groups, *apart, *candidates, *(roles[role] for role in _KEPT if role in roles))
    shared = {internal[column]: as_text(fields[column]) for column in kept}
    shared["case"] = nw.concat_str([as_text(fields[part]) for part in layout.case], separator="/")
    if (date := roles.get("date")) and not (needs.dated or fields[date][1].is_numeric()):
        # Rows of one case on different days are different runs.
        apart.append(date)
        shared.setdefault(internal[date], as_text(fields[date]).str.slice(0, 10))
    if layout.stacking:
        versions = layout.wide
        columns = {column: nw.lit(version) for version, column in layout.stacking.scores.items()}
    elif "version" in roles:
        version, versions, merged = _versions(query, as_text(fields[roles["version"]]), name)
        columns, notes = {roles["score"]: version}, [*notes, *merged]
    else:
        versions, columns = ("",), {roles["score"]: nw.lit("")}
    parts = []
    for column, version in columns.items():
        score, lower = _score_expression(query, fields[column], overrides, name)
        if "error" in roles and not layout.wide:
            errors = as_text(fields[roles["error"]]).str.to_lowercase()
            outage = errors.str.contains(OUTAGE) & (score == 0)
            score = nw.when(~outage.fill_null(False)).then(score)
        parts.append(query.select(**shared, version=version, score=score))
    query = nw.concat(parts)
    answer = ["version", *(role for role in ("repeat", "judge_run", "turn") if role in roles)]
    for column in apart:
        for case, *kinds in first_conflict(query, answer, internal[column]):
            raise false_repeats_error(case, column, kinds, ",".join(layout.case))
    needed, possible = ({internal[at]: at for at in each} for each in (groups, candidates))
    return LazyRows(
        query, name, layout, versions, needed, possible, metric, overrides, lower, notes
    )


def fetch(query: Query, most: int | None = None) -> pl.DataFrame:
    """Run a query of aggregates. One row past `most` is fetched, to show that there are more."""
    return collect_query(query if most is None else query.head(most + 1))


def distinct(query: Query, column: nw.Expr) -> pl.Series:
    """The column's distinct values as text, up to one more than `MOST_NAMES`."""
    return fetch(query.select(value=column).unique(), MOST_NAMES).to_series().cast(pl.String)


def count_distinct(query: Query, *columns: str) -> int:
    """The number of combinations of values in the `columns`. An empty cell is a value."""
    return int(fetch(query.select(columns).unique().select(nw.len())).item())


def first_conflict(query: Query, keys: list[str], column: str) -> list[tuple[str, ...]]:
    """At most one case whose rows with the same `keys` disagree on `column`, and two values."""
    ends = query.group_by("case", *keys).agg(first=nw.min(column), last=nw.max(column))
    differing = ends.filter(nw.col("first") != nw.col("last")).select("case", "first", "last")
    return fetch(differing.head(1)).rows()


def as_text(field: Field) -> nw.Expr:
    """The field as trimmed text."""
    return field[0].cast(nw.String).str.strip_chars()


def qualifies_scores(source: Any) -> bool:
    """Whether a lazy frame has a column that changes what a score means: a failure or a maximum."""
    fields = open_query(source)[1]
    return any(_qualifies(column, fields) for column in fields)


def _qualifies(column: str, fields: dict[str, Field]) -> bool:
    # The engine reads a column called "error" by itself, and a number of "errors" is a count.
    is_flag = key(column) != "errors" and "error" not in find_roles([column], ())
    return (is_flag and reports_failures(column)) or is_maximum(column, list(fields))


def open_query(source: Any) -> tuple[Query, dict[str, Field]]:
    """The query, and its columns by the user's names."""
    query: Query = nw.from_native(source).lazy()
    schema = query.collect_schema()
    if query.implementation.is_spark_like():
        # Spark takes a dot in a name for a field of a struct.
        query = nw.from_native(source.toDF(*(f"column{at}" for at in range(len(schema)))))
    fields: dict[str, Field] = {}
    for (name, kind), internal in zip(schema.items(), query.collect_schema(), strict=True):
        fields.update(_fields(name, nw.col(internal), kind))
    return query, fields


def _is_plain(field: Field) -> bool:
    return not (field[1].is_nested() or field[1] in (nw.Binary, nw.Object, nw.Duration, nw.Unknown))


def _extremes(query: Query, fields: dict[str, Field]) -> pl.DataFrame:
    """Each column's least and greatest value in the first rows, as text: no row leaves the engine.

    Each value appears twice, so that no column seems to hold ids. A nested column is left empty.
    """
    plain = {
        f"field{at}": column if kind.is_numeric() else as_text((column, kind)).str.slice(0, _TEXT)
        for at, (column, kind) in enumerate(fields.values())
        if _is_plain((column, kind))
    }
    ends = {
        f"{internal}_{end}": getattr(nw.col(internal), end)()
        for internal in plain
        for end in ("min", "max")
    }
    extreme_values = fetch(query.head(_SAMPLE).select(**plain).select(**ends, rows=nw.len()))
    row = extreme_values.cast(pl.String).row(0, named=True)
    cells = {
        name: [row.get(f"field{at}_min"), row.get(f"field{at}_max")] * 2
        for at, name in enumerate(fields)
    }
    frame = pl.DataFrame(cells, dict.fromkeys(fields, pl.String))
    return frame if extreme_values["rows"][0] else frame.clear()


def _score_expression(
    query: Query, field: Field, overrides: MetricOverrides, name: str
) -> tuple[nw.Expr, bool | None]:
    """The scores, and whether their words say that lower is better.

    Words and percentages are read here, by the same rules as in a file, and mapped in the engine.
    """
    column, kind = field
    codes = (
        pl.Series(overrides.unscored, dtype=pl.String).cast(pl.Float64, strict=False).drop_nulls()
    )

    def graded(numbers: nw.Expr) -> nw.Expr:
        numbers = numbers.cast(nw.Float64).fill_nan(None)
        return nw.when(~numbers.is_in(codes.to_list())).then(numbers) if len(codes) else numbers

    if not overrides.words and (kind == nw.Boolean or (kind.is_numeric() and kind != nw.Float32)):
        return graded(column), None
    text = column.cast(nw.String)
    spellings = distinct(query, text).drop_nulls()
    numbers = to_numbers(
        spellings, lambda _: name, unscored=overrides.unscored, words=overrides.words, whole=False
    )
    if not overrides.words and not spellings.cast(pl.Float64, strict=False).null_count():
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
    return scores, direction_in_cells(spellings, overrides.words)


def _metric_of_long_table(
    query: Query, fields: dict[str, Field], kind: str, options: ReadOptions
) -> str | None:
    """In a table with a row for each metric: the one that was named, or else the only one."""
    named = next(iter(several(options.get("metric"))), None)
    if named and match_name(named, fields):
        return None
    kinds: list[str] = distinct(query, as_text(fields[kind])).drop_nulls().to_list()
    if named:
        return match_name(named, kinds)
    return kinds[0] if len(kinds) == 1 and lower_by_name(kinds[0]) is not None else None


def _check_layout(layout: Layout, options: ReadOptions, name: str) -> None:
    if not layout.case:
        raise InputError(
            "{} has no column of case ids. Name it with {}.", name, Option("case_column")
        )
    if key(layout.roles.get("score", "")) == "status" and not options.get("metric"):
        raise InputError(
            '{}: "status" may only say that a case ran. Name the score: {}.', name, Option("metric")
        )
    if layout.others and not layout.first_decides:
        metrics = [layout.roles["score"], *layout.others]
        raise Ambiguous.among(
            f"An engine reduces one metric, and {name} has more", "metric", metrics
        )


def _check_unused_columns(
    fields: dict[str, Field], layout: Layout, named: list[str], options: ReadOptions, name: str
) -> list[Note]:
    """Stop a gate that would not see all that it sees in a file. With no gate, give a note.

    Any column may hold a metric, a category or a sign that two runs cannot be compared, so only
    those that surely do not may be left in the engine.
    """
    used = {*layout.case, *layout.wide, *map(layout.roles.get, _SAME_IN_AN_ENGINE)}
    used |= {match_name(column, fields) for column in named}
    unused = [column for column in fields if column not in used and not is_expense(column)]
    # These would give a file another metric, or change its scores.
    telling = [
        column
        for column in unused
        if _qualifies(column, fields)
        or (
            not options.get("metric")
            and may_be_metric(column)
            and lower_by_name(column) is not None
        )
        or column in (layout.roles.get("answer"), layout.roles.get("reason"))
    ]
    if "gate" not in options:
        message = Message(
            "An engine reduces one column of scores, so {} in {} went unchecked. Collect the frame "
            "to check them all.",
            listing(telling),
            name,
        )
        return [Note("metrics_left_out", message)] if telling else []
    no_categories = str(options.get("by", "")).lower() == "none"
    lost = [
        column
        for column in unused
        if column in telling
        or not (fields[column][1].is_float() or (no_categories and names_a_category(column)))
    ]
    if lost:
        raise InputError(
            "Lazy frames of over {:,} rows stay in their engine, where a gate cannot check {} of "
            "{} as it would in a file. Collect the frame or, to gate without that, select {}.",
            MOST_COLLECTED_ROWS,
            listing(lost),
            name,
            listing((column for column in fields if column in used), 20),
        )
    return []


def _versions(
    query: Query, version: nw.Expr, name: str
) -> tuple[nw.Expr, tuple[str, ...], list[Note]]:
    spellings = distinct(query, version).sort()
    if len(spellings) > MOST_NAMES:
        raise InputError(
            "{} has over {:,} versions, such as {}.", name, MOST_NAMES, listing(spellings, 3)
        )
    canonical, versions, notes = unify_version_names(spellings, lambda _: name)
    if len(versions) < len(spellings):
        version = version.replace_strict(
            spellings.to_list(), canonical.to_list(), default=None, return_dtype=nw.String
        )
    return version, versions, notes


def _fields(name: str, column: nw.Expr, kind: Any) -> Iterator[tuple[str, Field]]:
    """The fields of a struct are dotted columns."""
    if isinstance(kind, nw.Struct):
        for inner, inner_kind in kind.to_schema().items():
            yield from _fields(f"{name}.{inner}", column.struct.field(inner), inner_kind)
    else:
        yield name, (column, kind)
