"""The study whose scores and gaps are corrected with people's labels."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from truegap.estimate.corrected.evidence import Evidence, View, codes_of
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


@dataclass(frozen=True, eq=False, kw_only=True)
class CorrectedStudy(Study):
    """A study whose scores and gaps are those that people would give."""

    @property
    def corrected(self) -> bool:
        return True

    @cached_property
    def grader(self) -> Study:
        """The same study with no correction."""
        method = "default" if self.method.name in CORRECTIONS else self.method.name
        return Study(**parts_of(self, method=replace(self.method, name=method)))


@dataclass(frozen=True, eq=False, kw_only=True)
class LabelledStudy(CorrectedStudy):
    """`looks` makes a level stricter, for the looks taken while the labels came in."""

    evidence: Evidence
    looks: Callable[[float], float] | None
    _fits: dict[tuple[object, ...], Fit] = field(default_factory=dict)

    @cached_property
    def cases(self) -> dict[str, Cases]:
        return {name: side.cases for name, side in self.evidence.arrays.sides.items()}

    def pair(self, old: str, new: str) -> Pairs:
        pairs = super().pair(old, new)
        if not pairs.paired:
            return pairs
        frame, place = pairs.old.frame, self.scores.versions.index
        code = frame["code"] if "code" in frame else self.evidence.arrays.codes_of(frame["case"])
        # With a partner, each version's own score rests on the same labelled cases as their gap.
        return Pairs(
            _with(pairs.old, code=code, partner=place(new)),
            _with(pairs.new, code=code, partner=place(old)),
        )

    def score(self, cases: Cases) -> Fit:
        conservative = self.method.name == "conservative"
        fit = self._fit((cases,), conservative)
        if (partner := self.evidence.partner(cases)) and self.method.name not in CORRECTIONS:
            fit = self._agreeing(fit, cases, partner, conservative)
        return self._looked_at(fit)

    def single_gap(self, pairs: Pairs, conservative: bool = False) -> Fit:
        conservative = conservative or self.method.name == "conservative"
        view = pairs.old, pairs.new
        if pairs.paired and (self.method.name != "rogan-gladen" or self.evidence.is_whole(view)):
            return self._looked_at(self._fit(view, conservative))
        old, new = (self._fit((cases,), conservative) for cases in view)
        return self._looked_at(difference(new, old, f"mover-{new.method}"))

    def labelled(self, pairs: Pairs) -> int:
        return min(self.evidence.count((pairs.old,)), self.evidence.count((pairs.new,)))

    def _agreeing(self, fit: Fit, cases: Cases, partner: str, conservative: bool) -> Fit:
        """A score, nudged so that it and its partner's differ by their gap.

        Signals and identical answers sharpen the gap more than they do either score.
        """
        evidence, place = self.evidence, self.scores.versions.index
        side = evidence.arrays.sides[partner]
        if evidence.design((cases,)).identical is None and evidence.is_bare((cases, side.cases)):
            return fit
        scores = np.where(side.scored, side.scores, self.scores.failure)[codes_of((cases,))]
        other = replace(side.cases, frame=cases.frame)
        other = _with(other, score=scores, partner=place(cases.version), unscored=0)
        order = 1 if place(partner) < place(cases.version) else -1
        lead = order * self._fit((other, cases)[::order], conservative).estimate
        wanted = self._fit((other,), conservative).estimate + lead
        nudged = float(np.clip((fit.estimate + wanted) / 2, *self.scores.scale.bounds))
        return Fit(nudged, fit.method, lambda alpha: (nudged, nudged)).covering(fit)

    def _fit(self, view: View, conservative: bool) -> Fit:
        # The same cases have other scores only where unscored answers count as failures.
        key = (
            view[0].frame["code"].hash().sum(),
            *((cases.version, cases.frame["score"].sum()) for cases in view),
            self.evidence.partner(view[0]),
            conservative,
            self.method.name,
        )
        if key not in self._fits:
            self._fits[key] = self._either_reading(view, conservative)
        return self._fits[key]

    def _either_reading(self, view: View, conservative: bool) -> Fit:
        """The interval holds that of either reading of the ambiguous labels."""
        if self.design.cluster:
            # Refuses cases that are all in one cluster.
            self.sample(view[0])
        fit = self._from_all if self.evidence.is_whole(view) else self._from_some
        low = fit(view, False, conservative)
        if not self.evidence.arrays.ambiguous.any():
            return low
        high = fit(view, True, conservative)
        return Fit((low.estimate + high.estimate) / 2, low.method, low.covering(high).limits)

    def _from_all(self, view: View, high: bool, conservative: bool) -> Fit:
        """People's labels take the place of the grader's scores."""
        labels = self.evidence.labels(view, np.arange(view[0].size), high)
        if len(view) == 2 and (identical := self.evidence.design(view).identical) is not None:
            labels[1] = np.where(identical[codes_of(view)], labels[0], labels[1])
        people = [
            replace(_with(cases, score=own), pass_fail=cases.pass_fail and not (own % 1).any())
            for cases, own in zip(view, labels, strict=True)
        ]
        if len(people) == 1:
            return self.grader.score(people[0])
        return self.grader.single_gap(Pairs(people[0], people[1]), conservative)

    def _from_some(self, view: View, high: bool, conservative: bool) -> Fit:
        audited, scale = self.evidence.audited(view, self.design.weights, high), self.scores.scale
        bounds = scale.bounds if len(view) == 1 else (-scale.span, scale.span)
        return self._as_asked(view, audited, bounds) or fit_two_phase(audited, bounds, conservative)

    def _as_asked(self, view: View, audited: Audited, bounds: Limits) -> Fit | None:
        """The fit by --method, if there is one that can speak for all of the cases."""
        method, design = self.method.name, self.evidence.design(view)
        if method not in CORRECTIONS or design.flaw or not len(audited.labels):
            return None
        strata = design.strata[codes_of(view)]
        even = evenness(strata, np.zeros_like(strata), audited.labelled) > _EVEN
        weighted = self.evidence.arrays.labels.draw is not None or not even
        if weighted and audited.unlabelled.any():
            return None
        if method == "rogan-gladen":
            return rogan_gladen.fit_labelled(self.grader.score(view[0]), audited, weighted)
        return fit_ppi(audited, bounds, method == "ppi++", weighted)

    def _looked_at(self, fit: Fit) -> Fit:
        return fit if self.looks is None else fit.spending(self.looks)


def parts_of(study: Study, **changes: object) -> dict[str, Any]:
    """The fields that every study has."""
    return {part.name: getattr(study, part.name) for part in fields(Study)} | changes


def _with(cases: Cases, **columns: Any) -> Cases:
    return replace(cases, frame=cases.frame.with_columns(**columns))
