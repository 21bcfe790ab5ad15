"""From a user's sources to the one table of scores."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

import polars as pl

from truegap.errors import InputError, listing, quoted
from truegap.formats.frames.objects import is_path, object_table
from truegap.formats.recognise import file_tables
from truegap.formats.table import NO_METRIC, Table
from truegap.infer.choices import chosen, chosen_tasks, task_of
from truegap.infer.comparable import alike
from truegap.infer.identity import by_content
from truegap.infer.layout import Wanted
from truegap.infer.reported import differences
from truegap.infer.runs import Files, in_order, runs_of, version_names
from truegap.infer.tidy import Tidy, tidy
from truegap.render.blocks import Note
from truegap.scores.table import Scores
from truegap.spec.metric import Metric
from truegap.spec.options.reading import ReadOptions
from truegap.spec.scale import find_scale, is_expense, sounds
from truegap.units import counted

# A folder of a hundred runs must not bring a hundred notes of one kind.
_NOTES_OF_A_KIND = 4


def read(sources: Sequence[object], options: ReadOptions, wanted: Wanted | None = None) -> Scores:
    """Read paths, data frames, mappings and sequences."""
    wanted = wanted or Wanted()
    return combine(tidy_all(read_tables(sources, options), options, wanted), options, wanted)


def read_tables(sources: Sequence[object], options: ReadOptions) -> list[Table]:
    """The cells of each source, before any is given a meaning."""
    if not sources:
        raise InputError("Give at least one file of results.")
    paths = [os.fspath(source) for source in sources if is_path(source)]
    if paths.count("-") > 1:
        raise InputError("Standard input can be read only once. Give a file in place of one -.")
    tables: list[Table] = []
    for place, source in enumerate(sources):
        if is_path(source):
            others = {os.path.normpath(path) for path in paths if path != os.fspath(source)}
            tables += file_tables(os.fspath(source), options, others)
        else:
            tables.append(object_table(source, f"source {place + 1}"))
    for option, form in (("sheet", "workbook"), ("records", "JSON")):
        if options.get(option) and not any(table.format.startswith(form) for table in tables):
            raise InputError(f"--{option} is for a {form} file, and there is none. Leave it out.")
    return tables


def tidy_all(tables: list[Table], options: ReadOptions, wanted: Wanted) -> list[Tidy]:
    tables = chosen_tasks(tables, options)
    return [tidy(*chosen(table, options), wanted, alone=len(tables) == 1) for table in tables]


def combine(parts: list[Tidy], options: ReadOptions, wanted: Wanted) -> Scores:
    """One table from several. Versions of different runs stay apart, whatever their names."""
    parts = alike(parts, options)
    first = next((part for part in parts if part.metric != NO_METRIC), parts[0])
    runs = runs_of(parts)
    names = version_names(runs, wanted.versions)
    parts = [part for files in runs for part in files.parts]
    frames = [
        frame.with_columns(_origin=pl.lit(place, pl.UInt32))
        for place, frame in enumerate(_frames(runs, names))
    ]
    frame = frames[0] if len(frames) == 1 else pl.concat(frames, how="diagonal_relaxed")
    versions = tuple(name for own in names for name in own.values())
    notes = list(_notes(runs, names, whole=not options.get("where")))
    if (pair_by := str(options.get("pair_by") or "content").lower()) not in ("content", "id"):
        raise InputError(f"--pair-by is {quoted(pair_by)}, but must be content or id.")
    unpairable = None
    if pair_by == "content":
        frame, clashes, unpairable = by_content(frame)
        notes += clashes
    origins = tuple(part.origin for part in parts)

    def where(row: int) -> str:
        return origins[int(frame["_origin"][row])].locate(frame["_row"][row])

    scale = options.get("scale") or first.table.scales.get(first.metric)
    lower = options.get("lower_is_better")
    if lower is None and any(part.metric in part.table.lower_is_better for part in parts):
        lower = True
    if lower is None and not is_expense(first.metric) and sounds(first.metric) == (False, True):
        message = (
            f"A higher {quoted(first.metric)} was taken as better, although the name suggests the "
            "opposite. Say which it is, with --lower-is-better or --higher-is-better."
        )
        notes.insert(0, Note("direction", message))
    keys: set[Literal["id", "position", "none"]] = {
        part.table.keyed if part.layout.case else "none" for part in parts
    }
    return Scores(
        frame=frame,
        versions=versions,
        metric=Metric(first.metric, find_scale(frame["score"], first.metric, where, scale, lower)),
        origins=origins,
        names=_column_names(parts, frame),
        notes=tuple(_few(notes)),
        keyed="id" if first.layout.wide else keys.pop() if len(keys) == 1 else "none",
        ordered=in_order(runs),
        unpairable=unpairable,
    )


def _frames(runs: list[Files], names: list[dict[str | None, str]]) -> Iterator[pl.DataFrame]:
    """Each file's rows, with their version, their run's date, and any task."""
    parts = [part for files in runs for part in files.parts]
    # Ids start again in each task. With one task a run, the questions show whether they match.
    by_task = len({task_of(part.table) for part in parts} - {None}) > 1 and (
        any(len(files.tasks) > 1 for files in runs)
        or not all("_content" in part.frame for part in parts)
    )
    for files, versions in zip(runs, names, strict=True):
        for part in files.parts:
            columns = {}
            if None in part.versions:
                columns["version"] = pl.lit(versions[None])
            elif any(own != name for own, name in versions.items()):
                named = {own: name for own, name in versions.items() if own is not None}
                columns["version"] = pl.col("version").replace_strict(named)
            if files.date:
                columns["date"] = pl.lit(files.date)
            if by_task and (task := task_of(part.table)):
                columns |= {"case": f"{task}/" + pl.col("case"), "task": pl.lit(task)}
                if "task" in part.frame:
                    columns["metadata.task"] = pl.col("task")
                if "_content" in part.frame:
                    columns["_content"] = f"{task}/" + pl.col("_content")
            elif len(files.parts) > 1 and not part.layout.case:
                columns["case"] = f"{part.table.name}/" + pl.col("case")
            yield part.frame.with_columns(**columns)


def _column_names(parts: list[Tidy], frame: pl.DataFrame) -> dict[str, str]:
    """The frame's column for each name in the sources. A column is shown by its last name here."""
    aliases = {
        alias: part.names[column]
        for part in parts
        for alias, column in part.table.aliases.items()
        if alias not in frame
    }
    return aliases | {own: name for part in reversed(parts) for own, name in part.names.items()}


def _notes(runs: list[Files], names: list[dict[str | None, str]], whole: bool) -> Iterator[Note]:
    """`whole` says that no rows were filtered out, so that a harness's own mean should match."""
    for files, versions in zip(runs, names, strict=True):
        for part in files.parts:
            yield from part.notes
            yield from differences(part, versions) if whole else ()
        if len(files.parts) > 1:
            tasks = sorted(filter(None, files.tasks))
            yield Note(
                "files_joined",
                f"Read {len(files.parts):,} files as one run of {listing(versions.values(), 3)}."
                + (
                    f" Every case of its tasks ({listing(tasks, 3)}) counts the same: see each "
                    "with --by task, or choose with --task."
                    if len(tasks) > 1
                    else ""
                ),
            )


def _few(notes: Iterable[Note]) -> Iterator[Note]:
    distinct = list(dict.fromkeys(notes))
    totals, shown = Counter(note.code for note in distinct), Counter[str]()
    for note in distinct:
        shown[note.code] += 1
        if shown[note.code] < _NOTES_OF_A_KIND or totals[note.code] == _NOTES_OF_A_KIND:
            yield note
        elif shown[note.code] == _NOTES_OF_A_KIND:
            more = totals[note.code] - _NOTES_OF_A_KIND
            yield Note(note.code, f"{note.message} The like holds {counted(more, 'more time')}.")
