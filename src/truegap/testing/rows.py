"""What a test records: a row for each answer. Cells are text, so that xdist can send them."""

from collections.abc import Mapping

import pytest

RecordedRow = dict[str, str]
ROWS = pytest.StashKey[list[RecordedRow]]()


def new_row(
    item: pytest.Item, scores: Mapping[str, object], columns: Mapping[str, object]
) -> RecordedRow:
    """The row for one answer of the test `item`: its markers, then `columns`, then `scores`.

    With no `scores`, the answer is unscored in every metric.
    """
    __tracebackhide__ = True
    # `item.nodeid` would not do, because xdist adds the name of a group to it.
    cells: dict[str, object] = {"case": f"{item.parent and item.parent.nodeid}::{item.name}"}
    for marker in reversed(list(item.iter_markers("truegap"))):
        cells |= marker.kwargs
    cells |= {name: value for name, value in columns.items() if value is not None}
    cells |= {str(name): _score_cell(score) for name, score in scores.items()}
    # A model's answer can hold a lone surrogate, which UTF-8 cannot encode.
    return {
        name: str(cell).encode(errors="backslashreplace").decode() for name, cell in cells.items()
    }


def _score_cell(score: object) -> str:
    """A word such as "pass" is kept, and read later as it would be from any file."""
    __tracebackhide__ = True
    if score is None or isinstance(score, str):
        return score or ""
    if not hasattr(score, "__float__"):
        raise TypeError(f"A score is a bool, a number or None, not a {type(score).__name__}.")
    return str(float(score)).removesuffix(".0")
