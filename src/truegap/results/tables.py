"""Tables that stay short in a terminal, however many rows a page shows."""

from collections.abc import Iterator, Sequence

from truegap.render.blocks import Block, Detail, Grid, Text
from truegap.results.words import score_text
from truegap.stats.estimate import Estimate
from truegap.units import Unit

_WHOLE_PERCENT = Unit(percent=True, decimals=0)


def label(metric: str, statistic: str) -> str:
    """A metric's name, with its statistic where the name does not say it.

    >>> label("latency", "p95"), label("latency.p95", "p95"), label("cost", "mean")
    ('latency p95', 'latency.p95', 'cost')
    """
    said = statistic in ("mean", "ratio") or metric.lower().endswith(statistic)
    return metric if said else f"{metric} {statistic}"


def rough(rate: Estimate | None) -> str:
    """As in "12% (8 to 17)"; a dash for what was not measured."""
    return "-" if rate is None else score_text(rate, _WHOLE_PERCENT)


def short_table(
    columns: tuple[str, ...],
    rows: Sequence[tuple[str, ...]],
    noun: str,
    align: str = "",
    most: int = 6,
) -> Iterator[Block]:
    """The first rows for a terminal, and all of them for a page."""
    most += len(rows) == most + 1
    whole = Grid(columns, tuple(rows), align)
    if len(rows) <= most:
        yield whole
        return
    rest = Text(
        f"{len(rows) - most:,} more {noun} are in the --html report and --json.", quiet=True
    )
    yield Detail((whole,), instead=(Grid(columns, tuple(rows[:most]), align), rest))
