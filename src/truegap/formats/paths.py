"""From a path that a user gave to the files that it stands for."""

import glob
import os
import re
from itertools import islice
from pathlib import Path

from truegap.errors import InputError, quoted
from truegap.formats import limits
from truegap.formats.source import STDIN

_RESULTS = re.compile(r"(?i)\.(csv|tsv|json|jsonl|ndjson|eval|xml|xlsx|parquet)(\.gz)?$")
_LM_EVAL = re.compile(r"(?!samples_).+_(\d{4}-[-T.\d]+)\.json(\.gz)?")
_HELM = re.compile(r"(run_spec|stats)\.json(\.gz)?")


def files_of(name: str) -> tuple[list[str], bool]:
    """The files, and whether they were found in a folder or by a pattern, not named one by one."""
    if "\0" in name or not name:
        raise InputError(f"{quoted(name)} is not the name of a file.")
    # `os.path` answers False for a name that is too long, where Path raises.
    if os.path.isdir(name):  # noqa: PTH112
        if not (files := _within(name)):
            raise InputError(
                f"The folder {name} holds no results: no CSV, TSV, JSON, JSON Lines, XML, xlsx, "
                "Parquet or .eval file."
            )
    elif name != STDIN and not os.path.lexists(name) and re.search(r"[*?[]", name):
        found = sorted(islice(glob.iglob(name, recursive=True), limits.FILES + 1))  # noqa: PTH207
        files = [file for one in found for file in (_within(one) if Path(one).is_dir() else [one])]
        if not files:
            raise InputError(f"No file matches {name}.")
    else:
        files = _answers_for(name)
        return files or [name], bool(files)
    if len(files) > limits.FILES:
        raise InputError(f"{name} has over {limits.FILES:,} files, which is the limit. Name fewer.")
    return list(dict.fromkeys(one for file in files for one in _answers_for(file) or [file])), True


def _within(folder: str) -> list[str]:
    found: list[str] = []
    for place, folders, files in os.walk(folder):
        folders[:] = (name for name in folders if not name.startswith((".", "node_modules")))
        # "~$" marks the lock of an open workbook.
        shown = (name for name in files if not name.startswith((".", "~$")))
        found += (str(Path(place, name)) for name in shown if _RESULTS.search(name))
        if len(found) > limits.FILES:
            break
    return sorted(found, key=_in_counting_order)


def _in_counting_order(name: str) -> list[str]:
    """run2 comes before run10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def _answers_for(name: str) -> list[str]:
    """A harness's summary of a run stands for the files of answers beside it."""
    path = Path(name)
    if summary := _LM_EVAL.fullmatch(path.name):
        pattern = f"samples_*_{summary[1]}.jsonl*"
    elif _HELM.fullmatch(path.name):
        pattern = "per_instance_stats.json*"
    else:
        return []
    return sorted(map(str, path.parent.glob(pattern))) if os.path.isfile(name) else []  # noqa: PTH113
