"""The parts of a plan."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from math import inf
from typing import Any

from truegap.render.blocks import Bar, Bars, Block, Grid, Heading, Text
from truegap.units import PERCENT, Unit, counted

# For each input that can be unknown: its flag, its column, and what it is.
_UNKNOWNS = {
    "old": ("--old", "today's score", "today's score"),
    "false_fail": ("--false-fail", "false fails", "how often the grader fails a right answer"),
    "false_pass": ("--false-pass", "false passes", "how often the grader passes a wrong answer"),
    "disagreement": ("--disagreement", "disagreement", "how often the versions disagree"),
    "shared": ("--shared", "mistakes shared", "how far the grader's mistakes are shared"),
    "flaky": ("--flaky", "flaky verdicts", "how often a verdict changes on a rerun"),
    "rerun_sd": ("--rerun-sd", "rerun spread", "how much a rating varies between runs"),
    "icc": ("--icc", "correlation", "how alike a cluster's cases are"),
}
_WAYS = {
    "grader_alone": "the grader alone",
    "corrected": "corrected with labels",
    "all_labelled": "every case labelled",
}


def percent(rate: float) -> str:
    """A rate as it was typed, or to one decimal if it was measured.

    >>> percent(0.82), percent(0.9995), percent(2 / 3)
    ('82%', '99.95%', '66.7%')
    """
    typed = abs(round(rate, 5) - rate) < 1e-10
    return f"{PERCENT.tick(round(rate, 5 if typed else 3))}%"


def size_text(size: float | None, unit: Unit) -> str:
    if size is None:
        return "none"
    number = unit.showing(size).number(size)
    return f"{number} points" if unit.percent else number


def chance_text(power: float) -> str:
    return "over 99%" if power > 0.99 else f"{power:.0%}"


@dataclass(frozen=True)
class Range:
    """`high` is None where the evidence sets no limit."""

    low: int
    high: int | None


@dataclass(frozen=True)
class Trial:
    """The answers under one `value` of an unknown input. The last three need a number of cases."""

    value: float | None
    cases_needed: int | None
    cases_needed_perfect_grader: int | None
    detectable: float | None = None
    power: float | None = None
    margin: float | None = None

    @property
    def difficulty(self) -> float:
        aimed = self.cases_needed_perfect_grader is not None
        return (self.cases_needed if aimed else self.detectable) or inf

    def figures(self) -> dict[str, Any]:
        return {part.name: getattr(self, part.name) for part in fields(self)[1:]}


@dataclass(frozen=True)
class Unknown:
    """An input that was not given, by its keyword, and the answers over a range of it."""

    input: str
    trials: tuple[Trial, ...]

    @property
    def matters(self) -> bool:
        return any(trial.figures() != self.trials[0].figures() for trial in self.trials)

    @property
    def meaning(self) -> str:
        return _UNKNOWNS[self.input][2]

    def blocks(self, unit: Unit, cases: int | None) -> Iterator[Block]:
        flag, name, _ = _UNKNOWNS[self.input]
        trials, first = self.trials, self.trials[0]
        plain = self.input in ("icc", "rerun_sd")
        values = [trial.value or 0.0 for trial in trials]
        columns = {name: [f"{one:.2g}" if plain else percent(round(one, 3)) for one in values]}
        if first.cases_needed_perfect_grader is not None:
            columns["cases needed"] = [_count(trial.cases_needed) for trial in trials]
            perfect = [_count(trial.cases_needed_perfect_grader) for trial in trials]
            if perfect != columns["cases needed"] and len(set(perfect)) > 1:
                columns["with a perfect grader"] = perfect
        if cases is not None and first.margin is not None:
            columns[f"margin at {cases:,}"] = [size_text(trial.margin, unit) for trial in trials]
        elif cases is not None:
            columns[f"{cases:,} detect"] = [size_text(trial.detectable, unit) for trial in trials]
        yield Heading(f"Not given: {self.meaning} ({flag})")
        yield Grid(tuple(columns), tuple(zip(*columns.values(), strict=True)), "r" * len(columns))


@dataclass(frozen=True)
class ExtraCases:
    """What the grader adds. On separate sets, `fake_disagreements` is the noise in its verdicts."""

    shrunken_gap: int
    fake_disagreements: int

    def blocks(self, perfect: int, paired: bool) -> Iterator[Block]:
        parts = {
            "the gap shrinks": self.shrunken_gap,
            "fake disagreements" if paired else "noisier verdicts": self.fake_disagreements,
        }
        extra = (Bar(label, cases, f"+{cases:,}") for label, cases in parts.items() if cases)
        yield Heading("Where the extra cases come from")
        yield Bars("Cases", (Bar("a perfect grader", perfect, f"{perfect:,}"), *extra))


@dataclass(frozen=True)
class Advice:
    """The cases needed after one change."""

    code: str
    change: str
    cases_needed: int


@dataclass(frozen=True)
class RegressionCheck:
    """The true loss that so many cases would reliably catch."""

    cases: int
    detectable: float


def advice_blocks(
    advice: Sequence[Advice], check: RegressionCheck | None, unit: Unit
) -> Iterator[Block]:
    if advice or check:
        yield Heading("What would help most")
    if advice:
        rows = tuple((one.change, _count(one.cases_needed)) for one in advice)
        yield Grid(("change", "cases needed"), rows, "lr")
    if check:
        yield Text(
            f"{'Or use' if advice else 'Use'} the eval as a regression check only: with "
            f"{counted(check.cases, 'case')}, --gate not-worse reliably catches a loss of "
            f"{size_text(check.detectable, unit)} or more."
        )


@dataclass(frozen=True)
class Purchase:
    """One way to reach the power. A labelled case takes two labels, one for each version."""

    way: str
    cases: int
    labelled_cases: int
    labels: int
    cost: float


@dataclass(frozen=True)
class Mix:
    cheapest: Purchase
    others: tuple[Purchase, ...]

    def blocks(self) -> Iterator[Block]:
        best = self.cheapest
        rows = tuple(
            (_WAYS[one.way], _count(one.cases), _count(one.labels), f"{one.cost:,.2f}")
            for one in (best, *self.others)
        )
        yield Heading("The cheapest mix of cases and labels")
        yield Grid(("", "cases", "labels", "cost"), rows, "lrrr")
        run = f"Run {counted(best.cases, 'case')} and"
        yield Text(
            {
                "grader_alone": f"{run} label none. That trusts the grader to favour no version; "
                "the ways with labels do not need to.",
                "corrected": f"{run} have people label both answers to {best.labelled_cases:,} of "
                f"them, picked by truegap audit draw --cases {best.labelled_cases}.",
                "all_labelled": f"{run} have people label every answer.",
            }[best.way]
        )


def _count(cases: int | None) -> str:
    return "too many" if cases is None else f"{cases:,}"
