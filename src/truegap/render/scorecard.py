"""A scorecard's gaps on one axis, though its metrics may differ in unit."""

from dataclasses import replace
from math import isfinite

from truegap.render.axis import interval_ticks
from truegap.render.blocks import Intervals, Scorecard
from truegap.units import Unit


def plotted(card: Scorecard, most_ticks: int) -> tuple[Intervals, list[float], bool]:
    """The gaps, their axis, and whether its numbers hold for every row.

    With several units, each is stretched to fill the axis, and only the line at 0 is shared.
    """
    reach: dict[Unit, float] = {}
    for row in card.rows:
        ends = (abs(end) for end in (row.gap.low, row.gap.estimate, row.gap.high) if isfinite(end))
        reach[row.unit] = max(reach.get(row.unit, 0), *ends, 1e-300)
    if len(reach) == 1:
        chart = Intervals(card.title, tuple(row.gap for row in card.rows), card.rows[0].unit)
        return chart, interval_ticks(chart, most_ticks), True
    rows = tuple(
        replace(gap, estimate=gap.estimate / size, low=gap.low / size, high=gap.high / size)
        for row in card.rows
        for gap, size in [(row.gap, reach[row.unit])]
    )
    return Intervals(card.title, rows), [-1.0, 0.0, 1.0], False
