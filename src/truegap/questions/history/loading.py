"""From the user's sources to a table whose versions are runs or periods, oldest first."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

from truegap.audit_file.store import is_audit
from truegap.errors import InputError, listing, quoted
from truegap.estimate.assemble import load
from truegap.formats.frames.objects import collected, is_lazy
from truegap.infer.dates import ORDERS, Moment, parse_dates
from truegap.labels.read import read_labels
from truegap.labels.regrouped import FollowingLabels, numbered
from truegap.questions.history.dating import find_dates
from truegap.questions.history.periods import cases_recur, moments_of, period_of, split_periods
from truegap.questions.history.runs import split_runs
from truegap.scores.table import Scores
from truegap.spec.names import match_name
from truegap.spec.options.history import HistoryOptions
from truegap.spec.options.option import flag, one_of, several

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
        order = one_of(order, ORDERS, "--date-order")
    if every is not None:
        every = one_of(every, ("day", "week", "month"), "--every")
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
                f"The cases recur, and the draws in {labels} are of single runs, which cannot be "
                f"pooled by the {every}. Leave out --every."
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
            f"{flag(asked[0])} corrects one metric, and there are several: {listing(names, 20)}. "
            f"Name that one first, as in --metric {names[0]}, and then any others."
        )


def _in_engine(sources: Sequence[object], given: HistoryOptions, every: str) -> Timeline | None:
    """Sampled traffic in a lazy frame stays there: only each period's counts come back."""
    if len(sources) != 1 or not is_lazy(sources[0]) or given.keys() & set(_COLLECTED_FOR):
        return None
    from truegap.engines.periods import PERIOD, with_periods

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
        [typed] = parse_dates([name], lambda _: "--baseline", order)
        if every and period_of(typed.day, every) in moments:
            return period_of(typed.day, every)
        fitting = [
            run
            for run, moment in moments.items()
            if moment and moment.day == typed.day and typed.clock[:5] in moment.clock[:5]
        ]
    if not fitting:
        raise InputError(
            f"--baseline names {quoted(name)}, which is neither a run nor the date of one. "
            f"The runs are {listing(moments, 12)}."
        )
    return fitting[0]
