"""What every result says about a version and about the method."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from math import isinf
from typing import TYPE_CHECKING

import polars as pl

from truegap.core.cases import Cases, Pairs
from truegap.core.messages import Message, Note, Option, listing
from truegap.core.units import Unit, counted
from truegap.estimate.study import Study
from truegap.estimate.verdict import Judgement
from truegap.render.blocks import Fact, Grid, Overview
from truegap.render.phrases import DO_NOT_SHIP, SHIP, TONES, Verdict, score_text, subject
from truegap.render.result import HIDDEN
from truegap.stats.estimate import Estimate
from truegap.stats.means import effective_cases
from truegap.stats.sample import Sample

if TYPE_CHECKING:
    pass


@dataclass(frozen=True)
class MetricSummary:
    """What was measured, on which scale. `seed` is that of the bootstrap, if one was drawn."""

    name: str
    scale: str
    low: float
    high: float
    lower_is_better: bool | None
    statistic: str
    seed: int | None
    unit: Unit = field(metadata=HIDDEN)
    # The statistic in a sentence, as in "the median"; empty for the mean.
    words: str = field(default="", metadata=HIDDEN)

    def small_print(self, method: str, *more: str) -> Iterator[str]:
        if self.words:
            yield f"Statistic: {self.words}."
        if self.lower_is_better is None:
            yield f"Scale: {self.scale}. Nothing says which way is good."
        else:
            yield f"Scale: {self.scale}, {'lower' if self.lower_is_better else 'higher'} is better."
        seed = [] if self.seed is None else [f"seed {self.seed}"]
        yield f"Method: {', '.join([method, *seed, *more])}."


@dataclass(frozen=True)
class Margin:
    """Whether a score is known to within `target` either way."""

    target: float
    reached: bool
    cases_needed: int
    more_cases: int


@dataclass(frozen=True)
class VersionScore:
    """`passed` is given where each case simply passes or fails."""

    version: str
    cases: int
    score: Estimate
    passed: int | None = None
    answers: int = 0
    unscored: int = 0
    score_unscored_as_failures: Estimate | None = None
    clusters: int | None = None
    effective_cases: float | None = None
    margin: Margin | None = None

    @property
    def basis(self) -> str:
        """What the score rests on: "184 of 200"."""
        if self.passed is not None:
            return f"{self.passed:,} of {self.cases:,}"
        if self.answers > self.cases:
            return f"{counted(self.cases, 'case')}, {self.answers:,} answers"
        return counted(self.cases, "case")


def score_table(versions: Iterable[VersionScore], unit: Unit) -> Grid:
    rows = (
        (one.version, *score_text(one.score, unit).split(" ", 1), one.basis) for one in versions
    )
    return Grid((), tuple(rows), "lrlr")


# MERGED: What every result says about a version and about the method.


def version_score(study: Study, cases: Cases, everything: Cases | None = None) -> VersionScore:
    """The score on `cases`, which are the counted ones among `everything` that the version ran."""
    plain = study.estimator.averages and not study.corrected and not study.design.weights
    return VersionScore(
        version=cases.version,
        cases=cases.size,
        score=study.score(cases).at(study.method.alpha),
        passed=cases.total(study.values(cases) == 1) if plain and cases.pass_fail else None,
        answers=cases.total(cases.frame["answers"]),
        unscored=(everything or cases).unscored,
    )


def metric_of(study: Study) -> MetricSummary:
    scale = study.scores.scale
    return MetricSummary(
        name=study.scores.metric.name,
        scale=str(scale),
        low=scale.low,
        high=scale.high,
        lower_is_better=scale.lower_is_better,
        statistic=study.scores.metric.statistic,
        seed=study.method.seed if study.method.name == "bootstrap" else None,
        unit=scale.unit,
        words=study.estimator.words,
    )


def worth_in_cases(sample: Sample) -> tuple[int | None, float | None]:
    """A sample's clusters, and the independent cases that it is worth; None where it is plain."""
    clusters = None if sample.clusters is None else int(sample.clusters.max()) + 1
    return clusters, None if sample.is_simple else effective_cases(sample)[0]


# MERGED: Notes on the cases behind an estimate: which were left out, and which were averaged.


def scored_versions(study: Study) -> tuple[list[str], list[Note]]:
    """The versions that have any score, and a note on the rest."""
    empty = [name for name, side in study.cases.items() if not side.frame["score"].count()]
    message = Message(
        "Left out {}: no answer has a score. Look for errors in the run.", listing(empty)
    )
    notes = [Note("nothing_scored", message)] if empty else []
    return [name for name in study.cases if name not in empty], notes


def case_notes(study: Study, sides: list[Cases]) -> Iterator[Note]:
    """Unscored answers, and repeats that no column announced."""
    unscored = [
        f"{side.version} has {counted(side.unscored, 'unscored answer')}"
        + _named(study, side, side.frame["unscored"] > 0)
        for side in sides
        if side.unscored
    ]
    if unscored:
        fate = "counted as failures" if study.method.missing == "fail" else "left out"
        more = f"; and {len(unscored) - 4} more versions" if len(unscored) > 4 else ""
        yield Note("unscored", f"{'; '.join(unscored[:4])}{more}. Unscored answers were {fate}.")
    if not {"repeat", "judge_run", "turn"} & set(study.scores.frame.columns):
        repeated = [side for side in sides if (side.frame["answers"] > 1).any()]
        if repeated:
            side = repeated[0]
            many = side.frame["answers"] > 1
            others = counted(len(repeated) - 1, "other version does", "other versions do")
            yield Note(
                "repeats_averaged",
                f"{side.version} has several rows for {counted(side.total(many), 'case')}"
                f"{_named(study, side, many)}{f', as {others}' if repeated[1:] else ''}. "
                "They were averaged as repeats, and each case counts once.",
            )
    if study.design.cluster and (clusters := sides[0].frame["cluster"].n_unique()) < 20:
        yield Note(
            "few_clusters",
            f"With {clusters} clusters, a kind of cluster that the eval lacks may behave "
            "differently. More clusters would help more than more cases in these.",
        )
    if study.method.name == "bootstrap" and min(side.size for side in sides) < 100:
        yield Note(
            "small_bootstrap",
            "With under 100 cases, a bootstrap interval is often too narrow.",
        )


def pair_notes(study: Study, everything: Pairs) -> Iterator[Note]:
    """Cases that only one version ran, or that both ran although taken as separate."""
    old, new = everything.old, everything.new
    if not everything.paired:
        if study.scores.keyed == "id" and not study.scores.aggregated:
            shared = old.total(old.frame["case"].is_in(new.frame["case"].implode()))
            if shared:
                yield Note(
                    "could_pair",
                    Message(
                        "The versions share {}. If those are the same cases, leave out {}: "
                        "pairing gives a sharper answer.",
                        counted(shared, "case id"),
                        Option("unpaired", True),
                    ),
                )
        return
    for side, other in ((old, new), (new, old)):
        alone = other.frame["answers"] == 0
        if number := side.total(alone):
            yield Note(
                "unmatched_cases",
                f"{counted(number, 'case is', 'cases are')} only in {side.version}"
                f"{_named(study, side, alone)}, and {'was' if number == 1 else 'were'} left out "
                "of the gap.",
            )


def verdict_notes(study: Study, found: Judgement, changed: int | None) -> Iterator[Note]:
    """What a verdict of better or worse rests on, where that is little."""
    pairs, scale = found.pairs, study.scores.scale
    if found.verdict == "not_proven" or study.corrected:
        return
    if changed is not None and changed < 10:
        yield Note("few_changes", f"This verdict rests on only {counted(changed, 'changed case')}.")
    if pairs.pass_fail or not study.estimator.averages or study.method.name == "conservative":
        return
    if study.gap(pairs, conservative=True).at(study.method.alpha).side():
        return
    if isinf(scale.high):
        yield Note(
            "rare_spikes",
            Message(
                "This holds for cases like those seen: {} cannot rule out rare spikes, such as "
                "timeouts. {} median does not depend on them.",
                counted(pairs.size, "case"),
                Option("statistic"),
            ),
        )
    elif pairs.paired and found.verdict != "worse":
        yield from _unmet_drop(study, found)


def _unmet_drop(study: Study, found: Judgement) -> Iterator[Note]:
    """How large a drop these cases have not met, if a few such could undo the gap."""
    from truegap.stats.unseen import unmet_drop

    scale, side = study.scores.scale, found.gap.side()
    changes = study.differences(found.pairs)
    drop = unmet_drop(changes.with_values(changes.values * side), scale.span, study.method.alpha)
    if drop is None:
        return
    moved, size = "fell" if side > 0 else "rose", scale.unit.size
    seen = f"No case {moved} by more than {size(drop.seen)}" if drop.seen else f"No case {moved}"
    yield Note(
        "unmet_drop",
        Message(
            "{seen}. If {share:.2g}% of cases {moved} by {size}, the gap would be gone, and "
            "{cases} could miss them. {method} conservative allows for that.",
            seen=seen,
            share=drop.share * 100,
            moved=moved,
            size=size(drop.undoing),
            cases=counted(changes.size, "case"),
            method=Option("method"),
        ),
    )


def _named(study: Study, cases: Cases, which: pl.Series) -> str:
    if study.scores.aggregated:
        return ""
    ids = cases.frame["case"].filter(which)
    return Message(" ({})", listing(ids.bottom_k(5).sort(), total=len(ids)))


# MERGED: What a comparison means for shipping, for a reader who did not run it.


def overview(
    versions: tuple[str, str],
    verdict: Verdict,
    *,
    passed: bool | None,
    objections: bool,
    measured: tuple[MetricSummary, VersionScore, VersionScore, Estimate] | None,
) -> Overview:
    """`passed` is None with no gate. `measured` is the deciding metric, its scores and its gap."""
    old, new = versions
    title, advice = f"{new} against {old}", _advice(old, new, verdict, passed, objections)
    if measured is None:
        return Overview(title, advice)
    metric, before, after, gap = measured
    unit = metric.unit.showing(gap.margin)
    interval = unit.interval(gap.low, gap.high, signed=True)
    facts = (
        _score(f"Old: {old}", before, metric),
        _score(f"New: {new}", after, metric),
        Fact("Gap", unit.gap(gap.estimate), f"likely {interval}", TONES[verdict]),
    )
    return Overview(title, advice, subject(metric), facts)


def _score(label: str, version: VersionScore, metric: MetricSummary) -> Fact:
    score = version.score
    unit = metric.unit.showing(score.margin)
    likely = f"likely {unit.interval(score.low, score.high)}"
    return Fact(label, unit.score(score.estimate), f"{version.basis}; {likely}")


def _advice(old: str, new: str, verdict: Verdict, passed: bool | None, objections: bool) -> str:
    finding = {
        "better": f"{new} beats {old} by more than luck would explain.",
        "worse": f"{new} falls behind {old} by more than luck would explain.",
        "not_proven": f"These results do not show which of {old} and {new} is better, nor that "
        "they are as good as each other.",
    }.get(verdict, f"{new} scores {verdict} than {old} by more than luck would explain.")
    if passed:
        return f"{SHIP} {finding}"
    if passed is not None:
        if verdict == "better":
            finding = f"{new} beats {old} overall, but the rule asks for more than that."
        elif objections and verdict != "worse":
            finding = "Whatever the overall score, the problem above breaks the rule that was set."
        return f"{DO_NOT_SHIP} {finding}"
    if verdict == "worse":
        return f"{DO_NOT_SHIP} {finding}"
    if objections:
        return f"Look into the problem above before you ship. {finding}"
    if verdict == "better":
        return f"These results support shipping. {finding}"
    if verdict == "not_proven":
        return f"Ship only if you can accept the worst of the likely range. {finding}"
    return f"Whether to ship depends on which way is good, and nothing here says. {finding}"
