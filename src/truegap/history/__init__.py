"""`truegap.history`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated

from truegap.core.calls import given_options, public
from truegap.core.options import Declaration, Mix, Names, ScaleOption, StudyOptions, Unpaired
from truegap.core.units import Amount

if TYPE_CHECKING:
    from truegap.history.analysis import History


# MERGED: The options of `history`.


class HistoryOptions(StudyOptions, total=False):
    every: Annotated[
        str | None,
        Declaration("Group answers by their own times.", choices=("day", "week", "month")),
    ]
    gate: Annotated[
        Names | None,
        Declaration("Exit 1 unless: not-worse, at-least:80% or at-most:2%.", "RULE", repeats=True),
    ]
    baseline: Annotated[
        str | None,
        Declaration("Catch a slow slide from here. [default: the first run]", "RUN|DATE"),
    ]
    date_column: Annotated[
        str | None, Declaration("The column that holds the run's date.", "COLUMN")
    ]
    date_order: Annotated[
        str | None, Declaration("For dates like 03/04/2026.", choices=("dmy", "mdy", "ymd"))
    ]
    unpaired: Unpaired


# MERGED: `truegap.history`.


@public("history")
def history(
    *sources: object,
    every: str | None = None,
    gate: Names | None = None,
    baseline: str | None = None,
    date_column: str | None = None,
    date_order: str | None = None,
    unpaired: bool = False,
    statistic: str | None = None,
    prediction: str | None = None,
    truth: str | None = None,
    positive: object = None,
    per: str | None = None,
    cluster: str | None = None,
    by: str | None = None,
    weights: Mix | None = None,
    missing: str | None = None,
    labels: object = None,
    signal: Names | None = None,
    random_labels: bool = False,
    false_fail: Amount | None = None,
    false_pass: Amount | None = None,
    confidence: Amount = 0.95,
    method: str | None = None,
    seed: int = 0,
    metric: Names | None = None,
    metrics: Mapping[str, Mapping[str, object]] | None = None,
    scale: ScaleOption | None = None,
    lower_is_better: bool | None = None,
    unscored: str | float | Sequence[str | float] | None = None,
    map: str | Mapping[str, float] | None = None,
    case_column: str | None = None,
    version_column: str | None = None,
    question_column: str | None = None,
    answer_column: str | None = None,
    reference_column: str | None = None,
    where: Names | None = None,
    pair_by: str | None = None,
    task: Names | None = None,
    filter: str | None = None,
    split: str | None = None,
    records: str | None = None,
    sheet: str | None = None,
    separator: str | None = None,
) -> "History":
    """The score over time, and whether its latest level is proven worse, and since when.

    Each run, or with `every` each day, week or month, gets its score. Every recent stretch is set
    against the periods before it, back to the `baseline`, with one chance of a false alarm however
    often you read it. Dates come from a column, a harness's log or the files' names; Python
    sources that have none are taken in the order given.

    >>> runs = [[0] * fails + [1] * (200 - fails) for fails in (10, 14, 18, 22, 26)]
    >>> result = history(*runs)
    >>> result.verdict, result.slide
    ('worse', True)
    """
    given = given_options(HistoryOptions, locals())
    from truegap.history.analysis import history
    from truegap.pipeline import under_every_reading

    return under_every_reading(history, sources, given)
