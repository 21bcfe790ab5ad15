"""A square table of win rates, shaded by who is ahead."""

from math import ceil

from truegap.render.heatmap_block import Cell, Heatmap
from truegap.render.markup import Element, tag
from truegap.render.shapes import LETTER, inked, label
from truegap.render.text import cells, told_apart, visible

_WIDTH, _HEIGHT, _HEAD, _ROOMY = 78, 44, 26, 840


def heatmap(block: Heatmap) -> tuple[list[Element], int, int]:
    """The marks, with their width and height."""
    names = [visible(name) for name in block.names]
    sides = [f"{place}. {name}" for place, name in enumerate(told_apart(names, 28), 1)]
    left = ceil(max(map(cells, sides)) * LETTER) + 8
    marks = [
        inked("soft", label(name, left + (column + 0.5) * _WIDTH, 16, "middle", font_size=11))
        for column, name in enumerate(told_apart(names, 11))
    ]
    for place, (side, row) in enumerate(zip(sides, block.rows, strict=True)):
        top = _HEAD + place * _HEIGHT
        marks.append(inked("ink", label(side, 0, top + 26, font_size=13)))
        marks += [_cell(one, left + at * _WIDTH, top) for at, one in enumerate(row) if one]
    return marks, left + len(names) * _WIDTH, _HEAD + len(names) * _HEIGHT


def heatmap_figure(block: Heatmap, titled: bool) -> Element:
    marks, width, height = heatmap(block)
    size = {"width": width, "height": height, "viewBox": f"0 0 {width} {height}"}
    # A wide one shrinks a little to fit, and past that scrolls.
    fitted = "tg-fitted" if width > _ROOMY else None
    drawing = tag("svg", *marks, class_=fitted, aria_label=block.title, **size)
    return tag(
        "figure",
        tag("figcaption", block.title) if titled else None,
        tag("div", drawing, class_="tg-table"),
        tag("p", block.key, class_="tg-quiet"),
    )


def _cell(cell: Cell, x: int, y: int) -> Element:
    depth, middle = round(0.04 + 0.8 * abs(cell.rate - 0.5), 3), x + _WIDTH / 2
    box = tag("rect", x=x + 1, y=y + 1, width=_WIDTH - 2, height=_HEIGHT - 2, rx=3, opacity=depth)
    texts = (
        label(cell.text, middle, y + 19, "middle", font_size=13, font_weight="bold"),
        label(cell.detail, middle, y + 34, "middle", font_size=11),
    )
    shade = inked("good" if cell.rate > 0.5 else "bad", box)
    return tag("g", tag("title", cell.spoken), shade, inked("ink", *texts))
