"""What a user asks of `plan`: as typed, and as understood."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from truegap.render.blocks import Note
from truegap.results.base import Input
from truegap.spec.scale import Scale
from truegap.stats.estimate import Estimate, Limits
from truegap.stats.planning.grader import Confusion
from truegap.stats.planning.planned_eval import PlannedEval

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
