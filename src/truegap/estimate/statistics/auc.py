"""The area under the ROC curve: the chance that a positive case outranks a negative one."""

from dataclasses import replace
from math import inf

import numpy as np
import polars as pl

from truegap.estimate.statistics.answers import answers_of, with_answers
from truegap.estimate.statistics.classifier import POSITIVE, PREDICTION, TRUTH, require, scored_by
from truegap.estimate.statistics.smooth import Smooth
from truegap.estimate.study import Study
from truegap.scores.cases import Cases
from truegap.scores.table import Scores
from truegap.stats.classifiers import auc, placements
from truegap.stats.estimate import Fit
from truegap.stats.influence import Influence, fit_share
from truegap.stats.sample import Floats

_REAL, _RANKED = pl.col("_real"), pl.col("_ranked")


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
        rows = frame.select("version", _REAL.cast(pl.Float64), _RANKED).with_row_index()
        for own in rows.drop_nulls().partition_by("version", include_key=False):
            index, real, confidence = (column.to_numpy() for column in own)
            score[index] = placements(real, confidence, np.ones(len(index)))
        return scored_by(replace(scores, frame=frame), pl.Series(score).fill_nan(None), False)

    def cases(self, study: Study) -> dict[str, Cases]:
        return with_answers(study.scores, "_real", "_ranked")

    def defined(self, cases: Cases) -> bool:
        return answers_of(cases)["_real"].n_unique() > 1

    def influence(self, cases: Cases, weights: Floats) -> Influence:
        last = pl.when(_REAL).then(-inf).otherwise(inf)
        ranked = pl.when(pl.col("score").is_null()).then(last).otherwise(_RANKED)
        answers = answers_of(cases).select(_REAL.cast(pl.Float64), ranked, "place", "share")
        real, confidence, places, shares = (column.to_numpy() for column in answers)
        return auc(real, confidence, places.astype(np.intp), shares, weights)

    def fit(self, study: Study, cases: Cases, conservative: bool) -> Fit:
        found = self.found(study, cases)
        return fit_share(found, study.sample(cases), "delong-wilson", conservative)
