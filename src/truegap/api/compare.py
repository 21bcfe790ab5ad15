"""`truegap.compare`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from truegap.calls import given_options, public
from truegap.spec.options.compare import CompareOptions
from truegap.spec.options.option import Names
from truegap.spec.options.reading import ScaleOption
from truegap.spec.options.study import Mix
from truegap.units import Amount

if TYPE_CHECKING:
    from truegap.results.comparison import Comparison
    from truegap.results.scorecard import Scorecard


@public("compare")
def compare(
    *sources: object,
    old: object = None,
    new: object = None,
    gate: Names | None = None,
    guard: Names | None = None,
    unpaired: bool = False,
    gap: Amount | None = None,
    show_cases: bool = False,
    sequential: bool = False,
    budget: int | None = None,
    tried: int = 1,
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
) -> "Comparison | Scorecard":
    """Whether the new version is better, worse or not proven, with an interval for the gap.

    Give two sources, old then new, or one that holds both and their names as `old` and `new`.
    Two folders are suites, whose files are matched by name. Of several metrics, the first that
    you name decides; if you name none, the result is a `Scorecard`, which has no one `gap`.
    The cases are taken as a random sample of those that you care about.

    >>> result = compare([1] * 172 + [0] * 15 + [1] * 12 + [0], [1] * 187 + [0] * 13)
    >>> result.verdict, result.fixed, result.broken, round(result.gap.low, 3)
    ('not_proven', 15, 12, -0.038)
    """
    given = given_options(CompareOptions, locals())
    from truegap.questions.compare import compare
    from truegap.questions.readings import under_every_reading

    return under_every_reading(compare, sources, given)
