"""Which files are one run, in which order the runs came, and what each version is called."""

import os
import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from itertools import groupby
from pathlib import Path

import polars as pl

from truegap.core.run import Run
from truegap.formats.source import stem_of
from truegap.formats.table import LogHeader, Table
from truegap.infer.logs import task_of, time_of
from truegap.infer.tidy import Tidy

_SHARD = re.compile(r"(?i)(?<![a-z])(part|shard|chunk|worker)[-_]?\d+|\d+[-_]of[-_]\d+")
_TIME_STAMP = re.compile(r"\d{4}-?\d\d-?\d\d[T_]\d\d")
# Shards start together. Fresh cases on another day are another run.
_SHARDS_WITHIN = timedelta(hours=12)


@dataclass(frozen=True, eq=False)
class Files:
    """The files of one run: its tasks, or its shards. Most often there is just one."""

    parts: tuple[Tidy, ...]

    @property
    def table(self) -> Table:
        return self.parts[0].table

    @property
    def run(self) -> LogHeader:
        return self.table.run or LogHeader()

    @cached_property
    def versions(self) -> tuple[str | None, ...]:
        return tuple(dict.fromkeys(version for part in self.parts for version in part.versions))

    @cached_property
    def tasks(self) -> set[str | None]:
        return {task_of(part.table) for part in self.parts}

    @cached_property
    def date(self) -> str | None:
        dates = [part.table.run.date for part in self.parts if part.table.run]
        return min(filter(None, dates), key=time_of, default=None)

    def run_of(self, version: str) -> Run:
        """The run of one of the versions in these files, under the name that it will go by."""
        inputs = tuple(part.origin.input for part in self.parts)
        return Run(version, inputs, self.date, all(part.table.finished for part in self.parts))

    @property
    def start(self) -> datetime | None:
        return time_of(self.date) if self.date else None

    @cached_property
    def place(self) -> Path:
        """The file, or the folder that holds all of them."""
        paths = [part.table.path or Path(part.table.name) for part in self.parts]
        mixed = len({path.is_absolute() for path in paths}) > 1
        return Path(os.path.commonpath([path.absolute() if mixed else path for path in paths]))


def runs_of(parts: Sequence[Tidy]) -> list[Files]:
    """Runs in the order given; those of one folder or pattern oldest first, if they have dates."""
    runs: list[Files] = []
    for folder, block in groupby(parts, lambda part: part.table.found_in):
        in_folder = [Files((part,)) for part in block]
        if folder is not None and all(files.start for files in in_folder):
            in_folder.sort(key=lambda files: files.start or 0)
        runs += in_folder
    if len(runs) > 1:
        for key in (_by_run_id, _by_model, _by_shard_name):
            runs = _joined(runs, key)
    return runs


def _by_run_id(files: Files) -> Hashable:
    return files.run.id and (files.run.id, files.run.model, files.table.format)


def _by_model(files: Files) -> Hashable:
    table = files.table
    return table.run and table.found_in and (table.found_in, table.run.model, table.format)


def _by_shard_name(files: Files) -> Hashable:
    path = files.table.path
    if files.table.run or path is None or not _SHARD.search(path.name):
        return None
    # Two files named one by one are the old and the new, whatever they are called.
    return files.table.found_in and (path.parent, _SHARD.sub("", path.name))


def _joined(runs: list[Files], key: Callable[[Files], Hashable]) -> list[Files]:
    """Each run joins the latest one with its key, unless it runs the same cases again."""
    joined: list[Files] = []
    latest: dict[Hashable, int] = {}
    for files in runs:
        at = latest.get(name := key(files))
        if name and at is not None and _continues(joined[at], files):
            joined[at] = Files((*joined[at].parts, *files.parts))
        else:
            latest[name] = len(joined)
            joined.append(files)
    return joined


def _continues(first: Files, second: Files) -> bool:
    if first.table.run is None:
        return True
    if first.versions != second.versions:
        return False
    apart = first.start and second.start and abs(second.start - first.start) > _SHARDS_WITHIN
    if apart and first.tasks & second.tasks:
        return False
    for part in second.parts:
        task = task_of(part.table)
        same = [earlier.frame["case"] for earlier in first.parts if task_of(earlier.table) == task]
        if same and part.frame["case"].is_in(pl.concat(same).implode()).any():
            return False
        # Two tasks that ask the same questions are two ways of prompting, not twice the cases.
        asked = [
            earlier.frame["_content"] for earlier in first.parts if "_content" in earlier.frame
        ]
        if asked and "_content" in part.frame:
            questions, others = part.frame["_content"].unique(), pl.concat(asked).unique()
            if 2 * questions.is_in(others.implode()).sum() >= min(len(questions), len(others)):
                return False
    return True


def in_order(runs: list[Files]) -> bool:
    """Whether the order of the versions says which came first."""
    if len(runs) == 1:
        return runs[0].table.ordered
    if any(len(files.versions) > 1 for files in runs):
        return False
    for folder, block in groupby(runs, lambda files: files.table.found_in):
        in_folder = list(block)
        # In a folder, only a later run of the same model is surely the new one.
        if folder is not None and len(in_folder) > 1:
            starts = {files.start for files in in_folder} - {None}
            if len(starts) < len(in_folder) or len({files.run.model for files in in_folder}) > 1:
                return False
    return True


def version_names(runs: list[Files], typed: tuple[str, ...]) -> list[dict[str | None, str]]:
    """For each run, the name by which each of its versions will go, which no other has."""
    unnamed = [f"version {place + 1}" for place in range(len(runs))]
    if len(runs) == 2:
        unnamed = list(typed) if len(set(typed)) == 2 else ["old", "new"]
    ladders = {
        (place, source_name): _names(source_name or _name(files) or unnamed[place], files, place)
        for place, files in enumerate(runs)
        for source_name in files.versions
    }
    same_name: dict[str, list[tuple[int, str | None]]] = {}
    for key, ladder in ladders.items():
        same_name.setdefault(ladder[0], []).append(key)
    names: list[dict[str | None, str]] = [dict.fromkeys(files.versions, "") for files in runs]
    for keys in same_name.values():
        steps = zip(*(ladders[key] for key in keys), strict=True)
        step = next(step for step in steps if "" not in step and len(set(step)) == len(keys))
        for (place, source_name), name in zip(keys, step, strict=True):
            names[place][source_name] = name
    used = Counter(name for source_name in names for name in source_name.values())
    return [
        {
            source_name: f"{name} ({place + 1})" if used[name] > 1 else name
            for source_name, name in run_names.items()
        }
        for place, run_names in enumerate(names)
    ]


def _name(files: Files) -> str | None:
    if len(files.parts) == 1 or files.run.model:
        return files.table.version
    stem = stem_of(files.table.path or files.place)
    shard = _SHARD.search(stem)
    return (stem[: shard.start()].strip("-_. ") if shard else "") or files.place.absolute().name


def _names(version: str, files: Files, place: int) -> list[str]:
    """Names for a version, for when another run uses an earlier one; "" where there is none."""
    path, single = files.place, len(files.parts) == 1
    stem = stem_of(path) if single else path.name
    if version == stem:
        return [version, "", "", "", "", "", str(path), f"{path} ({place + 1})"]
    start = files.start
    details = [
        "" if _TIME_STAMP.search(stem) else stem,
        next(iter(files.tasks)) if len(files.tasks) == 1 else "",
        path.parent.name if single else "",
        start and f"{start:%Y-%m-%d}",
        start and f"{start:%Y-%m-%d %H:%M:%S}",
        path,
        place + 1,
    ]
    return [version, *(f"{version} ({detail})" if detail else "" for detail in details)]
