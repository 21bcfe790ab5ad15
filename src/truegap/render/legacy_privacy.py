"""A result, an error or a command with no question, answer or reason in it.

A user's text reaches an output in three ways: in the blocks made for reading it, as the name of a
case or a slice, and in quotes in a sentence. The first are dropped. In the others, whatever was
read as text gives way to a short id, which is the same in every run.
"""

import re
import shlex
from ast import literal_eval
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from hashlib import sha256
from typing import Any, TypeVar

import polars as pl

from truegap.core.private import Texts

Found = TypeVar("Found")

# The fields of a result that hold cells of a user's table, and no words of ours.
_CELLS = ("case", "slice", "cluster", "value", "values")
# `errors.quoted` cuts a text to 60 characters, so a text is known by fewer than that.
_QUOTED, _KEY = 60, 40
# A shorter text may stand inside an id by chance.
_TELLING = 12
_STRING = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")


@dataclass(frozen=True)
class Hider:
    tables: Sequence[Texts]

    def __call__(self, values: Sequence[str]) -> list[str]:
        """The values, with a short id in place of each that is text."""
        private = self._private(values)
        return [_short_id(value) if value in private else value for value in values]

    def result(self, result: Found) -> Found:
        """A result or a message. One pass gathers its names and quotes, the next hides them."""
        seen: list[str] = []

        def gather(text: str, is_cell: bool) -> str:
            seen.extend([text] if is_cell else (text[a:b] for a, b in _passages(text)))
            return text

        self._walk(result, gather)
        private = self._private(seen)

        def hide(text: str, is_cell: bool) -> str:
            if is_cell:
                return _short_id(text) if text in private else text
            return _replaced(text, private)

        hidden: Found = self._walk(result, hide)
        return hidden

    def command(self, command: str) -> str:
        """A shell command or a Python call, in which `--where COLUMN=VALUE` may name a text."""

        def hidden(word: str) -> str:
            cuts = [place + 1 for place, letter in enumerate(word) if letter == "="][:2]
            private = self._private([word[cut:] for cut in cuts])
            return next((word[:c] + _short_id(word[c:]) for c in cuts if word[c:] in private), word)

        if command.startswith("truegap."):
            return _STRING.sub(lambda found: repr(hidden(literal_eval(found[0]))), command)
        try:
            return shlex.join(map(hidden, shlex.split(command)))
        except ValueError:
            return ""

    def _walk(self, value: Any, change: Any, is_cell: bool = False) -> Any:
        if isinstance(value, str):
            return change(value, is_cell)
        if type(value) in (tuple, list):
            return type(value)(self._walk(item, change, is_cell) for item in value)
        if hasattr(value, "hiding"):
            return value.hiding(self)
        if not is_dataclass(value) or isinstance(value, type | Texts):
            return value
        parts = {
            part.name: self._walk(getattr(value, part.name), change, part.name in _CELLS)
            for part in fields(value)
            if part.init
        }
        return replace(value, **parts)

    def _private(self, values: Sequence[str]) -> set[str]:
        """Those that start as some text does, unless they are also a name in their own right.

        A case "7" stays, though another case's answer is 7.
        """
        if not (values and self.tables):
            return set()
        asked = pl.Series(values, dtype=pl.String).unique()
        keys = _keys(asked)
        texts, names = set[str](), set[str]()
        for table in self.tables:
            for name in table.frame.columns:
                if table.frame[name].dtype == pl.Object or name in ("_row", "_origin"):
                    continue
                own = _keys(_as_text(table.frame[name]))
                rows = own.is_in(keys.implode()).fill_null(False)
                if name in table.roles:
                    texts.update(own.filter(rows).unique())
                elif rows.any():
                    cells, copied = _copies(table, name, rows)
                    texts.update(own.filter(rows).filter(copied).unique())
                    names.update(cells.filter(~copied).unique())
        pairs = zip(asked, keys, strict=True)
        return {
            value for value, key in pairs if key and key in texts and value.strip() not in names
        }


def _copies(table: Texts, column: str, rows: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Some cells of a column, and whether each is made from a text of its row, as an id may be."""
    cells = _as_text(table.frame[column].filter(rows)).str.strip_chars()
    cell, text = pl.col("cell"), pl.col("text")
    holds = cell.str.contains(text.str.slice(0, _KEY), literal=True)
    joined = cell.str.ends_with("/" + text) | cell.str.starts_with(text + "/")
    prose = (cell.str.len_chars() >= 2 * _TELLING) & cell.str.contains(r"\s")
    part = prose & text.str.contains(cell.str.slice(0, _KEY), literal=True)
    made = (cell == text) | (holds & (text.str.len_chars() >= _TELLING)) | part
    copied = pl.repeat(False, len(cells), eager=True)
    for name, role in table.roles.items():
        written = _as_text(table.frame[name].filter(rows))
        both = pl.DataFrame({"cell": _squeezed(cells), "text": _squeezed(written)})
        found = both.select(made | joined if role == "question" else made).to_series()
        copied |= found.fill_null(False)
    return cells, copied


def _as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object, pl.Duration):
        return pl.Series(
            [None if cell is None else str(cell) for cell in cells.to_list()], dtype=pl.String
        )
    return cells.cast(pl.String)


def _squeezed(cells: pl.Series) -> pl.Series:
    return cells.str.replace_all(r"\s+", " ").str.strip_chars().str.to_lowercase()


def _keys(cells: pl.Series) -> pl.Series:
    """How each text starts, whether it is whole or cut short, and however it is spaced."""
    start = cells.str.strip_chars_start().str.slice(0, _KEY)
    return _squeezed(start)


def _passages(sentence: str) -> Iterator[tuple[int, int]]:
    """Where a quoted value could start and end, the longest first. It may hold quotes itself."""
    marks = [found.start() for found in re.finditer('"', sentence)]
    for place, start in enumerate(marks):
        ends = [end for end in marks[place + 1 : place + _QUOTED] if end - start <= _QUOTED + 1]
        yield from ((start + 1, end) for end in reversed(ends))


def _replaced(sentence: str, private: set[str]) -> str:
    hidden, done = "", 0
    for start, end in _passages(sentence):
        if start > done and sentence[start:end] in private:
            hidden, done = hidden + sentence[done:start] + _short_id(sentence[start:end]), end
    return hidden + sentence[done:]


def _short_id(text: str) -> str:
    return "text-" + sha256(text.encode("utf-8", "backslashreplace")).hexdigest()[:10]
