"""Cases to read on a page, with their answers side by side."""

from xml.etree.ElementTree import Element

from truegap.render.blocks import Example, Examples
from truegap.render.markup import passage, tag
from truegap.render.text import clip
from truegap.units import counted

# A report must stay small enough to attach to a message.
MOST_CASES, MOST_CHARACTERS = 1000, 2000
_AT_FIRST = 8


def case_list(block: Examples) -> Element:
    shown = block.rows[:MOST_CASES]
    cases = [_case(row, block.columns, opened=place == 0) for place, row in enumerate(shown)]
    if len(cases) > _AT_FIRST + 2:
        summary = tag("summary", f"Show {len(cases) - _AT_FIRST:,} more")
        cases[_AT_FIRST:] = [tag("details", summary, *cases[_AT_FIRST:], class_="tg-more")]
    count = counted(block.total, "case")
    if block.total > len(shown):
        count = f"{len(shown):,} of {count} are listed"
    # The script shows the box, so it never appears where it would do nothing.
    search = tag("input", type="search", placeholder="Search", aria_label="Search", hidden="")
    return tag(
        "section",
        tag("h2", block.title),
        tag("div", search, tag("span", count, role="status"), class_="tg-search"),
        *cases,
        class_="tg-cases",
    )


def _case(row: Example, columns: tuple[str, ...], opened: bool) -> Element:
    marks = (
        tag("span", f"{column} ", tag("b", mark), " ")
        for column, mark in zip(columns, row.marks, strict=True)
    )
    gist = " ".join(row.question[:200].split())
    head = (
        tag("span", row.kind, " ", class_=f"tg-kind tg-{row.tone}"),
        tag("span", tag("b", row.case), " ", tag("bdi", gist), " ", class_="tg-gist"),
        tag("span", *marks, class_="tg-marks"),
    )
    if not (row.question or row.texts):
        return tag("div", tag("div", *head, class_="tg-head"), class_="tg-case")
    # The last two texts are the answers; what comes before them is shared, and takes a whole row.
    texts = [*[("Question", row.question)] * bool(row.question), *row.texts]
    pair = len(texts) - 2 if len(row.texts) > 1 else len(texts)
    panels = (
        tag(
            "div",
            tag("h3", heading),
            passage(clip(text, MOST_CHARACTERS), "tg-text"),
            class_="tg-shared" if place < pair else None,
        )
        for place, (heading, text) in enumerate(texts)
    )
    return tag(
        "details",
        tag("summary", *head, class_="tg-head"),
        tag("div", *panels, class_="tg-texts"),
        class_="tg-case",
        open="" if opened else None,
    )
