"""A whole report in one HTML file: the decision, an overview, and then a card for each section."""

from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from hashlib import sha256
from importlib.metadata import version
from itertools import takewhile
from pathlib import Path

from truegap.render.blocks import (
    Block,
    Chart,
    Examples,
    Heading,
    Headline,
    Note,
    Overview,
    Scorecard,
    Text,
    Tone,
    unfolded,
)
from truegap.render.changed import Explorer
from truegap.render.html import ROOT_CLASS, STYLESHEETS, elements, headline, prose
from truegap.render.markup import Element, tag

_UNTITLED = Overview("Report")
_HERE = Path(__file__).parent
_SIGNS: dict[Tone, str] = {
    "good": "m13 25 8 8 14-16",
    "bad": "m16 16 16 16m0-16L16 32",
    "unsure": "M18 19a6 6 0 1 1 9 5q-3 2-3 4m0 7v.1",
    "plain": "M16 32v-6m8 6V16m8 16V22",
}

# A name, a format and a SHA-256.
Source = tuple[str, str, str | None]


def to_page(
    blocks: Iterable[Block],
    inputs: Sequence[Source],
    command: str | None,
    otherwise: Overview = _UNTITLED,
) -> str:
    """A report that needs no other file. It has `otherwise` if the blocks hold no overview."""
    body = list(unfolded(blocks))
    method = body.pop() if body and isinstance(body[-1], Text) and body[-1].quiet else None
    decisions = list(takewhile(lambda block: isinstance(block, Headline), body))
    about = next((block for block in body if isinstance(block, Overview)), otherwise)
    opening, *sections = _sections(
        [block for block in body[len(decisions) :] if block is not about], about
    )
    cards = [(title, list(elements(part, whole=True))) for title, part in sections]
    cards = [(title, parts) for title, parts in cards if parts]
    main = tag(
        "main",
        tag("section", *_title(about, inputs), *elements([about, *opening[1]], whole=True)),
        _contents([title for title, _ in cards]),
        *(tag("section", *parts, id=f"part-{n}") for n, (_, parts) in enumerate(cards, 1)),
        _footer(method, inputs, command),
    )
    first = decisions[0] if decisions and isinstance(decisions[0], Headline) else None
    header = _header(first, decisions[1:]) if first else None
    title = f"{first.decision}: {first.reason}" if first else about.title
    page = tag("html", _head(title), tag("body", header, main, class_=ROOT_CLASS), lang="en")
    return f"<!doctype html>\n{page.markup}\n"


def _sections(blocks: list[Block], about: Overview) -> list[tuple[str, list[Block]]]:
    """The opening, then the caveats, since few readers reach the end, and then each section."""
    sections: list[tuple[str, list[Block]]] = [("", [])]
    for block in blocks:
        if isinstance(block, Heading | Examples | Explorer):
            sections.append((block.text if isinstance(block, Heading) else block.title, []))
        if not isinstance(block, Note):
            sections[-1][1].append(block)
    opening = sections[0][1]
    if about.facts or any(isinstance(block, Scorecard) for block in opening):
        # The overview says it in plain words. The sentences that name methods and flags go below.
        charts = len(list(takewhile(_is_chart_or_key, opening)))
        if evidence := opening[charts:]:
            place = len(sections) if any(isinstance(one, Explorer) for one in blocks) else 1
            sections.insert(place, ("The evidence", [Heading("The evidence"), *evidence]))
        del opening[charts:]
    if notes := [block for block in blocks if isinstance(block, Note)]:
        sections.insert(1, ("Caveats", [Heading("Caveats"), *notes]))
    return sections


def _is_chart_or_key(block: Block) -> bool:
    return isinstance(block, Chart) or (isinstance(block, Text) and block.quiet)


def _head(title: str) -> Element:
    styles = "".join(sheet.read_text("utf-8") for sheet in (*STYLESHEETS, _HERE / "page.css"))
    script = "".join(
        (_HERE / name).read_text("utf-8") for name in ("differences.js", "explorer.js")
    )
    policy = f"default-src 'none'; img-src data:; style-src {_hash(styles)}; script-src "
    return tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy + _hash(script)),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("link", rel="icon", href="data:,"),
        tag("style", Element(styles)),
        tag("script", Element(script)),
    )


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"


def _header(first: Headline, others: Sequence[Block]) -> Element:
    shapes = tag("circle", cx=24, cy=24, r=24), tag("path", d=_SIGNS[first.tone])
    sign = tag("svg", *shapes, viewBox="0 0 48 48", aria_hidden="true")
    words = tag("div", headline(first, "h1", first=True), *elements(others, whole=True))
    return tag("header", tag("div", sign, words), class_=f"tg-{first.tone}")


def _title(about: Overview, inputs: Sequence[Source]) -> Iterator[Element]:
    today = date.today()
    names = list(dict.fromkeys(name for name, _, _ in inputs))
    read = " and ".join(names) if len(names) < 3 else f"{len(names):,} files"
    made = tag("time", f"{today.day} {today:%B %Y}", datetime=today.isoformat())
    yield tag("h2", about.title, class_="tg-subject")
    yield tag(
        "p",
        *(tag("span", line) for line in about.subject.splitlines()),
        tag("span", f"From {read}") if read else None,
        tag("span", "Reported ", made),
        class_="tg-about",
    )


def _contents(titles: Sequence[str]) -> Element | None:
    links = [tag("a", title, href=f"#part-{n}") for n, title in enumerate(titles, 1)]
    return tag("nav", *links, aria_label="Sections") if len(links) > 2 else None


def _footer(method: Block | None, inputs: Sequence[Source], command: str | None) -> Element:
    sources = [
        tag(
            "li",
            tag("b", name),
            f" ({kind})",
            tag("code", f"SHA-256 {digest}") if digest else None,
        )
        for name, kind, digest in dict.fromkeys(inputs)
    ]
    said = method.text if isinstance(method, Text) else ""
    return tag(
        "footer",
        tag("h2", "How this was made"),
        tag("pre", tag("code", *prose(command))) if command else None,
        tag("ul", *sources) if sources else None,
        tag("p", *prose(said), f" Made with truegap {version('truegap')}."),
    )
