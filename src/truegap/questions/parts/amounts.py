"""Amounts such as cost and latency, whose changes are read as shares of the old value."""

from math import inf

from truegap.estimate.study import Study
from truegap.questions.parts.repeats import estimable
from truegap.scores.cases import Cases
from truegap.spec.metric_names import is_time
from truegap.stats.estimate import Estimate
from truegap.stats.unseen import RETRY, TIMEOUT


def is_amount(study: Study) -> bool:
    return study.scores.scale.bounds == (0, inf)


def spike_of(study: Study) -> float:
    """A rare value to allow for, as a multiple of the mean."""
    return TIMEOUT if is_time(study.scores.metric.name) else RETRY


def enough(study: Study, *sides: Cases) -> bool:
    return all(estimable(study, side, least=2) for side in sides)


def level_of(study: Study, cases: Cases) -> Estimate | None:
    """One version's mean or percentile. Every one of `cases` must have a value."""
    return study.score(cases).at(study.method.alpha) if enough(study, cases) else None
