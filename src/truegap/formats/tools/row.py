"""One record of an export, read by dotted paths, whichever way it was saved."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from truegap.core.names import UNSCORED
from truegap.formats.records import Unreadable, literal

_SPELT = re.compile(r"""\{\s*["'}]|\[\s*[]["'{\d-]""")


class Row:
    """A mapping may be nested, spread over dotted columns, or spelt out in a cell of text.

    >>> [Row(saved)["a.b"] for saved in ({"a": {"b": 1}}, {"a.b": 1}, {"a": "{'b': 1}"})]
    [1, 1, 1]
    """

    def __init__(self, cells: Mapping[str, Any]) -> None:
        self.cells = cells
        self._parsed: dict[str, Any] = {}

    def __getitem__(self, paths: str) -> Any:
        """The value at the first of the paths, set apart by `|`, that has one; or else None."""
        found = (self._at(self.cells, path) for path in paths.split("|"))
        return next((value for value in found if value is not None), None)

    def nested(self, path: str) -> Any:
        """The list or mapping at a path."""
        return self._opened(self[path], path)

    def mapping(self, path: str) -> dict[str, Any]:
        return {**(self.nested(path) or {})}

    def rows(self, path: str) -> list["Row"]:
        return [Row({**cells}) for cells in self.nested(path) or ()]

    def number(self, path: str) -> float | None:
        value = self[path]
        if str(value).strip().lower() in UNSCORED:
            return None
        # A spreadsheet may have saved it with a decimal comma.
        return float(str(value).replace(",", "."))

    def seconds(self, start: str, end: str) -> float | None:
        if not (isinstance(self[start], str) and isinstance(self[end], str)):
            return None
        first, last = (datetime.fromisoformat(self[path]) for path in (start, end))
        return (last - first).total_seconds()

    def _at(self, cells: Mapping[str, Any], path: str) -> Any:
        if not is_empty(value := cells.get(path)):
            return value
        head, _, rest = path.partition(".")
        if rest and (inner := self[head] if cells is self.cells else cells.get(head)):
            inner = self._opened(inner, head) if _is_spelt(inner) else inner
            return self._at(inner, rest) if isinstance(inner, Mapping) else None
        prefix = f"{path}."
        parts = {key[len(prefix) :]: cells[key] for key in cells if key.startswith(prefix)}
        return parts or None

    def _opened(self, value: Any, name: str) -> Any:
        if not isinstance(value, str):
            return value
        if value not in self._parsed:
            try:
                self._parsed[value] = literal(value)
            except Unreadable as error:
                raise Unreadable(f"{name} {error}") from None
        return self._parsed[value]


def is_empty(value: object) -> bool:
    return value is None or value != value or (isinstance(value, str) and not value.strip())


def _is_spelt(value: object) -> bool:
    return isinstance(value, str) and bool(_SPELT.match(value))


def data(value: Any) -> Any:
    """The list or mapping that text spells, if it does; for what may also be a user's own words."""
    if _is_spelt(value):
        with suppress(Unreadable):
            return literal(value)
    return value
