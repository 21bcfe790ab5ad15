"""`truegap.plan`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from truegap.calls import given_options, public
from truegap.spec.options.option import Names
from truegap.spec.options.plan import PlanOptions
from truegap.spec.options.reading import ScaleOption
from truegap.units import Amount

if TYPE_CHECKING:
    from truegap.results.plan import Plan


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
    from truegap.questions.plan import plan

    return plan(sources, given)
