"""Statistics that are no mean: classifiers, ratios of sums, percentiles and pass@K.

The intervals come straight from `truegap.stats`, as tables would take ten times as long; a test
holds them equal to those of `compare` and `score`.
The truth is the statistic of a large population, by the formulas here.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial
from math import inf
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from benchmarks.coverage.measure import DEFAULT, Answer, Setting, Study, simulated
from benchmarks.coverage.methods import Z
from truegap.stats import classifiers
from truegap.stats.classifiers import f1_influence, fit_f1, rate_among
from truegap.stats.estimate import Fit
from truegap.stats.influence import allowing_bias, fit_gap, fit_share
from truegap.stats.means import fit_paired_gap, fit_score
from truegap.stats.pass_at_k import all_of
from truegap.stats.quantiles import fit_quantile, fit_quantile_gap
from truegap.stats.ratios import fit_ratio, ratio_of_sums
from truegap.stats.sample import Sample

POPULATION = 400_000
RESAMPLES = 400
TRIES = 4


class Draw(NamedTuple):
    """The columns of one version, or of old and new. `groups` are the cases' clusters."""

    sides: list[dict[str, np.ndarray]]
    groups: np.ndarray | None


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
    reached = weights[:, order].cumsum(axis=1)
    return side["score"][order][(reached >= 0.95 * reached[:, -1:]).argmax(axis=1)]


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


def share(influence_of, plain_rate: bool = False) -> Callable:
    def measured(side, groups):
        found = influence_of(side, np.arange(size := len(side["meant"])), np.full(size, 1 / size))
        if plain_rate and groups is None:
            counts = np.round(np.array([1 - found.estimate, found.estimate]) / found.step)
            return found, fit_score(Sample.of([0, 1], counts), (0, 1), True)
        return found, fit_share(found, _sample(found.pulls, groups), "")

    return measured


def rate(among) -> Callable:
    return share(lambda s, _, w: rate_among(1.0 * s["said"] * s["meant"], 1.0 * among(s), w), True)


def measured_f1(side, groups):
    found, fit = rate(lambda side: side["said"] | side["meant"])(side, groups)
    return f1_influence(found), fit_f1(fit)


def measured_ratio(side, groups):
    top, bottom = side["score"], side["bottom"]
    found = ratio_of_sums(top, bottom, np.full(len(top), 1 / len(top)), side["largest"])
    return found, fit_ratio(_sample(top, groups), _sample(bottom, groups), side["largest"], False)


def smooth(measured, top: float = 1) -> Callable[[Draw], Fit]:
    def method(data: Draw) -> Fit:
        found, fits = zip(*(measured(side, data.groups) for side in data.sides), strict=True)
        if len(found) == 1:
            return allowing_bias(fits[0], found[0].bias).within((0, top))
        samples = [_sample(one.pulls, data.groups) for one in found]
        return fit_gap(found, fits, samples).within((-top, top))

    return method


def fit_recall(data: Draw) -> Fit:
    if data.groups is not None or len(data.sides) == 1:
        return smooth(rate(lambda side: side["meant"]))(data)
    old, new = data.sides
    return fit_paired_gap(Sample.of((new["said"] - old["said"])[old["meant"] == 1]), (0, 1), True)


def fit_ratios(data: Draw) -> Fit:
    largest = max((side["score"] / np.maximum(side["bottom"], 1)).max() for side in data.sides)
    sides = [side | {"largest": largest or 1.0} for side in data.sides]
    return smooth(measured_ratio, inf)(Draw(sides, data.groups))


def fit_p95(data: Draw) -> Fit:
    *old, new = (_sample(side["score"], data.groups) for side in data.sides)
    return fit_quantile_gap(*old, new, 0.95, True, (0, inf)) if old else fit_quantile(new, 0.95)


def fit_tries(every: bool, data: Draw) -> Fit:
    def chance(passes):
        tries = np.full(len(passes), TRIES)
        return all_of(passes, tries, 2) if every else 1 - all_of(tries - passes, tries, 2)

    *old, new = (chance(side["score"].sum(axis=1)) for side in data.sides)
    fit = fit_paired_gap if old else fit_score
    return fit(_sample(new - sum(old), data.groups), (0, 1), False)


FITS = {
    "precision": smooth(rate(lambda side: side["said"])),
    "recall": fit_recall,
    "f1": smooth(measured_f1),
    "macro-f1": smooth(
        share(lambda s, at, w: classifiers.macro_f1(s["meant"], s["said"], at, w * len(w), w))
    ),
    "auc": smooth(
        share(lambda s, at, w: classifiers.auc(1.0 * s["meant"], s["sure"], at, w * len(w), w))
    ),
    "ratio": fit_ratios,
    "p95": fit_p95,
    "pass@2": partial(fit_tries, False),
    "pass^2": partial(fit_tries, True),
}


def default(statistic: str, data: Draw) -> Answer:
    return _answer(data, *FITS[statistic](data).limits(0.05))


def _sample(values, groups) -> Sample:
    return Sample(values, np.ones(len(values)), groups)


def bootstrap(formula, data: Draw) -> Answer:
    cases = len(next(iter(data.sides[0].values())))
    groups = np.arange(cases) if data.groups is None else data.groups
    units = groups.max() + 1
    times = np.random.default_rng(0).multinomial(units, np.full(units, 1 / units), RESAMPLES)
    drawn = value(formula, data, times[:, groups].astype(float))
    return _answer(data, *np.quantile(drawn[np.isfinite(drawn)], [0.025, 0.975]))


def delong(data: Draw) -> Answer:
    pulls = []
    for side in data.sides:
        real, other = (side["sure"][side["meant"] == kind] for kind in (1, 0))
        wins = real[:, None] > other
        pulls.append((wins.mean(axis=1), wins.mean(axis=0)))
    changes = [new - sum(old) for *old, new in zip(*pulls, strict=True)]
    margin = Z * sum(np.var(one) / max(len(one) - 1, 1) for one in changes) ** 0.5
    return _answer(data, changes[0].mean() - margin, changes[0].mean() + margin)


def _answer(data: Draw, low: float, high: float) -> Answer:
    return Answer(low, high, low > 0) if data.sides[1:] else Answer(low, high)


class Luck:
    """Standard normals for each case, which correlate at 0.3 within any clusters."""

    def __init__(self, rng, cases: int, clusters: int):
        self.rng, self.cases = rng, cases
        self.groups = np.arange(cases) * clusters // cases if clusters else None

    def normal(self) -> np.ndarray:
        own = self.rng.normal(size=self.cases)
        if self.groups is None:
            return own
        return 0.7**0.5 * own + 0.3**0.5 * self.rng.normal(size=self.groups[-1] + 1)[self.groups]

    def of_versions(self, alike: float = 0.7) -> list[np.ndarray]:
        shared = self.normal()
        return [alike**0.5 * shared + (1 - alike) ** 0.5 * self.normal() for _ in range(2)]


def classifier(shares, old, new, alike: float = 0.7) -> Callable:
    """Classes with these `shares`, and each version's chance of being right on each."""

    def draw(luck: Luck):
        classes = len(shares)
        meant = np.searchsorted(np.cumsum(shares)[:-1] / np.sum(shares), ndtr(luck.normal()))
        wrong = (meant + luck.rng.integers(1, classes, luck.cases)) % classes
        lucks = zip((old, new), luck.of_versions(alike), strict=True)
        leads = [ndtri(np.array(rates))[meant] + own for rates, own in lucks]
        return [
            {
                "meant": meant,
                "said": np.where(lead > 0, meant, wrong),
                "sure": lead * (2 * meant - 1),
            }
            for lead in leads
        ]

    return draw


def many_classes(classes: int, tail: float) -> Callable:
    rates = np.linspace(0.9, 0.5 if tail else 0.8, classes)
    return classifier(np.arange(1, classes + 1) ** -tail, rates, rates + 0.06)


def word_errors(rate: float, sigma: float) -> Callable:
    def draw(luck: Luck):
        words = np.ceil(np.exp(2.5 + 0.6 * luck.normal()))
        rates = (
            rate * factor * np.exp(sigma * own)
            for factor, own in zip((1, 1.3), luck.of_versions(), strict=True)
        )
        return [{"score": 1.0 * luck.rng.poisson(own * words), "bottom": words} for own in rates]

    return draw


def cost_per_solved(rate: float) -> Callable:
    def draw(luck: Luck):
        return [
            {
                "score": factor * np.exp(0.4 * (luck.normal() + hard)),
                "bottom": 1.0 * (hard < ndtri(rate)),
            }
            for factor, hard in zip((1, 1.3), luck.of_versions(), strict=True)
        ]

    return draw


def latency(factor: float, alike: float) -> Callable:
    return lambda luck: [
        {"score": times * np.exp(0.6 * own)}
        for times, own in zip((1, factor), luck.of_versions(alike), strict=True)
    ]


def agent(skill: float) -> Callable:
    return lambda luck: [
        {"score": 1.0 * (luck.rng.normal(size=(luck.cases, TRIES)) < (lead + own)[:, None])}
        for lead, own in zip((skill, skill + 0.3), luck.of_versions(), strict=True)
    ]


TWO_CLASSES = {
    "even classes": classifier((1, 1), (0.8, 0.7), (0.85, 0.8)),
    "8% positive, a lower threshold": classifier((92, 8), (0.97, 0.5), (0.85, 0.9)),
    "20% positive, like versions": classifier((4, 1), (0.93, 0.8), (0.93, 0.8), 0.9),
}
MANY_CLASSES = {
    "5 uneven classes": many_classes(5, 1.2),
    "20 even classes": many_classes(20, 0.0),
    "50 classes, most rare": many_classes(50, 1.2),
}
RATIOS = {
    "word errors": word_errors(0.08, 0.8),
    "rare word errors": word_errors(0.005, 0.5),
    "cost per solved case": cost_per_solved(0.3),
}
LATENCIES = {"latency up 20%": latency(1.2, 0.9), "the same latency": latency(1, 0.4)}
AGENTS = {"a middling agent": agent(0), "a strong agent": agent(2)}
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
        luck = Luck(rng, cases, clusters)
        data = Draw(world(luck)[-versions:], luck.groups)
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
