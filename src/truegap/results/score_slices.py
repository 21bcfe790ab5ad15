"""Each version's score in each slice of the cases."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from truegap.render.blocks import Block, Detail, Intervals, Text
from truegap.results.slices import (
    MOST_IN_CHART,
    MOST_IN_TERMINAL,
    Slices,
    left_off,
    short_labels,
    weight_text,
)
from truegap.results.tables import short_table
from truegap.results.words import row, score_text
from truegap.stats.estimate import Estimate


@dataclass(frozen=True)
class ScoreSlice:
    slice: str
    version: str
    cases: int
    weight: float | None
    score: Estimate | None
    too_small: bool


@dataclass(frozen=True, kw_only=True)
class ScoreSlices(Slices):
    """The worst slice comes first. All the intervals of a version hold at once."""

    slices: tuple[ScoreSlice, ...]

    def blocks(self) -> Iterator[Block]:
        yield self.heading()
        yield Detail(tuple(self._chart()))
        names: dict[str, list[ScoreSlice]] = {}
        for one in self.slices:
            names.setdefault(one.slice, []).append(one)
        versions = list(dict.fromkeys(one.version for one in self.slices))
        weighted = any(one.weight is not None for one in self.slices)
        # A column for each of a few versions, and otherwise a row.
        wide = len(versions) <= 3
        short = short_labels(one.slice for one in self.slices)
        groups = list(names.values()) if wide else [[one] for one in self.slices]
        rows = [
            (
                short[group[0].slice],
                *([] if wide else [group[0].version]),
                *([weight_text(group[0].weight)] if weighted else []),
                f"{max(one.cases for one in group):,}",
                *self._scores(group, versions if wide else [group[0].version]),
                "too small" if all(one.too_small for one in group) else "",
            )
            for group in groups
        ]
        labels = [""] if wide else ["", "version"]
        counts = ["weight", "cases"] if weighted else ["cases"]
        columns = (*labels, *counts, *(versions if wide else ["score"]), "")
        align = "l" * len(labels) + "r" * len(counts)
        yield from short_table(columns, rows, "slices" if wide else "rows", align, MOST_IN_TERMINAL)
        if text := " ".join(self.footnotes(len(names), 0)):
            yield Text(text)

    def _chart(self) -> Iterator[Block]:
        several = any(one.version != self.slices[0].version for one in self.slices)
        rows = tuple(
            row(f"{one.slice}, {one.version}" if several else one.slice, one.score)
            for one in self.slices[:MOST_IN_CHART]
            if one.score and not one.too_small
        )
        if rows:
            yield Intervals("The score in each slice", rows, self.unit, gaps=False)
            yield from left_off(len(rows), len(self.slices))

    def _scores(self, group: Sequence[ScoreSlice], versions: Sequence[str]) -> Iterator[str]:
        scores = {one.version: one.score for one in group}
        for score in map(scores.get, versions):
            yield score_text(score, self.unit) if score else "-"
