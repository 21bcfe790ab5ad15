"""Whether the grader changed: where an answer is identical, a change in its score is the grader's.

Changes that go both ways are its noise. If they go one way beyond chance, it is another grader.
"""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from math import inf, isfinite
from typing import NamedTuple

import numpy as np
import polars as pl

from truegap.core.messages import Message, Note, Option, UserText, joined
from truegap.core.names import words_of
from truegap.core.scores import Scores, as_text
from truegap.core.spec import Metric
from truegap.core.units import counted, level
from truegap.infer.mismatch import (
    MISMATCH_ALPHA,
    Counterfactual,
    Mismatch,
    PairedRuns,
    among,
    is_one_sided,
    rescored,
)
from truegap.infer.texts import is_stock_or_link, names_more_than_text
from truegap.stats.rates import wilson

# Measures of a ranking, of speed or of the model's probabilities, which no text determines.
_NOT_OF_TEXT = re.compile(
    r"n?dcg|mrr|map|hits?|k|latency|time|speed|sla|cost|budget|tokens?"
    r"|ppl|perplexity|nll|loss|brier|ece|probs?|probabilit\w+|confidence|entropy"
)
_SURE, _SUSPECTED, _NOISE = range(3)
_CONDITIONS = ("With the grader's shift taken out", "With those answers counted as unchanged", "")


class _Regrading(NamedTuple):
    """What became of one metric's scores. `answers` has each `change`, in the runs that differ."""

    metric: Metric
    strength: int
    answers: pl.DataFrame
    finding: str
    note: Note


def depends_on_text(metric: Metric) -> bool:
    """Whether the same answer should get the same score, as a time or a retrieval's need not."""
    name = metric.name.rpartition("/")[2]
    is_other_measure = "@" in metric.name or any(map(_NOT_OF_TEXT.fullmatch, words_of(name)))
    about_more = is_other_measure or names_more_than_text(name)
    return metric.scale.bounds != (0, inf) and not about_more


def answer_keys(runs: PairedRuns, frame: pl.DataFrame) -> pl.Series:
    """For each row, a hash of its case and of all that the system produced; null with no answer."""
    answers, *produced = (
        as_text(frame[str(name)]).str.strip_chars()
        for name in (runs.texts.answer, *runs.texts.beside)
    )
    keys = frame.select(*runs.parts, answers, *produced).hash_rows()
    return keys.set(empty, None) if (empty := answers == "").any() else keys


def grader_mismatches(
    runs: PairedRuns,
    edited: pl.DataFrame,
    metrics: Sequence[Metric],
    alpha: float,
    family_size: int,
) -> Iterator[Mismatch]:
    """For each metric, what became of the scores of answers that did not change."""
    columns = [metric.column for metric in metrics]
    if not _may_be_regraded(runs, columns):
        return
    frame = runs.scores.frame
    keys = answer_keys(runs, frame)
    if (stand_ins := is_stock_or_link(frame, runs.texts)).any():
        keys = keys.set(stand_ins, None)
    if edited.height:
        keys = keys.set(among(frame, edited), None)
    rows = runs.rows(*columns, case=pl.col("case").hash(), key=keys)
    identical = _identical_answers(runs, rows, columns)
    found = [_regrading(runs, identical, metric, alpha, family_size) for metric in metrics]
    remedy = _grader_remedy(runs)
    # Metrics with the same strength of evidence share a counterfactual, which saves reruns.
    for strength, condition in enumerate(_CONDITIONS):
        alike = [each for each in found if each and each.strength == strength]
        for each in alike:
            finding, counterfactuals = each.finding, tuple[Counterfactual, ...]()
            if condition and each is alike[0]:
                finding = joined(each.finding for each in alike[:3])
                scores = partial(_on_latest_grader, runs, rows, alike)
                counterfactuals = (
                    Counterfactual(condition, scores, speculative=strength != _SURE),
                )
            yield Mismatch("grader", each.note, finding, remedy, counterfactuals)


def _may_be_regraded(runs: PairedRuns, columns: Sequence[str]) -> bool:
    """False if every score that changed is that of another answer. Only those answers are read."""
    if (places := runs.row_for_row) is None:
        return True
    frame, (old, new) = runs.scores.frame, places
    scores = (frame[column].to_numpy() for column in columns)
    moved = np.flatnonzero(np.any([each.take(old) != each.take(new) for each in scores], axis=0))
    old, new = old[moved], new[moved]
    wanted, keys = np.zeros(frame.height, bool), np.zeros(frame.height, np.uint64)
    wanted[old] = wanted[new] = True
    texts = frame.select(*runs.parts, runs.texts.answer, *runs.texts.beside).filter(wanted)
    keys[wanted] = answer_keys(runs, texts).fill_null(0).to_numpy()
    return bool((keys[old] == keys[new]).any())


def _identical_answers(
    runs: PairedRuns, rows: pl.DataFrame, columns: Sequence[str]
) -> pl.DataFrame:
    """Each earlier answer that the latest run gave again, with both runs' mean scores for it."""
    if places := runs.row_for_row:
        keys = rows["key"].fill_null(0).to_numpy()
        old_keys = keys[places[0]]
        same = (old_keys == keys[places[1]]) & (old_keys != 0)
        old, new = (side[same] for side in places)
        earlier = {name: rows[name].to_numpy()[old] for name in ("case", *columns)}
        latest = {f"{name}_new": rows[name].to_numpy()[new] for name in columns}
        pairs = pl.DataFrame({"key": old_keys[same], **earlier, **latest}, nan_to_null=True)
        return pairs.with_columns(version=pl.lit(runs.versions[0]))
    answers = rows.drop_nulls("key").group_by("version", "key")
    return runs.beside_latest(answers.agg(pl.first("case"), pl.mean(*columns)), ["key"])


def _regrading(
    runs: PairedRuns, identical: pl.DataFrame, metric: Metric, alpha: float, family_size: int
) -> _Regrading | None:
    """The changes in the scores of the `identical` answers, if there are any."""
    before, after = pl.col(metric.column), pl.col(f"{metric.column}_new")
    regraded = identical.select("version", "case", "key", after=after, change=after - before)
    regraded = regraded.drop_nulls("change")
    # A score that was only rounded differently has not changed.
    moved = regraded.filter(pl.col("change").abs() > 1e-6 * metric.scale.span)
    changes = {
        name: part.group_by("case").agg(pl.sum("change"))["change"]
        for (name,), part in moved.group_by("version")
    }
    tests = len(runs.versions) - 1
    sure, suspected = (
        [name for name in runs.versions if name in changes and is_one_sided(changes[name], each)]
        for each in (MISMATCH_ALPHA / (tests * family_size), alpha / tests)
    )
    old = (sure or suspected or runs.versions[:-1])[-1]
    if old not in changes:
        return None
    change, total = moved.filter(version=old)["change"], int((regraded["version"] == old).sum())
    rose, fell = int((change > 0).sum()), int((change < 0).sum())
    evidence = Message(
        "{} and {} gave {}, whose {} rose for {:,} and fell for {:,}.",
        old,
        runs.latest,
        counted(total, "identical answer"),
        "score" if family_size == 1 else UserText(metric.name),
        rose,
        fell,
    )
    finding = Message("The grader {}: {}", "changed" if sure else "may have changed", evidence)
    low, high = wilson(rose + fell, total, alpha)
    noise = Message(
        "{} That is the grader's noise: it changes {:.1%} of such scores ({} interval {:.1%} to "
        "{:.1%}).",
        evidence,
        (rose + fell) / total,
        level(1 - alpha),
        low,
        high,
    )
    note = Note("grader_changed", finding) if sure else Note("grader_noise", noise)
    differing = regraded.filter(pl.col("version").is_in(sure or suspected))
    return _Regrading(
        metric, _SURE if sure else _SUSPECTED if suspected else _NOISE, differing, finding, note
    )


def _grader_remedy(runs: PairedRuns) -> str:
    remedy = Message(
        "Grade both runs with the same grader. If you mean to compare graders, or the score "
        "depends on more than the answer, add {}.",
        Option("changed", "grader"),
    )
    scores = runs.scores
    names = [name for name, column in scores.names.items() if column == runs.texts.answer]
    if not runs.texts.reference and names and not scores.origins[0].is_log:
        remedy += Message(
            " If the column {} holds the expected answers, add {}.",
            UserText(names[-1]),
            Option("reference_column", names[-1]),
        )
    return remedy


def _on_latest_grader(runs: PairedRuns, rows: pl.DataFrame, found: Sequence[_Regrading]) -> Scores:
    """The scores as the latest run's grader might have given them.

    Each identical answer takes its latest score. If the grader surely changed, the other answers of
    its run move by the same mean amount. A suite with no answers shows nothing of its grader.
    """
    scores, frame = runs.scores, runs.scores.frame
    if scores.has_suites:
        answered = (as_text(frame[str(runs.texts.answer)]) != "").alias("answered")
        shown = frame.select("_suite", answered).select(pl.col("answered").any().over("_suite"))
        rows = rows.filter(shown.to_series().gather(rows["_place"]))
    for metric, strength, regraded, *_ in found:
        values = frame[metric.column].clone()
        scored = rows.select("version", "case", "key", "_place", value=metric.column)
        for (version,), answers in regraded.group_by("version"):
            own = scored.drop_nulls("value").filter(version=version)
            own = own.join(answers.select("key", "after"), "key", "left")
            same, others = own.drop_nulls("after"), own.filter(pl.col("after").is_null())
            values.scatter(same["_place"], same["after"])
            if strength == _SURE and others.height:
                # In order of case, so that the order of the file's rows does not matter.
                others = others.sort("case", "value")
                shift = float(answers["change"].sum()) / answers.height
                values.scatter(others["_place"], _shifted(others["value"], shift, metric))
        scores = rescored(scores, metric, values)
    return scores


def _shifted(values: pl.Series, shift: float, metric: Metric) -> pl.Series:
    """The `values`, with their mean moved by `shift` as far as the scale allows.

    Each moves by the same share of its distance from the end. For pass/fail scores, that share
    of the cases is flipped, evenly spaced.
    """
    scale = metric.scale
    if not isfinite(scale.high - scale.low):
        return values + shift
    room = (scale.high if shift > 0 else scale.low) - values
    if not (total := float(room.sum())):
        return values
    moves = room * min(1.0, shift * len(values) / total)
    if scale.pass_fail:
        turned = (moves.cum_sum() + 0.5).floor()
        moves = turned - turned.shift(fill_value=0)
    return (values + moves).clip(scale.low, scale.high)
