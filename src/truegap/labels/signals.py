"""What else is known about an answer, that may say how people would label it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from truegap.core.cases import Cases
from truegap.core.messages import InputError, Option, UserText
from truegap.core.names import WORDS, key
from truegap.core.scores import TEXTS, Scores
from truegap.labels.values import Labels
from truegap.stats.labelled_sample import Flags
from truegap.stats.sample import Codes, Floats
from truegap.stats.two_phase import by_verdict

# MERGED: Each version's scores and labels, as arrays with one place for every case.


@dataclass(frozen=True, eq=False)
class Side:
    """One version. Its answers are in `rows` of the table, and belong to the cases `codes`.

    The other arrays are indexed by case. `scores` is NaN where the grader gave none. `low` and
    `high` are the mean label with ambiguous ones read at their lowest and highest; a case with
    neither score nor label has a failure's. `marked` holds the places in `rows` that have a label.
    """

    cases: Cases
    rows: Codes
    codes: Codes
    scores: Floats
    marked: Codes
    labelled: Flags
    low: Floats
    high: Floats

    @cached_property
    def scored(self) -> Flags:
        return np.asarray(~np.isnan(self.scores))

    @cached_property
    def row_of(self) -> Codes:
        """One row of the table for each case; 0 for a case that the version lacks."""
        rows = np.zeros(len(self.scores), np.intp)
        rows[self.codes] = self.rows
        return rows

    @cached_property
    def answers(self) -> Codes:
        return np.bincount(self.codes, minlength=len(self.scores))


class LabelArrays:
    """Cases are numbered as they first appear; each side's `cases` carry that number as `code`."""

    def __init__(self, scores: Scores, cases: dict[str, Cases], labels: Labels) -> None:
        self.scores, self.labels = scores, labels
        frame = scores.frame
        rows = {name: np.flatnonzero((frame["version"] == name).to_numpy()) for name in cases}
        if _aligned(cases):
            self._ids = next(iter(cases.values())).frame["case"]
            codes = dict.fromkeys(cases, np.arange(len(self._ids)))
        else:
            self._ids = frame["case"]
            codes = {name: self._numbering.codes[own] for name, own in rows.items()}
        self.size = max(int(own.max()) for own in codes.values()) + 1
        self.ambiguous: Flags = labels.ambiguous.to_numpy()
        self._values = labels.values.to_numpy()
        self._given = ~np.isnan(self._values) | self.ambiguous
        self.sides = {name: self._side(cases[name], rows[name], codes[name]) for name in cases}

    def codes_of(self, ids: pl.Series) -> Codes:
        """The number of each case; -1 for one that is not in these results."""
        return (
            np.arange(self.size)
            if len(ids) == self.size and ids.equals(self._ids)
            else self._numbering(ids)
        )

    @cached_property
    def _numbering(self) -> "_Numbering":
        return _Numbering(self._ids)

    def _side(self, cases: Cases, rows: Codes, codes: Codes) -> Side:
        own = codes if len(rows) == cases.size else self.codes_of(cases.frame["case"])
        scores = np.full(self.size, np.nan)
        scores[own] = cases.frame["score"].to_numpy()
        marked = np.flatnonzero(self._given[rows])
        seen, places, counts = np.unique(codes[marked], return_inverse=True, return_counts=True)
        labelled = np.zeros(self.size, bool)
        labelled[seen] = True

        def reading(ambiguous: float) -> Floats:
            means = np.full(self.size, self.scores.failure)
            values = np.where(self.ambiguous[rows[marked]], ambiguous, self._values[rows[marked]])
            means[seen] = np.bincount(places, values) / counts
            return means

        low = reading(self.scores.scale.low)
        high = reading(self.scores.scale.high) if self.ambiguous.any() else low
        # In one order, versions with the same cases pair up without a join.
        frame = cases.frame.hstack([pl.Series("code", own)])
        numbered = replace(cases, frame=frame if frame["code"].is_sorted() else frame.sort("code"))
        return Side(numbered, rows, codes, scores, marked, labelled, low, high)


class _Numbering:
    """Numbers for cases, in the order in which they first appear in `ids`.

    Ids go by their 64-bit hashes, which sort several times faster than they join.
    """

    def __init__(self, ids: pl.Series) -> None:
        hashes = ids.hash().to_numpy()
        order = np.argsort(hashes)
        hashes = hashes[order]
        new = np.concatenate([[True], hashes[1:] != hashes[:-1]])
        firsts = np.minimum.reduceat(order, np.flatnonzero(new))
        self._hashes = hashes[new]
        self._numbers = (np.cumsum(np.bincount(firsts, minlength=len(ids))) - 1)[firsts]
        self.codes: Codes = np.empty(len(ids), np.intp)
        self.codes[order] = self._numbers[np.cumsum(new) - 1]

    def __call__(self, ids: pl.Series) -> Codes:
        hashes = ids.hash().to_numpy()
        order = np.argsort(hashes)
        places = np.empty(len(ids), np.intp)
        places[order] = np.searchsorted(self._hashes[:-1], hashes[order])
        return np.where(self._hashes[places] == hashes, self._numbers[places], -1)


def _aligned(cases: dict[str, Cases]) -> bool:
    """Whether each version has one row for each of the same cases, in the same order."""
    first, *others = (side.frame["case"] for side in cases.values())
    single = all(side.rows == side.size for side in cases.values())
    return single and all(first.equals(other) for other in others)


# MERGED: What else is known about an answer, that may say how people would label it.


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
        if (column := scores.column(name, Option("signal"))) in labels.columns:
            raise InputError(
                "{} names {}, which holds the labels themselves.", Option("signal"), UserText(name)
            )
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
            "{} names {}, which is empty for too many answers. A signal helps only if it is known "
            "for the unlabelled answers too.",
            Option("signal"),
            UserText(column),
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
