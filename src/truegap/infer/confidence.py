"""A classifier's `score` is how sure it was, which is no measure of whether it was right."""

import re
from itertools import product

import polars as pl

from truegap.errors import Ambiguous, quoted
from truegap.formats.table import Table
from truegap.spec.roles import key

PREDICTION = re.compile(r"y?(pred|predicted|predictions?)(label|class|intent|category)?|yhat")
# These are a classifier's only where they hold a few classes.
_OUTPUT = re.compile(r"(model)?(output|answer|response|label|class)")
TRUTH = re.compile(
    r"(true|gold|actual|expected)?(labels?|class|intent|category)|y(true)?|(ground)?truth|gold"
    r"|actual|expected|target|reference"
)


def refuse_confidence(table: Table, score: str) -> None:
    """A grader gives all right predictions one mark. A confidence varies among them."""
    frame = table.frame
    if not (truths := [column for column in frame.columns if TRUTH.fullmatch(key(column))]):
        return
    first = frame.head(1000)
    predictions = [column for column in frame.columns if PREDICTION.fullmatch(key(column))] or [
        cells.name
        for cells in first
        if _OUTPUT.fullmatch(key(cells.name)) and 10 * cells.n_unique() <= len(cells)
    ]
    for prediction, truth in product(predictions, truths):
        if prediction == truth:
            continue
        said, meant = class_names(frame[prediction]), class_names(frame[truth])
        right = frame[score].filter(said == meant).cast(pl.String).str.replace(",", ".")
        marks = right.cast(pl.Float64, strict=False).drop_nulls().round(5)
        # Whole numbers may be ratings, unless they are large enough to be percentages.
        varies = marks.n_unique() > 1 and ((marks % 1 != 0) | (marks > 10)).any()
        if 10 * len(marks) >= frame.height and varies:
            raise Ambiguous(
                f"{table.name}: {quoted(score)} varies among right predictions, so it may be the "
                "classifier's confidence, and a rise in it no gain.\n"
                f"To judge the predictions, add --prediction {quoted(prediction)} --truth "
                f"{quoted(truth)}. If it is a grader's mark, add --metric {score}.",
                "prediction",
                [prediction],
            )


def class_names(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.String).str.strip_chars().str.to_lowercase()
