"""Many versions or slices at once. Each claim here is false, or true, for all of them together."""

from collections.abc import Iterator

import numpy as np

import truegap
from benchmarks.coverage import methods
from benchmarks.coverage.measure import DEFAULT, Answer, Setting, Study, simulated
from benchmarks.coverage.methods import Scores

CASES, VERSIONS, SLICES = 100, 8, 20


def versions(rng, lift: float = 0) -> np.ndarray:
    """A row of scores for each version. They pass 80% of cases, and the last one `lift` more."""
    ease = np.tile(rng.beta(2, 0.5, CASES), (VERSIONS, 1))
    ease[-1] += (1 - ease[-1]) * lift / 0.2
    return (rng.random(ease.shape) < ease).astype(float)


def one_ahead(runs: int) -> Iterator[Setting]:
    for lift in (0, 0.15):
        name = f"{VERSIONS} versions, one {lift:.0%} ahead"
        yield simulated(name, lift, lambda rng, lift=lift: versions(rng, lift), runs)


def all_level(runs: int) -> Iterator[Setting]:
    yield simulated(f"{VERSIONS} equal versions", 0, versions, runs)


def any_beats_baseline(scores: np.ndarray) -> Answer:
    ranking = truegap.rank(*scores, baseline="version 1")
    return Answer(claim=any(row.verdict == "better" for row in ranking.versions))


def any_beats_first(scores: np.ndarray) -> Answer:
    return Answer(claim=any(methods.wald(Scores(scores[0], row)).claim for row in scores[1:]))


def first_ruled_out(scores: np.ndarray) -> Answer:
    first = next(row for row in truegap.rank(*scores).versions if row.version == "version 1")
    return Answer(claim=not first.could_be_best)


def winner(scores: np.ndarray) -> Scores:
    return Scores(scores[0], scores[1 + scores[1:].mean(axis=1).argmax()])


def sliced(runs: int) -> Iterator[Setting]:
    slices = np.repeat(np.arange(SLICES), 50)
    for broken in (0.08, 0.4):

        def draw(rng, broken=broken):
            uniform = rng.random(len(slices))
            changes = (uniform > 0.92) * 1.0 - (uniform < np.where(slices == 0, broken, 0.08))
            return Scores.changed_by(changes, groups=slices)

        name = f"{SLICES} slices of 50, one with {broken:.0%} broken and the rest 8%"
        yield simulated(name, broken - 0.08, draw, runs)


def any_slice_worse(data: Scores) -> Answer:
    slices = truegap.compare(*data.sources(), by="group").slices.slices
    return Answer(claim=any(row.verdict == "worse" for row in slices))


def any_slice_below_zero(data: Scores) -> Answer:
    parts = data.values.reshape(SLICES, -1)
    return Answer(claim=any(methods.wald(Scores(None, part)).high < 0 for part in parts))


STUDIES = [
    Study(
        "Any beats the baseline",
        {DEFAULT: any_beats_baseline, "Wald": any_beats_first},
        one_ahead,
        slow=True,
    ),
    Study(
        "A best version ruled out",
        {DEFAULT: first_ruled_out, "Wald": any_beats_first},
        all_level,
        slow=True,
    ),
    Study(
        "Winner's gap",
        {
            DEFAULT: lambda scores: methods.compare(tried=VERSIONS - 1)(winner(scores)),
            "Wald": lambda scores: methods.wald(winner(scores)),
        },
        all_level,
        slow=True,
    ),
    Study(
        "Any slice worse",
        {DEFAULT: any_slice_worse, "Wald": any_slice_below_zero},
        sliced,
        slow=True,
    ),
]
