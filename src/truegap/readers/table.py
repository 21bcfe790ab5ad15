"""What each format's reader returns: cells as they stand, before any is given a meaning."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

import polars as pl

from truegap.render.blocks import Note


@dataclass(frozen=True, eq=False)
class Table:
    """`locate` names the place of a row of `frame` ("line 41"); it runs only for an error.

    A format that knows its own columns gives `roles`, which maps a role to a column. The role
    `content` is what makes a case the same in two runs, where that is more than its question.
    """

    frame: pl.DataFrame
    name: str
    format: str
    locate: Callable[[int], str] = lambda row: f"row {row + 1}"
    # The version, where no column gives it.
    version: str | None = None
    roles: Mapping[str, str] = field(default_factory=dict)
    # The columns that hold scores, and those of them for which lower is better.
    metrics: tuple[str, ...] = ()
    lower_is_better: tuple[str, ...] = ()
    # Whether versions appear oldest first.
    ordered: bool = False
    keyed: Literal["id", "position"] = "id"
    decimal_comma: bool = False
    sha256: str | None = None
    notes: tuple[Note, ...] = ()
