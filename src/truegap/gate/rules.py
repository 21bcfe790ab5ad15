"""Gates: whether a comparison, or a version's own score, lets a change ship."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import isfinite

from truegap.core.cases import Cases, Pairs
from truegap.core.messages import InputError, Option, UserText
from truegap.core.options import Names
from truegap.core.rules import Rule, parse_rules
from truegap.core.spec import Scale
from truegap.core.units import PERCENT
from truegap.estimate.study import Study
from truegap.estimate.unscored import failure_words
from truegap.estimate.verdict import Judgement
from truegap.gate.check import Gate, RuleCheck
from truegap.gate.completeness import Runs, unfinished
from truegap.gate.regression import dropped, grader_drop_stands, overall_level
from truegap.render.phrases import gap_text, label, score_text, verdict_of
from truegap.stats.estimate import Estimate

# MERGED: Gates: whether a comparison, or a version's own score, lets a change ship.


def gate_on_scores(rules: Sequence[Rule], study: Study, sides: Sequence[Cases]) -> Gate:
    """The gate on versions' own scores, each of which must be past every floor."""
    if others := [rule.text for rule in rules if not rule.is_floor]:
        raise InputError(
            "{} is {}, which needs two versions to compare. A score can be held to at-least:80% "
            "or at-most:2%.",
            Option("gate"),
            UserText(others[0]),
        )
    checks = [floor(rule, study, side) for rule in rules for side in sides]
    return Gate.of(checks, unfinished(study, (side.version for side in sides)))


def floor(rule: Rule, study: Study, everything: Cases) -> RuleCheck:
    """Whether a version's score is proven past a level, in every reading of its answers."""
    unit, sign = study.scores.scale.unit, 1 if rule.kind == "at-least" else -1
    claim = f"{'above' if sign > 0 else 'below'} {unit.score(rule.level)}"
    if not everything.frame["score"].count():
        return RuleCheck(rule.text, False, f"No answer of {everything.version} has a score.")
    scores = dict(_own_scores(study, everything, sign))
    subject = f"The {_name(study)} of {everything.version}"
    for reading, score in scores.items():
        if score.side(rule.level) != sign:
            reason = f"{subject} is not proven {claim}{reading}: {score_text(score, unit)}."
            return RuleCheck(rule.text, False, reason)
    reason = f"{subject} is proven {claim}: {score_text(scores[''], unit)}."
    return RuleCheck(rule.text, True, reason)


def _name(study: Study) -> str:
    return label(study.scores.metric.name, study.scores.metric.statistic)


def _own_scores(study: Study, everything: Cases, sign: int) -> Iterator[tuple[str, Estimate]]:
    """Passing a floor is a claim, so it allows for the looks taken and the variants tried."""
    alpha, rule = study.method.alpha / study.design.tried, study.unscored
    if study.design.sequential:
        from truegap.estimate.sequential import spending

        alpha = spending(study)(alpha)
    yield "", study.score(everything.scored()).at(alpha)
    lacking = bool(rule.lacking(everything))
    if lacking or (everything.unscored and study.method.missing != "drop"):
        harsh = everything.failing(rule.worst(sign), lacking).scored()
        yield failure_words(bool(everything.unscored), lacking), study.score(harsh).at(alpha)


@dataclass(frozen=True, eq=False)
class Gated:
    """One metric's gap at a gate. Each rule must hold in every reading of the answers.

    It shares one chance of a false alarm with the rest of its `family`. A gap that is `beside` the
    overall ones, as a guard's is, gets no looser level for few clusters.
    """

    study: Study
    everything: Pairs
    found: Judgement
    family: int = 1
    beside: bool = False

    @cached_property
    def runs(self) -> Runs:
        return Runs(self.study, self.everything, self.family)

    @cached_property
    def readings(self) -> dict[str, Pairs]:
        unscored = self.study.unscored
        return unscored.at_gate(self.everything) | unscored.without_errors(self.everything)

    @property
    def scale(self) -> Scale:
        return self.study.scores.scale

    @property
    def subject(self) -> str:
        return f"The metric {_name(self.study)}" if self.family > 1 else "The new version"

    @property
    def place(self) -> str:
        return f" in {_name(self.study)}" if self.family > 1 else ""

    @property
    def loss(self) -> str:
        return "rise" if self.scale.lower_is_better else "drop"

    def unfinished(self) -> Iterator[str]:
        """Objections to any rule, from runs that did not finish."""
        yield from unfinished(
            self.study, (self.everything.old.version, self.everything.new.version)
        )
        yield from self.runs.cut_from_the_other()

    def rules(self, gate: Names) -> tuple[Rule, ...]:
        """On a scale with no end, a limit in percent is a share of the old version's score.

        As a share of both versions', it would grow with the regression that it is to stop.
        """
        scale = self.scale
        if not isfinite(scale.high - scale.low):
            old = self.study.score(self.found.pairs.old).at(self.study.method.alpha)
            scale = replace(scale, typical=abs(old.estimate) or scale.typical)
        return parse_rules(gate, replace(self.study.scores.metric, scale=scale))

    def check(self, rule: Rule) -> RuleCheck:
        if rule.is_floor:
            return floor(rule, self.study, self.everything.new)
        self.runs.refuse_thin_baseline(self.place)
        gaps = self._gaps(cautious=rule.kind == "within")
        drop, size = max(map(self._largest_drop, gaps.values())), self.scale.unit.size
        if failure := next(self._failures(rule, gaps), None):
            return RuleCheck(rule.text, False, failure, max(drop, 0.0))
        if rule.kind == "within":
            reason = f"A {self.loss} of more than {size(rule.allowed)}{self.place} is ruled out."
        elif drop < 0:
            reason = f"{self.subject} is proven better."
        else:
            reason = (
                f"{self.subject} is not proven worse, but a {self.loss} of up to {size(drop)} "
                "could have gone unseen."
            )
        return RuleCheck(rule.text, True, reason, max(drop, 0.0))

    def regressions(self, gaps: Mapping[str, Estimate] | None = None) -> Iterator[str]:
        """Why the new version is not known to be "not worse". Each follows the words "... is"."""
        study, unit = self.study, self.scale.unit
        for reading, gap in (gaps or self._gaps(cautious=False)).items():
            pairs = self.readings[reading]
            alpha = study.method.alpha
            level = (alpha if self.beside else overall_level(pairs, alpha)) / self.family
            if verdict_of(gap, self.scale) == "worse":
                yield f"proven worse{reading}: {gap_text(gap, unit)}."
            elif gap.estimate * self.scale.direction < 0 and dropped(study, pairs, level):
                yield (
                    f"worse by {unit.size(gap.estimate)}{reading}, which is more than luck "
                    "explains. The interval also allows for what these cases do not show, and "
                    "that cannot excuse a drop."
                )
            elif grader_drop_stands(study, pairs, level):
                yield (
                    f"proven worse by the grader{reading}, and the labels do not show that the "
                    "grader is wrong. Label more cases if you doubt it."
                )
        if self.found.verdict != "better" and (advice := self.runs.cut_short()):
            yield f"judged on a run that is cut short, in which a drop could hide. {advice}"

    def _failures(self, rule: Rule, gaps: dict[str, Estimate]) -> Iterator[str]:
        unit = self.scale.unit
        if rule.kind == "not-worse":
            yield from (f"{self.subject} is {reason}" for reason in self.regressions(gaps))
            return
        for reading, gap in gaps.items():
            if self._largest_drop(gap) < rule.allowed:
                continue
            if rule.kind == "within":
                yield (
                    f"A {self.loss} of more than {unit.size(rule.allowed)}{self.place} is not "
                    f"ruled out{reading}: by the conservative interval it could be "
                    f"{unit.size(self._largest_drop(gap))}."
                )
            else:
                yield f"{self.subject} is not proven better{reading}: {gap_text(gap, unit)}."

    def _gaps(self, cautious: bool) -> dict[str, Estimate]:
        """Every rule but `within` stands on the gap that is shown, in its first reading."""
        alpha = self.study.method.alpha
        gaps = {}
        for reading, pairs in self.readings.items():
            if cautious:
                gaps[reading] = self.study.gap(pairs, True).at(alpha)
            elif gaps:
                gaps[reading] = self.study.gap(pairs).at(alpha / self.family)
            else:
                gaps[reading] = self.found.unwidened or self.found.gap
        return gaps

    def _largest_drop(self, gap: Estimate) -> float:
        return gap.high if self.scale.lower_is_better else -gap.low


EVEN = 0.5


def rate_of(lead: Estimate) -> Estimate:
    """A win rate, from its distance above an even split."""
    return replace(lead, estimate=EVEN + lead.estimate, low=EVEN + lead.low, high=EVEN + lead.high)


# MERGED: The gate on a win rate: that on any gap, where a floor is on the win rate itself.


def gate_of(rules: Sequence[Rule], gated: Gated, objections: Iterable[str]) -> Gate | None:
    checks = [_floor(rule, gated) if rule.is_floor else _on_gap(rule, gated) for rule in rules]
    return Gate.of(checks, objections) if checks else None


def _on_gap(rule: Rule, gated: Gated) -> RuleCheck:
    """No cluster's luck excuses losing half of the scale, which here is a win rate of 25%."""
    check, study, found = gated.check(rule), gated.study, gated.found
    if check.passed and study.design.cluster and found.gap.estimate < -EVEN / 2:
        apart = replace(study, design=replace(study.design, cluster=None))
        if rule.kind == "not-worse" and dropped(
            apart, found.pairs.unclustered(), study.method.alpha
        ):
            rate = PERCENT.score(rate_of(found.gap).estimate)
            reason = f"The new version has a win rate of {rate}, which no cluster's luck explains."
            return replace(check, passed=False, reason=reason)
    return check


def _floor(rule: Rule, gated: Gated) -> RuleCheck:
    """Whether the win rate is proven past a level, in every reading of the verdicts."""
    study, (sign, side) = gated.study, (1, "above") if rule.kind == "at-least" else (-1, "below")
    claim = f"{side} {PERCENT.score(rule.level)}"
    rates = {
        reading: rate_of(study.gap(pairs).at(study.method.alpha))
        for reading, pairs in gated.readings.items()
    }
    for reading, rate in rates.items():
        if rate.side(rule.level) != sign:
            reason = f"The win rate is not proven {claim}{reading}: {score_text(rate, PERCENT)}."
            return RuleCheck(rule.text, False, reason)
    return RuleCheck(rule.text, True, f"The win rate is proven {claim}.")
