"""From the flags to a question. What cannot be, or cannot go together, is refused."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from truegap.errors import InputError, quoted
from truegap.estimate.corrected.rates import parse_error_rate
from truegap.questions.parts.detectable import POWER
from truegap.questions.plan.goal import with_goal
from truegap.questions.plan.question import ERROR_RATES, Question
from truegap.questions.plan.ratings import check_spread, with_scale
from truegap.questions.plan.unknowns import cautious
from truegap.spec.options.option import flag, one_of
from truegap.spec.options.plan import PlanOptions
from truegap.stats.planning.grader import possible_disagreement
from truegap.stats.planning.planned_eval import PlannedEval
from truegap.units import PERCENT, Amount, parse_alpha, parse_amount, parse_count, parse_rate

METHODS = ("default", "conservative", "rule-of-thumb")
_MOST_REPEATS, _LARGEST_CLUSTER = 10_000, 1_000_000
_PASS_FAIL_ONLY = ("disagreement", *ERROR_RATES, "shared", "flaky", "labels", "case_price")
_CLASHES = (
    ("new", "gap", "they both set the target"),
    ("margin", "gate", "each is a goal of its own"),
    ("margin", "power", "a margin is a width, with no test to have power"),
    *(("labels", name, "the audit measures it") for name in (*ERROR_RATES, "shared")),
)
_NOT_BY_THUMB = (
    *("disagreement", "shared", "margin", "gate", "sd", "cluster_size", "repeats", "flaky"),
    *("case_price", "label_price"),
)


def method_of(given: PlanOptions) -> str:
    return one_of((given.get("method") or "default").replace("_", "-"), METHODS, "--method")


def blank(given: PlanOptions) -> Question:
    """A question with the levels and the layout, before anything is known of the scores."""
    for one, other, reason in _CLASHES:
        if one in given and other in given:
            raise InputError(f"{flag(other)} cannot be used with {flag(one)}: {reason}.")
    method = method_of(given)
    if method == "rule-of-thumb" and (extra := [name for name in _NOT_BY_THUMB if name in given]):
        raise InputError(
            f"{flag(extra[0])} has no place in the rule of thumb, which is for one pass rate on "
            "two separate sets. Leave out one of the two."
        )
    power = parse_rate(given.get("power", POWER), "--power")
    if not 0.5 <= power <= 0.999:
        raise InputError(
            f"--power is {quoted(given['power'])}, but must lie from 50% to 99.9%. "
            "The usual choice is 80%."
        )
    separate = given.get("unpaired") or method == "rule-of-thumb"
    alone = "margin" in given and not {"new", "gap", "disagreement"} & set(given)
    design = PlannedEval(
        old=0.5,
        layout="unpaired" if separate else "single" if alone else "paired",
        alpha=parse_alpha(given.get("confidence", 0.95)),
        power=power,
        conservative=method == "conservative",
    )
    return Question(design=design)


def with_typed(question: Question, given: PlanOptions) -> Question:
    """Add the flags to what evidence has shown. A flag overrides the evidence."""
    if "sd" in given and not question.from_results:
        question = with_scale(question, given)
    if (sd := given.get("sd")) is not None:
        question = question.told("sd", question.scale.gap(sd, "--sd"))
    _check_kind(question, given)
    question = _with_grader(question, given)
    question = with_goal(question, given)
    if method_of(given) != "rule-of-thumb":
        _check_target(question)
    if (changed := given.get("disagreement")) is not None:
        question = _with_disagreement(question, changed)
    if sd is not None:
        check_spread(question)
    return _with_repeats(_with_clusters(question, given), given)


def _check_kind(question: Question, given: PlanOptions) -> None:
    if question.design.sd is None:
        for name in ("rerun_sd",) if question.from_results else ("rerun_sd", "scale"):
            if name in given:
                raise InputError(f"{flag(name)} is for ratings: also give their spread with --sd.")
    elif extra := [name for name in _PASS_FAIL_ONLY if name in given]:
        raise InputError(
            f"{flag(extra[0])} is for pass/fail scores. For ratings, the spread of the grader's "
            "own scores (--sd) already holds its noise."
        )


def _with_grader(question: Question, given: Mapping[str, Any]) -> Question:
    for name in ERROR_RATES:
        if name in given:
            rate = parse_error_rate(given[name], flag(name)).at(question.design.alpha)
            question = question.told(
                name, rate.estimate, (rate.low, rate.high) if rate.margin else None
            )
    if "shared" in given:
        question = question.told("shared", parse_rate(given["shared"], "--shared"))
    grader = question.design.grader
    if grader.j <= 1e-9:
        named = [flag(name) for name in ERROR_RATES if name in given]
        verb = "comes" if len(named) == 1 else "come"
        raise InputError(
            f"{' and '.join(named) or 'The error rates'} {verb} to "
            f"{PERCENT.score(1 - grader.j)} in all (J = {round(grader.j, 6) + 0:g}). Such a grader "
            "does no better than chance, so no number of cases can show a gap. Mend the grader."
        )
    seen = question.reported_old
    if seen is not None and "labels" not in given:
        for shown in (seen, seen + (question.reported_gap or 0)):
            if not -1e-9 <= grader.true(shown) <= 1 + 1e-9:
                name = "false_pass" if shown < grader.false_pass else "false_fail"
                raise InputError(
                    f"{flag(name)} is {quoted(given[name])}, but a grader that errs so often could "
                    f"not have passed {PERCENT.score(shown)} of the answers in these results."
                )
    return question


def _check_target(question: Question) -> None:
    design, scale = question.design, question.scale
    target = design.old + design.gap
    if not scale.low - 1e-9 <= target <= scale.high + 1e-9:
        raise InputError(
            f"--gap is {scale.unit.gap(design.gap)}, but from {scale.unit.score(design.old)} that "
            f"leads to {scale.unit.score(target)}, which is off the scale."
        )


def _with_disagreement(question: Question, typed: Amount) -> Question:
    changed, design = parse_rate(typed, "--disagreement"), question.design
    least, most = possible_disagreement(design.old, design.old + design.gap)
    if changed < least - 1e-9:
        raise InputError(
            f"--disagreement is {quoted(typed)}, which is smaller than the gap. A gap of "
            f"{PERCENT.size(least)} means that at least {PERCENT.tick(least)}% of the cases change."
        )
    if changed > most + 1e-9:
        rates = " and ".join(PERCENT.score(rate) for rate in (design.old, design.old + design.gap))
        raise InputError(
            f"--disagreement is {quoted(typed)}, but versions that pass {rates} of the cases can "
            f"disagree on {PERCENT.score(most)} at most."
        )
    intervals = {name: ends for name, ends in question.intervals.items() if name != "measured"}
    question = replace(question, intervals=intervals).changed(measured=None)
    return question.told("disagreement", changed)


def _with_clusters(question: Question, given: PlanOptions) -> Question:
    if (typed := given.get("cluster_size")) is not None:
        size, suffix = parse_amount(typed, "--cluster-size", large=True)
        if suffix or not 1 <= size <= _LARGEST_CLUSTER:
            raise InputError(
                f"--cluster-size is {quoted(typed)}, but must be the number of cases in a cluster, "
                f"from 1 to {_LARGEST_CLUSTER:,}."
            )
        question = replace(question, mean_cluster_size=None).told("cluster_size", size)
    if (icc := given.get("icc")) is not None:
        if "cluster_size" not in question.known:
            raise InputError("--icc is how alike a cluster's cases are: also give --cluster-size.")
        question = question.told("icc", parse_rate(icc, "--icc"))
    return question


def _with_repeats(question: Question, given: PlanOptions) -> Question:
    if "repeats" in given:
        if (repeats := parse_count(given["repeats"], "--repeats")) > _MOST_REPEATS:
            raise InputError(f"--repeats is {repeats:,}, but can be {_MOST_REPEATS:,} at most.")
        question = question.told("repeats", repeats)
    design = question.design
    if (flaky := given.get("flaky")) is not None:
        variance = parse_rate(flaky, "--flaky") / 2
        if variance > (most := cautious(question).most_rerun_variance) + 1e-9:
            raise InputError(
                f"--flaky is {quoted(flaky)}, but these versions and this grader leave room for "
                f"{PERCENT.score(2 * most)} at most: two versions differ at least as often as two "
                "runs of one."
            )
        return question.told("rerun_variance", variance)
    if (rerun := given.get("rerun_sd")) is not None:
        zero = not parse_amount(rerun, "--rerun-sd")[0]
        variance = 0.0 if zero else question.scale.gap(rerun, "--rerun-sd") ** 2
        if variance > design.most_rerun_variance * (1 + 1e-9):
            raise InputError(
                f"--rerun-sd is {quoted(rerun)}, but is part of --sd, which leaves room for "
                f"{design.most_rerun_variance**0.5:.3g} at most."
            )
        return question.told("rerun_variance", variance)
    return question
