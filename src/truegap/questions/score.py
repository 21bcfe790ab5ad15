"""How good is each version?"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from truegap.errors import InputError
from truegap.estimate.assemble import load
from truegap.estimate.study import Study
from truegap.questions.parts.caveats import case_notes, scored_versions
from truegap.questions.parts.detectable import POWER, cases_for_margin
from truegap.questions.parts.gate import gate_on_scores
from truegap.questions.parts.metrics import open_studies
from truegap.questions.parts.summary import metric_of, version_score, worth_in_cases
from truegap.render.blocks import Note
from truegap.results.base import Section
from truegap.results.scoring import Margin, MetricScores, Scoring, VersionScore
from truegap.results.words import score_text
from truegap.scores.cases import Cases
from truegap.scores.table import EXPENSES
from truegap.spec.options.compare import ScoreOptions
from truegap.spec.options.option import Names
from truegap.spec.rules import parse_rules
from truegap.stats.power import detectable_from
from truegap.units import Amount


def score(sources: Sequence[object], given: ScoreOptions) -> Scoring:
    scores = load(sources, given, paired=False, several=True)
    found = scoring(open_studies(scores, given), given.get("margin"), given.get("gate"))
    return replace(found, first_decides=scores.first_decides)


def scoring(
    studies: Sequence[Study], margin: Amount | None = None, gate: Names | None = None
) -> Scoring:
    """Score every version in each metric. The margin, the gate and the parts are the first's."""
    study = studies[0]
    scale = study.scores.scale
    target = None if margin is None else scale.gap(str(margin).lstrip("±"), "--margin")
    rules = parse_rules(gate, study.scores.metric)
    everything = list(study.cases.values())
    names, left_out = scored_versions(study)
    sides = [study.cases[name] for name in names]
    if not sides:
        raise InputError("Nothing to score: no answer has a score. Look for errors in the run.")
    versions = tuple(_version(study, side, target) for side in sides)
    sections = _sections(study, sides)
    widest = max(version.score.margin for version in versions)
    notes = [
        *study.notes,
        *case_notes(study, everything),
        *left_out,
        *(note for other in studies[1:] for note in _unscored_notes(other, study)),
        *_other_readings(study, versions),
        *(note for section in sections.values() for note in section.notes),
    ]
    return Scoring(
        versions=versions,
        confidence=study.method.confidence,
        detectable=min(
            detectable_from(widest * 2**0.5, study.method.alpha, POWER), scale.high - scale.low
        ),
        metric=metric_of(study),
        metrics=(_metric(study, versions), *map(_other_metric, studies[1:])),
        gate=gate_on_scores(rules, study, everything) if rules else None,
        notes=tuple(dict.fromkeys(notes)),
        inputs=study.scores.inputs,
        **sections,
    )


def _metric(study: Study, versions: tuple[VersionScore, ...]) -> MetricScores:
    metric = study.scores.metric
    return MetricScores(metric.name, metric.scale.lower_is_better, versions, metric.scale.unit)


def _other_metric(study: Study) -> MetricScores:
    names = scored_versions(study)[0]
    return _metric(study, tuple(_version(study, study.cases[name], None) for name in names))


def _unscored_notes(study: Study, first: Study) -> Iterator[Note]:
    """The notes on another metric's cases, where they are not those of the first."""
    said = set(case_notes(first, list(first.cases.values())))
    for note in case_notes(study, list(study.cases.values())):
        if note not in said:
            yield replace(note, message=f"{study.scores.metric.name}: {note.message}")


def _version(study: Study, everything: Cases, target: float | None) -> VersionScore:
    cases = study.counted_cases(everything)
    found = version_score(study, cases, everything)
    if study.design.cluster or study.design.weights:
        clusters, effective = worth_in_cases(study.sample(cases))
        found = replace(found, clusters=clusters, effective_cases=effective)
    if (harsh := study.unscored.as_failures(everything)) is not None:
        failing = study.score(harsh).at(study.method.alpha)
        found = replace(found, score_unscored_as_failures=failing)
    if target is not None:
        needed = cases_for_margin(study, cases, found.score, target)
        reached = found.score.margin <= target
        found = replace(found, margin=Margin(target, reached, needed, max(needed - cases.size, 0)))
    return found


def _other_readings(study: Study, versions: tuple[VersionScore, ...]) -> Iterator[Note]:
    readings = [
        f"{version.version} scores {score_text(failing, study.scores.scale.unit)}"
        for version in versions
        if (failing := version.score_unscored_as_failures)
    ]
    if readings:
        message = f"With unscored answers counted as failures, {'; '.join(readings)}."
        yield Note("unscored_as_failures", message)


def _sections(study: Study, sides: list[Cases]) -> dict[str, Any]:
    """The optional parts of a result. Each is loaded only where it applies."""
    sections: dict[str, Section | None] = {}
    if study.corrected:
        from truegap.questions.parts.correction import score_correction

        sections["correction"] = score_correction(study, sides)
    if "_prediction" in study.scores.frame:
        from truegap.questions.parts.confusion import score_confusion

        sections["confusion"] = score_confusion(study, sides)
    if study.design.by is not None:
        from truegap.questions.parts.slices import score_slices

        sections["slices"] = score_slices(study, sides)
    if set(study.scores.frame.columns).intersection(EXPENSES):
        from truegap.questions.parts.expenses import score_expenses

        sections["expenses"] = score_expenses(study, sides)
    if any(side.rows > side.size for side in sides):
        from truegap.questions.parts.noise import score_noise
        from truegap.questions.parts.stability import score_stability

        sections["noise"] = score_noise(study, sides)
        sections["stability"] = score_stability(study, sides)
    return {name: section for name, section in sections.items() if section is not None}
