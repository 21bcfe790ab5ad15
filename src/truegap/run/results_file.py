"""The results file: one line of JSON for each answer, written as soon as it is scored.

A line has `case`, `version`, `score`, `digest`, `seed` and `budget`, and may have `error` and
`cluster`. Users keep these files to resume from, and `compare` reads them, so the format is fixed.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import count
from pathlib import Path
from threading import Lock
from typing import Any

from truegap.core.files import FileName, write_text
from truegap.core.messages import InputError, Note, UserText, listing
from truegap.core.units import counted
from truegap.run.cases import EvalCase

ResultRow = dict[str, Any]
_REQUIRED_KEYS = {"case", "version", "score", "seed", "budget"}


class ResultsFile:
    """An open results file.

    Args:
        name: The file to resume or to create. With None, a new file is always started, because an
            existing one could hold the scores of functions that have changed since.

    Attributes:
        path: Where the file is.
        rows: Its lines, by case and version. Of two lines for one answer, the first counts.
    """

    def __init__(self, name: FileName | None) -> None:
        self.rows: dict[tuple[str, str], ResultRow] = {}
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

    def add(self, row: ResultRow) -> None:
        """Append one answer's `row`. It is safe to call from several threads."""
        with self._lock, self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")
            self.rows[row["case"], row["version"]] = row

    def forget(self, keys: Iterable[tuple[str, str]]) -> None:
        """Remove the answers with these (case, version) `keys`, so that they are tried again."""
        if [self.rows.pop(key) for key in list(keys)]:
            write_text(self.path, "".join(json.dumps(row) + "\n" for row in self.rows.values()))

    def check_matches(self, cases: Iterable[EvalCase], versions: Sequence[str]) -> Iterator[Note]:
        """Check that the file can be resumed by a run of these `cases` and `versions`.

        Yields:
            A note if the file also holds other cases.

        Raises:
            InputError: If its scores are for other versions, or for a case that has since changed.
        """
        known = {case.id: case for case in cases}
        stored = {version: None for _, version in self.rows}
        if stored.keys() - set(versions) and set(versions) - stored.keys():
            raise InputError(
                "{} holds the versions {}, but this run is of {}. Give the same names=, or a new "
                "file in results=.",
                self.path,
                listing(stored),
                listing(versions),
            )
        for (name, _), row in self.rows.items():
            digests = {known[name].digest, row.get("digest")} if name in known else {None}
            if len(digests) > 1 and None not in digests:
                raise InputError(
                    "Case {} has changed since {} scored it. Give it a new id, or name a new file "
                    "in results=.",
                    UserText(name),
                    self.path,
                )
        if others := len({name for name, _ in self.rows} - known.keys()):
            yield Note(
                "other_cases",
                f"The results file also holds {counted(others, 'case')} that this run was not "
                "given. They stay in the file, and were not used.",
            )

    def _resume(self) -> None:
        with self.path.open("a+b") as file:
            file.seek(0)
            *lines, last = file.read().split(b"\n")
            for number, line in enumerate(lines, 1):
                if line.strip():
                    self._load_row(_parse(line), number)
            row = _parse(last)
            if row is None and b'{"case": '.startswith(last[:9]):
                # The process was killed while it wrote this line, so its score may be incomplete.
                file.truncate(file.tell() - len(last))
            else:
                self._load_row(row, len(lines) + 1)
                file.write(b"\n")

    def _load_row(self, row: object, number: int) -> None:
        if not isinstance(row, dict) or not row.keys() >= _REQUIRED_KEYS:
            raise InputError(
                f"{self.path}, line {number}: this is not a line that run_until_clear wrote, so "
                "the file was left as it is. Mend that line, or name a new file in results=."
            )
        self.rows.setdefault((row["case"], row["version"]), row)


def _parse(line: bytes) -> object:
    try:
        return json.loads(line)
    except ValueError:
        return None


def _new_file() -> Path:
    stem = f"truegap-run-{datetime.now():%Y%m%d-%H%M%S}"
    names = (Path(f"{stem}{f'-{attempt}' * (attempt > 1)}.jsonl") for attempt in count(1))
    return next(name for name in names if not name.exists())
