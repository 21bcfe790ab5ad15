"""Gaps corrected for a biased grader, from a column of labels on a random sample of cases."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

import truegap
from benchmarks.audits import worlds
from benchmarks.coverage import methods
from benchmarks.coverage.measure import (
    DEFAULT,
    Answer,
    Setting,
    Study,
    better_if_above_zero,
    simulated,
)
from benchmarks.coverage.methods import Scores


class Audit(NamedTuple):
    """Each array has a row for each version. Cases with no label hold NaN."""

    scores: np.ndarray
    labels: np.ndarray
    clusters: np.ndarray | None

    def changes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """People's and the grader's on the labelled cases, then the grader's on the rest."""
        scores, labels = worlds.change(self.scores), worlds.change(self.labels)
        labelled = ~np.isnan(labels)
        return labels[labelled], scores[labelled], scores[~labelled]


def audited(world: worlds.World, labels: int, runs: int) -> Setting:
    def draw(rng) -> Audit:
        drawn = world.sample(rng)
        labelled = rng.permutation(drawn.scores.shape[1]) < labels
        return Audit(drawn.scores, np.where(labelled, drawn.labels, np.nan), drawn.clusters)

    return simulated(f"{world.name}, {labels} labels", world.truth, draw, runs)


def biased_graders(runs: int) -> Iterator[Setting]:
    fooled = worlds.graded("no gap, 30% of new's wrong answers pass", 0, (0, 0.3), fixed=0.035)
    rare = worlds.graded("5% flips, 3% of cases changed", 0.05, 0.05, broken=0.01, fixed=0.02)
    clear = worlds.graded("10% flips, a gap of 10 points", 0.1, 0.1, fixed=0.135)
    for world, labels in ((fooled, 40), (fooled, 200), (rare, 40), (clear, 200)):
        yield audited(world, labels, runs)


def clustered_graders(runs: int) -> Iterator[Setting]:
    names = "10 clusters", "50 clusters, grader blind to them"
    return (audited(world, 100, runs) for world in worlds.designs() if world.name in names)


def corrected(data: Audit) -> Answer:
    shared = {} if data.clusters is None else {"cluster": data.clusters}
    sides = (
        methods.table(score=scores, human=labels, **shared).fill_nan(None)
        for scores, labels in zip(data.scores, data.labels, strict=True)
    )
    return methods.gap_of(truegap.compare(*sides, labels="human"))


def ppi_python(data: Audit) -> Answer:
    from ppi_py import ppi_mean_ci

    return better_if_above_zero(*np.ravel(ppi_mean_ci(*data.changes(), alpha=0.05)))


def evalstats(data: Audit) -> Answer:
    from evalstats.ppi import correct

    labels, scores, rest = data.changes()
    result = correct(np.mean, Y_lab=labels, Y_hat_lab=scores, Y_hat_unlab=rest, rng=0)
    return better_if_above_zero(result.ci_low, result.ci_high)


METHODS: dict[str, Callable[[Audit], Answer]] = {
    DEFAULT: corrected,
    "grader alone": lambda data: methods.wald(Scores(*data.scores)),
    **methods.if_installed("evalstats", evalstats),
    **methods.if_installed("ppi-python", ppi_python, "ppi_py"),
}
STUDIES = [
    Study("Labels, biased graders", METHODS, biased_graders, slow=True),
    Study("Labels and clusters", METHODS, clustered_graders, slow=True),
]
