"""Statistics that are no mean: classifiers, ratios of sums, percentiles and pass@K.

The truth is the statistic of a large population, by the formulas here.
"""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np

from benchmarks.coverage.measure import DEFAULT, Answer, Setting, Study, simulated
from benchmarks.coverage.methods import Z
from benchmarks.coverage.statistic_fits import FITS
from benchmarks.coverage.statistic_worlds import (
    AGENTS,
    LATENCIES,
    MANY_CLASSES,
    RATIOS,
    TRIES,
    TWO_CLASSES,
    Draw,
    Latents,
)

POPULATION = 400_000
RESAMPLES = 400


# Each formula takes a version's columns, and a row of the cases' weights for each resample.
def precision(side, weights):
    return weights @ (side["said"] * side["meant"]) / (weights @ side["said"])


def recall(side, weights):
    return weights @ (side["said"] * side["meant"]) / (weights @ side["meant"])


def f1(side, weights):
    return 2 * weights @ (side["said"] * side["meant"]) / (weights @ (side["said"] + side["meant"]))


def macro_f1(side, weights):
    def by_class(classes, share=1):
        places = np.arange(len(weights))[:, None] * size + classes
        return np.bincount(places.ravel(), (weights * share).ravel(), len(weights) * size)

    size = max(side["said"].max(), side["meant"].max()) + 1
    hits, true = by_class(side["meant"], side["said"] == side["meant"]), by_class(side["meant"])
    each = 2 * hits / np.maximum(true + by_class(side["said"]), 1)
    return each.reshape(-1, size).sum(axis=1) / (true.reshape(-1, size) > 0).sum(axis=1)


def auc(side, weights):
    order = np.argsort(side["sure"])
    real, other = (weights[:, order] * (side["meant"][order] == kind) for kind in (1, 0))
    return (real * other.cumsum(axis=1)).sum(axis=1) / real.sum(axis=1) / other.sum(axis=1)


def ratio(side, weights):
    return weights @ side["score"] / (weights @ side["bottom"])


def p95(side, weights):
    order = np.argsort(side["score"])
    cumulative = weights[:, order].cumsum(axis=1)
    return side["score"][order][(cumulative >= 0.95 * cumulative[:, -1:]).argmax(axis=1)]


def pass_all_2(side, weights):
    passes = side["score"].sum(axis=1)
    return weights @ (passes * (passes - 1)) / (TRIES * (TRIES - 1)) / weights.sum(axis=1)


def pass_any_2(side, weights):
    return 1 - pass_all_2({"score": 1 - side["score"]}, weights)


def value(formula, data: Draw, weights=None) -> np.ndarray:
    """The score or the gap; NaN where there is none."""
    weights = np.ones((1, len(next(iter(data.sides[0].values()))))) if weights is None else weights
    with np.errstate(all="ignore"):
        *old, new = (formula(side, weights) for side in data.sides)
        return new - sum(old)


def default(statistic: str, data: Draw) -> Answer:
    return _answer(data, *FITS[statistic](data).limits(0.05))


def bootstrap(formula, data: Draw) -> Answer:
    cases = len(next(iter(data.sides[0].values())))
    groups = np.arange(cases) if data.groups is None else data.groups
    units = groups.max() + 1
    times = np.random.default_rng(0).multinomial(units, np.full(units, 1 / units), RESAMPLES)
    drawn = value(formula, data, times[:, groups].astype(float))
    return _answer(data, *np.quantile(drawn[np.isfinite(drawn)], [0.025, 0.975]))


def delong(data: Draw) -> Answer:
    placements = []
    for side in data.sides:
        real, other = (side["sure"][side["meant"] == kind] for kind in (1, 0))
        wins = real[:, None] > other
        placements.append((wins.mean(axis=1), wins.mean(axis=0)))
    changes = [new - sum(old) for *old, new in zip(*placements, strict=True)]
    margin = Z * sum(np.var(change) / max(len(change) - 1, 1) for change in changes) ** 0.5
    return _answer(data, changes[0].mean() - margin, changes[0].mean() + margin)


def _answer(data: Draw, low: float, high: float) -> Answer:
    return Answer(low, high, low > 0) if data.sides[1:] else Answer(low, high)


SIZES = (30, 0), (100, 0), (500, 0), (200, 20)


def settings(formula, worlds, versions: int, runs: int) -> Iterator[Setting]:
    for name, world in worlds.items():
        truth = (
            0.0
            if versions == 2 and ("like" in name or "same" in name)
            else _truth(formula, world, versions)
        )
        for cases, clusters in SIZES:
            size = f"{cases} cases in {clusters} clusters" if clusters else f"{cases} cases"
            draw = partial(_draw, formula, world, versions, cases, clusters)
            yield simulated(f"{name}, {size}", truth, draw, runs)


@cache
def _truth(formula, world, versions: int) -> float:
    return value(formula, _draw(formula, world, versions, POPULATION, 0, np.random.default_rng(0)))[
        0
    ]


def _draw(formula, world, versions: int, cases: int, clusters: int, rng) -> Draw:
    """Cases that have the statistic. truegap refuses others, such as any with one class only."""
    while True:
        latents = Latents(rng, cases, clusters)
        data = Draw(world(latents)[-versions:], latents.groups)
        mixed = "meant" not in data.sides[0] or np.ptp(data.sides[0]["meant"])
        if mixed and np.isfinite(value(formula, data)[0]):
            return data


def studies(name: str, statistic: str, formula, worlds, **rivals) -> Iterator[Study]:
    methods = {
        DEFAULT: partial(default, statistic),
        **rivals,
        "bootstrap": partial(bootstrap, formula),
    }
    for kind, versions in (("score", 1), ("gap", 2)):
        yield Study(f"{name} {kind}", methods, partial(settings, formula, worlds, versions))


STUDIES = [
    *studies("Precision", "precision", precision, TWO_CLASSES),
    *studies("Recall", "recall", recall, TWO_CLASSES),
    *studies("F1", "f1", f1, TWO_CLASSES),
    *studies("Macro-F1", "macro-f1", macro_f1, TWO_CLASSES | MANY_CLASSES),
    *studies("AUC", "auc", auc, TWO_CLASSES, DeLong=delong),
    *studies("Ratio of sums", "ratio", ratio, RATIOS),
    *studies("p95", "p95", p95, LATENCIES),
    *studies("pass@2", "pass@2", pass_any_2, AGENTS),
    *studies("pass^2", "pass^2", pass_all_2, AGENTS),
]
