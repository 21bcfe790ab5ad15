"""How many cases do I need, with the grader that I have?"""

from collections.abc import Sequence
from dataclasses import asdict, replace
from math import ceil, sqrt
from typing import Any

from truegap.errors import InputError
from truegap.questions.plan import advice, unknowns
from truegap.questions.plan.charts import charts
from truegap.questions.plan.earlier import read_earlier, with_results
from truegap.questions.plan.prices import cheapest_mix
from truegap.questions.plan.question import ERROR_RATES, Question
from truegap.questions.plan.typed import blank, method_of, with_typed
from truegap.render.blocks import Note
from truegap.results.plan import Plan
from truegap.results.plan_parts import Range, Trial, Unknown
from truegap.spec.options.plan import PlanOptions
from truegap.stats.planning.planned_eval import PERFECT, PlannedEval
from truegap.stats.planning.sizes import (
    MOST_CASES,
    cases_needed,
    detectable,
    formula_cases,
    has_formula,
    margin_with,
    power_with,
)
from truegap.stats.power import rule_of_thumb
from truegap.units import PERCENT, parse_count


def plan(sources: Sequence[object], given: PlanOptions) -> Plan:
    study, given = read_earlier(sources, given)
    question = blank(given) if study is None else with_results(blank(given), study)
    if "labels" in given:
        from truegap.questions.plan.audited import with_audit

        question = with_audit(question, given["labels"], study.scores if study else None)
    question = with_typed(question, given)
    cases = _cases(question, given)
    if method_of(given) == "rule-of-thumb":
        return _by_rule_of_thumb(question, cases)
    if cases is None or question.aimed:
        return _answer(question, cases, given)
    found = _answer(_with_shown_gap(question, cases), cases, given)
    if found.detectable is None:
        # Near the top of the scale there is no room for a rise to show, but a drop still can.
        question = question.changed(direction=-question.design.direction)
        turned = _answer(_with_shown_gap(question, cases), cases, given)
        return found if turned.detectable is None else replace(turned, one_way=True)
    return found


def _with_shown_gap(question: Question, cases: int) -> Question:
    """The gap that shows, and the disagreement that goes with it, settle in a few rounds."""
    for _ in range(3 if "disagreement" in unknowns.unknown_inputs(question) else 0):
        size = detectable(unknowns.cautious(question), cases) or 0.0
        question = replace(question, shown_gap=size * question.design.direction)
    return question


def _cases(question: Question, given: PlanOptions) -> int | None:
    if "cases" not in given:
        return None
    cases, size = parse_count(given["cases"], "--cases"), question.design.cluster_size
    if cases > MOST_CASES:
        raise InputError(f"--cases is {cases:,}, but can be {MOST_CASES:,} at most.")
    if size > 1 and cases < 2 * size:
        raise InputError(
            f"--cases is {cases:,}, which is less than two clusters of {size:,.0f}, and one "
            "cluster cannot show how much clusters differ."
        )
    return cases


def _answer(question: Question, cases: int | None, given: PlanOptions) -> Plan:
    tried = {name: unknowns.trials(question, name) for name in unknowns.unknown_inputs(question)}
    tables = [_table(question, name, designs, cases) for name, designs in tried.items()]
    every = [unknowns.cautious(question), unknowns.hopeful(question)]
    every += [design for designs in tried.values() for design in designs]
    design, best = (
        pick(every, key=lambda one: _trial(question, one, cases).difficulty) for pick in (max, min)
    )
    found = replace(
        _outline(question, design, cases),
        **_trial(question, design, cases).figures(),
        at_best=_trial(question, best, cases) if any(t.matters for t in tables) else None,
        unknowns=tuple(table for table in tables if table.matters),
    )
    needed, perfect = found.cases_needed, found.cases_needed_perfect_grader
    if question.aimed and None in (needed, perfect):
        raise InputError(
            f"This would take more than {MOST_CASES:,} cases. Aim for a larger gap or margin, or "
            "mend the grader."
        )
    found = replace(found, mix=cheapest_mix(question, design, given))
    if question.biased:
        nothing = Trial(None, None, perfect).figures()
        return replace(found, **nothing, observed_gap=None, at_best=None, unknowns=())
    if needed is None or perfect is None:
        return replace(found, notes=(*found.notes, *_grader_note(question, design)))
    ends = unknowns.stretched(question, best, True), unknowns.stretched(question, design, False)
    size = question.mean_cluster_size or design.cluster_size
    return replace(
        found,
        cases_needed_range=None if ends[0] == ends[1] else Range(ends[0] or needed, ends[1]),
        clusters_needed=round(needed / size) if design.clustered else None,
        formula_cases=max(ceil(formula_cases(design) - 1e-9), 1) if has_formula(design) else None,
        extra_cases=advice.extra_cases(design, needed, perfect),
        advice=advice.advice(question, design, needed),
        regression_check=advice.regression_check(question, design, needed, cases),
        curves=tuple(charts(design, needed, cases, question.scale.unit)),
        notes=(*found.notes, *_grader_note(question, design), *_gate_note(design)),
    )


def _table(question: Question, name: str, designs: list[PlannedEval], cases: int | None) -> Unknown:
    if name == "rerun_variance":
        name = "flaky" if question.design.sd is None else "rerun_sd"
    trials = (_trial(question, one, cases, _assumed(one)[name]) for one in designs)
    return Unknown(name, tuple(trials))


def _assumed(design: PlannedEval) -> dict[str, float]:
    """The inputs that bear on a design, by their keywords."""
    found = {"old": design.old, "gap": design.gap, "confidence": round(1 - design.alpha, 12)}
    found |= {"power": design.power} if design.margin is None else {"margin": design.margin}
    if design.sd is None:
        # With no gap yet, the disagreement may be one that only the detectable gap makes room for.
        changed = max(design.true_disagreement, 0.0 if design.gap else design.disagreement)
        found |= asdict(design.grader) | {"disagreement": changed}
        found |= {"flaky": 2 * design.rerun_variance} if design.repeats > 1 else {}
        if not design.paired:
            del found["shared"], found["disagreement"]
    else:
        found["sd"] = design.sd
        found |= {"rerun_sd": sqrt(design.rerun_variance)} if design.repeats > 1 else {}
    found |= {"within": design.allowed} if design.allowed else {}
    found |= {"repeats": design.repeats} if design.repeats > 1 else {}
    found |= {"cluster_size": design.cluster_size, "icc": design.icc} if design.clustered else {}
    return {name: round(value, 12) for name, value in found.items()}


def _trial(
    question: Question, design: PlannedEval, cases: int | None, value: float | None = None
) -> Trial:
    figures: dict[str, Any] = {}
    needed = cases_needed(design) if question.aimed else None
    if cases is not None and design.margin is not None:
        figures["margin"] = margin_with(design, cases)
    elif cases is not None:
        figures["detectable"] = detectable(design, cases)
        figures["power"] = power_with(design, cases) if question.aimed else None
    perfect = cases_needed(design.graded_by(PERFECT)) if question.aimed else None
    return Trial(value, needed, perfect, **figures)


def _outline(question: Question, design: PlannedEval, cases: int | None) -> Plan:
    """A plan with its assumptions, and no answer yet."""
    counted = design.paired and design.sd is None
    return Plan(
        cases_needed=None,
        cases_needed_perfect_grader=None,
        observed_gap=design.observed_gap if "gap" in question.known or design.gap else None,
        observed_disagreement=design.observed_disagreement if counted else None,
        j=design.grader.j,
        cases=cases,
        design=design.layout,
        method="conservative" if design.conservative else "default",
        biased=question.biased,
        assumed=_assumed(design),
        placed=question.placed,
        corrected_command=question.correction if question.biased else None,
        basis=design,
        unit=question.scale.unit,
        evidence=question.evidence,
        notes=question.notes,
        inputs=question.inputs,
    )


def _by_rule_of_thumb(question: Question, cases: int | None) -> Plan:
    if unknown := unknowns.unknown_inputs(question):
        name = unknown[0].replace("_", "-")
        raise InputError(f"--{name} is missing, and the rule of thumb cannot do without it.")
    design = question.design
    if not design.pass_fail or design.clustered:
        raise InputError(
            "--method rule-of-thumb is for plain pass/fail cases, and these results have ratings, "
            "repeats or clusters. Leave it out."
        )

    def size(design: PlannedEval, gap: float) -> float:
        rate, shown = design.observed_scores[0], design.grader.j * gap
        return rule_of_thumb(rate, shown, design.alpha, design.power)

    if design.old in (0, 1):
        raise InputError("--old is at the end of the scale, where the rule of thumb gives 0 cases.")
    found = replace(_outline(question, design, cases), method="rule-of-thumb")
    if question.biased:
        return found
    if cases is not None:
        found = replace(found, detectable=sqrt(size(design, 1) / cases))
    if not question.aimed:
        return found
    needed, perfect = (
        ceil(size(one, design.gap) - 1e-9) for one in (design, replace(design, grader=PERFECT))
    )
    message = "The rule of thumb assumes separate sets of cases, and one rate for both versions."
    if 0 <= design.old + design.gap <= 1:
        found = replace(found, power=cases and power_with(design, cases))
        if proper := cases_needed(design):
            message += f" With each version's own rate, separate sets take {proper:,}."
    return replace(
        found,
        cases_needed=needed,
        cases_needed_perfect_grader=perfect,
        notes=(
            *found.notes,
            Note("rule_of_thumb", f"{message} The same cases usually take fewer."),
        ),
    )


def _grader_note(question: Question, design: PlannedEval) -> list[Note]:
    if design.sd is not None or question.known & set(ERROR_RATES):
        return []
    remedy = "Give its error rates with --false-fail and --false-pass."
    if question.reported_old is not None:
        message = (
            "These figures are as the grader reports them, with its noise in them. If it errs, it "
            f"shows only part of a true gap. {remedy}"
        )
    elif question.aimed and all((erring := advice.erring_graders(design)).values()):
        (some, fewer), (many, more) = erring.items()
        bound = "up to " if design.paired else ""
        message = (
            f"This is for a grader that never errs. One that is wrong on {some:.0%} of right and "
            f"of wrong answers takes {bound}{fewer:,} cases; on {many:.0%}, "
            f"{more:,}. {remedy}"
        )
    else:
        message = f"This is for a grader that never errs. {remedy}"
    return [Note("grader_unknown", message)]


def _gate_note(design: PlannedEval) -> list[Note]:
    if not (design.allowed and design.grader.errs):
        return []
    loose = design.allowed / design.grader.j
    message = (
        f"This grader shows a true loss of {PERCENT.size(design.allowed)} as "
        f"{PERCENT.size(design.null)}, so the plan is for --gate "
        f"within:{PERCENT.tick(round(-design.null, 5))}%. Left at {PERCENT.tick(design.allowed)}%, "
        f"the gate would take {cases_needed(replace(design, allowed=loose)):,} cases, and rule out "
        f"only a true loss of {PERCENT.size(loose)}."
    )
    return [Note("gate_shrinks", message)]
