"""The result of `plan`."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from truegap.render.blocks import Block, Command, Detail, Grid, Headline, Lines, Text
from truegap.results.base import HIDDEN, Result
from truegap.results.plan_parts import (
    Advice,
    ExtraCases,
    Mix,
    Range,
    RegressionCheck,
    Trial,
    Unknown,
    advice_blocks,
    chance_text,
    percent,
    size_text,
)
from truegap.stats.planning.planned_eval import Layout, PlannedEval
from truegap.units import PERCENT, Unit, about, counted, level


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
            ask = " --case-price and --label-price find the cheapest mix of cases and labels."
            yield Text(
                f"With every answer labelled, it takes {counted(perfect, 'case')}{self._each} "
                f"{self._goal()}.{'' if self.mix else ask}"
            )
