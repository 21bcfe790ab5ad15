"""People's labels, beside the rows of a table of scores."""

from dataclasses import dataclass
from math import sqrt

import polars as pl

from truegap.render.blocks import Note
from truegap.scores.answers import answer_numbers
from truegap.scores.table import Scores
from truegap.stats.correction.rounds import level_after


@dataclass(frozen=True, eq=False)
class Draw:
    """How an audit's cases were picked.

    `strata` has `case`, `stratum`, `drawn` and `labelled` for every case that could have been
    drawn. Only those `labelled` count: other labels are no part of this sample. `identical`
    lists the cases that were skipped because both versions gave the same answer and evidence.
    `rows` are those of the scores that hold each case's picked answers.
    """

    strata: pl.DataFrame
    identical: pl.Series
    rows: pl.Series
    versions: tuple[str, ...]
    rounds: int
    budget: int | None = None

    @property
    def labelled(self) -> int:
        return int(self.strata["labelled"].sum())

    @property
    def drawn(self) -> int:
        return int(self.strata["drawn"].sum())

    def level(self, alpha: float) -> float:
        """A stricter level, for the looks that can be taken while the labels come in."""
        # Once every case is labelled, no further round can follow.
        if self.rounds <= 1 and self.budget is None and self.labelled >= self.strata.height:
            return alpha
        return level_after(alpha, self.rounds, self.labelled, self.drawn, self.budget)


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
    draws: tuple[Draw, ...] = ()
    ratings: pl.DataFrame | None = None
    # Those of the results that hold the labels.
    columns: tuple[str, ...] = ()
    # Whether each row is a pair of answers, and its label the new one's share of a win.
    preferences: bool = False

    def draw_of(self, *versions: str) -> Draw | None:
        """Of the draws that hold all of these versions, the latest that says most of them."""

        def doubt(draw: Draw) -> float:
            # Skipped identical answers add nothing to a gap, but could hide anything in a score.
            skipped = len(draw.identical) / (len(draw.identical) + draw.strata.height)
            return skipped + 2 / sqrt(max(draw.labelled, 1e-9))

        having = [draw for draw in reversed(self.draws) if set(versions) <= set(draw.versions)]
        return min(having, key=doubt, default=None)


def from_answers(scores: Scores, final: pl.DataFrame, source: str) -> Labels:
    """Give each row the `value` and `ambiguous` that `final` has for its `answer`."""
    rows = answer_numbers(scores).to_frame().join(final, "answer", "left", maintain_order="left")
    return Labels(rows["value"], rows["ambiguous"].fill_null(False), source)
