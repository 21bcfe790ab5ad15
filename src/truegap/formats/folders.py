"""Choose which files of a folder or pattern hold results.

A harness leaves other files beside its logs, a user leaves data sets and settings there, and a
benchmark of agents writes a whole folder for each trial. None of those should be read as a version.
Nor should the files of a folder that has one for each case, which together make one table.
"""

import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from truegap.core.messages import InputError, Message, Note, listing
from truegap.core.names import find_roles
from truegap.formats import limits
from truegap.formats.json_records import lone_object
from truegap.formats.json_stream import JsonStream, scan_keys
from truegap.formats.nesting import are_single_cases, find_records
from truegap.formats.records import record_frame, with_nested_columns
from truegap.formats.shapes import (
    SAMPLE,
    are_alike,
    counts_cases,
    left_aside,
    pattern_of,
    results_among,
    score_evidence,
)
from truegap.formats.source import Source, damaged, opened, stem_of
from truegap.formats.table import Table

# The file that stands for the whole folder of a run, in Harbor and in terminal-bench.
_HARBOR_FILE, _TERMINAL_BENCH_FILE = _RUN_FILES = ("result.json", "results.json")
# Fewer files than this are not taken for a file for each case.
_FEWEST_CASES = 3
_KEY = re.compile(r'"(\w+)"\s*:')


@dataclass(frozen=True)
class FileSelection:
    """The files of a folder or pattern that hold results.

    Attributes:
        files: The files that are each read as one table.
        harbor_trials: For each Harbor job whose own file is absent, the files of its trials.
        notes: A note on the files that were left out, if the user may expect them to be read.
        are_logs: Whether a harness or a tool wrote the files.
    """

    files: list[str]
    harbor_trials: dict[Path, list[Path]]
    notes: tuple[Note, ...] = ()
    are_logs: bool = False


def select_results(
    files: list[str], is_log: Callable[[Source], bool], is_json: Callable[[Source], bool]
) -> FileSelection:
    """Choose the files to read. If any is a log or an export (`is_log`), only those are read."""
    files, trials = _split_off_trials(files)
    logs: list[str] = []
    others: list[str] = []
    plain: Counter[object] = Counter()
    for file in files:
        with opened(file) as source:
            # Thousands of files that open with the same keys need not each be recognised.
            keys = is_json(source) and tuple(_KEY.findall(source.head_text)[:4])
            if (keys and plain[keys] >= SAMPLE) or not is_log(source):
                plain[keys] += 1
                others.append(file)
            else:
                logs.append(file)
    if logs and others:
        log_suffixes = {Path(file).suffix for file in logs}
        for file in others:
            if Path(file).suffix in log_suffixes:
                _refuse_truncated_log(file, is_json)
        names = listing(map(os.path.basename, others), 3)
        message = Message("Read only the logs of harnesses, and not {}.", names)
        return FileSelection(logs, trials, (Note("other_files", message),), are_logs=True)
    return FileSelection(files, trials, are_logs=bool(logs))


def read_results(
    name: str,
    selection: FileSelection,
    read: Callable[[str], Table],
    may_be_cases: bool,
    named: Sequence[str],
) -> list[Table]:
    """The tables of the selected files of a folder or pattern, less any that hold no results.

    Args:
        name: The folder or pattern.
        selection: Its files.
        read: Reads one file as a table.
        may_be_cases: Whether a file may be the record of one case.
        named: The columns that the user named.
    """
    files = selection.files
    if selection.are_logs:
        return list(map(read, files))
    tables: dict[Table, str] = {}
    cases, lesser = _single_cases(files) if may_be_cases else ({}, set[str]())
    if cases:
        tables[with_nested_columns(_cases_table(name, cases, named), named)] = name
    errors = {}
    for file in files:
        if file not in cases and file not in lesser:
            try:
                tables[read(file)] = file
            except InputError as error:
                errors[file] = error
    kept = results_among(list(tables))
    for file, failure in errors.items():
        if not kept or not _is_small_object(file):
            raise failure
    read_files = {*cases, *(tables[table] for table in kept)}
    if aside := [Path(file).name for file in files if file not in read_files]:
        kept[0] = kept[0].with_notes(left_aside("other_files", dict.fromkeys(aside), name))
    return kept


def run_file(folder: str) -> str | None:
    """The file that stands for `folder`, if that holds one run of Harbor or terminal-bench."""
    paths = (Path(folder, name) for name in _RUN_FILES)
    return next((str(path) for path in paths if _is_run_file(path)), None)


def _single_cases(files: list[str]) -> tuple[dict[str, dict[str, Any]], set[str]]:
    """The record in each file that is one case's, and the other files that each case has too."""
    candidates = [file for file in files if ".json" in Path(file).name.lower()]
    if len(candidates) < _FEWEST_CASES:
        return {}, set()
    families: list[dict[str, dict[str, Any]]] = []
    shapes: list[Counter[str]] = []
    are_runs: set[int] = set()
    for file in candidates:
        with opened(file) as source:
            is_small = source.size <= 16 * limits.MB
            record = lone_object(source) if is_small and "{" in source.head_text[:99] else None
        if not record:
            continue
        # The keys of a mapping from case to score differ from file to file.
        place = next((at for at, shape in enumerate(shapes) if _fits(record, shape)), len(shapes))
        if place == len(shapes):
            families.append({})
            shapes.append(Counter(record.keys()))
            if not are_single_cases([record], len(candidates)):
                are_runs.add(place)
        if place not in are_runs:
            families[place][file] = record
    every_family = families
    families = [
        family
        for family in families
        if len(family) >= _FEWEST_CASES
        and are_single_cases(list(family.values())[:SAMPLE], len(family))
    ]
    evidence = [
        score_evidence(
            found.rows if (found := find_records(list(family.values())[:SAMPLE], "")) else ()
        )
        for family in families
    ]
    if not families or (len(families[0]) < len(files) and not any(evidence)):
        return {}, set()
    best = max(zip(evidence, map(len, families), range(len(families)), strict=True))[2]
    cases = families[best]
    # A case that failed may have another shape, and must not be lost.
    folders = {Path(file).parent for file in cases}
    series = {(Path(file).parent.parent, pattern_of(Path(file).name)) for file in cases}
    for file, record in chain.from_iterable(family.items() for family in every_family):
        is_in_series = (Path(file).parent.parent, pattern_of(Path(file).name)) in series
        if is_in_series or (
            Path(file).parent in folders and set(find_roles(list(record), ())) & {"error"}
        ):
            cases = cases if file in cases else cases | {file: record}
    lesser = {
        file
        for family, sure in zip(families, evidence, strict=True)
        if sure < evidence[best]
        for file in family
    }
    return cases, lesser - set(cases)


def _fits(record: dict[str, Any], shape: Counter[str]) -> bool:
    return are_alike(record, shape) and not counts_cases(record)


def _cases_table(name: str, cases: dict[str, dict[str, Any]], named: Sequence[str]) -> Table:
    """One table of the files that each hold a case. Its path is a case's id, if it has no other."""
    files, records = list(cases), list(cases.values())
    root = Path(os.path.commonpath([Path(file).absolute() for file in files]))
    start = len(str(root).rstrip(os.sep)) + 1
    paths = [Path(str(Path(file).absolute())[start:]) for file in files]
    parts = {
        "file": list(map(stem_of, paths)),
        "folder": [path.parent.as_posix() for path in paths],
    }
    parts = {column: cells for column, cells in parts.items() if len(set(cells)) > 1}
    finest = max(parts, key=lambda column: len(set(parts[column])), default="")
    roles = find_roles(list(records[0]), ())
    distinct = {
        role: max(len({str(record.get(field)) for record in records}) for field in roles[role])
        for role in ("case", "question", "version")
        if role in roles
    }
    # Files that each name another version are its totals, and are given no id.
    if finest and 2 * max(distinct.values(), default=0) <= len(set(parts[finest])):
        parts["case"] = parts.pop(finest)
    elif finest:
        del parts[finest]
    rows = [
        {**record, **{column: cells[at] for column, cells in parts.items()}}
        for at, record in enumerate(records)
    ]
    found = find_records(rows, name, named)
    assert found, "a list is always a collection"
    digest = hashlib.sha256(json.dumps(rows).encode()).hexdigest()

    def locate(row: int) -> str:
        return paths[int(found.path_of(row)[0])].as_posix()

    frame = record_frame(found.rows, name)
    return Table(
        frame, name, "JSON, a file for each case", locate, root.name, sha256=digest, path=root
    )


def _is_small_object(file: str) -> bool:
    """Whether a file that gave no table is whole, and too small to be anything but settings."""
    with opened(file) as source:
        is_small = source.size < 4096 and source.head_text.lstrip().startswith("{")
        return (
            is_small
            and (record := lone_object(source)) is not None
            and not any(isinstance(item, list) and len(item) > 9 for item in record.values())
        )


def _split_off_trials(files: list[str]) -> tuple[list[str], dict[Path, list[Path]]]:
    """Drop the files inside a run's folder, except the one that stands for the run.

    Also returns Harbor's trials by their job's folder, where the job's file is not among `files`.
    """
    paths = {Path(file): file for file in files}
    runs: set[Path] = set()
    jobs: dict[Path, list[Path]] = {}
    for path in sorted(paths, key=lambda path: len(path.parts)):
        if path.name in _RUN_FILES and runs.isdisjoint(path.parents):
            if _is_run_file(path):
                runs.add(path.parent)
            elif path.name == _HARBOR_FILE and _has_key(path, "trial_uri"):
                jobs.setdefault(path.parent.parent, []).append(path)
    kept = [
        file
        for path, file in paths.items()
        if (runs.isdisjoint(path.parents) and jobs.keys().isdisjoint(path.parents))
        or (path.parent in runs and path.name in _RUN_FILES)
    ]
    return kept, jobs


def _is_run_file(path: Path) -> bool:
    if not os.path.isfile(path):  # noqa: PTH113 (Path raises for a name that is too long)
        return False
    if path.name == _TERMINAL_BENCH_FILE:
        # A single trial's file has the same name, and has this key at its top level.
        return _has_key(path, "trial_name", in_record=True)
    return _has_key(path, "n_total_trials")


def _has_key(path: Path, key: str, in_record: bool = False) -> bool:
    with opened(str(path)) as source:
        return any(scan.of_record == in_record and key in scan.keys for scan in scan_keys(source))


def _refuse_truncated_log(file: str, is_json: Callable[[Source], bool]) -> None:
    """A log that was cut short may not be recognised, and must not be left out as another file."""
    with opened(file) as source:
        if is_json(source):
            stream = JsonStream(source)
            while stream.peek():
                stream.skip()
        elif not source.head.strip() or file.endswith(".eval"):
            raise damaged(file, "it holds no log")
