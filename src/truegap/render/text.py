"""Users' text, made safe to show and fitted to a width."""

import re
from collections.abc import Iterator
from unicodedata import category, east_asian_width

# Control codes, and the marks that reorder text, could redraw or disguise a verdict.
_UNSAFE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def visible(text: str) -> str:
    r"""One line, with control codes spelt out.

    >>> print(visible("a\x1b[2J\nb"))
    a\x1b[2J\nb
    """
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def cells(text: str) -> int:
    """How many terminal columns the text takes."""
    if text.isascii():
        return len(text)
    shown = (c for c in text if category(c) not in ("Mn", "Me", "Cf"))
    return sum(1 + (east_asian_width(c) in "WF") for c in shown)


def pad(text: str, width: int, right: bool = False) -> str:
    space = " " * (width - cells(text))
    return space + text if right else text + space


def shorten(text: str, width: int) -> str:
    """Cut out the middle, since names of runs and models tend to differ at their ends."""
    keep = min(len(text), width)
    short = text
    while cells(short) > width and keep > 1:
        keep -= 1
        short = text[: keep - keep // 2] + "…" + text[len(text) - keep // 2 :]
    return short


def clip(text: str, most: int) -> str:
    """Cut out the middle of a long answer, and say so: its conclusion is often at its end."""
    if len(text) <= most:
        return text
    head, tail = text[: most - most // 4], text[-(most // 4) :]
    return f"{head}\n[… {len(text) - most:,} characters left out …]\n{tail}"


def wrap(text: str, width: int, first: str = "", rest: str | None = None) -> list[str]:
    """Lines of at most `width` columns, the first starting with `first` and the others `rest`.

    >>> wrap("日本語の名前 is long", 10, "! ")
    ['! 日本語の', '  名前 is', '  long']
    """
    rest = " " * cells(first) if rest is None else rest
    room = max(width - max(cells(first), cells(rest)), 2)
    lines: list[str] = []
    for spaces, word in re.findall("( *)([^ ]+)", visible(text).strip(" ")):
        for piece in _pieces(word, room):
            if lines and cells(lines[-1] + spaces + piece) <= width:
                lines[-1] += spaces + piece
            else:
                lines.append((rest if lines else first) + piece)
            spaces = ""
    return lines


def _pieces(word: str, width: int) -> Iterator[str]:
    start = used = 0
    for place, size in enumerate(map(cells, word)):
        if used + size > width:
            yield word[start:place]
            start, used = place, 0
        used += size
    yield word[start:]
