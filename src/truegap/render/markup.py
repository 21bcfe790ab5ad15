"""HTML and SVG as trees of elements, in which a string can only ever be text."""

from xml.etree.ElementTree import Element, tostring

from truegap.render.text import visible


def tag(name: str, /, *children: Element | str | None, **attributes: object) -> Element:
    """An element. `class_` and `stroke_width` stand for `class` and `stroke-width`.

    >>> to_markup(tag("p", "<b>", tag("i", "&"), class_="a"))
    '<p class="a">&lt;b&gt;<i>&amp;</i></p>'
    """
    element = Element(name)
    for key, value in attributes.items():
        if value is not None:
            text = f"{value:.6g}" if isinstance(value, float) else visible(str(value))
            element.set(key.rstrip("_").replace("_", "-"), text)
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif child and len(element):
            element[-1].tail = (element[-1].tail or "") + visible(child)
        elif child:
            element.text = (element.text or "") + visible(child)
    return element


def passage(text: str, class_: str) -> Element:
    """A question or an answer, with its own line breaks and its own direction of writing."""
    element = tag("div", class_=class_, dir="auto")
    element.text = "\n".join(visible(line.expandtabs(4)) for line in text.splitlines())
    return element


def asset(name: str, source: str) -> Element:
    """One of our own styles or scripts, which is written as it stands."""
    element = Element(name)
    element.text = source
    return element


def to_markup(element: Element, method: str = "html") -> str:
    return tostring(element, encoding="unicode", method=method)
