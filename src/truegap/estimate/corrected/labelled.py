"""A statistic whose scores and gaps are corrected with people's labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from truegap.estimate.corrected.evidence import Evidence, View, codes_of
from truegap.estimate.corrected.wrapper import Corrected
from truegap.estimate.study import Study
from truegap.scores.cases import Cases
from truegap.scores.pairs import Pairs
from truegap.spec.design import CORRECTIONS
from truegap.stats.correction import rogan_gladen
from truegap.stats.correction.audited import Audited
from truegap.stats.correction.ppi import fit_ppi
from truegap.stats.correction.randomness import evenness
from truegap.stats.correction.two_phase import fit_two_phase
from truegap.stats.estimate import Fit, Limits, difference

# Labels whose spread over the strata is this likely count as a simple random sample.
_EVEN = 0.01


@dataclass(frozen=True, eq=False)
class LabelCorrection(Corrected):
    labels: Evidence
    _fits: dict[tuple[object, ...], Fit] = field(default_factory=dict)

    def cases(self, study: Study) -> dict[str, Cases]:
        return {name: side.cases for name, side in self.labels.arrays.sides.items()}

    def pair(self, study: Study, old: Cases, new: Cases) -> Pairs:
        pairs, arrays = self.statistic.pair(study, old, new), self.labels.arrays
        frame, place = pairs.old.frame, study.scores.versions.index
        code = frame["code"] if "code" in frame else arrays.codes_of(frame["case"])
        old, new = _with(pairs.old, code=code), _with(pairs.new, code=code)
        if arrays.labels.draws and not arrays.labels.draw_of(old.version, new.version):
            return Pairs(old, new)
        # With a partner, each version's own score rests on the same labelled cases as their gap.
        return Pairs(_with(old, partner=place(new.version)), _with(new, partner=place(old.version)))

    def score(self, study: Study, cases: Cases) -> Fit:
        conservative = study.method.name == "conservative"
        fit = self._fit(study, (cases,), conservative)
        if (partner := self.labels.partner(cases)) and study.method.name not in CORRECTIONS:
            fit = self._agreeing(study, fit, cases, partner, conservative)
        return fit.spending(self.looks(study, [(cases,)]))

    def gap(self, study: Study, pairs: Pairs, conservative: bool) -> Fit:
        views = self.views(pairs)
        if study.method.name == "rogan-gladen" and not self.labels.is_whole(views[0]):
            views = [(pairs.old,), (pairs.new,)]
        old, *new = (self._fit(study, view, conservative) for view in views)
        return difference(new[0], old, f"mover-{new[0].method}") if new else old

    def evidence(self, pairs: Pairs) -> int:
        return min(self.labels.count((pairs.old,)), self.labels.count((pairs.new,)))

    def views(self, pairs: Pairs) -> list[View]:
        """Both versions as one, unless their cases differ or were never drawn together."""
        if pairs.paired and "partner" in pairs.old.frame:
            return [(pairs.old, pairs.new)]
        return [(pairs.old,), (pairs.new,)]

    def looks(self, study: Study, views: Sequence[View]) -> Callable[[float], float]:
        """How a level is made stricter, for the looks taken while an audit's labels came in."""
        designs = () if study.design.sequential else map(self.labels.design, views)
        draws = [design.draw for design in designs if design.draw]
        return lambda alpha: min((draw.level(alpha) for draw in draws), default=alpha)

    def _agreeing(
        self, study: Study, fit: Fit, cases: Cases, partner: str, conservative: bool
    ) -> Fit:
        """A score, nudged so that it and its partner's differ by their gap.

        Signals and identical answers sharpen the gap more than they do either score.
        """
        evidence, place = self.labels, study.scores.versions.index
        side = evidence.arrays.sides[partner]
        if evidence.design((cases,)).identical is None and evidence.is_bare((cases, side.cases)):
            return fit
        scores = np.where(side.scored, side.scores, study.scores.failure)[codes_of((cases,))]
        other = replace(side.cases, frame=cases.frame)
        other = _with(other, score=scores, partner=place(cases.version), unscored=0)
        order = 1 if place(partner) < place(cases.version) else -1
        lead = order * self._fit(study, (other, cases)[::order], conservative).estimate
        wanted = self._fit(study, (other,), conservative).estimate + lead
        nudged = float(np.clip((fit.estimate + wanted) / 2, *study.scores.scale.bounds))
        return Fit(nudged, fit.method, lambda alpha: (nudged, nudged)).covering(fit)

    def _fit(self, study: Study, view: View, conservative: bool) -> Fit:
        # The same cases have other scores only where unscored answers count as failures.
        key = (
            view[0].frame["code"].hash().sum(),
            *((cases.version, cases.frame["score"].sum()) for cases in view),
            self.labels.partner(view[0]),
            conservative,
            study.method.name,
            bool(study.design.weights),
            study.design.cluster,
        )
        if key not in self._fits:
            self._fits[key] = self._either_reading(study, view, conservative)
        return self._fits[key]

    def _either_reading(self, study: Study, view: View, conservative: bool) -> Fit:
        """The interval holds that of either reading of the ambiguous labels."""
        if study.design.cluster:
            # Refuses cases that are all in one cluster.
            study.sample(view[0])
        fit = self._from_all if self.labels.is_whole(view) else self._from_some
        low = fit(study, view, False, conservative)
        if not self.labels.arrays.ambiguous.any():
            return low
        high = fit(study, view, True, conservative)
        return Fit((low.estimate + high.estimate) / 2, low.method, low.covering(high).limits)

    def _from_all(self, study: Study, view: View, high: bool, conservative: bool) -> Fit:
        """People's labels take the place of the grader's scores."""
        labels = self.labels.given(view, np.arange(view[0].size), high)
        if len(view) == 2 and (identical := self.labels.design(view).identical) is not None:
            labels[1] = np.where(identical[codes_of(view)], labels[0], labels[1])
        people = [
            replace(_with(cases, score=own), pass_fail=cases.pass_fail and not (own % 1).any())
            for cases, own in zip(view, labels, strict=True)
        ]
        if len(people) == 1:
            return self.grader(study).score(people[0])
        return self.grader(study).single_gap(Pairs(people[0], people[1]), conservative)

    def _from_some(self, study: Study, view: View, high: bool, conservative: bool) -> Fit:
        audited, scale = self.labels.audited(view, study.design.weights, high), study.scores.scale
        bounds = scale.bounds if len(view) == 1 else (-scale.span, scale.span)
        return self._as_asked(study, view, audited, bounds) or fit_two_phase(
            audited, bounds, conservative
        )

    def _as_asked(self, study: Study, view: View, audited: Audited, bounds: Limits) -> Fit | None:
        """The fit by --method, if there is one that can speak for all of the cases."""
        method, design = study.method.name, self.labels.design(view)
        if method not in CORRECTIONS or design.flaw or not len(audited.labels):
            return None
        strata = design.strata[codes_of(view)]
        even = evenness(strata, np.zeros_like(strata), audited.labelled) > _EVEN
        weighted = design.draw is not None or not even
        if weighted and audited.unlabelled.any():
            return None
        if method == "rogan-gladen":
            return rogan_gladen.fit_labelled(self.grader(study).score(view[0]), audited, weighted)
        return fit_ppi(audited, bounds, method == "ppi++", weighted)


def allow_for_rounds(study: Study, pairs: Pairs, fit: Fit) -> Fit:
    """The allowance for an audit's looks. The grader's own gap needs none."""
    if not isinstance(corrected := study.estimator, LabelCorrection):
        return fit
    return fit.spending(corrected.looks(study, corrected.views(pairs)))


def _with(cases: Cases, **columns: Any) -> Cases:
    return replace(cases, frame=cases.frame.with_columns(**columns))
