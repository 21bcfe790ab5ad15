"""The study whose scores and gaps are corrected with people's labels."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from truegap.analysis.corrected.design import Design, cross, inferred, numbered, recorded
from truegap.analysis.corrected.flaws import checked
from truegap.analysis.corrected.ledger import Ledger, Side
from truegap.analysis.corrected.signals import SignalTable
from truegap.analysis.options import CORRECTIONS
from truegap.analysis.study import Study
from truegap.scores.cases import Cases
from truegap.scores.pairs import Pairs
from truegap.stats.correction import rogan_gladen
from truegap.stats.correction.audited import Audited, Signals
from truegap.stats.correction.ppi import fit_ppi
from truegap.stats.correction.randomness import evenness
from truegap.stats.correction.two_phase import fit_two_phase
from truegap.stats.estimate import Fit, difference
from truegap.stats.sample import Codes, Floats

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
        method = "default" if self.options.method in CORRECTIONS else self.options.method
        return Study(**parts_of(self) | {"options": replace(self.options, method=method)})

    def labelled(self, pairs: Pairs) -> int:
        """How many cases carry the evidence for their gap."""
        return min(pairs.old.size, pairs.new.size)


@dataclass(frozen=True, eq=False, kw_only=True)
class LabelledStudy(CorrectedStudy):
    """`looks` makes a level stricter for earlier looks. `trusted` labels are taken as random."""

    ledger: Ledger
    signals: SignalTable
    looks: Callable[[float], float] | None
    trusted: bool
    _designs: dict[tuple[str, ...], Design] = field(default_factory=dict)
    _fits: dict[tuple[object, ...], Fit] = field(default_factory=dict)

    @cached_property
    def cases(self) -> dict[str, Cases]:
        return {name: side.cases for name, side in self.ledger.sides.items()}

    def pair(self, old: str, new: str) -> Pairs:
        pairs = super().pair(old, new)
        if not pairs.paired:
            return pairs
        if "code" not in pairs.old.frame:
            codes = self.ledger.codes_of(pairs.old.frame["case"])
            pairs = Pairs(_with(pairs.old, code=codes), _with(pairs.new, code=codes))
        # Their own scores then rest on the same labelled cases as their gap.
        sides = (pairs.old, new), (pairs.new, old)
        return Pairs(*(_with(cases, partner=self._place(other)) for cases, other in sides))

    def score(self, cases: Cases) -> Fit:
        conservative = self.options.method == "conservative"
        fit = self._fit((cases,), conservative)
        if "partner" in cases.frame and cases.size and self.options.method not in CORRECTIONS:
            fit = self._agreeing(fit, cases, conservative)
        return self._looked_at(fit)

    def single_gap(self, pairs: Pairs, conservative: bool = False) -> Fit:
        conservative = conservative or self.options.method == "conservative"
        sides = pairs.old, pairs.new
        if pairs.paired and (self.options.method != "rogan-gladen" or self._whole(sides)):
            return self._looked_at(self._fit(sides, conservative))
        old, new = (self._fit((side,), conservative) for side in sides)
        return self._looked_at(difference(new, old, f"mover-{new.method}"))

    def labelled(self, pairs: Pairs) -> int:
        return min(self.count((pairs.old,)), self.count((pairs.new,)))

    def count(self, sides: tuple[Cases, ...]) -> int:
        """How many of the cases people labelled, in every version that their estimate rests on."""
        marks = np.logical_and.reduce([side.labelled for side in self.design(sides).sides])
        return int(marks[_codes(sides[0])].sum())

    def design(self, sides: tuple[Cases, ...]) -> Design:
        """How the labels behind one version's score, or a paired gap, were drawn."""
        names = {side.version for side in sides}
        if "partner" in sides[0].frame and sides[0].size:
            names.add(self.scores.versions[sides[0].frame["partner"][0]])
        if (versions := tuple(sorted(names, key=self._place))) not in self._designs:
            ledger = self.ledger
            own = tuple(ledger.sides[name] for name in versions)
            if draw := ledger.labels.draw:
                design = recorded(ledger, own, draw)
            else:
                design = inferred(ledger, own)
                design = design if self.trusted else checked(ledger, design, self.signals)
            self._designs[versions] = design
        return self._designs[versions]

    def audited(self, sides: tuple[Cases, ...], high: bool = False) -> Audited:
        """One version's scores, or two versions' differences, with their labels.

        `high` reads ambiguous labels so as to raise the result, and otherwise so as to lower it.
        """
        design, frame = self.design(sides), sides[0].frame
        codes = _codes(sides[0])
        strata, labelled = design.strata[codes], np.flatnonzero(design.labelled[codes])
        identical = None if design.identical is None or len(sides) == 1 else design.identical[codes]
        if identical is not None:
            strata = np.where(identical, 0, strata + 1)
        shares = settled = None
        if self.weights:
            slices = numbered(frame["slice"])
            strata = cross(strata, slices)
            each = frame["slice"].replace_strict(self.weights, default=0.0).to_numpy()
            shares = np.bincount(strata, each / np.bincount(slices)[slices]).astype(float)
            shares /= shares.sum()
        if identical is not None:
            settled = np.bincount(strata, identical) > 0
        scores = [side.frame["score"].to_numpy() for side in sides]
        return Audited(
            strata=strata,
            scores=_change(scores),
            labelled=labelled,
            labels=_change(self._labels(sides, labelled, high)),
            settled=settled,
            weights=shares,
            clusters=numbered(frame["cluster"]) if "cluster" in frame else None,
            signals=None if design.flaw else self._signals(sides, scores, codes[labelled]),
        )

    def _agreeing(self, fit: Fit, cases: Cases, conservative: bool) -> Fit:
        """A score, nudged so that it and its partner's differ by their gap.

        Signals and identical answers sharpen the gap more than they do either score.
        """
        own, place = self._place(cases.version), cases.frame["partner"][0]
        side = self.ledger.sides[self.scores.versions[place]]
        if self.design((cases,)).identical is None and self._bare(side, self._side(cases)):
            return fit
        scores = np.nan_to_num(side.scores[_codes(cases)], nan=self.scores.failure)
        other = _with(replace(side.cases, frame=cases.frame), score=scores, partner=own, unscored=0)
        gap = self._fit((cases, other) if own < place else (other, cases), conservative).estimate
        wanted = self._fit((other,), conservative).estimate + (-gap if own < place else gap)
        low, high = fit.limits(0.5)
        return Fit(min(max((fit.estimate + wanted) / 2, low), high), fit.method, fit.limits)

    def _bare(self, *sides: Side) -> bool:
        """Whether nothing is known about these answers but the grader's verdicts."""
        return all(side.cases.pass_fail and not self.signals.of(side) for side in sides)

    def _fit(self, sides: tuple[Cases, ...], conservative: bool) -> Fit:
        key = (*map(_fingerprint, sides), conservative, self.options.method)
        if key not in self._fits:
            self._fits[key] = self._either_reading(sides, conservative)
        return self._fits[key]

    def _either_reading(self, sides: tuple[Cases, ...], conservative: bool) -> Fit:
        """The interval holds that of either reading of the ambiguous labels."""
        if self.cluster:
            # Refuses cases that are all in one cluster.
            self.sample(sides[0])
        fit = self._from_all if self._whole(sides) else self._from_some
        low = fit(sides, False, conservative)
        if not self.ledger.ambiguous.any():
            return low
        high = fit(sides, True, conservative)
        return Fit((low.estimate + high.estimate) / 2, low.method, low.covering(high).limits)

    def _whole(self, sides: tuple[Cases, ...]) -> bool:
        """Whether every case that needs a label has one."""
        design = self.design(sides)
        free = design.identical if len(sides) == 2 and design.identical is not None else False
        return bool((design.labelled | free)[_codes(sides[0])].all())

    def _from_all(self, sides: tuple[Cases, ...], high: bool, conservative: bool) -> Fit:
        labels = self._labels(sides, np.arange(sides[0].size), high)
        if len(sides) == 2 and (identical := self.design(sides).identical) is not None:
            labels[1] = np.where(identical[_codes(sides[0])], labels[0], labels[1])
        people = [
            replace(_with(side, score=own), pass_fail=side.pass_fail and np.isin(own, (0, 1)).all())
            for side, own in zip(sides, labels, strict=True)
        ]
        if len(people) == 1:
            return self.grader.score(people[0])
        return self.grader.single_gap(Pairs(*people), conservative)

    def _from_some(self, sides: tuple[Cases, ...], high: bool, conservative: bool) -> Fit:
        audited, scale, method = self.audited(sides, high), self.scores.scale, self.options.method
        bounds = scale.bounds if len(sides) == 1 else (-scale.span, scale.span)
        if method in CORRECTIONS and len(audited.labels) and not self.design(sides).flaw:
            strata = self.design(sides).strata[_codes(sides[0])]
            even = evenness(strata, np.zeros_like(strata), audited.labelled) > _EVEN
            weighted = bool(self.ledger.labels.draw) or not even
            # These methods cannot speak of strata with no label; the default can.
            if not (weighted and audited.unlabelled.any()):
                if method != "rogan-gladen":
                    found = fit_ppi(audited, bounds, method == "ppi++", weighted)
                else:
                    found = rogan_gladen.fit_labelled(
                        self.grader.score(sides[0]), audited, weighted
                    )
                if found:
                    return found
        return fit_two_phase(audited, bounds, conservative)

    def _labels(self, sides: tuple[Cases, ...], places: Codes, high: bool) -> list[Floats]:
        """Each side's labels for the cases at `places`. What raises old's lowers the gap."""
        found = []
        for cases, up in zip(sides, (not high, high)[-len(sides) :], strict=True):
            side, codes = self._side(cases), _codes(cases)
            labels = (side.high if up else side.low)[codes[places]]
            if cases.unscored and (side.scores[codes] != cases.frame["score"].to_numpy()).any():
                # Unscored repeats count as failures in this reading, for people as for the grader.
                share = (cases.frame["unscored"] / cases.frame["answers"]).to_numpy()[places]
                share = np.where(share < 1, share, 0)
                labels = labels * (1 - share) + self.scores.failure * share
            found.append(labels)
        return found

    def _signals(
        self, sides: tuple[Cases, ...], scores: list[Floats], labelled: Codes
    ) -> Signals | None:
        own = [self._side(cases) for cases in sides]
        if self._bare(*own):
            return None
        codes = _codes(sides[0])
        places = np.flatnonzero((self.signals.known | self.design(sides).labelled)[codes])
        features = [
            self.signals.features(side, codes[places], values[places])
            for side, values in zip(own, scores, strict=True)
        ]
        if len({part.shape for part in features}) > 1:
            # One version lacks a signal, so the two cannot share their slopes.
            features = [np.column_stack(features)]
        return Signals(places, _change(features), self.signals.twins(own[0], labelled))

    def _looked_at(self, fit: Fit) -> Fit:
        return fit if self.looks is None else fit.spending(self.looks)

    def _side(self, cases: Cases) -> Side:
        return self.ledger.sides[cases.version]

    def _place(self, version: str) -> int:
        return self.scores.versions.index(version)


def parts_of(study: Study) -> dict[str, Any]:
    """The fields that every study has."""
    return {part.name: getattr(study, part.name) for part in fields(Study)}


def _codes(cases: Cases) -> Codes:
    return cases.frame["code"].to_numpy()


def _fingerprint(cases: Cases) -> tuple[object, ...]:
    frame = cases.frame
    partner = frame["partner"][0] if "partner" in frame and frame.height else None
    hashes = (hash(frame[name].to_numpy().tobytes()) for name in ("code", "score"))
    return cases.version, partner, *hashes


def _change(values: list[Floats]) -> Floats:
    return values[1] - values[0] if len(values) == 2 else values[0]


def _with(cases: Cases, **columns: Floats | int) -> Cases:
    return replace(cases, frame=cases.frame.with_columns(**columns))
