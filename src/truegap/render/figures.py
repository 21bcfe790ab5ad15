"""Charts on a page. Their labels are HTML, so they wrap and keep their size on a phone."""

import re
from collections.abc import Iterator

from truegap.render.blocks import Bars, Intervals, Lines, Scorecard
from truegap.render.curves import HEIGHT, curves
from truegap.render.forest import AXIS_HEIGHT, forest
from truegap.render.markup import Element, tag
from truegap.render.text import short_names

_LONG = 12


def rows_figure(block: Intervals | Scorecard | Bars, titled: bool) -> Element:
    chart = forest(block)
    cells = [
        [
            tag("span", *_breakable(row.label), class_="tg-label"),
            _drawing(row.drawing, chart.height, spoken=row.spoken),
            tag("span", row.text, class_="tg-value"),
        ]
        for row in chart.rows
    ]
    classes, top = ["tg-forest"], []
    if isinstance(block, Scorecard):
        classes.append("tg-metrics")
        top.append(_with_scores(block, cells))
    rows = [tag("div", *row) for row in cells]
    if chart.axis is not None:
        rows.append(tag("div", _drawing(chart.axis, AXIS_HEIGHT), class_="tg-axis"))
    if len(chart.rows) > _LONG:
        classes.append("tg-dense")
        # The foot of a long chart is off the screen.
        top += rows[len(chart.rows) :]
    return tag(
        "figure",
        tag("figcaption", chart.title) if titled else None,
        tag("div", *top, *rows, class_=" ".join(classes)),
        tag("p", " ".join(chart.key), class_="tg-quiet") if chart.key else None,
        class_="tg-tall" if len(chart.rows) > _LONG else None,
    )


def _with_scores(card: Scorecard, cells: list[list[Element]]) -> Element:
    """Add both scores and the verdict to each row's `cells`, and return the row of headings."""
    for row, own in zip(card.rows, cells, strict=True):
        own.insert(1, tag("span", f"{row.old} → ", tag("b", row.new), class_="tg-pair"))
        own.append(tag("span", row.verdict, class_=f"tg-pill tg-{row.gap.tone}"))
    names = "", " → ".join(short_names(card.versions)), "", "gap", ""
    return tag("div", *(tag("span", name) for name in names), class_="tg-names")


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
