"""The cheapest mix of cases and people's labels."""

from dataclasses import replace
from functools import cache
from math import ceil, inf, log, sqrt
from typing import Any

from scipy.special import ndtr, ndtri

from truegap.core.messages import InputError, Option, UserText, flag
from truegap.core.units import parse_amount
from truegap.plan import PlanOptions
from truegap.plan.advice import Mix, Purchase
from truegap.plan.question import Question
from truegap.stats.planned_eval import PERFECT, VERDICTS, Confusion, PlannedEval, cells
from truegap.stats.sample_size import MOST_CASES, cases_needed, fewest, formula_cases
from truegap.stats.stratified import Allowance, Stratum, allocate, fit_strata

# MERGED: The power of a comparison that people's labels correct, and its cheapest size.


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


# MERGED: The cheapest mix of cases and people's labels.


_PRICES = ("case_price", "label_price")


def cheapest_mix(question: Question, design: PlannedEval, given: PlanOptions) -> Mix | None:
    """Each way to reach the power, the cheapest first. None if no price was given."""
    if not any(name in given for name in _PRICES):
        return None
    case, label = (parse_price(given.get(name), flag(name)) for name in _PRICES)
    plain = design.paired and design.pass_fail and not design.clustered
    if not plain or design.margin is not None or not question.aimed:
        raise InputError(
            "{} and {} size a comparison of pass/fail scores on the same cases, with a target. "
            "They cannot be used with separate sets, clusters, repeats or a margin.",
            Option("case_price"),
            Option("label_price"),
        )
    if not design.grader.errs and not question.intervals.keys() & {"false_fail", "false_pass"}:
        raise InputError(
            "{label_price} buys nothing for a grader that never errs. Give its error rates with "
            "{false_fail} and {false_pass}, or an audit with {labels}.",
            label_price=Option("label_price"),
            false_fail=Option("false_fail"),
            false_pass=Option("false_pass"),
            labels=Option("labels"),
        )
    everything = cases_needed(design.graded_by(PERFECT))
    ways = {
        "grader_alone": (None if question.biased else cases_needed(design), 0),
        "corrected": cheapest_correction(design, question.confusion, case, 2 * label) or (None, 0),
        "all_labelled": (everything, everything or 0),
    }
    purchases = (
        Purchase(way, cases, labelled, 2 * labelled, cases * case + 2 * labelled * label)
        for way, (cases, labelled) in ways.items()
        if cases is not None
    )
    cheapest, *others = sorted(purchases, key=lambda purchase: purchase.cost)
    return Mix(cheapest, tuple(others))


def parse_price(value: Any, flag: str) -> float:
    if value is None:
        raise InputError("{} is missing: the cheapest mix needs both prices.", flag)
    typed = value.strip().strip("$€£") if isinstance(value, str) else value
    price, suffix = parse_amount(typed, flag, large=True)
    if suffix or not 1e-9 <= price <= 1e9:
        raise InputError(
            "{} is {}, but must be a price above 0, as in 0.05.", flag, UserText(value)
        )
    return price
