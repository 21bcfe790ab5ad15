"""Guards: does another metric stay within its limit? Only proof counts as held."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import isinf

from truegap.errors import InputError
from truegap.estimate.looks import spending
from truegap.estimate.study import Study
from truegap.questions.parts.amounts import Measure
from truegap.questions.parts.expenses import (
    compare_expenses,
    measure_expenses,
    statistic_name,
)
from truegap.results.guards import Guard, Guards, Status
from truegap.scores.cases import Cases
from truegap.scores.pairs import Pairs
from truegap.spec.guard import Limit
from truegap.stats.estimate import Estimate, Fit
from truegap.units import counted


def check_guards(study: Study, everything: Pairs, guards: Sequence[str]) -> Guards | None:
    """Cost and latency in both versions, and whether each of `guards` is held."""
    if study.scores.aggregated:
        if guards:
            raise InputError(
                "--guard needs each answer's value, so it cannot be used with a frame that stays "
                "in its engine. Collect the frame first."
            )
        return None
    checks = tuple(check_guard(study, text) for text in dict.fromkeys(map(str, guards)))
    measures, notes = measure_expenses(study)
    expenses = []
    for found, more in (compare_expenses(study, measure) for measure in measures):
        expenses += found
        notes += more
    if not (checks or expenses or notes):
        return None
    versions = everything.old.version, everything.new.version
    return Guards(expenses=tuple(expenses), checks=checks, versions=versions, notes=tuple(notes))


def check_guard(study: Study, text: str) -> Guard:
    """One guard, as the user typed it."""
    limit = Limit.parse(text, study.scores.find)
    column = study.scores.column(limit.name, "--guard")
    measure = Measure.of(study, column, limit.name, amount=limit.quantile is not None)
    deciding = column == "score"
    if limit.quantile is not None and not measure.relative:
        raise InputError(f"{limit.flag}: percentiles are for amounts such as latency, not scores.")
    if deciding and not measure.relative:
        # Labels correct this metric, and no other.
        measure = replace(measure, study=study if study.corrected else measure.study)
    lower = measure.scale.lower_is_better
    ceiling = limit.is_ceiling(lower if deciding or lower else None)
    allowed = limit.change(ceiling, None if measure.relative else measure.scale)
    return _Check(limit, measure, ceiling, allowed).guard()


@dataclass(frozen=True, eq=False)
class _Check:
    limit: Limit
    measure: Measure
    ceiling: bool
    allowed: float

    @cached_property
    def pairs(self) -> Pairs:
        return self.measure.everything.scored()

    @cached_property
    def lacking(self) -> int:
        """Cases that the new run lacks. In a sequential comparison they are still to come."""
        new = self.measure.everything.new
        return 0 if self.measure.study.design.sequential else new.total(new.frame["answers"] == 0)

    @property
    def missing(self) -> int:
        everything = self.measure.everything
        return everything.old.unscored + everything.new.unscored + self.lacking

    def guard(self) -> Guard:
        enough = self.measure.enough(self.pairs.old, self.pairs.new)
        found = self._change(self.pairs, self.measure.spike) if enough else None
        if not enough:
            status, reason = self._too_few()
        elif found is None:
            status, reason = self._zeros()
        else:
            status, reason = self._judged(found)
        relative = self.measure.relative
        return Guard(
            guard=self.limit.text,
            metric=self.limit.name,
            statistic=statistic_name(self.limit.quantile),
            status=status,
            lower_is_better=self.ceiling,
            limit=self.allowed,
            cases=self.pairs.size,
            missing=self.missing,
            ratio=found if relative else None,
            gap=None if relative else found,
            reason=reason,
            unit=None if relative else self.measure.scale.unit,
        )

    def _change(
        self,
        pairs: Pairs,
        spike: float | None,
        fillings: tuple[float | None, float | None] = (None, None),
    ) -> Estimate | None:
        """The ratio or the gap, by an interval that allows for rare bad cases."""
        study = self.measure.study
        fit: Fit | None
        if not self.measure.relative:
            # Clustered pass/fail intervals are cautious already.
            fit = study.gap(pairs, conservative=not (study.design.cluster and pairs.pass_fail))
        elif fit := self.measure.ratio(pairs, self.limit.quantile, spike, fillings):
            if study.design.sequential:
                fit = fit.spending(spending(study))
            fit = fit.spending(lambda alpha: alpha / study.design.tried)
        return fit.at(study.method.alpha) if fit else None

    def _status(self, change: Estimate | None) -> Status:
        if change is None:
            return "not_proven"
        side = change.side(self.allowed + self.measure.relative) * (1 if self.ceiling else -1)
        return "broken" if side > 0 else "held" if side < 0 else "not_proven"

    def _judged(self, found: Estimate) -> tuple[Status, str]:
        status, name, size = self._status(found), self.limit.name, counted(self.pairs.size, "case")
        if status == "held" and self.missing and self.measure.study.method.missing != "drop":
            if self._status(self._at_worst()) == "held":
                return status, ""
            return "not_proven", (
                f"There is no {name} for {counted(self.missing, 'answer')}, and bad values there "
                "could break the guard. Record them, or leave them out with --missing drop."
            )
        if status != "not_proven":
            return status, ""
        if isinf(found.high) and self.limit.quantile is not None:
            statistic = statistic_name(self.limit.quantile)
            return status, f"{size} are too few to put a limit on a {statistic}. Run more cases."
        mean = self.measure.relative and self.limit.quantile is None
        if mean and self._status(self._change(self.pairs, None)) == "held":
            kind, advice = "costly answers", "Run more cases."
            if self.measure.is_time:
                kind, advice = "timeouts", f"Run more cases, or guard {name}.p95 or {name}.median."
            return status, (
                f"The mean {name} holds on cases like those seen, but {size} cannot rule out rare "
                f"{kind}. {advice}"
            )
        return status, ""

    def _at_worst(self) -> Estimate | None:
        """The change if the new version's missing values are bad, and the old one's ordinary."""
        measure, everything = self.measure, self.measure.everything
        usual = measure.study.sample(everything.old.scored()).mean
        seen = measure.study.sample(everything.new.scored())
        if self.ceiling:
            spike = max(seen.extremes[1], measure.spike * seen.mean)
            worst = spike if isinf(measure.scale.high) else measure.scale.high
        else:
            worst = seen.extremes[0] if isinf(measure.scale.low) else measure.scale.low
        old: Cases = everything.old.failing(usual)
        old = replace(old, pass_fail=old.pass_fail and not old.unscored)
        new = everything.new.failing(worst, lacking=bool(self.lacking))
        pairs = Pairs(old, new, everything.paired).scored()
        return self._change(pairs, measure.spike, (usual, worst))

    def _too_few(self) -> tuple[Status, str]:
        everything, name = self.measure.everything, self.limit.name
        for side in (everything.new, everything.old):
            if not side.frame["score"].count():
                return "not_proven", f"No answer of {side.version} has a {name}."
        return "not_proven", f"Too few cases have a {name} in both versions."

    def _zeros(self) -> tuple[Status, str]:
        """No ratio can be taken, since a version's mean or percentile is 0."""
        old, name = self.pairs.old, self.limit.name
        new = self.measure.level(self.pairs.new, self.limit.quantile)
        if new and new.estimate > 0:
            sure = new.at(self.measure.study.method.alpha).low > 0 and self.ceiling
            return "broken" if sure else "not_proven", (
                f"The {name} of {old.version} is 0, so no share of it can be allowed."
            )
        return "not_proven", (
            f"The {name} of {self.pairs.new.version} is 0, which usually means that it was cached "
            "or not recorded."
        )
