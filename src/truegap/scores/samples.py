"""From cases to the arrays that the statistics take."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from truegap.scores.cases import GROUPS, Cases
from truegap.stats.sample import Codes, Sample

# Above this many cases, counting like ones together saves more time than it takes.
_MANY = 20_000


def to_samples(
    cases: Cases, *values: pl.Series, weights: Mapping[str, float] | None = None
) -> list[Sample]:
    """A sample for each series of `values`, which have an entry for each row of `cases`.

    The samples line up with each other, though not with the rows. `weights` gives each slice's
    share of the mean; they are rescaled over the slices that are present.
    """
    names = [f"value{place}" for place in range(len(values))]
    groups = [name for name in GROUPS[: 2 if weights else 1] if name in cases.frame]
    columns = [series.alias(name) for series, name in zip(values, names, strict=True)]
    frame = pl.DataFrame([*columns, *(cases.frame[group] for group in groups)])
    if "count" in cases.frame:
        frame = frame.with_columns(cases.frame["count"])
    if weights and not all(weights.get(name) for name in frame["slice"].unique()):
        frame = frame.filter(pl.col("slice").is_in([name for name in weights if weights[name]]))
    if frame.height > _MANY and "count" not in frame and frame[names[0]][:_MANY].n_unique() < 200:
        frame = frame.group_by(*names, *groups).len("count").sort(*groups, *names)
    counts = frame["count"].to_numpy().astype(float) if "count" in frame else np.ones(frame.height)
    clusters = _codes(frame["cluster"])[0] if "cluster" in frame else None
    strata, shares = None, None
    if weights:
        strata, slices = _codes(frame["slice"])
        shares = np.array([weights[name] for name in slices], dtype=float)
        shares /= shares.sum()
    return [Sample(frame[name].to_numpy(), counts, clusters, strata, shares) for name in names]


def _codes(names: pl.Series) -> tuple[Codes, pl.Series]:
    """Each name's place among the sorted names, so that the order of the rows cannot matter."""
    distinct = names.unique().sort()
    places = names.replace_strict(distinct, pl.int_range(len(distinct), eager=True))
    return places.to_numpy().astype(np.intp), distinct
