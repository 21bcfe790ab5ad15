"""How many cases do I need, with the grader that I have?"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from math import ceil, sqrt
from typing import Any

from truegap.core.messages import InputError, Message, Note, Option
from truegap.core.units import PERCENT, Unit, about, counted, level, parse_count
from truegap.plan import PlanOptions, advice
from truegap.plan import question as unknowns
from truegap.plan.advice import (
    Advice,
    ExtraCases,
    Mix,
    Range,
    RegressionCheck,
    Trial,
    Unknown,
    advice_blocks,
    chance_text,
    charts,
    percent,
    size_text,
)
from truegap.plan.evidence import read_earlier, with_results
from truegap.plan.prices import cheapest_mix
from truegap.plan.question import ERROR_RATES, Question
from truegap.plan.resolve import blank, method_of, with_typed
from truegap.render.blocks import Block, Command, Detail, Grid, Headline, Lines, Text
from truegap.render.result import HIDDEN, Result
from truegap.stats.planned_eval import PERFECT, Layout, PlannedEval
from truegap.stats.power import rule_of_thumb
from truegap.stats.sample_size import (
    MOST_CASES,
    cases_needed,
    detectable,
    formula_cases,
    has_formula,
    margin_with,
    power_with,
)

# MERGED: The result of `plan`.


@dataclass(frozen=True, kw_only=True, repr=False)
class Plan(Result):
    """Cases are for each version. `detectable`, `power` and `margin` are what `cases` achieve.

    Where inputs are `unknowns`, every figure is for the cautious end of their ranges, which
    `assumed` spells out, and `at_best` has the other end. `cases_needed_range` spans both, and the
    uncertainty of whatever was measured. A `biased` grader has no `cases_needed`, but a
    `corrected_command`.
    """

    cases_needed: int | None
    cases_needed_perfect_grader: int | None
    cases_needed_range: Range | None = None
    clusters_needed: int | None = None
    observed_gap: float | None
    observed_disagreement: float | None
    j: float
    cases: int | None
    detectable: float | None = None
    power: float | None = None
    margin: float | None = None
    design: Layout
    method: str = "default"
    formula_cases: int | None = None
    biased: bool | None = None
    corrected_command: str | None = None
    assumed: Mapping[str, float]
    unknowns: tuple[Unknown, ...] = ()
    at_best: Trial | None = None
    extra_cases: ExtraCases | None = None
    advice: tuple[Advice, ...] = ()
    regression_check: RegressionCheck | None = None
    mix: Mix | None = None
    basis: PlannedEval = field(metadata=HIDDEN)
    unit: Unit = field(metadata=HIDDEN)
    # Whether the old version's score is known, and not only the gap.
    placed: bool = field(metadata=HIDDEN)
    # Whether `cases` can show a gap only in the direction of `basis`.
    one_way: bool = field(default=False, metadata=HIDDEN)
    evidence: tuple[str, ...] = field(default=(), metadata=HIDDEN)
    curves: tuple[Lines, ...] = field(default=(), metadata=HIDDEN)

    def body(self) -> Iterator[Block]:
        if self.corrected_command:
            yield from self._bias(self.corrected_command)
            return
        if self.cases_needed is not None:
            yield self._needed(self.cases_needed)
        if self.cases is not None:
            yield self._reach(self.cases)
        if sentences := [*self.evidence, *self._meaning()]:
            yield Text(" ".join(sentences))
        if self.basis.grader.errs and self.cases_needed is not None:
            yield self._graders()
        yield from self.mix.blocks() if self.mix else ()
        for unknown in self.unknowns:
            yield from unknown.blocks(self.unit, self.cases)
        yield Detail(self.curves)
        if self.extra_cases and self.cases_needed_perfect_grader:
            yield from self.extra_cases.blocks(self.cases_needed_perfect_grader, self.basis.paired)
        yield from advice_blocks(self.advice, self.regression_check, self.unit)

    def frame_rows(self) -> Iterable[object]:
        """The plan itself, and then its answers for each value of an input that was not given."""
        own = Trial(
            None,
            self.cases_needed,
            self.cases_needed_perfect_grader,
            self.detectable,
            self.power,
            self.margin,
        )
        yield {"input": None, **vars(own)}
        for unknown in self.unknowns:
            yield from ({"input": unknown.input, **vars(trial)} for trial in unknown.trials)

    def small_print(self) -> Iterable[str]:
        basis = self.basis
        layout = {"paired": "same cases", "unpaired": "separate sets", "single": "one version"}
        terms = [layout[self.design], f"{level(1 - basis.alpha)} confidence"]
        if basis.margin is None:
            terms.append(f"{level(basis.power)} power")
        if basis.cautious:
            terms.append("the conservative interval")
        yield f"Planned for: {', '.join(terms)}."
        if basis.grader.errs and self.design != "single" and not self.biased:
            yield "The grader is taken to err as often on one version as on the other."
        if self.formula_cases not in (None, self.cases_needed):
            yield (
                f"The textbook formula gives {self.formula_cases:,}, but is off here; this plan "
                "follows the interval that will be used."
            )

    @property
    def _each(self) -> str:
        return " for each version" if self.design == "unpaired" else ""

    def _goal(self) -> str:
        basis, unit = self.basis, self.unit

        def score(value: float) -> str:
            return percent(value) if unit.percent else unit.score(value)

        if basis.margin is not None:
            what = "a score" if self.design == "single" else "the gap"
            near = f" near {score(basis.old)}" if self.design == "single" and self.placed else ""
            return f"to know {what}{near} to within {unit.size(basis.margin)} either way"
        if basis.allowed:
            return f"to rule out a loss of {unit.size(basis.allowed)}"
        change = "rise" if basis.gap > 0 else "drop"
        if self.placed and basis.bounds[0] <= basis.old + basis.gap <= basis.bounds[1]:
            return f"to show a {change} from {score(basis.old)} to {score(basis.old + basis.gap)}"
        return f"to show a {change} of {unit.size(basis.gap)}"

    def _needed(self, needed: int) -> Headline:
        fewest = self.at_best.cases_needed if self.at_best else None
        decision = counted(needed, "case").upper()
        if fewest and fewest != needed:
            decision = f"{fewest:,} TO {decision}"
        reason = f"{self._each.strip()} {self._goal()}".strip()
        if self.basis.grader.errs:
            perfect = self._span("cases_needed_perfect_grader")
            reason += f" with this grader; {perfect} with a perfect one"
        elif self.basis.sd is None:
            reason += ", as the grader reports it" if self.evidence else " with a perfect grader"
        return Headline(decision, reason)

    def _span(self, name: str) -> str:
        trials = [self, *(trial for unknown in self.unknowns for trial in unknown.trials)]
        found = [getattr(one, name) for one in (*trials, self.at_best or self)]
        low, high = min(filter(None, found)), max(filter(None, found))
        return f"{low:,}" if low == high else f"{low:,} to {high:,}"

    def _reach(self, cases: int) -> Headline:
        best, unit, basis = self.at_best, self.unit, self.basis
        these = f"{counted(cases, 'case')}{self._each}"
        s = "s" if cases == 1 else ""
        if self.margin is not None:
            reason = f"{these} give{s} a margin of {size_text(self.margin, unit)} either way"
            hope = best and best.margin
        else:
            move = "rise" if basis.direction > 0 else "drop"
            kind = move if self.one_way or (self.detectable is None and basis.gap) else "gap"
            verb, what = (
                ("rule", "out a true loss") if basis.allowed else ("show", f"a true {kind}")
            )
            size = size_text(self.detectable, unit)
            reason = f"{these} reliably {verb}{s} {what} of {size} or more"
            if self.detectable is None:
                reason = f"{these} cannot reliably {verb} {what} of any size"
            hope = best and best.detectable
        if hope and size_text(hope, unit) != size_text(self.margin or self.detectable, unit):
            reason += f" ({size_text(hope, unit)} at best)"
        if self.one_way:
            other = "rise" if basis.direction < 0 else "drop"
            reason += f". So near the end of the scale, they cannot reliably show any {other}"
        if self.power is not None:
            chances = dict.fromkeys(
                map(chance_text, (self.power, (best and best.power) or self.power))
            )
            what = "The gate would pass" if basis.allowed else "The target would show"
            reason += f". {what} in {' to '.join(chances)} of runs"
        if self.cases_needed is None:
            size = "TOO FEW" if self.detectable is None else size_text(self.detectable, unit)
            return Headline(size.upper(), f"{reason}.")
        span = self.cases_needed_range or Range(self.cases_needed, self.cases_needed)
        if cases < span.low:
            return Headline("TOO FEW", f"{reason}.", "bad")
        if span.high is not None and cases >= span.high:
            return Headline("ENOUGH", f"{reason}.", "good")
        return Headline("IT DEPENDS", f"{reason}.", "unsure")

    def _meaning(self) -> Iterator[str]:
        basis, needed, span = self.basis, self.cases_needed, self.cases_needed_range
        if needed is None:
            return
        size = counted(needed, "case")
        size += f" in {self.clusters_needed:,} clusters" if self.clusters_needed else ""
        if basis.repeats > 1:
            size += f", each answered {basis.repeats:,} times"
        if basis.margin is not None:
            outcome = "the interval is that narrow in a typical run"
            if basis.grader.errs:
                outcome += ", once corrected for the grader's error rates"
        else:
            outcome = "the gate passes" if basis.allowed else "compare finds this gap"
            outcome += f" in {level(basis.power)} of runs"
            truth = self.unit.gap(basis.gap) if basis.gap else "just as good"
            if basis.allowed:
                outcome += f" in which the new version is truly {truth}"
        if self.method != "rule-of-thumb":
            yield f"With {size}, {outcome}" + (
                ", even at the cautious end of what was not given." if self.ranged else "."
            )
        least = self.at_best.cases_needed if self.at_best else needed
        if span and (span.low, span.high) != (least, needed):
            top = f"to {about(span.high)} cases" if span.high else "cases up, with no limit"
            yield (
                "What was measured is itself uncertain: the need could be anything from "
                f"{about(span.low)} {top}."
            )

    @property
    def ranged(self) -> bool:
        """Whether an input that was not given changes the cases needed."""
        return self.at_best is not None and self.at_best.cases_needed != self.cases_needed

    def _graders(self) -> Grid:
        basis = self.basis
        perfect, own = (basis.old, basis.old + basis.gap), basis.observed_scores
        columns = {"grader": ["perfect", "yours"]}
        if self.design == "single" or (self.placed and not basis.paired):
            shown = 1 if self.design == "single" else 2
            columns["reports"] = [
                " and ".join(map(PERCENT.score, rates[:shown])) for rates in (perfect, own)
            ]
        if basis.gap:
            columns["reported gap"] = [PERCENT.gap(basis.gap), PERCENT.gap(basis.observed_gap)]
        if basis.paired:
            changed = basis.true_disagreement, basis.observed_disagreement
            columns["disagreement"] = list(map(PERCENT.score, changed))
        columns["cases needed"] = [
            f"{self.cases_needed_perfect_grader:,}",
            f"{self.cases_needed:,}",
        ]
        return Grid(
            tuple(columns), tuple(zip(*columns.values(), strict=True)), "lrrrr"[: len(columns)]
        )

    def _bias(self, command: str) -> Iterator[Block]:
        reason = (
            "No number of cases fixes this: the audit shows that the grader favours one version, "
            "and more cases only make its wrong gap look surer."
        )
        yield Headline("BIASED GRADER", reason, "bad")
        yield Text(" ".join(self.evidence))
        yield Text("Decide on the comparison that people's labels correct:")
        yield Command(command)
        if self.mix:
            yield from self.mix.blocks()
        if perfect := self.cases_needed_perfect_grader:
            ask = Message(
                " {} and {} find the cheapest mix of cases and labels.",
                Option("case_price"),
                Option("label_price"),
            )
            yield Text(
                f"With every answer labelled, it takes {counted(perfect, 'case')}{self._each} "
                f"{self._goal()}.{'' if self.mix else ask}"
            )


# MERGED: How many cases do I need, with the grader that I have?


def plan(sources: Sequence[object], given: PlanOptions) -> Plan:
    study, given = read_earlier(sources, given)
    question = blank(given) if study is None else with_results(blank(given), study)
    if "labels" in given:
        from truegap.plan.evidence import with_audit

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
    cases, size = parse_count(given["cases"], Option("cases")), question.design.cluster_size
    if cases > MOST_CASES:
        raise InputError("{} is {:,}, but can be {:,} at most.", Option("cases"), cases, MOST_CASES)
    if size > 1 and cases < 2 * size:
        raise InputError(
            "{} is {:,}, which is less than two clusters of {:,.0f}, and one cluster cannot show "
            "how much clusters differ.",
            Option("cases"),
            cases,
            size,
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
            "{} is for plain pass/fail cases, and these results have ratings, repeats or "
            "clusters. Leave it out.",
            Option("method", "rule-of-thumb"),
        )

    def size(design: PlannedEval, gap: float) -> float:
        rate, shown = design.observed_scores[0], design.grader.j * gap
        return rule_of_thumb(rate, shown, design.alpha, design.power)

    if design.old in (0, 1):
        raise InputError(
            "{} is at the end of the scale, where the rule of thumb gives 0 cases.", Option("old")
        )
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
    remedy = Message(
        "Give its error rates with {} and {}.", Option("false_fail"), Option("false_pass")
    )
    if question.reported_old is not None:
        message = Message(
            "These figures are as the grader reports them, with its noise in them. If it errs, it "
            "shows only part of a true gap. {}",
            remedy,
        )
    elif question.aimed and all((erring := advice.erring_graders(design)).values()):
        (some, fewer), (many, more) = erring.items()
        bound = "up to " if design.paired else ""
        message = Message(
            "This is for a grader that never errs. One that is wrong on {some:.0%} of right and "
            "of wrong answers takes {bound}{fewer:,} cases; on {many:.0%}, {more:,}. {remedy}",
            some=some,
            bound=bound,
            fewer=fewer,
            many=many,
            more=more,
            remedy=remedy,
        )
    else:
        message = Message("This is for a grader that never errs. {}", remedy)
    return [Note("grader_unknown", message)]


def _gate_note(design: PlannedEval) -> list[Note]:
    if not (design.allowed and design.grader.errs):
        return []
    loose = design.allowed / design.grader.j
    message = Message(
        "This grader shows a true loss of {size} as {other_size}, so the plan is for {gate}. Left "
        "at {tick}%, the gate would take {cases_needed:,} cases, and rule out only a true loss of "
        "{third_size}.",
        size=PERCENT.size(design.allowed),
        other_size=PERCENT.size(design.null),
        gate=Option("gate", f"within:{PERCENT.tick(round(-design.null, 5))}%"),
        tick=PERCENT.tick(design.allowed),
        cases_needed=cases_needed(replace(design, allowed=loose)),
        third_size=PERCENT.size(loose),
    )
    return [Note("gate_shrinks", message)]
