"""What a corrected result says about its labels, and which to get next."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import ceil

import numpy as np

from truegap.core.cases import Cases, Pairs
from truegap.core.messages import InputError, Message, Note, Option, UserText, listing
from truegap.core.spec import CORRECTIONS
from truegap.core.units import PERCENT, Unit, counted
from truegap.estimate.assemble import allowances_for
from truegap.estimate.correction import Corrected, Evidence, LabelCorrection, RateCorrection, View
from truegap.estimate.study import Study
from truegap.estimate.verdict import Judgement, judge
from truegap.labels.sampling import USEFUL_LABELS, LabelStrata, not_random
from truegap.labels.values import Draw
from truegap.render.blocks import Block, Grid, Text
from truegap.render.phrases import Verdict, gap_text, score_text
from truegap.render.result import HIDDEN, Section
from truegap.stats.estimate import Estimate, z_quantile
from truegap.stats.labelled_sample import Audited
from truegap.stats.two_phase import ASSISTED, error_if_all_labelled

# MERGED: The part of a result that sets the grader's own word beside the corrected one.


IDENTICAL = "identical answers"
_MOST_KINDS = 8


@dataclass(frozen=True)
class GradedVersion:
    version: str
    grader_score: Estimate


@dataclass(frozen=True)
class LabelsWanted:
    """`cases` cases of one kind have no label; `labels` of them should get one."""

    kind: str
    cases: int
    labels: int


@dataclass(frozen=True)
class Labelling:
    """`cases` of `of` have labels. `confidence` is the level of this one look at them.

    `recorded` labels come from an audit file; other `random` ones are only not plainly otherwise.
    """

    source: str
    cases: int
    of: int
    ambiguous: int
    random: bool
    recorded: bool
    confidence: float
    signals: tuple[str, ...]
    wanted: tuple[LabelsWanted, ...]
    margin_if_all_labelled: float | None


@dataclass(frozen=True)
class Rates:
    """The grader's error rates, as the user gave them."""

    false_fail: Estimate
    false_pass: Estimate


@dataclass(frozen=True, kw_only=True)
class Correction(Section):
    """It has `labels` or `rates`, whichever the correction came from."""

    grader_gap: Estimate | None
    grader_verdict: Verdict | None
    versions: tuple[GradedVersion, ...]
    labels: Labelling | None
    rates: Rates | None
    verdict: Verdict | None = field(metadata=HIDDEN)
    unit: Unit = field(metadata=HIDDEN)

    def blocks(self) -> Iterator[Block]:
        yield Text(" ".join([*self._basis(), *self._grader()]))
        if len(self.versions) > 2:
            rows = ((one.version, score_text(one.grader_score, self.unit)) for one in self.versions)
            yield Grid(("Version", "Grader alone"), tuple(rows), "lr")
        if self.labels:
            yield from self._next(self.labels)

    def _basis(self) -> Iterator[str]:
        if rates := self.rates:
            yield (
                f"Corrected for a grader that fails {PERCENT.score(rates.false_fail.estimate)} of "
                f"right answers, and passes {PERCENT.score(rates.false_pass.estimate)} of wrong "
                "ones."
            )
        if labels := self.labels:
            whole = labels.cases == labels.of
            share = "all" if whole else f"{labels.cases:,} of"
            assumed = labels.random and not (whole or labels.recorded or labels.wanted)
            picked = ", taken to be picked at random" if assumed else ""
            yield (
                f"Corrected with the labels in {labels.source}, on {share} "
                f"{counted(labels.of, 'case')}{picked}."
            )
            if labels.signals and not labels.wanted:
                yield f"Also used, to narrow the interval: {', '.join(labels.signals)}."

    def _grader(self) -> Iterator[str]:
        if len(self.versions) <= 2:
            scores = (
                f"{one.version} {score_text(one.grader_score, self.unit)}" for one in self.versions
            )
            yield f"The grader alone gives {' and '.join(scores)}."
        if self.grader_gap and self.grader_verdict and self.grader_verdict != self.verdict:
            yield (
                f"By its word the verdict would be {self.grader_verdict.replace('_', ' ')}, at "
                f"{gap_text(self.grader_gap, self.unit)}."
            )

    def _next(self, labels: Labelling) -> Iterator[Block]:
        if labels.wanted:
            alone = any(one.kind.endswith(IDENTICAL) for one in labels.wanted)
            command = (
                Message("truegap audit draw {}", Option("version", "NAME"))
                if alone
                else "truegap audit draw"
            )
            both = ", on both versions" if self.grader_gap else ""
            yield Text(
                Message("Next, label these{}. Pick them at random, as `{}` does.", both, command)
            )
            rows = [(one.kind, f"{one.cases:,}", f"{one.labels:,}") for one in labels.wanted]
            if rest := labels.wanted[_MOST_KINDS:]:
                cases, more = sum(one.cases for one in rest), sum(one.labels for one in rest)
                rows[_MOST_KINDS:] = [(f"{len(rest):,} more kinds", f"{cases:,}", f"{more:,}")]
            yield Grid(("By the grader", "Unlabelled", "To label"), tuple(rows), "lrr")
        elif self.verdict == "not_proven" and labels.margin_if_all_labelled:
            yield Text(
                "More labels would narrow the interval, at best to about "
                f"±{self.unit.size(labels.margin_if_all_labelled)}. Past that it takes more cases."
            )


# MERGED: What a corrected result says about its labels, and which to get next.


def gap_correction(study: Study, everything: Pairs, found: Judgement) -> Correction:
    """The grader's own gap, beside the corrected one that was `found`."""
    own, sides = judge(_grader(study), everything), (found.pairs.old, found.pairs.new)
    labelled = study.estimator
    views = labelled.views(found.pairs) if isinstance(labelled, LabelCorrection) else []
    return _correction(study, sides, views, found, own)


def score_correction(study: Study, sides: Sequence[Cases]) -> Correction:
    """The grader's own scores, beside the corrected ones."""
    cases = [study.counted_cases(side) for side in sides]
    return _correction(study, cases, [(side,) for side in cases], None, None)


def _evidence(study: Study) -> Evidence:
    assert isinstance(study.estimator, LabelCorrection)
    return study.estimator.labels


def _grader(study: Study) -> Study:
    """The grader alone, to whom a sequential budget of labels means nothing."""
    assert isinstance(study.estimator, Corrected)
    design = replace(study.design, sequential=False, budget=None)
    return replace(study.estimator.grader(study), design=design, allowances=allowances_for(design))


def _correction(
    study: Study,
    sides: Sequence[Cases],
    views: Sequence[View],
    found: Judgement | None,
    own: Judgement | None,
) -> Correction:
    alpha, grader, estimator = study.method.alpha, _grader(study), study.estimator
    versions = tuple(GradedVersion(s.version, grader.score(s).at(alpha)) for s in sides)
    labelling = rates = None
    if isinstance(estimator, LabelCorrection):
        labelling, notes = _labelling(study, views, found, estimator.looks(study, views)(alpha))
    else:
        assert isinstance(estimator, RateCorrection)
        rates = Rates(estimator.false_fail.at(alpha), estimator.false_pass.at(alpha))
        notes = list(_rate_notes(rates, versions, gap=found is not None))
    return Correction(
        grader_gap=own.gap if own else None,
        grader_verdict=own.verdict if own else None,
        verdict=found.verdict if found else None,
        versions=versions,
        labels=labelling,
        rates=rates,
        unit=study.scores.scale.unit,
        notes=tuple(notes),
    )


def _labelling(
    study: Study, views: Sequence[View], found: Judgement | None, level: float
) -> tuple[Labelling, list[Note]]:
    arrays, alpha = _evidence(study).arrays, study.method.alpha
    audits = [_evidence(study).audited(view, study.design.weights) for view in views]
    designs = [_evidence(study).design(view) for view in views]
    counts = [_evidence(study).count(view) for view in views]
    flaw = next((design.flaw for design in designs if design.flaw), None)
    if not any(counts) or (found and not all(counts)):
        raise _nothing_labelled(study, views[counts.index(0)])
    sides = [arrays.sides[cases.version] for view in views for cases in view]
    wanted: dict[str, LabelsWanted] = {}
    for view, audited in zip(views, audits, strict=True):
        # Versions that were labelled together lack labels on the same kinds of case.
        for kind, size in _unlabelled(study, view, audited, named=len(views) > 1).items():
            share = ceil(USEFUL_LABELS * size / view[0].size)
            wanted[kind] = LabelsWanted(kind, size, min(size, max(share, 5)))
    least = None
    if (
        found
        and len(views) == 1
        and not (wanted or study.design.cluster)
        and counts[0] < views[0][0].size
    ):
        least = z_quantile(alpha) * error_if_all_labelled(audits[0]) or None
    assisted = found and ASSISTED in found.gap.method
    labelled, size = min(
        (n, view[0].size) for n, view in zip(counts, views, strict=True) if n or flaw
    )
    if study.design.unpaired and not found:
        labelled, size = sum(counts), sum(view[0].size for view in views)
    labelling = Labelling(
        source=arrays.labels.source,
        cases=labelled,
        of=size,
        ambiguous=sum(int(arrays.ambiguous[side.rows[side.marked]].sum()) for side in sides),
        random=flaw is None,
        recorded=bool(arrays.labels.draws),
        confidence=round(1 - level, 12),
        signals=tuple(_evidence(study).signals.of(sides[-1])) if assisted else (),
        wanted=tuple(sorted(wanted.values(), key=lambda one: (-one.cases, one.kind))),
        margin_if_all_labelled=least,
    )
    notes = [*_design_notes(labelling, flaw), *_label_notes(study, labelling, views, found)]
    return labelling, notes


def _nothing_labelled(study: Study, view: View) -> InputError:
    source, sides = _evidence(study).arrays.labels.source, _evidence(study).arrays.sides
    if (draw := _evidence(study).design(view).draw) and draw.labelled < draw.drawn:
        return InputError(
            f"The draw of {' and '.join(draw.versions)} in {source} is not labelled yet. Label it "
            "with truegap audit label, or with truegap audit export and import."
        )
    if bare := [cases.version for cases in view if not sides[cases.version].labelled.any()]:
        problem = Message("no answer of {} has a label", UserText(bare[0]))
    else:
        problem = "no scored case has a label" + (" in both versions" if len(view) == 2 else "")
    return InputError(
        "{}: {}. A grader can err differently on each version, so each needs labels, on the same "
        "cases. `truegap audit draw` picks them.",
        source,
        problem,
    )


def _unlabelled(study: Study, view: View, audited: Audited, named: bool) -> Counter[str]:
    """The strata with no label: what their cases have in common, and how many they are."""
    kinds: Counter[str] = Counter()
    if not audited.unlabelled.any():
        return kinds
    examples = np.zeros(len(audited.sizes), np.intp)
    examples[audited.strata] = np.arange(len(audited.strata))
    design, version = _evidence(study).design(view), view[0].version
    named = named and not any(
        side in design.graded and side.cases.pass_fail for side in design.sides
    )
    for stratum in np.flatnonzero(audited.unlabelled):
        row = view[0].frame.row(int(examples[stratum]), named=True)
        parts = [f"answers of {version}"] if named else []
        parts += _traits(study, design, row["code"])
        parts += [Message("slice {}", UserText(row["slice"]))] if study.design.weights else []
        kinds[", ".join(parts) or "any"] += int(audited.sizes[stratum])
    return kinds


def _traits(study: Study, design: LabelStrata, code: int) -> list[str]:
    scores, parts = study.scores, []
    if design.identical is not None and design.identical[code]:
        return [IDENTICAL]
    words = ("0", "1") if scores.scale.lower_is_better else ("failed", "passed")
    for side in sorted(design.graded, key=lambda side: scores.versions.index(side.cases.version)):
        if not side.scored[code]:
            parts.append(f"{side.cases.version} unscored")
        elif side.cases.pass_fail:
            parts.append(f"{side.cases.version} {words[int(side.scores[code])]}")
    if design.topic:
        topic = scores.frame[design.topic][int(design.sides[0].row_of[code])]
        parts.append(
            Message(
                "{} {}",
                study.design.by if design.topic == "_slice" else design.topic,
                UserText(topic),
            )
        )
    return parts


def _design_notes(labelling: Labelling, flaw: str | None) -> Iterator[Note]:
    if flaw:
        yield not_random(flaw)
    elif labelling.wanted:
        cases = counted(sum(one.cases for one in labelling.wanted), "case")
        kinds = "; ".join(one.kind for one in labelling.wanted[:3])
        if labelling.wanted[3:]:
            kinds += "; and more"
        yield Note(
            "unlabelled_strata",
            f"No label speaks for {cases} ({kinds}). "
            "Nothing shows that the grader is right there, so the interval allows for anything, "
            "and the estimate takes its word.",
        )


def _label_notes(
    study: Study, labelling: Labelling, views: Sequence[View], found: Judgement | None
) -> Iterator[Note]:
    design, method = _evidence(study).design(views[0]), study.method.name
    if len(design.sides) == 2:
        old, new = design.sides
        halves = int(((old.labelled != new.labelled) & old.scored & new.scored).sum())
        # An audit file says itself what is left to label.
        if halves and design.draw is None:
            yield Note(
                "half_labelled",
                f"Cases with a label for one version only count as unlabelled: {halves:,}. Label "
                "their other answer.",
            )
        if design.identical is not None and not labelling.wanted:
            yield from _identical_note(
                _evidence(study).audited(views[0][:1], None), int(design.identical.sum())
            )
    if labelling.ambiguous:
        yield Note("ambiguous_labels", _ambiguity(study, labelling, found))
    if design.draw and labelling.confidence > study.method.confidence:
        yield from _round_notes(design.draw)
    if found and found.pairs.paired and len(views) == 2:
        yield Note(
            "drawn_apart",
            Message(
                "These versions were never drawn together, so each is corrected by its own "
                "labels. Draw the pair {} the audit file for a narrower interval: most labels are "
                "there.",
                Option("into"),
            ),
        )
    if method in CORRECTIONS and labelling.cases < labelling.of:
        used = found.gap.method if found else study.score(views[0][0]).method
        if method not in used:
            message = Message(
                "{} cannot handle these labels, so the default was used.", Option("method", method)
            )
            yield Note("method_replaced", message)
        elif method != "rogan-gladen":
            message = Message(
                "{} runs too narrow with few labels or few grader mistakes. The default does not.",
                Option("method", method),
            )
            yield Note("wald_interval", message)


def _identical_note(own: Audited, identical: int) -> Iterator[Note]:
    if own.unlabelled.any():
        yield Note(
            "identical_unlabelled",
            f"Both versions gave the same answer to {counted(identical, 'case')}. The gap needs no "
            "label there, but without any, each version's own score is less sure.",
        )


def _ambiguity(study: Study, labelling: Labelling, found: Judgement | None) -> str:
    message = (
        f"Ambiguous labels: {labelling.ambiguous:,}. The estimate counts each as halfway, and the "
        "interval holds however they are read."
    )
    if found and found.verdict == "not_proven":
        message += " Settling them would narrow it."
    return message


def _round_notes(draw: Draw) -> Iterator[Note]:
    message = (
        "The interval is widened, so that the verdict holds although it can be checked again and "
        "again as labels come in."
    )
    if left := draw.drawn - draw.labelled:
        message += f" Drawn cases that do not count yet: {left:,}."
    # A finished first round is widened too little to be worth a caveat.
    if left or draw.rounds > 1 or draw.budget:
        yield Note("label_rounds", message)


def _rate_notes(rates: Rates, versions: Sequence[GradedVersion], gap: bool) -> Iterator[Note]:
    if gap or len(versions) > 1:
        yield Note(
            "same_error_rates",
            Message(
                "The same error rates are assumed for every version, so a grader that favours one "
                "goes unseen. Only {} can check that.",
                Option("labels"),
            ),
        )
    if "given" in (rates.false_fail.method, rates.false_pass.method):
        yield Note(
            "exact_error_rates",
            Message(
                "The error rates are taken as exact. If you measured them, give the counts, as in "
                "{}, and the interval will allow for their uncertainty.",
                Option("false_fail", "16/164"),
            ),
        )
    least, most = rates.false_pass.estimate, 1 - rates.false_fail.estimate
    if odd := [one.version for one in versions if not least <= one.grader_score.estimate <= most]:
        yield Note(
            "error_rates_do_not_fit",
            Message(
                "A grader with these error rates would give from {:.0%} to {:.0%}, and the score "
                "of {} is outside that. Check the rates.",
                least,
                most,
                listing(odd),
            ),
        )
