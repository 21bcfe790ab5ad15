"""Where a plan's cases go, and what would save the most."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from math import ceil, inf
from typing import Any

from truegap.core.messages import Message, Option
from truegap.core.units import COUNT, PERCENT, Unit, counted, level
from truegap.plan.question import Question
from truegap.render.axis import ticks
from truegap.render.blocks import Bar, Bars, Block, Grid, Heading, Lines, Mark, Series, Text
from truegap.stats.planned_eval import PERFECT, ErrorRates, PlannedEval
from truegap.stats.sample_size import cases_needed, detectable, margin_with, power_with

# MERGED: The parts of a plan.


# For each input that can be unknown: its flag, its column, and what it is.
_UNKNOWNS = {
    "old": (Option("old"), "today's score", "today's score"),
    "false_fail": (
        Option("false_fail"),
        "false fails",
        "how often the grader fails a right answer",
    ),
    "false_pass": (
        Option("false_pass"),
        "false passes",
        "how often the grader passes a wrong answer",
    ),
    "disagreement": (Option("disagreement"), "disagreement", "how often the versions disagree"),
    "shared": (Option("shared"), "mistakes shared", "how far the grader's mistakes are shared"),
    "flaky": (Option("flaky"), "flaky verdicts", "how often a verdict changes on a rerun"),
    "rerun_sd": (Option("rerun_sd"), "rerun spread", "how much a rating varies between runs"),
    "icc": (Option("icc"), "correlation", "how alike a cluster's cases are"),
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
            Message(
                "{words} the eval as a regression check only: with {cases}, {gate} reliably "
                "catches a loss of {size_text} or more.",
                words="Or use" if advice else "Use",
                cases=counted(check.cases, "case"),
                gate=Option("gate", "not-worse"),
                size_text=size_text(check.detectable, unit),
            )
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
                "corrected": Message(
                    "{} have people label both answers to {:,} of them, picked by truegap audit "
                    "draw {}.",
                    run,
                    best.labelled_cases,
                    Option("cases", best.labelled_cases),
                ),
                "all_labelled": f"{run} have people label every answer.",
            }[best.way]
        )


def _count(cases: int | None) -> str:
    return "too many" if cases is None else f"{cases:,}"


# MERGED: Where a plan's cases go, and what would save the most.


_USUAL_DISAGREEMENT, _USUAL_CASES, _MORE_REPEATS = 0.1, 200, 3
_WORTH_SAYING = 0.95


def extra_cases(design: PlannedEval, needed: int, perfect: int) -> ExtraCases | None:
    """The grader's cost, split between shrinking the gap and adding noise."""
    if needed <= perfect:
        return None
    shrunk = perfect / design.grader.j**2
    if design.paired:
        # Mistakes that both versions share shrink the gap, and fake no disagreement.
        shrunk = cases_needed(design.graded_by(replace(design.grader, shared=1.0))) or needed
    shrunk = min(max(round(shrunk), perfect), needed)
    return ExtraCases(shrunken_gap=shrunk - perfect, fake_disagreements=needed - shrunk)


def advice(question: Question, design: PlannedEval, needed: int) -> tuple[Advice, ...]:
    """Changes that would each cut the cases, the most helpful first."""
    found = [
        Advice(code, change, cases)
        for code, change, other in _changes(question, design)
        if (cases := cases_needed(other)) and cases < _WORTH_SAYING * needed
    ]
    return tuple(sorted(found, key=lambda one: one.cases_needed))


def _changes(question: Question, design: PlannedEval) -> Iterator[tuple[str, str, PlannedEval]]:
    grader = design.grader
    if design.layout == "unpaired":
        yield _pairing(question, design)
    if grader.errs:
        better = ErrorRates(grader.false_fail / 2, grader.false_pass / 2, grader.shared)
        yield "better_grader", "A grader that errs half as often", design.graded_by(better)
    if design.clustered:
        apart = replace(design, cluster_size=1.0)
        yield "more_clusters", "Take each case from a cluster of its own", apart
    repeats = design.repeats * _MORE_REPEATS
    change, other = f"Answer each case {repeats:,} times", replace(design, repeats=repeats)
    if "rerun_variance" not in question.known:
        if design.repeats > 1:
            return
        change += ", if half the noise is luck of the run"
        other = replace(other, rerun_variance=design.most_rerun_variance / 2)
    yield "repeats", change, other


def _pairing(question: Question, design: PlannedEval) -> tuple[str, str, PlannedEval]:
    change, paired = "Give both versions the same cases", replace(design, layout="paired")
    if design.sd is not None:
        # The differences then have the spread that one version's scores have.
        return "pairing", f"{change}, if their scores correlate at 0.5", paired
    if not {"disagreement", "measured"} & question.known:
        paired = replace(paired, disagreement=_USUAL_DISAGREEMENT)
        change += f", if they disagree on {PERCENT.tick(round(paired.true_disagreement, 3))}%"
    return "pairing", change, paired


def regression_check(
    question: Question, design: PlannedEval, needed: int | None, cases: int | None
) -> RegressionCheck | None:
    """What a smaller eval would still catch, where the plan asks for more than the user has."""
    cases = cases or _USUAL_CASES
    if design.margin is not None or (needed or 0) <= cases or cases < 2 * design.cluster_size:
        return None
    loss = replace(design, gap=0.0, allowed=0.0, direction=-question.scale.direction)
    drop = detectable(loss, cases)
    return None if drop is None else RegressionCheck(cases, drop)


def erring_graders(design: PlannedEval) -> dict[float, int | None]:
    """For a plan that was told nothing of the grader: the cases if it errs so often both ways."""
    graders = {rate: ErrorRates(rate, rate, design.grader.shared) for rate in (0.05, 0.1)}
    perfect = design.graded_by(PERFECT)
    return {rate: cases_needed(perfect.graded_by(grader)) for rate, grader in graders.items()}


# MERGED: The curves that a plan's page shows.


_ERROR_STEPS, _CASE_STEPS = 8, 16


def charts(design: PlannedEval, needed: int, cases: int | None, unit: Unit) -> Iterator[Lines]:
    if design.sd is None:
        yield _by_error(design, needed)
    yield _by_cases(design, needed, cases, unit)


def _by_error(design: PlannedEval, needed: int) -> Lines:
    """The two error rates grow in the proportion that this grader has."""
    grader = design.grader
    own = (grader.false_fail + grader.false_pass) / 2
    fail = grader.false_fail / own if own else 1.0
    top = max(0.2, min(1.25 * own, (own + 0.5) / 2))
    rates = _with(own, (top * step / _ERROR_STEPS for step in range(_ERROR_STEPS + 1)))

    def series(name: str, shared: float) -> Series:
        def cases(rate: float) -> int | None:
            if rate == own and shared == grader.shared:
                return needed
            return cases_needed(
                design.graded_by(ErrorRates(rate * fail, rate * (2 - fail), shared))
            )

        return _series(name, rates, cases)

    names = {grader.shared: "cases needed"}
    if design.paired:
        names = {grader.shared: f"{PERCENT.tick(round(grader.shared, 2))}% of mistakes shared"}
        names |= {0.0: "independent mistakes", 1.0: "fully shared mistakes"}
    return Lines(
        "Cases needed as the grader errs more",
        "Grader's error rate" + (" (mean of the two)" if abs(fail - 1) > 1e-9 else ""),
        "Cases needed",
        tuple(series(name, shared) for shared, name in names.items()),
        x_unit=PERCENT,
        y_unit=COUNT,
        marks=(Mark(own, needed, f"{needed:,} cases"),),
    )


def _by_cases(design: PlannedEval, needed: int, cases: int | None, unit: Unit) -> Lines:
    measure = power_with if design.margin is None else margin_with
    top, step = ticks([0, max(1.6 * needed, cases or 0)], 6)[-1], design.cluster_size
    # Power climbs fastest at the start, so the points lie closer there; a margin has no start.
    shares = [(place / _CASE_STEPS) ** 1.5 for place in range(1, _CASE_STEPS + 1)]
    shares = [share for share in shares if design.margin is None or share * top > needed / 6]
    sizes = _with(needed, (ceil(max(round(top * share / step), 2) * step) for share in shares))
    sizes = _with(cases or needed, sizes)
    designs = {"this grader" if design.grader.errs else "this plan": design}
    if design.grader.errs:
        designs["a perfect grader"] = design.graded_by(PERFECT)
    lines = tuple(
        _series(name, sizes, lambda size: measure(one, int(size)))  # noqa: B023
        for name, one in designs.items()
    )
    marks = [Mark(needed, measure(design, needed), f"{needed:,} cases")]
    if cases not in (None, needed):
        marks.append(Mark(cases, measure(design, cases), f"your {cases:,}", "unsure"))
    axis = "Cases for each version" if design.layout == "unpaired" else "Cases"
    if design.margin is not None:
        title, name, rule = "The margin as cases grow", "Margin", design.margin
    else:
        title = f"Power as cases grow (the line is {level(design.power)})"
        name = "Chance to pass the gate" if design.allowed else "Chance to show the gap"
        rule, unit = design.power, PERCENT
    return Lines(title, axis, name, lines, y_unit=unit, marks=tuple(marks), rule=rule)


def _with(own: float, others: Iterable[float]) -> list[float]:
    return sorted({own, *(other for other in others if abs(other - own) > 1e-9)})


def _series(name: str, places: list[float], value: Callable[[float], float | None]) -> Series:
    points = {float(x): float(y) for x in places if (y := value(x)) is not None}
    return Series(name, tuple(points), tuple(points.values()))
