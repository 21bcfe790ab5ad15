"""From one table of cells to rows of case, version and score."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_
from unicodedata import normalize

import polars as pl

from truegap.errors import InputError, listing, quoted
from truegap.formats.table import Table
from truegap.infer.layout import Layout, Wanted, explain_layout, find_layout
from truegap.infer.long import wide_if_long
from truegap.infer.metrics import cell_values, direction_in_cells
from truegap.infer.outages import without_outages
from truegap.infer.score_columns import shared_name
from truegap.infer.told import told_of
from truegap.infer.versions import has_age
from truegap.render.blocks import Note
from truegap.results.base import Input
from truegap.scores.table import EXPENSES, Origin
from truegap.spec.names import folded
from truegap.spec.options.option import several
from truegap.spec.options.reading import ReadOptions
from truegap.spec.roles import ROLES, named_column
from truegap.units import counted

_SUMMARY = r"(?i)^\s*(grand )?(total|totals|sum|mean|average|avg|overall|pass rate|accuracy):?\s*$"


@dataclass(frozen=True, eq=False)
class Tidy:
    """One source's part of the table of scores."""

    frame: pl.DataFrame
    table: Table
    layout: Layout
    origin: Origin
    # None stands for the one version of a source that names none.
    versions: tuple[str | None, ...]
    names: dict[str, str]
    notes: tuple[Note, ...]

    @property
    def metric(self) -> str:
        return metric_name(self.layout)

    @property
    def metrics(self) -> tuple[str, ...]:
        return (self.metric, *self.layout.others)


def metric_name(layout: Layout) -> str:
    return shared_name(layout.wide) if layout.wide else layout.roles["score"]


def tidy(table: Table, options: ReadOptions, wanted: Wanted, alone: bool) -> Tidy:
    table = filtered(_without_patterns(table), options)
    if table.frame.is_empty():
        raise InputError(f"{table.name} has no rows of results.")
    table = wide_if_long(table, options, wanted, alone)
    layout = find_layout(table, options, wanted, alone)
    explain_layout(layout, table, options)
    name = metric_name(layout)
    told = told_of(options, name, main=layout.first_decides)
    stated = dict.fromkeys(table.higher_is_better, False) | dict.fromkeys(
        table.lower_is_better, True
    )
    cells = table.frame[layout.wide[0] if layout.wide else name]
    if name not in stated and (lower := direction_in_cells(cells, told.words)) is not None:
        stated[name] = lower
    frame, names = _renamed(table.frame, layout)
    frame, notes = _without_summaries(frame, table, layout)
    notes += _guesses(layout)
    rows = frame["_row"]

    def locate(row: int) -> str:
        return f"{table.name}, {table.locate(row)}"

    def where(row: int) -> str:
        return locate(rows[row])

    def scores(column: str) -> pl.Series:
        return cell_values(frame[column], told, where, "score", table.decimal_comma).alias("score")

    if layout.case:
        frame = frame.with_columns(_filled(frame["case"], "case id", where))
    versions: tuple[str | None, ...] = layout.wide or (None,)
    if layout.wide:
        rest = frame.drop(names[column] for column in layout.wide)
        frame = pl.concat(
            rest.with_columns(scores(names.pop(column)), version=pl.lit(column))
            for column in layout.wide
        )
    else:
        frame = frame.with_columns(scores("score"))
        if "error" in frame and table.run is None:
            frame, errors = without_outages(frame, table.name)
            notes += errors
    if "version" in layout.roles:
        column, versions, merged = same_versions(frame["version"], where)
        frame, notes = frame.with_columns(column), [*notes, *merged]
    notes += _numbered_twice(frame, table)
    source = Input(table.name, table.format, len(rows), layout.described(), table.sha256)
    origin = Origin(
        source, locate, table.decimal_comma, stated, table.scales, table.run is not None
    )
    return Tidy(frame, table, layout, origin, versions, names, (*table.notes, *notes))


def conditions(options: ReadOptions, columns: list[str], source: str) -> Iterator[tuple[str, str]]:
    """The column and value of each `--where COLUMN=VALUE`."""
    for condition in several(options.get("where")):
        name, equals, value = condition.partition("=")
        if not equals:
            raise InputError(f"--where is {quoted(condition)}. Give it as COLUMN=VALUE.")
        yield named_column(name, columns, "--where", source), value.strip()


def _without_patterns(table: Table) -> Table:
    """polars takes a column called "*" or "^a.*$" for a pattern, so it goes in brackets."""
    columns = table.frame.columns
    names = {name: f"({name})" for name in columns if name == "*" or name.startswith("^")}
    if not names or table.roles or table.metrics or set(names.values()) & set(columns):
        return table
    frame = pl.DataFrame([cells.alias(names.get(cells.name, cells.name)) for cells in table.frame])
    return replace(table, frame=frame, aliases={**table.aliases, **names})


def filtered(table: Table, options: ReadOptions) -> Table:
    """A row must meet one condition on each column named. A list meets it by holding the value."""
    wanted: dict[str, list[str]] = {}
    for column, value in conditions(options, table.frame.columns, table.name):
        wanted.setdefault(column, []).append(value)
    for column, values in wanted.items():
        cells = table.frame[column].cast(pl.String).str.strip_chars()
        text, matches = cells.str.normalize("NFC").str.to_lowercase(), []
        for value in values:
            typed = normalize("NFC", value).lower()
            listed = text.str.starts_with("[") & text.str.contains(f'"{typed}"', literal=True)
            matches.append((text == typed) | listed)
            if not matches[-1].any():
                raise InputError(
                    f"{table.name}: no row has {column} {quoted(value)}. "
                    f"The values are {listing(cells.drop_nulls().unique(maintain_order=True))}."
                )
        kept = reduce(or_, matches).arg_true()
        table = replace(table, frame=table.frame[kept], locate=_through(table.locate, kept))
    return table


def _through(locate: Callable[[int], str], kept: pl.Series) -> Callable[[int], str]:
    return lambda row: locate(kept[row])


def _renamed(frame: pl.DataFrame, layout: Layout) -> tuple[pl.DataFrame, dict[str, str]]:
    """Each role under its own name, and no other column under a role's name."""
    own = {role: "_content" if role == "content" else role for role in layout.roles}
    names = {column: own[role] for role, column in layout.roles.items()}
    if len(layout.case) == 1:
        names.setdefault(layout.case[0], "case")
    if layout.case:
        parts = [frame[column].cast(pl.String).str.strip_chars() for column in layout.case]
        case = parts[0] if len(parts) == 1 else pl.select(pl.concat_str(parts, separator="/"))[:, 0]
        columns = [case.alias("case")]
    else:
        columns = [pl.int_range(1, frame.height + 1, eager=True).cast(pl.String).alias("case")]
    for role, column in layout.roles.items():
        columns.append(frame[column].alias(own[role]))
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
    message = f"Left out {counted(count, 'row')} of totals at the end of {table.name} ({place})."
    return frame.head(-count), [Note("summary_rows", message)]


def _numbered_twice(frame: pl.DataFrame, table: Table) -> list[Note]:
    """Rows that bear the same number of a repeat may be a file that was appended to itself."""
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


def _guesses(layout: Layout) -> list[Note]:
    if not layout.guessed or all(map(has_age, layout.wide or [""])):
        return []
    taken = (
        f"each of {listing(layout.wide)} was taken for a version"
        if layout.wide
        else f"{quoted(layout.roles['score'])} was taken for it"
    )
    return [Note("score_guessed", f"No column is named as the score, so {taken}. See --metric.")]


def _filled(cells: pl.Series, what: str, where: Callable[[int], str]) -> pl.Series:
    if cells.null_count() or (cells == "").any():
        row = (cells.fill_null("") == "").arg_true()[0]
        raise InputError(f"{where(row)}: the {what} is empty. Fill it in, or remove the row.")
    return cells


def same_versions(
    cells: pl.Series, where: Callable[[int], str]
) -> tuple[pl.Series, tuple[str, ...], list[Note]]:
    """Versions in their order; names that differ only in letter case or spaces are one."""
    cells = cells.cast(pl.String)
    spellings = cells.unique(maintain_order=True).to_list()
    if any(not (name and name.strip()) for name in spellings):
        _filled(cells.str.strip_chars(), "version", where)
    first: dict[str, str] = {}
    meant = [first.setdefault(folded(name), name.strip()) for name in spellings]
    if meant != spellings:
        cells = cells.replace_strict(spellings, meant)
    notes = [
        Note("version_spelling", f"Read the version {quoted(name)} as {quoted(kept)}.")
        for name, kept in zip(spellings, meant, strict=True)
        if name.strip() != kept
    ]
    return cells, tuple(first.values()), notes[:3]
