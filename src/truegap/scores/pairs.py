"""Two versions' cases, lined up by id."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from truegap.errors import InputError, listing
from truegap.scores.cases import GROUPS, Cases, two_groups


@dataclass(frozen=True, eq=False)
class Pairs:
    """Two versions' cases. If `paired`, their frames hold the same cases, row for row."""

    old: Cases
    new: Cases
    paired: bool = True

    @property
    def size(self) -> int:
        """The number of cases: shared ones if paired, and those of both versions if not."""
        return self.old.size if self.paired else self.old.size + self.new.size

    @property
    def pass_fail(self) -> bool:
        return self.old.pass_fail and self.new.pass_fail

    @property
    def unscored(self) -> int:
        return self.old.unscored + self.new.unscored

    @property
    def differences(self) -> pl.Series:
        """New minus old for each paired case."""
        old = self.old.frame["score"]
        change = self.new.frame["score"] - old
        # Two averages that differ only by rounding error are a tie.
        return change if self.pass_fail else change * (change.abs() > old.abs() * 1e-12)

    def where(self, keep: pl.Series | pl.Expr) -> "Pairs":
        """The cases that meet a condition on `case`, `cluster` or `slice`."""
        return replace(self, old=self.old.where(keep), new=self.new.where(keep))

    def unclustered(self) -> "Pairs":
        old, new = (replace(one, frame=one.frame.drop("cluster")) for one in (self.old, self.new))
        return replace(self, old=old, new=new)

    def scored(self) -> "Pairs":
        """The cases that have a score; if paired, in both versions."""
        if not self.paired:
            return replace(self, old=self.old.scored(), new=self.new.scored())
        old, new = self.old.frame["score"], self.new.frame["score"]
        if old.null_count() or new.null_count():
            return self.where(old.is_not_null() & new.is_not_null())
        return self

    def failing(self, failure: float, lacking: bool = False) -> "Pairs":
        """Unscored answers counted as failures; with `lacking`, also cases that new never ran."""
        old, new = self.old.failing(failure), self.new.failing(failure, lacking)
        return replace(self, old=old, new=new).scored()


def pair(old: Cases, new: Cases) -> Pairs:
    """Line up two versions by id. A case that one of them lacks stays, with no answers."""
    groups = [group for group in GROUPS if group in old.frame]
    left, right = old.frame, in_order_of(old.frame["case"], new.frame)
    if not left["case"].equals(right["case"]):
        both = left.join(right, on="case", how="full", coalesce=True, suffix="_new")
        left, right = _side(both, old, "", "_new"), _side(both, new, "_new", "")
        if not ((left["answers"] > 0) & (right["answers"] > 0)).any():
            raise _strangers(old, new)
    for group in groups:
        if (moved := left[group] != right[group]).any():
            rows = [side.filter(moved).sort("case").head(1) for side in (left, right)]
            raise two_groups(pl.concat(side.select("case", group) for side in rows), [group])
    return Pairs(replace(old, frame=left), replace(new, frame=right))


def in_order_of(ids: pl.Series, frame: pl.DataFrame) -> pl.DataFrame:
    """The frame in the order of `ids`, if it has those ids. Sorting hashes beats a join."""
    if len(ids) != frame.height or ids.equals(frame["case"]):
        return frame
    both = pl.DataFrame({"wanted": ids, "own": frame["case"]})
    wanted, own = both.select(pl.all().hash().arg_sort())
    places = np.empty(len(ids), np.uint32)
    places[wanted.to_numpy()] = own.to_numpy()
    return frame[places]


def _side(both: pl.DataFrame, cases: Cases, own: str, other: str) -> pl.DataFrame:
    shared = [
        name for name in cases.frame.columns if name not in ("case", "score", "answers", "unscored")
    ]
    return both.select(
        "case",
        *(pl.coalesce(name + own, name + other).alias(name) for name in shared),
        score=pl.col("score" + own),
        answers=pl.col("answers" + own).fill_null(0),
        unscored=pl.col("unscored" + own).fill_null(0),
    )


def _strangers(old: Cases, new: Cases) -> InputError:
    lines = [
        f"  {side.version}: {listing(side.frame['case'].bottom_k(3).sort(), total=side.size)}"
        for side in (old, new)
    ]
    return InputError(
        "\n".join(
            [
                f"{old.version} and {new.version} share no case. Their ids:",
                *lines,
                "If they are the same cases, give them the same ids. If they really are separate "
                "sets, add --unpaired.",
            ]
        )
    )
