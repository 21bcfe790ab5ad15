"""From a table of side-by-side verdicts and the user's options to scores and a spec."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from truegap.core.messages import InputError, Option, listing
from truegap.core.names import find_roles
from truegap.core.options import one_of
from truegap.core.scores import Scores
from truegap.core.spec import Metric, Scale, Spec
from truegap.estimate.assemble import Dataset
from truegap.formats.registry import object_table
from truegap.formats.source import is_path
from truegap.infer.clusters import with_cluster
from truegap.infer.layout import settle
from truegap.infer.verdicts import Verdicts, read_verdicts
from truegap.infer.versions import choose, version_names
from truegap.labels.draws import audited_pair
from truegap.pairwise import SideBySideOptions
from truegap.pairwise.preferences import LabelledPairs, label_columns, match_preferences
from truegap.pipeline.read import Inputs, read
from truegap.pipeline.resolve import resolve_spec

# A user's column of one of these names would clash with a column of the scores.
_RESERVED = ("case", "version", "score", "repeat", "judge_run", "turn")


@dataclass(frozen=True, eq=False, kw_only=True)
class VerdictData(Dataset):
    """Side-by-side verdicts as scores: 1 for the version that won a verdict, and otherwise 0.

    Each order in which a case was judged is a repeat. The scores keep the columns `_winner` and
    `_first` of `Verdicts`.

    Attributes:
        preferences: People's preferences on some of the pairs of answers.
        other_rows: How many of the table's rows are about other pairs of versions.
    """

    preferences: LabelledPairs | None
    other_rows: int


@dataclass(frozen=True, kw_only=True)
class SideBySideSpec(Spec):
    """The spec of `side_by_side`.

    Attributes:
        letters: Whether A and B stand for the "versions" or the "positions", where that matters.
        shuffled: Whether the tool put each pair in a random order, and kept no record of it.
    """

    letters: str | None = None
    shuffled: bool = False


def read_side_by_side(source: object, options: SideBySideOptions) -> Inputs:
    """Read the one table of verdicts in `source`, and any labels and weights in the `options`."""
    labels = options.get("labels")
    if labels is not None and not is_path(labels):
        # A preference is about a pair, so the mappings by version that `compare` takes do not fit.
        options = {**options, "labels": object_table(labels, "the table of labels")}
    inputs = read([source], options, collect=True)
    if len(inputs.tables) > 1:
        name = os.fspath(source) if is_path(source) else source
        raise InputError("{} holds {} tables. Name the one to read.", name, len(inputs.tables))
    return inputs


def resolve_side_by_side(
    inputs: Inputs, options: SideBySideOptions
) -> tuple[VerdictData, SideBySideSpec]:
    """Find the verdicts and any labels in the `inputs`, and parse the `options`."""
    [table], labels = inputs.tables, inputs.labels
    old, new = version_names(options.get("old"), options.get("new"))
    if letters := options.get("letters"):
        letters = one_of(letters, ("versions", "positions"), Option("letters"))
    if labels is None and options.get("random_labels"):
        raise InputError(
            "{} needs people's labels: add {}.", Option("random_labels", True), Option("labels")
        )
    taken = label_columns(table, labels) if labels else []
    columns = options.get("verdict_column"), options.get("order_column"), options.get("case_column")
    verdicts = read_verdicts(table, (old, new), *columns, letters, taken=taken)
    scores = _to_scores(verdicts, audited_pair(labels, verdicts.versions, old, new))
    if "cluster" not in options:
        used = (*verdicts.roles.values(), options.get("by"))
        with_roles = {scores.find(name) for name in used if name}
        scores = with_cluster(scores, scores.versions, with_roles, paired=True)
    _, spec = resolve_spec(
        inputs,
        scores,
        options,
        SideBySideSpec,
        letters=verdicts.letters,
        shuffled=verdicts.shuffled,
    )
    old, new = scores.versions
    preferences = match_preferences(verdicts, old, new, labels, taken, letters) if labels else None
    data = VerdictData(
        scores,
        weights=inputs.weights,
        preferences=preferences,
        other_rows=verdicts.frame.height - scores.frame.height // 2,
    )
    return data, spec


def _to_scores(verdicts: Verdicts, names: Sequence[str | None]) -> Scores:
    """The verdicts between two versions, each as a row for both. `names` are the user's choice."""
    frame, source = verdicts.frame, verdicts.origin.input.name
    if len(verdicts.versions) < 2:
        raise InputError(
            "{source} names only {versions}. Name both versions, with {old} and {new}.",
            source=source,
            versions=listing(verdicts.versions),
            old=Option("old"),
            new=Option("new"),
        )
    renamed = {name: f"({name})" for name in frame.columns if name in _RESERVED}
    candidates = find_roles(frame.columns, ()).get("cluster")
    if candidates and (cluster := settle("cluster", candidates, source)):
        renamed[cluster] = "cluster"
    metric = Metric("wins", Scale(0.0, 1.0, pass_fail=True))
    scores = Scores(frame, verdicts.versions, metric, (verdicts.origin,), renamed)
    versions = choose(replace(scores, ordered=verdicts.lettered), *names)
    frame = verdicts.between(*versions).frame.rename(renamed)
    if not frame["_winner"].count():
        raise InputError("{} has no verdict between {} and {}.", source, *versions)
    repeat = "_first" if frame["_first"].n_unique() > 1 else "_row"
    frame = frame.with_columns(
        case="_case", repeat=repeat, judge_run="_row", _origin=pl.lit(0, pl.UInt32)
    )
    sides = [
        frame.with_columns(version=pl.lit(name), score=(pl.col("_winner") == name).cast(pl.Float64))
        for name in versions
    ]
    return replace(scores, frame=pl.concat(sides), versions=versions)
