"""The labelled answers, and how many unlabelled ones each stands for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from truegap.audit.answers import answer_lengths, answer_table
from truegap.audit.labels import Labels
from truegap.audit.picking import BY_TOPIC, MOST_TOPICS, by_outcome, topic_columns
from truegap.audit.values import is_binary
from truegap.errors import InputError, listing
from truegap.render.blocks import Note
from truegap.scores.scale import Scale
from truegap.scores.table import Scores
from truegap.stats.correction.randomness import PLAINLY_Z, bunched, evenness, imbalance
from truegap.stats.sample import Codes
from truegap.stats.weighted_rates import Weighting
from truegap.units import counted

# Labels that are spread more unevenly than this by chance were spread so on purpose.
_UNEVEN = 0.01


@dataclass(frozen=True, eq=False)
class Evidence:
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


def codes(*columns: pl.Series) -> Codes:
    """A number from 0 for each combination of values, whatever the order of the rows."""
    found = np.zeros(len(columns[0]), np.intp)
    for column in columns:
        ranks = column.rank("dense").fill_null(0).to_numpy().astype(np.intp)
        found = np.unique(found * (ranks.max() + 1) + ranks, return_inverse=True)[1]
    return found


def gather(scores: Scores, labels: Labels, wanted: Sequence[str]) -> Evidence:
    """The evidence on those of the `wanted` versions that have labels."""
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
    if draw := labels.draw:
        answers = answers.filter(pl.col("row").is_in(draw.rows.implode()))
        skipped = answers.filter(pl.col("case").is_in(draw.identical.implode()))["score"]
        identical = float(skipped.sum()) / 2, float((1 - skipped).sum()) / 2
        answers = answers.join(draw.strata.drop("drawn"), "case", maintain_order="left")
        cells = codes(answers["version"], answers["stratum"])
        if len(skipped):
            pairs = counted(draw.identical.len(), "case")
            message = f"The error rates leave out {pairs} with two identical answers."
            notes.append(Note("identical_skipped", message))
    else:
        _refuse_outcomes(answers, scores.scale, labels.source)
        cells = _cells(answers, scores)
        if pattern := _pattern(answers, cells):
            message = (
                f"The labelled answers {pattern}, so they are no random draw. These figures speak "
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
    notes += _unchecked(answers.filter(weighting.counts[cells] == 0), scores.scale, bool(draw))
    return Evidence(answers, weighting, scores.scale, versions, identical, tuple(notes))


def _left_out(answers: pl.DataFrame, versions: list[str]) -> Iterator[Note]:
    if unscored := answers.filter("seen")["score"].null_count():
        message = f"Left out {counted(unscored, 'labelled answer')} with no score from the grader."
        yield Note("unscored_answers", message)
    if versions:
        yield Note("unlabelled_versions", f"Left out {listing(versions, 4)}, with no labels.")


def _refuse_outcomes(answers: pl.DataFrame, scale: Scale, source: str) -> None:
    """Labels that were written down for what they said show no error rate, even of their own."""
    if answers["seen"].all() or not scale.pass_fail:
        return
    chosen = np.flatnonzero(answers["label"].is_not_null().to_numpy())
    scores, labels = (answers[name].to_numpy()[np.newaxis] for name in ("score", "label"))
    if flaw := by_outcome(scores, labels[:, chosen], chosen):
        raise InputError(
            f"The labels in {source} are no random draw: {flaw}, so they cannot show how often "
            "the grader errs. Label every answer that a person read, whatever they found, or "
            "pick answers with truegap audit draw."
        )


def _cells(answers: pl.DataFrame, scores: Scores) -> Codes:
    """Groups within which labels of unknown origin are taken as random: people pick the answers
    to label by what the grader said of them, and by task."""
    score, versions = pl.col("score"), codes(answers["version"])
    if answers["seen"].all():
        return versions
    labelled = np.flatnonzero(answers["seen"].to_numpy())
    verdicts = answers.select(
        "version",
        high=score >= 0.5 if scores.scale.pass_fail else score > score.median(),
        split=(score.min() < score.max()).over("case"),
    )
    cells = codes(*verdicts.iter_columns())
    groups = versions
    for column in topic_columns(scores):
        topics = codes(scores.text(column).gather(answers["row"]))
        named = column == "_slice"
        uneven = evenness(topics, cells, labelled) < (_UNEVEN if named else BY_TOPIC)
        if uneven and (named or topics.max() < MOST_TOPICS):
            cells, groups = (codes(pl.Series(one), pl.Series(topics)) for one in (cells, groups))
            break
    # Where chance alone left a cell empty, an even spread needs no weights.
    empty = len(set(cells[labelled])) <= cells.max()
    return groups if empty and evenness(cells, groups, labelled) > _UNEVEN else cells


def _pattern(answers: pl.DataFrame, cells: Codes) -> str | None:
    """What plainly sets the labelled answers apart from the rest."""
    if answers["seen"].all():
        return None
    # The answers of one case are labelled together, so each version is a draw of its own.
    for part in answers.with_columns(cell=cells).partition_by("version"):
        strata, labelled = codes(part["cell"]), np.flatnonzero(part["seen"].to_numpy())
        places = part.select(pl.col("row").min().over("case").rank("dense") - 1).to_series()
        once = part["case"].is_first_distinct().to_numpy()
        if bunched(places.to_numpy().astype(np.intp), strata, labelled[once[labelled]]):
            return "sit together in the file"
        lengths = part["length"].fill_null(strategy="mean").fill_null(0).to_numpy()
        if once.all() and abs(z := imbalance(lengths, strata, labelled)) > PLAINLY_Z:
            return f"are {'longer' if z > 0 else 'shorter'} than the rest"
    return None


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
