"""`truegap.describe`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated

from truegap.core.calls import given_options, public
from truegap.core.files import FileName
from truegap.core.options import Declaration, Names, ReadOptions, ScaleOption

if TYPE_CHECKING:
    from truegap.describe.description import Description


# MERGED: The options of `describe`.


class DescribeOptions(ReadOptions, total=False):
    out: Annotated[
        FileName | None,
        Declaration("Write the tidy table: .csv, .tsv, .jsonl or .parquet.", "FILE"),
    ]


# MERGED: `truegap.describe`.


@public("describe")
def describe(
    *sources: object,
    out: FileName | None = None,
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
) -> "Description":
    """The format, versions, cases, metrics and columns of results, and any problem with them.

    What `compare` would refuse is reported in `problems`. `out` writes the tidy table.

    >>> found = describe([{"id": "a", "bleu": 0.5, "rouge": 0.7, "model": "v1"}], metric="bleu")
    >>> found.cases, [metric.name for metric in found.metrics]
    (1, ['bleu', 'rouge'])
    """
    given = given_options(DescribeOptions, locals())
    from truegap.describe.description import describe

    return describe(sources, given)
