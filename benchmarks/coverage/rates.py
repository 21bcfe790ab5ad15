"""Pass/fail scores of independent cases, by exact enumeration."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from benchmarks.coverage import methods
from benchmarks.coverage.measure import (
    DEFAULT,
    Answer,
    Setting,
    Study,
    better_if_above_zero,
    multinomial,
)
from benchmarks.coverage.methods import Scores

CHANGE_RATES = (0, 0.002, 0.005, 0.01, 0.015, 0.02, 0.03, 0.04, 0.055, 0.075, 0.1, 0.15, 0.2, 0.3)


def passes(counts: tuple[int, ...]) -> np.ndarray:
    return np.repeat([1.0, 0.0], counts)


def changed(counts: tuple[int, ...]) -> Scores:
    """From the numbers of cases fixed, broken and unchanged."""
    return Scores.changed_by(np.repeat([1.0, -1.0, 0.0], counts))


def paired(cases: int, fixed: float, broken: float, warranted: bool | None = None) -> Setting:
    chances = multinomial(cases, [fixed, broken, 1 - fixed - broken])
    name = f"{cases} cases, {fixed:.1%} fixed, {broken:.1%} broken"
    return Setting(name, fixed - broken, chances, changed, warranted)


def one_rate(_: int) -> Iterator[Setting]:
    near = np.geomspace(1e-4, 0.05, 150)
    rates = [*near, *np.linspace(0.05, 0.95, 361), *(1 - near)]
    for cases, rate in product((15, 20, 30, 50, 100, 200, 500), rates):
        chances = multinomial(cases, [rate, 1 - rate])
        name = f"{cases} cases at {rate:.2%}"
        yield Setting(name, rate, chances, lambda counts: Scores(None, passes(counts)))


def paired_gap(_: int) -> Iterator[Setting]:
    for cases, fixed, broken in product((20, 30, 40, 50, 100, 500), CHANGE_RATES, CHANGE_RATES):
        if cases * max(fixed, broken) <= 20:
            yield paired(cases, fixed, broken)


def unpaired_gap(_: int) -> Iterator[Setting]:
    rates = (0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.93, 0.95, 0.97, 0.98, 0.99, 0.995)
    for sizes, *pair in product(((20, 20), (30, 100), (50, 50)), rates, rates):
        sides = (multinomial(n, [p, 1 - p]).items() for n, p in zip(sizes, pair, strict=True))
        chances = {(old, new): a * b for (old, a), (new, b) in product(*sides)}
        name = f"{sizes[0]} cases at {pair[0]:.1%}, then {sizes[1]} at {pair[1]:.1%}"
        yield Setting(name, pair[1] - pair[0], chances, lambda key: Scores(*map(passes, key)))


def near_the_margin(_: int) -> Iterator[Setting]:
    """Drops of exactly 5 points, which must fail, and no change at all, which may pass."""
    for cases, fixed in product((50, 100, 200), (0, 0.002, 0.01, 0.02, 0.05)):
        yield paired(cases, fixed, fixed + 0.05, warranted=False)
        yield paired(cases, fixed, fixed, warranted=True)


def textbook_rate(name: str):
    return lambda data: Answer(*proportion_confint(data.new.sum(), len(data.new), method=name))


def textbook_unpaired(name: str):
    def method(data: Scores) -> Answer:
        counts = data.new.sum(), len(data.new), data.old.sum(), len(data.old)
        return better_if_above_zero(*confint_proportions_2indep(*counts, method=name))

    return method


STUDIES = [
    Study(
        "Pass rate",
        {
            DEFAULT: methods.mean(),
            "Wald": textbook_rate("normal"),
            "Wilson": textbook_rate("wilson"),
            "Agresti-Coull": textbook_rate("agresti_coull"),
            "Clopper-Pearson": textbook_rate("beta"),
            **methods.evalstats_score(),
        },
        one_rate,
        exact=True,
    ),
    Study(
        "Pass/fail gap",
        {DEFAULT: methods.mean(), "Wald": methods.wald, **methods.evalstats_gap("bonett_price")},
        paired_gap,
        exact=True,
    ),
    Study(
        "Pass/fail gap, unpaired",
        {
            DEFAULT: methods.mean(unpaired=True),
            "Wald": textbook_unpaired("wald"),
            "Agresti-Caffo": textbook_unpaired("agresti-caffo"),
        },
        unpaired_gap,
        exact=True,
    ),
    Study(
        "Gate within:5%",
        {
            DEFAULT: methods.gate("within:5%"),
            "Wald": lambda data: Answer(claim=methods.wald(data).low > -0.05),
        },
        near_the_margin,
        exact=True,
    ),
]
