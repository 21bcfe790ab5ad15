"""What a user asks of `plan`: as typed, and as understood."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from math import hypot, inf
from typing import Any

from truegap.core.messages import Note
from truegap.core.run import Input
from truegap.core.spec import Scale
from truegap.stats.estimate import Estimate, Limits
from truegap.stats.planned_eval import (
    Confusion,
    PlannedEval,
    chance_disagreement,
    possible_disagreement,
)
from truegap.stats.sample_size import MOST_CASES, cases_needed

# MERGED: What a user asks of `plan`: as typed, and as understood.


PASS_FAIL = Scale(0.0, 1.0, pass_fail=True)
ERROR_RATES = ("false_fail", "false_pass")


@dataclass(frozen=True, kw_only=True)
class Question:
    """A design, and how well each of its inputs is known.

    Inputs go by the names of the design's and the grader's fields. Those in `known` were given or
    measured, and `intervals` has the uncertainty of the measured ones.
    """

    design: PlannedEval
    scale: Scale = PASS_FAIL
    known: frozenset[str] = frozenset()
    intervals: Mapping[str, Limits] = field(default_factory=dict)
    # What the grader reported in an earlier run. The truth behind it moves with its error rates.
    reported_old: float | None = None
    reported_gap: float | None = None
    # The mean size of clusters, where they are uneven and the design has their weighted size.
    mean_cluster_size: float | None = None
    # With no target, the gap that the cases can show. Unrelated versions so far apart differ more.
    shown_gap: float = 0.0
    # Whether the audit skipped identical answers, so that its rates cannot place the true score.
    skips_identical: bool = False
    from_results: bool = False
    earlier_gap: Estimate | None = None
    biased: bool | None = None
    confusion: Confusion = field(default_factory=dict)
    # The command for the corrected comparison, where there is an audit.
    correction: str = ""
    # Sentences that say what was read from evidence.
    evidence: tuple[str, ...] = ()
    notes: tuple[Note, ...] = ()
    inputs: tuple[Input, ...] = ()

    @property
    def aimed(self) -> bool:
        """Whether there is a goal to size for; `cases` alone can be asked about without one."""
        return self.design.margin is not None or self.design.distance > 0

    @property
    def placed(self) -> bool:
        """Whether the old version's true score is known, and not only the gap."""
        return "old" in self.known and not (self.skips_identical and self.reported_old is not None)

    def varied(self, design: PlannedEval, name: str, value: float) -> PlannedEval:
        """The design with another value for one input."""
        changes: dict[str, Any] = {name: value}
        if name not in (*ERROR_RATES, "shared"):
            return replace(design, **changes)
        design = replace(design, grader=(grader := replace(design.grader, **changes)))
        if (self.reported_old, self.reported_gap) == (None, None) or grader.j <= 0:
            return design
        gap = design.gap if self.reported_gap is None else self.reported_gap / grader.j
        gap = min(max(gap, -1.0), 1.0)
        old = design.old if self.reported_old is None else grader.true(self.reported_old)
        return replace(design, old=min(max(old, -gap, 0.0), 1 - gap, 1.0), gap=gap)

    def told(self, name: str, value: float, interval: Limits | None = None) -> "Question":
        """The question once an input is known. It replaces whatever was known of it before."""
        intervals = {key: ends for key, ends in self.intervals.items() if key != name}
        return replace(
            self,
            design=self.varied(self.design, name, value),
            known=self.known | {name},
            intervals=intervals | ({} if interval is None else {name: interval}),
        )

    def changed(self, **changes: Any) -> "Question":
        return replace(self, design=replace(self.design, **changes))

    def noting(self, code: str, message: str) -> "Question":
        return replace(self, notes=(*self.notes, Note(code, message)))


# MERGED: An input that was not given is tried at several values; a measured one, at its limits.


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
