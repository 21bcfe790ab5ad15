"""Blocks as a compact summary in GitHub's Markdown, for a pull request or a job summary."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from truegap.core.messages import Note
from truegap.core.units import counted
from truegap.render.axis import plotted
from truegap.render.blocks import (
    Bars,
    Block,
    Command,
    Examples,
    Grid,
    Heading,
    Headline,
    Intervals,
    Overview,
    Quotes,
    ScorecardChart,
    Text,
    folded,
)
from truegap.render.terminal import Strip, examples_table, one_line
from truegap.render.text import shorten_distinctly, visible

# GitHub refuses a comment of more than 65,536 characters.
MOST_ROWS, _LONGEST_CELL, _LONGEST_FOLD = 50, 120, 40_000
_SIGNS = {"good": "✅ ", "bad": "❌ ", "unsure": "❔ ", "plain": ""}
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])")
_STARTS_A_BLOCK = re.compile(r"^(\d+(?=[.)](?:\s|$))|(?=[-+=]+(?:\s|$)))")
# GitHub finds these after it has undone any backslashes: only a code span keeps them as text.
_LIVE = re.compile(r"@\w|#\d|\bgh-\d|://|\bwww\.|:[\w+-]+:(?!\w)", re.IGNORECASE)


def to_markdown(blocks: Iterable[Block]) -> str:
    """The decisions and one table stay in view. The rest is folded, under its headings."""
    shown = list(folded(blocks))
    tables = (block for block in shown if _is_table(block))
    leading: list[Block] = [
        each for each in shown if isinstance(each, Headline | Overview | ScorecardChart)
    ]
    if not any(map(_is_table, leading)):
        # Without an overview's figures, the first table is the answer, with all that leads to it.
        first = next(tables, None)
        end = next((place for place, block in enumerate(shown) if block is first), len(shown))
        opening = [block for block in shown[: end + 1] if not isinstance(block, Note)]
        leading = [*opening, *(block for block in shown[end + 1 :] if isinstance(block, Headline))]
    if any(isinstance(block, ScorecardChart) for block in leading):
        leading = [
            replace(each, facts=()) if isinstance(each, Overview) else each for each in leading
        ]
    in_view = {id(block) for block in leading}
    rest = [each for each in shown if id(each) not in in_view and not isinstance(each, Overview)]
    parts = _paragraphs(leading, first=True)
    if inside := _paragraphs(rest, first=False):
        parts += [f"<details><summary>{_summary(rest)}</summary>", *_fitting(inside), "</details>"]
    return "\n\n".join(parts)


def _is_table(block: Block) -> bool:
    if isinstance(block, Intervals | Bars):
        return any(row.text for row in block.rows)
    return isinstance(block, Grid | ScorecardChart) or (
        isinstance(block, Overview) and bool(block.facts)
    )


def _paragraphs(blocks: Sequence[Block], first: bool) -> list[str]:
    parts: list[str] = []
    for noted, group in groupby(blocks, lambda block: isinstance(block, Note)):
        drawn: list[str] = []
        for block in group:
            drawn += _draw(block, first and not parts and not drawn)
        parts += ["\n".join(drawn)] if noted else drawn
    return parts


def _summary(blocks: Sequence[Block]) -> str:
    """No heading is named, since it may hold a user's text, and Markdown is not read here."""
    notes = sum(isinstance(block, Note) for block in blocks)
    return f"Details, and ⚠️ {counted(notes, 'caveat')}" if notes else "Details"


def _fitting(parts: list[str]) -> list[str]:
    """The longest tables make way where a comment has no room for all."""
    while sum(map(len, parts)) > _LONGEST_FOLD and len(longest := max(parts, key=len)) > 200:
        parts[parts.index(longest)] = "A long part is left out here: see the full report."
    return parts


def escape(text: str, cell: bool = False) -> str:
    r"""Text that Markdown shows as it is, and that mentions nobody and links nowhere.

    >>> print(escape("*v2* | <b> @team"))
    \*v2\* \| \<b\> `@team`
    """
    formula = text.count("$") > 1

    def word(match: re.Match[str]) -> str:
        if _LIVE.search(match[0]) or (formula and "$" in match[0]):
            fence = _fence(match[0], 1)
            code = match[0].replace("|", r"\|") if cell else match[0]
            return f"{fence} {code} {fence}" if len(fence) > 1 else f"`{code}`"
        return _MARKUP.sub(r"\\\g<0>", match[0])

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
        case Overview():
            yield from _overview(block)
        case ScorecardChart() if block.rows:
            yield from _scorecard(block)
        case Quotes():
            quotes = (
                f"- {escape(f'{remark}: {one_line(text, 200)}')}" for remark, text in block.rows
            )
            yield from (escape(f"{block.title}:"), "\n".join(quotes))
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


def _overview(block: Overview) -> Iterator[str]:
    if block.advice:
        advice = block.recommendation
        yield f"**{escape(advice.action)}** {escape(advice.reason)}".rstrip()
    if block.facts:
        rows = tuple((fact.label, fact.value, fact.detail) for fact in block.facts)
        yield from _table(Grid((block.subject, "", ""), rows, "lrl"))


def _scorecard(card: ScorecardChart) -> Iterator[str]:
    chart, axis, _ = plotted(card, 3)
    strip = Strip(chart, 17, axis)
    rows = tuple(
        (row.gap.label, row.old, row.new, row.gap.text, _SIGNS[row.gap.tone] + row.verdict)
        for row in card.rows
    )
    # Dots keep the blanks, which a code span would close up.
    pictures = ["", *(f"`{strip.draw(row).replace(' ', '·')}`" for row in chart.rows)]
    yield from _table(Grid((card.title, *card.versions, "gap", ""), rows, "lrrll"), drawn=pictures)


def _table(block: Grid, total: int = 0, drawn: Sequence[str] = ()) -> Iterator[str]:
    """`drawn` is one more column, header included, that is Markdown already."""
    if not block.rows:
        return
    size, rows = len(block.rows[0]), block.rows[:MOST_ROWS]
    header = shorten_distinctly(block.columns or [""] * size, _LONGEST_CELL)
    columns = [
        [escape(cell, cell=True) for cell in (name, *shorten_distinctly(cells, _LONGEST_CELL))]
        for name, cells in zip(header, zip(*rows, strict=True), strict=True)
    ]
    sides = block.align.ljust(size)
    if drawn:
        columns.insert(3, list(drawn[: len(rows) + 1]))
        sides = f"{sides[:3]}l{sides[3:]}"
    top, *lines = (f"| {' | '.join(cells)} |" for cells in zip(*columns, strict=True))
    rule = "|".join("--:" if side == "r" else ":--" for side in sides)
    yield "\n".join([top, f"|{rule}|", *lines])
    if more := max(total, len(block.rows)) - len(rows):
        yield f"And {more:,} more."
