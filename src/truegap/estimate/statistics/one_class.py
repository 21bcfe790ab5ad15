"""Precision, recall and F1 of one class. Each is a rate among some of the cases."""

from dataclasses import replace

import numpy as np
import polars as pl

from truegap.errors import quoted
from truegap.estimate.statistics.answers import answers_of, case_means, with_answers
from truegap.estimate.statistics.classifier import POSITIVE, PREDICTION, TRUTH, require, scored_by
from truegap.estimate.statistics.smooth import Smooth, case_weights
from truegap.estimate.study import Study
from truegap.scores.cases import Cases
from truegap.scores.pairs import Pairs
from truegap.scores.table import Scores
from truegap.stats.classifiers import f1_influence, fit_f1, rate_among
from truegap.stats.estimate import Fit
from truegap.stats.influence import Influence, fit_share
from truegap.stats.means import fit_paired_gap, fit_score
from truegap.stats.sample import Floats, Sample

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
        self.words = f"{self.name} for class {quoted(scores.frame['_positive'][0])}"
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
