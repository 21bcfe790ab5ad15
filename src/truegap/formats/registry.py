"""From a path to its tables. A format is recognised by content, and loaded only when it is met."""

import csv
import io
import json
import os
import re
from collections import deque
from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from truegap.core.messages import InputError, Message, Note, Option, listing
from truegap.core.options import ReadOptions
from truegap.formats import tools
from truegap.formats.records import with_paths
from truegap.formats.source import Progress, Source, damaged, files_of, opened
from truegap.formats.table import Table
from truegap.formats.tools.folders import run_file, without_trials

_ZIP, _OLD_WORKBOOK = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_OTHER_PACKING = (b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"7z\xbc\xaf", b"BZh91AY")
# A CSV can start with a bracket too: "[id],[score]", or a title such as "[draft] results".
_JSON = re.compile(r'\s*(\{\s*(["\'}]|$)|\[\s*([][{"]|$|(-?[\d.]+|true|false|null|NaN)\s*[],]))')
_PREFACED_JSON = re.compile(r'\s*((```|//|/\*|#).*\n\s*){1,20}(\[\s*)?\{\s*"')
_ABOUT_A_RUN = re.compile(
    r"(?i)(run[-_])?(config|settings|params|args|meta|metadata|manifest|info|summary)\.\w+"
)
_XML = re.compile(r"\s*<([?!]|\w+[\s>])")


def file_tables(name: str, options: ReadOptions, named: Collection[str] = ()) -> list[Table]:
    """The tables of a file, folder or pattern. Files `named` in their own right are left out."""
    files, found = files_of(run_file(name) or name)
    with closing(Progress()) as progress:

        def table(file: str) -> Table:
            with opened(file, progress) as source:
                cells = _read(source, options)
                return replace(cells, sha256=source.sha256(), path=source.path)

        if not found:
            return [table(files[0])]
        files, jobs = without_trials([one for one in files if os.path.normpath(one) not in named])
        files, notes = _logs_first(files)
        tables = [
            replace(one, found_in=name) for one in (*map(table, files), *_jobs(jobs, options))
        ]
    return [replace(one, notes=(*one.notes, *notes)) for one in tables[:1]] + tables[1:]


def _jobs(jobs: dict[Path, list[Path]], options: ReadOptions) -> Iterator[Table]:
    for folder, trials in jobs.items():
        from truegap.formats.tools.harbor import read_trials

        if table := read_trials(folder, trials, tools.named_columns(options)):
            yield replace(table, path=folder)


def _read(source: Source, options: ReadOptions) -> Table:
    """With `records`, the user says outright where the rows are, and they are a plain table."""
    if options.get("records"):
        return with_paths(_table(source, options), tools.named_columns(options, "metric"))
    log = _log_reader(source, options)
    if log and (table := log()):
        return table
    return recognised(replace(_table(source, options), path=source.path), options)


def recognised(cells: Table, options: ReadOptions) -> Table:
    """A table or frame as the tool that wrote it means it, or else with its nested paths."""
    return with_paths(tools.as_export(cells, options), tools.named_columns(options, "metric"))


def _logs_first(files: list[str]) -> tuple[list[str], list[Note]]:
    """Beside its logs, a harness leaves other files of its own, and its user leaves data sets."""
    logs: list[str] = []
    others: list[str] = []
    for file in files:
        with opened(file) as source:
            (logs if _log_reader(source, {}) or _is_export(source) else others).append(file)
    if not logs:
        return _without_settings(files)
    if not others:
        return files, []
    kinds = {Path(file).suffix for file in logs}
    for file in (file for file in others if Path(file).suffix in kinds):
        _check_whole(file)
    message = Message(
        "Read only the logs of harnesses, and not {}.", listing(map(os.path.basename, others), 3)
    )
    return logs, [Note("other_files", message)]


def _without_settings(files: list[str]) -> tuple[list[str], list[Note]]:
    """`{"temperature": 0.7}` would read as a version with one case."""
    others = [file for file in files if _ABOUT_A_RUN.fullmatch(Path(file).name)]
    if len(others) in (0, len(files)):
        return files, []
    message = Message("Left out {}, as files that describe a run.", listing(others, 3))
    kept = [file for file in files if not _ABOUT_A_RUN.fullmatch(Path(file).name)]
    return kept, [Note("other_files", message)]


def _check_whole(file: str) -> None:
    """A log that is cut short may not show what it is, and must not pass for another file."""
    from truegap.formats.json_stream import JsonStream

    with opened(file) as source:
        if _JSON.match(_start(source)):
            stream = JsonStream(source)
            while stream.peek():
                stream.skip()
        elif not source.head.strip() or file.endswith(".eval"):
            raise damaged(file, "it holds no log")


def _start(source: Source) -> str:
    return source.head.decode(json.detect_encoding(source.head), errors="replace")


def _is_export(source: Source) -> bool:
    """Whether it is a tool's Parquet file, as the details of lighteval are."""
    if source.packed or not source.head.startswith(b"PAR1"):
        return False
    source.file.seek(0)
    try:
        return tools.export_of(list(pl.read_parquet_schema(source.file))) is not None
    except (pl.exceptions.PolarsError, OSError) as error:
        raise damaged(source.name, error) from None


def _log_reader(source: Source, options: ReadOptions) -> Callable[[], Table | None] | None:
    """What reads the source, if it is the log of a harness or a tool's JSON."""
    if source.head.startswith(_ZIP):
        from truegap.formats.harnesses.inspect_ai import is_log, read_archive
        from truegap.formats.source import Archive

        archive = Archive(source)
        if is_log(archive):
            return partial(read_archive, source, archive)
        archive.check_workbook()
    elif _JSON.match(start := _start(source)):
        from truegap.formats.harnesses import json_reader

        return json_reader(source) or tools.json_reader(source, options)
    elif _XML.match(start) and "testsuite" in start:
        from truegap.formats.harnesses.junit import read

        return partial(read, source)
    return None


def _table(source: Source, options: ReadOptions) -> Table:
    head, name, stem = source.head, source.name, source.stem
    if head.startswith(b"SQLite format 3"):
        raise InputError(
            "{} is a SQLite database, not a file of results. If it is an audit file, give the "
            "results and add {}, or run: truegap audit report {}",
            name,
            Option("labels", name),
            name,
        )
    if head.startswith(_OTHER_PACKING):
        raise InputError(f"{name} is packed with something other than gzip. Unpack it first.")
    if head.startswith(b"PAR1"):
        from truegap.formats.frames import parquet_table

        return parquet_table(source.read(), name, stem)
    if head.startswith((_ZIP, _OLD_WORKBOOK)):
        from truegap.formats.spreadsheets import workbook_table

        return workbook_table(source.read(), name, stem, options.get("sheet"))
    if _JSON.match(_start(source)):
        from truegap.formats.json_records import json_table

        tools.refuse_summary(source)
        return json_table(source, options.get("records"), tools.export_of)
    if _PREFACED_JSON.match(_start(source)):
        raise InputError(f"{name}, line 1: JSON cannot hold a comment or a code fence. Remove it.")
    if _XML.match(_start(source)):
        from truegap.formats.harnesses.junit import read

        return read(source)
    return _delimited_table(source, options.get("separator"))


def _delimited_table(source: Source, separator: str | None) -> Table:
    from truegap.formats.spreadsheets import as_written, delimited_table

    data = source.read()
    table = delimited_table(data, source.name, source.stem, separator)
    if {"Status", "Grader Reason"} <= set(table.frame.columns):
        from truegap.formats.harnesses.promptfoo_csv import read

        return read(source, table)
    if not data.endswith(b"\n") and tools.export_of(table.frame.columns):
        _check_last_row(source.name, data, table.frame.width)
    return replace(table, frame=as_written(table.frame, data))


def _check_last_row(name: str, data: bytes, width: int) -> None:
    """A program writes every cell of every row, so a short last row was cut."""
    rows = csv.reader(io.TextIOWrapper(io.BytesIO(data), "utf-8", errors="replace", newline=""))
    if len(next(rows)) == width and any(len(row) < width for row in deque(rows, maxlen=1)):
        raise damaged(name, "its last row stops before its last column")
