"""Blocks as HTML: a whole report in one file, or a fragment for a notebook."""

from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from xml.etree.ElementTree import Element

from truegap.render.blocks import (
    Bars,
    Block,
    Command,
    Examples,
    Heading,
    Headline,
    Intervals,
    Lines,
    Note,
    Table,
    Text,
    unfolded,
)
from truegap.render.cases import case_list
from truegap.render.figures import lines_figure, rows_figure
from truegap.render.markup import asset, tag, to_markup

# Every rule is scoped to the class "truegap", so any page can load it.
STYLESHEET = Path(__file__).with_name("report.css")
_PAGE_STYLES = Path(__file__).with_name("page.css")
_SCRIPT = Path(__file__).with_name("search.js")
# Notebooks would otherwise typeset whatever lies between two dollar signs.
_ROOT = "truegap tex2jax_ignore mathjax_ignore"

Source = tuple[str, str, str | None]


def to_fragment(blocks: Iterable[Block], styled: bool = True) -> str:
    """One element, with no script. Unless `styled`, the page must load `STYLESHEET` itself."""
    styles = asset("style", STYLESHEET.read_text("utf-8")) if styled else None
    return to_markup(tag("div", styles, *_elements(blocks, "p"), class_=_ROOT))


def to_page(blocks: Iterable[Block], inputs: Sequence[Source], command: str | None) -> str:
    """A report that needs no other file. Each of `inputs` is a name, a format and a SHA-256."""
    body = list(blocks)
    first = next((block for block in body if isinstance(block, Headline)), None)
    last = body[-1] if body else None
    method = last if isinstance(last, Text) and last.quiet else None
    body = body[:-1] if method else body
    notes = [block for block in body if isinstance(block, Note)]
    # A caveat must not hide below a long list of cases.
    body = sorted(unfolded(body), key=lambda block: bool(notes) and isinstance(block, Examples))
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
        asset("style", styles),
    )
    main = tag("main", *_elements(body, "h1"), _footer(method, inputs, command))
    page = tag("html", head, tag("body", main, asset("script", script), class_=_ROOT), lang="en")
    return f"<!doctype html>\n{to_markup(page)}\n"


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
                yield tag("p", block.text, class_="tg-quiet" if block.quiet else None)
            case Note():
                yield tag("p", block.message, class_="tg-note", role="note")
            case Command():
                yield tag("pre", tag("code", block.text))
            case Table() if block.rows:
                yield _table(block)
            case Intervals() | Bars() if block.rows:
                yield rows_figure(block, titled=not isinstance(before, Heading))
            case Lines():
                yield lines_figure(block, titled=not isinstance(before, Heading))
            case Examples() if block.rows:
                yield case_list(block)
        before = block


def _headline(block: Headline, name: str, first: bool) -> Element:
    return tag(
        name,
        tag("strong", block.decision),
        " ",
        tag("span", block.reason),
        class_=f"tg-headline tg-{block.tone}" + " tg-first" * first,
    )


def _table(block: Table) -> Element:
    sides = block.align.ljust(len(block.rows[0]))
    # On a phone, a wide table becomes a short list for each row, named from `data-name`.
    widths = [max(map(len, column)) for column in zip(*block.rows, strict=True)]
    wide = bool(block.columns) and len(widths) > 2 and sum(widths) + 3 * len(widths) > 44

    def row(name: str, texts: Sequence[str]) -> Element:
        cells = (
            tag(
                name,
                text,
                class_="tg-right" if sides[place] == "r" else None,
                data_name=block.columns[place] if wide and place and name == "td" else None,
            )
            for place, text in enumerate(texts)
        )
        return tag("tr", *cells)

    return tag(
        "table",
        tag("thead", row("th", block.columns)) if block.columns else None,
        tag("tbody", *(row("td", texts) for texts in block.rows)),
        class_="tg-wide" if wide else None,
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
        tag("pre", tag("code", command)) if command else None,
        tag("ul", *sources) if sources else None,
        tag("p", f"{method.text if method else ''} Made with truegap {version('truegap')}."),
    )
