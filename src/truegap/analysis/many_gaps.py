"""Many gaps judged together, as `rank` and `history` need."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from truegap.analysis.options import StudyOptions
from truegap.analysis.study import Study
from truegap.analysis.verdict import Judgement
from truegap.errors import InputError, listing
from truegap.render.blocks import Note
from truegap.results.words import verdict_of
from truegap.scores.pairs import Pairs
from truegap.scores.table import Scores
from truegap.stats.estimate import Fit
from truegap.stats.multiple import holm

if TYPE_CHECKING:
    from truegap.results.correction import Correction


def refuse_unsuited(scores: Scores, given: StudyOptions, command: str) -> None:
    if scores.aggregated:
        raise InputError(
            f"{command} needs each case's score, so it cannot use a frame that stays in its "
            "engine. Collect the frame first."
        )
    if given.get("by") is not None and given.get("weights") is None:
        raise InputError(
            f"{command} shows no slices, and takes --by only to go with --weights. To look at one "
            "slice, use --where COLUMN=VALUE."
        )


def scored_versions(study: Study) -> tuple[list[str], list[Note]]:
    """The versions that have any score, and a note on the rest."""
    empty = [name for name, side in study.cases.items() if not side.frame["score"].count()]
    message = f"Left out {listing(empty)}: no answer has a score. Look for errors in the run."
    notes = [Note("nothing_scored", message)] * bool(empty)
    return [name for name in study.cases if name not in empty], notes


def correction_of(study: Study, names: Sequence[str]) -> "Correction | None":
    """What the grader alone says of these versions, where the study corrects for it."""
    if not study.corrected:
        return None
    from truegap.analysis.corrected import score_correction

    return score_correction(study, [study.cases[name] for name in names])


def line_up(study: Study, old: str, new: str) -> Pairs | None:
    """Two versions' cases; None if they have too little in common to be compared."""
    if study.options.unpaired:
        return study.pair(old, new)
    first, second = (study.cases[name].frame["case"] for name in (old, new))
    # Sets that share one case almost always share one of a few, which is quicker to find.
    apart = not (first.equals(second) or first.is_in(second.head(8).implode()).any())
    if study.scores.keyed == "id" and apart and not first.is_in(second.implode()).any():
        return None
    everything = study.pair(old, new)
    shared = study.counted_pairs(everything).old.frame
    if shared.is_empty() or (study.cluster and (shared["cluster"] == shared["cluster"][0]).all()):
        return None
    return everything


def judge_together(study: Study, family: Sequence[Pairs], alpha: float) -> list[Judgement]:
    """Gaps with one chance of a false verdict between them all, by Holm's test.

    As for a single gap, a verdict must survive counting the unscored answers as failures.
    """
    counted = [study.counted_pairs(everything) for everything in family]
    fits = [study.gap(pairs) for pairs in counted]
    both = [_both_readings(study, *one) for one in zip(family, fits, strict=True)]
    gaps = holm(fits, alpha)
    strict = gaps if both == fits else holm(both, alpha)
    judged = []
    for pairs, fit, gap, safe in zip(counted, both, gaps, strict, strict=True):
        withheld = gap.side() != safe.side()
        shown = safe if withheld else gap
        notes = (_WITHHELD,) * withheld
        verdict = verdict_of(shown, study.scores.scale.direction)
        judged.append(Judgement(pairs, fit, shown, verdict, notes=notes))
    return judged


def _both_readings(study: Study, everything: Pairs, fit: Fit) -> Fit:
    if study.options.missing or not (everything.old.unscored or everything.new.unscored):
        return fit
    return fit.covering(study.gap(everything.failing(study.scores.failure)))


def notes_of(judged: Sequence[Judgement]) -> Iterator[Note]:
    return (note for one in judged for note in one.notes)


_WITHHELD = Note(
    "verdict_withheld",
    "A verdict was withheld, because it would not hold with unscored answers counted as failures. "
    "Rerun those answers, or choose a reading with --missing drop or --missing fail.",
)
