"""From intervals to better, worse or not proven, with no help from unscored answers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from truegap.core.cases import Pairs
from truegap.core.messages import InputError, Message, Note, Option, UserText
from truegap.core.spec import Scale
from truegap.estimate.study import Study
from truegap.render.phrases import Verdict, gap_text, verdict_of
from truegap.stats.estimate import Estimate, Fit
from truegap.stats.multiple import holm


@dataclass(frozen=True, eq=False)
class Judgement:
    """A gap and its verdict. `pairs` are the cases behind it."""

    pairs: Pairs
    fit: Fit
    gap: Estimate
    verdict: Verdict
    # The gap with unscored answers counted as failures, where there are any.
    failing: Estimate | None = None
    notes: tuple[Note, ...] = ()
    # The gap on `pairs` alone, where `gap` was widened to cover both readings.
    unwidened: Estimate | None = None


def judge(study: Study, everything: Pairs) -> Judgement:
    """The gap on the cases scored in both. Its verdict must survive counting the rest as failed."""
    refuse_unscored(study, everything)
    [found] = judge_family([(study, everything)], study.method.alpha)
    return found


def judge_family(family: Sequence[tuple[Study, Pairs]], alpha: float) -> list[Judgement]:
    """Gaps with one chance of a false verdict between them all, by Holm's test."""
    counted = [study.unscored.counted(everything) for study, everything in family]
    fits = [study.gap(pairs) for (study, _), pairs in zip(family, counted, strict=True)]
    others = [_as_failures(*one) for one in family]
    both = [fit.covering(other) if other else fit for fit, other in zip(fits, others, strict=True)]
    gaps = holm(fits, alpha)
    safe = holm(both, alpha) if any(others) else gaps
    judged = []
    for place, (study, _) in enumerate(family):
        scale, gap = study.scores.scale, gaps[place]
        found = Judgement(counted[place], both[place], gap, verdict_of(gap, scale))
        if gap.side() != safe[place].side():
            found = replace(found, gap=safe[place], verdict="not_proven", unwidened=gap)
        elif len(family) == 1:
            found = replace(found, fit=fits[place])
        if other := others[place]:
            failing = other.at(alpha / len(family))
            found = replace(found, failing=failing, notes=(_note(found, failing, scale),))
        judged.append(found)
    return judged


def _as_failures(study: Study, everything: Pairs) -> Fit | None:
    pairs = study.unscored.as_failures(everything)
    return None if pairs is None else study.gap(pairs)


def _note(found: Judgement, failing: Estimate, scale: Scale) -> Note:
    message = (
        f"With unscored answers counted as failures, the gap is {gap_text(failing, scale.unit)}: "
        f"{verdict_of(failing, scale).replace('_', ' ')}."
    )
    if found.unwidened is None:
        return Note("unscored_as_failures", message)
    return Note(
        "verdict_withheld",
        Message(
            "{message} The scored cases alone would read {verdict_of}, so the interval is widened "
            "to cover both readings. Rerun the unscored answers, or choose a reading with "
            "{missing} or {missing_option}.",
            message=message,
            verdict_of=verdict_of(found.unwidened, scale),
            missing=Option("missing", "drop"),
            missing_option=Option("missing", "fail"),
        ),
    )


def refuse_unscored(study: Study, everything: Pairs, named: bool = False) -> None:
    """`named` says that the metric is one of several."""
    score = f"a score for {study.scores.metric.name}" if named else "a score"
    for side in (everything.old, everything.new):
        if not side.frame["score"].count():
            raise InputError(
                "Nothing to compare: no answer of {} has {}. Look for errors in that run.",
                UserText(side.version),
                score,
            )
    if not study.unscored.counted(everything).size:
        raise InputError(f"Nothing to compare: no case has {score} in both versions.")
