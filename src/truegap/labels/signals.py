"""What else is known about an answer, that may say how people would label it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from truegap.errors import InputError, quoted
from truegap.labels.arrays import LabelArrays, Side
from truegap.labels.labels import Labels
from truegap.scores.table import TEXTS, Scores
from truegap.spec.roles import key
from truegap.spec.score_words import WORDS
from truegap.stats.correction.audited import Flags
from truegap.stats.correction.prediction import by_verdict
from truegap.stats.sample import Codes, Floats

LENGTH, OVERLAP = "length", "word overlap with the reference"
# Columns are taken unasked only if their names say that a machine filled them.
_MACHINE = re.compile(
    r"judge|grader|confidence|probab|logprob|similar|exactmatch|rouge|bleu|^(em|f1|f1score)$"
)
_PEOPLE = re.compile(r"human|people|label|rater|annot|expert|manual|review|gold|tru(e|th)|audit")
_FILLED = 0.8
# A column that follows the grader's scores this closely is taken for another grader's.
_ALIKE = 0.3
# Signals are read for the labelled cases, and for so many others: at least, and for each label.
_FEWEST, _PER_LABEL = 5_000, 25
_MOST_TEXTS = 50_000
_SMALL_WORDS = ["the", "a", "an", "of", "in", "and"]


def signal_columns(scores: Scores, named: Sequence[str], labels: Labels) -> dict[str, bool]:
    """The columns to use as signals, and whether the user named each."""
    found = {
        column: False
        for column in scores.frame.columns
        if _MACHINE.search(key(column)) and not _PEOPLE.search(key(column))
        if column not in (*labels.columns, "judge_run", scores.metric.name)
        and not column.startswith("_")
    }
    for name in named:
        if (column := scores.column(name, "--signal")) in labels.columns:
            raise InputError(f"--signal names {quoted(name)}, which holds the labels themselves.")
        found[column] = True
    return found


class SignalTable:
    """Signals for the cases marked in `known`: every labelled one, and a share of the rest."""

    def __init__(self, arrays: LabelArrays, columns: dict[str, bool], seed: int) -> None:
        self.arrays, self.columns, self.seed = arrays, columns, seed
        self._found: dict[Side, dict[str, Floats]] = {}

    @cached_property
    def known(self) -> Flags:
        known: Flags = np.logical_or.reduce([side.labelled for side in self.arrays.sides.values()])
        others = max(_FEWEST, _PER_LABEL * int(known.sum()))
        if others >= len(known):
            return np.ones(len(known), bool)
        known[np.random.default_rng(self.seed).integers(len(known), size=others)] = True
        return known

    def of(self, side: Side) -> dict[str, Floats]:
        """Each signal's mean over a case's answers, by name, indexed by case."""
        if side not in self._found:
            self._found[side] = self._read(side)
        return self._found[side]

    def graders(self, side: Side) -> dict[str, Floats]:
        """Columns of any name that look like a second grader, by whom people may pick cases."""
        arrays, cases = self.arrays, np.flatnonzero(self.known & side.scored)
        taken = {"score", "case", "version", *TEXTS, *self.columns, *arrays.labels.columns}
        found = {}
        for name, cells in arrays.scores.frame.to_dict().items():
            if name in taken or name.startswith("_") or _PEOPLE.search(key(name)):
                continue
            numbers = cells.gather(side.row_of[cases])
            if numbers.dtype == pl.String:
                numbers = numbers.str.to_lowercase().replace(
                    list(WORDS), [*map(str, WORDS.values())]
                )
            elif not (numbers.dtype.is_numeric() or numbers.dtype == pl.Boolean):
                continue
            numbers = numbers.cast(pl.Float64, strict=False)
            numbers = numbers.set(~numbers.is_finite().fill_null(False), None)
            if numbers.count() < max(_FILLED * len(cases), 2):
                continue
            values, scores = numbers.fill_null(strategy="mean").to_numpy(), side.scores[cases]
            if np.ptp(values) and np.ptp(scores) and np.corrcoef(values, scores)[0, 1] > _ALIKE:
                found[name] = np.bincount(cases, values, arrays.size).astype(float)
        return found

    def features(self, side: Side, codes: Codes, scores: Floats) -> Floats:
        """A row for each of these cases, to which the grader gave `scores`."""
        scale = self.arrays.scores.scale
        values = [signal[codes] for signal in self.of(side).values()]
        return by_verdict((scores - scale.low) / scale.span, values)

    def twins(self, side: Side, codes: Codes) -> Codes | None:
        """A number for each case's text, so that no case can teach its own copy."""
        frame = self.arrays.scores.frame
        column = next((name for name in ("question", "answer") if name in frame), None)
        if column is None:
            return None
        hashes = frame[column].gather(side.row_of[codes]).hash().to_numpy()
        return np.asarray(hashes >> 12, dtype=np.intp)

    def _read(self, side: Side) -> dict[str, Floats]:
        scores = self.arrays.scores
        if not self.columns and not {"length", "answer"} & set(scores.frame.columns):
            return {}
        chosen = np.flatnonzero(self.known[side.codes])
        part = replace(scores, frame=scores.frame[side.rows[chosen]])
        values = _from_text(part)
        for column, named in ({"length": False} | self.columns).items():
            if named:
                values[column] = _numbers(part, column)
            elif column in part.frame:
                # Nobody asked for it, so a column that turns out to hold prose is passed over.
                with suppress(InputError):
                    values[column] = _numbers(part, column)
        if LENGTH in values:
            values[LENGTH] = values[LENGTH].clip(0).log1p()
        codes, places = np.unique(side.codes[chosen], return_inverse=True)
        found = {name: np.zeros(self.arrays.size) for name in values if values[name].count()}
        for name, means in found.items():
            filled = values[name].fill_null(strategy="mean").to_numpy()
            means[codes] = np.bincount(places, filled) / np.bincount(places)
        return found


def _numbers(scores: Scores, column: str) -> pl.Series:
    values = scores.numbers(column)
    if values.count() < _FILLED * len(values):
        raise InputError(
            f"--signal names {quoted(column)}, which is empty for too many answers. A signal helps "
            "only if it is known for the unlabelled answers too."
        )
    return values


def _from_text(scores: Scores) -> dict[str, pl.Series]:
    if "answer" not in scores.frame:
        return {}
    answers = scores.text("answer").fill_null("")
    found = {LENGTH: answers.str.len_chars().cast(pl.Float64)}
    if "reference" in scores.frame and len(answers) <= _MOST_TEXTS:
        found[OVERLAP] = word_overlap(answers, scores.text("reference"))
    return found


def word_overlap(answers: pl.Series, references: pl.Series) -> pl.Series:
    """The share of the reference's words that the answer holds, by their first five letters.

    Where the reference lists alternatives, the best of them counts.
    """
    alternatives = pl.col("text").str.head(400).str.to_lowercase().str.extract_all(r'[^/|;"]+')
    words = (
        pl.LazyFrame({"text": references})
        .with_row_index("row")
        .with_columns(alternatives)
        .explode("text")
        .with_row_index("alternative")
        .with_columns(pl.col("text").str.extract_all(r"\w+"))
        .explode("text")
        .filter(~pl.col("text").is_in(_SMALL_WORDS))
        .collect()
    )
    rows, groups = words["row"].to_numpy(), words["alternative"].to_numpy()
    texts = answers.str.to_lowercase().gather(rows)
    held = pl.lit(texts).str.contains(pl.col("text").str.head(5), literal=True)
    found = words.select(held).to_series().to_numpy()
    shares = np.bincount(groups, found) / np.maximum(np.bincount(groups), 1)
    best = np.zeros(len(answers))
    np.maximum.at(best, rows, shares[groups])
    return pl.Series(best)
