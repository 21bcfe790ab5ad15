"""Intervals and their axis, drawn in characters."""

from dataclasses import dataclass

from truegap.render.axis import interval_ticks, share
from truegap.render.blocks import Interval, Intervals


@dataclass(frozen=True)
class Strip:
    """A chart that is `width` characters across."""

    chart: Intervals
    width: int
    axis: list[float]

    @classmethod
    def of(cls, chart: Intervals, width: int) -> "Strip":
        return cls(chart, width, interval_ticks(chart, 5 if width > 28 else 3))

    def column(self, value: float) -> int:
        return round(share(value, self.axis) * (self.width - 1))

    def scale(self, indent: int, limit: int) -> str:
        """The axis's numbers, for a strip that starts at `indent` on a line of `limit`."""
        line = ""
        for tick in self.axis:
            name = self.chart.unit.tick(tick, self.chart.gaps)
            start = min(max(indent + self.column(tick) - len(name) // 2, 1), limit - len(name))
            if start > len(line):
                line = line.ljust(start) + name
        return line

    def draw(self, row: Interval) -> str:
        low, centre, high = map(self.column, (row.low, row.estimate, row.high))
        null = 0.0 if self.chart.gaps else self.chart.mark
        line = [" "] * self.width
        if null is not None:
            # However close it comes, a limit is drawn on its own side of the line.
            zero = self.column(null)
            if row.low > null:
                low, high = (min(max(end, zero + 1), self.width - 1) for end in (low, high))
            if row.high < null:
                low, high = (max(min(end, zero - 1), 0) for end in (low, high))
        line[low : high + 1] = "─" * (high + 1 - low)
        line[low] = "<" if row.low == -float("inf") else "├"
        line[high] = ">" if row.high == float("inf") else "┤"
        if null is not None:
            line[zero] = "┼" if low <= zero <= high else "│"
        line[min(max(centre, low), high)] = "●"
        return "".join(line)
