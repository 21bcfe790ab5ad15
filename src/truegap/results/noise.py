"""Where the noise in a score comes from, and what would shrink it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from truegap.render.blocks import Bar, Bars, Block, Detail, Heading, Text
from truegap.results.base import HIDDEN, Section
from truegap.results.tables import rough, short_table
from truegap.stats.estimate import Estimate

Lever = Literal["cases", "answers", "judge_runs"]

_LEVERS: dict[Lever, str] = {
    "cases": "cases",
    "answers": "answers per case",
    "judge_runs": "judge runs",
}


@dataclass(frozen=True)
class Split:
    """Shares of the variance of one grading. A source that was not repeated is None, and its share
    is counted in the one before it. `judge_changes` is how often two gradings of an answer differ.
    """

    version: str
    cases: Estimate | None
    model: Estimate | None
    judge: Estimate | None
    judge_changes: Estimate | None


@dataclass(frozen=True)
class Narrowing:
    """The share of the interval's width that would go with twice as many, and with any number."""

    more: Lever
    doubled: float
    at_most: float


@dataclass(frozen=True, kw_only=True)
class Noise(Section):
    """`best` is the cheapest thing to add that gains at least half as much as more cases."""

    versions: tuple[Split, ...]
    narrowing: tuple[Narrowing, ...]
    best: Lever | None
    pass_fail: bool = field(metadata=HIDDEN)
    uncorrected: bool = field(metadata=HIDDEN)

    def blocks(self) -> Iterator[Block]:
        model, judge = (any(getattr(v, part) for v in self.versions) for part in ("model", "judge"))
        basis = ", in the grader's scores" if self.uncorrected else ""
        yield Heading(f"Where the noise comes from{basis}")
        columns = {
            "cases": "case difficulty" if model else "cases and model",
            "model": "model's randomness" if judge else "model (and any judge)",
            "judge": "judge's randomness",
        }
        shown = [part for part, seen in zip(columns, (True, model, judge), strict=True) if seen]
        rows = [
            (one.version, *(rough(getattr(one, part)) for part in shown))
            for one in self.versions
            if one.cases
        ]
        table = tuple(short_table(("", *map(columns.__getitem__, shown)), rows, "versions"))
        bars = tuple(
            Bar(
                f"{one.version}: {columns[part]}" if len(rows) > 1 else columns[part],
                share.estimate,
                rough(share),
            )
            for one in self.versions
            for part in shown
            if (share := getattr(one, part))
        )
        if len(rows) > 2:
            yield from table
        elif rows:
            yield Detail((Bars("Shares of the variance of one grading", bars),), instead=table)
        if text := " ".join([*self._changes(), *self._advice()]):
            yield Text(text)

    def _changes(self) -> Iterator[str]:
        rates = [(one.version, one.judge_changes) for one in self.versions if one.judge_changes]
        if not rates:
            return
        if len(self.versions) == 1:
            often = rough(rates[0][1])
        elif len(rates) <= 2:
            often = " and ".join(f"{rough(rate)} for {name}" for name, rate in rates)
        else:
            name, rate = max(rates, key=lambda one: one[1].estimate)
            often = f"up to {rough(rate)} for {name}"
        what, often = (
            "verdict" if self.pass_fail else "score",
            often.replace("% ", "% of the time ", 1),
        )
        yield f"Grading the same answer again changes the judge's {what} {often}."

    def _advice(self) -> Iterator[str]:
        if self.best is None:
            return
        first, *rest = self.narrowing
        yield (
            f"Twice the cases would narrow the interval by about {first.doubled:.0%}"
            + "".join(f", twice the {_LEVERS[one.more]} by {one.doubled:.0%}" for one in rest)
            + "."
        )
        if self.best == "cases":
            lever, most = _LEVERS[rest[0].more], rest[0].at_most
            yield f"Add cases: even endless {lever} would narrow it by only {most:.0%}."
        else:
            yield f"More {_LEVERS[self.best]} gain much of that, and need no new cases."
