"""What a classifier's statistics share, and the plainest of them: accuracy."""

from dataclasses import replace
from math import inf

import numpy as np
import polars as pl

from truegap.core.cases import Cases, Pairs
from truegap.core.messages import InputError, Message, Option, UserText, listing
from truegap.core.scores import Scores
from truegap.core.spec import Metric, Scale
from truegap.estimate.means import Mean, Smooth, answers_of, case_means, case_weights, with_answers
from truegap.estimate.study import Study
from truegap.stats.estimate import Fit
from truegap.stats.influence import (
    NO_CLASS,
    Influence,
    auc,
    f1_influence,
    fit_f1,
    fit_share,
    macro_f1,
    placements,
    rate_among,
)
from truegap.stats.means import fit_paired_gap, fit_score
from truegap.stats.sample import Floats, Sample

# MERGED: What a classifier's statistics share, and the plainest of them: accuracy.


TRUTH, PREDICTION, POSITIVE = pl.col("_truth"), pl.col("_prediction"), pl.col("_positive")


class Accuracy(Mean):
    words = "accuracy"

    def prepared(self, scores: Scores) -> Scores:
        require(scores, self.words, "_prediction")
        return scored_by(scores, pl.col("_right"))


def require(scores: Scores, words: str, *columns: str) -> None:
    """Refuse a table that lacks one of the columns that a classifier's reading gives."""
    frame = scores.frame
    if "_truth" not in frame:
        raise InputError(
            "Only a classifier has {}. Name its columns with {} and {}.",
            words,
            Option("prediction"),
            Option("truth"),
        )
    classes = listing(frame["_truth"].unique().sort(), 10)
    refusals = {
        "_prediction": Message(
            "The predictions are confidences and not classes, so they have no {}. Use {}, or turn "
            "them into classes at a threshold.",
            words,
            Option("statistic", "auc"),
        ),
        "_confidence": Message(
            "The predictions are classes, and {} ranks the cases by how sure the classifier was. "
            "Name "
            "the column of its confidence with {}.",
            words,
            Option("prediction"),
        ),
        "_positive": Message(
            "Name the class for {words} with {positive}. The classes are {classes}. {statistic} "
            "weighs them all alike.",
            words=words,
            positive=Option("positive"),
            classes=classes,
            statistic=Option("statistic", "macro-f1"),
        ),
    }
    for column in columns:
        if column not in frame:
            raise InputError(refusals[column])


def scored_by(scores: Scores, score: pl.Expr | pl.Series, pass_fail: bool = True) -> Scores:
    """The table as the metric of its statistic, with each answer's `score` from 0 to 1."""
    name = scores.metric.statistic
    metric = Metric(name, Scale(0.0, 1.0, pass_fail), statistic=name)
    return replace(
        scores, frame=scores.frame.with_columns(score=score.cast(pl.Float64)), metric=metric
    )


# MERGED: Precision, recall and F1 of one class. Each is a rate among some of the cases.


# An answer's score says whether it is right about the one class.
_REAL = pl.col("_real").cast(pl.Float64)
_FOUND = pl.col("score") * _REAL
_FALSE_ALARM = (1 - pl.col("score")) * (1 - _REAL)


class _Rate(Smooth):
    """The positives found, as a share of the answers that it is `among`."""

    name: str
    among: pl.Expr

    def prepared(self, scores: Scores) -> Scores:
        require(scores, self.name, "_prediction", "_positive")
        self.words = Message("{} for class {}", self.name, UserText(scores.frame["_positive"][0]))
        scores = replace(scores, frame=scores.frame.with_columns(_real=TRUTH == POSITIVE))
        return scored_by(scores, (PREDICTION == POSITIVE) == pl.col("_real"))

    def cases(self, study: Study) -> dict[str, Cases]:
        return with_answers(study.scores, "_real")

    def counts(self, cases: Cases) -> tuple[Floats, Floats]:
        answers = answers_of(cases).with_columns(pl.col("score").fill_null(cases.failure or 0.0))
        found, among = case_means(cases, answers, _FOUND, self.among)
        return found.to_numpy(), among.to_numpy()

    def defined(self, cases: Cases) -> bool:
        return bool(self.counts(cases)[1].any())

    def influence(self, cases: Cases, weights: Floats) -> Influence:
        return rate_among(*self.counts(cases), weights)

    def fit(self, study: Study, cases: Cases, conservative: bool) -> Fit:
        found, among = self.counts(cases)
        if _countable(study, cases):
            counts = [among.sum() - found.sum(), found.sum()]
            return fit_score(Sample.of([0, 1], counts), (0, 1), True, conservative)
        rate = rate_among(found, among, case_weights(cases, study.design.weights))
        [sample] = study.samples(cases, pl.Series(rate.pulls))
        return fit_share(rate, sample, "effective-wilson", conservative)


def _countable(study: Study, cases: Cases) -> bool:
    """Whether the cases are single, independent answers, whose counts have exact methods."""
    plain = cases.pass_fail and cases.failure in (None, 0, 1)
    return plain and not study.design.weights and "cluster" not in cases.frame


class Precision(_Rate):
    name, among = "precision", _FOUND + _FALSE_ALARM
    needs = "a case that is predicted to be of that class"


class Recall(_Rate):
    name, among = "recall", _REAL
    needs = "a case that is of that class"

    def changes(self, study: Study, pairs: Pairs) -> pl.Series:
        old, new = (self.counts(side)[1] for side in (pairs.old, pairs.new))
        return pairs.differences * pl.Series((old > 0) & (new > 0))

    def gap(self, study: Study, pairs: Pairs, conservative: bool) -> Fit:
        if pairs.paired and _countable(study, pairs.old) and _countable(study, pairs.new):
            (before, old), (after, new) = self.counts(pairs.old), self.counts(pairs.new)
            if old.any() and (old == new).all():
                counts = np.bincount((after - before)[old > 0].astype(int) + 1, minlength=3)
                return fit_paired_gap(Sample.of([-1, 0, 1], counts), (0, 1), True, conservative)
        return super().gap(study, pairs, conservative)


class F1(_Rate):
    """It follows from the share found of the cases that are, or are said to be, of the class."""

    name, among = "F1", _REAL + _FALSE_ALARM
    needs = "a case that is of that class, or is predicted to be"

    def influence(self, cases: Cases, weights: Floats) -> Influence:
        return f1_influence(super().influence(cases, weights))

    def fit(self, study: Study, cases: Cases, conservative: bool) -> Fit:
        return fit_f1(super().fit(study, cases, conservative))


# MERGED: Macro-F1: the mean F1 of the classes that occur in the truth, so the same in every
# version.


class MacroF1(Smooth):
    words = "macro-F1"
    needs = "cases of two classes or more"

    def prepared(self, scores: Scores) -> Scores:
        require(scores, self.words, "_prediction")
        return scored_by(scores, pl.col("_right"))

    def cases(self, study: Study) -> dict[str, Cases]:
        return with_answers(study.scores, "_truth", "_prediction")

    def defined(self, cases: Cases) -> bool:
        return answers_of(cases)["_truth"].n_unique() > 1

    def influence(self, cases: Cases, weights: Floats) -> Influence:
        said = pl.when(pl.col("score").is_not_null()).then(PREDICTION.to_physical())
        answers = answers_of(cases)
        codes = answers.select(
            TRUTH.to_physical(), said.cast(pl.Int64).fill_null(NO_CLASS), "place"
        )
        truth, predicted, places = (column.to_numpy().astype(np.intp) for column in codes)
        return macro_f1(truth, predicted, places, answers["share"].to_numpy(), weights)

    def fit(self, study: Study, cases: Cases, conservative: bool) -> Fit:
        found = self.found(study, cases)
        return fit_share(found, study.sample(cases), "jackknife-wilson", conservative)


# MERGED: The area under the ROC curve: the chance that a positive case outranks a negative one.


_REAL_AUC, _RANKED = pl.col("_real"), pl.col("_ranked")


class Auc(Smooth):
    words = "AUC"
    needs = "both a positive and a negative case"

    def prepared(self, scores: Scores) -> Scores:
        """An answer's score is the share of the other class that it is rightly ranked against."""
        frame, ranked = scores.frame, pl.col("_confidence")
        if "_prediction" in frame and frame["_prediction"].drop_nulls().n_unique() <= 2:
            # Yes or no is a confidence with two levels.
            ranked = (PREDICTION == POSITIVE).cast(pl.Float64)
            require(scores, self.words, "_positive")
        else:
            require(scores, self.words, "_confidence", "_positive")
        frame = frame.with_columns(_real=TRUTH == POSITIVE, _ranked=ranked)
        score = np.full(frame.height, np.nan)
        rows = frame.select("version", _REAL_AUC.cast(pl.Float64), _RANKED).with_row_index()
        for own in rows.drop_nulls().partition_by("version", include_key=False):
            index, real, confidence = (column.to_numpy() for column in own)
            score[index] = placements(real, confidence, np.ones(len(index)))
        return scored_by(replace(scores, frame=frame), pl.Series(score).fill_nan(None), False)

    def cases(self, study: Study) -> dict[str, Cases]:
        return with_answers(study.scores, "_real", "_ranked")

    def defined(self, cases: Cases) -> bool:
        return answers_of(cases)["_real"].n_unique() > 1

    def influence(self, cases: Cases, weights: Floats) -> Influence:
        last = pl.when(_REAL_AUC).then(-inf).otherwise(inf)
        ranked = pl.when(pl.col("score").is_null()).then(last).otherwise(_RANKED)
        answers = answers_of(cases).select(_REAL_AUC.cast(pl.Float64), ranked, "place", "share")
        real, confidence, places, shares = (column.to_numpy() for column in answers)
        return auc(real, confidence, places.astype(np.intp), shares, weights)

    def fit(self, study: Study, cases: Cases, conservative: bool) -> Fit:
        found = self.found(study, cases)
        return fit_share(found, study.sample(cases), "delong-wilson", conservative)
