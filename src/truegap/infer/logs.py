"""Choose which logs to read, and which task, filter, split and metric within them.

None of these is guessed, and their values are never mixed. This module also handles what only
several logs together can show: that a run was retried, or that a metric changed its direction.
"""

from dataclasses import replace
from datetime import UTC, datetime
from fnmatch import fnmatchcase

import polars as pl

from truegap.core.messages import Ambiguous, InputError, Message, Note, Option, UserText, listing
from truegap.core.names import match_name
from truegap.core.options import ReadOptions, several
from truegap.formats.table import NO_METRIC, Table


def chosen_tasks(tables: list[Table], options: ReadOptions) -> list[Table]:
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


def chosen(table: Table, options: ReadOptions) -> tuple[Table, ReadOptions]:
    """Settle which rows and which metric of `table` to read.

    Returns:
        The table, with a note on any rows that are left out by default; and `options`, in which
        `metric` is an exact column and `where` includes the task, filter and split.
    """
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
        "{name} is from {harness} before {release}, where lower is better for {metrics}. Those "
        "scores were taken from 1, to match the later log.",
        name=table.name,
        harness=table.format,
        release=change.release,
        metrics=listing(names),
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
        "Used the {column} {default}, and left out {others}. Choose with {option}.",
        column=column,
        default=UserText(default),
        others=listing(value for value in values if value != default),
        option=Option(column) if has_option else Option("where", f"{column}=NAME"),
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
