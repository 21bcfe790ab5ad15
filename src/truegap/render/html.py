"""Blocks as HTML elements, and as a fragment for a notebook."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from truegap.render import answers
from truegap.render.blocks import (
    Bars,
    Block,
    Command,
    Examples,
    Fact,
    Grid,
    Heading,
    Headline,
    Heatmap,
    Intervals,
    Lines,
    Note,
    Overview,
    Quotes,
    Scorecard,
    Text,
    unfolded,
)
from truegap.render.cases import case_list
from truegap.render.changed import Explorer
from truegap.render.explorer import explorer
from truegap.render.figures import lines_figure, rows_figure
from truegap.render.grid import page_table
from truegap.render.heatmap import heatmap_figure
from truegap.render.markup import Element, tag
from truegap.render.text import clip

# Every rule is scoped to the class "truegap", so any page can load it.
STYLESHEET = Path(__file__).with_name("report.css")
STYLESHEETS = (STYLESHEET, answers.STYLESHEET, Path(__file__).with_name("cases.css"))
# Notebooks would otherwise typeset whatever lies between two dollar signs.
ROOT_CLASS = "truegap tex2jax_ignore mathjax_ignore"
_UNBROKEN = re.compile(r"(?<![^\s(\"])(--[a-z-]{2,22}|-\d[\d.,]{0,12}|\d{4}-\d\d-\d\d)")


def to_fragment(blocks: Iterable[Block], styled: bool = True) -> str:
    """One element, with no script. Unless `styled`, the page must load `STYLESHEET` itself."""
    shown = list(unfolded(blocks))
    parts = list(elements(shown, whole=False))
    if shown and isinstance(shown[0], Headline):
        parts[0] = headline(shown[0], "p", first=True)
    if styled:
        sheets = "".join(sheet.read_text("utf-8") for sheet in STYLESHEETS)
        parts.insert(0, tag("style", Element(sheets)))
    return tag("div", *parts, class_=ROOT_CLASS).markup


def elements(blocks: Iterable[Block], whole: bool) -> Iterator[Element]:
    """`whole` is for a page of its own, which has a script and so can hold every case."""
    before: Block | None = None
    for block in blocks:
        match block:
            case Headline():
                yield headline(block, "p", first=False)
            case Overview():
                yield from overview(block)
            case Heading():
                yield tag("h2", block.text)
            case Text():
                yield tag("p", *prose(block.text), class_="tg-quiet" if block.quiet else None)
            case Note():
                yield tag("p", *prose(block.message), class_="tg-note", role="note")
            case Command():
                yield tag("pre", tag("code", *prose(block.text)))
            case Grid() if block.rows:
                yield page_table(block)
            case Intervals() | Scorecard() | Bars() if block.rows:
                yield rows_figure(block, titled=not isinstance(before, Heading))
            case Lines():
                yield lines_figure(block, titled=not isinstance(before, Heading))
            case Heatmap():
                yield heatmap_figure(block, titled=not isinstance(before, Heading))
            case Quotes():
                yield _quotes(block)
            case Examples() if block.rows:
                yield from (tag("h2", block.title), case_list(block, whole))
            case Explorer() if cases := explorer(block, whole):
                yield from (tag("h2", block.title), cases)
        before = block


def prose(text: str) -> Iterator[Element | str]:
    """Text in which no line ends inside a flag, a date or a negative number."""
    for place, part in enumerate(_UNBROKEN.split(text)):
        yield tag("span", part, class_="tg-whole") if place % 2 else part


def headline(block: Headline, name: str, first: bool) -> Element:
    classes = f"tg-headline tg-{block.tone}"
    return tag(
        name,
        tag("strong", block.decision),
        " ",
        tag("span", *prose(block.reason)),
        class_=f"{classes} tg-first" if first else classes,
    )


def overview(block: Overview) -> Iterator[Element]:
    if block.advice:
        verdict, stop, reason = block.advice.partition(". ")
        yield tag("p", tag("strong", verdict + stop), reason, class_="tg-advice")
    if block.facts:
        yield tag("dl", *map(_fact, block.facts), class_="tg-facts")


def _fact(fact: Fact) -> Element:
    ink = "tg-ink" if fact.tone == "plain" else f"tg-{fact.tone}"
    value = tag("dd", tag("b", fact.value, class_=ink), tag("span", *prose(fact.detail)))
    return tag("div", tag("dt", fact.label), value)


def _quotes(block: Quotes) -> Element:
    rows = (
        tag("li", tag("span", remark, class_="tg-quiet"), answers.verbatim(clip(text, 600)))
        for remark, text in block.rows
    )
    return tag("figure", tag("figcaption", block.title), tag("ul", *rows, class_="tg-quotes"))
