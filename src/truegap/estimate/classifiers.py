"""The estimators for a classifier: accuracy, precision, recall, F1, macro-F1 and the AUC.

They work on the columns that `core.scores.ClassifierColumns` describes.
"""

from dataclasses import replace
from math import inf

import numpy as np
import polars as pl

from truegap.core.cases import Cases, Pairs
from truegap.core.messages import Ambiguous, InputError, Message, Option, UserText, listing
from truegap.core.scores import ClassifierColumns, Scores
from truegap.core.spec import Metric, Scale
from truegap.estimate.answer_level import (
    LinearisedEstimator,
    answer_rows,
    case_means,
    case_weights,
    cases_with_answers,
)
from truegap.estimate.means import Mean
from truegap.estimate.study import Study
from truegap.stats.estimate import Fit
from truegap.stats.influence import (
    NO_CLASS,
    Linearised,
    auc,
    conditional_rate,
    fit_f1,
    fit_proportion,
    linearised_f1,
    macro_f1,
    placements,
)
from truegap.stats.means import fit_paired_gap, fit_score
from truegap.stats.sample import Floats, Sample

# The column that says whether each prediction is the true class.
RIGHT_COLUMN = "_right"

_TRUTH, _PREDICTION, _POSITIVE_CLASS = pl.col("_truth"), pl.col("_prediction"), pl.col("_positive")
_SCORE = pl.col("score")
_IS_POSITIVE = pl.col("_is_positive").cast(pl.Float64)
# For precision, recall and F1, an answer's score says whether it is right about the positive class.
_TRUE_POSITIVE = _SCORE * _IS_POSITIVE
_FALSE_POSITIVE = (1 - _SCORE) * (1 - _IS_POSITIVE)


class Accuracy(Mean):
    """The share of predictions that are right, which is an ordinary pass rate."""

    words = "accuracy"

    def prepared(self, scores: Scores) -> Scores:
        _require_classes(scores, self.words)
        return _with_score(scores, pl.col(RIGHT_COLUMN))


class _PositiveClassRate(LinearisedEstimator):
    """The true positives, as a share of the answers in a subclass's `denominator`."""

    name: str
    denominator: pl.Expr

    def prepared(self, scores: Scores) -> Scores:
        _require_classes(scores, self.name)
        positive = _require_positive_class(scores, self.name)
        self.words = Message("{} for class {}", self.name, UserText(positive))
        frame = scores.frame.with_columns(_is_positive=_TRUTH == _POSITIVE_CLASS)
        right = (_PREDICTION == _POSITIVE_CLASS) == pl.col("_is_positive")
        return _with_score(replace(scores, frame=frame), right)

    def cases(self, study: Study) -> dict[str, Cases]:
        return cases_with_answers(study.scores, "_is_positive")

    def defined(self, cases: Cases) -> bool:
        return bool(self._counts(cases)[1].any())

    def linearise(self, cases: Cases, weights: Floats) -> Linearised:
        return conditional_rate(*self._counts(cases), weights)

    def fit(self, study: Study, cases: Cases, conservative: bool) -> Fit:
        hits, eligible = self._counts(cases)
        if _is_binomial(study, cases):
            counts = [eligible.sum() - hits.sum(), hits.sum()]
            return fit_score(Sample.of([0, 1], counts), (0, 1), True, conservative)
        rate = conditional_rate(hits, eligible, case_weights(cases, study.design.weights))
        [influence] = study.samples(cases, pl.Series(rate.influence))
        return fit_proportion(rate, influence, "effective-wilson", conservative)

    def _counts(self, cases: Cases) -> tuple[Floats, Floats]:
        """What each case adds to the numerator and to the denominator."""
        answers = answer_rows(cases).with_columns(_SCORE.fill_null(cases.failure or 0.0))
        hits, eligible = case_means(cases, answers, _TRUE_POSITIVE, self.denominator)
        return hits.to_numpy(), eligible.to_numpy()


class Precision(_PositiveClassRate):
    """TP / (TP + FP): the share of the predicted positives that are positive."""

    name, denominator = "precision", _TRUE_POSITIVE + _FALSE_POSITIVE
    needs = "a case that is predicted to be of that class"


class Recall(_PositiveClassRate):
    """TP / (TP + FN): the share of the positives that are predicted to be.

    Both versions have the same positive cases, so a gap is a paired pass/fail gap on those.
    """

    name, denominator = "recall", _IS_POSITIVE
    needs = "a case that is of that class"

    def changes(self, study: Study, pairs: Pairs) -> pl.Series:
        old, new = (self._counts(side)[1] for side in (pairs.old, pairs.new))
        return pairs.differences * pl.Series((old > 0) & (new > 0))

    def gap(self, study: Study, pairs: Pairs, conservative: bool) -> Fit:
        if pairs.paired and _is_binomial(study, pairs.old) and _is_binomial(study, pairs.new):
            old_hits, positives = self._counts(pairs.old)
            new_hits, new_positives = self._counts(pairs.new)
            if positives.any() and (positives == new_positives).all():
                changes = (new_hits - old_hits)[positives > 0].astype(int)
                counts = np.bincount(changes + 1, minlength=3)
                return fit_paired_gap(Sample.of([-1, 0, 1], counts), (0, 1), True, conservative)
        return super().gap(study, pairs, conservative)


class F1(_PositiveClassRate):
    """2·TP / (2·TP + FP + FN), estimated as a function of the Jaccard index TP / (TP + FP + FN)."""

    name, denominator = "F1", _IS_POSITIVE + _FALSE_POSITIVE
    needs = "a case that is of that class, or is predicted to be"

    def linearise(self, cases: Cases, weights: Floats) -> Linearised:
        return linearised_f1(super().linearise(cases, weights))

    def fit(self, study: Study, cases: Cases, conservative: bool) -> Fit:
        return fit_f1(super().fit(study, cases, conservative))


class MacroF1(LinearisedEstimator):
    """The mean F1 of the classes that occur in the truth, which are the same in every version."""

    words = "macro-F1"
    needs = "cases of two classes or more"

    def prepared(self, scores: Scores) -> Scores:
        _require_classes(scores, self.words)
        return _with_score(scores, pl.col(RIGHT_COLUMN))

    def cases(self, study: Study) -> dict[str, Cases]:
        return cases_with_answers(study.scores, "_truth", "_prediction")

    def defined(self, cases: Cases) -> bool:
        return answer_rows(cases)["_truth"].n_unique() > 1

    def linearise(self, cases: Cases, weights: Floats) -> Linearised:
        prediction = pl.when(_SCORE.is_not_null()).then(_PREDICTION.to_physical())
        answers = answer_rows(cases)
        codes = answers.select(
            _TRUTH.to_physical(), prediction.cast(pl.Int64).fill_null(NO_CLASS), "case_index"
        )
        truth, predicted, indices = (column.to_numpy().astype(np.intp) for column in codes)
        return macro_f1(truth, predicted, indices, answers["share"].to_numpy(), weights)

    def fit(self, study: Study, cases: Cases, conservative: bool) -> Fit:
        statistic = self.linearised(study, cases)
        return fit_proportion(statistic, study.sample(cases), "jackknife-wilson", conservative)


class Auc(LinearisedEstimator):
    """The area under the ROC curve: the chance that a positive case outranks a negative one."""

    words = "AUC"
    needs = "both a positive and a negative case"

    def prepared(self, scores: Scores) -> Scores:
        """An answer's score becomes its placement value within its version."""
        frame, ranking = scores.frame, pl.col("_confidence")
        predicts_classes = _classifier(scores, self.words).predicts_classes
        if predicts_classes and frame["_prediction"].drop_nulls().n_unique() <= 2:
            # A yes or no is a confidence with two levels.
            ranking = (_PREDICTION == _POSITIVE_CLASS).cast(pl.Float64)
        else:
            _require_confidences(scores, self.words)
        _require_positive_class(scores, self.words)
        frame = frame.with_columns(_is_positive=_TRUTH == _POSITIVE_CLASS, _ranking=ranking)
        score = np.full(frame.height, np.nan)
        rows = frame.select("version", _IS_POSITIVE, "_ranking").with_row_index()
        for answers in rows.drop_nulls().partition_by("version", include_key=False):
            index, positive, confidence = (column.to_numpy() for column in answers)
            score[index] = placements(positive, confidence, np.ones(len(index)))
        scores = replace(scores, frame=frame)
        return _with_score(scores, pl.Series(score).fill_nan(None), pass_fail=False)

    def cases(self, study: Study) -> dict[str, Cases]:
        return cases_with_answers(study.scores, "_is_positive", "_ranking")

    def defined(self, cases: Cases) -> bool:
        return answer_rows(cases)["_is_positive"].n_unique() > 1

    def linearise(self, cases: Cases, weights: Floats) -> Linearised:
        # An unscored answer that counts as a failure is ranked as wrongly as possible.
        worst = pl.when("_is_positive").then(-inf).otherwise(inf)
        ranking = pl.when(_SCORE.is_null()).then(worst).otherwise("_ranking")
        answers = answer_rows(cases).select(_IS_POSITIVE, ranking, "case_index", "share")
        positive, confidence, indices, shares = (column.to_numpy() for column in answers)
        return auc(positive, confidence, indices.astype(np.intp), shares, weights)

    def fit(self, study: Study, cases: Cases, conservative: bool) -> Fit:
        statistic = self.linearised(study, cases)
        return fit_proportion(statistic, study.sample(cases), "delong-wilson", conservative)


def _is_binomial(study: Study, cases: Cases) -> bool:
    """Whether the cases are single, independent and unweighted answers that can be counted."""
    whole = cases.pass_fail and cases.failure in (None, 0, 1)
    return whole and not study.design.weights and "cluster" not in cases.frame


def _with_score(scores: Scores, score: pl.Expr | pl.Series, pass_fail: bool = True) -> Scores:
    """The table with this `score` from 0 to 1, as a metric that is named after its statistic."""
    name = scores.metric.statistic
    metric = Metric(name, Scale(0.0, 1.0, pass_fail), statistic=name)
    frame = scores.frame.with_columns(score=score.cast(pl.Float64))
    return replace(scores, frame=frame, metric=metric)


def _classifier(scores: Scores, statistic: str) -> ClassifierColumns:
    if scores.classifier is None:
        raise InputError(
            "Only a classifier has {}. Name its columns with {} and {}.",
            statistic,
            Option("prediction"),
            Option("truth"),
        )
    return scores.classifier


def _require_classes(scores: Scores, statistic: str) -> None:
    if not _classifier(scores, statistic).predicts_classes:
        raise InputError(
            "The predictions are confidences and not classes, so they have no {}. Use {}, or turn "
            "them into classes at a threshold.",
            statistic,
            Option("statistic", "auc"),
        )


def _require_confidences(scores: Scores, statistic: str) -> None:
    if not _classifier(scores, statistic).has_confidences:
        raise InputError(
            "The predictions are classes, and {} ranks the cases by how sure the classifier was. "
            "Name the column of its confidence with {}.",
            statistic,
            Option("prediction"),
        )


def _require_positive_class(scores: Scores, statistic: str) -> str:
    if (positive := _classifier(scores, statistic).positive) is None:
        classes = scores.frame["_truth"].drop_nulls().unique().sort()
        question = Message(
            "Name the class for {}. The classes are {}. To weigh them all alike, use macro-f1.",
            statistic,
            listing(classes, 10),
        )
        raise Ambiguous(question, "positive", list(map(str, classes)))
    return positive
