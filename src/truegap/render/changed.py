"""The block for a comparison's changed cases, which a page shows as an explorer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Score:
    """What a metric, or a person, gave one answer. `good` is None unless it is pass or fail."""

    name: str
    text: str
    good: bool | None = None


@dataclass(frozen=True)
class Answer:
    """One answer, given on each of `tries`. `text` is None where the input has no answers."""

    tries: tuple[int, ...]
    scores: tuple[Score, ...]
    text: str | None = None
    messages: str = ""
    reason: str = ""
    error: str = ""


@dataclass(frozen=True)
class Move:
    """How a case's score changed on one metric."""

    metric: str
    broken: bool
    old: str
    new: str


@dataclass(frozen=True)
class ChangedCase:
    """`groups` are (filter, choice). The first of `old` and of `new` show the change best.

    `labels` are what people gave those two answers, if they labelled either.
    """

    case: str
    moves: tuple[Move, ...]
    groups: tuple[tuple[str, str], ...] = ()
    question: str = ""
    reference: str = ""
    old: tuple[Answer, ...] = ()
    new: tuple[Answer, ...] = ()
    labels: tuple[str, ...] = ()


@dataclass(frozen=True)
class Explorer:
    """`load` gives the listed cases and how many changed in all. Only a page pays for it."""

    title: str
    versions: tuple[str, str]
    load: Callable[[], tuple[Sequence[ChangedCase], int]]
