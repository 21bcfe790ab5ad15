"""Telling a change in quality from a change in the mix of traffic, by direct standardisation.

A score can fall merely because more of the cases come from a hard slice. With `--by`, each stretch
is therefore reweighted to the mix of the whole history, and the change in the mix is shown too.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import polars as pl
from scipy.special import chdtrc

from truegap.core.cases import Cases
from truegap.core.units import Unit
from truegap.estimate.study import Study
from truegap.estimate.weights import slice_column
from truegap.history.levels import ScoreSeries
from truegap.infer.weights import WeightSource
from truegap.render.blocks import Block, Heading, Text
from truegap.render.phrases import gap_text, short_table, whole_percent_text
from truegap.render.result import HIDDEN, Section
from truegap.stats.estimate import Estimate
from truegap.stats.rates import wilson

_MAX_SLICES = 50


@dataclass(frozen=True)
class Share:
    """A slice's share of the cases, in the earlier stretch and in the later one."""

    slice: str
    old: Estimate
    new: Estimate


@dataclass(frozen=True, kw_only=True)
class TrafficMix(Section):
    """How the mix of slices differs between two stretches, and what that does to their gap.

    Attributes:
        by: The column of the slices.
        since: The first period of the later stretch.
        changed: Whether the mix changed significantly, by Pearson's chi-squared test.
        gap: The gap on all the answers as they came.
        gap_at_fixed_mix: What the gap would be if no slice's share had moved.
        shares: The slices whose shares moved most, in that order.
    """

    by: str
    since: str
    changed: bool
    gap: Estimate
    gap_at_fixed_mix: Estimate
    shares: tuple[Share, ...]
    unit: Unit = field(metadata=HIDDEN)

    @property
    def explains(self) -> bool:
        """Whether the gap is significant only because the mix changed."""
        return self.changed and bool(self.gap.side()) and not self.gap_at_fixed_mix.side()

    def sentence(self) -> str:
        """The two gaps in words."""
        return (
            f"Since {self.since} the mix of {self.by} has changed. All answers together are "
            f"{gap_text(self.gap, self.unit)}; at a fixed mix they are "
            f"{gap_text(self.gap_at_fixed_mix, self.unit)}."
        )

    def blocks(self) -> Iterator[Block]:
        if not self.changed:
            yield Text(f"The verdict is at a fixed mix of {self.by}, which shows no change.", True)
            return
        yield Heading("The mix of traffic")
        if not self.explains:
            yield Text(self.sentence())
        rows = [
            (share.slice, whole_percent_text(share.old), whole_percent_text(share.new))
            for share in self.shares
        ]
        yield from short_table((self.by, "share before", "since"), rows, "slices", "lrr")


def at_fixed_mix(series: ScoreSeries, study: Study) -> ScoreSeries:
    """The `series` as if each of the `study`'s slices had always had its overall share."""
    cells = pl.concat(
        _by_slice(study.counted_cases(study.cases[name])).with_columns(period=index)
        for index, name in enumerate(series.periods)
    )
    mix = dict(cells.group_by("slice").agg(pl.sum("cases")).sort("slice").rows())
    series = replace(series, data=replace(series.data, weights=WeightSource(mix)))
    if not study.estimator.averages:
        return series
    # Change points are sought in each period's score minus what its mix alone would predict.
    slice_mean = pl.col("total").sum().over("slice") / pl.col("cases").sum().over("slice")
    periods = cells.with_columns(total=slice_mean * pl.col("cases")).group_by("period")
    predicted = periods.agg(pl.col("total").sum() / pl.col("cases").sum()).sort("period")["total"]
    return replace(series, scores=series.scores - predicted.to_numpy())


def traffic_mix(observed: ScoreSeries, fixed: ScoreSeries) -> TrafficMix | None:
    """The mix before and after a change; None if there is too little to compare.

    The change is that of the series at a `fixed` mix if it is significant, and otherwise that of
    the series as `observed`.
    """
    change = fixed.deciding if fixed.verdict != "not_proven" else observed.deciding
    if change is None:
        return None
    stretches = [
        range(observed.periods.index(names[0]), observed.periods.index(names[-1]) + 1)
        for names in (change.earlier, change.later)
    ]
    total, quality = observed.contrast(*stretches), fixed.contrast(*stretches)
    if total is None or quality is None:
        return None
    pairs = total.judgement.pairs
    old = _by_slice(pairs.old).select("slice", old=pl.col("cases").cast(pl.Float64))
    new = _by_slice(pairs.new).select("slice", new=pl.col("cases").cast(pl.Float64))
    counts = old.join(new, "slice", how="full", coalesce=True).fill_null(0).sort("slice")
    return TrafficMix(
        by=slice_column(total.study),
        since=change.later[0],
        changed=_chi_squared_p(counts) < total.alpha,
        gap=total.judgement.gap,
        gap_at_fixed_mix=quality.judgement.gap,
        shares=_shares(counts, total.study.method.alpha),
        unit=observed.scale.unit,
    )


def _by_slice(cases: Cases) -> pl.DataFrame:
    """Each slice's number of `cases`, and the `total` of their scores."""
    count = pl.col("count") if "count" in cases.frame else pl.lit(1.0)
    rows = cases.frame.select("slice", cases=count, total=pl.col("score") * count)
    return rows.group_by("slice").sum()


def _chi_squared_p(counts: pl.DataFrame) -> float:
    """The p-value of Pearson's test that the two stretches have the same mix."""
    table = counts.select("old", "new").to_numpy()
    expected = table.sum(axis=1, keepdims=True) * table.sum(axis=0) / table.sum()
    return float(chdtrc(max(len(table) - 1, 1), ((table - expected) ** 2 / expected).sum()))


def _shares(counts: pl.DataFrame, alpha: float) -> tuple[Share, ...]:
    old_total, new_total = (int(counts[side].sum()) for side in ("old", "new"))
    moved = (pl.col("new") / new_total - pl.col("old") / old_total).abs()
    rows = counts.sort(moved, descending=True, maintain_order=True).head(_MAX_SLICES).rows()

    def share(cases: float, total: int) -> Estimate:
        return Estimate(cases / total, *wilson(cases, total, alpha), "wilson")

    return tuple(
        Share(name, share(old, old_total), share(new, new_total)) for name, old, new in rows
    )
