"""Cases to read on a page, with their answers side by side."""

from collections import Counter
from collections.abc import Sequence

from truegap.render.answers import answer
from truegap.render.blocks import Example, Examples
from truegap.render.markup import Element, tag
from truegap.render.text import clip
from truegap.units import counted

# A report must stay small enough to attach to a message.
MOST_CASES, MOST_CHARACTERS = 1000, 2000
_OF_EACH_KIND = 5


def case_list(block: Examples) -> Element:
    first, rest = _sample(block.rows)
    shown = [*first, *rest][:MOST_CASES]
    cases = [_case(row, block.columns, opened=place == 0) for place, row in enumerate(shown)]
    if len(cases) > len(first):
        summary = tag("summary", f"Show {len(cases) - len(first):,} more")
        cases[len(first) :] = [tag("details", summary, *cases[len(first) :], class_="tg-more")]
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


def _sample(rows: Sequence[Example]) -> tuple[list[Example], list[Example]]:
    """A few of each kind, and the rest: a list that opened on broken cases alone would mislead."""
    seen: Counter[str] = Counter()
    first: list[Example] = []
    rest: list[Example] = []
    for row in rows:
        seen[row.kind] += 1
        (first if seen[row.kind] <= _OF_EACH_KIND else rest).append(row)
    return first, rest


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
    texts = [*[("Question", row.question)] * bool(row.question), *row.texts]
    panels = (
        tag(
            "div",
            tag("h3", heading),
            answer(clip(text, MOST_CHARACTERS)),
            class_=None if heading in columns else "tg-shared",
        )
        for heading, text in texts
    )
    return tag(
        "details",
        tag("summary", *head, class_="tg-head"),
        tag("div", *panels, class_="tg-texts"),
        class_="tg-case",
        open="" if opened else None,
    )
