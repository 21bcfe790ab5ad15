"""Many gaps judged together, as `rank` and `history` need."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from truegap.core.cases import Pairs
from truegap.core.messages import Message, Note, Option
from truegap.estimate.study import Study
from truegap.estimate.verdict import Judgement, judge_family

if TYPE_CHECKING:
    from truegap.sections.correction import Correction


def correction_of(study: Study, names: Sequence[str]) -> "Correction | None":
    """What the grader alone says of these versions, where the study corrects for it."""
    if not study.corrected:
        return None
    from truegap.sections.correction import score_correction

    return score_correction(study, [study.cases[name] for name in names])


def line_up(study: Study, old: str, new: str) -> Pairs | None:
    """Two versions' cases; None if they have too little in common to be compared."""
    if study.design.unpaired:
        return study.pair(old, new)
    first, second = (study.cases[name].frame["case"] for name in (old, new))
    # The first test nearly always settles it, and is many times quicker.
    overlap = (first == second[0]).any() or first.is_in(second.implode()).any()
    if study.scores.keyed == "id" and not overlap:
        return None
    everything = study.pair(old, new)
    shared = study.counted_pairs(everything).old.frame
    if shared.is_empty() or (
        study.design.cluster and (shared["cluster"] == shared["cluster"][0]).all()
    ):
        return None
    return everything


def judge_together(study: Study, family: Sequence[Pairs], alpha: float) -> list[Judgement]:
    """Gaps with one chance of a false verdict between them all, by Holm's test.

    As for a single gap, a verdict must survive counting the unscored answers as failures.
    """
    judged = judge_family([(study, everything) for everything in family], alpha)
    return [replace(one, notes=(_WITHHELD,) if one.unwidened else ()) for one in judged]


def notes_of(judged: Sequence[Judgement]) -> Iterator[Note]:
    return (note for one in judged for note in one.notes)


_WITHHELD = Note(
    "verdict_withheld",
    Message(
        "A verdict was withheld, because it would not hold with unscored answers counted as "
        "failures. Rerun those answers, or choose a reading with {} or {}.",
        Option("missing", "drop"),
        Option("missing", "fail"),
    ),
)
