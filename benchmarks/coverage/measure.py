"""Run every method of a study on the same draws, and sum up how each one did."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import nan
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from scipy.stats import binom

DEFAULT = "truegap"
TARGET = 0.93
# Rarer counts are not enumerated. They count as misses, so exact coverage reads a little low.
_NEGLIGIBLE = 2e-6


class Answer(NamedTuple):
    """An interval, and whether the method makes the claim that a user would act on."""

    low: float = nan
    high: float = nan
    claim: float = nan


def better_if_above_zero(low: float, high: float) -> Answer:
    return Answer(low, high, low > 0)


@dataclass(frozen=True)
class Setting:
    """A known truth, and the chance of each draw. `build` turns a draw's key into its data.

    Within a study, equal keys must give equal data. `warranted` says whether the claim is true;
    by default, whether the truth is above zero.
    """

    name: str
    truth: float
    chances: Mapping[Hashable, float]
    build: Callable[[Any], Any]
    warranted: bool | None = None


@dataclass(frozen=True)
class Study:
    """`settings` takes the number of simulated runs. An `exact` study enumerates instead.

    A study whose draws are `slow` takes 40% of the runs.
    """

    name: str
    methods: Mapping[str, Callable[[Any], Answer]]
    settings: Callable[[int], Iterable[Setting]]
    exact: bool = False
    slow: bool = False


class Row(NamedTuple):
    """How one method did in one setting; NaN where a figure does not apply."""

    setting: str
    coverage: float
    width: float
    false_claims: float
    power: float


def simulated(
    name: str,
    truth: float,
    draw: Callable[[np.random.Generator], Any],
    runs: int,
    warranted: bool | None = None,
) -> Setting:
    """A setting of seeded draws. Fewer `runs` give the first few of the same draws."""
    chances = {(crc32(name.encode()), run): 1 / runs for run in range(runs)}
    return Setting(name, truth, chances, lambda key: draw(np.random.default_rng(key)), warranted)


def multinomial(cases: int, shares: Sequence[float]) -> dict[tuple[int, ...], float]:
    """The chance of each way to split `cases` among outcomes with these `shares`."""
    counts, chances = np.zeros((1, 0), int), np.ones(1)
    for index, share in enumerate(shares[:-1]):
        left = cases - counts.sum(axis=1)
        rate = min(share / sum(shares[index:]), 1) if share else 0
        grid = chances[:, None] * binom.pmf(np.arange(cases + 1), left[:, None], rate)
        rows, taken = np.nonzero(grid > _NEGLIGIBLE)
        counts, chances = np.column_stack([counts[rows], taken]), grid[rows, taken]
    counts = np.column_stack([counts, cases - counts.sum(axis=1)])
    return dict(zip(map(tuple, counts.tolist()), chances.tolist(), strict=True))


def measure(study: Study, settings: Iterable[Setting]) -> dict[str, list[Row]]:
    known: dict[Hashable, list[Answer]] = {}
    rows: dict[str, list[Row]] = {name: [] for name in study.methods}
    for setting in settings:
        for key in setting.chances.keys() - known.keys():
            data = setting.build(key)
            known[key] = [method(data) for method in study.methods.values()]
        answers = np.array([known[key] for key in setting.chances], dtype=float)
        for name, columns in zip(rows, answers.transpose(1, 2, 0), strict=True):
            rows[name].append(_row(setting, *columns))
    return rows


def _row(setting: Setting, lows: np.ndarray, highs: np.ndarray, claims: np.ndarray) -> Row:
    chances, truth = np.array(list(setting.chances.values())), setting.truth
    # A limit and a truth that are equal on paper may differ in the last bit.
    covered = (lows <= truth + 1e-12) & (truth - 1e-12 <= highs)
    coverage = nan if np.isnan(lows).all() else chances @ covered
    warranted = truth > 1e-12 if setting.warranted is None else setting.warranted
    claimed = (nan, chances @ claims) if warranted else (chances @ claims, nan)
    return Row(setting.name, coverage, chances @ (highs - lows), *claimed)


class Summary(NamedTuple):
    """One method over all settings. `width` is the median of its width over the default's."""

    worst: float
    typical: float
    width: float
    false_claims: float
    power: float


def summarise(rows: Sequence[Row], default: Sequence[Row]) -> Summary:
    def over(reduce: Callable[[list[float]], Any], values: Iterable[float]) -> float:
        known = [float(value) for value in values if not np.isnan(value)]
        return float(reduce(known)) if known else nan

    widths = zip(rows, default, strict=True)
    return Summary(
        over(min, (row.coverage for row in rows)),
        over(np.median, (row.coverage for row in rows)),
        over(np.median, (float(row.width) / float(other.width) for row, other in widths)),
        over(max, (row.false_claims for row in rows)),
        over(np.mean, (row.power for row in rows)),
    )
