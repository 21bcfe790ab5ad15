"""What only several logs together show: a run that was retried, or a metric that changed sides."""

from dataclasses import replace
from datetime import UTC, datetime

import polars as pl

from truegap.errors import listing
from truegap.formats.table import Table
from truegap.render.blocks import Note


def reconciled(tables: list[Table]) -> list[Table]:
    return _one_way(_without_retried(tables)) if len(tables) > 1 else tables


def noted(table: Table, note: Note) -> Table:
    return replace(table, notes=(*table.notes, note))


def time_of(date: str) -> datetime:
    """A time with no zone only has to be put in order beside others like it."""
    time = datetime.fromisoformat(date)
    return time.replace(tzinfo=time.tzinfo or UTC)


def _without_retried(tables: list[Table]) -> list[Table]:
    """A retry carries over what the earlier attempts finished, so it replaces them."""
    if len(tables) == 2 and not any(table.found_in for table in tables):
        # Two files named one by one are the old and the new.
        return tables
    attempts: dict[tuple[str, str | None], dict[Table, datetime]] = {}
    for table in tables:
        if (run := table.run) and run.retry_key and run.date:
            attempts.setdefault((run.retry_key, run.model), {})[table] = time_of(run.date)
    kept = {table: table for table in tables}
    for times in attempts.values():
        latest = max(times, key=times.__getitem__)
        if earlier := [kept.pop(one).name for one, time in times.items() if time < times[latest]]:
            message = f"Left out {', '.join(earlier)}, since {latest.name} is its retry."
            kept[latest] = noted(latest, Note("retried", message))
    return list(kept.values())


def _one_way(tables: list[Table]) -> list[Table]:
    """Logs from both sides of DeepEval 4.2, all in the direction of the later ones."""
    logs = [table for table in tables if table.format == "DeepEval"]
    if len(logs) < 2:
        return tables
    from truegap.formats.harnesses.deepeval import TURNED

    names = [name for name in TURNED if any(name in log.higher_is_better for log in logs)]
    return [_turned(table, names) if table in logs else table for table in tables]


def _turned(table: Table, names: list[str]) -> Table:
    if not (names := [name for name in names if name in table.lower_is_better]):
        return table
    turned = (1 - pl.col(names).cast(pl.Float64, strict=False)).round(15).name.keep()
    message = (
        f"{table.name} is from DeepEval before 4.2, where lower is better for {listing(names)}. "
        "Those scores were taken from 1, to match the later log."
    )
    return replace(
        noted(table, Note("scores_turned", message)),
        frame=table.frame.with_columns(turned),
        lower_is_better=tuple(name for name in table.lower_is_better if name not in names),
        higher_is_better=(*table.higher_is_better, *names),
    )
