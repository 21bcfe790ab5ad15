"""What a test records: rows of text, which can travel from an xdist worker."""

from collections.abc import Mapping

import pytest

Row = dict[str, str]
ROWS = pytest.StashKey[list[Row]]()


def add_row(item: pytest.Item, scores: Mapping[str, object], columns: Mapping[str, object]) -> None:
    """Record an answer. Other metrics of the case just recorded are of the same answer."""
    __tracebackhide__ = True
    rows, row = item.stash.setdefault(ROWS, []), new_row(item, scores, columns)
    if rows and scores and rows[-1]["case"] == row["case"] and not rows[-1].keys() & scores.keys():
        rows[-1] = rows[-1] | row
    else:
        rows.append(row)


def new_row(item: pytest.Item, scores: Mapping[str, object], columns: Mapping[str, object]) -> Row:
    """With no `scores`, it is an answer that is unscored in every metric."""
    __tracebackhide__ = True
    # Not `item.nodeid`, to which xdist adds the name of a group.
    known: dict[str, object] = {"case": f"{item.parent and item.parent.nodeid}::{item.name}"}
    for marker in reversed(list(item.iter_markers("truegap"))):
        known |= marker.kwargs
    known |= {name: value for name, value in columns.items() if value is not None}
    known |= {str(name): _score(score) for name, score in scores.items()}
    # A model's answer can hold half of an emoji, which UTF-8 cannot.
    return {
        name: str(cell).encode(errors="backslashreplace").decode() for name, cell in known.items()
    }


def _score(score: object) -> str:
    """A word such as "pass" is kept, and read later as it would be from any file."""
    __tracebackhide__ = True
    if score is None or isinstance(score, str):
        return score or ""
    if not hasattr(score, "__float__"):
        raise TypeError(f"A score is a bool, a number or None, not a {type(score).__name__}.")
    return str(float(score)).removesuffix(".0")
