"""Benchmarks of agents write a folder for each trial, with many files that are no results."""

import os
from collections.abc import Iterator
from pathlib import Path

from truegap.formats.source import opened
from truegap.formats.tools import json_keys

# The file that stands for the whole folder of a run: Harbor's, and terminal-bench's.
_RUN_FILES = {"result.json": "n_total_trials", "results.json": "trial_name"}


def run_file(folder: str) -> str | None:
    """The file that stands for a folder, if it is that of one run."""
    for name in _RUN_FILES:
        if _is_run(path := Path(folder, name)):
            return str(path)
    return None


def without_trials(files: list[str]) -> tuple[list[str], dict[Path, list[Path]]]:
    """The files outside any run's folder, with the runs' own; and Harbor's trials, by their job,
    where the job's file is not among them."""
    paths = {Path(file): file for file in files}
    runs: set[Path] = set()
    jobs: dict[Path, list[Path]] = {}
    for path in sorted(paths, key=lambda path: len(path.parts)):
        if path.name in _RUN_FILES and runs.isdisjoint(path.parents):
            if _is_run(path):
                runs.add(path.parent)
            elif path.name == "result.json" and "trial_uri" in _keys(path, False):
                jobs.setdefault(path.parent.parent, []).append(path)
    kept = [
        file
        for path, file in paths.items()
        if (runs.isdisjoint(path.parents) and jobs.keys().isdisjoint(path.parents))
        or (path.parent in runs and path.name in _RUN_FILES)
    ]
    return kept, jobs


def _is_run(path: Path) -> bool:
    # terminal-bench's mark is in its rows, since a trial's own file has the same name and keys.
    if not os.path.isfile(path):  # noqa: PTH113 (Path raises for a name that is too long)
        return False
    return _RUN_FILES[path.name] in _keys(path, path.name == "results.json")


def _keys(path: Path, of_rows: bool) -> Iterator[str]:
    with opened(str(path)) as source:
        found = [keys for _, keys, are_rows in json_keys(source) if are_rows == of_rows]
    return (key for keys in found for key in keys)
