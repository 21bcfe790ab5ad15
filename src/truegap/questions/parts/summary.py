"""What every result says about a version and about the method."""

from truegap.estimate.study import Study
from truegap.results.scoring import MetricSummary, VersionScore
from truegap.scores.cases import Cases
from truegap.stats.means import effective_cases
from truegap.stats.sample import Sample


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
