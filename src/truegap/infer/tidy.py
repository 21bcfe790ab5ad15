"""From one table of cells to rows of case, version and score.

The table may be long, with a row for each metric of each answer, or wide, with a column for each
version.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_
from unicodedata import normalize

import polars as pl

from truegap.core.messages import InputError, Message, Note, Option, UserText, listing
from truegap.core.metric_settings import MetricSettings
from truegap.core.names import (
    ROLES,
    find_roles,
    folded,
    is_bookkeeping,
    is_expense,
    is_label,
    key,
    lower_by_name,
    match_name,
    named_column,
    rater_column,
)
from truegap.core.options import ReadOptions, several
from truegap.core.run import Input
from truegap.core.scores import EXPENSES, Origin
from truegap.core.spec import Inference
from truegap.core.units import counted
from truegap.formats.table import Table
from truegap.infer.failures import has_failure_reports, with_failure_marks
from truegap.infer.identity import tells_rows_apart
from truegap.infer.layout import AnalysisNeeds, Layout, explain_layout, find_layout
from truegap.infer.maximums import is_maximum
from truegap.infer.metrics import direction_in_cells, score_columns
from truegap.infer.score_columns import shared_name
from truegap.infer.versions import is_version_name
from truegap.infer.wide import find_stacking

_METRIC_COLUMN = re.compile(
    r"(metric|scorer|evaluator|measure|score|feedback)(name|key|type)?|variable"
)
_POSSIBLE_METRIC_COLUMN = re.compile(
    r"name|key|criteri(on|a)|dimension|aspect|check|rubric|eval(name)?"
)
_VALUE_COLUMN = re.compile(r"metric(value|score)|val")
_MAX_METRICS = 200
_SUMMARY = r"(?i)^\s*(grand )?(total|totals|sum|mean|average|avg|overall|pass rate|accuracy):?\s*$"


@dataclass(frozen=True, eq=False)
class TidyTable:
    """One source as rows of case, version and score.

    `frame` names each column for its role, and `names` maps the source's column names to those.
    """

    frame: pl.DataFrame
    table: Table
    layout: Layout
    origin: Origin
    # None stands for the one version of a source that names none.
    versions: tuple[str | None, ...]
    names: dict[str, str]
    notes: tuple[Note, ...]
    inferences: tuple[Inference, ...]

    @property
    def metric(self) -> str:
        return metric_name(self.layout)

    @property
    def metrics(self) -> tuple[str, ...]:
        return (self.metric, *self.layout.others)


def metric_name(layout: Layout) -> str:
    """The name of a layout's first metric."""
    return layout.measure or shared_name(layout.wide) if layout.wide else layout.roles["score"]


def tidy(table: Table, options: ReadOptions, needs: AnalysisNeeds, alone: bool) -> TidyTable:
    """One table's rows of case, version and score. `alone` says that it is the only source."""
    table = filter_rows(_escape_column_names(table), options)
    if table.frame.is_empty():
        raise InputError(f"{table.name} has no rows of results.")
    table, inferences = _wide_if_long(table, options, needs, alone)
    stacking = find_stacking(table, options, needs, alone)
    layout = stacking.layout
    inferences += tuple(explain_layout(layout, table, options))
    name = metric_name(layout)
    overrides = MetricSettings.parse(options).of(name, main=layout.first_decides)
    stated = dict.fromkeys(table.higher_is_better, False) | dict.fromkeys(
        table.lower_is_better, True
    )
    cells = table.frame[next(iter(stacking.scores.values()), name)]
    if name not in stated and (lower := direction_in_cells(cells, overrides.words)) is not None:
        stated[name] = lower
    frame, names = _rename_to_roles(stacking.frame, layout, table.frame.height)
    frame, notes = _without_summaries(frame, table, layout)
    notes += _guessed_score_notes(layout)
    rows = frame["_row"]

    def locate(row: int) -> str:
        return Message("{}, {}", table.name, table.locate(row))

    def where(row: int) -> str:
        return locate(rows[row])

    def scores(cells: pl.Series) -> list[pl.Series]:
        return score_columns(cells, overrides, where, table.decimal_comma)

    if layout.case:
        frame = frame.with_columns(_refuse_empty(frame["case"], "case id", where))
    versions: tuple[str | None, ...] = layout.wide or (None,)
    stacked = frozenset(names[name] for name in stacking.siblings)
    if layout.wide:
        source = table.frame.head(frame.height)
        answers = [
            frame.with_columns(
                *scores(source[column]),
                *(
                    source[columns[version]].alias(names[shared])
                    for shared, columns in stacking.siblings.items()
                    if version in columns
                ),
                version=pl.lit(version),
            )
            for version, column in stacking.scores.items()
        ]
        # A failure that is not one version's own cannot say whose score is a placeholder.
        own = {shared: names[shared] for shared in stacking.siblings}
        frame = with_failure_marks(pl.concat(answers, how="diagonal_relaxed"), own, is_log=False)
    else:
        frame = frame.with_columns(scores(frame["score"]))
        frame = with_failure_marks(frame, names, is_log=table.run is not None)
    if "version" in layout.roles:
        column, versions, merged = unify_version_names(frame["version"], where)
        frame, notes = frame.with_columns(column), [*notes, *merged]
    notes += _duplicate_repeat_notes(frame, table)
    read = Input(table.name, table.format, len(rows), layout.described(), table.sha256)
    origin = Origin(
        read, locate, table.decimal_comma, stated, table.scales, table.run is not None, stacked
    )
    return TidyTable(
        frame, table, layout, origin, versions, names, (*table.notes, *notes), inferences
    )


def where_conditions(
    options: ReadOptions, columns: list[str], source: str
) -> Iterator[tuple[str, str]]:
    """The column and value of each `--where COLUMN=VALUE`."""
    for condition in several(options.get("where")):
        name, equals, value = condition.partition("=")
        if not equals:
            raise InputError(
                "{} is {}. Give it as COLUMN=VALUE.", Option("where"), UserText(condition)
            )
        yield named_column(name, columns, Option("where"), source), value.strip()


def filter_rows(table: Table, options: ReadOptions) -> Table:
    """Keep the rows that match `--where`: at least one of the values for each column named.

    A cell that holds a list matches if it contains the value.
    """
    accepted: dict[str, list[str]] = {}
    for column, value in where_conditions(options, table.frame.columns, table.name):
        accepted.setdefault(column, []).append(value)
    for column, values in accepted.items():
        cells = table.frame[column].cast(pl.String).str.strip_chars()
        text, matches = cells.str.normalize("NFC").str.to_lowercase(), []
        for value in values:
            typed = normalize("NFC", value).lower()
            listed = text.str.starts_with("[") & text.str.contains(f'"{typed}"', literal=True)
            matches.append((text == typed) | listed)
            if not matches[-1].any():
                raise InputError(
                    "{}: no row has {} {}. The values are {}.",
                    table.name,
                    column,
                    UserText(value),
                    listing(cells.drop_nulls().unique(maintain_order=True)),
                )
        kept = reduce(or_, matches).arg_true()
        table = replace(table, frame=table.frame[kept], locate=_through(table.locate, kept))
    return table


def unify_version_names(
    cells: pl.Series, where: Callable[[int], str]
) -> tuple[pl.Series, tuple[str, ...], list[Note]]:
    """Merge version names that differ only in letter case or outer spaces.

    Returns the cells with one spelling each, the versions in order of appearance, and notes.
    """
    cells = cells.cast(pl.String)
    spellings = cells.unique(maintain_order=True).to_list()
    if any(not (name and name.strip()) for name in spellings):
        _refuse_empty(cells.str.strip_chars(), "version", where)
    first: dict[str, str] = {}
    canonical = [first.setdefault(folded(name), name.strip()) for name in spellings]
    if canonical != spellings:
        cells = cells.replace_strict(spellings, canonical)
    notes = [
        Note(
            "version_spelling",
            Message("Read the version {} as {}.", UserText(name), UserText(kept)),
        )
        for name, kept in zip(spellings, canonical, strict=True)
        if name.strip() != kept
    ]
    return cells, tuple(first.values()), notes[:3]


def _wide_if_long(
    table: Table, options: ReadOptions, needs: AnalysisNeeds, alone: bool
) -> tuple[Table, tuple[Inference, ...]]:
    """The table with a column for each metric if it has a row for each, and the inference made."""
    named = [options.get("version_column") or "", *(options.get("case_column") or "").split(",")]
    taken = [match_name(name, table.frame.columns) or "" for name in named]
    if (columns := long_columns(table, taken)) is None:
        return table, ()
    name_column, value = columns
    if any(match_name(name, table.frame.columns) for name in several(options.get("metric"))[:1]):
        return table, ()
    rest = replace(table, frame=table.frame.drop(name_column))
    layout = find_layout(rest, {**options, "metric": value}, needs, alone)
    if not layout.case:
        return table, ()
    roles = ("version", "repeat", "judge_run", "turn")
    answer = [*layout.case, *(layout.roles[role] for role in roles if role in layout.roles)]
    answer += [
        name for name in rest.frame.columns if tells_rows_apart(name) or rater_column([name])
    ]
    if (wide := _pivot_metrics(table, name_column, value, list(dict.fromkeys(answer)))) is table:
        return table, ()
    reason = Message(
        "each row's {} says what its {} measures", UserText(name_column), UserText(value)
    )
    subject = Message("The column {}", UserText(name_column))
    return wide, (Inference(subject, "the names of metrics", reason),)


def long_columns(table: Table, taken: Sequence[str]) -> tuple[str, str] | None:
    """The column that may name each row's metric, and the one that holds its value."""
    frame = table.frame
    if table.roles or table.metrics or frame.is_empty():
        return None
    values = find_roles(frame.columns, ()).get("score", [])
    values = [
        name for name in frame.columns if key(name) == "value" or _VALUE_COLUMN.fullmatch(key(name))
    ] or values
    if len(values) != 1:
        return None
    free = [
        cells
        for cells in frame.head(_MAX_METRICS)
        if cells.name not in (*taken, *values) and cells.dtype == pl.String
    ]
    for names in (_METRIC_COLUMN, _POSSIBLE_METRIC_COLUMN):
        for cells in free:
            if names.fullmatch(key(cells.name)):
                return cells.name, values[0]
    for cells in free:
        if not find_roles([cells.name], ()):
            kinds = cells.drop_nulls().unique()
            short = 1 < len(kinds) <= 30 and not (kinds.str.len_chars() > 40).any()
            if short and 2 * sum(lower_by_name(kind) is not None for kind in kinds) > len(kinds):
                return cells.name, values[0]
    return None


def _escape_column_names(table: Table) -> Table:
    """Put brackets round column names such as "*" or "^a.*$", which polars takes for patterns."""
    columns = table.frame.columns
    names = {name: f"({name})" for name in columns if name == "*" or name.startswith("^")}
    if not names or table.roles or table.metrics or set(names.values()) & set(columns):
        return table
    frame = pl.DataFrame([cells.alias(names.get(cells.name, cells.name)) for cells in table.frame])
    return replace(table, frame=frame, aliases={**table.aliases, **names})


def _through(locate: Callable[[int], str], kept: pl.Series) -> Callable[[int], str]:
    return lambda row: locate(kept[row])


def _rename_to_roles(
    frame: pl.DataFrame, layout: Layout, height: int
) -> tuple[pl.DataFrame, dict[str, str]]:
    """Name each column for its role, and put brackets round any other that has a reserved name."""
    role_columns = {role: "_content" if role == "content" else role for role in layout.roles}
    names = {column: role_columns[role] for role, column in layout.roles.items()}
    if len(layout.case) == 1:
        names.setdefault(layout.case[0], "case")
    if layout.case:
        parts = [frame[column].cast(pl.String).str.strip_chars() for column in layout.case]
        case = parts[0] if len(parts) == 1 else pl.select(pl.concat_str(parts, separator="/"))[:, 0]
        columns = [case.alias("case")]
    else:
        columns = [pl.int_range(1, height + 1, eager=True).cast(pl.String).alias("case")]
    for role, column in layout.roles.items():
        columns.append(frame[column].alias(role_columns[role]))
    for column in frame.columns:
        if column not in names:
            reserved = column in ROLES or column.startswith(("_", "^", "*"))
            names[column] = f"({column})" if reserved else column
            columns.append(frame[column].alias(names[column]))
    return pl.DataFrame(columns).with_row_index("_row"), names


def _without_summaries(
    frame: pl.DataFrame, table: Table, layout: Layout
) -> tuple[pl.DataFrame, list[Note]]:
    """A spreadsheet's last rows may be totals, which are not cases."""
    if table.roles or table.format in ("Python", "data frame"):
        return frame, []
    tail = table.frame.tail(5)
    labels = {tail.columns[0], *layout.case[:1]}
    marked = [tail[name].cast(pl.String).str.contains(_SUMMARY).fill_null(False) for name in labels]
    flags = (marked[0] | marked[-1]).to_list()
    count = [*reversed(flags), False].index(False)
    if not count or count == frame.height:
        return frame, []
    place = table.locate(frame.height - count)
    message = Message(
        "Left out {} of totals at the end of {} ({}).", counted(count, "row"), table.name, place
    )
    return frame.head(-count), [Note("summary_rows", message)]


def _duplicate_repeat_notes(frame: pl.DataFrame, table: Table) -> list[Note]:
    """A note if rows share a repeat number, as when a file was appended to itself."""
    if table.run or not {"repeat", "judge_run"} & set(frame.columns):
        return []
    names = [name for name in frame.columns if name not in ("_row", "score", *EXPENSES)]
    if not (count := frame.height - frame.n_unique(names)):
        return []
    message = (
        f"In {table.name}, {counted(count, 'row has', 'rows have')} the case, version and number "
        "of an earlier row. All were averaged: remove any that are copies."
    )
    return [Note("numbered_twice", message)]


def _guessed_score_notes(layout: Layout) -> list[Note]:
    if not layout.guessed or all(map(is_version_name, layout.wide or [""])):
        return []
    taken = (
        Message("each of {} was taken for a version", listing(layout.wide))
        if layout.wide
        else Message("{} was taken for it", UserText(layout.roles["score"]))
    )
    message = Message("No column is named as the score, so {}. See {}.", taken, Option("metric"))
    return [Note("score_guessed", message)]


def _refuse_empty(cells: pl.Series, what: str, where: Callable[[int], str]) -> pl.Series:
    if cells.null_count() or (cells == "").any():
        row = (cells.fill_null("") == "").arg_true()[0]
        raise InputError("{}: the {} is empty. Fill it in, or remove the row.", where(row), what)
    return cells


def _pivot_metrics(table: Table, name_column: str, value: str, answer: Sequence[str]) -> Table:
    """Turn a row per metric into a column per metric. The `answer` columns identify an answer.

    If no answer has two metrics, `name_column` is really a slice, and the table is returned as it
    is.
    """
    frame = table.frame.with_columns(pl.col(name_column).str.strip_chars())
    names = frame[name_column].unique(maintain_order=True).to_list()
    surely_metrics = bool(_METRIC_COLUMN.fullmatch(key(name_column)))
    if len(names) == 1:
        named = surely_metrics or _POSSIBLE_METRIC_COLUMN.fullmatch(key(name_column))
        if not named or not names[0] or (key(value) == "score" and not lower_by_name(names[0])):
            return table
    elif frame.n_unique([*answer, name_column]) == frame.n_unique(answer):
        opposed = {lower_by_name(name or "") for name in names} >= {True, False}
        if not (surely_metrics and opposed):
            return table
    if not all(names):
        row = (frame[name_column].fill_null("") == "").arg_true()[0]
        raise InputError(
            "{}, {}: the {} is empty. Fill it in.", table.name, table.locate(row), name_column
        )
    if len(names) > _MAX_METRICS:
        raise InputError(
            "{}: an id has rows for several values of {}, and there are over {}, such as {}. If "
            "they are cases, add {} to {}.",
            table.name,
            UserText(name_column),
            _MAX_METRICS,
            listing(names, 3),
            name_column,
            Option("case_column"),
        )
    keys = [*answer, "_copy"]
    frame = frame.with_row_index("_place").with_columns(
        _copy=pl.int_range(pl.len()).over(*answer, name_column)
    )
    frame = frame.with_columns(_first=pl.col("_place").min().over(keys))
    firsts = frame.filter(pl.col("_place") == pl.col("_first"))
    # Each metric has a maximum and a failed grading of its own.
    others = [name for name in table.frame.columns if name not in (*answer, name_column, value)]
    limits = [name for name in others if is_maximum(name, ["score"])]
    own = [*limits, *(name for name in others if has_failure_reports(frame[name]))]
    places, columns = firsts["_place"], []
    for part in frame.select(name_column, value, "_first", *own).partition_by(name_column):
        metric = part[name_column][0]
        rows = places.to_frame("_first").join(part, on="_first", how="left", maintain_order="left")
        columns += [rows[value].alias(metric), *(rows[n].alias(f"{metric}.{n}") for n in own)]
    rest = firsts.drop(name_column, value, "_place", "_copy", "_first", *limits)
    rest = rest.rename({name: f"other.{name}" for name in names if name in rest})
    metrics = [
        name for name in names if not (is_expense(name) or is_bookkeeping(name) or is_label(name))
    ]
    return replace(
        table,
        frame=rest.hstack(columns),
        locate=lambda row: table.locate(places[row]),
        metrics=tuple(metrics or names),
    )
