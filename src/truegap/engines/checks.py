"""What would be refused in a file is refused in an engine too, from aggregates alone."""

from collections.abc import Sequence

import narwhals as nw
import polars as pl

from truegap.engines.columns import Query, fetch
from truegap.engines.rows import Rows
from truegap.errors import InputError, quoted
from truegap.infer.comparable import refuse_other_scales
from truegap.infer.repeats import false_repeats


def refuse_split_cases(query: Query, keys: Sequence[str], column: str, remedy: str) -> None:
    """Rows that share `keys` must agree on `column`."""
    for case, first, last in _split(query, keys, column):
        raise InputError(
            f"Case {quoted(case)} has both {quoted(first)} and {quoted(last)}. {remedy}"
        )


def refuse_false_repeats(part: Rows) -> None:
    keys = ("case", "version", "repeat", "judge_run", "turn")
    answer = [key for key in keys if key in part.query.columns]
    for name, own in part.kinds.items():
        for case, *kinds in _split(part.query, answer, own):
            raise false_repeats(case, name, kinds, ",".join(part.layout.case))


def refuse_mixed_scales(query: Query, versions: Sequence[str], sources: int) -> None:
    score = nw.col("score")
    # Engines agree on a mean, and not on a median.
    ranges = query.group_by("version").agg(
        least=score.min(), middle=score.mean(), most=score.max(), count=score.count()
    )
    name = pl.col("version").replace_strict(range(len(versions)), versions, return_dtype=pl.String)
    refuse_other_scales(fetch(ranges).sort("version").with_columns(name=name), sources)


def _split(query: Query, keys: Sequence[str], column: str) -> list[tuple[str, ...]]:
    """One case, if there is any, and two of its values."""
    value = nw.col(column)
    ends = query.group_by(*keys).agg(first=value.min(), last=value.max())
    differing = ends.filter(nw.col("first") != nw.col("last")).select("case", "first", "last")
    return fetch(differing.head(1)).rows()
