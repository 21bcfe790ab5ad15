"""What is measured."""

from dataclasses import dataclass

from truegap.spec.scale import Scale


@dataclass(frozen=True)
class Metric:
    """A deciding score, a guard, a cost or a second grader: all are read and estimated alike.

    `scale` holds the range and the direction. `unscored` are the values that mean "not graded",
    beside an empty cell. `statistic` sums up the cases.
    """

    name: str
    scale: Scale
    unscored: tuple[str, ...] = ()
    statistic: str = "mean"
