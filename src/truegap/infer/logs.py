"""Which task, filter, split and metric of a log to read. None is ever guessed, and none mixed."""

from dataclasses import replace
from datetime import UTC, datetime
from fnmatch import fnmatchcase

import polars as pl

from truegap.core.messages import (
    Ambiguous,
    InputError,
    Message,
    Note,
    Option,
    UserText,
    flag,
    listing,
)
from truegap.core.names import match_name
from truegap.core.options import ReadOptions, several
from truegap.formats.table import NO_METRIC, Table

# MERGED: What only several logs together show: a run that was retried, or a metric that changed
# sides.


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
    message = Message(
        "{} is from DeepEval before 4.2, where lower is better for {}. Those scores were taken "
        "from 1, to match the later log.",
        table.name,
        listing(names),
    )
    return replace(
        noted(table, Note("scores_turned", message)),
        frame=table.frame.with_columns(turned),
        lower_is_better=tuple(name for name in table.lower_is_better if name not in names),
        higher_is_better=(*table.higher_is_better, *names),
    )


# MERGED: Which task, filter, split and metric of a log to read. None is ever guessed, and none
# mixed.


def task_of(table: Table) -> str | None:
    return table.run.task if table.run else None


def chosen_tasks(tables: list[Table], options: ReadOptions) -> list[Table]:
    """The logs of the tasks that were asked for, which must have a metric in common."""
    tables = reconciled(tables)
    tasks = list(dict.fromkeys(filter(None, map(task_of, tables))))
    if tasks and (patterns := several(options.get("task"))):
        for pattern in patterns:
            if not any(_fits(task, pattern) for task in tasks):
                raise InputError(
                    "No task is {}. The tasks are {}.", UserText(pattern), listing(tasks, 30)
                )
        kept = [task for task in tasks if any(_fits(task, pattern) for pattern in patterns)]
        tables, tasks = _only(tables, kept), kept
    if len(tasks) < 2 or not any(table.found_in for table in tables):
        return tables
    if (metric := _named_metric(options)) is not None:
        having = {task_of(table) for table in tables if _metric(table, metric)}
        if having and (others := [task for task in tasks if task not in having]):
            first, *rest = _only(tables, [task for task in tasks if task in having])
            message = Message(
                "Left out the tasks that have no {}: {}.", UserText(metric), listing(others)
            )
            return [noted(first, Note("other_tasks", message)), *rest]
        return tables
    mains = {table.roles.get("score", table.metrics) for table in tables} - {NO_METRIC}
    if len(mains) > 1:
        raise Ambiguous.among("The tasks are scored by different metrics", "task", tasks)
    return tables


def _named_metric(options: ReadOptions) -> str | None:
    return next(iter(several(options.get("metric"))), None)


def _fits(task: str, pattern: str) -> bool:
    return task == pattern or fnmatchcase(task.casefold(), pattern.casefold())


def _only(tables: list[Table], tasks: list[str]) -> list[Table]:
    kept = [table for table in tables if task_of(table) in (None, *tasks)]
    left = {table.found_in or table.name for table in kept}
    for table in tables:
        if (source := table.found_in or table.name) not in left and table.found_in:
            raise InputError("{} has no log of the task {}.", source, listing(tasks))
    return kept


def chosen(table: Table, options: ReadOptions) -> tuple[Table, ReadOptions]:
    """The table, and the options that say outright which of its rows and columns to read."""
    metric = _named_metric(options)
    picked = {"filter": options.get("filter"), "split": options.get("split")}
    if metric and "filter" in table.choices and "," in metric and not _metric(table, metric, False):
        # lm-evaluation-harness prints a metric and its filter as one name.
        metric, _, picked["filter"] = metric.partition(",")
        if options.get("filter") not in (None, picked["filter"]):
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
        picked["task"] = tasks[0]
    where = []
    for condition in several(options.get("where")):
        name, equals, value = condition.partition("=")
        where.append(table.aliases.get(name, name) + equals + value)
    for column, pick in picked.items():
        if pick is not None:
            if match_name(column, table.frame.columns) is None:
                raise InputError(
                    "{} has no {} to choose. Leave out {}.", table.name, column, Option(column)
                )
            where.append(f"{column}={pick}")
    told = {condition.partition("=")[0].strip().casefold() for condition in where}
    for column, usual in table.choices.items():
        if column not in told and column in table.frame:
            table = _unmixed(table, column, usual, where)
    if table.metrics == (NO_METRIC,):
        metric = NO_METRIC
    elif metric is not None:
        if (found := _metric(table, metric)) is None and table.run:
            raise InputError(
                "{} has no metric {} with a score for each case. It has {}.",
                table.name,
                UserText(metric),
                listing(table.metrics, 30),
            )
        metric = found or metric
    elif table.metrics:
        table = _with_main(table)
    return table, {**options, "metric": metric, "where": where}


def _unmixed(table: Table, column: str, usual: str | None, where: list[str]) -> Table:
    """Adds to `where` the usual value of a column that has several."""
    values = table.frame[column].drop_nulls().unique(maintain_order=True).to_list()
    if len(values) < 2:
        return table
    option = column if column in ReadOptions.__annotations__ else "where"
    if usual not in values:
        choices = values if option == column else [f"{column}={value}" for value in values]
        raise Ambiguous.among(f"{table.name} has several {column}s", option, choices)
    where.append(f"{column}={usual}")
    how = flag(option) if option == column else Message("{} {}=NAME", Option(option), column)
    message = Message(
        "Used the {column} {usual}, and left out {values}. Choose with {how}.",
        column=column,
        usual=UserText(usual),
        values=listing(value for value in values if value != usual),
        how=how,
    )
    return noted(table, Note(f"other_{column}s", message))


def _with_main(table: Table) -> Table:
    if "score" in table.roles:
        return table
    scored = [metric for metric in table.metrics if table.frame[metric].count()]
    if len(scored) > 1:
        raise Ambiguous.among(f"{table.name} has several metrics", "metric", scored)
    return replace(table, roles={**table.roles, "score": (scored or table.metrics)[0]})


def _metric(table: Table, name: str, loosely: bool = True) -> str | None:
    """The column that a name means: its own, its path in the log, or its last part."""
    if found := match_name(name, table.frame.columns) or table.aliases.get(name):
        return found
    if loosely and "filter" in table.choices and "," in name:
        return _metric(table, name.partition(",")[0])
    ends = [metric for metric in table.metrics if metric.casefold().endswith(f".{name.casefold()}")]
    return ends[0] if len(ends) == 1 else None
