"""Users' text, made safe to show and fitted to a width."""

import re
import textwrap
from unicodedata import combining, east_asian_width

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
    return sum(0 if combining(c) else 1 + (east_asian_width(c) in "WF") for c in text)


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
    return textwrap.wrap(
        visible(text),
        max(width, len(first) + 8),
        initial_indent=first,
        subsequent_indent=" " * len(first) if rest is None else rest,
        break_on_hyphens=False,
    )
