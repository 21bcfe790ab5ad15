"""The options that every question about results shares."""

import os
from collections.abc import Mapping
from typing import Annotated, Any

from truegap.spec.options.option import Names, Option
from truegap.spec.options.reading import ReadOptions
from truegap.units import Amount

Mix = str | os.PathLike[str] | Mapping[str, Amount]

Old = Annotated[Any, Option("The version to compare against.", "VERSION", data=True)]
New = Annotated[Any, Option("The version that you might ship.", "VERSION", data=True)]
Unpaired = Annotated[bool, Option("The versions ran on separate cases.")]
Gap = Annotated[Amount | None, Option("The gap worth finding. [default: 3% of the scale]", "SIZE")]
Confidence = Annotated[Amount, Option("Of the intervals. [default: 95%]", "RATE")]
Seed = Annotated[int, Option("For anything drawn at random. [default: 0]", "N")]
Cluster = Annotated[
    str | None, Option('Cases that come in groups, or "none". [default: inferred]', "COLUMN")
]
By = Annotated[str | None, Option("Also show each slice of this column.", "COLUMN")]
Weights = Annotated[
    Mix | None,
    Option(
        "Reweight the slices of --by to production's mix, as in sql=70%,chat=30%.",
        "MIX|FILE",
        data=True,
        file=True,
    ),
]
Missing = Annotated[
    str | None,
    Option(
        "Leave out unscored answers, or count them as failures. [default: check both]",
        choices=("drop", "fail"),
    ),
]
Labels = Annotated[
    Any,
    Option(
        "People's labels, to check the grader by: a column, a table or an audit file.",
        "COLUMN|FILE",
        data=True,
        file=True,
    ),
]
RandomLabels = Annotated[
    bool, Option("The labelled cases were picked at random, though they do not look it.")
]
FalseFail = Annotated[
    Amount | None, Option("Right answers that the grader fails: 10% or 16/164.", "RATE")
]
FalsePass = Annotated[
    Amount | None, Option("Wrong answers that the grader passes: 10% or 4/36.", "RATE")
]


class StudyOptions(ReadOptions, total=False):
    statistic: Annotated[
        str | None,
        Option(
            "mean, median, p95, pass@K or pass^K; for a classifier accuracy, precision, recall, "
            "f1, macro-f1 or auc. [default: mean]",
            "NAME",
        ),
    ]
    prediction: Annotated[
        str | None, Option("The class that a classifier gave, or its confidence.", "COLUMN")
    ]
    truth: Annotated[str | None, Option("The class that it should have given.", "COLUMN")]
    positive: Annotated[
        object, Option("The class to find, where it is not 1, true or yes.", "VALUE")
    ]
    per: Annotated[
        str | None, Option("Divide by this column's sum, as in errors per word.", "COLUMN")
    ]
    cluster: Cluster
    by: By
    weights: Weights
    missing: Missing
    labels: Labels
    signal: Annotated[
        Names, Option("A second grader, to narrow a correction.", "COLUMN", repeats=True)
    ]
    random_labels: RandomLabels
    false_fail: FalseFail
    false_pass: FalsePass
    confidence: Confidence
    method: Annotated[
        str | None,
        Option(
            "default, conservative or bootstrap; with labels also ppi++, ppi or rogan-gladen.",
            "NAME",
        ),
    ]
    seed: Seed
