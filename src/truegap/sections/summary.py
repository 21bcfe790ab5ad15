"""The summary that results open with: the metric, each version's score, and what to do."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from truegap.core.cases import Cases
from truegap.core.messages import Message
from truegap.core.units import Unit, counted
from truegap.estimate.study import Study
from truegap.render.blocks import Fact, Grid, Overview
from truegap.render.phrases import DO_NOT_SHIP, SHIP, TONES, Verdict, score_text, subject
from truegap.render.result import HIDDEN
from truegap.stats.clusters import effective_cases
from truegap.stats.estimate import Estimate
from truegap.stats.sample import Sample

if TYPE_CHECKING:
    from truegap.sections.correction import Correction


@dataclass(frozen=True)
class MetricSummary:
    """What was measured, and on which scale.

    Attributes:
        name: The metric's name.
        scale: The scale in words, such as "pass/fail" or "1 to 5".
        low: The lowest possible score, which may be infinite.
        high: The highest possible score, which may be infinite.
        lower_is_better: Which way is better, or None if that is unknown.
        statistic: How the cases are summarised, such as "mean" or "p95".
        seed: The bootstrap's random seed, or None if there was no bootstrap.
        unit: How scores and gaps are written.
        words: The statistic for a sentence, such as "the median". Empty for the mean.
    """

    name: str
    scale: str
    low: float
    high: float
    lower_is_better: bool | None
    statistic: str
    seed: int | None
    unit: Unit = field(metadata=HIDDEN)
    words: str = field(default="", metadata=HIDDEN)

    def small_print(self, method: str, *details: str) -> Iterator[str]:
        """A footer's sentences on the statistic, the scale, and the `method` with its `details`."""
        if self.words:
            yield Message("Statistic: {}.", self.words)
        if self.lower_is_better is None:
            yield f"Scale: {self.scale}. Nothing says which way is good."
        else:
            yield f"Scale: {self.scale}, {'lower' if self.lower_is_better else 'higher'} is better."
        seed = [] if self.seed is None else [f"seed {self.seed}"]
        yield f"Method: {', '.join([method, *seed, *details])}."


@dataclass(frozen=True)
class Margin:
    """Whether a score is known as precisely as the user asked.

    Attributes:
        target: The largest acceptable margin of error.
        reached: Whether the confidence interval is that narrow.
        cases_needed: How many cases the target takes in all.
        more_cases: How many of those are still to be run.
    """

    target: float
    reached: bool
    cases_needed: int
    more_cases: int


@dataclass(frozen=True)
class VersionScore:
    """One version's score.

    Attributes:
        version: The version's name.
        cases: The number of cases behind the score.
        score: The score and its confidence interval.
        passed: How many cases passed, if the score is a plain pass rate.
        answers: The number of answers to those cases, which is larger with repeats.
        unscored: How many of the version's answers have no score.
        score_unscored_as_failures: The score with those counted as failures, if there are any.
        clusters: The number of clusters, if the cases are clustered.
        effective_cases: The effective sample size, if the cases are clustered or weighted.
        margin: Whether the score is precise enough, if the user set a target.
    """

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
        """What the score rests on, such as "184 of 200" or "200 cases, 600 answers"."""
        if self.passed is not None:
            return f"{self.passed:,} of {self.cases:,}"
        if self.answers > self.cases:
            return f"{counted(self.cases, 'case')}, {self.answers:,} answers"
        return counted(self.cases, "case")


def metric_of(study: Study) -> MetricSummary:
    """The summary of the metric that a `study` estimates."""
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


def version_score(study: Study, cases: Cases, all_cases: Cases | None = None) -> VersionScore:
    """One version's score on the counted `cases`.

    Unscored answers are counted in `all_cases`, which has every case that the version ran.
    """
    plain_mean = study.estimator.averages and not study.corrected and not study.design.weights
    return VersionScore(
        version=cases.version,
        cases=cases.size,
        score=study.score(cases).at(study.method.alpha),
        passed=cases.total(study.values(cases) == 1) if plain_mean and cases.pass_fail else None,
        answers=cases.total(cases.frame["answers"]),
        unscored=(all_cases or cases).unscored,
    )


def effective_sample_size(sample: Sample) -> tuple[int | None, float | None]:
    """A `sample`'s number of clusters and its effective sample size.

    The first is None without clusters, and the second is None without clusters or weights.
    """
    clusters = None if sample.clusters is None else int(sample.clusters.max()) + 1
    return clusters, None if sample.is_simple else effective_cases(sample)[0]


def correction_of(study: Study, versions: Sequence[str]) -> "Correction | None":
    """How labels corrected the scores of these `versions`, or None if the `study` has no labels."""
    if not study.corrected:
        return None
    from truegap.sections.correction import score_correction

    return score_correction(study, [study.cases[name] for name in versions])


def score_table(versions: Iterable[VersionScore], unit: Unit) -> Grid:
    """A row for each of `versions`: its score in `unit`, its confidence interval and its basis."""
    rows = (
        (row.version, *score_text(row.score, unit).split(" ", 1), row.basis) for row in versions
    )
    return Grid((), tuple(rows), "lrlr")


def overview(
    versions: tuple[str, str],
    verdict: Verdict,
    *,
    passed: bool | None,
    objections: bool,
    measured: tuple[MetricSummary, VersionScore, VersionScore, Estimate] | None,
) -> Overview:
    """What a comparison means for shipping, for a reader who did not run it.

    Args:
        versions: The names of the old and the new version.
        verdict: The overall verdict.
        passed: Whether the gate passed, or None if there is no gate.
        objections: Whether a slice, a guard or another metric shows a problem.
        measured: The deciding metric, its old and new score, and its gap; None if none decides.
    """
    old, new = versions
    title, advice = f"{new} against {old}", _advice(old, new, verdict, passed, objections)
    if measured is None:
        return Overview(title, advice)
    metric, old_score, new_score, gap = measured
    unit = metric.unit.showing(gap.margin)
    interval = unit.interval(gap.low, gap.high, signed=True)
    facts = (
        _score_fact(f"Old: {old}", old_score, metric),
        _score_fact(f"New: {new}", new_score, metric),
        Fact("Gap", unit.gap(gap.estimate), f"likely {interval}", TONES[verdict]),
    )
    return Overview(title, advice, subject(metric), facts)


def _score_fact(label: str, version: VersionScore, metric: MetricSummary) -> Fact:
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
