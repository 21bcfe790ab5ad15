"""Blocks as terminal text."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from truegap.render.axis import interval_ticks
from truegap.render.blocks import (
    Bars,
    Block,
    Command,
    Examples,
    Heading,
    Headline,
    Intervals,
    Note,
    Table,
    Text,
)
from truegap.render.text import cells, pad, shorten, visible, wrap

_STYLES = {"good": "1;32", "bad": "1;31", "unsure": "1;33", "bold": "1", "quiet": "2"}
_PROSE = 100
_PLOT = 41
_NARROWEST_PLOT = 17


def to_text(blocks: Iterable[Block], width: int = 80, colour: bool = False) -> str:
    screen = _Screen(max(width, 24), colour)
    lines: list[str] = []
    before: Block | None = None
    for block in blocks:
        if drawn := [line.rstrip() for line in screen.draw(block)]:
            joined = isinstance(before, Heading) or isinstance(block, Command)
            joined = joined or (type(block) is type(before) and isinstance(block, Note))
            lines += drawn if joined or not lines else ["", *drawn]
            before = block
    return "\n".join(lines)


@dataclass(frozen=True)
class _Screen:
    width: int
    colour: bool

    def paint(self, text: str, style: str) -> str:
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if self.colour and style in _STYLES else text

    def draw(self, block: Block) -> Iterable[str]:
        prose = min(self.width, _PROSE)
        match block:
            case Headline():
                return self.headline(block)
            case Heading():
                return (self.paint(line, "bold") for line in wrap(block.text, prose))
            case Text():
                return (self.paint(line, "quiet" * block.quiet) for line in wrap(block.text, prose))
            case Note():
                return wrap(block.message, prose, "! ")
            case Command():
                return [f"  {visible(block.text)}"]
            case Table():
                return self.table(block)
            case Intervals():
                return self.intervals(block)
            case Bars():
                return self.bars(block)
            case Examples():
                return self.examples(block)
        return ()

    def headline(self, block: Headline) -> list[str]:
        decision = visible(block.decision)
        painted = self.paint(decision, "bold" if block.tone == "plain" else block.tone)
        indent = " " * (len(decision) + 3)
        if self.width - len(indent) < 40:
            return [painted, *wrap(block.reason, self.width)]
        first, *rest = wrap(block.reason, min(self.width, _PROSE), indent) or [indent]
        return [painted + first[len(decision) :], *rest]

    def table(self, block: Table) -> Iterator[str]:
        rows = [[visible(cell) for cell in row] for row in (block.columns, *block.rows) if row]
        if not block.rows:
            return
        widths = [max(map(cells, column)) for column in zip(*rows, strict=True)]
        spare = self.width - 2 * len(widths) - sum(widths)
        widest = widths.index(max(widths))
        if spare < 0 and widths[widest] + spare < 16:
            yield from self.stacked(block)
            return
        widths[widest] += min(spare, 0)
        right = [side == "r" for side in block.align.ljust(len(widths))]
        for place, row in enumerate(rows):
            first, *more = (
                wrap(row[widest], widths[widest]) if spare < 0 and row[widest] else [None]
            )
            row[widest] = row[widest] if first is None else first
            line = "  " + "  ".join(map(pad, row, widths, right)).rstrip()
            yield self.paint(line, "quiet" if block.columns and place == 0 else "")
            yield from (" " * (2 + sum(widths[:widest]) + 2 * widest) + str(part) for part in more)

    def stacked(self, block: Table) -> Iterator[str]:
        """A table too wide for the terminal, as one short paragraph per row."""
        names = block.columns or ("",) * len(block.rows[0])
        for row in block.rows:
            parts = [
                f"{name} {cell}".strip() for name, cell in zip(names, row, strict=True) if cell
            ]
            rest = parts[1:] if row[0] else parts
            yield from wrap(f"{row[0]}: {', '.join(rest)}".strip(": "), self.width, "  ", "    ")

    def intervals(self, block: Intervals) -> Iterator[str]:
        labels = [visible(row.label) for row in block.rows]
        texts = [visible(row.text) for row in block.rows]
        label_width, text_width = max(map(cells, labels)), max(map(cells, texts))
        room = self.width - 6 - text_width
        above = room - min(label_width, 16) < _NARROWEST_PLOT
        if above:
            label_width, plot = 0, min(self.width - 8, _PLOT)
        else:
            label_width = min(label_width, room - _NARROWEST_PLOT)
            plot = min(room - label_width, _PLOT)
        axis = interval_ticks(block, 5 if plot > 28 else 3)

        def column(value: float) -> int:
            return round(min(max((value - axis[0]) / (axis[-1] - axis[0]), 0), 1) * (plot - 1))

        scale = ""
        for tick in axis:
            name = block.unit.tick(tick, block.gaps)
            start = label_width + 4 + column(tick) - len(name) // 2
            if len(scale) < start <= self.width - len(name):
                scale = scale.ljust(start) + name
        yield self.paint(scale, "quiet")
        null = 0.0 if block.gaps else block.mark
        for row, label, text in zip(block.rows, labels, texts, strict=True):
            line = [" "] * plot
            low, centre, high = column(row.low), column(row.estimate), column(row.high)
            if null is not None:
                # However close it comes, a limit is drawn on its own side of the line.
                zero = column(null)
                low = min(max(low, zero + 1), plot - 1) if row.low > null else min(low, zero)
                high = max(min(high, zero - 1), 0) if row.high < null else max(high, zero)
                centre = min(max(centre, low), high)
            line[low : high + 1] = "─" * (high + 1 - low)
            line[low] = "<" if row.low < axis[0] - 1e-9 else "├"
            line[high] = ">" if row.high > axis[-1] + 1e-9 else "┤"
            if null is not None:
                line[zero] = "┼" if low <= zero <= high else "│"
            line[centre] = "●"
            picture = self.paint("".join(line), row.tone)
            if above:
                yield from wrap(f"{row.label}  {row.text}", self.width, "  ")
                yield f"    {picture}"
            else:
                yield f"  {pad(shorten(label, label_width), label_width)}  {picture}  {text}"

    def bars(self, block: Bars) -> Iterator[str]:
        top = max(row.value for row in block.rows) or 1.0
        rows = tuple((row.label, "█" * round(16 * row.value / top), row.text) for row in block.rows)
        return self.table(Table((), rows))

    def examples(self, block: Examples) -> Iterator[str]:
        yield from self.draw(Heading(block.title))
        asked = any(row.question for row in block.rows)
        rows = tuple(
            (
                row.kind,
                row.case,
                *row.marks,
                *[shorten(" ".join(row.question.split()), 100)] * asked,
            )
            for row in block.rows
        )
        header = ("", "case", *block.columns, *["question"] * asked)
        yield from self.table(Table(header, rows, "ll" + "r" * len(block.columns)))
        if block.total > len(rows):
            yield f"  and {block.total - len(rows):,} more"
