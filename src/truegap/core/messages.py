"""The errors that users are meant to read."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice


class InputError(ValueError):
    """Bad input or usage. The message says where, what, and what to do.

    `message` refers to options by their flags. To a Python caller, `str(error)` names keywords.
    """

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message


class Ambiguous(InputError):
    """Input that can be read in several ways: with any of `choices` as the keyword `option`."""

    def __init__(self, message: str, option: str = "", choices: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.option, self.choices = option, tuple(choices)

    @classmethod
    def among(cls, what: str, option: str, choices: Sequence[str]) -> "Ambiguous":
        """
        >>> print(Ambiguous.among("a.json has several metrics", "metric", ["f1", "em"]))
        a.json has several metrics: "f1", "em". Choose one, as in --metric f1
        """
        example = shlex.join([f"--{option.replace('_', '-')}", choices[0]])
        return cls(f"{what}: {listing(choices, 30)}. Choose one, as in {example}", option, choices)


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


@dataclass(frozen=True)
class Note:
    """A caveat that applies to this result, with a stable code."""

    code: str
    message: str
