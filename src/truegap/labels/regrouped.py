"""Labels that follow their answers when the rows are grouped into other versions, as by date."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import ceil

import polars as pl

from truegap.labels.labels import Draw, Labels
from truegap.scores.table import Scores

_PLACE = "_labelled_row"


@dataclass(frozen=True, eq=False)
class FollowingLabels:
    """`design` has each row's `stratum`, and whether its case was `drawn` and is `labelled`."""

    labels: Labels
    design: pl.DataFrame | None

    @classmethod
    def of(cls, scores: Scores, labels: Labels) -> "FollowingLabels":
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
        """The labels of a table that is made of some of the `numbered` rows."""
        rows, labels = scores.frame[_PLACE], self.labels
        return replace(
            labels,
            values=labels.values.gather(rows),
            ambiguous=labels.ambiguous.gather(rows),
            draws=tuple(self._draws(scores)),
            ratings=None,
        )

    def _draws(self, scores: Scores) -> Iterator[Draw]:
        """The part of a random draw that falls in a group is a random draw of that group."""
        if self.design is None:
            return
        draws = self.labels.draws
        rounds, drawn = max(one.rounds for one in draws), sum(one.drawn for one in draws)
        budget = sum(one.budget or 0 for one in draws)
        design = self.design[scores.frame[_PLACE]].with_columns(scores.frame["version"])
        design = design.with_row_index("row").drop_nulls("stratum")
        for (name,), own in design.group_by("version", maintain_order=True):
            strata = own.unique("case", keep="first", maintain_order=True)
            share = max(int(strata["drawn"].sum()), 1) / drawn
            yield Draw(
                strata.select("case", "stratum", "drawn", "labelled"),
                own["case"].clear(),
                own["row"],
                (name,),
                rounds,
                ceil(budget * share) or None,
            )


def numbered(scores: Scores) -> Scores:
    """The same table, in which each row remembers its place."""
    return replace(scores, frame=scores.frame.with_row_index(_PLACE))
