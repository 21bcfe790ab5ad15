"""Tables on a page."""

from truegap.render.blocks import Grid
from truegap.render.markup import Element, tag
from truegap.render.text import cells

# In characters: what fits across a phone, and the longest word that is never broken.
_PHONE, _WORD = 44, 14
_FINDINGS = {"BETTER": "good", "WORSE": "bad"}


def page_table(block: Grid) -> Element:
    """On a phone, a wide table becomes a short list for each row, named from `data-name`."""
    sides = block.align.ljust(len(block.rows[0]))
    widths = [max(map(cells, column)) for column in zip(*block.rows, strict=True)]
    wide = len(widths) > 2 and sum(max(width, 5) + 2 for width in widths) > _PHONE

    def cell(name: str, place: int, text: str) -> Element:
        long = any(len(word) > _WORD for word in text.split())
        marks = {"tg-right": sides[place] == "r", "tg-long": long}
        classes = " ".join(mark for mark, applies in marks.items() if applies)
        # The first cell heads its row, and needs no name unless it is a bare number.
        named = wide and block.columns and name == "td" and (place or text.isdigit())
        tone = _FINDINGS.get(text) if place else None
        content = tag("span", text, class_=f"tg-pill tg-{tone}") if tone else text
        return tag(
            name, content, class_=classes or None, data_name=block.columns[place] if named else None
        )

    def row(name: str, texts: tuple[str, ...]) -> Element:
        return tag("tr", *(cell(name, place, text) for place, text in enumerate(texts)))

    table = tag(
        "table",
        tag("thead", row("th", block.columns)) if block.columns else None,
        tag("tbody", *(row("td", texts) for texts in block.rows)),
        class_="tg-wide" if wide else None,
    )
    return tag("div", table, class_="tg-table")
