"""The labelled answers and their sampling weights, from which a grader's error rates are measured.

A correction works with cases, through `labels.sampling`. This is the same sample by single answers.
"""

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
from truegap.labels.sampling import Sampling, not_random_note
from truegap.labels.types import Labels
from truegap.labels.values import is_binary
from truegap.stats.randomness import SIMPLE_SAMPLE_ALPHA, evenness
from truegap.stats.sample import Codes
from truegap.stats.weighted_rates import Weighting


@dataclass(frozen=True, eq=False)
class LabelSample:
    """The scored answers, and the stratified sample of them that people labelled.

    Attributes:
        answers: Each scored answer's `row` in the table, `case`, `version`, `score`, `label` and
            `length`, whether it is `ambiguous`, and whether people have `seen` it, which is true of
            the labelled and the ambiguous ones. It may have `slice` and `cluster`.
        weighting: The strata of `answers`, and the sampling weight of each that was seen.
        scale: The scale of the scores and labels.
        versions: The versions that have labels.
        identical: How many pairs of identical answers an audit skipped, among those that the grader
            passed and those that it failed.
        binary: Whether people said only pass or fail, so that a mistake is of one of two kinds.
        notes: Caveats about the sample.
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
        """Those of `answers` that are labelled or ambiguous."""
        return self.answers.filter("seen")


def label_sample(
    scores: Scores, labels: Labels, versions: Sequence[str], assume_random: bool = False
) -> LabelSample:
    """Weight each labelled answer by the reciprocal of its inclusion probability.

    Args:
        scores: The table of scores.
        labels: The label of each of its rows.
        versions: The versions to include. Any that has no label is left out, with a note.
        assume_random: Whether to skip the tests for selection bias.

    Returns:
        The answers of those versions, with their labels and weights.
    """
    answers = answer_table(scores).filter(pl.col("version").is_in(versions))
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
    scored = answers.drop_nulls("score")
    if not scored["label"].count():
        raise InputError(
            "No answer has both a score and a label other than ambiguous in {}.", labels.source
        )
    with_labels = set(scored.filter("seen")["version"])
    notes = list(_left_out_notes(answers, [name for name in versions if name not in with_labels]))
    versions = tuple(name for name in versions if name in with_labels)
    answers, identical = scored.filter(pl.col("version").is_in(versions)), (0.0, 0.0)
    if labels.draws:
        answers, skipped = _as_drawn(answers, labels, versions)
        passes = float(((skipped["score"] - scores.scale.low) / scores.scale.span).sum())
        identical = passes / 2, (skipped.height - passes) / 2
        strata = codes(answers["version"], answers["stratum"])
        if skipped.height:
            pairs = counted(skipped["case"].n_unique(), "case")
            message = f"The error rates leave out {pairs} with two identical answers."
            notes.append(Note("identical_skipped", message))
    else:
        sampling = Sampling(scores, reduce(scores), labels, assume_random=assume_random)
        strata, flaw = _inferred_strata(answers, sampling, versions)
        if flaw:
            notes.append(not_random_note(flaw))
    clusters = codes(answers["cluster"]) if "cluster" in answers else None
    labelled = np.flatnonzero(answers["seen"].to_numpy())
    if clusters is not None and len(set(clusters[labelled])) < 2:
        raise InputError(
            "All labelled cases are in one cluster, which cannot show how much clusters differ. "
            "Label others, or use {} to speak of this one alone.",
            Option("cluster", "none"),
        )
    weighting = Weighting(strata, codes(answers["case"]), labelled, clusters)
    if (unchecked := answers.filter(weighting.counts[strata] == 0)).height:
        notes.append(_unlabelled_strata_note(unchecked, scores.scale, bool(labels.draws)))
    binary = is_binary(answers["label"], scores.scale) and not labels.preferences
    return LabelSample(answers, weighting, scores.scale, versions, identical, binary, tuple(notes))


def _inferred_strata(
    answers: pl.DataFrame, sampling: Sampling, versions: Sequence[str]
) -> tuple[Codes, str | None]:
    """The groups of answers within which the labels are random, and any flaw in the sample."""
    by_version, scores = codes(answers["version"]), sampling.arrays.scores
    if answers["seen"].all():
        return by_version, None
    case_strata, flaw = np.zeros(scores.frame.height, np.intp), None
    for version in versions:
        design, side = sampling.design(version), sampling.arrays.sides[version]
        case_strata[side.rows], flaw = design.strata[side.codes], flaw or design.flaw
    # A case's repeats share its stratum, but not its verdict.
    passed = (answers["score"] >= 0.5) & scores.scale.pass_fail
    strata = codes(pl.Series(by_version), pl.Series(case_strata).gather(answers["row"]), passed)
    labelled = np.flatnonzero(answers["seen"].to_numpy())
    # If only chance left a stratum with no label, the labels count as a simple random sample.
    some_empty = len(set(strata[labelled])) <= strata.max()
    if some_empty and evenness(strata, by_version, labelled) > SIMPLE_SAMPLE_ALPHA:
        return by_version, flaw
    return strata, flaw


def _as_drawn(
    answers: pl.DataFrame, labels: Labels, versions: Sequence[str]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The answers that each version's draw picked, with their strata; and those that it skipped."""
    together, drawn, skipped = labels.draw_of(*versions), [], []
    for version in versions:
        draw = together or labels.draw_of(version)
        assert draw is not None
        picked = answers.filter(pl.col("row").is_in(draw.rows.implode()), version=version)
        drawn.append(picked.join(draw.strata, "case", maintain_order="left"))
        skipped.append(picked.filter(pl.col("case").is_in(draw.identical.implode())))
    in_sample = pl.col("labelled")
    sample = pl.concat(drawn).with_columns(
        pl.when(in_sample).then("label"), pl.col("ambiguous", "seen") & in_sample
    )
    if not sample["label"].count():
        raise InputError("Too few of the answers drawn in {} have labels yet.", labels.source)
    return sample.sort("row"), pl.concat(skipped)


def _left_out_notes(answers: pl.DataFrame, unlabelled_versions: list[str]) -> Iterator[Note]:
    if unscored := answers.filter("seen")["score"].null_count():
        message = f"Left out {counted(unscored, 'labelled answer')} with no score from the grader."
        yield Note("unscored_answers", message)
    if unlabelled_versions:
        message = Message("Left out {}, with no labels.", listing(unlabelled_versions, 4))
        yield Note("unlabelled_versions", message)


def _unlabelled_strata_note(answers: pl.DataFrame, scale: Scale, from_audit: bool) -> Note:
    kinds = ""
    if scale.pass_fail:
        passed = int(((answers["score"] >= 0.5) != scale.lower_is_better).sum())
        kinds = f" ({passed:,} that the grader passed, {answers.height - passed:,} that it failed)"
    message = Message(
        "No label speaks for {answers}{kinds}, such as those of case {examples}. The estimates "
        "take the grader's word for them, and the intervals allow for all being wrong. {advice}.",
        answers=counted(answers.height, "answer"),
        kinds=kinds,
        examples=listing(answers["case"].unique().sort()[:3]),
        advice="Label more of the audit" if from_audit else "Label a random few of those next",
    )
    return Note("unlabelled_strata", message)
