"""Whether some versions were scored on a shorter scale than others, such as 0.85 beside 85.

A version is suspect if its scores all fit a usual scale that another version's overflow, and the
overflow is no natural tail: either it lies far beyond that scale, or the version's own scores pile
up at the top, as they do at a ceiling.
"""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import isfinite

import numpy as np
import polars as pl

from truegap.core.messages import Message, Note, UserText, listing
from truegap.core.metric_settings import scale_advice
from truegap.core.scores import Scores
from truegap.core.spec import Metric
from truegap.infer.metrics import Bounds, Floats, common_bounds
from truegap.infer.mismatch import Counterfactual, Mismatch, rescored

# Fewer scores than this say little about their scale.
_MIN_SCORES = 5
# The share of scores, within the top tenth of a scale, that shows a ceiling.
_PILE = 0.15
# The significance level for a version's having none of the scores that overflow.
_LEVEL = 0.001


@dataclass(frozen=True, eq=False)
class _Side:
    """The scores of some versions, with the number of cases that each stands for."""

    versions: Sequence[str]
    values: Floats
    counts: Floats
    sources: frozenset[int]

    @classmethod
    def of(cls, rows: pl.DataFrame, versions: Sequence[str]) -> "_Side":
        rows = rows.filter(pl.col("version").is_in(versions))
        values, counts = (rows[name].cast(pl.Float64).to_numpy() for name in ("value", "count"))
        return cls(versions, values, counts, frozenset(rows["_origin"].unique()))

    @property
    def bounds(self) -> Bounds:
        """The usual scale that the scores fit. Ratings that stop at 20 or so are not out of 100."""
        most = float(self.values.max())
        low, high = common_bounds(float(self.values.min()), most)
        return low, most if high == 100 and 15 <= most <= 50 else high

    @property
    def size(self) -> float:
        return float(self.counts.sum())

    def share_above(self, value: float) -> float:
        return float(np.average(self.values > value, weights=self.counts))

    def described(self) -> str:
        names = self.versions[0] if len(self.versions) == 1 else listing(self.versions, 3)
        return Message("{:g} to {:g} in {}", self.values.min(), self.values.max(), names)


def scale_mismatches(
    scores: Scores, versions: Sequence[str], stated: Container[str]
) -> Iterator[Mismatch]:
    """A mismatch for each metric and suite in which the `versions` seem to differ in scale.

    The metrics named in `stated` have a scale from the user, and are not checked.
    """
    for metric in scores.metrics:
        if len(versions) < 2 or metric.name in stated or not _may_differ(scores, metric):
            continue
        rows = scores.frame.select(
            "version",
            "_origin",
            suite=pl.col("_suite") if scores.has_suites else pl.lit(""),
            value=metric.column,
            count=pl.col("_count") if scores.aggregated else pl.lit(1),
        ).filter(pl.col("value").is_not_null(), pl.col("version").is_in(versions))
        suites = rows.partition_by("suite") if scores.has_suites else [rows]
        yield from filter(None, (_mismatch(scores, metric, suite) for suite in suites))


def _may_differ(scores: Scores, metric: Metric) -> bool:
    """Whether the scale is a guess with room for a shorter one.

    In a harness's log, a metric that is not better when higher is an amount, such as a perplexity.
    """
    scale = metric.scale
    return (
        scale.high > 1
        and isfinite(scale.high)
        and not any(
            metric.name in origin.scales or (origin.is_log and scale.lower_is_better is not False)
            for origin in scores.origins
        )
    )


def _mismatch(scores: Scores, metric: Metric, rows: pl.DataFrame) -> Mismatch | None:
    value = pl.col("value")
    ranges = rows.group_by("version", maintain_order=True).agg(
        least=value.min(), most=value.max(), size=pl.col("count").sum()
    )
    # A run that failed throughout is at the bottom of any scale.
    failed = (pl.col("least") == pl.col("most")) & (pl.col("most") <= 1)
    telling = ranges.filter(pl.col("size") >= _MIN_SCORES, ~failed)
    tops = {name: common_bounds(least, most)[1] for name, least, most, _ in telling.rows()}
    for top in sorted(set(tops.values()))[:-1]:
        short = _Side.of(rows, [name for name in tops if tops[name] == top])
        long = _Side.of(rows, [name for name in tops if tops[name] > top])
        overflow, far = long.share_above(top), long.share_above(2 * top)
        apart = short.sources.isdisjoint(long.sources)
        detached = far >= 0.5 or far >= 0.75 * overflow
        if not (detached or _has_ceiling(short, long, apart)):
            continue
        suite = rows["suite"][0]
        subject = Message("The scores of {}", UserText(metric.name))
        finding = Message(
            "{}{} seem to be on different scales: {}, and {}.",
            subject if scores.others or metric.name != "score" else "The scores",
            Message(" in the suite {}", UserText(suite)) if suite else "",
            short.described(),
            long.described(),
        )
        # If only some rows are far beyond the shorter scale, the rest of their version is on it.
        stretched = list(tops) if detached and overflow <= 0.5 else short.versions
        on_short = pl.col("version").is_in(stretched) & (pl.col(metric.column) <= top)
        if suite:
            on_short &= pl.col("_suite") == suite
        counterfactual = Counterfactual(
            f"With scores up to {top:g} stretched to a scale up to {long.bounds[1]:g}",
            partial(_stretched, scores, metric, on_short, short.bounds, long.bounds),
        )
        advice = scale_advice(metric.name, metric is scores.metric and scores.first_decides)
        return Mismatch(
            "scale",
            Note("scales_differ", finding),
            finding,
            Message("Put them on one scale. If they are on one, give it with {}.", advice),
            (counterfactual,),
            fatal=far >= 0.5 and (apart or top == 1) and not metric.secondary,
        )
    return None


def _has_ceiling(short: _Side, long: _Side, apart: bool) -> bool:
    """Whether `short` stops at the top of its scale, while `long` goes on well into a longer one.

    Separate files (`apart`) often differ in scale, so there it is enough that most scores go on.
    """
    top = short.bounds[1]
    overflow = long.share_above(top)
    # The chance that none of the overflowing scores would fall to `short`, were the two alike.
    chance = (long.size / (short.size + long.size)) ** (overflow * long.size)
    if chance > _LEVEL or long.values.max() <= long.bounds[1] / 2:
        return False
    if top == 1:
        # A count, as of errors, may well be 0 or 1 in one version and go higher in another.
        return overflow > 0.5
    return short.share_above(0.9 * top) >= _PILE or (apart and overflow > 0.5)


def _stretched(scores: Scores, metric: Metric, rows: pl.Expr, old: Bounds, new: Bounds) -> Scores:
    """The scores, with those in these `rows` moved from the `old` scale to the `new`."""
    value = pl.col(metric.column)
    moved = new[0] + (value - old[0]) * (new[1] - new[0]) / (old[1] - old[0])
    return rescored(scores, metric, pl.when(rows).then(moved).otherwise(value))
