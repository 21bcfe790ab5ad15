"""`truegap.side_by_side`."""

from typing import TYPE_CHECKING

from truegap.calls import given_options, public
from truegap.spec.options.option import Names
from truegap.spec.options.rank import SideBySideOptions
from truegap.spec.options.study import Mix
from truegap.units import Amount

if TYPE_CHECKING:
    from truegap.results.side_by_side import SideBySide


@public("side_by_side")
def side_by_side(
    source: object,
    *,
    old: object = None,
    new: object = None,
    gate: Names | None = None,
    labels: object = None,
    random_labels: bool = False,
    confidence: Amount = 0.95,
    missing: str | None = None,
    cluster: str | None = None,
    by: str | None = None,
    weights: Mix | None = None,
    verdict_column: str | None = None,
    order_column: str | None = None,
    case_column: str | None = None,
    letters: str | None = None,
    sheet: str | None = None,
    separator: str | None = None,
) -> "SideBySide":
    """The new version's win rate, from verdicts of A (old), B (new) or tie.

    A tie is half a win, and a case counts once however often it was judged. The cases are taken as
    a random sample of those that you care about. `labels` are people's preferences on a random
    few of the cases, which correct the judge.

    >>> result = side_by_side(["B"] * 60 + ["A"] * 30 + ["tie"] * 10)
    >>> result.verdict, result.win_rate.estimate
    ('better', 0.65)
    """
    given = given_options(SideBySideOptions, locals())
    from truegap.questions.readings import under_every_reading
    from truegap.questions.side_by_side import side_by_side

    return under_every_reading(side_by_side, [source], given)
