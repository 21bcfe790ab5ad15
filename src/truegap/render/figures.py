"""Charts on a page. Their labels are HTML, so they wrap and keep their size on a phone."""

import re
from collections.abc import Iterator

from truegap.render.blocks import Bars, Intervals, Lines
from truegap.render.curves import HEIGHT, curves
from truegap.render.forest import AXIS_HEIGHT, forest
from truegap.render.markup import Element, tag

_LONG = 12


def rows_figure(block: Intervals | Bars, titled: bool) -> Element:
    chart = forest(block)
    rows = [
        tag(
            "div",
            tag("span", *_breakable(row.label), class_="tg-label"),
            _drawing(row.drawing, chart.height, spoken=row.spoken),
            tag("span", row.text, class_="tg-value"),
        )
        for row in chart.rows
    ]
    if chart.axis is not None:
        axis = tag("div", _drawing(chart.axis, AXIS_HEIGHT), class_="tg-axis")
        # The foot of a long chart is off the screen.
        rows = [*[axis] * (len(rows) > _LONG), *rows, axis]
    return tag(
        "figure",
        tag("figcaption", chart.title) if titled else None,
        tag("div", *rows, class_="tg-forest" + " tg-dense" * (len(chart.rows) > _LONG)),
        tag("p", " ".join(chart.key), class_="tg-quiet") if chart.key else None,
    )


def lines_figure(block: Lines, titled: bool) -> Element:
    chart = curves(block)
    scale = _drawing(chart.scale, HEIGHT, chart.gutter)
    plot = _drawing(chart.plot, HEIGHT, spoken=chart.spoken)
    key = [tag("li", _drawing(swatch, 18, 28), tag("span", text)) for swatch, text in chart.key]
    return tag(
        "figure",
        tag("figcaption", block.title) if titled else None,
        tag("p", chart.y_label, class_="tg-quiet"),
        tag("div", scale, plot, class_="tg-curves"),
        tag("p", block.x_label, class_="tg-quiet tg-centre"),
        tag("ul", *key, class_="tg-key") if key else None,
    )


def _breakable(name: str) -> Iterator[Element | str]:
    """A long name, which a browser would otherwise break in the middle of a word."""
    for place, part in enumerate(re.split("(?<=[_/])", name)):
        yield from (tag("wbr"), part) if place else (part,)


def _drawing(
    content: Element, height: int, width: int | str = "100%", spoken: str | None = None
) -> Element:
    voice = {"role": "img", "aria_label": spoken} if spoken else {"aria_hidden": "true"}
    return tag("svg", content, width=width, height=height, **voice)
