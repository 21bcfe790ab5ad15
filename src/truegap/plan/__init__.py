"""`truegap.plan`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any

from truegap.core.calls import given_options, public
from truegap.core.options import (
    Cluster,
    Confidence,
    Declaration,
    FalseFail,
    FalsePass,
    Labels,
    Missing,
    Names,
    ReadOptions,
    ScaleOption,
    Unpaired,
)
from truegap.core.units import Amount

if TYPE_CHECKING:
    from truegap.plan.planning import Plan


# MERGED: The options of `plan`.


class PlanOptions(ReadOptions, total=False):
    old: Annotated[
        Amount | None,
        Declaration("Today's true score, as in 82%. With --from, also a version's name.", "SCORE"),
    ]
    new: Annotated[
        Amount | None,
        Declaration("The true score to show. With --from, also a version's name.", "SCORE"),
    ]
    gap: Annotated[
        Amount | None,
        Declaration("The true gap to show, in place of --new; a drop is negative.", "SIZE"),
    ]
    disagreement: Annotated[
        Amount | None, Declaration("Cases that one version gets right and the other wrong.", "RATE")
    ]
    unpaired: Unpaired
    false_fail: FalseFail
    false_pass: FalsePass
    shared: Annotated[
        Amount | None,
        Declaration(
            "0% if its mistakes are independent, 100% if both versions share them.", "RATE"
        ),
    ]
    cases: Annotated[
        int | str | None, Declaration("What do so many cases, for each version, detect?", "N")
    ]
    confidence: Confidence
    power: Annotated[
        Amount, Declaration("The chance that the eval shows a real gap. [default: 80%]", "RATE")
    ]
    method: Annotated[
        str | None, Declaration("default, conservative (as in compare) or rule-of-thumb.", "NAME")
    ]
    margin: Annotated[
        Amount | None,
        Declaration("Size for an interval of this much either way, as in 2%.", "SIZE"),
    ]
    gate: Annotated[
        str | None, Declaration("Size for a gate: within:2%, not-worse or better.", "RULE")
    ]
    sd: Annotated[
        Amount | None,
        Declaration("For ratings: the spread of new minus old, or of scores if unpaired.", "SIZE"),
    ]
    cluster_size: Annotated[
        Amount | None, Declaration("Cases come in groups of about this many.", "N")
    ]
    icc: Annotated[
        Amount | None, Declaration("The correlation within a cluster, as in 0.1.", "RATE")
    ]
    repeats: Annotated[
        int | str | None, Declaration("Each version answers each case this many times.", "N")
    ]
    flaky: Annotated[
        Amount | None,
        Declaration("Verdicts that change when one version is run and graded again.", "RATE"),
    ]
    rerun_sd: Annotated[
        Amount | None,
        Declaration("For ratings: the spread of one case's score between runs.", "SIZE"),
    ]
    from_: Annotated[
        Any,
        Declaration(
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
        Amount | None, Declaration("Of running and grading one case on both versions.", "PRICE")
    ]
    label_price: Annotated[Amount | None, Declaration("Of a person labelling one answer.", "PRICE")]


# MERGED: `truegap.plan`.


@public("plan")
def plan(
    *sources: object,
    old: Amount | None = None,
    new: Amount | None = None,
    gap: Amount | None = None,
    disagreement: Amount | None = None,
    unpaired: bool = False,
    false_fail: Amount | None = None,
    false_pass: Amount | None = None,
    shared: Amount | None = None,
    cases: int | None = None,
    confidence: Amount = 0.95,
    power: Amount | None = None,
    method: str | None = None,
    margin: Amount | None = None,
    gate: str | None = None,
    sd: Amount | None = None,
    cluster_size: int | None = None,
    icc: Amount | None = None,
    repeats: int | None = None,
    flaky: Amount | None = None,
    rerun_sd: Amount | None = None,
    from_: object = None,
    cluster: str | None = None,
    missing: str | None = None,
    labels: object = None,
    case_price: Amount | None = None,
    label_price: Amount | None = None,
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
) -> "Plan":
    """The cases needed to show a true gap, with a perfect grader and with one that errs.

    Keywords match the flags of `truegap plan`. `sources`, or `from_`, are earlier results to read
    the rates from. An input that is left out is tried over a range, and `cases_needed` is then
    enough for all of it. The grader is taken to err alike on both versions.

    >>> found = plan(old=0.82, new=0.85, disagreement=0.1, false_fail=0.1, false_pass=0.1, shared=0)
    >>> found.cases_needed_perfect_grader, found.cases_needed
    (870, 3323)
    """
    given = given_options(PlanOptions, locals())
    from truegap.plan.planning import plan

    return plan(sources, given)
