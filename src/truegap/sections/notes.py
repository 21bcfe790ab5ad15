"""The caveats that several results share: on the cases behind an estimate, and on its verdict."""

from collections.abc import Iterator, Sequence
from math import isinf

import polars as pl

from truegap.core.cases import Cases, Pairs
from truegap.core.messages import Message, Note, Option, joined, listing
from truegap.core.units import counted
from truegap.estimate.study import Study
from truegap.estimate.verdict import Judgement

_MAX_VERSIONS_NAMED = 4
_MAX_CASES_NAMED = 5
# Below these numbers of clusters, cases and changed cases, a result gets a warning.
_FEW_CLUSTERS = 20
_FEW_FOR_BOOTSTRAP = 100
_FEW_CHANGES = 10


def scored_versions(study: Study) -> tuple[list[str], list[Note]]:
    """The versions of a `study` that have any score, and a note that names any others."""
    empty = [name for name, side in study.cases.items() if not side.frame["score"].count()]
    message = Message(
        "Left out {}: no answer has a score. Look for errors in the run.", listing(empty)
    )
    notes = [Note("nothing_scored", message)] if empty else []
    return [name for name in study.cases if name not in empty], notes


def case_notes(study: Study, sides: Sequence[Cases]) -> Iterator[Note]:
    """Notes on unscored answers, unannounced repeats, and too few clusters or cases.

    `sides` has each version's cases, scored or not.
    """
    yield from _unscored_answers(study, sides)
    yield from _unannounced_repeats(study, sides)
    if study.design.cluster and (clusters := sides[0].frame["cluster"].n_unique()) < _FEW_CLUSTERS:
        yield Note(
            "few_clusters",
            f"With {clusters} clusters, a kind of cluster that the eval lacks may behave "
            "differently. More clusters would help more than more cases in these.",
        )
    if study.method.name == "bootstrap" and min(side.size for side in sides) < _FEW_FOR_BOOTSTRAP:
        yield Note(
            "small_bootstrap",
            f"With under {_FEW_FOR_BOOTSTRAP} cases, a bootstrap interval is often too narrow.",
        )


def pair_notes(study: Study, all_pairs: Pairs) -> Iterator[Note]:
    """Notes on cases that only one version ran, or that both ran in an unpaired comparison.

    `all_pairs` has both versions' cases, scored or not.
    """
    old, new = all_pairs.old, all_pairs.new
    if all_pairs.paired:
        for side, other in ((old, new), (new, old)):
            unmatched = other.frame["answers"] == 0
            if count := side.total(unmatched):
                message = Message(
                    "{cases} only in {version}{ids}, and {were} left out of the gap.",
                    cases=counted(count, "case is", "cases are"),
                    version=side.version,
                    ids=_example_ids(study, side, unmatched),
                    were="was" if count == 1 else "were",
                )
                yield Note("unmatched_cases", message)
    elif study.scores.keyed == "id" and not study.scores.aggregated:
        shared = old.total(old.frame["case"].is_in(new.frame["case"].implode()))
        if shared:
            message = Message(
                "The versions share {}. If those are the same cases, leave out {}: pairing gives "
                "a sharper answer.",
                counted(shared, "case id"),
                Option("unpaired", True),
            )
            yield Note("could_pair", message)


def verdict_notes(study: Study, judgement: Judgement, changed: int | None) -> Iterator[Note]:
    """Notes on a significant gap that rests on few changes, or that rare cases could undo.

    `changed` is the number of cases whose score changed, or None if the cases are unpaired.
    """
    pairs = judgement.pairs
    if judgement.verdict == "not_proven" or study.corrected:
        return
    if changed is not None and changed < _FEW_CHANGES:
        yield Note("few_changes", f"This verdict rests on only {counted(changed, 'changed case')}.")
    if pairs.pass_fail or not study.estimator.averages or study.method.name == "conservative":
        return
    if study.gap(pairs, conservative=True).at(study.method.alpha).side():
        return
    if isinf(study.scores.scale.high):
        message = Message(
            "This holds for cases like those seen: {} cannot rule out rare spikes, such as "
            "timeouts. {} does not depend on them.",
            counted(pairs.size, "case"),
            Option("statistic", "median"),
        )
        yield Note("rare_spikes", message)
    elif pairs.paired and judgement.verdict != "worse":
        yield from _unseen_drop_note(study, judgement)


def _unscored_answers(study: Study, sides: Sequence[Cases]) -> Iterator[Note]:
    affected = [side for side in sides if side.unscored]
    if not affected:
        return
    clauses = [
        f"{side.version} has {counted(side.unscored, 'unscored answer')}"
        + _example_ids(study, side, side.frame["unscored"] > 0)
        for side in affected[:_MAX_VERSIONS_NAMED]
    ]
    if unnamed := affected[_MAX_VERSIONS_NAMED:]:
        clauses.append(f"and {len(unnamed)} more versions")
    treatment = "counted as failures" if study.method.missing == "fail" else "left out"
    yield Note("unscored", joined(clauses, "; ") + f". Unscored answers were {treatment}.")


def _unannounced_repeats(study: Study, sides: Sequence[Cases]) -> Iterator[Note]:
    """A note on cases that have several rows, although no column numbers the repeats."""
    if any(name in study.scores.frame for name in ("repeat", "judge_run", "turn")):
        return
    if not (affected := [side for side in sides if (side.frame["answers"] > 1).any()]):
        return
    first, *others = affected
    repeated = first.frame["answers"] > 1
    as_others = f", as {counted(len(others), 'other version does', 'other versions do')}"
    message = Message(
        "{version} has several rows for {cases}{ids}{as_others}. They were averaged as repeats, "
        "and each case counts once.",
        version=first.version,
        cases=counted(first.total(repeated), "case"),
        ids=_example_ids(study, first, repeated),
        as_others=as_others if others else "",
    )
    yield Note("repeats_averaged", message)


def _unseen_drop_note(study: Study, judgement: Judgement) -> Iterator[Note]:
    """A note if a few drops, larger than any that these cases show, could undo the gap."""
    from truegap.stats.unseen import unseen_drop

    scale, side = study.scores.scale, judgement.gap.side()
    changes = study.differences(judgement.pairs)
    drop = unseen_drop(changes.with_values(changes.values * side), scale.span, study.method.alpha)
    if drop is None:
        return
    moved, size = "fell" if side > 0 else "rose", scale.unit.size
    message = Message(
        "No case {moved}{largest_seen}. If {share:.2g}% of cases {moved} by {size}, the gap would "
        "be gone, and {cases} could miss them. {conservative} allows for that.",
        moved=moved,
        largest_seen=f" by more than {size(drop.seen)}" if drop.seen else "",
        share=drop.share * 100,
        size=size(drop.size),
        cases=counted(changes.size, "case"),
        conservative=Option("method", "conservative"),
    )
    yield Note("unmet_drop", message)


def _example_ids(study: Study, cases: Cases, selected: pl.Series) -> str:
    """The first few ids of the `selected` cases in brackets; nothing if an engine kept the ids."""
    if study.scores.aggregated:
        return ""
    ids = cases.frame["case"].filter(selected)
    return Message(" ({})", listing(ids.bottom_k(_MAX_CASES_NAMED).sort(), total=len(ids)))
