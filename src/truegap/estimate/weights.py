"""Reweighting the slices to the mix seen in production."""

from collections import Counter
from collections.abc import Iterator, Mapping
from difflib import get_close_matches

import polars as pl

from truegap.core.messages import InputError, Message, Note, Option, UserText, listing
from truegap.core.units import counted
from truegap.estimate.study import Study
from truegap.infer.weights import WeightSource, read_weight_source, slice_amounts


def weight_text(weight: float | None) -> str:
    return f"{(weight or 0) * 100:.3g}%" if not weight or weight >= 0.001 else "<0.1%"


def weigh(study: Study, weights: object) -> tuple[dict[str, float], tuple[Note, ...]]:
    """Each slice's share of the mean, and notes on what the mix and the eval do not share."""
    if study.design.by is None:
        raise InputError(
            "{} gives the mix of slices: name their column with {}.",
            Option("weights"),
            Option("by"),
        )
    frame = study.scores.frame
    seen = frame.group_by("version", "_slice").agg(scored=pl.col("score").count() > 0)
    seen = seen.filter(pl.col("scored").any().over("version") | ~pl.col("scored").any())
    slices = seen["_slice"].unique().sort().to_list()
    if not isinstance(weights, WeightSource):  # TRANSITIONAL
        weights = read_weight_source(weights)
    mix, how = slice_amounts(weights, slice_column(study), slices)
    mix = _matched(mix, slices)
    versions = seen["version"].n_unique()
    scored = Counter(seen.filter("scored")["_slice"])
    covered = {name for name in mix if mix[name] and scored[name] == versions}
    if scored and not covered:
        raise InputError(
            "{} gives weight to {}, but no such slice is scored in every version. The slices are "
            "{}.",
            Option("weights"),
            listing(name for name in mix if mix[name]),
            listing(slices, 20),
        )
    # Separate sets must be weighted alike. Pairs are, and a slice that failed whole must still
    # count where unscored answers count as failures.
    ran = Counter(seen["_slice"])
    kept = [name for name in mix if ran[name] >= (versions if study.design.unpaired else 1)]
    total = sum(mix[name] for name in kept) or 1.0
    notes = [Note("weights_counted", how)] if how else []
    notes += _mismatches(mix, slices, covered, bool(how))
    return {name: mix[name] / total for name in kept}, tuple(notes)


def _matched(mix: Mapping[str, float], slices: list[str]) -> dict[str, float]:
    """The mix as shares, by the eval's own spelling of each slice."""
    spellings = {**{name.casefold(): name for name in slices}, **{name: name for name in slices}}
    total, matched = sum(mix.values()), dict[str, float]()
    for name, amount in mix.items():
        own = spellings.get(name) or spellings.get(name.casefold(), name)
        matched[own] = matched.get(own, 0.0) + amount / total
    return matched


def _mismatches(
    mix: Mapping[str, float], slices: list[str], covered: set[str], counted_rows: bool
) -> Iterator[Note]:
    uncovered = sorted((n for n in mix if mix[n] and n not in covered), key=lambda n: (-mix[n], n))
    unnamed = [name for name in slices if name not in mix]
    known = set(slices)
    for name in [name for name in uncovered if name not in known and not counted_rows][:20]:
        close = get_close_matches(name.casefold(), [n.casefold() for n in unnamed[:1000]], 1, 0.75)
        if close:
            meant = next(n for n in unnamed if n.casefold() == close[0])
            raise InputError(
                "{weights} names {name}, which is not a slice, and leaves out {meant}. Correct "
                "the name, or give {meant} a weight of 0.",
                weights=Option("weights"),
                name=UserText(name),
                meant=UserText(meant),
            )
    if uncovered:
        shown = [
            Message("{} ({})", UserText(name), weight_text(mix[name])) for name in uncovered[:5]
        ]
        more = f" and {len(uncovered) - 5:,} more" if len(uncovered) > 5 else ""
        share = weight_text(sum(mix[name] for name in covered))
        yield Note(
            "uncovered_slices",
            f"The eval does not cover {', '.join(shown)}{more}, so it speaks for only {share} of "
            "the mix. Add scored cases there.",
        )
    if unnamed:
        yield Note(
            "unweighted_slices",
            Message(
                "The weights leave out {} ({}), whose cases do not count towards the total.",
                counted(len(unnamed), "slice"),
                listing(unnamed, 5),
            ),
        )


def slice_column(study: Study) -> str:
    """The column of `--by`, as the source names it."""
    own = {column: name for name, column in study.scores.names.items()}
    return own.get(str(study.design.by), str(study.design.by))
