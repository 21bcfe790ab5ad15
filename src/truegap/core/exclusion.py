"""The cases that the user has retired with `--exclude`, and the note that accounts for them.

A case is listed by its id. One in a suite or a task may be listed as `suite/id`, as results show
it, or by its bare id, which then holds in every suite.
"""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from truegap.core.messages import Message, Note, Option, listing
from truegap.core.units import counted


@dataclass(frozen=True, eq=False)
class _PartialNote(Note):
    """The note on one suite or table. A call has one for each, until `with_one_note` joins them."""

    ids: tuple[str, ...] = field(metadata={"hidden": True})
    matched: frozenset[str] = field(metadata={"hidden": True})
    cases: frozenset[str] = field(metadata={"hidden": True})

    # Two suites may lose equally many cases, and their notes must not be taken for duplicates.
    __eq__ = object.__eq__
    __hash__ = object.__hash__


@dataclass(frozen=True)
class Exclusion:
    """The ids of the cases to leave out, in the order listed."""

    ids: tuple[str, ...]

    @classmethod
    def of(cls, entries: Iterable[object]) -> "Exclusion":
        """The exclusion of these `entries`, less their outer spaces, blank ones and repeats.

        >>> Exclusion.of([" q1 ", "", 7, "q1"]).ids
        ('q1', '7')
        """
        return cls(tuple(dict.fromkeys(filter(None, (str(entry).strip() for entry in entries)))))

    @classmethod
    def parse(cls, text: str) -> "Exclusion":
        r"""The exclusion of the lines of a file, as `line_for` writes them.

        >>> Exclusion.parse('q1\n"two\\nlines"\n"q3"').ids
        ('q1', 'two\nlines', '"q3"')
        """
        return cls.of(map(_id_on, re.split(r"[\r\n]+", text)))

    def by_case(self, path: Path | None, task: str | None) -> dict[str, list[str]]:
        """The listed ids, by the id that each would have within the file at `path`.

        >>> Exclusion(("qa/7", "sql/8")).by_case(Path("old/qa.csv"), None)
        {'qa/7': ['qa/7'], '7': ['qa/7'], 'sql/8': ['sql/8']}
        """
        prefixes = [f"{name}/" for name in (*_suite_names(path), task) if name]
        cases: dict[str, list[str]] = {}
        for listed in self.ids:
            spellings = [listed, *(listed.removeprefix(prefix) for prefix in prefixes)]
            for case in dict.fromkeys([*spellings, *([f"{task}/{listed}"] if task else [])]):
                cases.setdefault(case, []).append(listed)
        return cases

    def note(self, matched: Iterable[str], cases: Iterable[str]) -> Note:
        """The note that the listed ids which `matched` have left out these `cases`."""
        found, left_out = frozenset(matched), frozenset(cases)
        message = _account(self.ids, found, len(left_out))
        return _PartialNote("excluded", message, self.ids, found, left_out)

    def apply(self, frame: pl.DataFrame, column: str) -> tuple[pl.DataFrame, Note]:
        """The `frame` without the rows whose `column` holds a listed id, and the note on them."""
        listed = frame[column].is_in(self.ids).fill_null(False)
        cases = frame[column].filter(listed).unique()
        return frame.filter(~listed), self.note(cases, cases)


def line_for(case: str) -> str:
    r"""A case's id as a line of the file. One that no plain line can hold becomes a JSON string.

    >>> print(line_for("q1"), line_for("two\nlines"))
    q1 "two\nlines"
    """
    return case if case.isprintable() and _id_on(case) == case else json.dumps(case)


def _id_on(line: str) -> str:
    """Only a JSON string with an escape is decoded, so that an id may be in quotation marks."""
    if "\\" in line and line.lstrip().startswith('"'):
        with suppress(ValueError):
            return str(json.loads(line)).encode().decode()
    return line


def with_one_note(notes: Sequence[Note]) -> tuple[Note, ...]:
    """The `notes`, with those on excluded cases joined. An id need match in only one suite."""
    parts = list(dict.fromkeys(note for note in notes if isinstance(note, _PartialNote)))
    if not parts:
        return tuple(notes)
    matched = frozenset[str]().union(*(part.matched for part in parts))
    cases = frozenset[str]().union(*(part.cases for part in parts))
    joined = Note("excluded", _account(parts[0].ids, matched, len(cases)))
    return (joined, *(note for note in notes if not isinstance(note, _PartialNote)))


def _account(ids: Sequence[str], matched: frozenset[str], cases: int) -> Message:
    message = Message("Left out {} that {} lists.", counted(cases, "case"), Option("exclude"))
    if unmatched := [listed for listed in ids if listed not in matched]:
        noun = "ids" if len(unmatched) > 1 else "id"
        message += Message(" No case has the {} {}.", noun, listing(unmatched, 5))
    return message


def _suite_names(path: Path | None) -> list[str]:
    """The names that a file could have as a suite: the ends of its path, with any extension."""
    if path is None:
        return []
    ends = [Path(*path.parts[start:]) for start in range(len(path.parts))]
    stems = [end.with_suffix("") for end in ends]
    zipped = [stem.with_suffix("") for stem in stems if path.suffix == ".gz"]
    return [name.as_posix() for name in (*ends, *stems, *zipped)]
