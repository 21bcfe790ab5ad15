"""The level that a series has been at lately, against the levels before."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import isfinite

import numpy as np
import polars as pl

from truegap.estimate.assemble import open_study
from truegap.estimate.regression import dropped, grader_drop_stands
from truegap.estimate.study import Study
from truegap.estimate.verdict import Judgement, judge_family
from truegap.questions.parts.detectable import POWER
from truegap.questions.parts.many_gaps import line_up
from truegap.questions.parts.repeats import estimable
from truegap.results.history_parts import Point, Stretch
from truegap.results.words import Verdict, verdict_of
from truegap.scores.pairs import Pairs
from truegap.scores.table import Scores
from truegap.spec.options.study import StudyOptions
from truegap.spec.scale import Scale
from truegap.stats.changes import level_starts, likeliest_split, split_level
from truegap.stats.estimate import z_quantile
from truegap.stats.power import detectable_from
from truegap.stats.sample import Floats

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
class Series:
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
) -> Series:
    """The series of a study's `points`, each of which is as sure as its cases make it."""
    sizes = np.array([one.cases for one in points], dtype=float)
    spreads = [one.score.margin**2 * one.cases for one in points]
    if not study.design.unpaired and points[1:]:
        spreads = list(_paired_spreads(study, [one.version for one in points])) or spreads
    spreads = [spread for spread in spreads if isfinite(spread) and spread] or [1.0]
    variance = float(np.mean(spreads)) / z_quantile(study.method.alpha) ** 2
    scores = np.array([one.score.estimate for one in points])
    names = [one.version for one in points]
    return Series(table, study.scores.scale, given, names, scores, variance / sizes, alpha)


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


def at_fixed_mix(series: Series, study: Study) -> Series:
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
