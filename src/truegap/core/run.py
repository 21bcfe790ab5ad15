"""What every result can do: print, convert to JSON, and show as a page."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    pass


@dataclass(frozen=True)
class Input:
    """A source as it was understood. `columns` maps each role to the column that filled it."""

    name: str
    format: str
    rows: int
    columns: Mapping[str, str]
    sha256: str | None = None
