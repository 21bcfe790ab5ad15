"""The gaps of one or more metrics, judged together and gated together."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from truegap.compare.explanation import Explained
from truegap.core.cases import grouped
from truegap.core.options import Names
from truegap.core.rules import Rule, ScaledRule, require_directions
from truegap.core.scores import Scores
from truegap.core.units import Unit, counted, level
from truegap.estimate.assemble import lined_up, study_of
from truegap.estimate.study import Study
from truegap.estimate.verdict import judge_family, refuse_unscored
from truegap.gate.check import Gate, RuleCheck
from truegap.gate.rules import Gated
from truegap.render import blocks
from truegap.render.blocks import Block, Headline, ScorecardRow, Text
from truegap.render.phrases import TONES, Verdict, gap_text, interval_row, label
from truegap.render.result import HIDDEN
from truegap.sections.summary import overview
from truegap.stats.estimate import Estimate
from truegap.stats.multiple import holm_p_values

if TYPE_CHECKING:
    from truegap.sections.confusion import Confusion
    from truegap.sections.expenses import Guards
    from truegap.sections.slices import GapSlices


# MERGED: Several metrics at once, with one chance of a false alarm between them.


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
            gap=interval_row(name, self.gap, gap_text(self.gap, self.unit), TONES[self.verdict]),
            verdict=self.verdict.replace("_", " "),
            unit=self.unit,
        )


def scorecard_blocks(
    metrics: Sequence[MetricGap], versions: tuple[str, str], confidence: float
) -> Iterator[Block]:
    yield blocks.ScorecardChart("Scorecard", versions, tuple(one.row() for one in metrics))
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


# MERGED: The gaps of one or more metrics, judged together and gated together.


_NOT_WORSE = ScaledRule("not-worse")


@dataclass(frozen=True, eq=False)
class Card:
    """`scores` has every metric. `absences` say what the new run lacks altogether."""

    rows: tuple[Gated, ...]
    scores: Scores
    absences: Sequence[str] = ()

    @classmethod
    def of(cls, studies: Sequence[Study], scores: Scores, absences: Sequence[str] = ()) -> "Card":
        family = list(zip(studies, lined_up(studies), strict=True))
        for study, everything in family:
            refuse_unscored(study, everything, named=len(family) > 1)
        judged = judge_family(family, studies[0].method.alpha)
        rows = (Gated(*one, found, len(family)) for one, found in zip(family, judged, strict=True))
        return cls(tuple(rows), scores, absences)

    @property
    def decides(self) -> bool:
        """Whether the first metric gives the verdict, or is only one of them."""
        return self.scores.first_decides or not self.scores.others

    @cached_property
    def whole(self) -> Study:
        """The first metric's study, with the answers of every suite, for guards and costs."""
        study = self.rows[0].study
        if study.scores.frame.height == self.scores.frame.height:
            return replace(study, scores=replace(study.scores, others=self.scores.others))
        return study_of(study, grouped(self.scores, study.design.cluster, study.design.by))

    @property
    def verdict(self) -> Verdict:
        verdicts = [row.found.verdict for row in self.rows]
        if self.decides:
            return verdicts[0]
        if "worse" in verdicts:
            return "worse"
        return "better" if "better" in verdicts else "not_proven"

    @property
    def p_value(self) -> float:
        """That of the first metric, allowing for the others."""
        return holm_p_values([row.found.fit.p_value() for row in self.rows])[0]

    @cached_property
    def metrics(self) -> tuple[MetricGap, ...]:
        return tuple(map(_metric_gap, self.rows))

    def objections(self) -> Iterator[str]:
        """The metrics that are proven worse, where the verdict does not say so."""
        for one in self.metrics[1:] if self.decides else ():
            if one.verdict == "worse":
                yield f"The metric {one.name} is proven worse: {gap_text(one.gap, one.unit)}."

    def gate(self, gate: Names, objections: Sequence[str]) -> Gate:
        """The rules apply to the deciding metric, or else to all. No other may have regressed."""
        if len(self.rows) > 1:
            require_directions([row.study.scores.metric for row in self.rows])
        first = self.rows[0]
        rules = first.rules(gate)
        if self.decides:
            checks, others = [first.check(rule) for rule in rules], self.rows[1:]
        else:
            checks = [self._check_all(rule) for rule in rules]
            cleared = any(one.passed and one.rule == _NOT_WORSE.text for one in checks)
            others = () if cleared else self.rows
        fell = [one.reason for one in (row.check(_NOT_WORSE) for row in others) if not one.passed]
        return Gate.of(checks, [*fell, *first.unfinished(), *objections], first.runs.remarks())

    def _check_all(self, rule: Rule) -> RuleCheck:
        """`better` takes one metric that is. The other rules take all."""
        checks = [row.check(*row.rules(rule.text)) for row in self.rows]
        if rule.kind == "better":
            none = RuleCheck(rule.text, False, "No metric is proven better.")
            return next((one for one in checks if one.passed), none)
        if failed := next((one for one in checks if not one.passed), None):
            return failed
        reason = f"None of the {len(checks)} metrics is proven worse."
        if rule.kind == "within":
            reason = f"A loss of that size is ruled out in each of the {len(checks)} metrics."
        if len({row.scale.bounds for row in self.rows}) > 1:
            return RuleCheck(rule.text, True, reason)
        drop = max(one.largest_drop or 0.0 for one in checks)
        if drop and rule.kind == "not-worse":
            size = self.rows[0].scale.unit.size(drop)
            reason += f" A loss of up to {size} could have gone unseen."
        return RuleCheck(rule.text, True, reason, drop)


def _metric_gap(row: Gated) -> MetricGap:
    study, pairs = row.study, row.found.pairs
    metric = study.scores.metric
    old, new = (study.score(side).at(study.method.alpha) for side in (pairs.old, pairs.new))
    return MetricGap(
        name=metric.name,
        lower_is_better=metric.scale.lower_is_better,
        old=old,
        new=new,
        gap=row.found.gap,
        verdict=row.found.verdict,
        cases=pairs.size,
        statistic=metric.statistic,
        unit=metric.scale.unit,
    )
