"""The methods that several studies share: truegap, and its rivals."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.special import stdtrit

import truegap
from benchmarks.coverage.measure import Answer, better_if_above_zero
from truegap.stats.means import fit_paired_gap, fit_score, fit_unpaired_gap
from truegap.stats.sample import Sample

Z = 1.959964


class Scores(NamedTuple):
    """Each case's score in two versions, or in `new` alone, and its cluster or slice."""

    old: np.ndarray | None
    new: np.ndarray
    groups: np.ndarray | None = None

    @classmethod
    def changed_by(cls, changes: np.ndarray, top: float = 1, groups: Any = None) -> "Scores":
        """Scores up to `top` that differ by `changes`."""
        return cls(top - np.maximum(changes, 0), top + np.minimum(changes, 0), groups)

    @property
    def values(self) -> np.ndarray:
        """The scores of one version, or the paired differences of two."""
        return self.new if self.old is None else self.new - self.old

    def sources(self) -> list[Any]:
        sides = [side for side in (self.old, self.new) if side is not None]
        if self.groups is None:
            return sides
        return [table(score=side, group=self.groups) for side in sides]


def table(**columns: np.ndarray) -> pl.DataFrame:
    return pl.DataFrame(columns).with_row_index("case")


def score(**options: Any) -> Callable[[Scores], Answer]:
    def method(data: Scores) -> Answer:
        interval = truegap.score(*data.sources(), **options).versions[0].score
        return Answer(interval.low, interval.high)

    return method


def compare(**options: Any) -> Callable[[Scores], Answer]:
    return lambda data: gap_of(truegap.compare(*data.sources(), **options))


def mean(
    scale: tuple[float, float] | None = None, conservative: bool = False, unpaired: bool = False
) -> Callable[[Scores], Answer]:
    """What `score` or `compare` gives, with any groups as clusters, without reading a table.

    No `scale` means pass/fail. A test holds this to the public functions.
    """
    options = scale or (0, 1), scale is None, conservative

    def method(data: Scores) -> Answer:
        def sample(values: np.ndarray) -> Sample:
            return Sample(values, np.ones(len(values)), data.groups)

        if data.old is None:
            return Answer(*fit_score(sample(data.new), *options).limits(0.05))
        if unpaired:
            fit = fit_unpaired_gap(sample(data.old), sample(data.new), *options)
        else:
            fit = fit_paired_gap(sample(data.values), *options)
        return better_if_above_zero(*fit.limits(0.05))

    return method


def gap_of(result: Any) -> Answer:
    return Answer(result.gap.low, result.gap.high, result.verdict == "better")


def gate(rule: str, **options: Any) -> Callable[[Scores], Answer]:
    return lambda data: Answer(claim=truegap.compare(*data.sources(), gate=rule, **options).passed)


def around(estimate: float, margin: float) -> Answer:
    return better_if_above_zero(estimate - margin, estimate + margin)


def wald(data: Scores) -> Answer:
    values = data.values
    return around(values.mean(), Z * values.std() / len(values) ** 0.5)


def student(data: Scores) -> Answer:
    values, cases = data.values, len(data.values)
    return around(values.mean(), stdtrit(cases - 1, 0.975) * values.std(ddof=1) / cases**0.5)


def evalstats_score(scale: tuple[float, float] | None = None) -> dict[str, Any]:
    def method(data: Scores) -> Answer:
        import evalstats

        interval = evalstats.mean_ci(data.new, score_range=scale)
        return Answer(interval.ci_low, interval.ci_high)

    return if_installed("evalstats", method)


def evalstats_gap(name: str, scale: tuple[float, float] | None = None) -> dict[str, Any]:
    """`name` is the method that `evalstats.compare` picks for such data."""

    def method(data: Scores) -> Answer:
        import evalstats

        scores = np.array([data.new, data.old], dtype=float)
        if data.groups is not None:
            # It has no clusters, but takes equal ones as repeated runs of one case.
            sizes = np.bincount(data.groups)
            if np.ptp(sizes):
                return Answer()
            scores = scores.reshape(2, len(sizes), -1)
        interval = evalstats.pairwise_differences(scores, 0, 1, method=name, score_range=scale)
        return better_if_above_zero(interval.ci_low, interval.ci_high)

    return if_installed("evalstats", method)


def if_installed(name: str, method: Any, module: str | None = None) -> dict[str, Any]:
    return {name: method} if find_spec(module or name) else {}
