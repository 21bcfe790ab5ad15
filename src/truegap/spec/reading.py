"""What a user can say about how to read results."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypedDict

from truegap.errors import InputError, listing
from truegap.spec.scale import ScaleOption


class ReadOptions(TypedDict, total=False):
    """Keywords of every function that reads results. Each matches a flag."""

    metric: str | None
    case_column: str | None
    version_column: str | None
    scale: ScaleOption | None
    lower_is_better: bool | None
    where: str | Sequence[str] | None
    pair_by: str | None
    sheet: str | None
    task: str | Sequence[str] | None
    filter: str | None
    split: str | None
    records: str | None


@dataclass(frozen=True)
class Wanted:
    """Names from other options. `versions` may be the columns of a wide table; `columns` have
    another job, so they are not taken for the score."""

    versions: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()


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
        example = shlex.join([flag(option), choices[0]])
        return cls(f"{what}: {listing(choices, 30)}. Choose one, as in {example}", option, choices)


def flag(option: str) -> str:
    return "--" + option.replace("_", "-")


def check_keywords(given: Mapping[str, object], known: type) -> None:
    """A misspelt keyword must not fall back on a default."""
    if unknown := sorted(set(given) - set(known.__annotations__)):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
