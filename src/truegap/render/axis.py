"""Round numbers for the axis of a chart."""

from collections.abc import Iterable, Sequence
from math import ceil, floor, isfinite, log10

from truegap.render.blocks import Intervals


def ticks(values: Iterable[float], most: int = 5) -> list[float]:
    """At most about `most` round, evenly spaced numbers that span the finite `values`.

    >>> ticks([-3.8, 6.9])
    [-5.0, 0.0, 5.0, 10.0]
    """
    finite = [value for value in values if isfinite(value)] or [0.0]
    low, high = min(finite), max(finite)
    if high - low <= 1e-12 * max(abs(high), 1e-30):
        low, high = low - (abs(low) or 1) / 10, high + (abs(high) or 1) / 10
    power = 10.0 ** floor(log10((high - low) / most))
    for step in (power * multiple for multiple in (1, 2, 5, 10, 20, 50)):
        first, last = floor(low / step + 1e-9), ceil(high / step - 1e-9)
        if last - first < max(most, 3):
            break
    return [place * step for place in range(first, last + 1)]


def share(value: float, axis: Sequence[float]) -> float:
    """How far along the axis a value lies, from 0 to 1. One beyond an end is put at that end."""
    return min(1.0, max(0.0, (value - axis[0]) / (axis[-1] - axis[0])))


def interval_ticks(chart: Intervals, most: int = 5) -> list[float]:
    """The axis of a forest plot."""
    values = [end for row in chart.rows for end in (row.low, row.estimate, row.high)]
    if chart.gaps:
        values.append(0.0)
    if chart.mark is not None:
        values.append(chart.mark)
    if chart.detectable is not None:
        values += [-chart.detectable, chart.detectable]
    return ticks(values, most)
