"""What to advise when two versions' cases cannot be paired by their ids.

An unpaired comparison has less power, and so can pass a drop that pairing would prove. It is
offered only if no column could pair the cases.
"""

from collections.abc import Iterator

import polars as pl

from truegap.core.cases import NO_SHARED_CASES
from truegap.core.messages import Ambiguous, InputError, Message, Option, joined, listing
from truegap.core.scores import Scores

_NOT_IDS = ("case", "version", "score", "answer", "date", "cost", "latency", "length", "error")


def pairing_error(scores: Scores, old: str, new: str, finding: str) -> InputError:
    """The error that starts with the `finding`, and says how the versions can be compared."""
    sides = [scores.frame.filter(version=version) for version in (old, new)]
    if columns := [] if scores.aggregated else list(_recurring_columns(scores, *sides)):
        question = Message("The cases could be paired by {}.", listing(columns))
        error = Ambiguous(joined([finding, question], "\n"), "case_column", columns)
        error.fix = None if columns[1:] else {"case_column": columns[0]}
        return error
    advice = Message("If they are the same cases, give them the same ids.")
    if scores.keyed == "none":
        advice = Message("Add a column of ids, or name it with {}.", Option("case_column"))
    # A single row is likelier a total than a case, and can show no difference.
    if scores.aggregated or min(side.height for side in sides) > 1:
        advice += Message(
            " Only if the versions ran on separate cases, add {}.", Option("unpaired", True)
        )
    return InputError(joined([finding, advice], "\n"), code=NO_SHARED_CASES)


def _recurring_columns(scores: Scores, *sides: pl.DataFrame) -> Iterator[str]:
    """The columns that tell most rows of each side apart, with values that mostly recur."""
    measured = {metric.column for metric in scores.metrics} | {m.name for m in scores.metrics}
    for name in scores.columns:
        column = scores.find(name)
        if column is None or column in _NOT_IDS or {name, column} & measured:
            continue
        if not ((kind := scores.frame[column].dtype) == pl.String or kind.is_integer()):
            continue
        first, second = (side[column].drop_nulls().unique() for side in sides)
        distinct = 2 * len(first) > sides[0].height and 2 * len(second) > sides[1].height
        shared = first.is_in(second.implode()).sum()
        if distinct and 2 * shared > max(min(len(first), len(second)), 2) and _are_names(first):
            yield name


def _are_names(values: pl.Series) -> bool:
    """Whether the values could be ids. Measurements and row numbers recur in any two files."""
    numbers = values.cast(pl.Float64, strict=False)
    if numbers.has_nulls():
        return True
    return bool((numbers % 1 == 0).all() and numbers.sort().diff().gt(1).any())
