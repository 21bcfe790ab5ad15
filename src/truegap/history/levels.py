"""The level that a series has been at lately, against the levels before."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from math import isfinite

import numpy as np
import polars as pl
from scipy.special import chdtrc, log_ndtr, ndtr

from truegap.core.cases import Cases, Pairs
from truegap.core.options import StudyOptions
from truegap.core.scores import Scores
from truegap.core.spec import Scale
from truegap.estimate.assemble import open_study
from truegap.estimate.power import POWER
from truegap.estimate.repeats import estimable
from truegap.estimate.study import Study
from truegap.estimate.verdict import Judgement, judge_family
from truegap.estimate.weights import slice_column
from truegap.gate.regression import dropped, grader_drop_stands
from truegap.history.steps import Point, Share, Stretch, TrafficMix
from truegap.render.phrases import Verdict, verdict_of
from truegap.sections.many_gaps import line_up
from truegap.stats.estimate import Estimate, z_quantile
from truegap.stats.power import detectable_from
from truegap.stats.rates import wilson
from truegap.stats.sample import Codes, Floats

# MERGED: Where a series of scores changed its level, and how strict a test of that must be.  A
# lasting change is looked for by setting each recent stretch of periods against those before it
# (the change-point model of Hawkins, Qiu and Kang 2003).


# The chance of a false alarm is held over this many readings in a row.
READINGS = 30
# Longer stretches hardly move between readings, so they add almost no chances of an alarm.
_LONGEST = 128
_HISTORIES = 20_000


def stretch_lengths(periods: int) -> Codes:
    """The recent stretches that are tried. Past a dozen periods, one more makes little difference.

    >>> stretch_lengths(20).tolist()
    [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 15, 16, 18, 19]
    """
    lengths = {*range(1, 13), *(round(12 * 1.1**step) for step in range(80))}
    return np.array(sorted(length for length in lengths if length < periods), np.intp)


def _weight(recent: Codes | int, earlier: Codes | int) -> Floats:
    """A split's share of the chance of an alarm.

    A short stretch is new at every reading, and a long one is not, so this gives stretches of every
    length about the same chance of ever raising one.
    """
    return np.asarray(recent * earlier / (recent + earlier), dtype=float)


@cache
def _flat_histories(periods: int) -> Floats:
    """In simulated flat series, the least weighted p-value at any of the last `READINGS`."""
    steps = np.random.default_rng(0).standard_normal((periods, _HISTORIES), np.float32)
    sums = np.vstack([np.zeros(_HISTORIES, np.float32), steps.cumsum(axis=0)])
    least = np.full(_HISTORIES, np.inf)
    for now in range(max(periods - READINGS + 1, 2), periods + 1):
        recent = stretch_lengths(now)
        weights, before = _weight(recent, now - recent)[:, None], sums[now - recent]
        gaps = (sums[now] - before) / recent[:, None] - before / (now - recent)[:, None]
        z = gaps * np.sqrt(weights)
        # Only a large drop can be the least of a history that raises an alarm.
        split, history = np.nonzero(z < -2)
        np.minimum.at(least, history, ndtr(z[split, history]) / weights[split, 0])
    return np.sort(least)


def split_level(alpha: float, periods: int, recent: int, earlier: int) -> float:
    """The two-sided level for one split, such that a flat series of normal scores is ever called
    worse with a chance of `alpha`, in `READINGS` readings up to or around this one."""
    flat = _flat_histories(READINGS if periods <= READINGS else min(periods, _LONGEST))
    # Far out in the tail, the chance of any alarm is in proportion to the level.
    measured = min(max(alpha, 0.01), 0.3)
    unit = float(flat[int(measured * _HISTORIES)]) * min(alpha / measured, 1)
    return min(2 * unit * float(_weight(recent, earlier)), alpha)


def likeliest_split(gains: Floats, variances: Floats, first: int = 1) -> tuple[int, float]:
    """The period, from `first` on, since which the series has most surely risen, and its z."""
    periods = len(gains)
    recent = stretch_lengths(periods)
    recent = np.append(recent[recent < periods - first], periods - first)
    precision, sums = np.cumsum(1 / variances), np.cumsum(gains / variances)
    before, total = precision[periods - recent - 1], sums[periods - recent - 1]
    after = precision[-1] - before
    z = ((sums[-1] - total) / after - total / before) / np.sqrt(1 / after + 1 / before)
    best = int(np.argmin(log_ndtr(-z) - np.log(_weight(recent, periods - recent))))
    return periods - int(recent[best]), float(z[best])


def level_starts(scores: Floats, variances: Floats, alpha: float) -> list[int]:
    """The first period of each level, by optimal partitioning (Jackson and others 2005).

    A further level must pay for itself with a z that would be rare at any of the periods.

    >>> level_starts(np.array([9.0, 9, 9, 1, 1, 9, 9]), np.ones(7), 0.05)
    [0, 3, 5]
    """
    periods = len(scores)
    penalty = z_quantile(alpha / periods) ** 2
    precision = np.append(0, np.cumsum(1 / variances))
    sums = np.append(0, np.cumsum((scores - scores.mean()) / variances))
    cost, start = np.zeros(periods + 1), np.zeros(periods + 1, np.intp)
    for end in range(1, periods + 1):
        fit = (sums[end] - sums[:end]) ** 2 / (precision[end] - precision[:end])
        start[end] = np.argmin(options := cost[:end] - fit)
        cost[end] = options[start[end]] + penalty
    starts = [int(start[periods])]
    while starts[0]:
        starts.insert(0, int(start[starts[0]]))
    return starts


# MERGED: The level that a series has been at lately, against the levels before.


# A claim of "better" is held to half the level of an alarm.
_GAIN_SHARE = 0.5
# How many steps are measured to learn what pairing saves.
_STEPS_MEASURED = 9


@dataclass(frozen=True, eq=False)
class Contrast:
    """Two stretches of periods as the two versions of a study, tested at `level`."""

    study: Study
    everything: Pairs
    earlier: Sequence[str]
    later: Sequence[str]
    level: float

    @cached_property
    def found(self) -> Judgement:
        [found] = judge_family([(self.study, self.everything)], self.level)
        if found.gap.side() == self.study.scores.scale.direction:
            [found] = judge_family([(self.study, self.everything)], self.level * _GAIN_SHARE)
        return found

    @property
    def side(self) -> int:
        """1 for a proven gain, -1 for a proven loss."""
        return self.found.gap.side() * self.study.scores.scale.direction

    def regressed(self) -> bool:
        """As at any gate, what widens an interval cannot excuse a drop."""
        pairs = self.found.pairs
        return dropped(self.study, pairs, self.level) or grader_drop_stands(
            self.study, pairs, self.level
        )

    def stretch(self) -> Stretch:
        study, found = self.study, self.found
        old, new = (study.score(side) for side in (found.pairs.old, found.pairs.new))
        return Stretch(
            since=self.later[0],
            until=self.later[-1],
            periods=len(self.later),
            cases=found.pairs.new.size,
            old_since=self.earlier[0],
            old_until=self.earlier[-1],
            old=old.at(study.method.alpha),
            new=new.at(study.method.alpha),
            gap=found.gap,
            verdict=found.verdict,
        )


@dataclass(frozen=True, eq=False)
class ScoreSeries:
    """The periods from the baseline on. `alpha` is the chance that flat ones ever read as worse.

    The levels are found from each period's `scores` and their `variances`. What is then claimed
    of them comes from the cases themselves, by the same estimator as in `compare`.
    """

    table: Scores
    scale: Scale
    given: StudyOptions
    names: Sequence[str]
    scores: Floats
    variances: Floats
    alpha: float

    @cached_property
    def starts(self) -> list[int]:
        return level_starts(self.scores, self.variances, self.alpha)

    def contrast(self, earlier: range, later: range) -> Contrast | None:
        """None if the two stretches have too little to compare."""
        sides = [self.names[span.start : span.stop] for span in (earlier, later)]
        labels = tuple(_span(side) for side in sides)
        pooled = {name: label for side, label in zip(sides, labels, strict=True) for name in side}
        frame = self.table.frame.filter(pl.col("version").is_in(list(pooled)))
        frame = frame.with_columns(pl.col("version").replace_strict(pooled))
        study = open_study(replace(self.table, frame=frame, versions=labels), self.given)
        everything = line_up(study, *labels)
        counted = everything and study.counted_pairs(everything)
        if not (
            everything and counted and all(estimable(study, s) for s in (counted.old, counted.new))
        ):
            return None
        level = split_level(self.alpha, len(self.names), len(later), len(earlier))
        return Contrast(study, everything, sides[0], sides[1], level)

    def _level(self, place: int) -> range:
        ends = [*self.starts, len(self.names)]
        place %= len(self.starts)
        return range(ends[place], ends[place + 1])

    def _split(self, sign: int) -> tuple[range, range, float]:
        """Where the last level most surely moved this way, from itself or from the one before."""
        begin = self.starts[-2:][0]
        gains = self.scores[begin:] * sign * self.scale.direction
        place, z = likeliest_split(gains, self.variances[begin:], max(self.starts[-1] - begin, 1))
        place += begin
        if place > self.starts[-1]:
            begin = self.starts[-1]
        return range(begin, place), range(place, len(self.names)), z

    def _spans(self) -> Iterator[tuple[range, range]]:
        """What the latest stretch is set against: what came just before it, and the first level."""
        splits = sorted((self._split(sign) for sign in (-1, 1)), key=lambda split: -split[2])
        yield from (split[:2] for split in splits if split[2] > 0 or split is splits[0])
        if len(self.starts) > 2:
            yield self._level(0), self._level(-1)

    def detectable(self) -> float:
        """The change that is reliably shown once it has lasted for a third of the periods."""
        periods, recent = len(self.names), max(len(self.names) // 3, 1)
        parts = self.variances[:-recent], self.variances[-recent:]
        error = sum(1 / (1 / part).sum() for part in parts) ** 0.5
        level = split_level(self.alpha, periods, recent, periods - recent)
        return detectable_from(z_quantile(level) * error, level, POWER)

    @cached_property
    def contrasts(self) -> list[Contrast]:
        if len(self.names) < 2:
            return []
        return list(filter(None, (self.contrast(*spans) for spans in dict.fromkeys(self._spans()))))

    @cached_property
    def dip(self) -> Contrast | None:
        """The latest earlier level that was proven worse than the first, and is over."""
        gains = [self._mean(self._level(place)) for place in range(len(self.starts))]
        for place in range(len(gains) - 2, 0, -1):
            if gains[place] < min(gains[0], gains[-1]):
                found = self.contrast(self._level(0), self._level(place))
                return found if found and found.side < 0 else None
        return None

    def _mean(self, span: range) -> float:
        part = slice(span.start, span.stop)
        mean = np.average(self.scores[part], weights=1 / self.variances[part])
        return float(mean) * self.scale.direction

    @cached_property
    def deciding(self) -> Contrast | None:
        """A loss, the oldest first; then a gain, unless it only ends a dip; then the likeliest."""
        if losses := [one for one in self.contrasts if one.side < 0]:
            return losses[-1]
        if self.dip:
            return self.contrast(self._level(0), self._level(-1))
        gains = [one for one in self.contrasts if one.side > 0]
        return next(iter(gains or self.contrasts), None)

    @property
    def verdict(self) -> Verdict:
        if self.deciding is None:
            return "not_proven"
        return verdict_of(self.deciding.found.gap, self.scale)

    @property
    def worse_since(self) -> str | None:
        """Where the levels that are below the one before them all began."""
        if self.verdict != "worse" or self.deciding is None:
            return None
        since = self.names.index(self.deciding.later[0])
        if self.deciding.earlier[0] == self.names[0]:
            first = self._mean(self._level(0))
            for place in range(len(self.starts) - 2, 0, -1):
                if self._mean(self._level(place)) >= first:
                    break
                since = min(since, self.starts[place])
        return self.names[since]


def _span(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"{names[0]} to {names[-1]}"


def series_of(
    table: Scores, study: Study, given: StudyOptions, points: Sequence[Point], alpha: float
) -> ScoreSeries:
    """The series of a study's `points`, each of which is as sure as its cases make it."""
    sizes = np.array([one.cases for one in points], dtype=float)
    spreads = [one.score.margin**2 * one.cases for one in points]
    if not study.design.unpaired and points[1:]:
        spreads = list(_paired_spreads(study, [one.version for one in points])) or spreads
    spreads = [spread for spread in spreads if isfinite(spread) and spread] or [1.0]
    variance = float(np.mean(spreads)) / z_quantile(study.method.alpha) ** 2
    scores = np.array([one.score.estimate for one in points])
    names = [one.version for one in points]
    return ScoreSeries(table, study.scores.scale, given, names, scores, variance / sizes, alpha)


def _paired_spreads(study: Study, names: Sequence[str]) -> Iterator[float]:
    """The same cases vary less from run to run than their own interval suggests."""
    places = np.unique(np.linspace(1, len(names) - 1, _STEPS_MEASURED).astype(int))
    spreads = [
        study.single_gap(pairs).at(study.method.alpha).margin ** 2 * pairs.size / 2
        for place in places
        if (everything := line_up(study, names[place - 1], names[place]))
        and (pairs := study.counted_pairs(everything))
    ]
    # A step that holds a real change is wider than the rest.
    yield from [float(np.median(spreads))] if spreads else []


def at_fixed_mix(series: ScoreSeries, study: Study) -> ScoreSeries:
    """The series as it would be if each slice had kept the share that it has of all the cases."""
    count = pl.col("count") if study.scores.aggregated else pl.lit(1.0)
    cells = pl.concat(
        study.counted_cases(study.cases[name])
        .frame.select("slice", cases=count, total=pl.col("score") * count)
        .group_by("slice")
        .sum()
        .with_columns(place=place)
        for place, name in enumerate(series.names)
    )
    usual = pl.col("total").sum().over("slice") / pl.col("cases").sum().over("slice")
    expected = cells.with_columns(total=usual * pl.col("cases")).group_by("place")
    by_mix = expected.agg(pl.col("total").sum() / pl.col("cases").sum()).sort("place")["total"]
    mix: Mapping[str, float] = dict(
        cells.group_by("slice").agg(pl.sum("cases")).sort("slice").rows()
    )
    scores = series.scores - by_mix.to_numpy() if study.estimator.averages else series.scores
    return replace(series, given={**series.given, "weights": mix}, scores=scores)


# MERGED: Whether a score moved because quality did, or because the mix of traffic did.


def traffic_mix(raw: ScoreSeries, fixed: ScoreSeries) -> TrafficMix | None:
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
