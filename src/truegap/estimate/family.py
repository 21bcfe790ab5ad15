"""Gaps between many pairs of versions of one study, as `rank` and `history` need."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from truegap.core.cases import Pairs
from truegap.core.messages import Message, Note, Option
from truegap.estimate.study import Study
from truegap.estimate.verdict import Judgement, judge_family

_WITHHELD = Note(
    "verdict_withheld",
    Message(
        "A verdict was withheld, because it would not hold with unscored answers counted as "
        "failures. Rerun those answers, or choose a reading with {} or {}.",
        Option("missing", "drop"),
        Option("missing", "fail"),
    ),
)


def line_up(study: Study, old: str, new: str) -> Pairs | None:
    """The cases of the versions `old` and `new`, scored or not.

    Returns None if they are paired, and share no scored case or only one cluster.
    """
    if study.design.unpaired:
        return study.pair(old, new)
    old_ids, new_ids = (study.cases[name].frame["case"] for name in (old, new))
    # The first test nearly always settles it, and is many times quicker.
    overlap = (old_ids == new_ids[0]).any() or old_ids.is_in(new_ids.implode()).any()
    if study.scores.keyed == "id" and not overlap:
        return None
    all_pairs = study.pair(old, new)
    shared = study.counted_pairs(all_pairs).old.frame
    if shared.is_empty() or (
        study.design.cluster and (shared["cluster"] == shared["cluster"][0]).all()
    ):
        return None
    return all_pairs


def judge_together(study: Study, family: Sequence[Pairs], alpha: float) -> list[Judgement]:
    """Judge the gap of each of `family`, with a family-wise error rate of `alpha` (Holm's method).

    As for a single gap, a verdict must also hold with unscored answers counted as failures. The
    verdicts that do not all carry the same note, so that a result shows it once.
    """
    judgements = judge_family([(study, all_pairs) for all_pairs in family], alpha)
    return [
        replace(judgement, notes=(_WITHHELD,) if judgement.unwidened else ())
        for judgement in judgements
    ]


def notes_of(judgements: Sequence[Judgement]) -> Iterator[Note]:
    """The notes of all the `judgements`, in order."""
    return (note for judgement in judgements for note in judgement.notes)
