"""One row of a tool's export, and how to find the question, answer and reference inside it.

The same export may arrive as JSON, as CSV or as a data frame. So a mapping may be nested, spread
over dotted columns, or written out in a cell of text, and `ExportRow` reads all three in one way.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Any

from truegap.core.names import UNSCORED, find_roles
from truegap.formats.log_builder import prompt_text
from truegap.formats.records import UnreadableCell, cell_text, parse_literal

_LITERAL_START = re.compile(r"""\{\s*["'}]|\[\s*[]["'{\d-]""")
# An input longer than this, such as a document, is part of the question and no tag of the case.
_LONGEST_TAG = 200


class ExportRow:
    """A record whose values are looked up by dotted paths.

    Wherever a path is expected, several may be listed with `|` between them. The first that has a
    value is used.

    Attributes:
        cells: The record as it was saved.

    >>> [ExportRow(saved)["a.b"] for saved in ({"a": {"b": 1}}, {"a.b": 1}, {"a": "{'b': 1}"})]
    [1, 1, 1]
    """

    def __init__(self, cells: Mapping[str, Any]) -> None:
        self.cells = cells
        self._parsed: dict[str, Any] = {}

    def __getitem__(self, paths: str) -> Any:
        """The value at a path, or None."""
        values = (self._lookup(self.cells, path) for path in paths.split("|"))
        return next((value for value in values if value is not None), None)

    def nested(self, path: str) -> Any:
        """The list or mapping at `path`, parsed if it was saved as text."""
        return self._parse(self[path], path)

    def mapping(self, path: str) -> dict[str, Any]:
        """The mapping at `path`, which is empty if there is none."""
        return {**(self.nested(path) or {})}

    def rows(self, path: str) -> list["ExportRow"]:
        """The records in the list at `path`."""
        return [ExportRow({**cells}) for cells in self.nested(path) or ()]

    def number(self, path: str) -> float | None:
        """The number at `path`, or None."""
        value = self[path]
        if str(value).strip().lower() in UNSCORED:
            return None
        # A spreadsheet may have saved it with a decimal comma.
        return float(str(value).replace(",", "."))

    def seconds_between(self, start: str, end: str) -> float | None:
        """The seconds between the ISO times at the paths `start` and `end`, or None."""
        if not (isinstance(self[start], str) and isinstance(self[end], str)):
            return None
        first, last = (datetime.fromisoformat(self[path]) for path in (start, end))
        return (last - first).total_seconds()

    def _lookup(self, cells: Mapping[str, Any], path: str) -> Any:
        if not is_empty(value := cells.get(path)):
            return value
        head, _, rest = path.partition(".")
        if rest and (inner := self[head] if cells is self.cells else cells.get(head)):
            inner = self._parse(inner, head) if _looks_like_literal(inner) else inner
            return self._lookup(inner, rest) if isinstance(inner, Mapping) else None
        prefix = f"{path}."
        parts = {key[len(prefix) :]: cells[key] for key in cells if key.startswith(prefix)}
        return parts or None

    def _parse(self, value: Any, name: str) -> Any:
        if not isinstance(value, str):
            return value
        if value not in self._parsed:
            try:
                self._parsed[value] = parse_literal(value)
            except UnreadableCell as error:
                raise UnreadableCell(f"{name} {error}") from None
        return self._parsed[value]


def is_empty(value: object) -> bool:
    """Whether `value` is None, NaN or blank text."""
    return value is None or value != value or (isinstance(value, str) and not value.strip())


def non_empty(mapping: Mapping[str, Any]) -> dict[str, Any]:
    """The entries of `mapping` whose values are not empty."""
    return {key: value for key, value in mapping.items() if not is_empty(value)}


def parsed_if_literal(value: Any) -> Any:
    """The list or mapping that the text `value` spells out, or else `value` itself.

    This is for a cell that may equally hold ordinary text, so it never raises.
    """
    if _looks_like_literal(value):
        with suppress(UnreadableCell):
            return parse_literal(value)
    return value


@lru_cache(maxsize=256)
def roles_among(names: tuple[str, ...]) -> dict[str, str]:
    """For each role that any of `names` suggests, the name that suggests it best."""
    return {role: candidates[0] for role, candidates in find_roles(names, ()).items()}


def role_text(value: Any, role: str) -> str | None:
    """The text for a `role`, from whatever `value` a user's task took, returned or expected.

    >>> role_text({"answer": "4", "unused": None}, "reference")
    '4'
    >>> role_text({"question": "2 + 2?", "topic": "sums"}, "question")
    '2 + 2?'
    """
    is_question = role == "question"
    if not isinstance(value, Mapping):
        is_chat = is_question and _is_message_list(parsed_if_literal(value))
        return prompt_text(value) if is_chat else cell_text(value)
    parts = non_empty(value)
    if len(parts) < 2:
        [part] = parts.values() or [None]
        return role_text(parsed_if_literal(part) if is_question else part, role)
    main = roles_among(tuple(parts)).get(role)
    if not is_question:
        return cell_text(parts[main] if main else parts)
    texts = {key: role_text(parsed_if_literal(part), role) or "" for key, part in parts.items()}
    if main and all(len(text) <= _LONGEST_TAG for key, text in texts.items() if key != main):
        return texts[main]
    return "\n\n".join(f"{key}: {text}" for key, text in texts.items())


def canonical(inputs: Any) -> Any:
    """A case's `inputs` in a form that is the same whether they went through JSON, CSV or pandas.

    >>> canonical({"n": 2.0, "hard": True, "hint": None}) == canonical({"hard": "True", "n": "2"})
    True
    """
    value = parsed_if_literal(inputs)
    if isinstance(value, Mapping):
        parts = {key: canonical(part) for key, part in non_empty(value).items()}
        return next(iter(parts.values())) if len(parts) == 1 else parts
    if isinstance(value, list):
        return prompt_text(value) if _is_message_list(value) else list(map(canonical, value))
    text = cell_text(value) or ""
    return text.lower() if text in ("True", "False") else text.removesuffix(".0")


def _looks_like_literal(value: object) -> bool:
    return isinstance(value, str) and bool(_LITERAL_START.match(value))


def _is_message_list(value: Any) -> bool:
    return (
        isinstance(value, list)
        and bool(value)
        and all(isinstance(turn, dict) and "role" in turn for turn in value)
    )
