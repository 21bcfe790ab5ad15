"""Choose which files of a folder or pattern hold results.

A harness leaves other files beside its logs, a user leaves data sets and settings there, and a
benchmark of agents writes a whole folder for each trial. None of those should be read as a version.
"""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from truegap.core.messages import Message, Note, listing
from truegap.formats.json_stream import JsonStream, scan_keys
from truegap.formats.source import Source, damaged, opened

# The file that stands for the whole folder of a run, in Harbor and in terminal-bench.
_HARBOR_FILE, _TERMINAL_BENCH_FILE = _RUN_FILES = ("result.json", "results.json")
_SETTINGS_FILE = re.compile(
    r"(?i)(run[-_])?(config|settings|params|args|meta|metadata|manifest|info|summary)\.\w+"
)


@dataclass(frozen=True)
class FileSelection:
    """The files of a folder or pattern that hold results.

    Attributes:
        files: The files that are each read as one table.
        harbor_trials: For each Harbor job whose own file is absent, the files of its trials.
        notes: A note on the files that were left out, if the user may expect them to be read.
    """

    files: list[str]
    harbor_trials: dict[Path, list[Path]]
    notes: tuple[Note, ...] = ()


def select_results(
    files: list[str], is_log: Callable[[Source], bool], is_json: Callable[[Source], bool]
) -> FileSelection:
    """Choose the files to read. If any is a log or an export (`is_log`), only those are read."""
    files, trials = _split_off_trials(files)
    logs: list[str] = []
    others: list[str] = []
    for file in files:
        with opened(file) as source:
            (logs if is_log(source) else others).append(file)
    if logs and others:
        log_suffixes = {Path(file).suffix for file in logs}
        for file in others:
            if Path(file).suffix in log_suffixes:
                _refuse_truncated_log(file, is_json)
        names = listing(map(os.path.basename, others), 3)
        message = Message("Read only the logs of harnesses, and not {}.", names)
        return FileSelection(logs, trials, (Note("other_files", message),))
    # A file such as {"temperature": 0.7} would otherwise be read as a version with one case.
    settings = [file for file in others if _SETTINGS_FILE.fullmatch(Path(file).name)]
    if 0 < len(settings) < len(files):
        message = Message("Left out {}, as files that describe a run.", listing(settings, 3))
        results = [file for file in files if not _SETTINGS_FILE.fullmatch(Path(file).name)]
        return FileSelection(results, trials, (Note("other_files", message),))
    return FileSelection(files, trials)


def run_file(folder: str) -> str | None:
    """The file that stands for `folder`, if that holds one run of Harbor or terminal-bench."""
    paths = (Path(folder, name) for name in _RUN_FILES)
    return next((str(path) for path in paths if _is_run_file(path)), None)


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
