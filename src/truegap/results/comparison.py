"""The result of `compare`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from truegap.render.blocks import Block, Detail, Headline, Intervals, Text
from truegap.results.base import HIDDEN
from truegap.results.cases import Explained
from truegap.results.decision import overview
from truegap.results.gate import Gate
from truegap.results.scorecard import MetricGap, decision_blocks, scorecard_blocks
from truegap.results.scoring import MetricSummary, VersionScore, score_table
from truegap.results.tables import label
from truegap.results.words import TONES, Verdict, gap_text, row, worth_text
from truegap.stats.estimate import Estimate
from truegap.units import about, counted, level

if TYPE_CHECKING:
    from truegap.results.confusion import Confusion
    from truegap.results.correction import Correction
    from truegap.results.guards import Guards
    from truegap.results.noise import Noise
    from truegap.results.sequential import Sequential
    from truegap.results.slices import GapSlices
    from truegap.results.stability import Stability


@dataclass(frozen=True, kw_only=True, repr=False)
class Comparison(Explained):
    """`gap` is new minus old. `cases_needed` would reliably show `gap_worth_finding`."""

    verdict: Verdict
    gap: Estimate
    p_value: float
    confidence: float
    design: Literal["paired", "unpaired"]
    cases: int
    old: VersionScore
    new: VersionScore
    fixed: int | None
    broken: int | None
    detectable: float
    gap_worth_finding: float
    cases_needed: int | None
    gap_unscored_as_failures: Estimate | None
    grader_gap: Estimate | None
    clusters: int | None
    effective_cases: float | None
    tried: int
    metric: MetricSummary
    metrics: tuple[MetricGap, ...]
    gate: Gate | None
    objections: tuple[str, ...] = field(metadata=HIDDEN)
    pass_fail: bool = field(metadata=HIDDEN)
    correction: "Correction | None" = None
    sequential: "Sequential | None" = None
    confusion: "Confusion | None" = None
    slices: "GapSlices | None" = None
    suites: "GapSlices | None" = None
    guards: "Guards | None" = None
    noise: "Noise | None" = None
    stability: "Stability | None" = None

    @property
    def passed(self) -> bool:
        return self.gate is None or self.gate.passed

    def frame_rows(self) -> Iterable[object]:
        return self.metrics

    def body(self) -> Iterator[Block]:
        yield self._headline()
        yield from decision_blocks(self.gate, self.objections)
        yield overview(
            (self.old.version, self.new.version),
            self.verdict,
            passed=self.gate.passed if self.gate else None,
            objections=bool(self.objections),
            measured=(self.metric, self.old, self.new, self.gap),
        )
        if len(self.metrics) > 1:
            versions = self.old.version, self.new.version
            yield from scorecard_blocks(self.metrics, versions, self.confidence)
        else:
            yield self._picture()
            # A page and a comment have both scores in the overview.
            yield Detail((), instead=(score_table((self.old, self.new), self.metric.unit),))
        if evidence := " ".join(self._evidence()):
            yield Text(evidence)
        for section in (self.correction, self.sequential):
            yield from section.blocks() if section else ()
        if not self.sequential:
            yield Text(" ".join(self._reach()))
        yield from self.why()
        parts = (self.confusion, self.suites, self.slices, self.guards, self.noise, self.stability)
        for part in parts:
            yield from part.blocks() if part else ()
        yield from self.case_list()

    def small_print(self) -> Iterable[str]:
        p_value = "p < 0.001" if self.p_value < 0.001 else f"p = {self.p_value:.3f}"
        return self.metric.small_print(self.gap.method, self.design, p_value)

    def _headline(self) -> Headline:
        unit = self.metric.unit.showing(self.gap.margin)
        interval = unit.interval(self.gap.low, self.gap.high, signed=True)
        reason = (
            f"{self.new.version} is {unit.gap(self.gap.estimate)} against {self.old.version} "
            f"({level(self.confidence)} interval {interval})"
        )
        if len(self.metrics) > 1:
            reason += f" in {label(self.metric.name, self.metric.statistic)}"
        elif self.metric.words:
            reason += f" in {self.metric.words}"
        if self.metric.lower_is_better:
            reason += ", where lower is better"
        if self.correction:
            reason += ", corrected for the grader's mistakes"
        if self.sequential:
            return self.sequential.headline(reason)
        return Headline(self.verdict.replace("_", " ").upper(), reason, TONES[self.verdict])

    def _picture(self) -> Intervals:
        unit, tone = self.metric.unit, TONES[self.verdict]
        rows = [row(f"{self.new.version} - {self.old.version}", self.gap, tone=tone)]
        if self.grader_gap:
            rows = [
                row("corrected", self.gap, gap_text(self.gap, unit), tone),
                row("grader alone", self.grader_gap, gap_text(self.grader_gap, unit)),
            ]
        return Intervals("The gap", tuple(rows), unit, detectable=self.detectable)

    def _evidence(self) -> Iterator[str]:
        if self.fixed is not None:
            verbs = ("fixed", "broke") if self.pass_fail else ("improved", "worsened")
            if self.metric.lower_is_better is None:
                verbs = ("raised", "lowered")
            source = "By the grader, " if self.correction else ""
            if len(self.metrics) > 1 and not source:
                source = f"In {self.metric.name}, "
            yield (
                f"{source}{self.new.version} {verbs[0]} {counted(self.fixed, 'case')} and "
                f"{verbs[1]} {self.broken:,}."
            )
        if self.effective_cases is not None:
            yield worth_text(self.cases, self.clusters, self.effective_cases)
        if self.tried > 1:
            yield (
                f"The interval allows for {self.tried:,} variants tried. The estimate does not: "
                "a winner's gap is partly luck, so confirm it on fresh cases."
            )

    def _reach(self) -> Iterator[str]:
        unit = self.metric.unit
        these = "This case" if self.cases == 1 else f"These {self.cases:,} cases"
        if self.correction:
            these += " and their labels"
        short = self.detectable > self.gap_worth_finding
        if self.detectable >= self.metric.high - self.metric.low:
            yield f"{these} cannot reliably show a gap of any size."
        else:
            show, gaps = "shows" if self.cases == 1 else "show", "only gaps" if short else "gaps"
            yield f"{these} reliably {show} {gaps} of about {unit.size(self.detectable)} or more."
        if self.verdict != "not_proven" or self.cases_needed is None:
            return
        gap, needed = unit.size(self.gap_worth_finding), about(self.cases_needed)
        if self.design == "unpaired":
            needed += " for each version"
        if self.clusters and short:
            needed += ", by adding clusters"
        if short:
            yield f"To show a gap of {gap} you would need about {needed} (--gap sets another size)."
        else:
            yield f"A gap of {gap} takes about {needed}, so any real gap is probably smaller."
