"""A history's runs, as a table and as lines over time."""

from collections.abc import Iterator, Mapping, Sequence

from truegap.render.blocks import Block, Detail, Grid, Lines, Mark, Series, Text
from truegap.results.history_parts import Point, Stretch
from truegap.results.scoring import MetricSummary
from truegap.results.words import TONES, gap_text, score_text
from truegap.stats.estimate import Estimate

_MOST_ROWS = 15
_MOST_MARKS = 12


def proven_steps(points: Sequence[Point]) -> list[Point]:
    return [one for one in points if one.step and one.step.verdict != "not_proven"]


def _names(points: Sequence[Point]) -> tuple[str, ...]:
    """Days, unless several runs share one."""
    days = tuple(one.date[:10] if one.date else one.version for one in points)
    return days if len(set(days)) == len(days) else tuple(one.version for one in points)


def score_chart(
    points: Sequence[Point], metric: MetricSummary, noun: str, stretches: Sequence[Stretch]
) -> Iterator[Block]:
    """Each score with its interval, and the level of each of the `stretches`."""
    proven, places = proven_steps(points), {one.version: at for at, one in enumerate(points)}
    marks = [
        Mark(
            place,
            one.score.estimate,
            ", ".join(one.remarks),
            TONES[one.step.verdict] if one in proven and one.step else "plain",
        )
        for place, one in enumerate(points)
        if one.remarks
    ]
    shown = sorted(marks, key=lambda mark: mark.tone != "plain")[-_MOST_MARKS:]
    lines = [_band("score", {place: one.score for place, one in enumerate(points)})]
    levels = {
        places[end]: level.estimate
        for one in stretches
        for ends, level in (
            ((one.old_since, one.old_until), one.old),
            ((one.since, one.until), one.new),
        )
        for end in ends
    }
    if levels:
        lines.append(Series("level", *zip(*sorted(levels.items()), strict=True)))
    yield Lines(
        "Score over time",
        noun,
        metric.name,
        tuple(lines),
        y_unit=metric.unit,
        x_names=_names(points),
        marks=tuple(sorted(shown, key=lambda mark: mark.x)),
    )
    if hidden := len(marks) - len(shown):
        yield Detail((Text(f"{hidden:,} more changes are marked only in the table.", True),))


def drift_chart(points: Sequence[Point], metric: MetricSummary, baseline: str) -> Iterator[Block]:
    gaps = {at: one.since_baseline.gap for at, one in enumerate(points) if one.since_baseline}
    if len(gaps) > 1:
        title, band = f"Gap to {baseline}", (_band("gap", gaps),)
        yield Lines(title, "run", "gap", band, y_unit=metric.unit, x_names=_names(points), rule=0)


def score_table(points: Sequence[Point], metric: MetricSummary, noun: str, baseline: str) -> Block:
    unit = metric.unit
    dated = any(
        one.date and one.date[:10].replace("-", "") not in one.version.replace("-", "")
        for one in points
    )

    def cells(one: Point) -> tuple[str, ...]:
        step = gap_text(one.step.gap, unit).replace(" points", "") if one.step else ""
        own = (one.version, score_text(one.score, unit))
        if noun != "run":
            return *own, f"{one.cases:,}", ", ".join(one.remarks)
        day = [(one.date or "")[:10]] if dated else []
        return *day, *own, step, ", ".join(one.remarks)

    columns: tuple[str, ...] = (noun, "score", "cases", "")
    if noun == "run":
        columns = (noun, "score", "step, in points" if unit.percent else "step", "")
        columns = ("date", *columns) if dated else columns
    shown = points
    if len(points) > _MOST_ROWS:
        kept = {baseline, *(one.version for one in (*proven_steps(points)[-9:], *points[-5:]))}
        kept |= {*[one.version for one in points if one.remarks][-5:]}
        shown = [one for one in points if one.version in kept]
    short: list[Block] = [Grid(columns, tuple(map(cells, shown)))]
    if rest := len(points) - len(shown):
        short.append(Text(f"{rest:,} more {noun}s are in the --html report and in --json.", True))
    return Detail((Grid(columns, tuple(map(cells, points))),), instead=tuple(short))


def _band(name: str, estimates: Mapping[int, Estimate]) -> Series:
    found = estimates.values()
    return Series(
        name,
        tuple(estimates),
        tuple(one.estimate for one in found),
        tuple(one.low for one in found),
        tuple(one.high for one in found),
    )
