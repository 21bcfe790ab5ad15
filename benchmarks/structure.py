"""Seeded simulations of slices, the variance split and guards: `python -m benchmarks.structure`."""

import re
import sys
from collections.abc import Callable, Iterator
from functools import cache

import numpy as np
import polars as pl

import truegap
from truegap.stats.estimate import Fit
from truegap.stats.means import fit_paired_gap, fit_unpaired_gap
from truegap.stats.sample import Sample

ALPHA, SLICES = 0.05, 20
Draw = Callable[[np.random.Generator], Fit]


def slice_designs() -> Iterator[tuple[str, Draw]]:
    """Ways to draw one slice's gap where nothing changed."""

    @cache
    def counted(old: tuple[int, ...], new: tuple[int, ...] = ()) -> Fit:
        if new:
            sides = Sample.of([0, 1], old), Sample.of([0, 1], new)
            fit = fit_unpaired_gap(*sides, (0, 1), True, conservative=True)
        else:
            fit = fit_paired_gap(Sample.of([-1, 0, 1], old), (0, 1), True)
        return Fit(fit.estimate, fit.method, cache(fit.limits))

    def draw(rng: np.random.Generator, n: int, chances: list[float]) -> tuple[int, ...]:
        return tuple(rng.multinomial(n, chances).tolist())

    def ratings(rng: np.random.Generator, n: int) -> Fit:
        old, new = rng.integers(1, 6, (2, n))
        return fit_paired_gap(Sample.of(new - old), (1, 5), False)

    def clustered(rng: np.random.Generator, n: int) -> Fit:
        clusters = np.arange(n) // 5
        old, new = rng.random((2, n)) < rng.beta(2, 1, (2, n // 5))[:, clusters]
        return fit_paired_gap(Sample(new - old * 1.0, np.ones(n), clusters), (0, 1), True)

    for n in (10, 20, 50, 200):
        for p in (0.1, 0.25):
            yield (
                f"paired {n}, {2 * p:.0%} change",
                (lambda rng, n=n, p=p: counted(draw(rng, n, [p, 1 - 2 * p, p]))),
            )
        for p in (0.5, 0.85):
            yield (
                f"unpaired {n}, {p:.0%} pass",
                (lambda rng, n=n, p=p: counted(draw(rng, n, [1 - p, p]), draw(rng, n, [1 - p, p]))),
            )
    for n in (20, 100):
        yield f"ratings {n}", lambda rng, n=n: ratings(rng, n)
        yield f"clusters of 5, {n}", lambda rng, n=n: clustered(rng, n)


def slices() -> None:
    """Holm's first step alone decides whether there is any alarm, and slices are independent."""
    print(f"Chance of any alarm among {SLICES} slices of so many cases")
    for name, draw in slice_designs():
        rng, runs = np.random.default_rng(0), 200_000 if "paired" in name else 10_000
        per_slice = np.mean([draw(rng).at(ALPHA / SLICES).side() != 0 for _ in range(runs)])
        print(f"  {name:28}{1 - (1 - per_slice) ** SLICES:.1%}")


def split(runs: int = 250) -> None:
    print("Coverage of the shares of cases, model and judge (pass/fail, 3 answers x 2 gradings)")
    for cases, shape, flips in ((30, 1, 0.05), (30, 8, 0.01), (200, 1, 0.05), (200, 0.2, 0.15)):
        rng, covered = np.random.default_rng(0), []
        # A case passes at a rate drawn from beta(3 shape, shape), and the judge flips at random.
        between = 0.75 * 0.25 / (4 * shape + 1)
        damped = (1 - 2 * flips) ** 2
        parts = np.array([between * damped, (0.75 * 0.25 - between) * damped, flips * (1 - flips)])
        case, repeat, run = np.indices((cases, 3, 2)).reshape(3, -1)
        for _ in range(runs):
            right = rng.random((cases, 3, 1)) < rng.beta(3 * shape, shape, (cases, 1, 1))
            score = (right ^ (rng.random((cases, 3, 2)) < flips)).ravel()
            frame = pl.DataFrame({"case": case, "repeat": repeat, "judge_run": run, "score": score})
            [noise] = truegap.score(frame).noise.versions
            pairs = zip((noise.cases, noise.model, noise.judge), parts / parts.sum(), strict=True)
            covered.append([share.side(float(truth)) == 0 for share, truth in pairs])
        print(f"  {cases} cases, {flips:.0%} flips:", *(f"{x:.1%}" for x in np.mean(covered, 0)))


def held(guard: str, cases: int, factor: float, spikes: float = 0.0, runs: int = 200) -> float:
    """The share of runs in which a guard is held, when new amounts are `factor` times the old."""
    rng, count = np.random.default_rng(0), 0
    for _ in range(runs):
        old, new = rng.lognormal(0, 0.4, cases) * rng.lognormal(0, 0.2, (2, cases))
        new *= np.where(rng.random(cases) < spikes, 15 * factor, factor)
        frame = pl.DataFrame(
            {
                "case": np.tile(np.arange(cases), 2),
                "version": np.repeat(["v1", "v2"], cases),
                "score": 1,
                re.split(r"[.:]", guard)[0]: np.concatenate([old, new]),
            }
        )
        count += truegap.compare(frame, guard=guard).guards.checks[0].status == "held"
    return count / runs


def guards() -> None:
    print("How often a guard is held: with no change, and with a true change just past its limit")
    changes = {"cost:+10%": (1.101, 0), "latency:+20%": (1, 0.015), "latency.p95:+20%": (1.201, 0)}
    for guard, change in changes.items():
        for cases in (100, 400):
            shares = held(guard, cases, 1), held(guard, cases, *change)
            print(f"  {guard:18}{cases} cases:", *(f"{share:.1%}" for share in shares))


if __name__ == "__main__":
    for study in (slices, split, guards):
        if study.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            study()
