"""From judged gaps to the result: its figures, its optional parts, its gate and its notes."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import polars as pl

from truegap.questions.compare.scorecard import Card
from truegap.questions.compare.why import explain
from truegap.questions.parts.caveats import case_notes, pair_notes, verdict_notes
from truegap.questions.parts.detectable import gap_worth_finding, reach
from truegap.questions.parts.gate import Gated
from truegap.questions.parts.summary import metric_of, version_score, worth_in_cases
from truegap.render.blocks import Note
from truegap.results.comparison import Comparison
from truegap.results.scorecard import Scorecard, Version
from truegap.scores.table import EXPENSES
from truegap.spec.guard import has_limit
from truegap.spec.options.compare import CompareOptions
from truegap.spec.options.option import several

if TYPE_CHECKING:
    from truegap.results.slices import GapSlices

_GUARDS_ALONE = Note(
    "guards_without_gate",
    "Without --gate, guards do not change the exit code. Add --gate not-worse to exit 1 unless "
    "every guard is held.",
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
        detectable, needed = reach(replace(study, design=design), pairs, found.gap, worth)
    else:
        detectable, needed = reach(study, pairs, found.gap, worth)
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
    kinds = (whole.design.by is not None, apart, not all(map(has_limit, guards)))
    share = 1 / max(sum(kinds), 1)
    sections: dict[str, Any] = {}
    if "_prediction" in columns:
        from truegap.questions.parts.confusion import compare_confusion

        sections["confusion"] = compare_confusion(card.rows[0].study, card.rows[0].found.pairs)
    if whole.design.by is not None:
        sections["slices"] = _slices(card, share)
    if "_suite" in columns:
        from truegap.questions.compare.suites import short_suites, sliced_by_suite

        suites = sliced_by_suite(card, given) if apart else card
        found = _slices(suites, share) if apart else sections["slices"]
        short = () if given.get("gate") is None else tuple(short_suites(suites))
        sections["suites" if apart else "slices"] = replace(found, cut_short=short)
    if guards or columns.intersection(EXPENSES):
        from truegap.questions.compare.guards import check_guards

        sections["guards"] = check_guards(whole, guards, min(share, 0.5))
    return sections


def _slices(card: Card, share: float) -> "GapSlices":
    from truegap.questions.parts.slices import compare_slices
    from truegap.results.slices import MetricSlices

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
        from truegap.questions.parts.correction import gap_correction

        sections["correction"] = gap_correction(study, everything, found)
    if study.design.sequential:
        from truegap.questions.compare.sequential import decide

        sections["sequential"] = decide(study, everything, found, worth)
        checks = others["guards"].checks if others.get("guards") else ()
        if any(guard.status == "not_proven" for guard in checks):
            sections["sequential"] = sections["sequential"].awaiting_guards()
    sides = everything.old, everything.new
    if any(side.rows > side.total(side.frame["answers"] > 0) for side in sides):
        from truegap.questions.parts.noise import compare_noise
        from truegap.questions.parts.stability import compare_stability

        sections["noise"] = compare_noise(study, found.pairs)
        sections["stability"] = compare_stability(study, found.pairs)
    return sections
