"""What a user can say about how to read results."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict

from truegap.scores.scale import ScaleOption


class ReadOptions(TypedDict, total=False):
    """Keywords of every function that reads results. Each matches a flag."""

    metric: str | None
    case_column: str | None
    version_column: str | None
    scale: ScaleOption | None
    lower_is_better: bool | None
    where: str | Sequence[str] | None
    pair_by: str | None
    sheet: str | None


@dataclass(frozen=True)
class Wanted:
    """Names from other options. `versions` may be the columns of a wide table; `columns` have
    another job, so they are not taken for the score."""

    versions: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
