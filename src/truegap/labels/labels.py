"""People's labels, beside the rows of a table of scores."""

from dataclasses import dataclass

import polars as pl

from truegap.render.blocks import Note
from truegap.scores.answers import answer_numbers
from truegap.scores.table import Scores


@dataclass(frozen=True, eq=False)
class Draw:
    """How an audit's cases were picked.

    `strata` has `case`, `stratum` and `drawn` for every case that could have been. `identical`
    lists the cases that were skipped because both versions gave the same answer and evidence.
    `rows` are those of the scores that hold each case's picked answers.
    """

    strata: pl.DataFrame
    identical: pl.Series
    rows: pl.Series
    versions: tuple[str, ...]
    rounds: int
    budget: int | None = None


@dataclass(frozen=True, eq=False)
class Labels:
    """A label for each row of the scores, on their scale; null if it has none or is `ambiguous`.

    `ratings` has what each `rater` gave each `answer`, where raters are known: a `value`, or null
    for ambiguous. An answer goes by the number of its first row.
    """

    values: pl.Series
    ambiguous: pl.Series
    source: str
    notes: tuple[Note, ...] = ()
    draw: Draw | None = None
    ratings: pl.DataFrame | None = None


def from_answers(scores: Scores, final: pl.DataFrame, source: str) -> Labels:
    """Give each row the `value` and `ambiguous` that `final` has for its `answer`."""
    rows = answer_numbers(scores).to_frame().join(final, "answer", "left", maintain_order="left")
    return Labels(rows["value"], rows["ambiguous"].fill_null(False), source)
