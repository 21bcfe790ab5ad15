"""Where a plan's cases go, and what would save the most."""

from collections.abc import Iterator
from dataclasses import replace

from truegap.questions.plan.question import Question
from truegap.results.plan_parts import Advice, ExtraCases, RegressionCheck
from truegap.stats.planning.grader import Grader
from truegap.stats.planning.planned_eval import PERFECT, PlannedEval
from truegap.stats.planning.sizes import cases_needed, detectable
from truegap.units import PERCENT

_USUAL_DISAGREEMENT, _USUAL_CASES, _MORE_REPEATS = 0.1, 200, 3
_WORTH_SAYING = 0.95


def extra_cases(design: PlannedEval, needed: int, perfect: int) -> ExtraCases | None:
    """The grader's cost, split between shrinking the gap and adding noise."""
    if needed <= perfect:
        return None
    shrunk = perfect / design.grader.j**2
    if design.paired:
        # Mistakes that both versions share shrink the gap, and fake no disagreement.
        shrunk = cases_needed(design.graded_by(replace(design.grader, shared=1.0))) or needed
    shrunk = min(max(round(shrunk), perfect), needed)
    return ExtraCases(shrunken_gap=shrunk - perfect, fake_disagreements=needed - shrunk)


def advice(question: Question, design: PlannedEval, needed: int) -> tuple[Advice, ...]:
    """Changes that would each cut the cases, the most helpful first."""
    found = [
        Advice(code, change, cases)
        for code, change, other in _changes(question, design)
        if (cases := cases_needed(other)) and cases < _WORTH_SAYING * needed
    ]
    return tuple(sorted(found, key=lambda one: one.cases_needed))


def _changes(question: Question, design: PlannedEval) -> Iterator[tuple[str, str, PlannedEval]]:
    grader = design.grader
    if design.layout == "unpaired":
        yield _pairing(question, design)
    if grader.errs:
        better = Grader(grader.false_fail / 2, grader.false_pass / 2, grader.shared)
        yield "better_grader", "A grader that errs half as often", design.graded_by(better)
    if design.clustered:
        apart = replace(design, cluster_size=1.0)
        yield "more_clusters", "Take each case from a cluster of its own", apart
    repeats = design.repeats * _MORE_REPEATS
    change, other = f"Answer each case {repeats:,} times", replace(design, repeats=repeats)
    if "rerun_variance" not in question.known:
        if design.repeats > 1:
            return
        change += ", if half the noise is luck of the run"
        other = replace(other, rerun_variance=design.most_rerun_variance / 2)
    yield "repeats", change, other


def _pairing(question: Question, design: PlannedEval) -> tuple[str, str, PlannedEval]:
    change, paired = "Give both versions the same cases", replace(design, layout="paired")
    if design.sd is not None:
        # The differences then have the spread that one version's scores have.
        return "pairing", f"{change}, if their scores correlate at 0.5", paired
    if not {"disagreement", "measured"} & question.known:
        paired = replace(paired, disagreement=_USUAL_DISAGREEMENT)
        change += f", if they disagree on {PERCENT.tick(round(paired.true_disagreement, 3))}%"
    return "pairing", change, paired


def regression_check(
    question: Question, design: PlannedEval, needed: int | None, cases: int | None
) -> RegressionCheck | None:
    """What a smaller eval would still catch, where the plan asks for more than the user has."""
    cases = cases or _USUAL_CASES
    if design.margin is not None or (needed or 0) <= cases or cases < 2 * design.cluster_size:
        return None
    loss = replace(design, gap=0.0, allowed=0.0, direction=-question.scale.direction)
    drop = detectable(loss, cases)
    return None if drop is None else RegressionCheck(cases, drop)


def erring_graders(design: PlannedEval) -> dict[float, int | None]:
    """For a plan that was told nothing of the grader: the cases if it errs so often both ways."""
    graders = {rate: Grader(rate, rate, design.grader.shared) for rate in (0.05, 0.1)}
    perfect = design.graded_by(PERFECT)
    return {rate: cases_needed(perfect.graded_by(grader)) for rate, grader in graders.items()}
