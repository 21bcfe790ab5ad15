"""What sums up the cases. Each statistic is an `Estimator` in a file of its own."""

import re
from dataclasses import replace
from importlib import import_module

from truegap.core.messages import InputError, Message, Option, UserText
from truegap.core.scores import Scores
from truegap.core.spec import Design, Method
from truegap.estimate.study import Estimator, Use

# Each name, and its class, which is given what the brackets match. Files load only when named.
_STATISTICS = {
    r"mean": "means.Mean",
    r"median": "quantiles.Median",
    r"p(\d{1,2}(?:\.\d+)?)": "quantiles.Percentile",
    r"pass([@^])(\d{1,6})": "means.PassAtK",
    r"accuracy": "classifiers.Accuracy",
    r"precision": "classifiers.Precision",
    r"recall": "classifiers.Recall",
    r"f1": "classifiers.F1",
    r"macro-?f1|f1-macro": "classifiers.MacroF1",
    r"auc|roc-auc|auroc": "classifiers.Auc",
}
_NAMES = (
    "mean, median, a percentile such as p95, pass@K, pass^K, or for a classifier accuracy, "
    "precision, recall, f1, macro-f1 or auc"
)


def plain_name(name: str) -> str:
    """
    >>> plain_name(" Macro_F1")
    'macro-f1'
    """
    return re.sub(r"[_ ]", "-", name.strip().lower())


def find_statistic(name: str) -> Estimator | None:
    for pattern, place in _STATISTICS.items():
        if found := re.fullmatch(pattern, plain_name(name)):
            return _made(place, *found.groups())
    return None


def _made(place: str, *parts: str) -> Estimator:
    file, kind = place.split(".")
    statistic: Estimator = getattr(import_module(f"truegap.estimate.{file}"), kind)(*parts)
    return statistic


def with_statistic(scores: Scores, name: str | None = None) -> tuple[Scores, Estimator]:
    """The statistic of this name, or else the metric's own, and the table as it takes it."""
    metric, plain = scores.metric, plain_name(name or scores.metric.statistic)
    if plain == "mean" and metric.column == "_right":
        # What a classifier's answers average to is its accuracy.
        plain = "accuracy"
    if (statistic := find_statistic(plain)) is None:
        raise InputError(
            "{} is {}, but must be one of {}.", Option("statistic"), UserText(name or plain), _NAMES
        )
    if metric.per is not None:
        if plain != "mean":
            raise InputError(
                "{} gives a ratio of sums, which has no {}. Leave one out.", Option("per"), plain
            )
        statistic = _made("means.Ratio")
    return statistic.prepared(replace(scores, metric=replace(metric, statistic=plain))), statistic


def refuse_invalid(
    statistic: Estimator, scores: Scores, design: Design, method: Method, corrects: bool
) -> None:
    """The one refusal of a statistic in a design for which it has no valid interval."""
    name = statistic.words
    asked: dict[Use, bool] = {
        "labels": corrects,
        "sequential": design.sequential,
        "engine": scores.aggregated,
        "bootstrap": method.name == "bootstrap",
    }
    refusals: dict[Use, str] = {
        "labels": Message(
            "A correction for the grader works on means, and not on {}. Leave out the labels or "
            "error "
            "rates, or choose the mean with {}.",
            name,
            Option("statistic"),
        ),
        "sequential": Message(
            "{} needs intervals that hold far out in the tails, from the first few cases on, and "
            "those of {} do not. Leave out one of the two.",
            Option("sequential", True),
            name,
        ),
        "engine": engine_refusal(name),
        "bootstrap": Message(
            "{} bootstrap is for means and medians, and {} has an interval of its own. Leave out "
            "{}.",
            Option("method"),
            name,
            Option("method"),
        ),
    }
    for use, wanted in asked.items():
        if wanted and use not in statistic.allows:
            raise InputError(refusals[use])


def engine_refusal(name: str) -> str:
    return (
        f"A frame that stays in its engine gives each case's mean, and {name} needs each answer. "
        "Collect the frame first."
    )
