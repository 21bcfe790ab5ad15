"""What the eval is for: showing a gap, passing a gate, or an interval of a given margin."""

from dataclasses import replace
from math import copysign, hypot, isfinite

from truegap.errors import InputError, quoted
from truegap.questions.parts.detectable import DEFAULT_GAP
from truegap.questions.plan.question import ERROR_RATES, Question
from truegap.questions.plan.ratings import parse_score
from truegap.results.words import gap_text
from truegap.spec.options.plan import PlanOptions
from truegap.spec.rules import Rule
from truegap.spec.scale import Scale
from truegap.units import PERCENT, Amount, parse_amount


def with_goal(question: Question, given: PlanOptions) -> Question:
    """Take `--old`, `--new`, `--gap`, `--gate` and `--margin`."""
    scale, gate, margin = question.scale, given.get("gate"), given.get("margin")
    rule = None if gate is None else Rule.parse(gate, scale)
    if rule and rule.is_floor:
        raise InputError(
            f"--gate is {quoted(gate)}, a floor, which plan does not size. Give the score that you "
            "expect as --old, and its distance from the floor as --margin."
        )
    kind = rule.kind if rule else None
    question = _with_scores(question, given, kind)
    gap = question.design.gap
    if margin is not None:
        return _with_margin(question, scale.gap(margin, "--margin"))
    if rule and kind == "within":
        if gap * scale.direction <= -rule.allowed + 1e-12:
            raise InputError(
                f"--gate allows a loss of {scale.unit.size(rule.allowed)}, but the new version is "
                f"{scale.unit.size(gap)} worse, so no number of cases should pass it."
            )
        return question.changed(allowed=rule.allowed, direction=scale.direction)
    wanted = scale.direction * (-1 if kind == "not-worse" else 1)
    if kind and gap * wanted < 0:
        aim = "show a gain" if kind == "better" else "catch a loss"
        raise InputError(f"--gate {kind} is sized to {aim}, but the target lies the other way.")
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
            f"--margin is {PERCENT.size(margin)}, but the grader's error rates are so uncertain "
            f"that they alone leave {PERCENT.size(least)} either way, with any number of cases. "
            "Label more answers."
        )
    return question.changed(margin=margin, least_margin=least)


def _with_scores(question: Question, given: PlanOptions, gate: str | None) -> Question:
    scale = question.scale
    old, new, gap = given.get("old"), given.get("new"), given.get("gap")
    if old is not None:
        question = replace(question, reported_old=None)
        question = question.told("old", parse_score(old, scale, "--old"))
    if new is not None:
        if "old" not in question.known:
            raise InputError("--old is missing: give today's score, or the difference as --gap.")
        size = round(parse_score(new, scale, "--new") - question.design.old, 12)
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
            "The target comes from the earlier run's gap of "
            f"{gap_text(question.earlier_gap, scale.unit)}, which is partly luck. To size for the "
            "smallest gap that matters to you, give --gap.",
        )
    size = DEFAULT_GAP * scale.span
    if not scale.low <= question.design.old + wanted * size <= scale.high:
        wanted = -wanted
    question = replace(question, reported_gap=None).changed(gap=wanted * size)
    return question.noting(
        "gap_assumed", f"No target was given, so this is for {scale.unit.size(size)}: see --gap."
    )


def _signed(gap: Amount, scale: Scale) -> float:
    """With no sign it is a gain, which is a fall where lower is better."""
    number = parse_amount(gap, "--gap")[0]
    size = scale.gap(str(gap).strip().lstrip("-−"), "--gap") if number else 0.0
    signed = str(gap).strip().startswith(("+", "-", "−"))
    return copysign(size, number if signed else scale.direction) + 0.0


def _no_gap(given: PlanOptions) -> str:
    name, value = ("--gap", given.get("gap")) if "gap" in given else ("--new", given.get("new"))
    if value is None:
        return (
            "--new is missing: give the score that you hope to show, as in --old 82% --new 85%. "
            "Or ask about a number of --cases, a --margin or a --gate."
        )
    return (
        f"{name} is {quoted(value)}, which leaves no gap to show. To show that nothing got worse, "
        "size for a gate such as --gate within:2%."
    )
