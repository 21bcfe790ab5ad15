"""The labelled answers, and how many unlabelled ones each stands for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from truegap.errors import InputError, listing
from truegap.labels.labels import Labels
from truegap.labels.picking import flaw_in, random_within, refuse_outcomes
from truegap.labels.values import is_binary
from truegap.render.blocks import Note
from truegap.scores.answers import answer_lengths, answer_table, codes
from truegap.scores.table import Scores
from truegap.spec.scale import Scale
from truegap.stats.weighted_rates import Weighting
from truegap.units import counted


@dataclass(frozen=True, eq=False)
class LabelSample:
    """`answers` has a row for each scored answer: its `row` in the table, `case`, `version`,
    `score`, `label`, `ambiguous`, `seen` (it is labelled or ambiguous), `length` and `slice`.

    `identical` counts the pairs that an audit skipped, which the grader passed and failed.
    """

    answers: pl.DataFrame
    weighting: Weighting
    scale: Scale
    versions: tuple[str, ...]
    identical: tuple[float, float]
    notes: tuple[Note, ...]

    @cached_property
    def seen(self) -> pl.DataFrame:
        return self.answers.filter("seen")

    @cached_property
    def binary(self) -> bool:
        """Whether people said only pass or fail, so that a mistake is of one of two kinds."""
        return is_binary(self.seen["label"], self.scale)


def gather(scores: Scores, labels: Labels, wanted: Sequence[str]) -> LabelSample:
    """The sample of those of the `wanted` versions that have labels."""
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
        identical = float(skipped["score"].sum()) / 2, float((1 - skipped["score"]).sum()) / 2
        cells = codes(answers["version"], answers["stratum"])
        if skipped.height:
            pairs = counted(skipped["case"].n_unique(), "case")
            message = f"The error rates leave out {pairs} with two identical answers."
            notes.append(Note("identical_skipped", message))
    else:
        refuse_outcomes(answers, scores.scale, labels.source)
        cells = random_within(answers, scores)
        if flaw := flaw_in(answers, cells):
            message = (
                f"The labelled answers {flaw}, so they are no random draw. These figures speak "
                "of them alone, not of the rest. For a random draw, use truegap audit draw."
            )
            notes.append(Note("labels_not_random", message))
            kept = answers["seen"].to_numpy() | ~np.isin(cells, cells[answers["seen"].to_numpy()])
            answers, cells = answers.filter(kept), cells[kept]
    clusters = codes(answers["cluster"]) if "cluster" in answers else None
    labelled = np.flatnonzero(answers["seen"].to_numpy())
    if clusters is not None and len(set(clusters[labelled])) < 2:
        raise InputError(
            "All labelled cases are in one cluster, which cannot show how much clusters differ. "
            "Label others, or use --cluster none to speak of this one alone."
        )
    weighting = Weighting(cells, codes(answers["case"]), labelled, clusters)
    notes += _unchecked(
        answers.filter(weighting.counts[cells] == 0), scores.scale, bool(labels.draws)
    )
    return LabelSample(answers, weighting, scores.scale, versions, identical, tuple(notes))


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
        yield Note("unlabelled_versions", f"Left out {listing(versions, 4)}, with no labels.")


def _unchecked(blind: pl.DataFrame, scale: Scale, drawn: bool) -> list[Note]:
    """`blind` are the answers in cells that have no label."""
    if blind.is_empty():
        return []
    kinds = ""
    if scale.pass_fail:
        passed = int(((blind["score"] >= 0.5) != scale.lower_is_better).sum())
        kinds = f" ({passed:,} that the grader passed, {blind.height - passed:,} that it failed)"
    step = "Label more of the audit" if drawn else "Label a random few of those next"
    message = (
        f"No label speaks for {counted(blind.height, 'answer')}{kinds}, such as those of case "
        f"{listing(blind['case'].unique().sort()[:3])}. The estimates take the grader's word for "
        f"them, and the intervals allow for all being wrong. {step}."
    )
    return [Note("unlabelled_strata", message)]
