"""How the cases were gathered and looked at, and by which method they are summed up."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from truegap.errors import InputError
from truegap.spec.options.option import one_of
from truegap.units import parse_alpha, parse_count

METHODS = ("default", "conservative", "bootstrap")
CORRECTIONS = ("ppi++", "ppi", "rogan-gladen")
# The conservative intervals, by the names that people know them by.
_ALIASES = {"exact": "conservative", "clopper-pearson": "conservative"}


@dataclass(frozen=True)
class Design:
    """`cluster` and `by` name columns of the table; `weights` maps each slice to its share.

    `sequential`, `budget` and `tried` are the looks taken, which make every gap stricter.
    """

    unpaired: bool = False
    cluster: str | None = None
    by: str | None = None
    weights: Mapping[str, float] | None = None
    sequential: bool = False
    budget: int | None = None
    tried: int = 1

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> "Design":
        """The pairing and the looks. The rest needs the table."""
        budget, sequential = given.get("budget"), bool(given.get("sequential"))
        if budget is not None and not sequential:
            raise InputError("--budget is the most cases of a sequential test: add --sequential.")
        return cls(
            unpaired=bool(given.get("unpaired")),
            sequential=sequential,
            budget=None if budget is None else parse_count(budget, "--budget"),
            tried=parse_count(given.get("tried", 1), "--tried"),
        )


@dataclass(frozen=True)
class Method:
    """`missing` says what becomes of unscored answers; with None, both readings must agree."""

    name: str = "default"
    alpha: float = 0.05
    seed: int = 0
    missing: str | None = None

    @property
    def confidence(self) -> float:
        return round(1 - self.alpha, 12)

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> "Method":
        name, missing = str(given.get("method") or "default").lower(), given.get("missing")
        return cls(
            name=one_of(_ALIASES.get(name, name), (*METHODS, *CORRECTIONS), "--method"),
            alpha=parse_alpha(given.get("confidence", 0.95)),
            seed=parse_count(given.get("seed", 0), "--seed", least=0),
            missing=None if missing is None else one_of(missing, ("drop", "fail"), "--missing"),
        )
