"""From one table of cells to rows of case, version and score.

A table with a column for each version is stacked.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_
from unicodedata import normalize

import polars as pl

from truegap.core.cells import direction_in_cells
from truegap.core.messages import InputError, Message, Note, Option, UserText, listing
from truegap.core.metric_settings import MetricSettings
from truegap.core.names import (
    ROLES,
    find_roles,
    folded,
    named_column,
)
from truegap.core.options import ReadOptions, several
from truegap.core.run import Input
from truegap.core.scores import EXPENSES, Origin
from truegap.core.spec import Inference
from truegap.core.units import counted
from truegap.formats.table import Table
from truegap.infer.failures import with_failure_marks
from truegap.infer.layout import Layout, explain_layout
from truegap.infer.metrics import score_columns
from truegap.infer.totals import refuse_only_totals
from truegap.infer.versions import is_version_name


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
        return self.layout.metric


def selected_rows(table: Table, options: ReadOptions) -> Table:
    """The rows of a table that are to be read, which must be results for cases."""
    refuse_only_totals(table)
    table = filter_rows(_escape_column_names(table), options)
    if table.frame.is_empty():
        raise InputError(f"{table.name} has no rows of results.")
    return table


def tidy(
    table: Table, layout: Layout, options: ReadOptions, inferences: tuple[Inference, ...] = ()
) -> TidyTable:
    """One table's rows of case, version and score. The `inferences` were made in reshaping it."""
    name, stacking = layout.metric, layout.stacking
    inferences += tuple(explain_layout(layout, table, options))
    overrides = MetricSettings.parse(options).of(name, main=layout.first_decides)
    stated = dict.fromkeys(table.higher_is_better, False) | dict.fromkeys(
        table.lower_is_better, True
    )
    cells = table.frame[next(iter(stacking.scores.values())) if stacking else name]
    if name not in stated and (lower := direction_in_cells(cells, overrides.words)) is not None:
        stated[name] = lower
    frame, names = _rename_to_roles((stacking or table).frame, layout, table.frame.height)
    notes = _guess_notes(layout, options)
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
    stacked = frozenset(names[name] for name in (stacking.siblings if stacking else ()))
    if stacking:
        answers = [
            frame.with_columns(
                *scores(table.frame[column]),
                *(
                    table.frame[columns[version]].alias(names[shared])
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


def _guess_notes(layout: Layout, options: ReadOptions) -> list[Note]:
    """Notes on what only the structure showed, where the result would not show it."""
    notes = []
    if layout.scores.guessed and not all(map(is_version_name, layout.wide or [""])):
        taken = (
            Message("each of {} was taken for a version", listing(layout.wide))
            if layout.wide
            else Message("{} was taken for it", UserText(layout.metric))
        )
        message = Message(
            "No column is named as the score, so {}. See {}.", taken, Option("metric")
        )
        notes.append(Note("score_guessed", message))
    if len(layout.case) > 1 and "turn" not in find_roles(layout.case, ()):
        message = Message(
            "{} comes again under each {}, so those rows were read as different cases. See {}.",
            UserText(layout.case[-1]),
            listing(layout.case[:-1]),
            Option("case_column"),
        )
        notes += [Note("case_columns", message)] * ("," not in (options.get("case_column") or ""))
    return notes


def _refuse_empty(cells: pl.Series, what: str, where: Callable[[int], str]) -> pl.Series:
    if cells.null_count() or (cells == "").any():
        row = (cells.fill_null("") == "").arg_true()[0]
        raise InputError("{}: the {} is empty. Fill it in, or remove the row.", where(row), what)
    return cells
