"""Scores on a scale: 1 to 5 ratings, shares from 0 to 1, and means of repeats."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from benchmarks.coverage import methods
from benchmarks.coverage.measure import DEFAULT, Setting, Study, multinomial, simulated
from benchmarks.coverage.methods import Scores

RATINGS = {
    "middling": (0.1, 0.2, 0.4, 0.2, 0.1),
    "high": (0.02, 0.03, 0.1, 0.35, 0.5),
    "at the ceiling": (0.01, 0, 0.01, 0.03, 0.95),
    "all fives": (0, 0, 0, 0, 1),
}
# The shares of cases that rise by 1 and that fall by 1.
EVERYDAY_CHANGES = ((0, 0), (0.04, 0.01), (0.17, 0.03))
COLLAPSES = (0, 0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4)


def enumerated(name: str, cases: int, shares: dict[float, float], build) -> Setting:
    values = tuple(shares)
    chances = {(values, k): p for k, p in multinomial(cases, list(shares.values())).items()}
    truth = sum(value * share for value, share in shares.items())
    return Setting(f"{cases} cases, {name}", truth, chances, lambda key: build(np.repeat(*key)))


def one_rating(_: int) -> Iterator[Setting]:
    expected = (0, 0.1, 0.17, 0.5, 1, 2, 3, 5)
    for cases, fours, ones in product((30, 100, 500), expected, expected):
        shares = {4.0: fours / cases, 1.0: ones / cases, 5.0: 1 - (fours + ones) / cases}
        name = f"{fours} fours and {ones} ones expected among fives"
        yield enumerated(name, cases, shares, lambda values: Scores(None, values))


def rare_collapses(_: int) -> Iterator[Setting]:
    for cases, (up, down), collapses in product((30, 50, 100), EVERYDAY_CHANGES, COLLAPSES):
        if cases * up < 10:
            rare = collapses / cases
            shares = {-4.0: rare, 1.0: up, -1.0: down, 0.0: 1 - rare - up - down}
            name = f"{up:.0%} up 1, {down:.0%} down 1, {collapses} expected to fall 4"
            yield enumerated(name, cases, shares, lambda changes: Scores.changed_by(changes, 5))


def everyday(runs: int) -> Iterator[Setting]:
    steps = np.arange(-2.0, 3)
    for cases, shares in (
        (30, (0.05, 0.2, 0.5, 0.2, 0.05)),
        (50, (0.01, 0.12, 0.48, 0.33, 0.06)),
        (100, (0, 0.03, 0.8, 0.17, 0)),
    ):

        def draw(rng, cases=cases, shares=shares):
            return Scores.changed_by(rng.choice(steps, cases, p=shares), 5)

        yield simulated(f"{cases} cases, {shares[2]:.0%} unchanged", steps @ shares, draw, runs)


def unanimous(_: int) -> Iterator[Setting]:
    """Rare collapses where every other case moves by one step."""
    for cases, usual, collapses in product((30, 100), (1.0, -1.0), COLLAPSES):
        shares = {-4.0: collapses / cases, usual: 1 - collapses / cases}
        name = f"all move {usual:+.0f}, but {collapses} expected to fall 4"
        yield enumerated(name, cases, shares, lambda changes: Scores.changed_by(changes, 5))


def shares(runs: int) -> Iterator[Setting]:
    for cases, collapses in product((30, 100), (0, 1.5, 2.5)):
        rare = collapses / cases

        def draw(rng, cases=cases, rare=rare):
            usual = rng.normal(0.04, 0.1, cases)
            return Scores.changed_by(np.where(rng.random(cases) < rare, -1, usual))

        name = f"{cases} cases gain 0.04 ± 0.1, {collapses} expected to fall 1"
        yield simulated(name, 0.04 * (1 - rare) - rare, draw, runs)
    for cases in (30, 100):

        def draw(rng, cases=cases):
            ease = rng.beta(2, 0.5, cases)
            return Scores(*(rng.binomial(5, rate) / 5 for rate in (0.9 * ease, ease)))

        yield simulated(f"{cases} means of 5 repeats", 0.08, draw, runs)


def two_sets(runs: int) -> Iterator[Setting]:
    for cases, old, new in (
        (30, "middling", "high"),
        (30, "at the ceiling", "at the ceiling"),
        (50, "all fives", "at the ceiling"),
        (100, "high", "at the ceiling"),
    ):
        sides = RATINGS[old], RATINGS[new]

        def draw(rng, cases=cases, sides=sides):
            return Scores(*(rng.choice(5, cases, p=side) + 1.0 for side in sides))

        truth = np.subtract(*sides[::-1]) @ np.arange(5)
        yield simulated(f"{cases} cases, {old} then {new}", truth, draw, runs)


def welch(data: Scores):
    variance = sum(side.var(ddof=1) / len(side) for side in (data.old, data.new))
    return methods.around(data.new.mean() - data.old.mean(), methods.Z * variance**0.5)


RATING_GAP = {
    DEFAULT: methods.mean((1, 5)),
    "t": methods.student,
    "conservative": methods.mean((1, 5), conservative=True),
    **methods.evalstats_gap("nig", (1, 5)),
}
STUDIES = [
    Study(
        "Rating near the top",
        {
            DEFAULT: methods.mean((1, 5)),
            "t": methods.student,
            **methods.evalstats_score((1, 5)),
        },
        one_rating,
        exact=True,
    ),
    Study("Rating gap, everyday", RATING_GAP, everyday),
    Study("Rating gap, rare collapses", RATING_GAP, rare_collapses, exact=True),
    Study("Rating gap, every case moves", RATING_GAP, unanimous, exact=True),
    Study(
        "0-1 gap, rare collapses",
        {
            DEFAULT: methods.mean((0, 1)),
            "t": methods.student,
            "conservative": methods.mean((0, 1), conservative=True),
            **methods.evalstats_gap("logit_t", (0, 1)),
        },
        shares,
    ),
    Study(
        "Rating gap, unpaired",
        {DEFAULT: methods.mean((1, 5), unpaired=True), "Wald": welch},
        two_sets,
    ),
]
