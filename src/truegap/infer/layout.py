"""How a table is laid out: which column does what, and whether it has a column per version."""

from dataclasses import dataclass

import polars as pl

from truegap.errors import Ambiguous, InputError, listing, quoted
from truegap.formats.numbers import to_numbers
from truegap.formats.table import Table
from truegap.spec.names import match_name
from truegap.spec.options.reading import ReadOptions
from truegap.spec.roles import FLAGS, find_roles, key, named_column, settle
from truegap.spec.scale import find_scale, is_expense

# People's labels are never used unless named, and a first column with no name numbers the rows.
_NO_SCORES = ("human", "label", "labels", "human_label", "human_score", "rater", "column 1")


@dataclass(frozen=True)
class Wanted:
    """Names from other options. `versions` may be the columns of a wide table; `columns` have
    another job, so they are not taken for the score."""

    versions: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()


@dataclass(frozen=True)
class Layout:
    """`case` may take several columns. A wide table has `wide` and no score role."""

    case: tuple[str, ...]
    roles: dict[str, str]
    wide: tuple[str, ...] = ()
    # Whether the score's column was chosen by its values, as no name says what it is.
    guessed: bool = False

    def described(self) -> dict[str, str]:
        """The roles that decide the result, for the user to check."""
        taken = {"case": ", ".join(self.case), "versions": ", ".join(self.wide), **self.roles}
        shown = ("case", "version", "versions", "score", "repeat", "judge_run", "cluster")
        return {role: taken[role] for role in shown if taken.get(role)}


def find_layout(table: Table, options: ReadOptions, wanted: Wanted, alone: bool) -> Layout:
    """`alone` says that the table is the only source, and so may hold a column per version."""
    columns = table.frame.columns
    case, roles = _named(table, options)
    versions, others = (
        list(dict.fromkeys(filter(None, (match_name(name, columns) for name in names))))
        for names in (wanted.versions, wanted.columns)
    )
    fitting = {} if table.roles else find_roles(columns, [*case, *roles.values()])
    long = {"version", "score"} & set(roles) or set(fitting.get("version", ())) - set(versions)
    wide = tuple(versions) if alone and not long and len(versions) > 1 else ()
    for role, candidates in fitting.items():
        candidates = [column for column in candidates if column not in wide]
        if role in FLAGS:
            # `--by model` makes that column a slice, unless it is the only one that fits.
            candidates = [column for column in candidates if column not in others] or candidates
        filled = role in roles or (role == "case" and case) or (role == "score" and wide)
        if candidates and not filled and (column := settle(role, candidates, table.name)):
            roles[role] = column
    if "case" in roles:
        case = (roles.pop("case"),)
    if not case and "question" in roles:
        case = (roles["question"],)
    used = {*case, *roles.values(), *others}
    if alone and not wide and "version" not in roles:
        roles |= _holding_versions(table, wanted.versions, used)
    if not case and (prompt := _prompts(table, roles)):
        case, roles["question"] = (prompt,), prompt
    layout, used = Layout(case, roles, wide), {*used, *roles.values()}
    if not wide and "score" not in roles:
        return _unnamed_score(table, layout, used, alone)
    if not wide and roles["score"] in fitting.get("score", ()):
        _refuse_status(table, roles["score"], used)
    return layout


def _holding_versions(table: Table, versions: tuple[str, ...], used: set[str]) -> dict[str, str]:
    """The version's role, if just one column holds both the versions that the user named."""
    if len(versions) < 2:
        return {}
    holding = [
        cells.name
        for cells in table.frame.iter_columns()
        if cells.name not in used
        and cells.dtype == pl.String
        and all((cells.str.strip_chars() == name).any() for name in versions)
    ]
    return {"version": holding[0]} if len(holding) == 1 else {}


def _prompts(table: Table, roles: dict[str, str]) -> str | None:
    """A "prompt" is the question if each answer has its own, and may otherwise be the version."""
    column = match_name("prompt", table.frame.columns)
    if column is None or column in roles.values() or table.frame.is_empty():
        return None
    answer = [roles[role] for role in ("version", "repeat", "judge_run") if role in roles]
    rows = table.frame.select(column, *answer)
    return None if rows[column].null_count() or rows.is_duplicated().any() else column


def _refuse_status(table: Table, column: str, used: set[str]) -> None:
    """Beside another metric, "status" or an unvarying "success" may only say that it ran."""
    if key(column) not in ("status", "success"):
        return
    words = table.frame[column].drop_nulls().unique().cast(pl.String).str.to_lowercase()
    if words.str.starts_with("pass").any() or (key(column) == "success" and len(words) > 1):
        return
    # A perfect run may stand beside a column such as "difficulty", which is no rival.
    most, kinds = (10, 2) if key(column) == "status" else (1, 3)
    rivals = [
        name
        for name, (_, high) in _free_scales(table, used).items()
        if high <= most and table.frame[name].drop_nulls().n_unique() >= kinds
    ]
    settle("score", [column, *rivals], table.name)


def _named(table: Table, options: ReadOptions) -> tuple[tuple[str, ...], dict[str, str]]:
    """The case's columns and the other roles, as far as the format or the user has named them."""
    columns, source, roles = table.frame.columns, table.name, dict(table.roles)
    case: tuple[str, ...] = (roles.pop("case"),) if "case" in roles else ()
    if (typed := options.get("case_column")) is not None:
        parts = [typed] if match_name(typed, columns) else typed.split(",")
        case = tuple(named_column(part, columns, FLAGS["case"], source) for part in parts)
    for role, name in {
        "version": options.get("version_column"),
        "score": options.get("metric"),
    }.items():
        if name is not None:
            column = named_column(name, columns, FLAGS[role], source)
            roles = {
                other: taken for other, taken in roles.items() if taken != column or other in FLAGS
            }
            roles[role] = column
    main = [*case, *(roles[role] for role in FLAGS if role in roles)]
    if len(set(main)) < len(main):
        raise InputError(f"{source}: the case, the version and the score need a column each.")
    return case, roles


def _unnamed_score(table: Table, layout: Layout, used: set[str], alone: bool) -> Layout:
    """With no column called a score: the only one that could be, or a column per version."""
    scales = _free_scales(table, used)
    if len(scales) == 1:
        roles = {**layout.roles, "score": next(iter(scales))}
        return Layout(layout.case, roles, guessed=not table.metrics)
    one_version = "version" not in layout.roles and not table.metrics
    if alone and one_version and len(set(scales.values())) == 1:
        return Layout(layout.case, layout.roles, tuple(scales), guessed=True)
    if not scales:
        raise InputError(
            f"{table.name}: no column holds scores. The columns are "
            f"{listing(table.frame.columns, 20)}. Name the one that does with --metric."
        )
    raise Ambiguous(
        f"{table.name}: more than one column could be the score: {listing(scales, 20)}. "
        f"Name one, as in --metric {quoted(next(iter(scales)))}."
        + " If each is a version, name two with --old and --new."
        * (alone and one_version),
        "metric",
        list(scales),
    )


def _free_scales(table: Table, used: set[str]) -> dict[str, tuple[float, float]]:
    """The columns that have no job yet and could hold scores, each with its range."""
    free = (
        column
        for column in table.metrics or table.frame.columns
        if column not in used and column.lower() not in _NO_SCORES and not is_expense(column)
    )
    return {column: scale for column in free if (scale := _scale(table, column))}


def _scale(table: Table, column: str) -> tuple[float, float] | None:
    """The range of a column's values, if they are scores."""
    try:
        values = to_numbers(table.frame[column], str, decimal_comma=table.decimal_comma)
        return find_scale(values, column, str).bounds if values.count() else None
    except InputError:
        return None
