"""Blocks as a compact summary in GitHub's Markdown, for a pull request or a job summary."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from truegap.render.blocks import (
    Bars,
    Block,
    Command,
    Examples,
    Grid,
    Heading,
    Headline,
    Intervals,
    Note,
    Text,
    folded,
)
from truegap.render.tables import examples_table
from truegap.render.text import shorten, visible

# GitHub refuses a comment of more than 65,536 characters.
MOST_ROWS, _LONGEST_CELL = 50, 120
_SIGNS = {"good": "✅ ", "bad": "❌ ", "unsure": "❔ ", "plain": ""}
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])")
_STARTS_A_BLOCK = re.compile(r"^(\d+(?=[.)](?:\s|$))|(?=[-+=]+(?:\s|$)))")
# GitHub finds these after it has undone any backslashes: only a code span keeps them as text.
_LIVE = re.compile(r"@\w|#\d|\bgh-\d|://|\bwww\.|:[\w+-]+:(?!\w)", re.IGNORECASE)


def to_markdown(blocks: Iterable[Block]) -> str:
    parts: list[str] = []
    for noted, group in groupby(folded(blocks), lambda block: isinstance(block, Note)):
        drawn: list[str] = []
        for block in group:
            drawn += _draw(block, first=not parts and not drawn)
        parts += ["\n".join(drawn)] if noted else drawn
    return "\n\n".join(parts)


def escape(text: str, cell: bool = False) -> str:
    r"""Text that Markdown shows as it is, and that mentions nobody and links nowhere.

    >>> print(escape("*v2* | <b> @team"))
    \*v2\* \| \<b\> `@team`
    """
    formula = text.count("$") > 1

    def word(found: re.Match[str]) -> str:
        if _LIVE.search(found[0]) or (formula and "$" in found[0]):
            fence = _fence(found[0], 1)
            code = found[0].replace("|", r"\|") if cell else found[0]
            return f"{fence} {code} {fence}" if len(fence) > 1 else f"`{code}`"
        return _MARKUP.sub(r"\\\g<0>", found[0])

    escaped = re.sub(r"\S+", word, visible(text).strip())
    return escaped if cell else _STARTS_A_BLOCK.sub(r"\1\\", escaped)


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _draw(block: Block, first: bool) -> Iterator[str]:
    match block:
        case Headline():
            decision, sign = escape(block.decision), _SIGNS[block.tone]
            if first:
                yield from (f"### {sign}{decision}", escape(block.reason))
            else:
                yield f"{sign}**{decision}** {escape(block.reason)}"
        case Heading():
            yield f"#### {escape(block.text)}"
        case Text():
            yield f"<sub>{escape(block.text)}</sub>" if block.quiet else escape(block.text)
        case Note():
            yield f"- ⚠️ {escape(block.message)}"
        case Command():
            fence = _fence(block.text, 3)
            yield f"{fence}sh\n{visible(block.text)}\n{fence}"
        case Grid():
            yield from _table(block)
        case Intervals() | Bars() if any(row.text for row in block.rows):
            rows = tuple((row.label, row.text) for row in block.rows)
            yield from _table(Grid((block.title, ""), rows))
        case Examples():
            yield f"#### {escape(block.title)}"
            yield from _table(examples_table(block), block.total)


def _table(block: Grid, total: int = 0) -> Iterator[str]:
    def line(cells: Iterable[str]) -> str:
        short = (escape(shorten(cell, _LONGEST_CELL), cell=True) for cell in cells)
        return f"| {' | '.join(short)} |"

    if not block.rows:
        return
    size, rows = len(block.rows[0]), block.rows[:MOST_ROWS]
    rule = "|".join("--:" if side == "r" else ":--" for side in block.align.ljust(size))
    yield "\n".join([line(block.columns or [""] * size), f"|{rule}|", *map(line, rows)])
    if more := max(total, len(block.rows)) - len(rows):
        yield f"And {more:,} more."
