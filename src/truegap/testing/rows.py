"""What a test records: rows of text, which can travel from an xdist worker."""

from collections.abc import Mapping

import pytest

Row = dict[str, str]
ROWS = pytest.StashKey[list[Row]]()


def new_row(item: pytest.Item, score: object, columns: Mapping[str, object]) -> Row:
    __tracebackhide__ = True
    # Not `item.nodeid`, to which xdist adds the name of a group.
    known: dict[str, object] = {"case": f"{item.parent and item.parent.nodeid}::{item.name}"}
    for marker in reversed(list(item.iter_markers("truegap"))):
        known |= marker.kwargs
    known |= {name: value for name, value in columns.items() if value is not None}
    # A model's answer can hold half of an emoji, which UTF-8 cannot.
    cells = {**known, "score": _score(score)}.items()
    return {name: str(cell).encode(errors="backslashreplace").decode() for name, cell in cells}


def _score(score: object) -> str:
    """A word such as "pass" is kept, and read later as it would be from any file."""
    __tracebackhide__ = True
    if score is None or isinstance(score, str):
        return score or ""
    if not hasattr(score, "__float__"):
        raise TypeError(f"A score is a bool, a number or None, not a {type(score).__name__}.")
    return str(float(score)).removesuffix(".0")
