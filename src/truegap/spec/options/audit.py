"""The options of the steps of an audit."""

from typing import Annotated, Any, TypedDict

from truegap.files import FileName
from truegap.spec.options.option import Names, Option
from truegap.spec.options.reading import ReadOptions
from truegap.spec.options.study import (
    Cluster,
    Confidence,
    Gap,
    Labels,
    New,
    Old,
    RandomLabels,
    Seed,
)
from truegap.units import Amount

_Version = Annotated[str | None, Option("Audit this version alone.", "VERSION")]
_Rater = Annotated[str, Option("Whose labels these are.", "NAME", required=True)]


class DrawOptions(ReadOptions, total=False):
    old: Old
    new: New
    version: _Version
    into: Annotated[
        FileName | None, Option("Add to this audit file, and use its labels; or start it.", "FILE")
    ]
    out: Annotated[FileName | None, Option("A new audit file. [default: audit.db]", "FILE")]
    cases: Annotated[int | None, Option("How many cases to label. [default: 100]", "N")]
    width: Annotated[
        Amount | None, Option("Enough cases for an interval this wide, end to end.", "SIZE")
    ]
    add: Annotated[int | None, Option("Draw N more cases into an audit that exists.", "N")]
    budget: Annotated[int | None, Option("The most cases you will label, over all rounds.", "N")]
    by: Annotated[str | None, Option("Draw from each task type of this column.", "COLUMN")]
    show: Annotated[Names, Option("Evidence for raters: sql,result.", "COLUMNS", repeats=True)]
    rubric: Annotated[
        FileName | None, Option("What raters should judge by.", "TEXT|FILE", file=True)
    ]
    false_fail: Annotated[Amount | None, Option("To predict the width. [default: 10%]", "RATE")]
    false_pass: Annotated[Amount | None, Option("To predict the width. [default: 10%]", "RATE")]
    verdict_column: Annotated[
        str | None, Option("Draw pairs of answers, judged side by side in this column.", "COLUMN")
    ]
    order_column: Annotated[str | None, Option("The column that says which came first.", "COLUMN")]
    letters: Annotated[
        str | None,
        Option(
            "What A and B stay with when the order is swapped.", choices=("versions", "positions")
        ),
    ]
    cluster: Cluster
    confidence: Confidence
    seed: Seed


class LabelOptions(TypedDict, total=False):
    rater: _Rater
    settle: Annotated[bool, Option("Give a final label where raters disagree.")]


class ExportOptions(TypedDict, total=False):
    rater: Annotated[str | None, Option("Only the answers left to this rater.", "NAME")]
    history: Annotated[bool, Option("Write every label given so far, which is not blind.")]


class ImportOptions(TypedDict, total=False):
    rater: _Rater


class RubricOptions(TypedDict, total=False):
    pass


class ReportOptions(ReadOptions, total=False):
    labels: Labels
    random_labels: RandomLabels
    gap: Gap
    old: Old
    new: New
    version: _Version
    by: Annotated[str | None, Option("Check whether mistakes gather in a task type.", "COLUMN")]
    grader: Annotated[
        Any,
        Option(
            "Another grader's scores of the same answers, to choose the best.",
            "COLUMN|FILE",
            repeats=True,
            data=True,
            file=True,
        ),
    ]
    cluster: Cluster
    confidence: Confidence
