"""Is the new version better?"""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

import polars as pl

from truegap.compare import CompareOptions
from truegap.compare.explanation import Explained, explain
from truegap.compare.scorecard import (
    Card,
    MetricGap,
    Scorecard,
    Version,
    decision_blocks,
    scorecard_blocks,
)
from truegap.core.messages import InputError, Message, Note, Option, listing
from truegap.core.options import several
from truegap.core.rules import parse_guards
from truegap.core.scores import EXPENSES, Scores
from truegap.core.units import about, counted, level
from truegap.estimate.assemble import load, open_studies
from truegap.estimate.power import gap_worth_finding, minimum_detectable_effect
from truegap.gate.check import Gate
from truegap.gate.rules import Gated
from truegap.infer.versions import choose, version_names
from truegap.render.blocks import Block, Detail, Headline, Intervals, Text
from truegap.render.phrases import TONES, Verdict, gap_text, interval_row, label, worth_text
from truegap.render.result import HIDDEN
from truegap.sections.summary import (
    MetricSummary,
    VersionScore,
    case_notes,
    metric_of,
    overview,
    pair_notes,
    score_table,
    verdict_notes,
    version_score,
    worth_in_cases,
)
from truegap.stats.estimate import Estimate

if TYPE_CHECKING:
    from truegap.compare.sequential import Sequential
    from truegap.sections.confusion import Confusion
    from truegap.sections.correction import Correction
    from truegap.sections.expenses import Guards
    from truegap.sections.noise import Noise
    from truegap.sections.slices import GapSlices
    from truegap.sections.stability import Stability


# MERGED: The result of `compare`.


@dataclass(frozen=True, kw_only=True, repr=False)
class Comparison(Explained):
    """`gap` is new minus old. `cases_needed` would reliably show `gap_worth_finding`."""

    verdict: Verdict
    gap: Estimate
    p_value: float
    confidence: float
    design: Literal["paired", "unpaired"]
    cases: int
    old: VersionScore
    new: VersionScore
    fixed: int | None
    broken: int | None
    detectable: float
    gap_worth_finding: float
    cases_needed: int | None
    gap_unscored_as_failures: Estimate | None
    grader_gap: Estimate | None
    clusters: int | None
    effective_cases: float | None
    tried: int
    metric: MetricSummary
    metrics: tuple[MetricGap, ...]
    gate: Gate | None
    objections: tuple[str, ...] = field(metadata=HIDDEN)
    pass_fail: bool = field(metadata=HIDDEN)
    correction: "Correction | None" = None
    sequential: "Sequential | None" = None
    confusion: "Confusion | None" = None
    slices: "GapSlices | None" = None
    suites: "GapSlices | None" = None
    guards: "Guards | None" = None
    noise: "Noise | None" = None
    stability: "Stability | None" = None

    @property
    def passed(self) -> bool:
        return self.gate is None or self.gate.passed

    def frame_rows(self) -> Iterable[object]:
        return self.metrics

    def body(self) -> Iterator[Block]:
        yield self._headline()
        yield from decision_blocks(self.gate, self.objections)
        yield overview(
            (self.old.version, self.new.version),
            self.verdict,
            passed=self.gate.passed if self.gate else None,
            objections=bool(self.objections),
            measured=(self.metric, self.old, self.new, self.gap),
        )
        if len(self.metrics) > 1:
            versions = self.old.version, self.new.version
            yield from scorecard_blocks(self.metrics, versions, self.confidence)
        else:
            yield self._picture()
            # A page and a comment have both scores in the overview.
            yield Detail((), instead=(score_table((self.old, self.new), self.metric.unit),))
        if evidence := " ".join(self._evidence()):
            yield Text(evidence)
        for section in (self.correction, self.sequential):
            yield from section.blocks() if section else ()
        if not self.sequential:
            yield Text(" ".join(self._reach()))
        yield from self.why()
        parts = (self.confusion, self.suites, self.slices, self.guards, self.noise, self.stability)
        for part in parts:
            yield from part.blocks() if part else ()
        yield from self.case_list()

    def small_print(self) -> Iterable[str]:
        p_value = "p < 0.001" if self.p_value < 0.001 else f"p = {self.p_value:.3f}"
        return self.metric.small_print(self.gap.method, self.design, p_value)

    def _headline(self) -> Headline:
        unit = self.metric.unit.showing(self.gap.margin)
        interval = unit.interval(self.gap.low, self.gap.high, signed=True)
        reason = (
            f"{self.new.version} is {unit.gap(self.gap.estimate)} against {self.old.version} "
            f"({level(self.confidence)} interval {interval})"
        )
        if len(self.metrics) > 1:
            reason += f" in {label(self.metric.name, self.metric.statistic)}"
        elif self.metric.words:
            reason += f" in {self.metric.words}"
        if self.metric.lower_is_better:
            reason += ", where lower is better"
        if self.correction:
            reason += ", corrected for the grader's mistakes"
        if self.sequential:
            return self.sequential.headline(reason)
        return Headline(self.verdict.replace("_", " ").upper(), reason, TONES[self.verdict])

    def _picture(self) -> Intervals:
        unit, tone = self.metric.unit, TONES[self.verdict]
        rows = [interval_row(f"{self.new.version} - {self.old.version}", self.gap, tone=tone)]
        if self.grader_gap:
            rows = [
                interval_row("corrected", self.gap, gap_text(self.gap, unit), tone),
                interval_row("grader alone", self.grader_gap, gap_text(self.grader_gap, unit)),
            ]
        return Intervals("The gap", tuple(rows), unit, detectable=self.detectable)

    def _evidence(self) -> Iterator[str]:
        if self.fixed is not None:
            verbs = ("fixed", "broke") if self.pass_fail else ("improved", "worsened")
            if self.metric.lower_is_better is None:
                verbs = ("raised", "lowered")
            source = "By the grader, " if self.correction else ""
            if len(self.metrics) > 1 and not source:
                source = f"In {self.metric.name}, "
            yield (
                f"{source}{self.new.version} {verbs[0]} {counted(self.fixed, 'case')} and "
                f"{verbs[1]} {self.broken:,}."
            )
        if self.effective_cases is not None:
            yield worth_text(self.cases, self.clusters, self.effective_cases)
        if self.tried > 1:
            yield (
                f"The interval allows for {self.tried:,} variants tried. The estimate does not: "
                "a winner's gap is partly luck, so confirm it on fresh cases."
            )

    def _reach(self) -> Iterator[str]:
        unit = self.metric.unit
        these = "This case" if self.cases == 1 else f"These {self.cases:,} cases"
        if self.correction:
            these += " and their labels"
        short = self.detectable > self.gap_worth_finding
        if self.detectable >= self.metric.high - self.metric.low:
            yield f"{these} cannot reliably show a gap of any size."
        else:
            show, gaps = "shows" if self.cases == 1 else "show", "only gaps" if short else "gaps"
            yield f"{these} reliably {show} {gaps} of about {unit.size(self.detectable)} or more."
        if self.verdict != "not_proven" or self.cases_needed is None:
            return
        gap, needed = unit.size(self.gap_worth_finding), about(self.cases_needed)
        if self.design == "unpaired":
            needed += " for each version"
        if self.clusters and short:
            needed += ", by adding clusters"
        if short:
            yield Message(
                "To show a gap of {} you would need about {} ({} sets another size).",
                gap,
                needed,
                Option("gap"),
            )
        else:
            yield f"A gap of {gap} takes about {needed}, so any real gap is probably smaller."


# MERGED: From judged gaps to the result: its figures, its optional parts, its gate and its notes.


_GUARDS_ALONE = Note(
    "guards_without_gate",
    Message(
        "Without {}, guards do not change the exit code. Add {} to exit 1 unless every guard is "
        "held.",
        Option("gate"),
        Option("gate", "not-worse"),
    ),
)


def comparison(card: Card, given: CompareOptions) -> Comparison:
    """The result where the first metric decides."""
    first = card.rows[0]
    study, everything, found, pairs = first.study, first.everything, first.found, first.found.pairs
    worth = gap_worth_finding(first.scale, given.get("gap"))
    sections = shared_sections(card, given)
    sections |= _own_sections(first, sections, None if given.get("gap") is None else worth)
    fixed, broken, clusters, effective = None, None, None, None
    if pairs.paired:
        gains = study.changes(pairs) * first.scale.direction
        fixed, broken = pairs.old.total(gains > 0), pairs.old.total(gains < 0)
        if study.design.cluster or study.design.weights:
            clusters, effective = worth_in_cases(study.differences(pairs))
    if len(card.rows) > 1:
        # Each further metric makes the test stricter, just as a further variant does.
        design = replace(study.design, tried=study.design.tried * len(card.rows))
        detectable, needed = minimum_detectable_effect(
            replace(study, design=design), pairs, found.gap, worth
        )
    else:
        detectable, needed = minimum_detectable_effect(study, pairs, found.gap, worth)
    changed = None if fixed is None or broken is None else fixed + broken
    return Comparison(
        gap=found.gap,
        p_value=card.p_value,
        cases=pairs.size,
        old=version_score(study, pairs.old, everything.old),
        new=version_score(study, pairs.new, everything.new),
        fixed=fixed,
        broken=broken,
        detectable=detectable,
        gap_worth_finding=worth,
        cases_needed=None if study.corrected else needed,
        gap_unscored_as_failures=found.failing,
        grader_gap=sections["correction"].grader_gap if study.corrected else None,
        clusters=clusters,
        effective_cases=effective,
        tried=study.design.tried,
        metric=metric_of(study),
        pass_fail=pairs.pass_fail,
        **_shared_fields(card, given, sections, verdict_notes(study, found, changed)),
    )


def scorecard(card: Card, given: CompareOptions) -> Scorecard:
    """The result where no metric decides."""
    old, new = map(Version, card.whole.scores.versions)
    cases = max(row.found.pairs.size for row in card.rows)
    if "_suite" in card.whole.scores.frame:
        cases = pl.concat(row.found.pairs.new.frame["case"] for row in card.rows).n_unique()
    fields = _shared_fields(card, given, shared_sections(card, given), iter(()))
    return Scorecard(old=old, new=new, cases=cases, **fields)


def _shared_fields(
    card: Card, given: CompareOptions, sections: dict[str, Any], more: Iterator[Note]
) -> dict[str, Any]:
    study, everything = card.rows[0].study, card.rows[0].everything
    sections = {name: section for name, section in sections.items() if section is not None}
    objections = [*card.absences, *(why for one in sections.values() for why in one.objections())]
    gate = given.get("gate")
    notes = [*study.notes, *_metric_notes(card), *pair_notes(study, everything), *more]
    if given.get("guard") and gate is None:
        notes.append(_GUARDS_ALONE)
    notes += (note for section in sections.values() for note in section.notes)
    counted = [(row.study, row.found.pairs) for row in card.rows]
    return {
        "verdict": card.verdict,
        "confidence": study.method.confidence,
        "design": "paired" if everything.paired else "unpaired",
        "metrics": card.metrics,
        "gate": None if gate is None else card.gate(gate, objections),
        "objections": (*card.objections(), *objections),
        "notes": tuple(dict.fromkeys(notes)),
        "inputs": study.scores.inputs,
        **sections,
        **explain(counted, bool(given.get("show_cases"))),
    }


def _metric_notes(card: Card) -> Iterator[Note]:
    """A note that holds for only some of the metrics names them."""
    notes: dict[Note, list[str]] = {}
    for row in card.rows:
        own = case_notes(row.study, [row.everything.old, row.everything.new])
        for note in (*own, *row.found.notes):
            # An error in every metric must not bring a line for each that changes nothing.
            if note.code != "unscored_as_failures" or (card.decides and row is card.rows[0]):
                notes.setdefault(note, []).append(row.study.scores.metric.name)
    for note, names in notes.items():
        everywhere = len(names) == len(card.rows)
        yield note if everywhere else replace(note, message=f"{', '.join(names)}: {note.message}")


def shared_sections(card: Card, given: CompareOptions) -> dict[str, Any]:
    """The parts that need no deciding metric. Each is loaded only where it applies.

    Slices, suites and guards with no limit have one chance of a false alarm between them.
    """
    whole, guards = card.whole, several(given.get("guard"))
    columns = set(whole.scores.frame.columns)
    apart = "_suite" in columns and whole.design.by != "suite"
    kinds = (whole.design.by is not None, apart, not all(limit.amount for limit in parse_guards(guards)))
    share = 1 / max(sum(kinds), 1)
    sections: dict[str, Any] = {}
    if "_prediction" in columns:
        from truegap.sections.confusion import compare_confusion

        sections["confusion"] = compare_confusion(card.rows[0].study, card.rows[0].found.pairs)
    if whole.design.by is not None:
        sections["slices"] = _slices(card, share)
    if "_suite" in columns:
        from truegap.compare.suites import short_suites, sliced_by_suite

        suites = sliced_by_suite(card, given) if apart else card
        found = _slices(suites, share) if apart else sections["slices"]
        short = () if given.get("gate") is None else tuple(short_suites(suites))
        sections["suites" if apart else "slices"] = replace(found, cut_short=short)
    if guards or columns.intersection(EXPENSES):
        from truegap.gate.guards import check_guards

        sections["guards"] = check_guards(whole, guards, min(share, 0.5))
    return sections


def _slices(card: Card, share: float) -> "GapSlices":
    from truegap.sections.slices import MetricSlices, compare_slices

    found = [compare_slices(row.study, row.everything, share / len(card.rows)) for row in card.rows]
    if len(found) == 1:
        return found[0]
    names = (metric.name for metric in card.metrics)
    return MetricSlices.joining([replace(one, of=next(names)) for one in found])


def _own_sections(first: Gated, others: dict[str, Any], worth: float | None) -> dict[str, Any]:
    """The parts about the deciding metric alone."""
    study, everything, found = first.study, first.everything, first.found
    sections: dict[str, Any] = {}
    if study.corrected:
        from truegap.sections.correction import gap_correction

        sections["correction"] = gap_correction(study, everything, found)
    if study.design.sequential:
        from truegap.compare.sequential import decide

        sections["sequential"] = decide(study, everything, found, worth)
        checks = others["guards"].checks if others.get("guards") else ()
        if any(guard.status == "not_proven" for guard in checks):
            sections["sequential"] = sections["sequential"].awaiting_guards()
    sides = everything.old, everything.new
    if any(side.rows > side.total(side.frame["answers"] > 0) for side in sides):
        from truegap.sections.noise import compare_noise
        from truegap.sections.stability import compare_stability

        sections["noise"] = compare_noise(study, found.pairs)
        sections["stability"] = compare_stability(study, found.pairs)
    return sections


# MERGED: Is the new version better?


def compare(sources: Sequence[object], given: CompareOptions) -> Comparison | Scorecard:
    if not sources and given.get("old") is not None and given.get("new") is not None:
        sources, given = (given["old"], given["new"]), {**given, "old": None, "new": None}
    scores, lacking = _read(sources, given)
    names = version_names(given.get("old"), given.get("new"))
    if given.get("labels") is not None:
        from truegap.labels.stored import audited_pair

        names = list(audited_pair(given["labels"], scores.versions, *names))
    scores = scores.only(choose(scores, *names))
    if given.get("show_cases") and (given.get("unpaired") or scores.aggregated):
        raise InputError(
            "{} lists cases that both versions ran, so it cannot be used with {} or with a frame "
            "that stays in its engine.",
            Option("show_cases", True),
            Option("unpaired", True),
        )
    if "_suite" in scores.frame and given.get("by") is None:
        given = {**given, "by": "suite"}
    card = Card.of(open_studies(scores, given), scores, _absences(scores, lacking))
    return comparison(card, given) if card.decides else scorecard(card, given)


def _read(sources: Sequence[object], given: CompareOptions) -> tuple[Scores, list[str]]:
    """The scores, and the names of any suites that the new run lacks."""
    paths = [os.fspath(one) for one in sources if isinstance(one, str | os.PathLike)]
    if len(sources) == len(paths) == 2 and all(map(os.path.isdir, paths)):
        from truegap.compare.suites import read_folders

        return read_folders(paths[0], paths[1], given, _load)
    return _load(sources, given), []


def _load(sources: Sequence[object], given: CompareOptions) -> Scores:
    names = version_names(given.get("old"), given.get("new"))
    guarded = [limit.name for limit in parse_guards(given.get("guard"))]
    return load(sources, given, names, guarded, paired=not given.get("unpaired"), several=True)


def _absences(scores: Scores, suites: Sequence[str]) -> list[str]:
    """What the baseline has and the new run lacks altogether. It fails any gate."""
    old, new = scores.versions
    metrics = [name for name, lack in scores.left_out.items() if new in lack and old not in lack]
    return [
        Message(
            "The {kind}{words} {names} {other_words} missing from {new}.",
            kind=kind,
            words="s" if names[1:] else "",
            names=listing(names),
            other_words="are" if names[1:] else "is",
            new=new,
        )
        for kind, names in (("suite", suites), ("metric", metrics))
        if names
    ]
