"""The options of `rank` and `side-by-side`."""

from typing import Annotated, TypedDict

from truegap.spec.options.option import Names, Option
from truegap.spec.options.reading import CaseColumn, Separator, Sheet
from truegap.spec.options.study import (
    By,
    Cluster,
    Confidence,
    Gap,
    Labels,
    New,
    Old,
    RandomLabels,
    StudyOptions,
    Unpaired,
    Weights,
)

VerdictColumn = Annotated[str | None, Option("The column that holds A, B or tie.", "COLUMN")]
OrderColumn = Annotated[str | None, Option("The column that says which came first.", "COLUMN")]
Letters = Annotated[
    str | None,
    Option("What A and B stay with when the order is swapped.", choices=("versions", "positions")),
]


class RankOptions(StudyOptions, total=False):
    baseline: Annotated[str | None, Option("Also judge each version against this one.", "VERSION")]
    gap: Gap
    unpaired: Unpaired
    verdict_column: VerdictColumn
    order_column: OrderColumn
    letters: Letters


class SideBySideOptions(TypedDict, total=False):
    old: Old
    new: New
    gate: Annotated[
        Names,
        Option(
            "Exit 1 unless: better, not-worse, within:2% (a win rate proven above 48%) or "
            "at-least:55%.",
            "RULE",
            repeats=True,
        ),
    ]
    labels: Labels
    random_labels: RandomLabels
    confidence: Confidence
    missing: Annotated[
        str | None,
        Option(
            "Leave out missing verdicts, or count them as losses. [default: check both]",
            choices=("drop", "fail"),
        ),
    ]
    cluster: Cluster
    by: By
    weights: Weights
    verdict_column: VerdictColumn
    order_column: OrderColumn
    case_column: CaseColumn
    letters: Letters
    sheet: Sheet
    separator: Separator
