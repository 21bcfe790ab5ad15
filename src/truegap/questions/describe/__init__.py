"""What was understood of these results?"""

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, cast

import polars as pl

from truegap.errors import Ambiguous, InputError
from truegap.estimate.statistics.mean import Mean
from truegap.estimate.study import Study
from truegap.formats.frames.objects import is_path
from truegap.formats.table import Table
from truegap.infer.copies import counted_once
from truegap.infer.layout import Wanted
from truegap.infer.read import read_tables, scores_of
from truegap.infer.readings import Record, recording
from truegap.infer.repeats import latest_runs
from truegap.infer.tidy import Tidy
from truegap.infer.verdicts import read_verdicts
from truegap.infer.versions import choose
from truegap.questions.describe.columns import columns_of, metrics_of
from truegap.questions.describe.commands import read_back, suggestions, words_for
from truegap.questions.describe.export import write_tidy
from truegap.questions.describe.pins import pinned
from truegap.questions.parts.caveats import case_notes
from truegap.render.blocks import Note
from truegap.results.base import Input
from truegap.results.description import Description, ReadingSeen, Suggestion, VersionSeen
from truegap.scores.table import Scores
from truegap.spec.options.describe import DescribeOptions
from truegap.spec.options.option import only
from truegap.spec.options.reading import ReadOptions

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
            progress.problems.append(str(error))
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
