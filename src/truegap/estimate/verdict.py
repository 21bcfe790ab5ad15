"""From an interval to better, worse or not proven, with no help from unscored answers."""

from dataclasses import dataclass

from truegap.errors import InputError, quoted
from truegap.estimate.study import Study
from truegap.render.blocks import Note
from truegap.results.words import Verdict, gap_text, verdict_of
from truegap.scores.pairs import Pairs
from truegap.stats.estimate import Estimate, Fit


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
    alpha, scale = study.method.alpha, study.scores.scale
    _refuse_unscored(study, everything)
    pairs = study.counted_pairs(everything)
    fit = study.gap(pairs)
    gap = fit.at(alpha)
    if study.method.missing or not (everything.old.unscored or everything.new.unscored):
        return Judgement(pairs, fit, gap, verdict_of(gap, scale))
    other = study.gap(everything.failing(study.scores.failure))
    failing = other.at(alpha)
    message = (
        f"With unscored answers counted as failures, the gap is {gap_text(failing, scale.unit)}: "
        f"{verdict_of(failing, scale).replace('_', ' ')}."
    )
    code, unwidened = "unscored_as_failures", None
    if gap.side() not in (0, failing.side()):
        code, unwidened = "verdict_withheld", gap
        message += (
            f" The scored cases alone would read {verdict_of(gap, scale)}, so the "
            "interval is widened to cover both readings. Rerun the unscored answers, or choose a "
            "reading with --missing drop or --missing fail."
        )
        fit = fit.covering(other)
        gap = fit.at(alpha)
    notes = (Note(code, message),)
    return Judgement(pairs, fit, gap, verdict_of(gap, scale), failing, notes, unwidened)


def _refuse_unscored(study: Study, everything: Pairs) -> None:
    for side in (everything.old, everything.new):
        if not side.frame["score"].count():
            raise InputError(
                f"Nothing to compare: no answer of {quoted(side.version)} has a score. "
                "Look for errors in that run."
            )
    if not study.counted_pairs(everything).size:
        raise InputError("Nothing to compare: no case has a score in both versions.")
