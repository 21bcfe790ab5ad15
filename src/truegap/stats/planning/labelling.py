"""The power of a comparison that people's labels correct, and its cheapest size."""

from dataclasses import replace
from functools import cache
from math import ceil, inf, log, sqrt

from scipy.special import ndtr, ndtri

from truegap.stats.correction.allocation import allocate
from truegap.stats.correction.stratified import Allowance, Stratum, fit_strata
from truegap.stats.planning.grader import VERDICTS, Confusion, cells
from truegap.stats.planning.planned_eval import PERFECT, PlannedEval
from truegap.stats.planning.sizes import MOST_CASES, fewest, formula_cases

# Past so many labels the allocation keeps its proportions.
_MOST_ALLOCATED = 1000
# Each share of the cases to label that is tried is this much of the one before.
_STEP, _STEPS = 0.8, 40
# What an audit has `seen` outweighs the grader's three rates once it has this many cases of a kind.
_PRIOR_CASES = 4


def corrected_power(design: PlannedEval, seen: Confusion, cases: int, labelled: int) -> float:
    """The chance of a verdict when `labelled` of the cases are drawn as an audit draws them."""
    strata = _strata(design, seen, cases, labelled)
    error = sqrt(
        sum(
            (one.size / cases) ** 2 * one.variance / one.labelled
            + one.size / cases**2 * (one.mean - design.direction * design.gap) ** 2
            for one in strata
            if one.labelled
        )
    )
    # What matters is the reach of a run that only just succeeds.
    short = design.direction * float(ndtri(design.power)) * error
    gap = min(max(design.gap - short, -design.old), 1 - design.old)
    barely = replace(design, gap=gap, disagreement=design.true_disagreement, measured=None)
    allowance = Allowance(conservative=design.cautious)
    found = fit_strata(_strata(barely, seen, cases, labelled), (-1, 1), allowance).at(design.alpha)
    spare = design.direction * design.gap + design.allowed - (found.estimate - found.low)
    return float(ndtr(spare / error)) if error else float(spare > 0)


def cheapest_correction(
    design: PlannedEval, seen: Confusion, case_price: float, pair_price: float
) -> tuple[int, int] | None:
    """The cases, and how many of them to label on both versions, that reach the power for least.

    None if no number of cases would do.
    """
    perfect = formula_cases(design.graded_by(PERFECT))
    between, within = _variances(design, seen)

    @cache
    def size(step: int) -> tuple[float, int, int]:
        share = _STEP**step

        def surplus(cases: int) -> float:
            return corrected_power(design, seen, cases, ceil(share * cases)) - design.power

        guess = perfect * (between + within / share) / ((between + within) or 1)
        cases = fewest(cache(surplus), guess or 1, 8, MOST_CASES) if 0 < step <= _STEPS else None
        if cases is None:
            return inf, 0, 0
        return cases * case_price + ceil(share * cases) * pair_price, cases, ceil(share * cases)

    # Cochran's (1977) best share for large samples is the place to start.
    start = sqrt((within + 1e-6) * case_price / ((between + 1e-6) * pair_price))
    step = min(max(round(log(start, _STEP)), 1), _STEPS)
    while (best := min((step, step - 1, step + 1), key=lambda one: size(one)[0])) != step:
        step = best
    return None if size(step)[0] == inf else size(step)[1:]


def _variances(design: PlannedEval, seen: Confusion) -> tuple[float, float]:
    """One case's variance between the grader's strata, and within them at the best allocation."""
    shares = _strata(design, seen, 10**6, 10**6)
    between = sum(one.size * (one.mean - design.direction * design.gap) ** 2 for one in shares)
    return between / 10**6, (sum(one.size * sqrt(one.variance) for one in shares) / 10**6) ** 2


def _strata(design: PlannedEval, seen: Confusion, cases: int, labelled: int) -> list[Stratum]:
    """The cases by the grader's two verdicts, and the true gains that their labels should show."""
    truths = cells(design.old, design.gap, design.true_disagreement)
    gains: list[dict[float, float]] = [{-1: 0.0, 0: 0.0, 1: 0.0} for _ in VERDICTS]
    for verdicts, chances in zip(VERDICTS, gains, strict=True):
        for (old, new), share in truths.items():
            counts = {other: seen.get(((old, new), other), 0.0) for other in VERDICTS}
            expected = _PRIOR_CASES * design.grader.chance((old, new), verdicts)
            chance = (counts[verdicts] + expected) / (sum(counts.values()) + _PRIOR_CASES)
            chances[design.direction * (new - old)] += share * chance
    shares = [sum(chances.values()) for chances in gains]
    scale = max(labelled / _MOST_ALLOCATED, 1)
    sizes = [ceil(cases * share / scale) for share in shares]
    drawn = allocate(sizes, round(labelled / scale), VERDICTS)
    return [
        Stratum(
            cases * share,
            {gain: chance * min(count * scale / share, cases) for gain, chance in chances.items()},
        )
        for chances, share, count in zip(gains, shares, drawn, strict=True)
        if share
    ]
