"""A lazy frame's answers, each with the period that it falls in, worked out in the engine."""

from collections.abc import Callable
from datetime import date
from typing import Any

import narwhals as nw

from truegap.engines.columns import MOST_NAMES, Field, Query, as_text, distinct, fetch, opened
from truegap.errors import InputError
from truegap.infer.dates import ISO_DAY, parse_dates
from truegap.spec.options.history import HistoryOptions
from truegap.spec.roles import find_roles, named_column

PERIOD = "(period)"
_DAY = 86_400


def with_periods(source: Any, given: HistoryOptions, period: Callable[[date], str]) -> Any | None:
    """The frame with a column `PERIOD` for its dates; None if its cases recur, to be paired."""
    query, fields = opened(source)
    roles = find_roles(list(fields), ())
    if (typed := given.get("date_column")) is not None:
        column = named_column(typed, list(fields), "--date-column", "The frame")
    elif len(roles.get("date", ())) == 1:
        column = roles["date"][0]
    else:
        raise InputError("Name the frame's column of times with --date-column.")
    days = _days(query, fields[column])
    spellings = distinct(query, days)
    if spellings.null_count():
        raise InputError(f"The frame has rows with no {column}. Fill them in, or filter them out.")
    if len(spellings) > MOST_NAMES:
        raise InputError(f"The frame's {column} has too many spellings. Cast it to a date.")
    moments = parse_dates(spellings.to_list(), lambda _: "The frame", given.get("date_order"))
    periods = days.replace_strict(
        spellings.to_list(),
        [period(one.day) for one in moments],
        default=None,
        return_dtype=nw.String,
    )
    ids = given.get("case_column") or next(iter(roles.get("case", roles.get("question", []))), "")
    if ids and (ids not in fields or _recur(query, as_text(fields[ids]), periods)):
        return None
    kept = {name.replace(".", " "): one for name, (one, _) in fields.items() if name != column}
    query = query.select(**kept, **{PERIOD: periods})
    # With no ids, each row is a case of its own, and any order will do to number them.
    return (query if ids else query.with_row_index("case", order_by=PERIOD)).to_native()


def _days(query: Query, field: Field) -> nw.Expr:
    """Each time as text, cut down to its day so that few spellings come back."""
    column, kind = field
    if kind.is_numeric():
        largest = fetch(query.select(largest=column.max())).item() or 0
        if largest < 10**9:
            return column.floor().cast(nw.Int64).cast(nw.String)
        per_second: int = 10 ** (len(str(int(largest))) - 10)
        return ((column / per_second / _DAY).floor().cast(nw.Int64) * _DAY).cast(nw.String)
    text = as_text(field)
    return nw.when(text.str.contains(ISO_DAY)).then(text.str.slice(0, 10)).otherwise(text)


def _recur(query: Query, ids: nw.Expr, periods: nw.Expr) -> bool:
    seen = query.select(case=ids, period=periods).unique()
    rows, cases = fetch(seen.select(rows=nw.len(), cases=nw.col("case").n_unique())).row(0)
    return bool(rows > 1.2 * cases)
