"""What is measured."""

from dataclasses import dataclass
from typing import Literal

from truegap.spec.scale import Scale

Source = Literal["user", "file", "name"]


@dataclass(frozen=True)
class Metric:
    """A deciding score, a guard, a cost or a second grader: all are read and estimated alike.

    `scale` holds the range and the direction. `unscored` are the values that mean "not graded",
    beside an empty cell. `statistic` sums up the cases; with `per`, as a ratio to that column.
    """

    name: str
    scale: Scale
    unscored: tuple[str, ...] = ()
    statistic: str = "mean"
    per: str | None = None
    # Who said which way is good; None where nobody did.
    direction_from: Source | None = None
    # The column of the table that holds its values, as numbers.
    column: str = "score"
