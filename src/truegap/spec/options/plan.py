"""The options of `plan`."""

from typing import Annotated, Any

from truegap.spec.options.option import Option
from truegap.spec.options.reading import ReadOptions
from truegap.spec.options.study import (
    Cluster,
    Confidence,
    FalseFail,
    FalsePass,
    Labels,
    Missing,
    Unpaired,
)
from truegap.units import Amount


class PlanOptions(ReadOptions, total=False):
    old: Annotated[
        Amount | None,
        Option("Today's true score, as in 82%. With --from, also a version's name.", "SCORE"),
    ]
    new: Annotated[
        Amount | None,
        Option("The true score to show. With --from, also a version's name.", "SCORE"),
    ]
    gap: Annotated[
        Amount | None,
        Option("The true gap to show, in place of --new; a drop is negative.", "SIZE"),
    ]
    disagreement: Annotated[
        Amount | None, Option("Cases that one version gets right and the other wrong.", "RATE")
    ]
    unpaired: Unpaired
    false_fail: FalseFail
    false_pass: FalsePass
    shared: Annotated[
        Amount | None,
        Option("0% if its mistakes are independent, 100% if both versions share them.", "RATE"),
    ]
    cases: Annotated[
        int | str | None, Option("What do so many cases, for each version, detect?", "N")
    ]
    confidence: Confidence
    power: Annotated[
        Amount, Option("The chance that the eval shows a real gap. [default: 80%]", "RATE")
    ]
    method: Annotated[
        str | None, Option("default, conservative (as in compare) or rule-of-thumb.", "NAME")
    ]
    margin: Annotated[
        Amount | None, Option("Size for an interval of this much either way, as in 2%.", "SIZE")
    ]
    gate: Annotated[str | None, Option("Size for a gate: within:2%, not-worse or better.", "RULE")]
    sd: Annotated[
        Amount | None,
        Option("For ratings: the spread of new minus old, or of scores if unpaired.", "SIZE"),
    ]
    cluster_size: Annotated[Amount | None, Option("Cases come in groups of about this many.", "N")]
    icc: Annotated[Amount | None, Option("The correlation within a cluster, as in 0.1.", "RATE")]
    repeats: Annotated[
        int | str | None, Option("Each version answers each case this many times.", "N")
    ]
    flaky: Annotated[
        Amount | None,
        Option("Verdicts that change when one version is run and graded again.", "RATE"),
    ]
    rerun_sd: Annotated[
        Amount | None, Option("For ratings: the spread of one case's score between runs.", "SIZE")
    ]
    from_: Annotated[
        Any,
        Option(
            "Read the rates and disagreement from earlier results.",
            "FILE [FILE]",
            repeats=True,
            data=True,
            file=True,
        ),
    ]
    cluster: Cluster
    missing: Missing
    labels: Labels
    case_price: Annotated[
        Amount | None, Option("Of running and grading one case on both versions.", "PRICE")
    ]
    label_price: Annotated[Amount | None, Option("Of a person labelling one answer.", "PRICE")]
