"""The labelled answers, and how many unlabelled ones each stands for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from truegap.core.cases import reduce
from truegap.core.messages import InputError, Message, Note, Option, listing
from truegap.core.scores import Scores, answer_lengths, answer_table, codes
from truegap.core.spec import Scale
from truegap.core.units import counted
from truegap.labels.sampling import Sampling, not_random
from truegap.labels.values import Labels, is_binary
from truegap.stats.labelled_sample import evenness
from truegap.stats.sample import Codes
from truegap.stats.weighted_rates import Weighting

# Labels whose spread over the strata is this likely need no weights.
_EVEN = 0.01


@dataclass(frozen=True, eq=False)
class LabelSample:
    """`answers` has a row for each scored answer: its `row` in the table, `case`, `version`,
    `score`, `label`, `ambiguous`, `seen` (it is labelled or ambiguous), `length` and `slice`.

    `identical` counts the pairs that an audit skipped, which the grader passed and failed.
    If `binary`, people said only pass or fail, so that a mistake is of one of two kinds.
    """

    answers: pl.DataFrame
    weighting: Weighting
    scale: Scale
    versions: tuple[str, ...]
    identical: tuple[float, float]
    binary: bool
    notes: tuple[Note, ...]

    @cached_property
    def seen(self) -> pl.DataFrame:
        return self.answers.filter("seen")


def gather(
    scores: Scores, labels: Labels, wanted: Sequence[str], trusted: bool = False
) -> LabelSample:
    """The sample of those of the `wanted` versions that have labels.

    `trusted` labels are taken as a random draw.
    """
    answers = answer_table(scores).filter(pl.col("version").is_in(wanted))
    frame, rows = scores.frame, answers["row"]
    answers = answers.with_columns(
        label=labels.values.gather(rows),
        ambiguous=labels.ambiguous.gather(rows),
        length=answer_lengths(scores).gather(rows),
        **{
            name: frame[f"_{name}"].gather(rows)
            for name in ("slice", "cluster")
            if f"_{name}" in frame
        },
    ).with_columns(seen=pl.col("label").is_not_null() | pl.col("ambiguous"))
    usable = answers.drop_nulls("score")
    if not usable["label"].count():
        raise InputError(
            f"No answer has both a score and a label other than ambiguous in {labels.source}."
        )
    found = set(usable.filter("seen")["version"])
    versions = tuple(name for name in wanted if name in found)
    notes = list(_left_out(answers, [name for name in wanted if name not in found]))
    answers, identical = usable.filter(pl.col("version").is_in(versions)), (0.0, 0.0)
    if labels.draws:
        answers, skipped = _as_drawn(answers, labels, versions)
        passes = float(((skipped["score"] - scores.scale.low) / scores.scale.span).sum())
        identical = passes / 2, (skipped.height - passes) / 2
        cells = codes(answers["version"], answers["stratum"])
        if skipped.height:
            pairs = counted(skipped["case"].n_unique(), "case")
            message = f"The error rates leave out {pairs} with two identical answers."
            notes.append(Note("identical_skipped", message))
    else:
        sampling = Sampling(scores, reduce(scores), labels, trusted=trusted)
        cells, flaw = _cells(answers, sampling, versions)
        if flaw:
            notes.append(not_random(flaw))
    clusters = codes(answers["cluster"]) if "cluster" in answers else None
    labelled = np.flatnonzero(answers["seen"].to_numpy())
    if clusters is not None and len(set(clusters[labelled])) < 2:
        raise InputError(
            "All labelled cases are in one cluster, which cannot show how much clusters differ. "
            "Label others, or use {} none to speak of this one alone.",
            Option("cluster"),
        )
    weighting = Weighting(cells, codes(answers["case"]), labelled, clusters)
    notes += _unchecked(
        answers.filter(weighting.counts[cells] == 0), scores.scale, bool(labels.draws)
    )
    binary = is_binary(answers["label"], scores.scale) and not labels.preferences
    return LabelSample(answers, weighting, scores.scale, versions, identical, binary, tuple(notes))


def _cells(
    answers: pl.DataFrame, sampling: Sampling, versions: Sequence[str]
) -> tuple[Codes, str | None]:
    """The groups of answers within which the labels are random, and any flaw in their draw."""
    whole, scores = codes(answers["version"]), sampling.arrays.scores
    if answers["seen"].all():
        return whole, None
    strata, flaw = np.zeros(scores.frame.height, np.intp), None
    for version in versions:
        found, side = sampling.strata(version), sampling.arrays.sides[version]
        strata[side.rows], flaw = found.strata[side.codes], flaw or found.flaw
    # A case's repeats share its stratum, but not its verdict.
    passed = (answers["score"] >= 0.5) & scores.scale.pass_fail
    cells = codes(answers["version"], pl.Series(strata).gather(answers["row"]), passed)
    labelled = np.flatnonzero(answers["seen"].to_numpy())
    # Where chance alone left a cell empty, an even spread needs no weights.
    empty = len(set(cells[labelled])) <= cells.max()
    return whole if empty and evenness(cells, whole, labelled) > _EVEN else cells, flaw


def _as_drawn(
    answers: pl.DataFrame, labels: Labels, versions: Sequence[str]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The answers that each version's draw picked, with their strata; and those that it skipped."""
    together, drawn, skipped = labels.draw_of(*versions), [], []
    for version in versions:
        draw = together or labels.draw_of(version)
        assert draw is not None
        own = answers.filter(pl.col("row").is_in(draw.rows.implode()), version=version)
        drawn.append(own.join(draw.strata, "case", maintain_order="left"))
        skipped.append(own.filter(pl.col("case").is_in(draw.identical.implode())))
    counts = pl.col("labelled")
    found = pl.concat(drawn).with_columns(
        pl.when(counts).then("label"), pl.col("ambiguous", "seen") & counts
    )
    if not found["label"].count():
        raise InputError(f"Too few of the answers drawn in {labels.source} have labels yet.")
    return found.sort("row"), pl.concat(skipped)


def _left_out(answers: pl.DataFrame, versions: list[str]) -> Iterator[Note]:
    if unscored := answers.filter("seen")["score"].null_count():
        message = f"Left out {counted(unscored, 'labelled answer')} with no score from the grader."
        yield Note("unscored_answers", message)
    if versions:
        yield Note(
            "unlabelled_versions", Message("Left out {}, with no labels.", listing(versions, 4))
        )


def _unchecked(blind: pl.DataFrame, scale: Scale, drawn: bool) -> list[Note]:
    """`blind` are the answers in cells that have no label."""
    if blind.is_empty():
        return []
    kinds = ""
    if scale.pass_fail:
        passed = int(((blind["score"] >= 0.5) != scale.lower_is_better).sum())
        kinds = f" ({passed:,} that the grader passed, {blind.height - passed:,} that it failed)"
    step = "Label more of the audit" if drawn else "Label a random few of those next"
    message = Message(
        "No label speaks for {answers}{kinds}, such as those of case {sort}. The estimates take "
        "the grader's word for them, and the intervals allow for all being wrong. {step}.",
        answers=counted(blind.height, "answer"),
        kinds=kinds,
        sort=listing(blind["case"].unique().sort()[:3]),
        step=step,
    )
    return [Note("unlabelled_strata", message)]
