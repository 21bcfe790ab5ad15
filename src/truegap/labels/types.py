"""People's labels once they are matched to the rows of a table of scores."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import ceil, sqrt

import polars as pl

from truegap.core.messages import Note
from truegap.core.scores import Scores, answer_numbers
from truegap.stats.sequential import audit_alpha

_ORIGINAL_ROW = "_labelled_row"


@dataclass(frozen=True, eq=False)
class Draw:
    """The stratified random sample of cases that an audit file records.

    Attributes:
        strata: The `case`, its `stratum`, and whether it is `drawn` and `labelled`, for every case
            that could have been drawn. The label of a case that is not marked `labelled` here is no
            part of this sample.
        identical: The cases that were skipped because both versions gave the same answer.
        rows: The rows of the scores that hold the answers picked to stand for each case.
        versions: The versions that were drawn together.
        rounds: How many times cases were drawn.
        budget: The most cases that will ever be drawn, if that was fixed in advance.
    """

    strata: pl.DataFrame
    identical: pl.Series
    rows: pl.Series
    versions: tuple[str, ...]
    rounds: int
    budget: int | None = None

    @property
    def labelled(self) -> int:
        """The number of labelled cases."""
        return int(self.strata["labelled"].sum())

    @property
    def drawn(self) -> int:
        """The number of drawn cases."""
        return int(self.strata["drawn"].sum())

    def adjusted_alpha(self, alpha: float) -> float:
        """The significance level `alpha`, adjusted for interim analyses as the labels come in."""
        # Once every case is labelled, no further round can follow.
        if self.rounds <= 1 and self.budget is None and self.labelled >= self.strata.height:
            return alpha
        return audit_alpha(alpha, self.rounds, self.labelled, self.drawn, self.budget)


@dataclass(frozen=True, eq=False)
class Labels:
    """A label for each row of a table of scores.

    Attributes:
        values: Each row's label, on the scale of the scores; null if it has none or is ambiguous.
        ambiguous: Whether people could not tell, or could not agree.
        source: Where the labels came from, for use in a sentence.
        notes: Caveats from matching them.
        draws: How the cases were sampled, if an audit file records it.
        ratings: The `value` that each `rater` gave each `answer`, where raters are known. A null
            value is ambiguous, and an answer goes by the number of its first row.
        columns: The columns of the results that hold the labels.
        preferences: Whether each row is a pair of answers, whose label is the new one's share of a
            win.
    """

    values: pl.Series
    ambiguous: pl.Series
    source: str
    notes: tuple[Note, ...] = ()
    draws: tuple[Draw, ...] = ()
    ratings: pl.DataFrame | None = None
    columns: tuple[str, ...] = ()
    preferences: bool = False

    @classmethod
    def from_answers(cls, scores: Scores, final: pl.DataFrame, source: str) -> "Labels":
        """Give each row of `scores` the `value` and `ambiguous` that `final` has for its answer."""
        answers = answer_numbers(scores).to_frame()
        rows = answers.join(final, "answer", "left", maintain_order="left")
        return cls(rows["value"], rows["ambiguous"].fill_null(False), source)

    def draw_of(self, *versions: str) -> Draw | None:
        """The most precise draw that includes all of `versions`; of equal ones, the latest."""

        def rough_width(draw: Draw) -> float:
            # Skipped identical answers add nothing to a gap, but could hide anything in a score.
            skipped = len(draw.identical) / (len(draw.identical) + draw.strata.height)
            return skipped + 2 / sqrt(max(draw.labelled, 1e-9))

        candidates = [draw for draw in reversed(self.draws) if set(versions) <= set(draw.versions)]
        return min(candidates, key=rough_width, default=None)


@dataclass(frozen=True, eq=False)
class FollowingLabels:
    """Labels that follow their answers when the rows are regrouped into other versions, as by date.

    Attributes:
        labels: The labels of the original rows.
        design: Each original row's `stratum`, and whether its case is `drawn` and `labelled`. None
            if no audit file records that.
    """

    labels: Labels
    design: pl.DataFrame | None

    @classmethod
    def of(cls, scores: Scores, labels: Labels) -> "FollowingLabels":
        """The `labels` of the original `scores`, ready to follow their rows."""
        parts = [
            draw.strata.with_columns(version=pl.lit(name), draw=place)
            for place, name in enumerate(scores.versions)
            if (draw := labels.draw_of(name))
        ]
        if not parts:
            return cls(labels, None)
        strata = pl.concat(parts).with_columns(stratum=pl.struct("draw", "stratum").rank("dense"))
        keys = ["case", "version"]
        return cls(labels, scores.frame[keys].join(strata, keys, "left", maintain_order="left"))

    def on(self, scores: Scores) -> Labels:
        """The labels of `scores`, a table that is made of some of the `numbered` rows."""
        rows, labels = scores.frame[_ORIGINAL_ROW], self.labels
        return replace(
            labels,
            values=labels.values.gather(rows),
            ambiguous=labels.ambiguous.gather(rows),
            draws=tuple(self._draws(scores)),
            ratings=None,
        )

    def _draws(self, scores: Scores) -> Iterator[Draw]:
        """The part of a random sample that falls in a group is a random sample of that group."""
        if self.design is None:
            return
        draws = self.labels.draws
        rounds, drawn = max(draw.rounds for draw in draws), sum(draw.drawn for draw in draws)
        budget = sum(draw.budget or 0 for draw in draws)
        design = self.design[scores.frame[_ORIGINAL_ROW]].with_columns(scores.frame["version"])
        design = design.with_row_index("row").drop_nulls("stratum")
        for (name,), group in design.group_by("version", maintain_order=True):
            strata = group.unique("case", keep="first", maintain_order=True)
            share = max(int(strata["drawn"].sum()), 1) / drawn
            yield Draw(
                strata=strata.select("case", "stratum", "drawn", "labelled"),
                identical=group["case"].clear(),
                rows=group["row"],
                versions=(name,),
                rounds=rounds,
                budget=ceil(budget * share) or None,
            )


def numbered(scores: Scores) -> Scores:
    """The same table with each row's number, by which `FollowingLabels` finds its label."""
    return replace(scores, frame=scores.frame.with_row_index(_ORIGINAL_ROW))
