"""Line charts: a history, a sequential path, a plan's curves."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, cycle
from math import ceil, isfinite
from statistics import median

from truegap.render.axis import share, ticks
from truegap.render.blocks import Lines, Mark, Series
from truegap.render.markup import Element, tag
from truegap.render.shapes import LETTER, across, at, inked, label, line, marker, tick_label
from truegap.render.text import cells, told_apart

WIDTH, HEIGHT = 600, 280
_TOP, _BOTTOM = 22, 254
_PHONE = 250  # pixels across the plot on a narrow screen
_PENS = (("plain", None), ("ink", "7 4"), ("soft", "2 4"), ("plain", "10 3 2 3"))


@dataclass(frozen=True)
class Curves:
    """The parts of a chart. `scale` is drawn in a `gutter` left of `plot`; `key` has swatches."""

    y_label: str
    gutter: int
    scale: Element
    plot: Element
    key: list[tuple[Element, str]]
    spoken: str


@dataclass(frozen=True)
class _Plane:
    xs: Sequence[float]
    ys: Sequence[float]

    def y(self, value: float) -> float:
        return round(_BOTTOM - share(value, self.ys) * (_BOTTOM - _TOP), 1)

    def points(self, xs: Sequence[float], ys: Sequence[float]) -> list[str]:
        return [f"{share(x, self.xs) * WIDTH:.1f},{self.y(y)}" for x, y in zip(xs, ys, strict=True)]


def curves(chart: Lines) -> Curves:
    places = [x for one in chart.series for x in one.x] + [mark.x for mark in chart.marks]
    named = [0, max(len(chart.x_names) - 1, 1)]
    plane = _Plane(named if chart.x_names else ticks(places, 6), ticks(_heights(chart), 7))
    gaps = chart.rule == 0
    suffix = "%" if chart.y_unit.percent and not gaps else ""
    names = {y: chart.y_unit.tick(y, gaps) + suffix for y in plane.ys}
    gutter = ceil(max(map(len, names.values())) * LETTER) + 14
    scale = [label(name, gutter - 10, plane.y(y) + 4, "end") for y, name in names.items()]
    grid = [line(0, plane.y(y), "100%", plane.y(y), opacity=0.18) for y in plane.ys]
    if chart.rule is not None:
        grid.append(line(0, plane.y(chart.rule), "100%", plane.y(chart.rule), 1.5))
    pens = list(zip(chart.series, cycle(_PENS)))
    numbered = _crowded(chart.marks, plane)
    plot = tag(
        "g",
        inked("soft", *grid, *_x_labels(chart, plane)),
        *(inked(ink, *_series(one, plane, dashes)) for one, (ink, dashes) in pens),
        *(
            _mark(mark, plane, str(place) if numbered else mark.label, chart.series)
            for place, mark in enumerate(chart.marks, 1)
        ),
    )
    key = [
        (_swatch(one, *pen), one.name if len(pens) > 1 else "The estimate, and its interval")
        for one, pen in pens
        if len(pens) > 1 or one.low
    ]
    key += [
        (inked(mark.tone, at(14, 9, marker(mark.tone))), f"{place}: {mark.label}")
        for place, mark in enumerate(chart.marks, 1)
        if numbered
    ]
    spoken = f"{chart.y_label} by {chart.x_label}. " + "; ".join(m.label for m in chart.marks)
    y_label = chart.y_label
    if gaps and chart.y_unit.percent and "points" not in y_label:
        y_label += ", in points"
    return Curves(y_label, gutter, inked("soft", *scale), plot, key, spoken.strip())


def _heights(chart: Lines) -> list[float]:
    """What the upright axis must span."""
    heights = [y for one in chart.series for y in (*one.y, *_usual_limits(one)) if isfinite(y)]
    heights += [mark.y for mark in chart.marks]
    if chart.rule is None:
        return heights
    # A band that crosses the rule must be seen to: cut off at the rule, it would look proven.
    room = max((abs(y - chart.rule) for y in heights), default=0) / 4
    limits = (end for one in chart.series for end in (*one.low, *one.high))
    near = [min(max(end, chart.rule - room), chart.rule + room) for end in limits]
    return [*heights, chart.rule, *near]


def _usual_limits(series: Series) -> list[float]:
    """The band where it is of its usual width. A path's first, vast intervals run off the chart."""
    pairs = list(zip(series.low, series.high, strict=True))
    widest = 2.5 * median(high - low for low, high in pairs) if pairs else 0
    return [end for low, high in pairs if high - low <= widest for end in (low, high)]


def _x_labels(chart: Lines, plane: _Plane) -> Iterator[Element]:
    """Names along the bottom. A narrow screen keeps only the first and the last."""
    y = _BOTTOM + 19
    if not chart.x_names:
        for x in plane.xs:
            name = chart.x_unit.tick(x) + ("%" if chart.x_unit.percent else "")
            yield tick_label(name, share(x, plane.xs), y)
        return
    names = told_apart(chart.x_names, 16)
    last, room = len(names) - 1, max(map(cells, names)) * LETTER * 1.5 + 4
    step = max(ceil(last * room / WIDTH), 1)
    for place in sorted({*range(0, last - step + 1, step), last}):
        fits = place in (0, last) or last * room <= _PHONE * step
        spot, shown = across(place, plane.xs), None if fits else "tg-roomy"
        yield line(spot, _BOTTOM, spot, _BOTTOM + 5, class_=shown)
        yield tick_label(names[place], share(place, plane.xs), y, class_=shown)


def _series(series: Series, plane: _Plane, dashes: str | None) -> Iterator[Element]:
    known = [(x, y) for x, y in zip(series.x, series.y, strict=True) if isfinite(y)]
    parts = []
    if series.low and series.high:
        edge = plane.points(series.x, series.high) + plane.points(series.x, series.low)[::-1]
        parts.append(tag("polygon", points=" ".join(edge), opacity=0.16))
    path = tag(
        "polyline",
        points=" ".join(plane.points([x for x, _ in known], [y for _, y in known])),
        fill="none",
        stroke="currentColor",
        stroke_width=2,
        stroke_dasharray=dashes,
        stroke_linejoin="round",
        vector_effect="non-scaling-stroke",
    )
    stretch = {"viewBox": f"0 0 {WIDTH} {HEIGHT}", "preserveAspectRatio": "none"}
    yield at(0, 0, *parts, path, **stretch)
    if len(known) == 1 or (series.low and len(known) <= 30):
        yield from (tag("circle", cx=across(x, plane.xs), cy=plane.y(y), r=3) for x, y in known)


def _swatch(series: Series, ink: str, dashes: str | None) -> Element:
    band = tag("rect", y=2, width=28, height=14, opacity=0.16) if series.low else None
    return inked(ink, band, line(0, 9, 28, 9, 2, stroke_dasharray=dashes))


def _span(mark: Mark, plane: _Plane) -> tuple[float, float]:
    """Where a mark's label lies on a narrow screen: on whichever side has more room."""
    x, size = share(mark.x, plane.xs) * _PHONE, cells(mark.label) * LETTER + 8
    return (x, x + size) if x < _PHONE / 2 else (x - size, x)


def _crowded(marks: Sequence[Mark], plane: _Plane) -> bool:
    """Whether labels would overlap or be cut off, so that they must go in the key."""
    boxes = [(*_span(mark, plane), plane.y(mark.y)) for mark in marks]
    return any(left < 0 or right > _PHONE + 12 for left, right, _ in boxes) or any(
        a[0] < b[1] and b[0] < a[1] and abs(a[2] - b[2]) < 18 for a, b in combinations(boxes, 2)
    )


def _mark(mark: Mark, plane: _Plane, text: str, series: Sequence[Series]) -> Element:
    """The label lies towards the middle, and below the mark if the line on that side is above."""
    x, y = across(mark.x, plane.xs), plane.y(mark.y)
    side = 1 if share(mark.x, plane.xs) < 0.5 else -1
    beyond = [
        (abs(near - mark.x), plane.y(height))
        for one in series[:1]
        for near, height in zip(one.x, one.y, strict=True)
        if (near - mark.x) * side > 0
    ]
    below = bool(beyond) and min(beyond)[1] < y < _BOTTOM - 22
    anchor = "start" if side > 0 else "end"
    name = label(text, x, y + (19 if below else -10), anchor, dx=6 * side, class_="tg-halo")
    return inked(mark.tone, at(x, y, marker(mark.tone)), inked("ink", name))
