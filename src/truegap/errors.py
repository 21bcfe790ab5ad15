"""The one error that users are meant to read."""

from collections.abc import Iterable
from itertools import islice


class InputError(ValueError):
    """Bad input or usage. The message says where, what, and what to do."""


def quoted(text: object, width: int = 60) -> str:
    """A user's value, cut short enough for a message.

    >>> quoted("a long answer", width=7)
    '"a long…"'
    """
    whole = str(text)
    return f'"{whole}"' if len(whole) <= width else f'"{whole[: width - 1]}…"'


def listing(names: Iterable[object], most: int = 8, total: int | None = None) -> str:
    """A few of a user's names for a message. Give `total` where `names` is only the start.

    >>> listing("abc", most=2)
    '"a", "b" and 1 more'
    """
    rest = iter(names)
    shown = [quoted(name) for name in islice(rest, most)]
    more = sum(1 for _ in rest) if total is None else total - len(shown)
    return ", ".join(shown) + (f" and {more:,} more" if more > 0 else "")
