"""The user's cases: an id for each that stays the same from run to run, and a random order."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from itertools import count
from pathlib import Path
from threading import Lock
from typing import Any

from truegap.core.files import FileName, write_text
from truegap.core.messages import InputError, UserText

# MERGED: The user's cases: an id for each that stays the same from run to run, and a random
# order.


Key = str | Callable[[Any], object]
_ID_NAMES = ("case", "id", "case_id")
_LONGEST_ID = 80


@dataclass(frozen=True, eq=False)
class Case:
    """`value` goes to the user's functions. `digest` tells whether it has changed since."""

    id: str
    value: Any
    digest: str | None
    cluster: str | None


def name_cases(cases: Any, case_id: Key | None, cluster: Key | None) -> list[Case]:
    if hasattr(cases, "columns"):
        from truegap.formats.frames import to_records

        cases = to_records(cases, "cases")
    if isinstance(cases, str | bytes) or not isinstance(cases, Iterable):
        raise InputError(
            f"cases is a {type(cases).__name__}. Give a list of cases, a mapping from id to case, "
            "or a data frame."
        )
    entries = cases.items() if hasattr(cases, "items") else ((None, value) for value in cases)
    named = [_case(key, value, case_id, cluster) for key, value in entries]
    if not named:
        raise InputError("There are no cases to run.")
    [(name, times)] = Counter(case.id for case in named).most_common(1)
    if times > 1:
        raise InputError(
            "Case {} appears {} times. Copies are not fresh evidence: keep one, or give different "
            "cases different ids.",
            UserText(name),
            times,
        )
    if len({case.cluster is None for case in named}) > 1:
        alone = next(case for case in named if case.cluster is None)
        raise InputError("Case {} has no cluster. Give it one of its own.", UserText(alone.id))
    return named


def shuffled(cases: Iterable[Case], seed: int) -> list[Case]:
    """A random order that adding, removing or reordering other cases does not disturb."""
    return sorted(cases, key=lambda case: _hash(f"{seed}:{case.id}"))


def _case(key: object, value: Any, case_id: Key | None, cluster: Key | None) -> Case:
    digest = _digest(value)
    if case_id is not None:
        key = _named(value, case_id, "case_id")
    elif key is None and isinstance(value, str | int):
        key = value
    elif key is None:
        key = next(
            (found for name in _ID_NAMES if (found := _field(value, name)) is not None), None
        )
    name = digest if key is None else str(key)
    if name is None:
        raise InputError(
            f"A {type(value).__name__} has no id by which to find its score again. Give case_id=, "
            "or a mapping from id to case."
        )
    if not 0 < len(name) <= _LONGEST_ID or name != name.strip() or not name.isprintable():
        name = _hash(name)
    group = _field(value, "cluster") if cluster is None else None
    if cluster not in (None, "none"):
        group = _named(value, cluster, "cluster")
    return Case(name, value, digest, None if group is None else str(group))


def _field(value: Any, name: str) -> object:
    return value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)


def _named(value: Any, key: Any, keyword: str) -> object:
    if (found := key(value) if callable(key) else _field(value, key)) is None:
        raise InputError("{}= finds nothing in the case {}.", keyword, UserText(value))
    return found


def _digest(value: object) -> str | None:
    """None for a value with no spelling that another process would repeat."""

    def spell(part: Any) -> object:
        if isinstance(part, set | frozenset):
            return sorted(map(str, part))
        if hasattr(part, "tolist"):
            return part.tolist()
        if " at 0x" in (text := repr(part)):
            return vars(part)
        return text

    try:
        return _hash(json.dumps(value, default=spell, sort_keys=True))
    except (TypeError, ValueError, RecursionError):
        return None


def _hash(text: str) -> str:
    return sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]


# MERGED: The results file: one line of JSON for each answer, written as it arrives.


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
