"""The cheapest mix of cases and people's labels."""

from typing import Any

from truegap.errors import InputError, quoted
from truegap.questions.plan.question import Question
from truegap.results.plan_parts import Mix, Purchase
from truegap.spec.options.option import flag
from truegap.spec.options.plan import PlanOptions
from truegap.stats.planning.labelling import cheapest_correction
from truegap.stats.planning.planned_eval import PERFECT, PlannedEval
from truegap.stats.planning.sizes import cases_needed
from truegap.units import parse_amount

_PRICES = ("case_price", "label_price")


def cheapest_mix(question: Question, design: PlannedEval, given: PlanOptions) -> Mix | None:
    """Each way to reach the power, the cheapest first. None if no price was given."""
    if not any(name in given for name in _PRICES):
        return None
    case, label = (parse_price(given.get(name), flag(name)) for name in _PRICES)
    plain = design.paired and design.pass_fail and not design.clustered
    if not plain or design.margin is not None or not question.aimed:
        raise InputError(
            "--case-price and --label-price size a comparison of pass/fail scores on the same "
            "cases, with a target. They cannot be used with separate sets, clusters, repeats or a "
            "margin."
        )
    if not design.grader.errs and not question.intervals.keys() & {"false_fail", "false_pass"}:
        raise InputError(
            "--label-price buys nothing for a grader that never errs. Give its error rates with "
            "--false-fail and --false-pass, or an audit with --labels."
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
        raise InputError(f"{flag} is missing: the cheapest mix needs both prices.")
    typed = value.strip().strip("$€£") if isinstance(value, str) else value
    price, suffix = parse_amount(typed, flag, large=True)
    if suffix or not 1e-9 <= price <= 1e9:
        raise InputError(f"{flag} is {quoted(value)}, but must be a price above 0, as in 0.05.")
    return price
