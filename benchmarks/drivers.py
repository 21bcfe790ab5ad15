"""How often the scan for drivers raises a false alarm or finds the cause, and what it costs.

    python benchmarks/drivers.py [--runs 400] [--cases 1000000]

All the data is made up. Each table goes through `truegap.compare`, with ten columns to scan.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
import polars as pl
from numpy.random import Generator

import truegap

TAGS = np.array(["code", "french", "long-context", "multi-turn", "tools", "urgent"])


def columns(rng: Generator, n: int) -> pl.DataFrame:
    """Names of even and uneven frequency, tags on 15% of the cases each, and numbers."""

    def names(stem: str, count: int, even: bool = True) -> pl.Series:
        weights = np.ones(count) if even else 1 / np.arange(1, count + 1)
        picked = rng.choice(count, n, p=weights / weights.sum())
        return pl.Series([f"{stem}{index}" for index in range(count)]).gather(picked)

    sets = [[tag for bit, tag in enumerate(TAGS) if bits >> bit & 1] for bits in range(64)]
    bits = (rng.random((n, len(TAGS))) < 0.15) @ (1 << np.arange(len(TAGS)))
    return pl.DataFrame(
        {
            "topic": names("topic", 8),
            "language": names("language", 12, even=False),
            "customer": names("customer", 40, even=False),
            "source": names("source", 3),
            "channel": names("channel", 2),
            "region": names("region", 5),
            "tags": pl.Series([", ".join(tags) for tags in sets]).gather(bits),
            "level": rng.integers(1, 6, n),
            "turns": rng.poisson(6, n),
            "context_size": rng.lognormal(7, 1, n).round(),
        }
    )


def table(features: pl.DataFrame, old: np.ndarray, new: np.ndarray) -> pl.DataFrame:
    cases = features.with_row_index("case")
    sides = (
        cases.with_columns(version=pl.lit(name), score=scores.astype(float))
        for name, scores in (("v1", old), ("v2", new))
    )
    return pl.concat(sides)


def passes(rng: Generator, old: np.ndarray, new: np.ndarray, coupled: float) -> list[np.ndarray]:
    """Pass or fail at these rates. A share `coupled` of the cases use one draw for both."""
    first, second = rng.random((2, len(old)))
    return [first < old, np.where(rng.random(len(old)) < coupled, first, second) < new]


def flat(n: int, old: float, new: float, coupled: float) -> Callable[[Generator], pl.DataFrame]:
    return lambda rng: table(
        columns(rng, n), *passes(rng, np.full(n, old), np.full(n, new), coupled)
    )


def hard_topic(rng: Generator) -> pl.DataFrame:
    """One topic flips ten times as often as the others, both ways."""
    features = columns(rng, 600)
    rate = np.where(features["topic"] == "topic0", 0.5, 0.975)
    return table(features, *passes(rng, rate, rate, 0))


def ratings(rng: Generator) -> pl.DataFrame:
    old = rng.choice([1, 2, 3, 4, 5], 600, p=[0.05, 0.05, 0.1, 0.3, 0.5])
    new = np.where(rng.random(600) < 0.1, 1, np.clip(old + rng.integers(-1, 2, 600), 1, 5))
    return table(columns(rng, 600), old, new)


def clustered(rng: Generator, count: int = 40, size: int = 15) -> pl.DataFrame:
    """Each cluster has its own gap, and half the columns are the same throughout it."""
    n, cluster = count * size, np.repeat(np.arange(count), size)
    whole = columns(rng, count).select("topic", "source", "channel", "tags", "context_size")
    features = columns(rng, n).with_columns(*whole[cluster], cluster=cluster)
    new = np.where(rng.random(count) < 0.2, 0.2, 0.85)[cluster]
    return table(features, *passes(rng, np.full(n, 0.8), new, 0.7))


def tagged(coupled: float) -> Callable[[Generator], pl.DataFrame]:
    def build(rng: Generator) -> pl.DataFrame:
        features = columns(rng, 600)
        new = np.where(features["tags"].str.contains("code"), 0.35, 0.75)
        return table(features, *passes(rng, np.full(600, 0.75), new, coupled))

    return build


NO_DIFFERENCE = {
    "600 cases, no gap": flat(600, 0.8, 0.8, 0.6),
    "600 cases, all lose 15 points": flat(600, 0.8, 0.65, 0.6),
    "600 cases, 3% break and none is fixed": flat(600, 0.9, 0.87, 1),
    "80 cases, all lose 30 points": flat(80, 0.9, 0.6, 0.6),
    "5,000 cases, all lose 5 points": flat(5000, 0.8, 0.75, 0.6),
    "one topic is far noisier": hard_topic,
    "ratings with rare collapses": ratings,
    "40 clusters with gaps of their own": clustered,
}
A_TAG_LOSES_40_POINTS = {"related answers": tagged(0.6), "independent answers": tagged(0)}

_TIMED = """
import sys, truegap
from truegap.compare import explanation
if sys.argv[2] == "off":
    explanation.find_drivers = lambda *_: ()
print(truegap.compare(sys.argv[1]))
"""


def drivers_of(rows: pl.DataFrame) -> tuple:
    try:
        return truegap.compare(rows).drivers
    except truegap.InputError:
        # By chance a column looks like a cluster that changes the verdict, and the user is asked.
        return truegap.compare(rows, cluster="none").drivers


def share(build: Callable[[Generator], pl.DataFrame], runs: int, first: str | None = None) -> float:
    """How often there is any driver; or how often the `first` has this value."""
    results = [drivers_of(build(np.random.default_rng(run))) for run in range(runs)]
    return sum(bool(drivers) and first in (None, drivers[0].value) for drivers in results) / runs


def seconds(path: Path, scan: str) -> float:
    """The processor time of a whole comparison, in a process of its own."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-c", _TIMED, path, scan], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def speed(cases: int) -> None:
    rng = np.random.default_rng(0)
    features = columns(rng, cases)
    new = np.where(features["tags"].str.contains("code"), 0.4, 0.8)
    whole = table(features, *passes(rng, np.full(cases, 0.8), new, 0.6))
    with tempfile.TemporaryDirectory() as folder:
        for name, frame in (("no", whole.drop(features.columns)), ("ten", whole)):
            frame.write_csv(path := Path(folder, "results.csv"))
            times = [(seconds(path, "off"), seconds(path, "on")) for _ in range(3)]
            off, on = map(median, zip(*times, strict=True))
            print(f"  {name} other columns: {off:.2f} s, and {on / off - 1:+.0%} with the scan")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--cases", type=int, default=1_000_000)
    arguments = parser.parse_args()
    if arguments.runs:
        print("With no true difference between groups, a driver is found in")
        for name, build in NO_DIFFERENCE.items():
            print(f"  {share(build, arguments.runs):6.1%}  {name}", flush=True)
        print("A tag on 15% of 600 cases that loses 40 points comes first in")
        for name, build in A_TAG_LOSES_40_POINTS.items():
            print(f"  {share(build, arguments.runs, 'code'):6.1%}  {name}", flush=True)
    if arguments.cases:
        print(f"Processor time for {arguments.cases:,} cases, with a driver to find")
        speed(arguments.cases)


if __name__ == "__main__":
    main()
