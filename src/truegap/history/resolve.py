"""From the user's sources to a table whose versions are runs or periods, oldest first."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import partial
from typing import Any, cast

import narwhals as nw
import polars as pl

from truegap.audit_file.store import is_audit
from truegap.core.messages import InputError, Message, Note, Option, UserText, listing
from truegap.core.names import find_roles, match_name, named_column
from truegap.core.options import one_of, several
from truegap.core.scores import Scores
from truegap.estimate.assemble import load
from truegap.formats.frames import collected, is_lazy
from truegap.history import HistoryOptions
from truegap.history.runs import MOST_RUNS, Dates, find_dates, split_runs
from truegap.infer.dates import ISO_DAY, ORDERS, Moment, parse_dates
from truegap.infer.lazy_rows import MOST_NAMES, Field, Query, as_text, distinct, fetch, opened
from truegap.labels.read import FollowingLabels, numbered, read_labels

# MERGED: From answers with their own times to days, weeks or months.


def period_of(day: date, every: str) -> str:
    """A period goes by its first day. Weeks begin on Monday.

    >>> period_of(date(2026, 3, 14), "week"), period_of(date(2026, 3, 14), "month")
    ('2026-03-09', '2026-03-01')
    """
    back = {"day": 0, "week": day.weekday(), "month": day.day - 1}[every]
    return str(day - timedelta(days=back))


def moments_of(periods: Iterable[str], every: str) -> dict[str, Moment | None]:
    """The periods in order, each with its start."""
    names = sorted(set(periods))
    if len(names) < 2:
        raise InputError(f"Every answer is from one {every}, and a history takes two or more.")
    if len(names) > MOST_RUNS:
        raise InputError(
            "There are over {:,} {}s, which is more than history takes. Check the dates, or give "
            "{} a longer period.",
            MOST_RUNS,
            every,
            Option("every"),
        )
    return dict(zip(names, parse_dates(names, str), strict=True))


def split_periods(scores: Scores, dates: Dates, every: str) -> tuple[Scores, dict[str, Any]]:
    """The table with a version for each period, oldest first, and when each began."""
    if dates.cells.null_count():
        raise InputError(
            "{}: this answer has no date, and {} groups answers by theirs. Name their column with "
            "{}.",
            scores.where(dates.cells.is_null().arg_true()[0]),
            Option("every"),
            Option("date_column"),
        )
    periods = {spelling: period_of(one.day, every) for spelling, one in dates.moments.items()}
    moments = moments_of(periods.values(), every)
    frame = scores.frame.with_columns(
        pl.col("version").alias("(version)"), version=dates.cells.replace_strict(periods)
    )
    names = {own: "(version)" if name == "version" else name for own, name in scores.names.items()}
    notes = (*scores.notes, *_pooled_versions(scores, frame))
    return replace(scores, frame=frame, versions=tuple(moments), names=names, notes=notes), moments


def _pooled_versions(scores: Scores, frame: pl.DataFrame) -> list[Note]:
    """Versions that took turns at the traffic are one history. Two that both answer it are not."""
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


def cases_recur(scores: Scores) -> bool:
    """Whether most cases come back, as an eval's do, so that periods can be paired."""
    if scores.keyed == "none" or scores.unpairable or scores.aggregated:
        return False
    seen = scores.frame.select("version", "case").unique()
    place = pl.col("version").replace_strict(scores.versions, range(len(scores.versions)))
    seen = seen.select("case", place=place)
    again = seen.join(seen.with_columns(pl.col("place") + 1), ["case", "place"], how="semi")
    return 2 * again.height > (seen["place"] > 0).sum()


# MERGED: From the user's sources to a table whose versions are runs or periods, oldest first.


# These need each answer's own row.
_COLLECTED_FOR = ("labels", "prediction", "truth", "per", "statistic")


@dataclass(frozen=True, eq=False)
class Timeline:
    """`tables` has one for each metric. Where `first_decides`, the rest can only fail a gate."""

    tables: Sequence[Scores]
    first_decides: bool
    moments: Mapping[str, Moment | None]
    every: str | None
    unpaired: bool
    baseline: str | None = None
    dates_from: tuple[str, ...] = ()
    labels: object = None


def load_timeline(sources: Sequence[object], given: HistoryOptions) -> Timeline:
    order, every = given.get("date_order"), given.get("every")
    if order is not None:
        order = one_of(order, ORDERS, Option("date_order"))
    if every is not None:
        every = one_of(every, ("day", "week", "month"), Option("every"))
    given = {**given, "date_order": order}
    found = (every and _in_engine(sources, given, every)) or _in_memory(sources, given, every)
    if (baseline := given.get("baseline")) is None:
        return found
    return replace(found, baseline=_find_run(str(baseline), found.moments, order, every))


def _in_memory(sources: Sequence[object], given: HistoryOptions, every: str | None) -> Timeline:
    column = given.get("date_column")
    scores = load(collected(sources), given, columns=several(column), several=True, dated=True)
    dates = find_dates(scores, column, given.get("date_order"), by_day=every is not None)
    _refuse_correcting_several(scores, given)
    if (labels := given.get("labels")) is not None:
        scores = numbered(scores)
    as_read = scores
    scores, moments = split_periods(scores, dates, every) if every else split_runs(scores, dates)
    unpaired = "unpaired" in given or (every is not None and not cases_recur(scores))
    if is_audit(labels) and not unpaired:
        if every:
            raise InputError(
                "The cases recur, and the draws in {} are of single runs, which cannot be pooled "
                "by the {}. Leave out {}.",
                labels,
                every,
                Option("every"),
            )
    elif labels is not None:
        # Labels name the versions that gave the answers, and know of no period or stretch.
        named = as_read if every else scores
        labels = FollowingLabels.of(named, read_labels(named, labels))
    tables = [scores.measuring(one) for one in scores.metrics] if scores.others else [scores]
    return Timeline(
        tables, scores.first_decides, moments, every, unpaired, None, dates.taken_from, labels
    )


def _refuse_correcting_several(scores: Scores, given: HistoryOptions) -> None:
    asked = [name for name in ("labels", "false_fail", "false_pass") if given.get(name) is not None]
    if asked and scores.others and not scores.first_decides:
        names = [metric.name for metric in scores.metrics]
        raise InputError(
            "{} corrects one metric, and there are several: {}. Name that one first, as in {}, "
            "and then any others.",
            Option(asked[0]),
            listing(names, 20),
            Option("metric", names[0]),
        )


def _in_engine(sources: Sequence[object], given: HistoryOptions, every: str) -> Timeline | None:
    """Sampled traffic in a lazy frame stays there: only each period's counts come back."""
    if len(sources) != 1 or not is_lazy(sources[0]) or given.keys() & set(_COLLECTED_FOR):
        return None

    if (frame := with_periods(sources[0], given, partial(period_of, every=every))) is None:
        return None
    each: list[HistoryOptions] = [{**given, "metric": one} for one in several(given.get("metric"))]
    tables = [
        load([frame], cast(HistoryOptions, {**one, "version_column": PERIOD}), paired=False)
        for one in each or [given]
    ]
    moments = moments_of(tables[0].versions, every)
    return Timeline([one.only(moments) for one in tables], True, moments, every, unpaired=True)


def _find_run(
    name: str, moments: Mapping[str, Moment | None], order: str | None, every: str | None
) -> str:
    """The run with this name, or else the first with this version or this day."""
    if (found := match_name(name, moments)) is not None:
        return found
    start = f"{name.strip().casefold()} "
    fitting = [run for run in moments if run.casefold().startswith(start)]
    if not fitting and name.strip()[:1].isalnum() and sum(map(str.isdigit, name)) > 4:
        [typed] = parse_dates([name], lambda _: Option("baseline"), order)
        if every and period_of(typed.day, every) in moments:
            return period_of(typed.day, every)
        fitting = [
            run
            for run, moment in moments.items()
            if moment and moment.day == typed.day and typed.clock[:5] in moment.clock[:5]
        ]
    if not fitting:
        raise InputError(
            "{} names {}, which is neither a run nor the date of one. The runs are {}.",
            Option("baseline"),
            UserText(name),
            listing(moments, 12),
        )
    return fitting[0]


# MERGED: A lazy frame's answers, each with the period that it falls in, worked out in the engine.


PERIOD = "(period)"
_DAY = 86_400


def with_periods(source: Any, given: HistoryOptions, period: Callable[[date], str]) -> Any | None:
    """The frame with a column `PERIOD` for its dates; None if its cases recur, to be paired."""
    query, fields = opened(source)
    roles = find_roles(list(fields), ())
    if (typed := given.get("date_column")) is not None:
        column = named_column(typed, list(fields), Option("date_column"), "The frame")
    elif len(roles.get("date", ())) == 1:
        column = roles["date"][0]
    else:
        raise InputError("Name the frame's column of times with {}.", Option("date_column"))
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
