"""The options of `rank` and `side-by-side`."""

from typing import Annotated, TypedDict

from truegap.spec.options.option import Option
from truegap.spec.options.reading import CaseColumn, Separator, Sheet
from truegap.spec.options.study import (
    By,
    Cluster,
    Confidence,
    Gap,
    New,
    Old,
    StudyOptions,
    Unpaired,
    Weights,
)


class RankOptions(StudyOptions, total=False):
    baseline: Annotated[str | None, Option("Also judge each version against this one.", "VERSION")]
    gap: Gap
    unpaired: Unpaired


class SideBySideOptions(TypedDict, total=False):
    old: Old
    new: New
    gate: Annotated[
        str | None,
        Option(
            "Exit 1 unless: better, not-worse or within:2% (a win rate proven above 48%).", "RULE"
        ),
    ]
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
    verdict_column: Annotated[str | None, Option("The column that holds A, B or tie.", "COLUMN")]
    order_column: Annotated[str | None, Option("The column that says which came first.", "COLUMN")]
    case_column: CaseColumn
    letters: Annotated[
        str | None,
        Option(
            "What A and B stay with when the order is swapped.", choices=("versions", "positions")
        ),
    ]
    sheet: Sheet
    separator: Separator
