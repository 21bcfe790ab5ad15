"""Looking again and again as cases come in. A run is covered only if every look is."""

from collections.abc import Callable, Iterator

import numpy as np

from benchmarks.coverage import groups, methods
from benchmarks.coverage.measure import DEFAULT, Answer, Setting, Study, simulated
from benchmarks.coverage.methods import Scores

CASES, STEP = 100, 20


def at_every_look(method: Callable[[Scores], Answer]) -> Callable[[Scores], Answer]:
    """The values that no look ruled out, and whether any look made the claim."""
    known: dict[tuple[float, ...], Answer] = {}

    def look(data: Scores) -> Answer:
        if data.groups is not None:
            return method(data)
        # Independent pass/fail cases matter only through their counts.
        key = len(data.new), data.old.sum(), data.new.sum()
        if key not in known:
            known[key] = method(data)
        return known[key]

    def looking(data: Scores) -> Answer:
        lows, highs, claims = np.transpose(
            [
                look(Scores(*(None if part is None else part[:seen] for part in data)))
                for seen in range(STEP, CASES + 1, STEP)
            ]
        )
        return Answer(lows.max(), highs.min(), claims.any())

    return looking


def independent(runs: int) -> Iterator[Setting]:
    for fixed, broken in ((0.05, 0.05), (0.005, 0.03), (0.15, 0.01)):

        def draw(rng, shares=(fixed, broken, 1 - fixed - broken)):
            return Scores.changed_by(rng.choice([1.0, -1.0, 0.0], CASES, p=shares))

        yield simulated(f"{fixed:.1%} fixed, {broken:.1%} broken", fixed - broken, draw, runs)


def clustered(runs: int) -> Iterator[Setting]:
    def draw(rng):
        return groups.clustered_changes(rng, [4] * (CASES // 4), 0.15, 0.15, 0.5)

    yield simulated("25 x 4, no gap, correlation 0.5", 0, draw, runs)


def study(name: str, textbook: dict, settings, **options) -> Study:
    each = {DEFAULT: methods.compare(sequential=True, **options), **textbook}
    looking = {key: at_every_look(method) for key, method in each.items()}
    return Study(name, looking, settings, slow=True)


PLAIN = {"Wald": methods.wald, **methods.evalstats_gap("bonett_price")}
STUDIES = [
    study("Five looks, budget", PLAIN, independent, budget=CASES),
    study("Five looks, no budget", PLAIN, independent),
    study(
        "Five looks and clusters",
        {"cluster-robust t": groups.cluster_robust},
        clustered,
        budget=CASES,
        cluster="group",
    ),
]
