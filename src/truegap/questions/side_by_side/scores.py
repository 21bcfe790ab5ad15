"""Side-by-side verdicts as a table of scores."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from truegap.errors import InputError, listing
from truegap.infer.layout import settle
from truegap.infer.related import with_cluster
from truegap.infer.verdicts import Verdicts
from truegap.infer.versions import choose
from truegap.scores.table import Scores
from truegap.spec.metric import Metric
from truegap.spec.options.rank import SideBySideOptions
from truegap.spec.roles import find_roles
from truegap.spec.scale import Scale

_RESERVED = ("case", "version", "score", "repeat", "judge_run", "turn")


def verdict_scores(
    verdicts: Verdicts, names: Sequence[str | None], given: SideBySideOptions
) -> Scores:
    """Each verdict as a score for both versions, with each order of a case as a repeat."""
    frame, source = verdicts.frame, verdicts.origin.input
    if len(verdicts.versions) < 2:
        raise InputError(
            f"{source.name} names only {listing(verdicts.versions)}. Name both versions, with "
            "--old and --new."
        )
    columns = {name: f"({name})" for name in frame.columns if name in _RESERVED}
    candidates = find_roles(frame.columns, ()).get("cluster")
    if candidates and (cluster := settle("cluster", candidates, source.name)):
        columns[cluster] = "cluster"
    metric = Metric("wins", Scale(0.0, 1.0, pass_fail=True))
    scores = Scores(frame, verdicts.versions, metric, (verdicts.origin,), columns)
    versions = choose(replace(scores, ordered=verdicts.lettered), *names)
    frame = verdicts.between(*versions).frame.rename(columns)
    if not frame["_winner"].count():
        raise InputError(f"{source.name} has no verdict between {' and '.join(versions)}.")
    repeat = "_first" if frame["_first"].n_unique() > 1 else "_row"
    frame = frame.with_columns(
        case="_case", repeat=repeat, judge_run="_row", _origin=pl.lit(0, pl.UInt32)
    )
    sides = [
        frame.with_columns(version=pl.lit(name), score=(pl.col("_winner") == name).cast(pl.Float64))
        for name in versions
    ]
    scores = replace(scores, frame=pl.concat(sides), versions=versions)
    if "cluster" in given:
        return scores
    taken = {scores.find(name) for name in (*source.columns.values(), given.get("by")) if name}
    return with_cluster(scores, versions, taken, paired=True)
