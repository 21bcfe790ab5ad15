"""The runner's records: the ids and the order of the user's cases, and the file of their results.

Ids, digests and the order are all recorded in results files, so a change to how any of them is
computed would make a resumed run pay for its answers again.

The results file gets a line of JSON for each answer, as soon as it is scored. A line has `case`,
`version`, `score`, `digest`, `seed` and `budget`, and may have `error` and `cluster`. Users keep
these files to resume from, and `compare` reads them, so the format is fixed.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from itertools import count
from pathlib import Path
from threading import Lock
from typing import Any

from truegap.core.files import FileName, write_text
from truegap.core.messages import InputError, Note, UserText, listing
from truegap.core.units import counted

# The name of a case's field, or a function of the case.
CaseKey = str | Callable[[Any], object]
_ID_NAMES = ("case", "id", "case_id")
_LONGEST_ID = 80
ResultRow = dict[str, Any]
_REQUIRED_KEYS = {"case", "version", "score", "seed", "budget"}


@dataclass(frozen=True, eq=False)
class EvalCase:
    """One of the user's cases.

    Attributes:
        id: Its name in the results file.
        value: What the user's functions are called with.
        digest: A hash of `value`, to notice a change. None if the value has no stable form.
        cluster: The name of its cluster, if cases come in clusters.
    """

    id: str
    value: Any
    digest: str | None
    cluster: str | None


def identify_cases(cases: Any, case_id: CaseKey | None, cluster: CaseKey | None) -> list[EvalCase]:
    """Give each case its id, digest and cluster. The arguments are those of `run_until_clear`."""
    if hasattr(cases, "columns"):
        from truegap.formats.frames import to_records

        cases = to_records(cases, "cases")
    if isinstance(cases, str | bytes) or not isinstance(cases, Iterable):
        raise InputError(
            f"cases is a {type(cases).__name__}. Give a list of cases, a mapping from id to case, "
            "or a data frame."
        )
    entries = cases.items() if hasattr(cases, "items") else ((None, value) for value in cases)
    identified = [_identify(key, value, case_id, cluster) for key, value in entries]
    if not identified:
        raise InputError("There are no cases to run.")
    [(name, times)] = Counter(case.id for case in identified).most_common(1)
    if times > 1:
        raise InputError(
            "Case {} appears {} times. Copies are not fresh evidence: keep one, or give different "
            "cases different ids.",
            UserText(name),
            times,
        )
    if len({case.cluster is None for case in identified}) > 1:
        alone = next(case for case in identified if case.cluster is None)
        raise InputError("Case {} has no cluster. Give it one of its own.", UserText(alone.id))
    return identified


def _identify(
    key: object, value: Any, case_id: CaseKey | None, cluster: CaseKey | None
) -> EvalCase:
    digest = _digest(value)
    if case_id is not None:
        key = _required_field(value, case_id, "case_id")
    elif key is None and isinstance(value, str | int):
        key = value
    elif key is None:
        key = next(
            (field for name in _ID_NAMES if (field := _field(value, name)) is not None), None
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
        group = _required_field(value, cluster, "cluster")
    return EvalCase(name, value, digest, None if group is None else str(group))


def _field(value: Any, name: str) -> object:
    return value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)


def _required_field(value: Any, key: Any, keyword: str) -> object:
    if (field := key(value) if callable(key) else _field(value, key)) is None:
        raise InputError("{}= finds nothing in the case {}.", keyword, UserText(value))
    return field


def _digest(value: object) -> str | None:
    """A hash of the value, or None if another process could not compute the same one."""

    def serialisable(part: Any) -> object:
        if isinstance(part, set | frozenset):
            return sorted(map(str, part))
        if hasattr(part, "tolist"):
            return part.tolist()
        if " at 0x" in (text := repr(part)):
            return vars(part)
        return text

    try:
        return _hash(json.dumps(value, default=serialisable, sort_keys=True))
    except (TypeError, ValueError, RecursionError):
        return None


def _hash(text: str) -> str:
    return sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]


def shuffled(cases: Iterable[EvalCase], seed: int) -> list[EvalCase]:
    """The cases in a random order for this `seed`, which adding or removing some does not alter."""
    return sorted(cases, key=lambda case: _hash(f"{seed}:{case.id}"))


class ResultsFile:
    """An open results file. `rows` has its lines by case and version; of duplicates, the first.

    With no `name`, a new file is always started, because an existing one could hold the scores of
    functions that have changed since.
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
        if forgotten := set(keys):
            self.rows = {key: row for key, row in self.rows.items() if key not in forgotten}
            write_text(self.path, "".join(json.dumps(row) + "\n" for row in self.rows.values()))

    def check_matches(self, cases: Iterable[EvalCase], versions: Sequence[str]) -> Iterator[Note]:
        """Refuse a file of other versions or changed cases, and yield a note on extra cases."""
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
                    self._load_row(_parse_line(line), number)
            row = _parse_line(last)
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


def _new_file() -> Path:
    stem = f"truegap-run-{datetime.now():%Y%m%d-%H%M%S}"
    names = (Path(f"{stem}{f'-{attempt}' * (attempt > 1)}.jsonl") for attempt in count(1))
    return next(name for name in names if not name.exists())


def _parse_line(line: bytes) -> object:
    try:
        return json.loads(line)
    except ValueError:
        return None
