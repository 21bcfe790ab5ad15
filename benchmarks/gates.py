"""How often `not-worse` passes an unchanged system, and how often it catches a regression.

python -m benchmarks.gates [unchanged|regressions|metrics|swebench] [--runs N] [--data FOLDER]
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import truegap
from truegap.compare.comparison import decide_comparison
from truegap.compare.resolve import resolve_compare
from truegap.pipeline.read import read

Floats = np.ndarray[Any, np.dtype[np.float64]]
# The sizes of SWE-bench Verified's repositories.
UNEVEN = (231, 75, 44, 34, 32, 22, 22, 19, 10, 8, 2, 1)
DESIGNS: dict[str, tuple[int, ...]] = {
    "2 clusters of 100": (100,) * 2,
    "3 clusters of 60": (60,) * 3,
    "5 clusters of 40": (40,) * 5,
    "9 clusters of 30": (30,) * 9,
    "12 uneven clusters": UNEVEN,
    "30 clusters of 10": (10,) * 30,
}


def table(**columns: Any) -> pl.DataFrame:
    """A tuple gives a column's values for old and new; anything else is the same for both."""
    sides = []
    for place, version in enumerate(("old", "new")):
        side = {
            name: cells[place] if isinstance(cells, tuple) else cells
            for name, cells in columns.items()
        }
        frame = pl.DataFrame(side).with_row_index("case")
        sides.append(frame.with_columns(version=pl.lit(version)))
    return pl.concat(sides)


def passes(rng: np.random.Generator, cases: int, drop: float = 0.0) -> tuple[Floats, Floats]:
    """Two runs of a system that passes 70% of cases, some of them easy and some hard."""
    chance = rng.beta(0.7, 0.3, cases)
    old, new = rng.random(cases) < chance, rng.random(cases) < chance * (1 - drop / 0.7)
    return old * 1.0, new * 1.0


def clustered(
    rng: np.random.Generator, sizes: tuple[int, ...], correlation: float, drop: float
) -> pl.DataFrame:
    """A fifth of the cases change, and within a cluster the changes have this correlation."""
    cluster = np.repeat(np.arange(len(sizes)), sizes)
    shares = np.array([0.1 + drop, 0.8 - drop, 0.1])
    chances = np.tile(shares, (len(sizes), 1))
    if correlation:
        chances = rng.dirichlet(shares * (1 / correlation - 1), len(sizes))
    change = (rng.random((len(cluster), 1)) > chances.cumsum(1)[cluster, :2]).sum(1) - 1
    return table(score=((change <= 0) * 1.0, (change >= 0) * 1.0), cluster=cluster)


def labelled(rng: np.random.Generator, drop: float) -> pl.DataFrame:
    """500 cases, a grader that is wrong one time in ten, and labels on 60 cases."""
    truth, chosen = passes(rng, 500, drop), rng.permutation(500) < 60
    scores = tuple(abs(side - (rng.random(500) < 0.1)) for side in truth)
    labels = tuple(pl.Series(np.where(chosen, side, np.nan)).fill_nan(None) for side in truth)
    return table(score=scores, human=labels)


def settings(drop: float) -> Iterator[tuple[str, Any, dict[str, Any]]]:
    """Each setting's name, how to make its results, and the options to gate them with."""

    def plain(rng: np.random.Generator) -> pl.DataFrame:
        return table(score=passes(rng, 300, drop), topic=np.arange(300) % 5)

    def similar(rng: np.random.Generator) -> pl.DataFrame:
        usual, noise = rng.uniform(0.6, 0.8, 30), rng.normal(0, 0.02, (2, 30))
        return table(score=(usual + noise[0], usual + noise[1] - drop / 10))

    yield "300 cases", plain, {}
    yield "300 cases, 5 slices", plain, {"by": "topic"}
    yield "300 cases, unpaired", plain, {"unpaired": True}
    yield "300 cases, best of 20 tried", plain, {"tried": 20}
    yield "300 cases of a budget of 5,000", plain, {"sequential": True, "budget": 5000}
    yield "30 similarities (a tenth of the drop)", similar, {}
    yield "500 cases, 60 labels", lambda rng: labelled(rng, drop), {"labels": "human"}
    for name, sizes in DESIGNS.items():
        for correlation in (0.0, 0.05, 0.5):
            yield (
                f"{name}, correlation {correlation}",
                lambda rng, sizes=sizes, within=correlation: clustered(rng, sizes, within, drop),
                {},
            )


def pass_rate(make: Any, options: Any, runs: int) -> float:
    """The table is read once, and each run's values are put in it: reading is most of the time."""
    rng, passed = np.random.default_rng(0), 0
    options = {**options, "gate": "not-worse"}
    data, spec = resolve_compare(read([make(rng)], options), options)
    scores = data.scores
    for _ in range(runs):
        fresh = make(rng)
        names = [name for name in fresh.columns[1:-1] if name in scores.frame and name != "score"]
        values = [fresh[name] for name in names]
        metrics = (*scores.metrics, *scores.auxiliary.values())
        values += [fresh[metric.name].alias(metric.column) for metric in metrics]
        frame = scores.frame.with_columns(values).with_columns(score=scores.metric.column)
        passed += decide_comparison(replace(data, scores=replace(scores, frame=frame)), spec).passed
    return passed / runs


def metrics(runs: int) -> None:
    for count in (5, 20):
        names = [f"accuracy_{place}" for place in range(count)]

        def make(rng: np.random.Generator, names: list[str] = names) -> pl.DataFrame:
            return table(**{name: passes(rng, 300) for name in names})

        ways = {"metrics": {"metric": names}, "guards": {"metric": names[0], "guard": names[1:]}}
        for way, options in ways.items():
            print(
                f"{count} {way}, 300 cases: passes {pass_rate(make, options, runs):.1%}", flush=True
            )


def swebench(data: Path) -> None:
    frame = pl.read_csv(data / "swebench_verified.csv")
    rates = dict(frame.group_by("version").agg(pl.col("score").mean()).iter_rows())
    for least, most in ((0.05, 0.08), (0.08, 0.12), (0.12, 0.2), (0.2, 1.0)):
        drops = [
            truegap.compare(frame, old=old, new=new, gate="not-worse").passed
            for old, new in permutations(rates, 2)
            if least <= round(rates[old] - rates[new], 6) < most
        ]
        print(f"Drops of {least:.0%} to {most:.0%}: {sum(drops)} of {len(drops)} pass")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=("unchanged", "regressions", "metrics", "swebench"))
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    arguments = parser.parse_args()
    if arguments.study == "swebench":
        swebench(arguments.data)
    elif arguments.study == "metrics":
        metrics(arguments.runs)
    else:
        for name, make, options in settings(0.0 if arguments.study == "unchanged" else 0.15):
            print(f"{name}: passes {pass_rate(make, options, arguments.runs):.1%}", flush=True)


if __name__ == "__main__":
    main()
