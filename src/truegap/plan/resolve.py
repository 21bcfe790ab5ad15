"""From the flags to a question. What cannot be, or cannot go together, is refused."""

from collections.abc import Mapping
from dataclasses import replace
from math import copysign, hypot, inf, isfinite, sqrt
from typing import Any

from truegap.core.messages import InputError, Message, Option, UserText, flag
from truegap.core.options import one_of
from truegap.core.rules import Rule
from truegap.core.spec import Scale, parse_scale
from truegap.core.units import PERCENT, Amount, parse_alpha, parse_amount, parse_count, parse_rate
from truegap.estimate.correction import parse_error_rate
from truegap.estimate.power import DEFAULT_GAP, POWER
from truegap.plan import PlanOptions
from truegap.plan.question import ERROR_RATES, Question, cautious
from truegap.render.phrases import gap_text
from truegap.stats.planned_eval import PlannedEval, possible_disagreement

# MERGED: The scale and the spread of scores that are not pass/fail.


_USUAL = ((0, 1), (1, 5), (0, 10), (0, 100), (0, inf))


def with_scale(question: Question, given: PlanOptions) -> Question:
    """For `--sd` with no results to read: the scale given, or the first usual one that fits."""
    spread = _plain(given["sd"] or 0, Option("sd"))
    typed = ((Option("old"), given.get("old")), (Option("new"), given.get("new")))
    means = [_plain(value, name) for name, value in typed if value is not None]
    if (ends := given.get("scale")) is not None:
        low, high = parse_scale(ends)
    else:
        fitting = (
            (low, high)
            for low, high in _USUAL
            if 2.5 * spread <= high - low and all(low <= mean <= high for mean in means)
        )
        low, high = next(fitting, (-inf, inf))
    scale = Scale(float(low), float(high), typical=max([spread, *map(abs, means)]) or 1.0)
    if ends is None:
        question = question.noting(
            "scale_assumed",
            Message(
                "The scale is taken to be {}. A wider one can take more cases: give it with {}, "
                "such as 1-5.",
                scale,
                Option("scale"),
            ),
        )
    middle = (low + high) / 2 if high - low < inf else min(max(low + 5 * spread, 0), high)
    return replace(question, scale=scale).changed(bounds=scale.bounds, old=middle, sd=spread)


def parse_score(value: Amount, scale: Scale, flag: str) -> float:
    """A version's mean score."""
    if scale.bounds == (0, 1):
        return parse_rate(value, flag)
    number, suffix = parse_amount(value, flag)
    if not scale.low <= number <= scale.high or (suffix and scale.bounds != (0, 100)):
        raise InputError(
            "{} is {}, but must be a score on the scale ({}).", flag, UserText(value), scale
        )
    return number


def check_spread(question: Question) -> None:
    design, scale = question.design, question.scale
    if design.paired:
        most = (scale.high - scale.low) ** 2 - design.gap**2
    else:
        most = min((mean - scale.low) * (scale.high - mean) for mean in design.observed_scores)
    if design.sd is not None and design.sd**2 > most:
        raise InputError(
            "{sd} is {other_sd:g}, but on this scale ({scale}) and with these means it can be "
            "{sqrt:.3g} at most. Check it, and {scale_option}.",
            sd=Option("sd"),
            other_sd=design.sd,
            scale=scale,
            sqrt=sqrt(most),
            scale_option=Option("scale"),
        )


def _plain(value: Amount, flag: str) -> float:
    number, suffix = parse_amount(value, flag)
    return number / 100 if suffix else number


# MERGED: What the eval is for: showing a gap, passing a gate, or an interval of a given margin.


def with_goal(question: Question, given: PlanOptions) -> Question:
    """Take `--old`, `--new`, `--gap`, `--gate` and `--margin`."""
    scale, gate, margin = question.scale, given.get("gate"), given.get("margin")
    rule = None if gate is None else Rule.parse(gate, scale)
    if rule and rule.is_floor:
        raise InputError(
            "{gate} is {other_gate}, a floor, which plan does not size. Give the score that you "
            "expect as {old}, and its distance from the floor as {margin}.",
            gate=Option("gate"),
            other_gate=UserText(gate),
            old=Option("old"),
            margin=Option("margin"),
        )
    kind = rule.kind if rule else None
    question = _with_scores(question, given, kind)
    gap = question.design.gap
    if margin is not None:
        return _with_margin(question, scale.gap(margin, Option("margin")))
    if rule and kind == "within":
        if gap * scale.direction <= -rule.allowed + 1e-12:
            raise InputError(
                "{} allows a loss of {}, but the new version is {} worse, so no number of cases "
                "should pass it.",
                Option("gate"),
                scale.unit.size(rule.allowed),
                scale.unit.size(gap),
            )
        return question.changed(allowed=rule.allowed, direction=scale.direction)
    wanted = scale.direction * (-1 if kind == "not-worse" else 1)
    if kind and gap * wanted < 0:
        aim = "show a gain" if kind == "better" else "catch a loss"
        raise InputError(
            "{} is sized to {}, but the target lies the other way.", Option("gate", kind), aim
        )
    if not gap and (given.get("cases") is None or "gap" in question.known):
        raise InputError(_no_gap(given))
    return question.changed(direction=wanted if not gap else 1 if gap > 0 else -1)


def _with_margin(question: Question, margin: float) -> Question:
    """A true score is only known as well as the error rates that correct it."""
    design = question.design
    single = design.layout == "single"
    loadings = (design.old, 1 - design.old) if single else (design.gap, design.gap)
    ends = (question.intervals.get(name, (0, 0)) for name in ERROR_RATES)
    doubts = (load * (high - low) / 2 for load, (low, high) in zip(loadings, ends, strict=True))
    if (least := hypot(*doubts) / design.grader.j) >= margin:
        raise InputError(
            "{} is {}, but the grader's error rates are so uncertain that they alone leave {} "
            "either way, with any number of cases. Label more answers.",
            Option("margin"),
            PERCENT.size(margin),
            PERCENT.size(least),
        )
    return question.changed(margin=margin, least_margin=least)


def _with_scores(question: Question, given: PlanOptions, gate: str | None) -> Question:
    scale = question.scale
    old, new, gap = given.get("old"), given.get("new"), given.get("gap")
    if old is not None:
        question = replace(question, reported_old=None)
        question = question.told("old", parse_score(old, scale, Option("old")))
    if new is not None:
        if "old" not in question.known:
            raise InputError(
                "{} is missing: give today's score, or the difference as {}.",
                Option("old"),
                Option("gap"),
            )
        size = round(parse_score(new, scale, Option("new")) - question.design.old, 12)
    elif gap is not None:
        size = _signed(gap, scale)
        size = -abs(size) * scale.direction if gate == "not-worse" else size
    else:
        return _from_evidence(question, gate, given.get("margin") is not None)
    if "old" not in question.known and isfinite(scale.high - scale.low):
        # Scores vary most in the middle of their scale.
        question = question.changed(old=(scale.low + scale.high - size) / 2)
    return replace(question, reported_gap=None).told("gap", size)


def _from_evidence(question: Question, gate: str | None, margin: bool) -> Question:
    """With no target given, the gap that an earlier run showed, if it can serve as one."""
    if not question.from_results or margin:
        return question
    scale, seen = question.scale, question.design.gap
    wanted = scale.direction * (-1 if gate == "not-worse" else 1)
    if gate == "within":
        return replace(question, reported_gap=None).changed(gap=0.0)
    if question.earlier_gap and abs(seen) > 1e-9 * scale.span and not (gate and seen * wanted < 0):
        return question.noting(
            "gap_from_results",
            Message(
                "The target comes from the earlier run's gap of {}, which is partly luck. To size "
                "for the smallest gap that matters to you, give {}.",
                gap_text(question.earlier_gap, scale.unit),
                Option("gap"),
            ),
        )
    size = DEFAULT_GAP * scale.span
    if not scale.low <= question.design.old + wanted * size <= scale.high:
        wanted = -wanted
    question = replace(question, reported_gap=None).changed(gap=wanted * size)
    return question.noting(
        "gap_assumed",
        Message(
            "No target was given, so this is for {}: see {}.", scale.unit.size(size), Option("gap")
        ),
    )


def _signed(gap: Amount, scale: Scale) -> float:
    """With no sign it is a gain, which is a fall where lower is better."""
    number = parse_amount(gap, Option("gap"))[0]
    size = scale.gap(str(gap).strip().lstrip("-−"), Option("gap")) if number else 0.0
    signed = str(gap).strip().startswith(("+", "-", "−"))
    return copysign(size, number if signed else scale.direction) + 0.0


def _no_gap(given: PlanOptions) -> str:
    name, value = (
        (Option("gap"), given.get("gap")) if "gap" in given else (Option("new"), given.get("new"))
    )
    if value is None:
        return Message(
            "{new} is missing: give the score that you hope to show, as in {old} {new_option}. Or "
            "ask about a number of {cases}, a {margin} or a {gate}.",
            new=Option("new"),
            old=Option("old", "82%"),
            new_option=Option("new", "85%"),
            cases=Option("cases"),
            margin=Option("margin"),
            gate=Option("gate"),
        )
    return Message(
        "{} is {}, which leaves no gap to show. To show that nothing got worse, size for a gate "
        "such as {}.",
        name,
        UserText(value),
        Option("gate", "within:2%"),
    )


# MERGED: From the flags to a question. What cannot be, or cannot go together, is refused.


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
    return one_of((given.get("method") or "default").replace("_", "-"), METHODS, Option("method"))


def blank(given: PlanOptions) -> Question:
    """A question with the levels and the layout, before anything is known of the scores."""
    for one, other, reason in _CLASHES:
        if one in given and other in given:
            raise InputError("{} cannot be used with {}: {}.", Option(other), Option(one), reason)
    method = method_of(given)
    if method == "rule-of-thumb" and (extra := [name for name in _NOT_BY_THUMB if name in given]):
        raise InputError(
            "{} has no place in the rule of thumb, which is for one pass rate on two separate "
            "sets. Leave out one of the two.",
            Option(extra[0]),
        )
    power = parse_rate(given.get("power", POWER), Option("power"))
    if not 0.5 <= power <= 0.999:
        raise InputError(
            "{} is {}, but must lie from 50% to 99.9%. The usual choice is 80%.",
            Option("power"),
            UserText(given["power"]),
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
        question = question.told("sd", question.scale.gap(sd, Option("sd")))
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
                raise InputError(
                    "{} is for ratings: also give their spread with {}.", Option(name), Option("sd")
                )
    elif extra := [name for name in _PASS_FAIL_ONLY if name in given]:
        raise InputError(
            "{} is for pass/fail scores. For ratings, the spread of the grader's own scores ({}) "
            "already holds its noise.",
            Option(extra[0]),
            Option("sd"),
        )


def _with_grader(question: Question, given: Mapping[str, Any]) -> Question:
    for name in ERROR_RATES:
        if name in given:
            rate = parse_error_rate(given[name], flag(name)).at(question.design.alpha)
            question = question.told(
                name, rate.estimate, (rate.low, rate.high) if rate.margin else None
            )
    if "shared" in given:
        question = question.told("shared", parse_rate(given["shared"], Option("shared")))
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
                    "{} is {}, but a grader that errs so often could not have passed {} of the "
                    "answers in these results.",
                    Option(name),
                    UserText(given[name]),
                    PERCENT.score(shown),
                )
    return question


def _check_target(question: Question) -> None:
    design, scale = question.design, question.scale
    target = design.old + design.gap
    if not scale.low - 1e-9 <= target <= scale.high + 1e-9:
        raise InputError(
            "{gap} is {other_gap}, but from {score} that leads to {other_score}, which is off the "
            "scale.",
            gap=Option("gap"),
            other_gap=scale.unit.gap(design.gap),
            score=scale.unit.score(design.old),
            other_score=scale.unit.score(target),
        )


def _with_disagreement(question: Question, typed: Amount) -> Question:
    changed, design = parse_rate(typed, Option("disagreement")), question.design
    least, most = possible_disagreement(design.old, design.old + design.gap)
    if changed < least - 1e-9:
        raise InputError(
            "{disagreement} is {typed}, which is smaller than the gap. A gap of {size} means that "
            "at least {tick}% of the cases change.",
            disagreement=Option("disagreement"),
            typed=UserText(typed),
            size=PERCENT.size(least),
            tick=PERCENT.tick(least),
        )
    if changed > most + 1e-9:
        rates = " and ".join(PERCENT.score(rate) for rate in (design.old, design.old + design.gap))
        raise InputError(
            "{disagreement} is {typed}, but versions that pass {rates} of the cases can disagree "
            "on {score} at most.",
            disagreement=Option("disagreement"),
            typed=UserText(typed),
            rates=rates,
            score=PERCENT.score(most),
        )
    intervals = {name: ends for name, ends in question.intervals.items() if name != "measured"}
    question = replace(question, intervals=intervals).changed(measured=None)
    return question.told("disagreement", changed)


def _with_clusters(question: Question, given: PlanOptions) -> Question:
    if (typed := given.get("cluster_size")) is not None:
        size, suffix = parse_amount(typed, Option("cluster_size"), large=True)
        if suffix or not 1 <= size <= _LARGEST_CLUSTER:
            raise InputError(
                "{} is {}, but must be the number of cases in a cluster, from 1 to {:,}.",
                Option("cluster_size"),
                UserText(typed),
                _LARGEST_CLUSTER,
            )
        question = replace(question, mean_cluster_size=None).told("cluster_size", size)
    if (icc := given.get("icc")) is not None:
        if "cluster_size" not in question.known:
            raise InputError(
                "{} is how alike a cluster's cases are: also give {}.",
                Option("icc"),
                Option("cluster_size"),
            )
        question = question.told("icc", parse_rate(icc, Option("icc")))
    return question


def _with_repeats(question: Question, given: PlanOptions) -> Question:
    if "repeats" in given:
        if (repeats := parse_count(given["repeats"], Option("repeats"))) > _MOST_REPEATS:
            raise InputError(
                "{} is {:,}, but can be {:,} at most.", Option("repeats"), repeats, _MOST_REPEATS
            )
        question = question.told("repeats", repeats)
    design = question.design
    if (flaky := given.get("flaky")) is not None:
        variance = parse_rate(flaky, Option("flaky")) / 2
        if variance > (most := cautious(question).most_rerun_variance) + 1e-9:
            raise InputError(
                "{} is {}, but these versions and this grader leave room for {} at most: two "
                "versions differ at least as often as two runs of one.",
                Option("flaky"),
                UserText(flaky),
                PERCENT.score(2 * most),
            )
        return question.told("rerun_variance", variance)
    if (rerun := given.get("rerun_sd")) is not None:
        zero = not parse_amount(rerun, Option("rerun_sd"))[0]
        variance = 0.0 if zero else question.scale.gap(rerun, Option("rerun_sd")) ** 2
        if variance > design.most_rerun_variance * (1 + 1e-9):
            raise InputError(
                "{rerun_sd} is {rerun}, but is part of {sd}, which leaves room for "
                "{most_rerun_variance:.3g} at most.",
                rerun_sd=Option("rerun_sd"),
                rerun=UserText(rerun),
                sd=Option("sd"),
                most_rerun_variance=design.most_rerun_variance**0.5,
            )
        return question.told("rerun_variance", variance)
    return question
