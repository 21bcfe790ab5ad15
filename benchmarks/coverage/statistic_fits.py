"""Each statistic's interval straight from `truegap.stats`, as tables would take ten times as long.

A test holds them equal to those of `compare` and `score`.
"""

from collections.abc import Callable
from functools import partial
from math import inf

import numpy as np

from benchmarks.coverage.statistic_worlds import TRIES, Draw
from truegap.stats import influence as classifiers
from truegap.stats.estimate import Fit
from truegap.stats.influence import (
    conditional_rate,
    fit_f1,
    fit_linearised_gap,
    fit_proportion,
    fit_ratio_of_sums,
    linearised_f1,
    ratio_of_sums,
    widen_for_bias,
)
from truegap.stats.means import fit_paired_gap, fit_score
from truegap.stats.quantiles import fit_quantile, fit_quantile_gap
from truegap.stats.repeats import pass_all_k
from truegap.stats.sample import Sample


def share(influence_of, plain_rate: bool = False) -> Callable:
    def measured(side, groups):
        statistic = influence_of(
            side, np.arange(size := len(side["meant"])), np.full(size, 1 / size)
        )
        if plain_rate and groups is None:
            counts = np.round(
                np.array([1 - statistic.estimate, statistic.estimate]) / statistic.step
            )
            return statistic, fit_score(Sample.of([0, 1], counts), (0, 1), True)
        return statistic, fit_proportion(statistic, _sample(statistic.influence, groups), "")

    return measured


def rate(among) -> Callable:
    return share(
        lambda s, _, w: conditional_rate(1.0 * s["said"] * s["meant"], 1.0 * among(s), w), True
    )


def measured_f1(side, groups):
    statistic, fit = rate(lambda side: side["said"] | side["meant"])(side, groups)
    return linearised_f1(statistic), fit_f1(fit)


def measured_ratio(side, groups):
    top, bottom = side["score"], side["bottom"]
    statistic = ratio_of_sums(top, bottom, np.full(len(top), 1 / len(top)), side["largest"])
    return statistic, fit_ratio_of_sums(
        _sample(top, groups), _sample(bottom, groups), side["largest"], False
    )


def smooth(measured, top: float = 1) -> Callable[[Draw], Fit]:
    def method(data: Draw) -> Fit:
        statistics, fits = zip(*(measured(side, data.groups) for side in data.sides), strict=True)
        if len(statistics) == 1:
            return widen_for_bias(fits[0], statistics[0].bias).within((0, top))
        samples = [_sample(statistic.influence, data.groups) for statistic in statistics]
        return fit_linearised_gap(statistics, fits, samples).within((-top, top))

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
        return pass_all_k(passes, tries, 2) if every else 1 - pass_all_k(tries - passes, tries, 2)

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


def _sample(values, groups) -> Sample:
    return Sample(values, np.ones(len(values)), groups)
