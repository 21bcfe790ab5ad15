"""Grouping dated answers into days, weeks or months, which become the versions of a history.

A table in memory is regrouped here. A lazy frame is given a column of periods inside its engine,
so that only each period's counts come back.
"""

from collections.abc import Container, Iterable
from dataclasses import replace
from datetime import date, timedelta
from typing import Any

import narwhals as nw
import polars as pl

from truegap.core.messages import InputError, Message, Note, Option, listing
from truegap.core.names import find_roles, named_column
from truegap.core.run import Run
from truegap.core.scores import Scores
from truegap.history.runs import MAX_RUNS, Dates
from truegap.infer.dates import ISO_DAY, parse_dates
from truegap.infer.lazy_rows import MOST_NAMES, Field, Query, as_text, distinct, fetch, opened

PERIOD_COLUMN = "(period)"
_SECONDS_A_DAY = 86_400


def period_of(day: date, every: str) -> str:
    """The name of the "day", "week" or "month" of a `day`: its first day. Weeks begin on Monday.

    >>> period_of(date(2026, 3, 14), "week"), period_of(date(2026, 3, 14), "month")
    ('2026-03-09', '2026-03-01')
    """
    back = {"day": 0, "week": day.weekday(), "month": day.day - 1}[every]
    return str(day - timedelta(days=back))


def split_periods(scores: Scores, dates: Dates, every: str) -> Scores:
    """The `scores` with a version for `every` day, week or month of their `dates`, oldest first."""
    if dates.cells.null_count():
        raise InputError(
            "{}: this answer has no date, and {} groups answers by theirs. Name their column with "
            "{}.",
            scores.where(dates.cells.is_null().arg_true()[0]),
            Option("every"),
            Option("date_column"),
        )
    periods = {text: period_of(moment.day, every) for text, moment in dates.moments.items()}
    frame = scores.frame.with_columns(
        pl.col("version").alias("(version)"), version=dates.cells.replace_strict(periods)
    )
    stopped = [run.version for run in scores.runs if not run.finished]
    unfinished = set(frame["version"].filter(frame["(version)"].is_in(stopped)).unique())
    runs = period_runs(periods.values(), every, unfinished)
    return replace(
        scores,
        frame=frame,
        versions=tuple(run.version for run in runs),
        runs=runs,
        # The user can still name the original column of versions, as a slice for example.
        names={
            name: "(version)" if column == "version" else column
            for name, column in scores.names.items()
        },
        notes=(*scores.notes, *_check_pooled_versions(scores, frame)),
    )


def period_runs(
    periods: Iterable[str], every: str, unfinished: Container[str] = ()
) -> tuple[Run, ...]:
    """A `Run` for each of the distinct `periods`, oldest first. Some may be `unfinished`."""
    names = sorted(set(periods))
    if len(names) < 2:
        raise InputError(f"Every answer is from one {every}, and a history takes two or more.")
    if len(names) > MAX_RUNS:
        raise InputError(
            "There are over {:,} {}s, which is more than history takes. Check the dates, or give "
            "{} a longer period.",
            MAX_RUNS,
            every,
            Option("every"),
        )
    return tuple(Run(name, started=name, finished=name not in unfinished) for name in names)


def cases_recur(scores: Scores) -> bool:
    """Whether most cases were also in the period before, so that the periods can be paired."""
    if scores.keyed == "none" or scores.unpairable or scores.aggregated:
        return False
    index = pl.col("version").replace_strict(scores.versions, range(len(scores.versions)))
    seen = scores.frame.select("version", "case").unique().select("case", period=index)
    again = seen.join(seen.with_columns(pl.col("period") + 1), ["case", "period"], how="semi")
    return 2 * again.height > (seen["period"] > 0).sum()


def with_period_column(
    source: Any, every: str, date_column: str | None, order: str | None, case_column: str | None
) -> Any | None:
    """A lazy frame with `PERIOD_COLUMN` in place of its dates.

    Args:
        source: The lazy frame.
        every: "day", "week" or "month".
        date_column: Its column of dates, if the user named one.
        order: The order of day, month and year, if the user gave it.
        case_column: Its column of ids, if the user named one.

    Returns:
        The new lazy frame, or None if its cases recur and it must be collected to pair them.
    """
    query, fields = opened(source)
    roles = find_roles(list(fields), ())
    if date_column is not None:
        column = named_column(date_column, list(fields), Option("date_column"), "The frame")
    elif len(roles.get("date", ())) == 1:
        column = roles["date"][0]
    else:
        raise InputError("Name the frame's column of times with {}.", Option("date_column"))
    days = _day_texts(query, fields[column])
    spellings = distinct(query, days)
    if spellings.null_count():
        raise InputError(f"The frame has rows with no {column}. Fill them in, or filter them out.")
    if len(spellings) > MOST_NAMES:
        raise InputError(f"The frame's {column} has too many spellings. Cast it to a date.")
    moments = parse_dates(spellings.to_list(), lambda _: "The frame", order)
    periods = days.replace_strict(
        spellings.to_list(),
        [period_of(moment.day, every) for moment in moments],
        default=None,
        return_dtype=nw.String,
    )
    ids = case_column or next(iter(roles.get("case", roles.get("question", []))), "")
    if ids and (ids not in fields or _recur_in_engine(query, as_text(fields[ids]), periods)):
        return None
    kept = {name.replace(".", " "): cells for name, (cells, _) in fields.items() if name != column}
    query = query.select(**kept, **{PERIOD_COLUMN: periods})
    # With no ids, each row is a case of its own, and any order will do to number them.
    return (query if ids else query.with_row_index("case", order_by=PERIOD_COLUMN)).to_native()


def _check_pooled_versions(scores: Scores, frame: pl.DataFrame) -> list[Note]:
    """Versions that took turns are one history, but those that answered the same cases are not."""
    if not any("version" in source.columns for source in scores.inputs) or not scores.versions[1:]:
        return []
    cases = frame.n_unique(["version", "case"])
    if scores.keyed == "id" and frame.n_unique(["version", "case", "(version)"]) > 1.5 * cases:
        raise InputError(
            "{} answered the same cases side by side, so these are several histories. Choose one "
            "with {}.",
            listing(scores.versions, 3),
            Option("where", "COLUMN=VALUE"),
        )
    message = Message(
        "Each period holds all its answers, whichever of {} gave them.", listing(scores.versions, 3)
    )
    return [Note("versions_pooled", message)]


def _day_texts(query: Query, field: Field) -> nw.Expr:
    """Each time as text, cut down to its day so that few spellings come back."""
    column, kind = field
    if kind.is_numeric():
        largest = fetch(query.select(largest=column.max())).item() or 0
        if largest < 10**9:
            return column.floor().cast(nw.Int64).cast(nw.String)
        # A Unix time in seconds has ten digits, and any more are fractions of a second.
        per_second: int = 10 ** (len(str(int(largest))) - 10)
        days = (column / per_second / _SECONDS_A_DAY).floor().cast(nw.Int64)
        return (days * _SECONDS_A_DAY).cast(nw.String)
    text = as_text(field)
    return nw.when(text.str.contains(ISO_DAY)).then(text.str.slice(0, 10)).otherwise(text)


def _recur_in_engine(query: Query, ids: nw.Expr, periods: nw.Expr) -> bool:
    seen = query.select(case=ids, period=periods).unique()
    rows, cases = fetch(seen.select(rows=nw.len(), cases=nw.col("case").n_unique())).row(0)
    return bool(rows > 1.2 * cases)
