"""What was understood of these results?"""

import os
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

import polars as pl

from truegap.errors import Ambiguous, InputError
from truegap.estimate.statistics.mean import Mean
from truegap.estimate.study import Study
from truegap.files import FileName as FileName
from truegap.formats.frames.objects import is_path
from truegap.formats.table import Table
from truegap.infer.layout import Wanted
from truegap.infer.read import combine, read_tables, tidy_all
from truegap.infer.tidy import Tidy
from truegap.infer.told import without_directions
from truegap.infer.verdicts import read_verdicts
from truegap.questions.describe.columns import columns_of, metrics_of
from truegap.questions.describe.commands import read_back, suggestions, words_for
from truegap.questions.describe.export import write_tidy
from truegap.questions.parts.caveats import case_notes
from truegap.results.base import Input
from truegap.results.description import Description, Suggestion, VersionSeen
from truegap.scores.table import Scores
from truegap.spec.options.describe import DescribeOptions
from truegap.spec.options.option import only
from truegap.spec.options.reading import ReadOptions

_UNPAIRABLE = "The versions use the same ids for different questions, so no case is paired."


@dataclass
class _Reading:
    """How far reading got, taking the first choice wherever it was refused as ambiguous."""

    tables: list[Table] = field(default_factory=list)
    parts: list[Tidy] = field(default_factory=list)
    scores: Scores | None = None
    problems: list[str] = field(default_factory=list)
    assumed: dict[str, Any] = field(default_factory=dict)


def describe(sources: Sequence[object], given: DescribeOptions) -> Description:
    out, options = given.get("out"), only(ReadOptions, given)
    reading = _read(sources, options)
    tables = [part.table for part in reading.parts] or reading.tables
    found = Description(
        formats=tuple(dict.fromkeys(table.format for table in tables)),
        columns=columns_of(tables, reading.parts),
        problems=tuple(reading.problems),
        inputs=tuple(Input(t.name, t.format, len(t.frame), {}, t.sha256) for t in tables),
    )
    if out is not None and (reading.scores is None or set(reading.assumed) - {"metric"}):
        raise InputError("\n".join([*reading.problems, f"Nothing was written to {out}."]))
    paths = [os.fspath(source) if is_path(source) else "FILE" for source in sources]
    if (scores := reading.scores) is None:
        return _as_verdicts(found, tables, paths)
    study = Study(scores, Mean())
    metrics = metrics_of(reading.parts, scores)
    commands = suggestions(study, paths, {**options, **reading.assumed})
    if out is not None:
        write_tidy(scores, out, reading.tables, chosen=not reading.assumed)
        commands = suggestions(study, [os.fspath(out)], read_back(scores, reading.assumed), True)
    return replace(
        found,
        cases=scores.frame["case"].n_unique(),
        problems=(*found.problems, *[_UNPAIRABLE] * bool(scores.unpairable)),
        versions=tuple(_versions(study)),
        metrics=metrics,
        assumed=shlex.join(words_for(reading.assumed)) or None,
        commands=tuple(commands),
        written=None if out is None else os.fspath(out),
        notes=tuple(dict.fromkeys([*scores.notes, *case_notes(study, [*study.cases.values()])])),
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
    roles = {column: role for role, column in verdicts.origin.input.columns.items()}
    return replace(
        found,
        cases=frame["_case"].n_unique(),
        columns=tuple(replace(one, role=roles.get(one.name)) for one in found.columns),
        problems=(),
        commands=(Suggestion(f"Does {versions[1]} win against {versions[0]}?", command),),
    )


def _read(sources: Sequence[object], given: ReadOptions) -> _Reading:
    reading = _Reading()
    while True:
        options = cast(ReadOptions, {**given, **reading.assumed})
        try:
            reading.tables = reading.tables or read_tables(sources, options)
            columns = (name for table in reading.tables for name in table.frame.columns)
            options = without_directions(options, columns)
            reading.parts = tidy_all(reading.tables, options, Wanted())
            reading.scores = combine(reading.parts, options, Wanted())
        except InputError as error:
            reading.problems.append(str(error))
            # A pipe cannot be read again.
            again = reading.tables or all(is_path(s) and os.path.exists(s) for s in sources)  # noqa: PTH110
            if isinstance(error, Ambiguous) and not options.get(error.option) and again:
                reading.assumed[error.option] = error.choices[0]
                continue
            if not reading.tables:
                raise
        return reading


def _versions(study: Study) -> Iterator[VersionSeen]:
    frame, dates = study.scores.frame, {}
    if "date" in frame:
        date = pl.col("date").cast(pl.String)
        one = frame.group_by("version").agg(date.min(), kinds=date.n_unique()).filter(kinds=1)
        dates = dict(one.select("version", "date").iter_rows())
    for name, cases in study.cases.items():
        answers = cases.total(cases.frame["answers"])
        yield VersionSeen(name, cases.size, answers, cases.unscored, dates.get(name))
