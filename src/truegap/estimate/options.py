"""The options that every analysis of results shares, as typed and as checked."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from truegap.errors import InputError, quoted
from truegap.spec.reading import ReadOptions
from truegap.units import Amount, parse_alpha, parse_count

METHODS = ("default", "conservative", "bootstrap")
CORRECTIONS = ("ppi++", "ppi", "rogan-gladen")
# The conservative intervals, by the names that people know them by.
_ALIASES = {"exact": "conservative", "clopper-pearson": "conservative"}


class StudyOptions(ReadOptions, total=False):
    """Keywords of `score`, `compare`, `rank` and `history`. Each matches a flag."""

    confidence: Amount
    method: str | None
    statistic: str | None
    seed: int
    missing: str | None
    cluster: str | None
    by: str | None
    weights: str | os.PathLike[str] | Mapping[str, Amount] | None
    labels: Any
    signal: str | Sequence[str]
    random_labels: bool
    false_fail: Amount | None
    false_pass: Amount | None


@dataclass(frozen=True)
class Options:
    """The checked options. `tried`, `sequential` and `budget` make every gap stricter."""

    alpha: float = 0.05
    method: str = "default"
    statistic: str = "mean"
    seed: int = 0
    missing: str | None = None
    unpaired: bool = False
    tried: int = 1
    sequential: bool = False
    budget: int | None = None

    @property
    def confidence(self) -> float:
        return round(1 - self.alpha, 12)

    @classmethod
    def parse(cls, given: StudyOptions) -> "Options":
        name = str(given.get("method") or "default").lower()
        method = one_of(_ALIASES.get(name, name), (*METHODS, *CORRECTIONS), "--method")
        statistic = one_of(given.get("statistic") or "mean", ("mean", "median"), "--statistic")
        missing = given.get("missing")
        return cls(
            alpha=parse_alpha(given.get("confidence", 0.95)),
            method="bootstrap" if (statistic, method) == ("median", "default") else method,
            statistic=statistic,
            seed=parse_count(given.get("seed", 0), "--seed", least=0),
            missing=None if missing is None else one_of(missing, ("drop", "fail"), "--missing"),
        )


def one_of(value: str, choices: tuple[str, ...], flag: str) -> str:
    if (name := str(value).strip().lower()) not in choices:
        raise InputError(f"{flag} is {quoted(value)}, but must be one of {', '.join(choices)}.")
    return name
