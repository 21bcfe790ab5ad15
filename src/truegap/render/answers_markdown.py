"""The Markdown in an answer. Whoever grades the answer must still see all that it says."""

from collections.abc import Iterator, Sequence

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from truegap.render.markup import Element, lines, tag

# Left off, and so shown as typed: HTML, links, images, entities, and the backslashes of formulas.
_RULES = [
    "table",
    "fence",
    "blockquote",
    "hr",
    "list",
    "heading",
    "newline",
    "backticks",
    "emphasis",
]
_PARSER = MarkdownIt("zero").enable(_RULES)


def markdown(text: str) -> Element | None:
    """None if laying it out would lose a word, as a table does with a row that is too long."""
    tokens = _PARSER.parse(text)
    kept = "".join(token.content + token.info for token in tokens)
    if sum(map(str.isalnum, kept)) < sum(map(str.isalnum, text)):
        return None
    try:
        parts = _children(SyntaxTreeNode(tokens).children)
        return Element("".join(part.markup for part in parts))
    except RecursionError:
        return None


def _children(nodes: Sequence[SyntaxTreeNode]) -> Iterator[Element]:
    before = ""
    for node in nodes:
        yield from _node(node, before)
        before = node.content[-1:] if node.type == "text" else ""


def _node(node: SyntaxTreeNode, before: str) -> Iterator[Element]:
    """`before` is the character that the node follows."""
    inside = _children(node.children)
    match node.type:
        case "text":
            yield lines(node.content)
        case "softbreak" | "hardbreak":
            yield Element("<br>\n")
        case "code_inline":
            yield tag("code", node.content)
        case "fence":
            if node.info.strip():
                yield tag("p", node.info, class_="tg-role")
            yield tag("pre", tag("code", lines(node.content.removesuffix("\n"))), dir="ltr")
        # The marks in 2*3*4, x**2 + y**2 and __init__ are no emphasis.
        case "em" | "strong" if node.markup != "**" or before.isalnum():
            yield from (lines(node.markup), *inside, lines(node.markup))
        case "heading":
            yield tag("p", *inside, class_="tg-title")
        case "list_item":
            yield tag("li", *inside, value=node.info or None)
        case "table":
            yield tag("div", tag("table", *inside), class_="tg-scroll")
        case "th" | "td":
            right = "right" in str(node.attrs.get("style"))
            yield tag(node.tag, *inside, class_="tg-right" if right else None)
        case "inline":
            yield from inside
        case _:
            yield tag(node.tag, *inside)
