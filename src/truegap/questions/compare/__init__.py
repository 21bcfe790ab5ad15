"""Is the new version better?"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from truegap.errors import InputError
from truegap.estimate.assemble import load, open_study
from truegap.estimate.study import Study
from truegap.estimate.verdict import Judgement, judge
from truegap.infer.versions import choose, version_names
from truegap.questions.compare.why import explain
from truegap.questions.parts.caveats import case_notes, order_notes, pair_notes, verdict_notes
from truegap.questions.parts.detectable import gap_worth_finding, reach
from truegap.questions.parts.gate import gate_on_gap
from truegap.questions.parts.summary import metric_of, version_score, worth_in_cases
from truegap.render.blocks import Note
from truegap.results.comparison import Comparison
from truegap.scores.pairs import Pairs
from truegap.scores.table import EXPENSES
from truegap.spec.options.compare import CompareOptions
from truegap.spec.options.option import Names, several
from truegap.spec.rules import parse_rules
from truegap.units import Amount

_GUARDS_ALONE = Note(
    "guards_without_gate",
    "Without --gate, guards do not change the exit code. Add --gate not-worse to exit 1 unless "
    "every guard is held.",
)


def compare(sources: Sequence[object], given: CompareOptions) -> Comparison:
    old, new = given.get("old"), given.get("new")
    if not sources and old is not None and new is not None:
        sources, old, new = (old, new), None, None
    names = version_names(old, new)
    guards = several(given.get("guard"))
    guarded = [re.sub(r"(\.(p[\d.]+|median|mean))?:[^:]*$", "", text) for text in guards]
    scores = load(sources, given, names, guarded, paired=not given.get("unpaired"))
    scores = scores.only(choose(scores, *names))
    if names == [None, None]:
        scores = replace(scores, notes=(*scores.notes, *order_notes(*scores.versions)))
    study = open_study(scores, given)
    return comparison(study, given.get("gap"), given.get("gate"), guards, "show_cases" in given)


def comparison(
    study: Study,
    gap: Amount | None = None,
    gate: Names | None = None,
    guards: Sequence[str] = (),
    show_cases: bool = False,
) -> Comparison:
    """Compare the two versions of a study, old then new."""
    scores, scale = study.scores, study.scores.scale
    worth = gap_worth_finding(scale, gap)
    rules = parse_rules(gate, scores.metric)
    if show_cases and (study.design.unpaired or scores.aggregated):
        raise InputError(
            "--show-cases lists cases that both versions ran, so it cannot be used with --unpaired "
            "or with a frame that stays in its engine."
        )
    everything = study.pair(*scores.versions)
    found = judge(study, everything)
    pairs = found.pairs
    sections = _sections(study, everything, found, guards, None if gap is None else worth)
    objections = [reason for section in sections.values() for reason in section.objections()]
    gain = pairs.differences * scale.direction if pairs.paired else None
    fixed, broken = (None, None) if gain is None else map(pairs.old.total, (gain > 0, gain < 0))
    detectable, needed = reach(study, pairs, found.gap, worth)
    clusters, effective = None, None
    if pairs.paired and (study.design.cluster or study.design.weights):
        clusters, effective = worth_in_cases(study.differences(pairs), paired=True)
    notes = [
        *study.notes,
        *case_notes(study, [everything.old, everything.new]),
        *found.notes,
        *pair_notes(study, everything),
        *verdict_notes(study, found, None if gain is None else pairs.old.total(gain != 0)),
        *([_GUARDS_ALONE] if guards and not rules else []),
        *(note for section in sections.values() for note in section.notes),
    ]
    return Comparison(
        verdict=found.verdict,
        gap=found.gap,
        p_value=found.fit.p_value(),
        confidence=study.method.confidence,
        design="paired" if pairs.paired else "unpaired",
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
        gate=gate_on_gap(rules, study, everything, found, objections) if rules else None,
        pass_fail=pairs.pass_fail,
        notes=tuple(dict.fromkeys(notes)),
        inputs=scores.inputs,
        **sections,
        **explain([(study, pairs)], show_cases),
    )


def _sections(
    study: Study, everything: Pairs, found: Judgement, guards: Sequence[str], worth: float | None
) -> dict[str, Any]:
    """The optional parts of a comparison. Each is loaded only where it applies."""
    columns = set(study.scores.frame.columns)
    sections: dict[str, Any] = {}
    if study.corrected:
        from truegap.questions.parts.correction import gap_correction

        sections["correction"] = gap_correction(study, everything, found)
    if study.design.sequential:
        from truegap.questions.compare.sequential import decide

        sections["sequential"] = decide(study, everything, found, worth)
    if study.design.by is not None:
        from truegap.questions.parts.slices import compare_slices

        sections["slices"] = compare_slices(study, everything)
    if guards or columns.intersection(EXPENSES):
        from truegap.questions.compare.guards import check_guards

        sections["guards"] = check_guards(study, everything, guards)
    if any(side.rows > side.size for side in study.cases.values()):
        from truegap.questions.parts.noise import compare_noise
        from truegap.questions.parts.stability import compare_stability

        sections["noise"] = compare_noise(study, found.pairs)
        sections["stability"] = compare_stability(study, found.pairs)
    checks = sections["guards"].checks if sections.get("guards") else ()
    if study.design.sequential and any(guard.status == "not_proven" for guard in checks):
        sections["sequential"] = sections["sequential"].awaiting_guards()
    return {name: section for name, section in sections.items() if section is not None}
