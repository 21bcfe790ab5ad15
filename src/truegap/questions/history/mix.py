"""Whether a score moved because quality did, or because the mix of traffic did."""

import polars as pl
from scipy.special import chdtrc

from truegap.estimate.weights import slice_column
from truegap.questions.history.levels import Contrast, Series
from truegap.results.history_parts import Share, TrafficMix
from truegap.scores.cases import Cases
from truegap.stats.estimate import Estimate
from truegap.stats.rates import wilson


def traffic_mix(raw: Series, fixed: Series) -> TrafficMix | None:
    """The change in quality, or else that in the total, with and without that in the mix."""
    chosen = fixed.deciding if fixed.verdict != "not_proven" else raw.deciding
    if chosen is None:
        return None
    spans = [
        range(raw.names.index(side[0]), raw.names.index(side[-1]) + 1)
        for side in (chosen.earlier, chosen.later)
    ]
    total, quality = raw.contrast(*spans), fixed.contrast(*spans)
    if total is None or quality is None:
        return None
    counts = _counts(total.found.pairs.old, "old").join(
        _counts(total.found.pairs.new, "new"), "slice", how="full", coalesce=True
    )
    counts = counts.fill_null(0).sort("slice")
    return TrafficMix(
        by=slice_column(total.study),
        since=chosen.later[0],
        changed=_p_value(counts) < total.level,
        gap=total.found.gap,
        gap_at_fixed_mix=quality.found.gap,
        shares=_shares(counts, total),
        unit=raw.scale.unit,
    )


def _counts(cases: Cases, name: str) -> pl.DataFrame:
    count = pl.col("count").sum() if "count" in cases.frame else pl.len()
    return cases.frame.group_by("slice").agg(count.cast(pl.Float64).alias(name))


def _p_value(counts: pl.DataFrame) -> float:
    """Pearson's test that the two stretches have one mix."""
    table = counts.select("old", "new").to_numpy()
    expected = table.sum(axis=1, keepdims=True) * table.sum(axis=0) / table.sum()
    return float(chdtrc(max(len(table) - 1, 1), ((table - expected) ** 2 / expected).sum()))


def _shares(counts: pl.DataFrame, total: Contrast) -> tuple[Share, ...]:
    """The slices whose share moved most come first."""
    before, after = (int(counts[side].sum()) for side in ("old", "new"))
    moved = (pl.col("new") / after - pl.col("old") / before).abs()

    def share(cases: float, of: int) -> Estimate:
        return Estimate(cases / of, *wilson(cases, of, total.study.method.alpha), "wilson")

    return tuple(
        Share(name, share(old, before), share(new, after))
        for name, old, new in counts.sort(moved, descending=True, maintain_order=True)
        .head(50)
        .rows()
    )
