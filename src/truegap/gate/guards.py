"""Guards: does another metric stay within its limit, or with none, is it not proven worse?"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import isinf

from truegap.core.cases import Pairs
from truegap.core.messages import InputError, Message, Option
from truegap.core.metric_names import is_time
from truegap.core.rules import Limit, parse_guards
from truegap.core.units import counted
from truegap.estimate.assemble import in_its_suites, split_name, study_named
from truegap.estimate.sequential import spending
from truegap.estimate.study import Study
from truegap.estimate.verdict import judge_family
from truegap.gate.rules import Gated
from truegap.gate.thresholds import allowed_change, is_ceiling
from truegap.sections.expenses import (
    Guard,
    Guards,
    Status,
    compare_expenses,
    enough,
    is_amount,
    level_of,
    spike_of,
)
from truegap.stats.estimate import Estimate, Fit


def check_guards(study: Study, guards: Sequence[str], share: float) -> Guards | None:
    """Cost and latency in both versions, and whether each of `guards` is held.

    The guards with no limit have this `share` of one chance of a false alarm between them.
    """
    if study.scores.aggregated:
        if guards:
            raise InputError(
                "{} needs each answer's value, so it cannot be used with a frame that stays in "
                "its engine. Collect the frame first.",
                Option("guard"),
            )
        return None
    limits = [limit.in_table(study.scores.find) for limit in parse_guards(guards)]
    family = round(sum(not limit.amount for limit in limits) / share)
    checks = tuple(_Check.of(study, limit, family).guard() for limit in limits)
    expenses, notes = compare_expenses(study)
    if not (checks or expenses or notes):
        return None
    old, new = study.scores.versions
    return Guards(expenses=tuple(expenses), checks=checks, versions=(old, new), notes=tuple(notes))


@dataclass(frozen=True, eq=False)
class _Check:
    """`study` is that of the guarded metric, in the direction that the guard takes."""

    limit: Limit
    name: str
    study: Study
    family: int

    @classmethod
    def of(cls, main: Study, limit: Limit, family: int) -> "_Check":
        study = study_named(main, limit.name, Option("guard"))
        metric = study.scores.metric
        name = split_name(limit.name, main.scores.find)[0] or limit.name
        deciding = main.scores.find(name) == "score"
        # Beside a limit, a name alone does not overrule the sign.
        sure = deciding or is_amount(study) or metric.direction_from != "name" or not limit.amount
        ceiling = is_ceiling(limit, name, metric.scale.lower_is_better if sure else None)
        if deciding and main.corrected and metric.statistic == "mean":
            # Labels correct this metric, and no other.
            study, scores = main, main.scores
        else:
            scores = in_its_suites(study.scores)
        metric = replace(metric, scale=replace(metric.scale, lower_is_better=ceiling))
        return cls(limit, name, replace(study, scores=replace(scores, metric=metric)), family)

    @property
    def ceiling(self) -> bool:
        return bool(self.study.scores.scale.lower_is_better)

    @property
    def relative(self) -> bool:
        return is_amount(self.study)

    @cached_property
    def allowed(self) -> float:
        return allowed_change(self.limit, self.ceiling, None if self.relative else self.study.scores.scale)

    @cached_property
    def everything(self) -> Pairs:
        return self.study.pair(*self.study.scores.versions)

    @cached_property
    def pairs(self) -> Pairs:
        return self.everything.scored()

    @cached_property
    def as_seen(self) -> Estimate | None:
        return self._change(self.pairs, None)

    @property
    def missing(self) -> int:
        return self.everything.unscored + self.study.unscored.lacking(self.everything.new)

    def guard(self) -> Guard:
        allowed = self.allowed if self.limit.amount else None
        relative, found = self.relative and allowed is not None, None
        if not enough(self.study, self.pairs.old, self.pairs.new):
            status, reason = self._too_few()
        elif allowed is None:
            found, status, reason = self._not_worse()
        elif (found := self._change(self.pairs, spike_of(self.study))) is None:
            status, reason = self._zeros()
        elif self._status(found) != "broken" and self._status(self.as_seen) == "broken":
            # Allowing for what the cases do not show must not excuse what they do.
            found, status, reason = self.as_seen, "broken", ""
        else:
            status, reason = self._judged(found)
        return Guard(
            guard=self.limit.text,
            metric=self.name,
            statistic=self.study.scores.metric.statistic,
            status=status,
            lower_is_better=self.ceiling,
            limit=allowed,
            cases=self.pairs.size,
            missing=self.missing,
            ratio=found if relative else None,
            gap=None if relative else found,
            reason=reason,
            unit=None if relative else self.study.scores.scale.unit,
        )

    def _not_worse(self) -> tuple[Estimate, Status, str]:
        study = self.study
        [found] = judge_family([(study, self.everything)], study.method.alpha / self.family)
        gated = Gated(study, self.everything, found, self.family, beside=True)
        if thin := gated.runs.thin_baseline():
            return found.gap, "not_proven", f"Too few cases have a {self.name}: {thin}"
        if (reason := next(gated.regressions(), None)) is None:
            return found.gap, "held", ""
        plain = found.verdict == "worse"
        return found.gap, "broken", "" if plain else f"The {self.limit.name} is {reason}"

    def _change(self, pairs: Pairs, spike: float | None) -> Estimate | None:
        """The ratio or the gap. Given a `spike`, its interval allows for rare bad cases."""
        study = self.study
        fit: Fit | None
        if not self.relative:
            fit = study.gap(pairs, conservative=spike is not None)
        elif fit := study.ratio(pairs, spike):
            if study.design.sequential:
                fit = fit.spending(spending(study))
            fit = fit.spending(lambda alpha: alpha / study.design.tried)
        return fit.at(study.method.alpha) if fit else None

    def _status(self, change: Estimate | None) -> Status:
        if change is None:
            return "not_proven"
        side = change.side(self.allowed + self.relative) * (1 if self.ceiling else -1)
        return "broken" if side > 0 else "held" if side < 0 else "not_proven"

    def _judged(self, found: Estimate) -> tuple[Status, str]:
        status, name, size = self._status(found), self.name, counted(self.pairs.size, "case")
        if status == "held" and self.missing and self.study.method.missing != "drop":
            if self._status(self._at_worst()) == "held":
                return status, ""
            return "not_proven", (
                Message(
                    "There is no {} for {}, and bad values there could break the guard. Record "
                    "them, or leave them out with {}.",
                    name,
                    counted(self.missing, "answer"),
                    Option("missing", "drop"),
                )
            )
        if status != "not_proven":
            return status, ""
        if isinf(found.high) and not self.study.estimator.averages:
            statistic = self.study.scores.metric.statistic
            return status, f"{size} are too few to put a limit on a {statistic}. Run more cases."
        mean = self.relative and self.study.estimator.averages
        if mean and self._status(self.as_seen) == "held":
            kind, advice = "costly answers", "Run more cases."
            if is_time(name):
                kind, advice = "timeouts", f"Run more cases, or guard {name}.p95 or {name}.median."
            return status, (
                f"The mean {name} holds on cases like those seen, but {size} cannot rule out rare "
                f"{kind}. {advice}"
            )
        return status, ""

    def _at_worst(self) -> Estimate | None:
        """The change if the new version's missing values are bad, and the old one's ordinary."""
        study, everything, scale = self.study, self.everything, self.study.scores.scale
        if not (self.relative or study.estimator.averages):
            return self._change([*study.unscored.at_gate(everything).values()][-1], None)
        usual = float(str(everything.old.frame["score"].mean()))
        seen, worst = everything.new.frame["score"], study.scores.failure
        if self.ceiling and isinf(scale.high):
            worst = max(float(str(seen.max())), spike_of(study) * float(str(seen.mean())))
        old = everything.old.failing(usual)
        old = replace(old, pass_fail=old.pass_fail and not old.unscored)
        new = everything.new.failing(worst, bool(study.unscored.lacking(everything.new)))
        return self._change(Pairs(old, new, everything.paired).scored(), spike_of(study))

    def _too_few(self) -> tuple[Status, str]:
        everything, name = self.everything, self.name
        for side in (everything.new, everything.old):
            if not side.frame["score"].count():
                return "not_proven", f"No answer of {side.version} has a {name}."
        return "not_proven", f"Too few cases have a {name} in both versions."

    def _zeros(self) -> tuple[Status, str]:
        """No ratio can be taken, since a version's mean or percentile is 0."""
        old, name = self.pairs.old, self.name
        new = level_of(self.study, self.pairs.new)
        if new and new.estimate > 0:
            sure = new.low > 0 and self.ceiling
            return "broken" if sure else "not_proven", (
                f"The {name} of {old.version} is 0, so no share of it can be allowed."
            )
        return "not_proven", (
            f"The {name} of {self.pairs.new.version} is 0, which usually means that it was cached "
            "or not recorded."
        )
