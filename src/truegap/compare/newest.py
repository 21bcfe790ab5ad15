"""Which run stands for a model, in a folder to which a harness adds dated logs on every run."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

import polars as pl

from truegap.core.messages import Message, Note, UserText
from truegap.core.units import counted
from truegap.formats.table import Table
from truegap.infer.runs import time_of

_DATED = re.compile(r"\d{4}-?\d\d-?\d\d[T_]\d\d[-:.\d]*")


def newest_runs(tables: Sequence[Table], typed: Collection[str | None]) -> tuple[Table, ...]:
    """The `tables`, less each dated log whose questions its model answered again in that folder.

    All are kept if there is only one model in one folder, since its runs are then the versions, or
    if the versions that the user `typed` are neither models nor folders, and so may be runs.
    """
    sides = {(table.found_in or table.name, table.run and table.run.model) for table in tables}
    names = {name for source, model in sides for name in (model, Path(source).name)}
    if len(sides) < 2 or not names.issuperset(filter(None, typed)):
        return tuple(tables)
    # The time in a file's name may be finer than the log's date.
    logs = {
        table: (table.found_in, run.model, run.task, (time_of(run.date), stamp[0]))
        for table in tables
        if (run := table.run) and run.date and table.found_in and table.path
        if (stamp := _DATED.search(table.path.name))
    }
    newest: dict[object, list[Table]] = {}
    left_out: dict[tuple[str | None, str | None], list[Table]] = {}
    kept = {table: table for table in tables}
    for log in sorted(logs, key=lambda log: logs[log][-1], reverse=True):
        later = newest.setdefault(logs[log][:-1], [])
        if any(logs[other] != logs[log] and _overlap(log, other) for other in later):
            left_out.setdefault(logs[log][:2], []).append(kept.pop(log))
        else:
            later.append(log)
    for side, earlier in left_out.items():
        first = next(log for log in kept if log in logs and logs[log][:2] == side)
        kept[first] = _noting(first, earlier)
    return tuple(kept.values())


def _overlap(first: Table, second: Table) -> bool:
    """Whether two logs ask mostly the same questions, which the shards of one run do not."""
    asked, again = map(_questions, (first, second))
    return 2 * asked.is_in(again.implode()).sum() > min(len(asked), len(again))


def _questions(log: Table) -> pl.Series:
    return log.frame[log.roles.get("content") or log.roles["case"]].unique()


def _noting(log: Table, earlier: list[Table]) -> Table:
    message = Message(
        "{} holds several runs of {}. Used the newest log of each task, and left out {}. To "
        "compare another run, give its own folder or file.",
        log.found_in,
        UserText(log.run.model) if log.run and log.run.model else "a task",
        counted(len(earlier), "earlier log"),
    )
    # The first table of a folder carries the note on its other files.
    inherited = (note for table in earlier for note in table.notes if note.code == "other_files")
    return log.with_notes(*inherited, Note("earlier_runs", message))
