"""What can be told of an export only once all of its rows are in."""

import re
from dataclasses import replace

import polars as pl

from truegap.core.messages import Message, Note, Option, UserText, listing
from truegap.core.metric_names import lower_by_name
from truegap.core.names import UNSCORED, WORDS
from truegap.core.units import counted
from truegap.formats.harnesses.log import digest
from truegap.formats.table import NO_METRIC, LogHeader, Table
from truegap.formats.tools.export import Export


def settled(table: Table, export: Export, has_ids: bool) -> Table:
    table = _without_labels(_with_versions(table))
    if not has_ids and "reference" in table.roles:
        table = _told_apart(table)
    lower = tuple(name for name in table.metrics if re.fullmatch(export.lower, name))
    # A user may log a count of faults where the tool expects a reward.
    higher = tuple(
        name
        for name in table.metrics
        if name not in lower
        and re.fullmatch(export.higher, name)
        and not (export.higher == ".*" and lower_by_name(name))
    )
    return replace(
        table,
        lower_is_better=lower,
        higher_is_better=higher,
        aliases={**_aliases(table, export), **table.aliases},
        notes=(*table.notes, *(_scored_errors(table) if export.scores_errors else ())),
    )


def with_run(table: Table, **known: str | None) -> Table:
    """The table, with more that is known of its run."""
    run = replace(table.run or LogHeader(), **known)
    return replace(table, run=run, version=run.model or table.version)


def _with_versions(table: Table) -> Table:
    """Runs that share a name and a file are different versions, and never repeats."""
    frame, roles = table.frame, dict(table.roles)
    if "run" in frame and "run" not in table.aliases.values():
        run = pl.col("run").fill_null("no run")
        if "version" in roles:
            name = pl.col(roles["version"])
            apart = pl.when(run.n_unique().over(name) > 1).then(pl.format("{} ({})", name, run))
            frame = frame.with_columns(apart.otherwise(name).alias(roles["version"]))
        elif frame["run"].n_unique() > 1:
            roles["version"] = "run"
            frame = frame.with_columns(run)
        frame = frame if roles.get("version") == "run" else frame.drop("run")
    table = replace(table, frame=frame, roles=roles)
    if "version" not in roles:
        return table
    versions = frame[roles["version"]].unique()
    # With several versions, each row keeps its own time.
    return with_run(table, model=versions[0]) if len(versions) == 1 else with_run(table, date=None)


def _without_labels(table: Table) -> Table:
    """A grader may give a category or a comment, which is no score until the user maps it."""
    words = [name for name in table.metrics if _holds_words(table.frame[name])]
    if len(words) in (0, len(table.metrics)):
        return table
    metrics = tuple(name for name in table.metrics if name not in words)
    main = {"score": metrics[0]} if len(metrics) == 1 else {}
    table = replace(table, metrics=metrics, roles={**table.roles, **main})
    message = Message(
        "Left out what is graded in words: {}. To compare one, give {} and a score for each word "
        "with {}.",
        listing(words),
        Option("metric", UserText(words[0])),
        Option("map"),
    )
    return replace(table, notes=(*table.notes, Note("other_metrics", message)))


def _holds_words(cells: pl.Series) -> bool:
    said = cells.drop_nulls().unique().str.strip_chars().str.to_lowercase()
    said = said.filter(~said.is_in(list(UNSCORED)))
    numbers = said.str.contains(r"^[-+]?[\d.,]*\d(e[-+]?\d+)?\s?%?$")
    return not numbers.any() and not said.is_in(list(WORDS)).all()


def _told_apart(table: Table) -> Table:
    """One question with two different references, as "Sum this up" may have, is two cases."""
    case, reference = (pl.col(table.roles[role]) for role in ("case", "reference"))
    twins = reference.is_not_null() & (reference.drop_nulls().n_unique().over(case) > 1)
    if (references := table.frame.filter(twins).select(reference).to_series().unique()).is_empty():
        return table
    ends = reference.replace_strict({one: digest(one)[:6] for one in references}, default=None)
    apart = pl.when(twins).then(pl.format("{}-{}", case, ends)).otherwise(case)
    return replace(table, frame=table.frame.with_columns(apart.alias(table.roles["case"])))


def _aliases(table: Table, export: Export) -> dict[str, str]:
    """The tool's own names for the columns, so that flags take those too."""
    aliases = {export.path.format(name): name for name in table.metrics}
    sources = [export.metadata, export.fields.get("question")]
    prefixes = [path for field in sources if isinstance(field, str) for path in field.split("|")]
    for path, column in table.aliases.items():
        if (key := path.removeprefix("metadata.")) != path:
            aliases |= {f"{prefix}.{key}": column for prefix in prefixes}
    for role, field in export.fields.items():
        if isinstance(field, str) and (own := table.roles.get(role, role)) in table.frame:
            aliases |= dict.fromkeys(field.split("|"), own)
    return {alias: column for alias, column in aliases.items() if alias not in table.frame}


def _scored_errors(table: Table) -> list[Note]:
    if "error" not in table.roles or table.metrics == (NO_METRIC,):
        return []
    frame = table.frame
    if not (
        count := frame[table.metrics[0]].filter(frame[table.roles["error"]].is_not_null()).count()
    ):
        return []
    message = (
        f"In {table.name}, {counted(count, 'answer')} that ended in an error kept the score that "
        f"{table.format} gives."
    )
    return [Note("scored_errors", message)]
