"""HTML and SVG, built so that a string can only ever be text."""

from dataclasses import dataclass
from html import escape

from truegap.render.text import visible

_VOID = ("hr", "input", "link", "meta", "wbr")


@dataclass(frozen=True)
class Element:
    """Finished markup, which `tag` passes on as it stands."""

    markup: str


def tag(name: str, /, *children: Element | str | None, **attributes: object) -> Element:
    """An element. `class_` and `stroke_width` stand for `class` and `stroke-width`.

    >>> tag("p", "<b>", tag("i", "&"), class_="a").markup
    '<p class="a">&lt;b&gt;<i>&amp;</i></p>'
    """
    start = name + "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(visible(str(value)))}"'
        for key, value in attributes.items()
        if value is not None
    )
    inside = "".join(
        child.markup if isinstance(child, Element) else _text(child or "") for child in children
    )
    return Element(f"<{start}>" if name in _VOID else f"<{start}>{inside}</{name}>")


def lines(text: str) -> Element:
    """Text with its own line breaks, for an element that keeps white space."""
    return Element("\n".join(_text(line.expandtabs(4)) for line in text.splitlines()))


def _text(text: str) -> str:
    return escape(visible(text), quote=False)
