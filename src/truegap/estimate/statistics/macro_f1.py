"""Macro-F1: the mean F1 of the classes that occur in the truth, so the same in every version."""

import numpy as np
import polars as pl

from truegap.estimate.statistics.answers import answers_of, with_answers
from truegap.estimate.statistics.classifier import PREDICTION, TRUTH, require, scored_by
from truegap.estimate.statistics.smooth import Smooth
from truegap.estimate.study import Study
from truegap.scores.cases import Cases
from truegap.scores.table import Scores
from truegap.stats.classifiers import NO_CLASS, macro_f1
from truegap.stats.estimate import Fit
from truegap.stats.influence import Influence, fit_share
from truegap.stats.sample import Floats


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
