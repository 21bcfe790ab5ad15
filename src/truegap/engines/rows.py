"""A lazy frame's rows of case, version and score, as a query that has not run."""

from dataclasses import dataclass
from typing import Any

import narwhals as nw

from truegap.engines.columns import (
    MOST_NAMES,
    Field,
    Query,
    as_text,
    distinct,
    extremes,
    opened,
    scores_in,
)
from truegap.errors import Ambiguous, InputError, listing
from truegap.formats.table import Table
from truegap.infer.layout import Layout, Wanted, find_layout
from truegap.infer.long import long_columns
from truegap.infer.outages import OUTAGE
from truegap.infer.related import names_a_group
from truegap.infer.repeats import tells_rows_apart
from truegap.infer.tidy import conditions, metric_name, same_versions
from truegap.infer.told import Told, told_of, without_directions
from truegap.render.blocks import Note
from truegap.spec.metric_names import lower_by_name
from truegap.spec.names import match_name
from truegap.spec.options.option import several
from truegap.spec.options.reading import ReadOptions
from truegap.spec.roles import key, named_column

_KEPT = ("repeat", "judge_run", "turn", "cluster", "question")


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
    metric: str
    told: Told
    # Whether lower is better, if the words in the cells say.
    stated_lower: bool | None
    notes: tuple[Note, ...] = ()


def engine_rows(source: Any, name: str, options: ReadOptions, wanted: Wanted, alone: bool) -> Rows:
    query, fields = opened(source)
    options = without_directions(options, fields)
    if len(named := several(options.get("metric"))) > 1:
        raise InputError(
            f"--metric names {listing(named)}, and an engine reduces one. Name one, or collect the "
            "frame."
        )
    query = _filtered(query, fields, options, name)
    sample = Table(extremes(query, fields), name, "lazy frame")
    if sample.frame.is_empty():
        raise InputError(f"{name} has no rows of results.")
    long, metric = long_columns(sample, ()), None
    if long and (metric := _one_of_long(query, fields, long[0], options)):
        query = query.filter(as_text(fields[long[0]]) == metric)
    layout = find_layout(
        sample, {**options, "metric": long[1]} if long and metric else options, wanted, alone
    )
    notes = _checked(layout, options, name)
    roles, metric = layout.roles, metric or metric_name(layout)
    told = told_of(options, metric, main=True)
    names = {roles[role]: role for role in _KEPT if role in roles}
    for place, typed in enumerate(wanted.columns):
        if typed.lower() != "none":
            names.setdefault(named_column(typed, list(fields), "an option", name), f"extra{place}")
    free = [column for column in fields if column not in (*layout.case, *roles.values())]
    apart = [column for column in free if tells_rows_apart(column) or column in (long or ())]
    kinds = {column: f"kind{at}" for at, column in enumerate(apart)}
    shared = {
        "case": nw.concat_str([as_text(fields[column]) for column in layout.case], separator="/"),
        **{own: as_text(fields[column]) for column, own in (*names.items(), *kinds.items())},
    }
    for column in filter(names_a_group, free):
        if column not in names and fields[column][1] not in (nw.List, nw.Array, nw.Binary):
            # A case with no group stands alone.
            names[column], group = f"group_{key(column)}", as_text(fields[column])
            own = nw.concat_str([nw.lit("case "), shared["case"]])
            shared[names[column]] = nw.when(group.fill_null("") != "").then(group).otherwise(own)
    if (date := roles.get("date")) and not (wanted.dated or fields[date][1].is_numeric()):
        # Rows of one case on different days are different runs.
        kinds[date], shared["day"] = "day", as_text(fields[date]).str.slice(0, 10)
    if layout.wide:
        versions, columns = layout.wide, {column: nw.lit(column) for column in layout.wide}
    elif "version" in roles:
        version, versions, merged = _versions(query, as_text(fields[roles["version"]]), name)
        columns, notes = {roles["score"]: version}, [*notes, *merged]
    else:
        versions, columns = ("",), {roles["score"]: nw.lit("")}
    parts = []
    for column, version in columns.items():
        score, lower = scores_in(query, fields[column], told, name)
        if "error" in roles and not layout.wide:
            errors = as_text(fields[roles["error"]]).str.to_lowercase()
            outage = errors.str.contains(OUTAGE) & (score == 0)
            score = nw.when(~outage.fill_null(False)).then(score)
        parts.append(query.select(**shared, version=version, score=score))
    query = nw.concat(parts)
    return Rows(query, name, layout, versions, names, kinds, metric, told, lower, tuple(notes))


def _filtered(query: Query, fields: dict[str, Field], options: ReadOptions, name: str) -> Query:
    """A row must meet one condition on each column named."""
    wanted: dict[str, list[str]] = {}
    for column, value in conditions(options, list(fields), name):
        wanted.setdefault(column, []).append(value.lower())
    for column, values in wanted.items():
        query = query.filter(as_text(fields[column]).str.to_lowercase().is_in(values))
    return query


def _one_of_long(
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


def _checked(layout: Layout, options: ReadOptions, name: str) -> list[Note]:
    if not layout.case:
        raise InputError(f"{name} has no column of case ids. Name it with case_column=.")
    if key(layout.roles.get("score", "")) == "status" and not options.get("metric"):
        raise InputError(f'{name}: "status" may only say that a case ran. Name the score: metric=.')
    if not layout.others:
        return []
    if not layout.first_decides:
        metrics = [layout.roles["score"], *layout.others]
        raise Ambiguous.among(
            f"An engine reduces one metric, and {name} has more", "metric", metrics
        )
    message = (
        f"An engine reduces one metric, so {listing(layout.others)} in {name} went unchecked. "
        "Collect the frame to check them all."
    )
    return [Note("metrics_left_out", message)]


def _versions(
    query: Query, version: nw.Expr, name: str
) -> tuple[nw.Expr, tuple[str, ...], list[Note]]:
    spellings = distinct(query, version).sort()
    if len(spellings) > MOST_NAMES:
        raise InputError(
            f"{name} has over {MOST_NAMES:,} versions, such as {listing(spellings, 3)}."
        )
    meant, versions, notes = same_versions(spellings, lambda _: name)
    if len(versions) < len(spellings):
        version = version.replace_strict(
            spellings.to_list(), meant.to_list(), default=None, return_dtype=nw.String
        )
    return version, versions, notes
