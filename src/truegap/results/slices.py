"""The gap in each slice of the cases."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from truegap.errors import listing, quoted
from truegap.render.blocks import Block, Detail, Heading, Intervals, Text
from truegap.render.text import short_names, told_apart
from truegap.results.base import HIDDEN, Section
from truegap.results.tables import short_table
from truegap.results.words import TONES, Verdict, gap_text, row
from truegap.stats.estimate import Estimate
from truegap.units import Unit, counted

MOST_IN_TERMINAL = 10
MOST_IN_CHART = 40


@dataclass(frozen=True)
class GapSlice:
    """`gap_unscored_as_failures` also counts the cases that the new run lacks, where it differs.

    A slice `fails_gate` if it dropped by more than luck explains, in either reading.
    """

    slice: str
    cases: int
    weight: float | None
    old: Estimate | None
    new: Estimate | None
    gap: Estimate | None
    verdict: Verdict
    too_small: bool
    fails_gate: bool
    gap_unscored_as_failures: Estimate | None = None
    metric: str = ""
    # Whether it fails only with its unscored cases counted as failures.
    by_unscored: bool = field(default=False, metadata=HIDDEN)

    @property
    def finding(self) -> str:
        if self.verdict != "not_proven":
            return self.verdict.upper()
        if self.fails_gate:
            return "UNSCORED" if self.by_unscored else "DROPPED"
        return "too small" if self.too_small else ""


@dataclass(frozen=True, kw_only=True)
class Slices(Section):
    """Of `total` slices, `tested` are large enough to count as a look."""

    by: str
    total: int
    tested: int
    unit: Unit = field(metadata=HIDDEN)
    # Whether each slice is one cluster, and so speaks of that cluster alone.
    within_clusters: bool = field(default=False, metadata=HIDDEN)
    # The metric's name, where it is one of several.
    of: str = field(default="", metadata=HIDDEN)

    def heading(self) -> Heading:
        title = f"{self.of} by {self.by}" if self.of else f"By {self.by}"
        return Heading(
            f"{title}, allowing for {self.tested:,} slices" if self.tested > 1 else title
        )

    def footnotes(self, listed: int, small: int) -> Iterator[str]:
        if listed < self.total:
            yield f"Of {self.total:,} slices, the {listed:,} largest and most extreme are listed."
        if small:
            yield f"{counted(small, 'listed slice is', 'listed slices are')} too small to judge."
        if self.within_clusters:
            yield "Each slice is one cluster, so its interval speaks of that cluster alone."


@dataclass(frozen=True, kw_only=True)
class GapSlices(Slices):
    """The worst slice comes first. All the intervals for the gap hold at once."""

    slices: tuple[GapSlice, ...]
    versions: tuple[str, str] = field(metadata=HIDDEN)
    directed: bool = field(default=True, metadata=HIDDEN)
    # Objections to suites whose new run is not whole.
    cut_short: tuple[str, ...] = field(default=(), metadata=HIDDEN)

    def blocks(self) -> Iterator[Block]:
        yield self.heading()
        yield Detail(tuple(self.chart()))
        weighted = any(one.weight is not None for one in self.slices)
        columns = ("", *(["weight"] if weighted else []), "cases", *self.columns(), "")
        labels = short_labels(one.slice for one in self.slices)
        rows = [
            (
                labels[one.slice],
                *([weight_text(one.weight)] if weighted else []),
                f"{one.cases:,}",
                *self.cells(one),
                one.finding,
            )
            for one in self.slices
        ]
        align = "l" + "r" * (len(columns) - 3)
        yield from short_table(columns, rows, "slices", align, MOST_IN_TERMINAL)
        unseen = any(one.too_small for one in self.slices[MOST_IN_TERMINAL:])
        mixed = unseen and not all(one.too_small for one in self.slices)
        small = sum(one.too_small for one in self.slices) if mixed else 0
        if text := " ".join([*self._summary(), *self.footnotes(len(self.slices), small)]):
            yield Text(text)

    def columns(self) -> tuple[str, ...]:
        return (*short_names(self.versions), "gap")

    def cells(self, one: GapSlice) -> tuple[str, ...]:
        scores = (self.unit.score(side.estimate) if side else "-" for side in (one.old, one.new))
        return (*scores, self.text(one.gap).replace(" points", "") if one.gap else "-")

    def text(self, gap: Estimate) -> str:
        return gap_text(gap, self.unit)

    @property
    def charted(self) -> Sequence[GapSlice]:
        """The wide intervals of tiny slices would squeeze the rest."""
        return [one for one in self.slices if not one.too_small][:MOST_IN_CHART]

    def chart(self) -> Iterator[Block]:
        rows = tuple(
            row(one.slice, one.gap, tone=TONES[one.verdict]) for one in self.charted if one.gap
        )
        if rows:
            yield Intervals("The gap in each slice", rows, self.unit)
            yield from left_off(len(rows), len(self.slices))

    def _summary(self) -> Iterator[str]:
        if all(one.too_small for one in self.slices):
            yield "Every slice is too small to judge: slice by a column with fewer values."
        elif all(one.verdict == "not_proven" and not one.fails_gate for one in self.slices):
            ways = "better or worse" if self.directed else "higher or lower"
            yield f"No {'suite' if self.by == 'suite' else 'slice'} is proven {ways}."

    def objections(self) -> Iterator[str]:
        yield from self.cut_short
        failing = [one for one in self.slices if one.fails_gate]
        for one in failing[:1]:
            gap = one.gap_unscored_as_failures if one.by_unscored else one.gap
            finding = "proven worse"
            if gap and not gap.side() and not one.by_unscored:
                finding = "worse by more than luck explains, allowances aside"
            if self.of:
                finding += f" in {self.of}"
            if one.by_unscored:
                finding += ", with its unscored cases counted as failures"
            evidence = f": {self.text(gap)}" if gap else ""
            reason = f"The {self.by} {quoted(one.slice)} is {finding}{evidence}."
            if rest := [other.slice for other in failing[1:]]:
                reason += f" So {'are' if rest[1:] else 'is'} {listing(rest, 3)}."
            yield reason


@dataclass(frozen=True, kw_only=True)
class MetricSlices(GapSlices):
    """The slices of several metrics. `slices` has them all, and each names its metric."""

    parts: tuple[GapSlices, ...] = field(metadata=HIDDEN)

    @classmethod
    def joining(cls, parts: Sequence[GapSlices]) -> "MetricSlices":
        slices = tuple(one for part in parts for one in part.slices)
        return cls(
            by=parts[0].by,
            total=max(len({one.slice for one in slices}), *(part.total for part in parts)),
            tested=sum(part.tested for part in parts),
            slices=slices,
            unit=parts[0].unit,
            versions=parts[0].versions,
            parts=tuple(parts),
        )

    def blocks(self) -> Iterator[Block]:
        """A terminal shows only the metrics that have a finding, or a slice not yet shown."""
        # A metric that lies in one slice has its row of the scorecard, and needs no table.
        if lone := [part for part in self.parts if part.total == 1 and part.slices]:
            places = (f"{part.of} in {part.slices[0].slice}" for part in lone)
            yield Text(f"Measured in one {self.by} only: {'; '.join(places)}.", quiet=True)
        shown = set[str]()
        for part in (part for part in self.parts if part.total > 1):
            if any(
                one.slice not in shown or one.fails_gate or one.verdict != "not_proven"
                for one in part.slices
            ):
                yield from part.blocks()
            else:
                yield Detail(tuple(part.blocks()))
            shown |= {one.slice for one in part.slices}

    def objections(self) -> Iterator[str]:
        yield from self.cut_short
        yield from (reason for part in self.parts for reason in part.objections())


def short_labels(slices: Iterable[str]) -> dict[str, str]:
    names = list(dict.fromkeys(slices))
    return dict(zip(names, told_apart(names, 40), strict=True))


def left_off(drawn: int, rows: int) -> Iterator[Block]:
    if drawn < rows:
        yield Text(f"The chart shows {drawn:,} of {rows:,}; the table has them all.", quiet=True)


def weight_text(weight: float | None) -> str:
    return f"{(weight or 0) * 100:.3g}%" if not weight or weight >= 0.001 else "<0.1%"
