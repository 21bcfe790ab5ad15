"""The results file: one line of JSON for each answer, written as it arrives."""

import json
from collections.abc import Iterable
from datetime import datetime
from itertools import count
from pathlib import Path
from threading import Lock
from typing import Any

from truegap.errors import InputError
from truegap.files import FileName, write_text

Row = dict[str, Any]
_KEYS = {"case", "version", "score", "seed", "budget"}


class ResultsFile:
    """Without a name it starts a new file: an old one could hold an older version's scores."""

    def __init__(self, name: FileName | None) -> None:
        self.rows: dict[tuple[str, str], Row] = {}
        self._lock = Lock()
        try:
            self.path = _new_file() if name is None else Path(name)
            if self.path.suffix.lower() not in (".jsonl", ".ndjson"):
                raise InputError(
                    f"results is {name}, but is written as JSON lines: end it in .jsonl."
                )
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._resume()
        except OSError as error:
            raise InputError(f"Cannot write {error.filename}: {error.strerror}.") from error

    def _resume(self) -> None:
        with self.path.open("a+b") as file:
            file.seek(0)
            *lines, last = file.read().split(b"\n")
            for number, line in enumerate(lines, 1):
                if line.strip():
                    self._keep(_parse(line), number)
            row = _parse(last)
            if row is None and b'{"case": '.startswith(last[:9]):
                # A kill cut the line short, before its score could be trusted.
                file.truncate(file.tell() - len(last))
            else:
                self._keep(row, len(lines) + 1)
                file.write(b"\n")

    def _keep(self, row: object, number: int) -> None:
        if not isinstance(row, dict) or not row.keys() >= _KEYS:
            raise InputError(
                f"{self.path}, line {number}: this is not a line that run_until_clear wrote, so "
                "the file was left as it is. Mend that line, or name a new file in results=."
            )
        self.rows.setdefault((row["case"], row["version"]), row)

    def add(self, row: Row) -> None:
        with self._lock, self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")
            self.rows[row["case"], row["version"]] = row

    def forget(self, keys: Iterable[tuple[str, str]]) -> None:
        """Remove unscored answers, so that they are tried again."""
        if [self.rows.pop(key) for key in list(keys)]:
            write_text(self.path, "".join(json.dumps(row) + "\n" for row in self.rows.values()))


def _parse(line: bytes) -> object:
    try:
        return json.loads(line)
    except ValueError:
        return None


def _new_file() -> Path:
    stem = f"truegap-run-{datetime.now():%Y%m%d-%H%M%S}"
    names = (Path(f"{stem}{f'-{attempt}' * (attempt > 1)}.jsonl") for attempt in count(1))
    return next(name for name in names if not name.exists())
