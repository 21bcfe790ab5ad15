"""Several metrics at once, with one chance of a false alarm between them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from truegap.render import blocks
from truegap.render.blocks import Block, Headline, ScorecardRow, Text
from truegap.results.base import HIDDEN
from truegap.results.cases import Explained
from truegap.results.decision import overview
from truegap.results.gate import Gate
from truegap.results.tables import label
from truegap.results.words import TONES, Verdict, gap_text, row
from truegap.stats.estimate import Estimate
from truegap.units import Unit, counted, level

if TYPE_CHECKING:
    from truegap.results.confusion import Confusion
    from truegap.results.guards import Guards
    from truegap.results.slices import GapSlices


@dataclass(frozen=True)
class MetricGap:
    """One row of a scorecard. `old` and `new` are the scores on the `cases` behind the gap."""

    name: str
    lower_is_better: bool | None
    old: Estimate
    new: Estimate
    gap: Estimate
    verdict: Verdict
    cases: int
    statistic: str
    unit: Unit = field(metadata=HIDDEN)

    def row(self) -> ScorecardRow:
        name = label(self.name, self.statistic)
        if self.lower_is_better:
            name += " (lower is better)"
        unit = self.unit.showing(self.gap.margin)
        return ScorecardRow(
            old=unit.score(self.old.estimate),
            new=unit.score(self.new.estimate),
            gap=row(name, self.gap, gap_text(self.gap, self.unit), TONES[self.verdict]),
            verdict=self.verdict.replace("_", " "),
            unit=self.unit,
        )


def scorecard_blocks(
    metrics: Sequence[MetricGap], versions: tuple[str, str], confidence: float
) -> Iterator[Block]:
    yield blocks.Scorecard("Scorecard", versions, tuple(one.row() for one in metrics))
    yield Text(
        f"The {len(metrics)} rows share one {level(1 - confidence)} chance of a false verdict.",
        quiet=True,
    )


def decision_blocks(gate: Gate | None, objections: Iterable[str]) -> Iterator[Block]:
    """A flat total must not hide a broken metric, slice or guard."""
    if gate:
        yield gate.headline()
    else:
        yield from (Headline("BUT", reason, "bad") for reason in objections)


@dataclass(frozen=True)
class Version:
    version: str


@dataclass(frozen=True, kw_only=True, repr=False)
class Scorecard(Explained):
    """The result of `compare` where no one metric decides, so that there is no one `gap`.

    `verdict` is worse if any metric is, and otherwise better if any is.
    """

    verdict: Verdict
    gap: None = None
    confidence: float
    design: Literal["paired", "unpaired"]
    cases: int
    old: Version
    new: Version
    metrics: tuple[MetricGap, ...]
    gate: Gate | None
    objections: tuple[str, ...] = field(metadata=HIDDEN)
    confusion: "Confusion | None" = None
    slices: "GapSlices | None" = None
    suites: "GapSlices | None" = None
    guards: "Guards | None" = None

    @property
    def passed(self) -> bool:
        return self.gate is None or self.gate.passed

    def frame_rows(self) -> Iterable[object]:
        return self.metrics

    def body(self) -> Iterator[Block]:
        versions = self.old.version, self.new.version
        decision = self.verdict.replace("_", " ").upper()
        yield Headline(decision, self._summary(), TONES[self.verdict])
        yield from decision_blocks(self.gate, self.objections)
        passed = self.gate.passed if self.gate else None
        objections = bool(self.objections)
        yield overview(versions, self.verdict, passed=passed, objections=objections, measured=None)
        yield from scorecard_blocks(self.metrics, versions, self.confidence)
        yield from self.why()
        for part in (self.confusion, self.suites, self.slices, self.guards):
            yield from part.blocks() if part else ()
        yield from self.case_list()

    def small_print(self) -> Iterator[str]:
        if unknown := [one.name for one in self.metrics if one.lower_is_better is None]:
            yield f"Nothing says which way is good for {', '.join(unknown)}."
        methods = dict.fromkeys(one.gap.method for one in self.metrics)
        yield f"Method: {', '.join(methods)}, {self.design}, Holm."

    def _summary(self) -> str:
        found = []
        for verdict in ("worse", "better", "higher", "lower"):
            if names := [one.name for one in self.metrics if one.verdict == verdict]:
                which = " and ".join(names) if len(names) < 3 else f"{len(names)} metrics"
                found.append(f"{verdict} in {which}")
        finding = ", and ".join(found) or f"not proven to differ in {len(self.metrics)} metrics"
        return (
            f"Against {self.old.version}, {self.new.version} is {finding} "
            f"({counted(self.cases, 'case')})"
        )
