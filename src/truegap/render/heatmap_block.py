"""The block for a square table of win rates."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Cell:
    """A `rate` from 0 to 1, its two lines of text, and the sentence that it stands for."""

    rate: float
    text: str
    detail: str
    spoken: str


@dataclass(frozen=True)
class Heatmap:
    """For pages only. `names` head both the rows and the columns; `key` says how to read it."""

    title: str
    names: tuple[str, ...]
    rows: tuple[tuple[Cell | None, ...], ...]
    key: str
