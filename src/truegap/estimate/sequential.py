"""Intervals that hold however often a comparison is looked at as its cases come in."""

from collections.abc import Callable
from weakref import WeakKeyDictionary

from truegap.core.cases import Pairs
from truegap.core.messages import InputError, Option
from truegap.estimate.study import Study
from truegap.stats.estimate import Fit, alpha_of
from truegap.stats.sequential import boundary, fit_betting

# Every slice asks how far the whole comparison has come, and the answer takes a join.
_PROGRESS: WeakKeyDictionary[Study, int] = WeakKeyDictionary()


def allow_for_looks(study: Study, pairs: Pairs, fit: Fit) -> Fit:
    """The `fit` of these `pairs`, made to hold at every look. They may be a slice of the study."""
    return after_cases(study, pairs, fit, progress(study))


def spending(study: Study) -> Callable[[float], float]:
    """The stricter level at which any interval of this study holds at every look."""
    return _spending(progress(study), study.design.budget)


def progress(study: Study) -> int:
    """How many cases carry the evidence so far: scored in both versions, or labelled."""
    if study not in _PROGRESS:
        pairs = study.counted_pairs(study.pair(*study.scores.versions))
        _PROGRESS[study] = max(study.labelled(pairs), 1)
    return _PROGRESS[study]


def _spending(cases: int, budget: int | None) -> Callable[[float], float]:
    return lambda alpha: alpha_of(boundary(alpha, cases, budget))


def after_cases(study: Study, pairs: Pairs, fit: Fit, cases: int) -> Fit:
    scale = study.scores.scale
    if study.method.name not in ("default", "conservative"):
        raise InputError(
            "{} needs intervals that hold far out in the tails, from the first few cases on, and "
            "those of {} do not. Leave out one of the two.",
            Option("sequential", True),
            Option("method", study.method.name),
        )
    if uses_betting(study, pairs):
        return fit_betting(study.differences(pairs), (-scale.span, scale.span))
    name = "always-valid" if study.design.budget is None else "capped-obrien-fleming"
    return fit.spending(_spending(cases, study.design.budget), f"{fit.method}-{name}")


def uses_betting(study: Study, pairs: Pairs) -> bool:
    """Betting is exact for independent pass/fail pairs. On finer scores it is far too wide."""
    design = study.design
    plain = pairs.paired and not (design.cluster or design.weights or study.corrected)
    return (
        plain
        and study.scores.scale.pass_fail
        and study.estimator.averages
        and design.budget is None
    )
