"""Blocks as HTML: a whole report in one file, or a fragment for a notebook."""

import re
from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

from truegap.render.blocks import (
    Bars,
    Block,
    Command,
    Examples,
    Grid,
    Heading,
    Headline,
    Intervals,
    Lines,
    Note,
    Text,
    unfolded,
)
from truegap.render.cases import case_list
from truegap.render.figures import lines_figure, rows_figure
from truegap.render.grid import page_table
from truegap.render.markup import Element, tag

# Every rule is scoped to the class "truegap", so any page can load it.
STYLESHEET = Path(__file__).with_name("report.css")
_PAGE_STYLES = Path(__file__).with_name("page.css")
_SCRIPT = Path(__file__).with_name("search.js")
# Notebooks would otherwise typeset whatever lies between two dollar signs.
_ROOT = "truegap tex2jax_ignore mathjax_ignore"
_UNBROKEN = re.compile(r"(?<![^\s(\"])(--[a-z-]{2,22}|-\d[\d.,]{0,12}|\d{4}-\d\d-\d\d)")

Source = tuple[str, str, str | None]


def to_fragment(blocks: Iterable[Block], styled: bool = True) -> str:
    """One element, with no script. Unless `styled`, the page must load `STYLESHEET` itself."""
    styles = tag("style", Element(STYLESHEET.read_text("utf-8"))) if styled else None
    return tag("div", styles, *_elements(blocks, "p"), class_=_ROOT).markup


def to_page(blocks: Iterable[Block], inputs: Sequence[Source], command: str | None) -> str:
    """A report that needs no other file. Each of `inputs` is a name, a format and a SHA-256."""
    body = list(blocks)
    first = next((block for block in body if isinstance(block, Headline)), None)
    last = body[-1] if body else None
    method = last if isinstance(last, Text) and last.quiet else None
    body = body[:-1] if method else body
    styles = STYLESHEET.read_text("utf-8") + _PAGE_STYLES.read_text("utf-8")
    script = _SCRIPT.read_text("utf-8")
    policy = f"default-src 'none'; img-src data:; style-src {_hash(styles)}; script-src "
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy + _hash(script)),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"{first.decision}: {first.reason}" if first else "truegap"),
        tag("link", rel="icon", href="data:,"),
        tag("style", Element(styles)),
    )
    main = tag("main", *_elements(_notes_early(body), "h1"), _footer(method, inputs, command))
    page = tag(
        "html", head, tag("body", main, tag("script", Element(script)), class_=_ROOT), lang="en"
    )
    return f"<!doctype html>\n{page.markup}\n"


def _notes_early(blocks: list[Block]) -> list[Block]:
    """Caveats go before the first section: a page is long, and few readers reach its end."""
    notes = [block for block in unfolded(blocks) if isinstance(block, Note)]
    rest = [block for block in unfolded(blocks) if not isinstance(block, Note)]
    sections = (place for place, block in enumerate(rest) if isinstance(block, Heading | Examples))
    place = next(sections, len(rest))
    return [*rest[:place], *notes, *rest[place:]]


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"


def _elements(blocks: Iterable[Block], title: str) -> Iterator[Element]:
    """`title` is the tag of the first headline."""
    before: Block | None = None
    for block in unfolded(blocks):
        match block:
            case Headline():
                yield _headline(block, title if before is None else "p", first=before is None)
            case Heading():
                yield tag("h2", block.text)
            case Text():
                yield tag("p", *_prose(block.text), class_="tg-quiet" if block.quiet else None)
            case Note():
                yield tag("p", *_prose(block.message), class_="tg-note", role="note")
            case Command():
                yield tag("pre", tag("code", *_prose(block.text)))
            case Grid() if block.rows:
                yield page_table(block)
            case Intervals() | Bars() if block.rows:
                yield rows_figure(block, titled=not isinstance(before, Heading))
            case Lines():
                yield lines_figure(block, titled=not isinstance(before, Heading))
            case Examples() if block.rows:
                yield case_list(block)
        before = block


def _prose(text: str) -> Iterator[Element | str]:
    """Text in which no line ends inside a flag, a date or a negative number."""
    for place, part in enumerate(_UNBROKEN.split(text)):
        yield tag("span", part, class_="tg-whole") if place % 2 else part


def _headline(block: Headline, name: str, first: bool) -> Element:
    return tag(
        name,
        tag("strong", block.decision),
        " ",
        tag("span", *_prose(block.reason)),
        class_=f"tg-headline tg-{block.tone}" + " tg-first" * first,
    )


def _footer(method: Text | None, inputs: Sequence[Source], command: str | None) -> Element:
    sources = [
        tag(
            "li",
            tag("b", name),
            f" ({kind})",
            tag("code", f"SHA-256 {digest}") if digest else None,
        )
        for name, kind, digest in dict.fromkeys(inputs)
    ]
    return tag(
        "footer",
        tag("h2", "How this was made"),
        tag("pre", tag("code", *_prose(command))) if command else None,
        tag("ul", *sources) if sources else None,
        tag(
            "p", *_prose(method.text if method else ""), f" Made with truegap {version('truegap')}."
        ),
    )
