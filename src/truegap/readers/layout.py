"""How a table is laid out: which column does what, and whether it has a column per version."""

from dataclasses import dataclass

from truegap.errors import InputError, listing, quoted
from truegap.readers.options import Ambiguous, ReadOptions, Wanted
from truegap.readers.roles import FLAGS, find_roles, named_column, settle
from truegap.readers.table import Table
from truegap.scores.scale import find_scale
from truegap.scores.table import match_name
from truegap.scores.values import to_numbers

# Columns of these names hold people's labels, which are never used unless named.
_LABELS = ("human", "label", "labels", "human_label", "human_score", "rater")


@dataclass(frozen=True)
class Layout:
    """`case` may take several columns. A wide table has `wide` and no score role."""

    case: tuple[str, ...]
    roles: dict[str, str]
    wide: tuple[str, ...] = ()

    def described(self) -> dict[str, str]:
        """The roles that decide the result, for the user to check."""
        taken = {"case": ", ".join(self.case), "versions": ", ".join(self.wide), **self.roles}
        shown = ("case", "version", "versions", "score", "repeat", "judge_run", "cluster")
        return {role: taken[role] for role in shown if taken.get(role)}


def find_layout(table: Table, options: ReadOptions, wanted: Wanted, alone: bool) -> Layout:
    """`alone` says that the table is the only source, and so may hold a column per version."""
    columns, source = table.frame.columns, table.name
    roles = dict(table.roles)
    for role, name in (
        ("version", options.get("version_column")),
        ("score", options.get("metric")),
    ):
        if name is not None:
            roles = {other: column for other, column in roles.items() if column != name}
            roles[role] = named_column(name, columns, FLAGS[role], source)
    case = (roles.pop("case"),) if "case" in roles else ()
    if (name := options.get("case_column")) is not None:
        parts = [name] if match_name(name, columns) else name.split(",")
        case = tuple(named_column(part, columns, FLAGS["case"], source) for part in parts)
    if len({*case, *roles.values()}) < len(case) + len(roles) and not table.roles:
        raise InputError(f"{source}: the case, the version and the score need a column each.")

    named = [found for name in wanted.versions if (found := match_name(name, columns))]
    others = [found for name in wanted.columns if (found := match_name(name, columns))]
    wide = tuple(dict.fromkeys(named)) if alone and not {"version", "score"} & set(roles) else ()
    found = {} if table.roles else find_roles(columns, [*case, *roles.values()])
    if "version" in found and not set(found["version"]) <= set(wide):
        wide = ()
    for role, candidates in found.items():
        candidates = [column for column in candidates if column not in wide]
        if role in FLAGS:
            # `--by model` makes that column a slice, unless it is the only one that fits.
            spare = [column for column in candidates if column not in others]
            candidates = spare or (candidates if role != "score" else [])
        filled = role in roles or (role == "case" and case) or (role == "score" and len(wide) > 1)
        if candidates and not filled and (column := settle(role, candidates, source)):
            roles[role] = column
    case = case or tuple(roles.pop(role) for role in ("case",) if role in roles)
    if not case and "question" in roles:
        case = (roles["question"],)
    if len(wide) > 1 or "score" in roles:
        return Layout(case, roles, wide if "score" not in roles else ())
    used = {*case, *roles.values(), *others}
    return _unnamed_score(table, Layout(case, roles), used, alone)


def _unnamed_score(table: Table, layout: Layout, used: set[str], alone: bool) -> Layout:
    """With no column called a score: the only one that could be, or a column per version."""
    free = [
        column
        for column in table.metrics or table.frame.columns
        if column not in used and column.lower() not in _LABELS
    ]
    scales = {column: scale for column in free if (scale := _scale(table, column))}
    if len(scales) == 1:
        return Layout(layout.case, {**layout.roles, "score": next(iter(scales))})
    one_version = "version" not in layout.roles and not table.metrics
    if alone and one_version and len(set(scales.values())) == 1:
        return Layout(layout.case, layout.roles, tuple(scales))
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


def _scale(table: Table, column: str) -> tuple[float, float] | None:
    """The range of a column's values, if they are scores."""
    try:
        values = to_numbers(table.frame[column], str, decimal_comma=table.decimal_comma)
        return find_scale(values, column, str).bounds if values.count() else None
    except InputError:
        return None
