"""From answers with their own times to days, weeks or months."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import date, timedelta
from typing import Any

import polars as pl

from truegap.errors import InputError, listing
from truegap.infer.dates import Moment, parse_dates
from truegap.questions.history.dating import Dates
from truegap.questions.history.runs import MOST_RUNS
from truegap.render.blocks import Note
from truegap.scores.table import Scores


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
            f"There are over {MOST_RUNS:,} {every}s, which is more than history takes. Check the "
            "dates, or give --every a longer period."
        )
    return dict(zip(names, parse_dates(names, str), strict=True))


def split_periods(scores: Scores, dates: Dates, every: str) -> tuple[Scores, dict[str, Any]]:
    """The table with a version for each period, oldest first, and when each began."""
    if dates.cells.null_count():
        raise InputError(
            f"{scores.where(dates.cells.is_null().arg_true()[0])}: this answer has no date, and "
            "--every groups answers by theirs. Name their column with --date-column."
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
            f"{listing(scores.versions, 3)} answered the same cases side by side, so these are "
            "several histories. Choose one with --where COLUMN=VALUE."
        )
    message = (
        f"Each period holds all its answers, whichever of {listing(scores.versions, 3)} gave them."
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
