"""What a classifier's statistics share, and the plainest of them: accuracy."""

from dataclasses import replace

import polars as pl

from truegap.errors import InputError, listing
from truegap.estimate.statistics.mean import Mean
from truegap.scores.table import Scores
from truegap.spec.metric import Metric
from truegap.spec.scale import Scale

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
            f"Only a classifier has {words}. Name its columns with --prediction and --truth."
        )
    classes = listing(frame["_truth"].unique().sort(), 10)
    refusals = {
        "_prediction": f"The predictions are confidences and not classes, so they have no {words}. "
        "Use --statistic auc, or turn them into classes at a threshold.",
        "_confidence": f"The predictions are classes, and {words} ranks the cases by how sure "
        "the classifier was. Name the column of its confidence with --prediction.",
        "_positive": f"Name the class for {words} with --positive. The classes are {classes}. "
        "--statistic macro-f1 weighs them all alike.",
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
