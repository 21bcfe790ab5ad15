"""Which logs to read, which files make one run, in which order, and under which version names.

None of these is guessed, and their values are never mixed. This module also handles what only
several logs together can show: that a run was retried, or that a metric changed its direction.
"""

import os
import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import groupby
from pathlib import Path

import polars as pl

from truegap.core.messages import Ambiguous, InputError, Message, Note, Option, UserText, listing
from truegap.core.names import match_name
from truegap.core.options import ReadOptions, several
from truegap.core.run import Run
from truegap.formats.source import stem_of
from truegap.formats.table import NO_METRIC, LogHeader, Table
from truegap.infer.tidy import TidyTable
from truegap.infer.totals import refuse_only_totals

_SHARD = re.compile(r"(?i)(?<![a-z])(part|shard|chunk|worker)[-_]?\d+|\d+[-_]of[-_]\d+")
_TIME_STAMP = re.compile(r"\d{4}-?\d\d-?\d\d[T_]\d\d")
# The shards of one run start together. Different cases on another day are a separate run.
_SHARDS_WITHIN = timedelta(hours=12)


@dataclass(frozen=True, eq=False)
class RunFiles:
    """The files of one run: its tasks, or its shards. Most often there is just one."""

    parts: tuple[TidyTable, ...]

    @property
    def table(self) -> Table:
        return self.parts[0].table

    @property
    def header(self) -> LogHeader:
        return self.table.run or LogHeader()

    @cached_property
    def versions(self) -> tuple[str | None, ...]:
        return tuple(dict.fromkeys(version for part in self.parts for version in part.versions))

    @cached_property
    def tasks(self) -> set[str | None]:
        return {task_of(part.table) for part in self.parts}

    @cached_property
    def date(self) -> str | None:
        dates = [part.table.run.date for part in self.parts if part.table.run]
        return min(filter(None, dates), key=time_of, default=None)

    def run_of(self, version: str) -> Run:
        """The run of one of the versions in these files, under the name that it will go by."""
        inputs = tuple(part.origin.input for part in self.parts)
        return Run(version, inputs, self.date, all(part.table.finished for part in self.parts))

    @property
    def start(self) -> datetime | None:
        return time_of(self.date) if self.date else None

    @cached_property
    def path(self) -> Path:
        """The file, or the folder that holds all of them."""
        paths = [part.table.path or Path(part.table.name) for part in self.parts]
        mixed = len({path.is_absolute() for path in paths}) > 1
        return Path(os.path.commonpath([path.absolute() if mixed else path for path in paths]))


def group_into_runs(parts: Sequence[TidyTable]) -> list[RunFiles]:
    """Group files into runs, in the order given, or oldest first within a folder or pattern."""
    runs: list[RunFiles] = []
    for folder, block in groupby(parts, lambda part: part.table.found_in):
        in_folder = [RunFiles((part,)) for part in block]
        if folder is not None and all(files.start for files in in_folder):
            in_folder.sort(key=lambda files: files.start or 0)
        runs += in_folder
    if len(runs) > 1:
        for key in (_by_run_id, _by_model, _by_shard_name):
            runs = _merge_runs(runs, key)
    return runs


def is_chronological(runs: list[RunFiles]) -> bool:
    """Whether the order of the versions says which came first."""
    if len(runs) == 1:
        return runs[0].table.ordered
    if any(len(files.versions) > 1 for files in runs):
        return False
    for folder, block in groupby(runs, lambda files: files.table.found_in):
        in_folder = list(block)
        # In a folder, the order is known only for runs of one model with distinct start times.
        if folder is not None and len(in_folder) > 1:
            starts = {files.start for files in in_folder} - {None}
            if len(starts) < len(in_folder) or len({files.header.model for files in in_folder}) > 1:
                return False
    return True


def unique_version_names(
    runs: list[RunFiles], typed: tuple[str, ...]
) -> list[dict[str | None, str]]:
    """For each run, a map from its versions' names in the source to names unique over all runs.

    `typed` are the names that the user gave, which two unnamed runs take.
    """
    unnamed = [f"version {place + 1}" for place in range(len(runs))]
    if len(runs) == 2:
        unnamed = list(typed) if len(set(typed)) == 2 else ["old", "new"]
    candidates = {
        (place, source_name): _candidate_names(
            source_name or _default_version_name(files) or unnamed[place], files, place
        )
        for place, files in enumerate(runs)
        for source_name in files.versions
    }
    same_name: dict[str, list[tuple[int, str | None]]] = {}
    for key, choices in candidates.items():
        same_name.setdefault(choices[0], []).append(key)
    names: list[dict[str | None, str]] = [dict.fromkeys(files.versions, "") for files in runs]
    for keys in same_name.values():
        options = zip(*(candidates[key] for key in keys), strict=True)
        distinct = next(row for row in options if "" not in row and len(set(row)) == len(keys))
        for (place, source_name), name in zip(keys, distinct, strict=True):
            names[place][source_name] = name
    used = Counter(name for run_names in names for name in run_names.values())
    return [
        {
            source_name: f"{name} ({place + 1})" if used[name] > 1 else name
            for source_name, name in run_names.items()
        }
        for place, run_names in enumerate(names)
    ]


def select_tasks(tables: list[Table], options: ReadOptions) -> list[Table]:
    """The `tables` of the tasks that `options` select, which must have a metric in common.

    A log that was retried is left out, and metrics that changed direction are aligned.
    """
    tables = _with_aligned_directions(_without_retried(tables))
    tasks = list(dict.fromkeys(filter(None, map(task_of, tables))))
    if tasks and (patterns := several(options.get("task"))):
        for pattern in patterns:
            if not any(_matches(task, pattern) for task in tasks):
                raise InputError(
                    "No task is {}. The tasks are {}.", UserText(pattern), listing(tasks, 30)
                )
        tasks = [task for task in tasks if any(_matches(task, pattern) for pattern in patterns)]
        tables = _of_tasks(tables, tasks)
    if len(tasks) < 2 or not any(table.found_in for table in tables):
        return tables
    if (metric := _named_metric(options)) is not None:
        with_metric = {task_of(table) for table in tables if _metric_column(table, metric)}
        if with_metric and (others := [task for task in tasks if task not in with_metric]):
            first, *rest = _of_tasks(tables, [task for task in tasks if task in with_metric])
            message = Message(
                "Left out the tasks that have no {}: {}.", UserText(metric), listing(others)
            )
            return [first.with_notes(Note("other_tasks", message)), *rest]
        return tables
    main_metrics = {table.roles.get("score", table.metrics) for table in tables} - {NO_METRIC}
    if len(main_metrics) > 1:
        raise Ambiguous.among("The tasks are scored by different metrics", "task", tasks)
    return tables


def select_rows_and_metric(table: Table, options: ReadOptions) -> tuple[Table, ReadOptions]:
    """Select the rows and the metric of `table` to read.

    Returns the table, with a note on any rows left out by default, and `options` in which `metric`
    is an exact column and `where` includes the task, filter and split.
    """
    if not (options.get("case_column") or (table.found_in and _SHARD.search(table.name))):
        refuse_only_totals(table)
    metric = _named_metric(options)
    selected = {"filter": options.get("filter"), "split": options.get("split")}
    if metric and _may_name_filter(table, metric) and not _metric_column(table, metric, False):
        metric, _, selected["filter"] = metric.partition(",")
        if options.get("filter") not in (None, selected["filter"]):
            raise InputError(
                "{} and {} name different filters. Leave one out.",
                Option("metric"),
                Option("filter"),
            )
    if task_of(table) is None and (tasks := several(options.get("task"))):
        if len(tasks) > 1:
            raise InputError(
                "{} is not the log of a task, so give {} only once.", table.name, Option("task")
            )
        selected["task"] = tasks[0]
    where = []
    for condition in several(options.get("where")):
        name, equals, value = condition.partition("=")
        where.append(table.aliases.get(name, name) + equals + value)
    for column, choice in selected.items():
        if choice is not None:
            if match_name(column, table.frame.columns) is None:
                raise InputError(
                    "{} has no {} to choose. Leave out {}.", table.name, column, Option(column)
                )
            where.append(f"{column}={choice}")
    filtered = {condition.partition("=")[0].strip().casefold() for condition in where}
    for column, default in table.choices.items():
        if column not in filtered and column in table.frame:
            table = _choose_default(table, column, default, where)
    if table.metrics == (NO_METRIC,):
        metric = NO_METRIC
    elif metric is not None:
        if (metric_column := _metric_column(table, metric)) is None and table.run:
            raise InputError(
                "{} has no metric {} with a score for each case. It has {}.",
                table.name,
                UserText(metric),
                listing(table.metrics, 30),
            )
        metric = metric_column or metric
    elif table.metrics:
        table = _with_main_metric(table)
    return table, {**options, "metric": metric, "where": where}


def task_of(table: Table) -> str | None:
    """The task that the header of `table` names, if any."""
    return table.run.task if table.run else None


def time_of(date: str) -> datetime:
    """The ISO `date` of a log, for sorting. With no time zone, it is taken as UTC."""
    time = datetime.fromisoformat(date)
    return time.replace(tzinfo=time.tzinfo or UTC)


def _by_run_id(files: RunFiles) -> Hashable:
    return files.header.id and (files.header.id, files.header.model, files.table.format)


def _by_model(files: RunFiles) -> Hashable:
    table = files.table
    return table.run and table.found_in and (table.found_in, table.run.model, table.format)


def _by_shard_name(files: RunFiles) -> Hashable:
    path = files.table.path
    if files.table.run or path is None or not _SHARD.search(path.name):
        return None
    # Two files named one by one are the old and the new, whatever they are called.
    return files.table.found_in and (path.parent, _SHARD.sub("", path.name))


def _merge_runs(runs: list[RunFiles], key: Callable[[RunFiles], Hashable]) -> list[RunFiles]:
    """Merge each run into the latest one with the same `key`, unless it repeats its cases."""
    joined: list[RunFiles] = []
    latest: dict[Hashable, int] = {}
    for files in runs:
        at = latest.get(name := key(files))
        if name and at is not None and _is_same_run(joined[at], files):
            joined[at] = RunFiles((*joined[at].parts, *files.parts))
        else:
            latest[name] = len(joined)
            joined.append(files)
    return joined


def _is_same_run(first: RunFiles, second: RunFiles) -> bool:
    if first.table.run is None:
        return True
    if first.versions != second.versions:
        return False
    apart = first.start and second.start and abs(second.start - first.start) > _SHARDS_WITHIN
    if apart and first.tasks & second.tasks:
        return False
    for part in second.parts:
        task = task_of(part.table)
        same = [earlier.frame["case"] for earlier in first.parts if task_of(earlier.table) == task]
        if same and part.frame["case"].is_in(pl.concat(same).implode()).any():
            return False
        # Two tasks that ask the same questions are two ways of prompting, not twice the cases.
        asked = [
            earlier.frame["_content"] for earlier in first.parts if "_content" in earlier.frame
        ]
        if asked and "_content" in part.frame:
            questions, others = part.frame["_content"].unique(), pl.concat(asked).unique()
            if 2 * questions.is_in(others.implode()).sum() >= min(len(questions), len(others)):
                return False
    return True


def _default_version_name(files: RunFiles) -> str | None:
    if len(files.parts) == 1 or files.header.model:
        return files.table.version
    stem = stem_of(files.table.path or files.path)
    shard = _SHARD.search(stem)
    return (stem[: shard.start()].strip("-_. ") if shard else "") or files.path.absolute().name


def _candidate_names(version: str, files: RunFiles, place: int) -> list[str]:
    """Ever more specific names for a version, to use if it clashes; "" where one is unavailable."""
    path, single = files.path, len(files.parts) == 1
    stem = stem_of(path) if single else path.name
    if version == stem:
        return [version, "", "", "", "", "", str(path), f"{path} ({place + 1})"]
    start = files.start
    details = [
        "" if _TIME_STAMP.search(stem) else stem,
        next(iter(files.tasks)) if len(files.tasks) == 1 else "",
        path.parent.name if single else "",
        start and f"{start:%Y-%m-%d}",
        start and f"{start:%Y-%m-%d %H:%M:%S}",
        path,
        place + 1,
    ]
    return [version, *(f"{version} ({detail})" if detail else "" for detail in details)]


def _without_retried(tables: list[Table]) -> list[Table]:
    """A retry carries over what the earlier attempts finished, so it replaces them."""
    if len(tables) == 2 and not any(table.found_in for table in tables):
        # Two files that the user named separately are the old and the new version.
        return tables
    attempts: dict[tuple[str, str | None], dict[Table, datetime]] = {}
    for table in tables:
        if (run := table.run) and run.retry_key and run.date:
            attempts.setdefault((run.retry_key, run.model), {})[table] = time_of(run.date)
    kept = {table: table for table in tables}
    for times in attempts.values():
        latest = max(times, key=times.__getitem__)
        if earlier := [kept.pop(log).name for log, time in times.items() if time < times[latest]]:
            message = f"Left out {', '.join(earlier)}, since {latest.name} is its retry."
            kept[latest] = latest.with_notes(Note("retried", message))
    return list(kept.values())


def _with_aligned_directions(tables: list[Table]) -> list[Table]:
    """If logs span a release that reversed some metrics, convert the earlier logs' scores."""
    higher = {name for log in tables if log.direction_change for name in log.higher_is_better}
    return [_with_reversed_metrics(table, higher) for table in tables]


def _with_reversed_metrics(table: Table, higher_elsewhere: set[str]) -> Table:
    if (change := table.direction_change) is None:
        return table
    conflicting = higher_elsewhere.intersection(table.lower_is_better)
    if not (names := [name for name in change.metrics if name in conflicting]):
        return table
    complements = (1 - pl.col(names).cast(pl.Float64, strict=False)).round(15).name.keep()
    message = Message(
        "{} is from {} before {}, where lower is better for {}. Those scores were taken from 1, to "
        "match the later log.",
        table.name,
        table.format,
        change.release,
        listing(names),
    )
    return replace(
        table.with_notes(Note("scores_turned", message)),
        frame=table.frame.with_columns(complements),
        lower_is_better=tuple(name for name in table.lower_is_better if name not in names),
        higher_is_better=(*table.higher_is_better, *names),
    )


def _named_metric(options: ReadOptions) -> str | None:
    return next(iter(several(options.get("metric"))), None)


def _matches(task: str, pattern: str) -> bool:
    return task == pattern or fnmatchcase(task.casefold(), pattern.casefold())


def _of_tasks(tables: list[Table], tasks: list[str]) -> list[Table]:
    """The tables of these tasks, or of no task. Every folder or pattern must keep at least one."""
    kept = [table for table in tables if task_of(table) in (None, *tasks)]
    kept_sources = {table.found_in or table.name for table in kept}
    for table in tables:
        if table.found_in and table.found_in not in kept_sources:
            raise InputError("{} has no log of the task {}.", table.found_in, listing(tasks))
    return kept


def _choose_default(table: Table, column: str, default: str | None, where: list[str]) -> Table:
    """If `column` has several values, add its `default` to `where` and a note to the table."""
    values = table.frame[column].drop_nulls().unique(maintain_order=True).to_list()
    if len(values) < 2:
        return table
    has_option = column in ReadOptions.__annotations__
    if default not in values:
        choices = values if has_option else [f"{column}={value}" for value in values]
        option = column if has_option else "where"
        raise Ambiguous.among(f"{table.name} has several {column}s", option, choices)
    where.append(f"{column}={default}")
    message = Message(
        "Used the {} {}, and left out {}. Choose with {}.",
        column,
        UserText(default),
        listing(value for value in values if value != default),
        Option(column) if has_option else Option("where", f"{column}=NAME"),
    )
    return table.with_notes(Note(f"other_{column}s", message))


def _with_main_metric(table: Table) -> Table:
    if "score" in table.roles:
        return table
    scored = [metric for metric in table.metrics if table.frame[metric].count()]
    if len(scored) > 1:
        raise Ambiguous.among(f"{table.name} has several metrics", "metric", scored)
    return replace(table, roles={**table.roles, "score": (scored or table.metrics)[0]})


def _may_name_filter(table: Table, metric: str) -> bool:
    """lm-evaluation-harness prints a metric and its filter as one name, with a comma between."""
    return "filter" in table.choices and "," in metric


def _metric_column(table: Table, name: str, allow_filter: bool = True) -> str | None:
    """The column that `name` means: by the column's name, its path in the log, or its last part."""
    if column := match_name(name, table.frame.columns) or table.aliases.get(name):
        return column
    if allow_filter and _may_name_filter(table, name):
        return _metric_column(table, name.partition(",")[0])
    suffix = f".{name.casefold()}"
    candidates = [metric for metric in table.metrics if metric.casefold().endswith(suffix)]
    return candidates[0] if len(candidates) == 1 else None
