"""A list of cases on a page, each of which opens. explorer.js filters and searches it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TypeVar

from truegap.render.answers import answer
from truegap.render.blocks import Example, Examples
from truegap.render.markup import Element, tag
from truegap.render.text import clip
from truegap.units import counted

# A notebook has no search, and keeps every output in its file.
IN_NOTEBOOK = 10
_LONGEST, _GIST = 4000, 160

Row = TypeVar("Row")


def case_list(block: Examples, whole: bool) -> Element:
    """`whole` is for a page of its own, where every case is listed."""
    rows = block.rows if whole else sample(block.rows, [row.kind for row in block.rows])
    listed = [_example(row, block.columns) for row in rows]
    return case_section(listed, block.total, ())


def sample(rows: Sequence[Row], kinds: Sequence[object]) -> list[Row]:
    """A few of each kind: a list of broken cases alone would mislead."""
    seen: Counter[object] = Counter()
    found = []
    for row, kind in zip(rows, kinds, strict=True):
        seen[kind] += 1
        if seen[kind] <= IN_NOTEBOOK // 2:
            found.append(row)
    return found


def case_section(cases: Sequence[Element], total: int, filters: Iterable[Element]) -> Element:
    count = counted(total, "case")
    if total > len(cases):
        count = f"{len(cases):,} of {count} are listed"
    search = tag("input", type="search", placeholder="Search the cases", aria_label="Search")
    return tag(
        "div",
        # The script shows the tools, so they never appear where they would do nothing.
        tag("div", search, *filters, class_="tg-tools", hidden=""),
        tag("p", count, role="status", class_="tg-quiet", data_total=total),
        tag("div", *cases, class_="tg-list"),
        tag("button", type="button", class_="tg-more", hidden=""),
        class_="tg-cases",
    )


def case_row(
    case: str, question: str, before: Element, after: Element, *body: Element, tokens: str = ""
) -> Element:
    """`before` and `after` flank the id. `tokens` are the choices of the filters that show it."""
    gist = "" if question.strip() == case else " ".join(question[:_GIST].split())
    name = tag("span", tag("b", case, class_="tg-id"), " ", tag("bdi", gist), class_="tg-gist")
    head = tag("summary", before, name, after)
    return tag("details", head, tag("div", *body), class_="tg-case", data_is=tokens or None)


def panel(heading: str, *content: Element, shared: bool = False) -> Element:
    return tag("div", tag("h3", heading), *content, class_="tg-shared" if shared else "tg-side")


def _example(row: Example, columns: tuple[str, ...]) -> Element:
    marks = (
        tag("span", f"{column} ", tag("b", mark), " ")
        for column, mark in zip(columns, row.marks, strict=True)
    )
    texts = [("Question", row.question), *row.texts] if row.question else row.texts
    panels = (panel(name, answer(clip(text, _LONGEST)), shared=True) for name, text in texts)
    kind = tag("span", row.kind, class_=f"tg-pill tg-{row.tone}")
    return case_row(row.case, row.question, kind, tag("span", *marks, class_="tg-marks"), *panels)
