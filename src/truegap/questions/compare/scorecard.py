"""The gaps of one or more metrics, judged together and gated together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from truegap.estimate.named import study_of
from truegap.estimate.study import Study
from truegap.estimate.verdict import judge_family, refuse_unscored
from truegap.questions.parts.gate import Gated
from truegap.questions.parts.metrics import lined_up
from truegap.results.gate import Gate, RuleCheck
from truegap.results.scorecard import MetricGap
from truegap.results.words import Verdict, gap_text
from truegap.scores.cases import grouped
from truegap.scores.table import Scores
from truegap.spec.options.option import Names
from truegap.spec.rules import Rule, require_directions
from truegap.stats.multiple import holm_p_values

_NOT_WORSE = Rule("not-worse", "not-worse")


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
