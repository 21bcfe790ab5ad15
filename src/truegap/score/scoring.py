"""How good is each version?"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from truegap.core.cases import Cases
from truegap.core.messages import InputError, Note, Option
from truegap.core.options import Names
from truegap.core.rules import parse_rules
from truegap.core.scores import EXPENSES
from truegap.core.units import Amount, Unit, about, counted, level
from truegap.estimate.assemble import load, open_studies
from truegap.estimate.power import POWER, cases_for_margin
from truegap.estimate.study import Study
from truegap.gate.check import Gate
from truegap.gate.rules import gate_on_scores
from truegap.render.blocks import Block, Grid, Headline, Interval, Intervals, Text
from truegap.render.phrases import interval_row, score_text, worth_text
from truegap.render.result import HIDDEN, Result, Section
from truegap.score import ScoreOptions
from truegap.sections.summary import (
    Margin,
    MetricSummary,
    VersionScore,
    case_notes,
    metric_of,
    scored_versions,
    version_score,
    worth_in_cases,
)
from truegap.stats.power import detectable_from

if TYPE_CHECKING:
    from truegap.sections.confusion import Confusion
    from truegap.sections.correction import Correction
    from truegap.sections.expenses import Expenses
    from truegap.sections.noise import Noise
    from truegap.sections.slices import ScoreSlices
    from truegap.sections.stability import Stability


# MERGED: The result of `score`.


@dataclass(frozen=True)
class MetricScores:
    """Each version's score in one metric."""

    name: str
    lower_is_better: bool | None
    versions: tuple[VersionScore, ...]
    unit: Unit = field(metadata=HIDDEN)

    @property
    def label(self) -> str:
        return f"{self.name} (lower is better)" if self.lower_is_better else self.name


@dataclass(frozen=True, kw_only=True, repr=False)
class Scoring(Result):
    """Each version's score. `detectable` is the gap that separate sets of this size would show."""

    versions: tuple[VersionScore, ...]
    confidence: float
    detectable: float
    metric: MetricSummary
    metrics: tuple[MetricScores, ...] = ()
    # Whether the first of several metrics was named, and so leads.
    first_decides: bool = field(default=True, metadata=HIDDEN)
    gate: Gate | None = None
    correction: "Correction | None" = None
    confusion: "Confusion | None" = None
    slices: "ScoreSlices | None" = None
    expenses: "Expenses | None" = None
    noise: "Noise | None" = None
    stability: "Stability | None" = None

    @property
    def passed(self) -> bool:
        return self.gate is None or self.gate.passed

    def frame_rows(self) -> Iterable[object]:
        if len(self.metrics) < 2:
            return self.versions
        return [
            {"metric": metric.name, "version": one.version, "cases": one.cases, "score": one.score}
            for metric in self.metrics
            for one in metric.versions
        ]

    def body(self) -> Iterator[Block]:
        unit, several = self.metric.unit, len(self.versions) > 1
        yield self._headline()
        if self.gate:
            yield self.gate.headline()
        yield from self._scorecard() if len(self.metrics) > 1 else (self._picture(),)
        if (first := self.versions[0]).effective_cases is not None:
            worth = worth_text(first.cases, first.clusters, first.effective_cases)
            yield Text(f"For {first.version}, {worth}" if several else worth)
        parts = (self.confusion, self.slices, self.expenses, self.noise, self.stability)
        for section in (self.correction, *parts):
            yield from section.blocks() if section else ()
        yield from self._margins()
        if not self.first_decides:
            return
        advice = ""
        if several:
            advice = ": use truegap compare, and do not judge by which intervals overlap"
        yield Text(
            f"On separate cases, an eval of this size reliably shows only gaps of about "
            f"{unit.size(self.detectable)} or more. On the same cases it usually does better"
            f"{advice}."
        )

    def small_print(self) -> Iterable[str]:
        if len(self.metrics) < 2:
            return self.metric.small_print(self.versions[0].score.method)
        methods = (one.score.method for metric in self.metrics for one in metric.versions)
        return [f"Method: {', '.join(dict.fromkeys(methods))}."]

    def _picture(self) -> Intervals:
        unit, rows = self.metric.unit, []
        for one in self.versions:
            text = f"{score_text(one.score, unit)}  {one.basis}" if self.versions[1:] else ""
            rows.append(interval_row(one.version, one.score, text))
        return Intervals("Scores", tuple(rows), unit, gaps=False)

    def _scorecard(self) -> Iterator[Block]:
        """A plot for each unit, since a rating and a rate share no axis."""
        plots: dict[Unit, list[Interval]] = {}
        for metric in self.metrics:
            for one in metric.versions:
                label = f"{metric.label}, {one.version}" if self.versions[1:] else metric.label
                text = score_text(one.score, metric.unit)
                plots.setdefault(metric.unit, []).append(interval_row(label, one.score, text))
        for unit, rows in plots.items():
            yield Intervals("Scores", tuple(rows), unit, gaps=False)

    def _headline(self) -> Headline:
        interval = f"{level(self.confidence)} interval"
        if len(self.metrics) > 1:
            whose = counted(len(self.versions), "version")
            whose = whose if self.versions[1:] else self.versions[0].version
            reason = f"{len(self.metrics)} metrics of {whose}, each with its own {interval}"
            return Headline("SCORES", reason)
        if len(self.versions) > 1:
            return Headline("SCORES", f"{len(self.versions)} versions, each with its {interval}")
        [one] = self.versions
        unit = self.metric.unit.showing(one.score.margin)
        what = f"the score of {one.version}"
        if self.metric.words:
            what = f"{one.version}'s {self.metric.words.removeprefix('the ')}"
        reason = (
            f"is {what} "
            f"({interval} {unit.interval(one.score.low, one.score.high)}), from {one.basis}"
        )
        if one.passed is not None:
            reason += " cases"
        if self.correction:
            reason += ", corrected for the grader's mistakes"
        return Headline(unit.score(one.score.estimate), reason)

    def _margins(self) -> Iterator[Block]:
        unit, rows = self.metric.unit, []
        for one in self.versions:
            if (margin := one.margin) is None:
                return
            target, state = unit.size(margin.target), "reached"
            if not margin.reached and self.correction:
                times = margin.cases_needed / one.cases
                state = f"not reached: it takes about {times:.1f} times the labels and cases"
            elif not margin.reached:
                state = f"not reached: it takes about {about(margin.more_cases)} more cases"
            rows.append((one.version, f"±{unit.size(one.score.margin)}", state))
        if len(rows) == 1:
            yield Text(f"The score is known to {rows[0][1]}, so a margin of ±{target} is {state}.")
        else:
            yield Grid(("", "known to", f"a margin of ±{target} is"), tuple(rows))


# MERGED: How good is each version?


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
    target = None if margin is None else scale.gap(str(margin).lstrip("±"), Option("margin"))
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
        from truegap.sections.correction import score_correction

        sections["correction"] = score_correction(study, sides)
    if "_prediction" in study.scores.frame:
        from truegap.sections.confusion import score_confusion

        sections["confusion"] = score_confusion(study, sides)
    if study.design.by is not None:
        from truegap.sections.slices import score_slices

        sections["slices"] = score_slices(study, sides)
    if set(study.scores.frame.columns).intersection(EXPENSES):
        from truegap.sections.expenses import score_expenses

        sections["expenses"] = score_expenses(study, sides)
    if any(side.rows > side.size for side in sides):
        from truegap.sections.noise import score_noise
        from truegap.sections.stability import score_stability

        sections["noise"] = score_noise(study, sides)
        sections["stability"] = score_stability(study, sides)
    return {name: section for name, section in sections.items() if section is not None}
