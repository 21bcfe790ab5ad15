"""Leaving questions, answers and reasons out of a result, for `--no-text`.

The user's text reaches an output in three ways: in the blocks made for reading it, as the name of a
case, a slice or a class, and as a `UserText` in a message. The blocks are dropped. In the other
two, a value that is such a text is replaced by a short id, which is the same in every run.
"""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any, TypeVar, cast

from truegap.core.messages import Message

Value = TypeVar("Value")

# The fields of a result that may hold cells of the user's table, and never a sentence of ours.
CELL_FIELDS = (
    "case",
    "slice",
    "cluster",
    "value",
    "values",
    "group",
    "other",
    "truth",
    "prediction",
    "duplicates",
    "conflicting",
    "flaky",
    "always_pass",
    "always_fail",
    "already_excluded",
)


@dataclass(frozen=True)
class Redactor:
    """Replaces the `private` values: the questions, answers and reasons in a result."""

    private: frozenset[str] = frozenset()

    def __call__(self, values: Sequence[str]) -> list[str]:
        """The values, with a short id in place of each that is private."""
        return list(map(self.text, values))

    def text(self, value: str) -> str:
        """The value, or a short id if it is private."""
        return short_id(value) if value in self.private else value

    def argument(self, word: str) -> str:
        """One argument of a command, in which `COLUMN=VALUE` may name a private value."""
        cuts = [place + 1 for place, letter in enumerate(word) if letter == "="][:2]
        cut = next((cut for cut in cuts if word[cut:] in self.private), len(word))
        return word[:cut] + self.text(word[cut:])

    def command(self, command: str) -> str:
        """A shell command with each argument redacted; empty if it cannot be split."""
        try:
            return shlex.join(map(self.argument, shlex.split(command)))
        except ValueError:
            return ""

    def redact(self, value: Value, is_cell: bool = False) -> Value:
        """A copy of a result, or of any part of one, with its private values replaced.

        A part that holds texts for reading drops them in a method `hiding(redactor)`.
        """
        return cast(Value, self._redact(value, is_cell))

    def _redact(self, value: Any, is_cell: bool) -> Any:
        if isinstance(value, Message):
            return value.redacted(self.text)
        if isinstance(value, str):
            return self.text(value) if is_cell else value
        if hasattr(value, "hiding"):
            return value.hiding(self)
        if type(value) in (tuple, list):
            return type(value)(self._redact(item, is_cell) for item in value)
        changed = {}
        for name in field_names(value):
            old = getattr(value, name)
            if isinstance(old, float | int):
                continue
            if (new := self._redact(old, name in CELL_FIELDS)) is not old:
                changed[name] = new
        return replace(value, **changed) if changed else value


def short_id(text: str) -> str:
    """What stands for a private text."""
    return "text-" + sha256(text.encode("utf-8", "backslashreplace")).hexdigest()[:10]


def field_names(value: object) -> Iterable[str]:
    """The names of a dataclass's fields; none for any other value."""
    return getattr(value, "__dataclass_fields__", ())
