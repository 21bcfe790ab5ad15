"""Cost and latency: the figures shown beside quality, and the guards."""

from collections.abc import Callable, Iterator
from math import exp

import numpy as np
from scipy.special import ndtri

import truegap
from benchmarks.coverage import methods
from benchmarks.coverage.measure import DEFAULT, Answer, Setting, Study, simulated
from benchmarks.coverage.methods import Scores

# The guards allow a rise of 20%.
LIMIT = 1.2
TIMEOUT = 15


def lognormal(cases: int, sigma: float, factor: float, timeouts: float = 0) -> Callable:
    """Two versions with mean 1, but for `factor` and for the `timeouts` in the new one."""

    def draw(rng) -> Scores:
        old, noise = rng.normal(size=(2, cases))
        old, new = np.exp(sigma * np.array([old, 0.8 * old + 0.6 * noise]) - sigma**2 / 2)
        return Scores(old, np.where(rng.random(cases) < timeouts, TIMEOUT, factor * new))

    return draw


def ratio(runs: int, cases: int, sigma: float, factor: float, timeouts: float = 0) -> Setting:
    truth = factor * (1 - timeouts) + TIMEOUT * timeouts
    name = f"{cases} cases, sigma {sigma}, times {factor}, {timeouts:.0%} timeouts"
    return simulated(name, truth, lognormal(cases, sigma, factor, timeouts), runs, truth < LIMIT)


def one_mean(runs: int) -> Iterator[Setting]:
    for cases, sigma in ((30, 0.5), (30, 1.5), (100, 1), (500, 1.5)):

        def draw(rng, cases=cases, sigma=sigma):
            return Scores(None, rng.lognormal(0, sigma, cases))

        yield simulated(f"{cases} cases, sigma {sigma}", exp(sigma**2 / 2), draw, runs)


def costs(runs: int) -> Iterator[Setting]:
    for cases, sigma, factor in ((30, 0.5, 1.2), (30, 1.5, 1.2), (100, 1, 1.2), (200, 0.5, 1)):
        yield ratio(runs, cases, sigma, factor)


def rare_timeouts(runs: int) -> Iterator[Setting]:
    for cases, timeouts in ((30, 0.02), (100, 0.02), (500, 0)):
        yield ratio(runs, cases, 0.5, 1, timeouts)


def tails(runs: int) -> Iterator[Setting]:
    for cases, factor, timeouts in ((100, 1.2, 0), (100, 1, 0.03), (500, 1, 0)):
        truth = factor * exp(0.5 * (ndtri(0.95 / (1 - timeouts)) - ndtri(0.95)))
        name = f"{cases} cases, times {factor}, {timeouts:.0%} timeouts"
        yield simulated(name, truth, lognormal(cases, 0.5, factor, timeouts), runs, truth < LIMIT)


def guards_of(data: Scores, column: str, **options):
    quality = np.arange(len(data.new)) % 2
    sides = (methods.table(score=quality, **{column: side}) for side in (data.old, data.new))
    return truegap.compare(*sides, **options).guards


def guard(metric: str) -> Callable[[Scores], Answer]:
    def method(data: Scores) -> Answer:
        check = guards_of(data, metric.split(".")[0], guard=f"{metric}:+20%").checks[0]
        return Answer(check.ratio.low, check.ratio.high, check.status == "held")

    return method


def shown(data: Scores) -> Answer:
    """The ratio that is shown unasked. It decides nothing."""
    ratio = guards_of(data, "cost").expenses[0].ratio
    return Answer(ratio.low, ratio.high)


def delta_method(data: Scores) -> Answer:
    influence = Scores(data.old / data.old.mean(), data.new / data.new.mean())
    low, high = data.new.mean() / data.old.mean() * np.exp(methods.student(influence)[:2])
    return Answer(low, high, high < LIMIT)


def bootstrap_p95(data: Scores) -> Answer:
    picks = np.random.default_rng(0).integers(len(data.new), size=(200, len(data.new)))
    old, new = (np.quantile(side[picks], 0.95, axis=1) for side in (data.old, data.new))
    low, high = np.quantile(new / old, [0.025, 0.975])
    return Answer(low, high, high < LIMIT)


STUDIES = [
    Study(
        "Mean latency",
        {DEFAULT: methods.mean((0, np.inf)), "t": methods.student, **methods.evalstats_score()},
        one_mean,
    ),
    Study("Cost guard", {DEFAULT: guard("cost"), "delta": delta_method}, costs, slow=True),
    Study(
        "Latency guard, timeouts",
        {DEFAULT: guard("latency"), "delta": delta_method},
        rare_timeouts,
        slow=True,
    ),
    Study(
        "Ratio shown, timeouts", {DEFAULT: shown, "delta": delta_method}, rare_timeouts, slow=True
    ),
    Study(
        "p95 guard", {DEFAULT: guard("latency.p95"), "bootstrap": bootstrap_p95}, tails, slow=True
    ),
]
