"""An input that was not given is tried at several values; a measured one, at its limits."""

from collections.abc import Callable, Mapping
from math import hypot, inf

from truegap.questions.plan.question import ERROR_RATES, Question
from truegap.stats.planning.grader import chance_disagreement, possible_disagreement
from truegap.stats.planning.planned_eval import PlannedEval
from truegap.stats.planning.sizes import MOST_CASES, cases_needed


def _old_rates(design: PlannedEval) -> list[float]:
    def possible(old: float) -> bool:
        most = possible_disagreement(old, old + design.gap)[1]
        return 0 <= old + design.gap <= 1 and design.disagreement <= most + 1e-9

    return [*filter(possible, (0.9, 0.8, 0.7)), 0.5 if possible(0.5) else design.old]


def _error_rates(design: PlannedEval) -> list[float]:
    return [rate for rate in (0.0, 0.05, 0.1, 0.2) if not rate or rate < design.grader.j - 1e-9]


def _disagreements(design: PlannedEval, shown_gap: float = 0.0) -> list[float]:
    """From versions that differ only by the gap to versions that have nothing in common."""
    least = abs(design.gap) or (0.02 if design.allowed or design.margin else 0.05)
    if not design.grader.errs:
        # Two versions differ at least as often as two runs of one.
        least = max(least, 2 * design.rerun_variance + design.gap**2)
    most = max(
        chance_disagreement(design.old, design.old + gap)
        for gap in (design.gap, shown_gap or design.gap)
    )
    usual = [rate for rate in (0.05, 0.1, 0.2) if rate > least + 1e-9]
    return [*(rate for rate in (least, *usual) if rate < most - 0.005), most]


# The values to try, from the hopeful to the cautious. Each may depend on the inputs above it.
_VALUES: dict[str, Callable[[PlannedEval], list[float]]] = {
    "old": _old_rates,
    "false_fail": _error_rates,
    "false_pass": _error_rates,
    "disagreement": _disagreements,
    "shared": lambda design: [1.0, 0.5, 0.0],
    "rerun_variance": lambda design: [share * design.most_rerun_variance for share in (1, 0.5, 0)],
    "icc": lambda design: [0.0, 0.05, 0.2, 0.5],
}


def _values(question: Question, name: str, design: PlannedEval) -> list[float]:
    if name == "disagreement":
        return _disagreements(design, question.shown_gap)
    return _VALUES[name](design)


def unknown_inputs(question: Question) -> list[str]:
    """The inputs that bear on the answer and were not given."""
    design, known = question.design, question.known
    # With neither error rate the plan is for a perfect grader, and says so.
    erring = bool(known & set(ERROR_RATES))
    bearing = {
        "old": design.sd is None,
        "false_fail": erring,
        "false_pass": erring,
        "disagreement": design.paired and design.sd is None and design.measured is None,
        "shared": design.paired and erring,
        "rerun_variance": design.repeats > 1,
        "icc": design.clustered,
    }
    return [name for name in _VALUES if bearing[name] and name not in known]


def cautious(question: Question) -> PlannedEval:
    return _scenario(question, {}, -1)


def hopeful(question: Question) -> PlannedEval:
    return _scenario(question, {}, 0)


def trials(question: Question, name: str) -> list[PlannedEval]:
    """A design for each value of one unknown input, with the others at their cautious ends."""
    values = _values(question, name, _scenario(question, {}, -1, until=name))
    return [_scenario(question, {name: value}, -1) for value in values]


def _scenario(
    question: Question, chosen: Mapping[str, float], end: int, until: str | None = None
) -> PlannedEval:
    design = question.design
    for name in unknown_inputs(question):
        if name == until:
            break
        design = question.varied(
            design, name, chosen.get(name, _values(question, name, design)[end])
        )
    return design


def stretched(question: Question, design: PlannedEval, fewer: bool) -> int | None:
    """The fewest, or the most, cases that the intervals of the measured inputs allow.

    Their errors are independent, so each one's effect on the signal (one over the root of the
    cases) adds as a square, as in MOVER (Zou and Donner 2008). None is no limit.
    """

    def signal(design: PlannedEval) -> float:
        return float((cases_needed(design) or inf) ** -0.5)

    if not question.intervals:
        return cases_needed(design)
    centre, sign = signal(design), 1 if fewer else -1
    moves = (
        max(0, *(sign * (signal(question.varied(design, name, end)) - centre) for end in ends))
        for name, ends in question.intervals.items()
    )
    limit = centre + sign * hypot(*moves)
    return round(limit**-2) if limit > MOST_CASES**-0.5 else None
