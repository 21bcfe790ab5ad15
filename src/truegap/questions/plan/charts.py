"""The curves that a plan's page shows."""

from collections.abc import Callable, Iterable, Iterator
from math import ceil

from truegap.render.axis import ticks
from truegap.render.blocks import Lines, Mark, Series
from truegap.stats.planning.grader import Grader
from truegap.stats.planning.planned_eval import PERFECT, PlannedEval
from truegap.stats.planning.sizes import cases_needed, margin_with, power_with
from truegap.units import COUNT, PERCENT, Unit, level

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
            return cases_needed(design.graded_by(Grader(rate * fail, rate * (2 - fail), shared)))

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
