"""The axis of a chart: round numbers for its ticks, and one axis for metrics in different units."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import ceil, floor, isfinite, log10

from truegap.core.units import Unit
from truegap.render.blocks import Intervals, ScorecardChart


def plotted(card: ScorecardChart, most_ticks: int) -> tuple[Intervals, list[float], bool]:
    """A scorecard's gaps as a chart, with its ticks and whether they apply to every row.

    With several units, each is stretched to fill the axis, and only the line at 0 is shared.
    """
    extent: dict[Unit, float] = {}
    for row in card.rows:
        ends = (abs(end) for end in (row.gap.low, row.gap.estimate, row.gap.high) if isfinite(end))
        extent[row.unit] = max(extent.get(row.unit, 0), *ends, 1e-300)
    if len(extent) == 1:
        chart = Intervals(card.title, tuple(row.gap for row in card.rows), card.rows[0].unit)
        return chart, interval_ticks(chart, most_ticks), True
    rows = tuple(
        replace(gap, estimate=gap.estimate / size, low=gap.low / size, high=gap.high / size)
        for row in card.rows
        for gap, size in [(row.gap, extent[row.unit])]
    )
    return Intervals(card.title, rows), [-1.0, 0.0, 1.0], False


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
