"""Each slice of the cases, with an allowance for looking at many."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace

import polars as pl

from truegap.core.cases import Cases, Pairs
from truegap.core.messages import Message, UserText, listing
from truegap.core.units import Unit, counted
from truegap.estimate.repeats import estimable
from truegap.estimate.study import Study
from truegap.estimate.weights import slice_column, weight_text
from truegap.gate.regression import dropped
from truegap.render.blocks import Block, Detail, Heading, Intervals, Text
from truegap.render.phrases import (
    TONES,
    Verdict,
    gap_text,
    interval_row,
    score_text,
    short_table,
    verdict_of,
)
from truegap.render.result import HIDDEN, Section
from truegap.render.text import short_names, told_apart
from truegap.stats.estimate import Estimate
from truegap.stats.multiple import fewest_cases, holm

# MERGED: The gap in each slice of the cases.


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
            interval_row(one.slice, one.gap, tone=TONES[one.verdict])
            for one in self.charted
            if one.gap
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
            reason = Message(
                "The {by} {slice} is {finding}{evidence}.",
                by=self.by,
                slice=UserText(one.slice),
                finding=finding,
                evidence=evidence,
            )
            if rest := [other.slice for other in failing[1:]]:
                reason += Message(" So {} {}.", "are" if rest[1:] else "is", listing(rest, 3))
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


# MERGED: Each version's score in each slice of the cases.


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
            interval_row(f"{one.slice}, {one.version}" if several else one.slice, one.score)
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


# MERGED: Each slice of the cases, with an allowance for looking at many.


# Beyond this many slices, the largest and the most extreme get an interval. All count as looks.
MOST = 200
# A slice with fewer cases is marked, unless it proves something all the same.
SMALL = 20


def compare_slices(study: Study, everything: Pairs, share: float = 1.0) -> GapSlices:
    """The gap in each slice. The chance of a false verdict in any of them is this `share` of one
    test's."""
    plain, within = _within_slices(study, [everything.old, everything.new])
    if within:
        everything = everything.unclustered()
    # In the last reading, a slice that only gives errors is a broken one.
    readings = list(study.unscored.at_gate(everything).values())
    scale, alpha = study.scores.scale, study.method.alpha * share
    tables = [_gap_table(plain, pairs) for pairs in readings]
    every = pl.concat([everything.old.frame["slice"], everything.new.frame["slice"]]).unique()
    names = _chosen(every, tables[::-1])
    found = [_Reading.of(plain, *one, names, alpha) for one in zip(readings, tables, strict=True)]
    first, second = found[0], found[-1]

    def one(name: str) -> GapSlice:
        gap, other, part = first.gaps.get(name), second.gaps.get(name), first.parts[name]
        if gap and gap.side() and other and other.side() != gap.side():
            gap = replace(gap, low=min(gap.low, other.low), high=max(gap.high, other.high))
        verdict = verdict_of(gap, scale) if gap else "not_proven"
        fails = name in first.fell or name in second.fell
        size = min(part.old.size, part.new.size)
        old, new = (_score(plain, side, alpha / first.tested) for side in (part.old, part.new))
        differs = not second.parts[name].new.frame["score"].equals(part.new.frame["score"])
        return GapSlice(
            slice=name,
            cases=part.size,
            weight=study.design.weights.get(name, 0.0) if study.design.weights else None,
            old=old,
            new=new,
            gap=gap,
            verdict=verdict,
            too_small=verdict == "not_proven" and not fails and (size < SMALL or gap is None),
            fails_gate=fails,
            gap_unscored_as_failures=other if differs or other != gap else None,
            metric=study.scores.metric.name,
            by_unscored=fails and name not in first.fell,
        )

    def worst_first(one: GapSlice) -> tuple[object, ...]:
        gain = scale.direction * one.gap.estimate if one.gap else 0.0
        # The extremes among small slices are noise, so those go by size.
        order = -one.cases if one.too_small else gain
        return not one.fails_gate, one.verdict == "not_proven", one.too_small, order, one.slice

    return GapSlices(
        by=slice_column(study),
        total=len(every),
        tested=first.tested,
        slices=tuple(sorted(map(one, names), key=worst_first)),
        unit=study.scores.scale.unit,
        within_clusters=within,
        versions=(everything.old.version, everything.new.version),
        directed=scale.lower_is_better is not None,
    )


def score_slices(study: Study, sides: Sequence[Cases]) -> ScoreSlices:
    """Each version's score in each slice, with intervals that hold in all slices at once."""
    plain, within = _within_slices(study, sides)
    sides = [study.counted_cases(_unclustered(side) if within else side) for side in sides]
    direction, alpha = study.scores.scale.direction, study.method.alpha
    pooled = _moments(
        pl.concat(_valued(plain, side).frame for side in sides), pl.col("score") * direction
    )
    overall = pl.col("sum").sum() / pl.col("cases").sum()
    pooled = pooled.with_columns(mean=pl.col("sum") / pl.col("cases"))
    pooled = pooled.with_columns(z=(pl.col("mean") - overall) * pl.col("cases").sqrt())
    names = _chosen(pooled["slice"], [pooled], max(MOST // len(sides), 30))
    looks = max(_looks(_moments(side.frame, pl.col("score")), alpha)[1] for side in sides)
    small = pl.col("cases") < SMALL * len(sides)
    listed = pooled.filter(pl.col("slice").is_in(names)).sort(small, "mean", "slice")["slice"]
    parts = [_split(side, names) for side in sides]
    slices = []
    for name in listed:
        weight = study.design.weights.get(name, 0.0) if study.design.weights else None
        for cases in (part[name] for part in parts):
            score = _score(plain, cases, alpha / looks)
            few = cases.size < SMALL or score is None
            slices.append(ScoreSlice(name, cases.version, cases.size, weight, score, few))
    return ScoreSlices(
        by=slice_column(study),
        total=pooled.height,
        tested=looks,
        slices=tuple(slices),
        unit=study.scores.scale.unit,
        within_clusters=within,
    )


@dataclass(frozen=True, eq=False)
class _Reading:
    """The chosen slices' cases and gaps, for one way of counting unscored answers.

    `fell` are the slices that fail a gate, whose test makes no allowance but for their number.
    """

    parts: Mapping[str, Pairs]
    gaps: Mapping[str, Estimate]
    fell: Set[str]
    tested: int

    @classmethod
    def of(
        cls, study: Study, pairs: Pairs, table: pl.DataFrame, names: list[str], alpha: float
    ) -> "_Reading":
        old, new, scale = _split(pairs.old, names), _split(pairs.new, names), study.scores.scale
        parts = {name: Pairs(old[name], new[name], pairs.paired) for name in names}
        cautious = _cautious(study, pairs)
        fits = {
            name: study.gap(part, cautious)
            for name, part in parts.items()
            if estimable(study, part.old) and estimable(study, part.new)
        }
        least, looks = _looks(table, alpha)
        tested = [name for name in fits if min(old[name].size, new[name].size) >= least]
        found = holm([fits[name] for name in tested], alpha, family=looks)
        gaps = dict(zip(tested, found, strict=True))
        fell = {
            name
            for name, gap in gaps.items()
            if scale.lower_is_better is not None and gap.estimate * scale.direction < 0
            if gap.side() or dropped(study, parts[name], alpha / looks, cautious)
        }
        for name in fits.keys() - gaps.keys():
            gap = fits[name].at(alpha / looks)
            gaps[name] = replace(gap, low=min(gap.low, 0.0), high=max(gap.high, 0.0))
        return cls(parts, gaps, fell, looks)


def _cautious(study: Study, pairs: Pairs) -> bool:
    """Newcombe's interval and the bootstrap raise too many alarms this far out in the tails."""
    newcombe = (
        not pairs.paired and pairs.pass_fail and not (study.design.cluster or study.corrected)
    )
    return newcombe or study.method.name == "bootstrap"


def _looks(table: pl.DataFrame, alpha: float) -> tuple[int, int]:
    """The fewest cases that a slice is tested on, and how many slices have them."""
    least = fewest_cases(table["cases"].to_list(), alpha)
    return least, max(int((table["cases"] >= least).sum()), 1)


def _within_slices(study: Study, sides: Sequence[Cases]) -> tuple[Study, bool]:
    """The study for one slice, and whether slices lie within clusters, which then drop out."""
    within = study.design.cluster is not None and all(
        side.frame.n_unique(["slice", "cluster"]) == side.frame["slice"].n_unique()
        for side in sides
    )
    if within or study.design.weights:
        cluster = None if within else study.design.cluster
        study = replace(study, design=replace(study.design, weights=None, cluster=cluster))
    return study, within


def _unclustered(cases: Cases) -> Cases:
    return replace(cases, frame=cases.frame.drop("cluster"))


def _score(study: Study, cases: Cases, alpha: float) -> Estimate | None:
    return study.score(cases).at(alpha) if estimable(study, cases) else None


def _split(cases: Cases, names: list[str]) -> dict[str, Cases]:
    parts = cases.frame.filter(pl.col("slice").is_in(names)).partition_by("slice", as_dict=True)
    return {name: replace(cases, frame=parts.get((name,), cases.frame[:0])) for name in names}


def _valued(study: Study, cases: Cases) -> Cases:
    """With what each case adds to the statistic in place of its score."""
    if study.estimator.averages or not estimable(study, cases):
        return cases
    return replace(cases, frame=cases.frame.with_columns(score=study.values(cases)))


def _moments(frame: pl.DataFrame, value: pl.Expr) -> pl.DataFrame:
    count = pl.col("count") if "count" in frame else pl.lit(1)
    terms = frame.select("slice", cases=count, sum=value * count, squares=value**2 * count)
    return terms.group_by("slice").sum()


def _gap_table(study: Study, pairs: Pairs) -> pl.DataFrame:
    """Each slice's cases, and its gain in rough standard errors, to choose among many slices."""
    direction = study.scores.scale.direction
    pairs = Pairs(_valued(study, pairs.old), _valued(study, pairs.new), pairs.paired)
    if pairs.paired:
        frame = pairs.old.frame.with_columns(score=pairs.differences)
        table = _moments(frame, pl.col("score") * direction)
        return table.with_columns(z=(pl.col("sum") / pl.col("squares").sqrt()).fill_nan(0))
    old, new = (_moments(side.frame, pl.col("score")) for side in (pairs.old, pairs.new))
    m, n = pl.col("cases"), pl.col("cases_right")
    gap = pl.col("sum_right") / n - pl.col("sum") / m
    mean = (pl.col("sum") + pl.col("sum_right")) / (m + n)
    spread = (pl.col("squares") + pl.col("squares_right")) / (m + n) - mean**2
    z = direction * gap / (spread.clip(1e-18) * (1 / m + 1 / n)).sqrt()
    return old.join(new, on="slice").select("slice", cases=pl.min_horizontal(m, n), z=z)


def _chosen(every: pl.Series, tables: Sequence[pl.DataFrame], most: int = MOST) -> list[str]:
    """Every slice, or else those that look worst and best, and then the largest."""
    if len(every) <= most:
        return every.sort().to_list()
    z, names = pl.col("z").round(9), list[str]()
    for table in tables:
        names += table.filter(z < -2).bottom_k(most // 3, by=[z, "slice"])["slice"].to_list()
    names += tables[-1].filter(z > 2).top_k(most // 10, by=[z, "slice"])["slice"].to_list()
    largest = tables[-1].sort("cases", "slice", descending=[True, False])["slice"].head(most)
    return sorted(list(dict.fromkeys([*names, *largest]))[:most])
