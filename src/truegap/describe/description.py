"""What was understood of these results?"""

import os
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, cast

import polars as pl

from truegap.core.messages import Ambiguous, InputError, Message, Note, Option
from truegap.core.names import ROLES, find_roles
from truegap.core.options import ReadOptions, only
from truegap.core.private import TEXT_ROLES
from truegap.core.run import Input
from truegap.core.scores import Scores
from truegap.core.spec import Metric
from truegap.core.units import counted
from truegap.describe import DescribeOptions
from truegap.describe.commands import Suggestion, pinned, read_back, suggestions, words_for
from truegap.describe.export import write_tidy
from truegap.estimate.means import Mean
from truegap.estimate.study import Study
from truegap.formats.frames import is_path
from truegap.formats.read import read_tables
from truegap.formats.table import NO_METRIC, Table
from truegap.infer.identity import counted_once
from truegap.infer.inference import Record, recording
from truegap.infer.layout import Wanted
from truegap.infer.metrics import measure
from truegap.infer.repeats import latest_runs
from truegap.infer.resolve import scores_of
from truegap.infer.tidy import Tidy
from truegap.infer.verdicts import read_verdicts
from truegap.infer.versions import choose
from truegap.render.blocks import Block, Command, Grid, Heading, Headline, Text
from truegap.render.result import Result
from truegap.sections.summary import case_notes

# MERGED: The result of `describe`.


_MOST_ROWS = 40


@dataclass(frozen=True)
class VersionSeen:
    version: str
    cases: int
    answers: int
    unscored: int
    date: str | None


@dataclass(frozen=True)
class MetricSeen:
    """A column that `--metric` could name."""

    name: str
    scale: str
    used: bool


@dataclass(frozen=True)
class ColumnSeen:
    """`values` lists those of a column that has only a few short ones."""

    name: str
    role: str | None
    filled: int
    distinct: int
    values: tuple[str, ...]

    @property
    def content(self) -> str:
        return ", ".join(self.values) or counted(self.distinct, "value")


@dataclass(frozen=True)
class ReadingSeen:
    """`rivals` are the other plausible values, which a verdict would have to survive."""

    what: str
    value: str
    because: str
    rivals: tuple[str, ...] = ()

    @property
    def reason(self) -> str:
        return f"{self.because}; or {' or '.join(self.rivals)}" if self.rivals else self.because


@dataclass(frozen=True, kw_only=True, repr=False)
class Description(Result):
    """What was understood. `assumed` are the flags that were taken to get past `problems`.

    `settings` is the text for pyproject.toml that would say outright what `readings` inferred.
    """

    formats: tuple[str, ...]
    cases: int | None = None
    versions: tuple[VersionSeen, ...] = ()
    metrics: tuple[MetricSeen, ...] = ()
    columns: tuple[ColumnSeen, ...] = ()
    readings: tuple[ReadingSeen, ...] = ()
    settings: str | None = None
    problems: tuple[str, ...] = ()
    assumed: str | None = None
    commands: tuple[Suggestion, ...] = ()
    written: str | None = None

    def body(self) -> Iterator[Block]:
        yield self._headline()
        yield from (Text(line) for problem in self.problems for line in problem.split("\n"))
        if self.assumed:
            yield Text(f"What follows is for {self.assumed}, the first choice.")
        width = 5 if any(one.date for one in self.versions) else 4
        rows = [
            (one.version, f"{one.cases:,}", f"{one.answers:,}", f"{one.unscored:,}", one.date or "")
            for one in self.versions
        ]
        columns = ("version", "cases", "answers", "unscored", "date")
        yield from _table(
            "Versions", columns[:width], [row[:width] for row in rows], "lrrrl"[:width]
        )
        yield from _table(
            Message("Metrics (choose with {})", Option("metric"))
            if len(self.metrics) > 1
            else "Metric",
            (),
            [(one.name, one.scale, "used" if one.used else "") for one in self.metrics],
            "lll",
        )
        yield from _table(
            "Columns",
            ("column", "role", "filled", "holds"),
            [(one.name, one.role or "", f"{one.filled:,}", one.content) for one in self.columns],
            "llrl",
        )
        yield from _table(
            "How it was read",
            ("what", "read as", "because"),
            [(one.what, one.value, one.reason) for one in self.readings],
            "lll",
        )
        if self.settings:
            yield Text("To pin these readings, put this in pyproject.toml:")
            yield from map(Command, self.settings.splitlines())
        if self.written:
            yield Text(f"Wrote the tidy table to {self.written}.")
        for suggestion in self.commands:
            yield Text(suggestion.question)
            yield Command(suggestion.command)

    def frame_rows(self) -> Iterable[object]:
        return self.versions

    def _headline(self) -> Headline:
        form = " and ".join(self.formats)
        if self.cases is None:
            return Headline("NOT USABLE", f"as it stands ({form})", "bad")
        held = counted(len(self.versions), "version") if self.versions else "side-by-side verdicts"
        found = f"{form}: {held}, {counted(self.cases, 'case')}"
        if self.problems:
            return Headline("NEEDS A CHOICE" if self.assumed else "HAS A PROBLEM", found, "unsure")
        return Headline("READY", found, "good")


def _table(
    title: str, columns: tuple[str, ...], rows: list[tuple[str, ...]], align: str
) -> Iterator[Block]:
    if rows:
        yield Heading(title)
        yield Grid(columns, tuple(rows[:_MOST_ROWS]), align)
    if len(rows) > _MOST_ROWS:
        yield Text(f"And {len(rows) - _MOST_ROWS:,} more, which --json lists.")


# MERGED: What each column holds, and which could be the score.


_FEW, _SHORT = 6, 24


def columns_of(tables: list[Table], parts: list[Tidy]) -> tuple[ColumnSeen, ...]:
    """Without `parts`, the tables could not be read, and a role is only what a name suggests."""
    roles: dict[str, str] = {}
    cells: dict[str, list[pl.Series]] = {}
    for table in tables:
        for column in table.frame:
            cells.setdefault(column.name, []).append(column.cast(pl.String))
        roles |= {column: role for role, column in table.roles.items() if role != "score"}
        if not parts and not table.roles:
            found = find_roles(table.frame.columns, ())
            roles |= {name: role + "?" for role, names in found.items() for name in names}
    for layout in (part.layout for part in parts):
        roles |= {column: role for role, column in layout.roles.items()}
        roles |= {} if layout.first_decides else dict.fromkeys(layout.others, "score")
        roles |= dict.fromkeys(layout.case, "case") | dict.fromkeys(layout.wide, "a version")
    return tuple(
        _column(name, roles.get(name), pl.concat(found).replace("", None).drop_nulls())
        for name, found in cells.items()
        if roles.get(name) != "content" and name != NO_METRIC
    )


def _column(name: str, role: str | None, cells: pl.Series) -> ColumnSeen:
    distinct = cells.hash().n_unique()
    roles = {role, *find_roles([name.rpartition(".")[2]], ())}
    # What a user or a model wrote stays out of a description.
    few = distinct <= min(_FEW, len(cells) // 2) and roles.isdisjoint(TEXT_ROLES)
    values = cells.unique().sort().to_list() if few else []
    shown = values if all(len(value) <= _SHORT for value in values) else []
    return ColumnSeen(name, role, len(cells), distinct, tuple(shown))


def metrics_of(parts: list[Tidy], scores: Scores) -> tuple[MetricSeen, ...]:
    """The metric in use, then a log's other metrics, or any other column of a table that fits."""
    named = [metric for part in parts for metric in part.table.metrics]
    others = named or [name for name in scores.columns if scores.find(name) not in ROLES]
    read = {
        one.name: MetricSeen(
            one.name, _scale(one), one is scores.metric or not scores.first_decides
        )
        for one in scores.metrics
    }
    return (
        *read.values(),
        *_usable(scores, [one for one in dict.fromkeys(others) if one not in read]),
    )


def _usable(scores: Scores, names: list[str]) -> Iterator[MetricSeen]:
    for name in names:
        try:
            if (column := scores.find(name)) and scores.frame[column].count():
                yield MetricSeen(name, _scale(measure(scores, name).metric), used=False)
        except InputError:
            continue


def _scale(metric: Metric) -> str:
    scale = metric.scale
    return f"{scale}, lower is better" if scale.lower_is_better else str(scale)


# MERGED: What was understood of these results?


_EVERY_ROW = Wanted(several=True, dated=True, by_answer=True)
_UNPAIRABLE = "The versions use the same ids for different questions, so no case is paired."


@dataclass
class _Progress:
    """How far reading got, taking the first choice wherever it was refused as ambiguous."""

    tables: list[Table] = field(default_factory=list)
    parts: list[Tidy] = field(default_factory=list)
    scores: Scores | None = None
    record: Record = field(default_factory=Record)
    notes: tuple[Note, ...] = ()
    problems: list[str] = field(default_factory=list)
    assumed: dict[str, Any] = field(default_factory=dict)


def describe(sources: Sequence[object], given: DescribeOptions) -> Description:
    out, options = given.get("out"), only(ReadOptions, given)
    progress = _read(sources, options)
    tables = [part.table for part in progress.parts] or progress.tables
    found = Description(
        formats=tuple(dict.fromkeys(table.format for table in tables)),
        columns=columns_of(tables, progress.parts),
        problems=tuple(progress.problems),
        inputs=tuple(Input(t.name, t.format, len(t.frame), {}, t.sha256) for t in tables),
    )
    if out is not None and (progress.scores is None or set(progress.assumed) - {"metric"}):
        raise InputError("\n".join([*progress.problems, f"Nothing was written to {out}."]))
    paths = [os.fspath(source) if is_path(source) else "FILE" for source in sources]
    if (scores := progress.scores) is None:
        return _as_verdicts(found, tables, paths)
    study = Study(scores, Mean())
    metrics = metrics_of(progress.parts, scores)
    commands = suggestions(study, paths, {**options, **progress.assumed})
    if out is not None:
        # Under the name "score", a metric whose direction is unknown would seem to have one.
        chosen = not (progress.assumed or scores.others or scores.scale.lower_is_better is None)
        write_tidy(scores, out, progress.tables, chosen)
        assumed = dict(progress.assumed)
        if not chosen and scores.first_decides:
            assumed["metric"] = [metric.name for metric in scores.metrics]
        commands = suggestions(study, [os.fspath(out)], read_back(scores, assumed, chosen), True)
    problems = list(found.problems)
    if scores.unpairable:
        problems.append(next(filter(None, (table.unpairable for table in tables)), _UNPAIRABLE))
    readings = progress.record.readings
    own = {column for table in progress.tables for column in table.frame.columns}
    return replace(
        found,
        cases=scores.frame["case"].n_unique(),
        columns=tuple(one for one in found.columns if one.name in own or scores.find(one.name)),
        problems=tuple(problems),
        readings=tuple(
            ReadingSeen(one.what, one.value, one.because, tuple(one.rivals)) for one in readings
        ),
        settings=pinned(scores, readings, {**options, **progress.assumed}),
        versions=tuple(_versions(study)),
        metrics=metrics,
        assumed=shlex.join(words_for(progress.assumed)) or None,
        commands=tuple(commands),
        written=None if out is None else os.fspath(out),
        notes=tuple(dict.fromkeys([*progress.notes, *case_notes(study, [*study.cases.values()])])),
        inputs=scores.inputs,
    )


def _as_verdicts(found: Description, tables: list[Table], paths: list[str]) -> Description:
    """A table with no scores may hold a judge's side-by-side verdicts."""
    if any(one.role == "score?" for one in found.columns):
        return found
    try:
        verdicts = read_verdicts(tables[0])
    except InputError:
        return found
    frame, versions = verdicts.frame, verdicts.versions
    if len(tables) > 1 or len(versions) < 2:
        return found
    names = [] if verdicts.lettered else ["--old", versions[0], "--new", versions[1]]
    command = shlex.join(["truegap", "side-by-side", *paths, *names])
    commands = [Suggestion(f"Does {versions[1]} win against {versions[0]}?", command)]
    if len(versions) > 2:
        commands.append(
            Suggestion("Which version is best?", shlex.join(["truegap", "rank", *paths]))
        )
    roles = {column: role for role, column in verdicts.origin.input.columns.items()}
    return replace(
        found,
        cases=frame["_case"].n_unique(),
        columns=tuple(replace(one, role=roles.get(one.name)) for one in found.columns),
        problems=(),
        commands=tuple(commands),
    )


def _read(sources: Sequence[object], given: ReadOptions) -> _Progress:
    progress = _Progress()
    while True:
        options = cast(ReadOptions, {**given, **progress.assumed})
        try:
            progress.tables = progress.tables or read_tables(sources, options)
            progress.record, progress.parts, progress.scores = Record(), [], None
            with recording(progress.record):
                progress.scores = scores_of(progress.tables, options, _EVERY_ROW, progress.parts)
                progress.notes = progress.scores.notes
                _as_compared(progress, progress.scores)
        except InputError as error:
            progress.problems.append(error.message)
            # A pipe cannot be read again.
            again = progress.tables or all(is_path(s) and os.path.exists(s) for s in sources)  # noqa: PTH110
            if isinstance(error, Ambiguous) and not options.get(error.option) and again:
                progress.assumed[error.option] = error.choices[0]
                continue
            if not progress.tables:
                raise
        return progress


def _as_compared(progress: _Progress, scores: Scores) -> None:
    """Add the readings that only a comparison makes, which the tidy table must not."""
    if scores.options.get("pair_by") != "id":
        scores = counted_once(scores)
    if len(scores.versions) > 1:
        scores = latest_runs(scores, scores.versions)
    progress.notes = scores.notes
    if len(scores.versions) == 2:
        with suppress(InputError):
            choose(scores, None, None)


def _versions(study: Study) -> Iterator[VersionSeen]:
    frame, dates = study.scores.frame, {}
    if "date" in frame:
        date = pl.col("date").cast(pl.String)
        one = frame.group_by("version").agg(date.min(), kinds=date.n_unique()).filter(kinds=1)
        dates = dict(one.select("version", "date").iter_rows())
    for name, cases in study.cases.items():
        answers = cases.total(cases.frame["answers"])
        yield VersionSeen(name, cases.size, answers, cases.unscored, dates.get(name))
