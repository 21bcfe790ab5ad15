"""Notes on the cases behind an estimate: which were left out, and which were averaged."""

from collections.abc import Iterator
from math import isinf

import polars as pl

from truegap.errors import listing
from truegap.estimate.study import Study
from truegap.estimate.verdict import Judgement
from truegap.render.blocks import Note
from truegap.scores.cases import Cases
from truegap.scores.pairs import Pairs
from truegap.units import counted


def scored_versions(study: Study) -> tuple[list[str], list[Note]]:
    """The versions that have any score, and a note on the rest."""
    empty = [name for name, side in study.cases.items() if not side.frame["score"].count()]
    message = f"Left out {listing(empty)}: no answer has a score. Look for errors in the run."
    notes = [Note("nothing_scored", message)] if empty else []
    return [name for name in study.cases if name not in empty], notes


def case_notes(study: Study, sides: list[Cases]) -> Iterator[Note]:
    """Unscored answers, and repeats that no column announced."""
    unscored = [
        f"{side.version} has {counted(side.unscored, 'unscored answer')}"
        + _named(study, side, side.frame["unscored"] > 0)
        for side in sides
        if side.unscored
    ]
    if unscored:
        fate = "counted as failures" if study.method.missing == "fail" else "left out"
        more = f"; and {len(unscored) - 4} more versions" if len(unscored) > 4 else ""
        yield Note("unscored", f"{'; '.join(unscored[:4])}{more}. Unscored answers were {fate}.")
    if not {"repeat", "judge_run", "turn"} & set(study.scores.frame.columns):
        repeated = [side for side in sides if (side.frame["answers"] > 1).any()]
        if repeated:
            side = repeated[0]
            many = side.frame["answers"] > 1
            others = counted(len(repeated) - 1, "other version does", "other versions do")
            yield Note(
                "repeats_averaged",
                f"{side.version} has several rows for {counted(side.total(many), 'case')}"
                f"{_named(study, side, many)}{f', as {others}' if repeated[1:] else ''}. "
                "They were averaged as repeats, and each case counts once.",
            )
    if study.design.cluster and (clusters := sides[0].frame["cluster"].n_unique()) < 20:
        yield Note(
            "few_clusters",
            f"With {clusters} clusters, a kind of cluster that the eval lacks may behave "
            "differently. More clusters would help more than more cases in these.",
        )
    if study.method.name == "bootstrap" and min(side.size for side in sides) < 100:
        yield Note(
            "small_bootstrap",
            "With under 100 cases, a bootstrap interval is often too narrow.",
        )


def pair_notes(study: Study, everything: Pairs) -> Iterator[Note]:
    """Cases that only one version ran, or that both ran although taken as separate."""
    old, new = everything.old, everything.new
    if not everything.paired:
        if study.scores.keyed == "id" and not study.scores.aggregated:
            shared = old.total(old.frame["case"].is_in(new.frame["case"].implode()))
            if shared:
                yield Note(
                    "could_pair",
                    f"The versions share {counted(shared, 'case id')}. If those are the same "
                    "cases, leave out --unpaired: pairing gives a sharper answer.",
                )
        return
    for side, other in ((old, new), (new, old)):
        alone = other.frame["answers"] == 0
        if number := side.total(alone):
            yield Note(
                "unmatched_cases",
                f"{counted(number, 'case is', 'cases are')} only in {side.version}"
                f"{_named(study, side, alone)}, and {'was' if number == 1 else 'were'} left out "
                "of the gap.",
            )


def verdict_notes(study: Study, found: Judgement, changed: int | None) -> Iterator[Note]:
    """What a verdict of better or worse rests on, where that is little."""
    pairs, scale = found.pairs, study.scores.scale
    if found.verdict == "not_proven" or study.corrected:
        return
    if changed is not None and changed < 10:
        yield Note("few_changes", f"This verdict rests on only {counted(changed, 'changed case')}.")
    if pairs.pass_fail or not study.estimator.averages or study.method.name == "conservative":
        return
    if study.gap(pairs, conservative=True).at(study.method.alpha).side():
        return
    if isinf(scale.high):
        yield Note(
            "rare_spikes",
            f"This holds for cases like those seen: {counted(pairs.size, 'case')} cannot rule "
            "out rare spikes, such as timeouts. --statistic median does not depend on them.",
        )
    elif pairs.paired and found.verdict != "worse":
        yield from _unmet_drop(study, found)


def _unmet_drop(study: Study, found: Judgement) -> Iterator[Note]:
    """How large a drop these cases have not met, if a few such could undo the gap."""
    from truegap.stats.unseen import unmet_drop

    scale, side = study.scores.scale, found.gap.side()
    changes = study.differences(found.pairs)
    drop = unmet_drop(changes.with_values(changes.values * side), scale.span, study.method.alpha)
    if drop is None:
        return
    moved, size = "fell" if side > 0 else "rose", scale.unit.size
    seen = f"No case {moved} by more than {size(drop.seen)}" if drop.seen else f"No case {moved}"
    yield Note(
        "unmet_drop",
        f"{seen}. If {drop.share * 100:.2g}% of cases {moved} by {size(drop.undoing)}, the gap "
        f"would be gone, and {counted(changes.size, 'case')} could miss them. --method "
        "conservative allows for that.",
    )


def _named(study: Study, cases: Cases, which: pl.Series) -> str:
    if study.scores.aggregated:
        return ""
    ids = cases.frame["case"].filter(which)
    return f" ({listing(ids.bottom_k(5).sort(), total=len(ids))})"
