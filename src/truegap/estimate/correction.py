"""A statistic whose scores and gaps are corrected with people's labels."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import isinf
from typing import Any

import numpy as np

from truegap.core.cases import Cases, Pairs
from truegap.core.correction import CorrectionSpec
from truegap.core.messages import InputError, Message, Option, UserText
from truegap.core.spec import CORRECTIONS
from truegap.core.units import Amount, parse_count, parse_rate
from truegap.estimate.study import Estimator, Study
from truegap.labels.read import match_labels
from truegap.labels.sampling import LabelStrata, Sampling, cross, numbered
from truegap.labels.source import LabelSource, read_label_source
from truegap.stats import ppi as rogan_gladen
from truegap.stats.estimate import Fit, Limits, difference
from truegap.stats.labelled_sample import Audited, Signals, evenness
from truegap.stats.ppi import fit_ppi
from truegap.stats.sample import Codes, Floats
from truegap.stats.two_phase import fit_two_phase

# MERGED: From some of a study's cases to the arrays that a correction takes.


# One version's cases, for its score; or old's and new's, row for row, for their gap. A frame's
# `partner` is the place of the version that it was paired with.
View = tuple[Cases, ...]


class Evidence:
    """The labels, and all that bears on them."""

    def __init__(self, sampling: Sampling) -> None:
        self.sampling, self.arrays, self.signals = sampling, sampling.arrays, sampling.signals

    def partner(self, cases: Cases) -> str | None:
        paired = "partner" in cases.frame and cases.frame.height
        return self.arrays.scores.versions[cases.frame["partner"][0]] if paired else None

    def design(self, view: View) -> LabelStrata:
        return self.sampling.strata(view[0].version, self.partner(view[0]))

    def count(self, view: View) -> int:
        """How many of the cases people labelled, in every version that the estimate rests on."""
        design = self.design(view)
        marks = np.logical_and.reduce([design.labelled, *(side.labelled for side in design.sides)])
        return int(marks[codes_of(view)].sum())

    def is_whole(self, view: View) -> bool:
        """Whether every case that needs a label has one."""
        design = self.design(view)
        free = design.identical if len(view) == 2 and design.identical is not None else False
        return bool((design.labelled | free)[codes_of(view)].all())

    def is_bare(self, view: View) -> bool:
        """Whether nothing is known about these answers but the grader's verdicts."""
        sides = (self.arrays.sides[cases.version] for cases in view)
        return all(side.cases.pass_fail and not self.signals.of(side) for side in sides)

    def audited(
        self, view: View, weights: Mapping[str, float] | None, high: bool = False
    ) -> Audited:
        """The scores or differences, with their labels, read as `given` reads them."""
        design, frame, codes = self.design(view), view[0].frame, codes_of(view)
        strata, labelled = design.strata[codes], np.flatnonzero(design.labelled[codes])
        identical = None if design.identical is None or len(view) == 1 else design.identical[codes]
        if identical is not None:
            strata = np.where(identical, 0, strata + 1)
        shares = None
        if weights:
            slices = numbered(frame["slice"])
            strata = cross(strata, slices)
            each = frame["slice"].replace_strict(weights, default=0.0).to_numpy()
            shares = np.bincount(strata, each / np.bincount(slices)[slices]).astype(float)
            shares /= shares.sum()
        scores = [cases.frame["score"].to_numpy() for cases in view]
        assisted = not (design.flaw or self.is_bare(view))
        return Audited(
            strata=strata,
            scores=_change(scores),
            labelled=labelled,
            labels=_change(self.given(view, labelled, high)),
            settled=None if identical is None else np.bincount(strata, identical) > 0,
            weights=shares,
            clusters=numbered(frame["cluster"]) if "cluster" in frame else None,
            signals=self._signals(view, scores, codes[labelled]) if assisted else None,
            paired=len(view) == 2,
        )

    def given(self, view: View, places: Codes, high: bool) -> list[Floats]:
        """Each version's labels for the cases at `places`.

        `high` reads ambiguous ones so as to raise the result, and otherwise so as to lower it.
        """
        found, codes = [], codes_of(view)
        for cases, up in zip(view, (not high, high)[-len(view) :], strict=True):
            side = self.arrays.sides[cases.version]
            labels = (side.high if up else side.low)[codes[places]]
            if cases.unscored and (side.scores[codes] != cases.frame["score"].to_numpy()).any():
                # Unscored repeats count as failures in this reading, for people as for the grader.
                share = (cases.frame["unscored"] / cases.frame["answers"]).to_numpy()[places]
                share = np.where(share < 1, share, 0)
                labels = labels * (1 - share) + self.arrays.scores.failure * share
            found.append(labels)
        return found

    def _signals(self, view: View, scores: list[Floats], labelled: Codes) -> Signals:
        sides, codes = [self.arrays.sides[cases.version] for cases in view], codes_of(view)
        places = np.flatnonzero((self.signals.known | self.design(view).labelled)[codes])
        features = [
            self.signals.features(side, codes[places], values[places])
            for side, values in zip(sides, scores, strict=True)
        ]
        if len({tuple(self.signals.of(side)) for side in sides}) > 1:
            # One version lacks a signal, so the two cannot share their slopes.
            features = [np.column_stack(features)]
        return Signals(places, _change(features), self.signals.twins(sides[0], labelled))


def codes_of(view: View) -> Codes:
    """Each case's number in the arrays."""
    return view[0].frame["code"].to_numpy()


def _change(values: list[Floats]) -> Floats:
    return values[1] - values[0] if len(values) == 2 else values[0]


# MERGED: A wrapper round a statistic, whose scores and gaps are those that people would give.


@dataclass(frozen=True, eq=False)
class Corrected(Estimator):
    statistic: Estimator

    corrected = True

    def grader(self, study: Study) -> Study:
        """The same study with no correction."""
        name = "default" if study.method.name in CORRECTIONS else study.method.name
        return replace(study, estimator=self.statistic, method=replace(study.method, name=name))


# MERGED: A statistic whose scores and gaps are corrected with people's labels.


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


# MERGED: A statistic that is corrected with error rates which the user typed.


@dataclass(frozen=True, eq=False)
class RateCorrection(Corrected):
    false_fail: Fit
    false_pass: Fit

    def score(self, study: Study, cases: Cases) -> Fit:
        reported = self.grader(study).score(cases)
        return rogan_gladen.fit_rate(reported, self.false_fail, self.false_pass)

    def gap(self, study: Study, pairs: Pairs, conservative: bool) -> Fit:
        reported = self.grader(study).single_gap(pairs, conservative)
        return rogan_gladen.fit_gap(reported, self.false_fail, self.false_pass)


def parse_error_rate(value: Amount, flag: str) -> Fit:
    """A rate such as 10%, taken as exact, or counts such as 16/164."""
    parts = re.split(r"/| of ", str(value), maxsplit=1)
    if len(parts) == 1:
        return rogan_gladen.known_rate(parse_rate(value, flag))
    mistakes, answers = parse_count(parts[0], flag, least=0), parse_count(parts[1], flag)
    if mistakes > answers:
        raise InputError(
            "{} is {}, which is more mistakes than answers. Write the mistakes first, as in "
            "16/164.",
            flag,
            UserText(value),
        )
    return rogan_gladen.counted_rate(mistakes, answers)


# MERGED: From the user's options to a corrected study, or to the reason why there can be none.


def correct(study: Study, labels: Any, spec: CorrectionSpec | None = None) -> Study:
    """The same study, with every score and gap corrected for the grader's mistakes."""
    if spec is None:  # TRANSITIONAL
        spec, labels = CorrectionSpec.parse(labels), labels.get("labels")
        labels = None if labels is None else read_label_source(labels)
    method = study.method.name
    if method == "bootstrap":
        raise InputError(
            "A correction for the grader has intervals of its own. Leave out {}.",
            Option("method", "bootstrap"),
        )
    typed = spec.has_rates
    if labels is not None:
        if typed:
            raise InputError(
                "{} measures the grader's mistakes, so {} and {} have nothing to add. Give one or "
                "the other.",
                Option("labels"),
                Option("false_fail"),
                Option("false_pass"),
            )
        return _with_labels(study, labels, spec)
    asked = (
        Option("signal")
        if spec.signals
        else Option("random_labels")
        if spec.random_labels
        else None
    )
    if typed and not asked and method not in ("ppi", "ppi++"):
        return _with_rates(study, spec)
    other = (
        Message(", or {} and {}", Option("false_fail"), Option("false_pass"))
        if method == "rogan-gladen" and not asked
        else ""
    )
    raise InputError(
        "{} needs people's labels: add {}{}.",
        asked or Option("method", method),
        Option("labels"),
        other,
    )


def _with_rates(study: Study, spec: CorrectionSpec) -> Study:
    fails, passes = spec.false_fail, spec.false_pass
    if fails is None or passes is None:
        raise InputError(
            "Give both {} and {}. Write 0% if one never happens.",
            Option("false_fail"),
            Option("false_pass"),
        )
    _require_pass_fail(study, Message("{} and {} need", Option("false_fail"), Option("false_pass")))
    rates = (
        parse_error_rate(fails, Option("false_fail")),
        parse_error_rate(passes, Option("false_pass")),
    )
    if rates[0].estimate + rates[1].estimate > 1 - 1e-9:
        raise InputError(
            "{} and {} add up to 100% or more. Such a grader is no better than a coin, and its "
            "scores cannot be corrected.",
            Option("false_fail"),
            Option("false_pass"),
        )
    return replace(study, estimator=RateCorrection(study.estimator, *rates))


def _with_labels(study: Study, source: LabelSource, spec: CorrectionSpec) -> Study:
    named = spec.signals
    _refuse_clashes(study, bool(named))
    labels = match_labels(study.scores, source)
    sampling = Sampling(
        study.scores,
        study.cases,
        labels,
        signals=named,
        seed=study.method.seed,
        trusted=spec.random_labels,
    )
    if named:
        # A signal that was asked for is checked even if the labels turn out not to need it.
        for side in sampling.arrays.sides.values():
            sampling.signals.of(side)
    return replace(
        study,
        estimator=LabelCorrection(study.estimator, Evidence(sampling)),
        allowances=(allow_for_rounds, *study.allowances) if labels.draws else study.allowances,
        notes=(*study.notes, *labels.notes),
    )


def _refuse_clashes(study: Study, signals: bool) -> None:
    scores, method = study.scores, study.method.name
    if isinf(scores.scale.high - scores.scale.low):
        raise InputError(
            "{} needs scores on a scale with two ends, to bound what the unlabelled answers could "
            "hide. Give it, as in {}.",
            Option("labels"),
            Option("scale", "0-100"),
        )
    used = {
        "clusters": study.design.cluster,
        Option("weights"): study.design.weights,
        Option("signal"): signals,
    }
    if method in CORRECTIONS and (clash := next((name for name in used if used[name]), None)):
        raise InputError(
            "{} cannot allow for {}. Leave out {}: the default can.",
            Option("method", method),
            clash,
            Option("method"),
        )
    if method == "rogan-gladen":
        _require_pass_fail(study, Message("{} needs", Option("method", "rogan-gladen")))


def _require_pass_fail(study: Study, what: str) -> None:
    if not study.scores.scale.pass_fail:
        raise InputError(
            "{} pass/fail scores, and these are {}. Correct them with {} and nothing else.",
            what,
            study.scores.scale,
            Option("labels"),
        )
