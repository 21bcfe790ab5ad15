"""Adjust a comparison's confidence intervals for interim analyses, as its cases come in."""

from collections.abc import Callable
from weakref import WeakKeyDictionary

from truegap.core.cases import Pairs
from truegap.core.messages import InputError, Option
from truegap.estimate.statistics import sequential_refusal
from truegap.estimate.study import Study
from truegap.stats.estimate import Fit, alpha_of
from truegap.stats.sample import Sample
from truegap.stats.sequential import fit_betting, stopping_boundary

# A cache for `cases_so_far`, which takes a join, and which every slice asks for.
_CASES_SO_FAR: WeakKeyDictionary[Study, int] = WeakKeyDictionary()


def adjust_for_looks(study: Study, pairs: Pairs, fit: Fit, cases: int | None = None) -> Fit:
    """Make the fit of a gap valid over any number of looks.

    Args:
        study: A sequential study.
        pairs: Its cases, or a slice of them.
        fit: Their gap, for a single look.
        cases: The size of the whole comparison at this look. By default it is `cases_so_far`.

    Returns:
        The betting confidence sequence if `uses_betting`, and otherwise `fit` at the level of
        `stopping_boundary`.

    Raises:
        InputError: If the study's method is not valid far out in the tails.
    """
    cases = cases_so_far(study) if cases is None else cases
    if study.method.name not in ("default", "conservative"):
        raise InputError(sequential_refusal(Option("method", study.method.name)))
    if (differences := _differences_to_bet_on(study, pairs)) is not None:
        span = study.scores.scale.span
        return fit_betting(differences, (-span, span))
    name = "always-valid" if study.design.budget is None else "capped-obrien-fleming"
    return fit.spending(alpha_spending(study, cases), f"{fit.method}-{name}")


def alpha_spending(study: Study, cases: int | None = None) -> Callable[[float], float]:
    """The function from the overall `alpha` of a sequential `study` to the level for one look.

    That look is after this number of `cases`, which by default is `cases_so_far`.
    """
    size, budget = cases_so_far(study) if cases is None else cases, study.design.budget
    return lambda alpha: alpha_of(stopping_boundary(alpha, size, budget))


def cases_so_far(study: Study) -> int:
    """How many cases carry the `study`'s evidence: those scored in both versions, or labelled."""
    if study not in _CASES_SO_FAR:
        pairs = study.counted_pairs(study.pair(*study.scores.versions))
        _CASES_SO_FAR[study] = max(study.estimator.evidence(pairs), 1)
    return _CASES_SO_FAR[study]


def uses_betting(study: Study, pairs: Pairs) -> bool:
    """Whether the gap of these `pairs` gets the betting confidence sequence.

    It is exact for independent pass/fail pairs with no budget. On finer scores it is far too wide.
    """
    return _differences_to_bet_on(study, pairs) is not None


def _differences_to_bet_on(study: Study, pairs: Pairs) -> Sample | None:
    if study.design.budget is not None or not study.scores.scale.pass_fail:
        return None
    return study.independent_differences(pairs)
