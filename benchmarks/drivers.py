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

import truegap

Chance = np.random.Generator
TAGS = np.array(["code", "french", "long-context", "multi-turn", "tools", "urgent"])


def columns(chance: Chance, n: int) -> pl.DataFrame:
    """Names of even and uneven frequency, tags on 15% of the cases each, and numbers."""

    def names(stem: str, count: int, even: bool = True) -> pl.Series:
        weights = np.ones(count) if even else 1 / np.arange(1, count + 1)
        picked = chance.choice(count, n, p=weights / weights.sum())
        return pl.Series([f"{stem}{place}" for place in range(count)]).gather(picked)

    sets = [[tag for bit, tag in enumerate(TAGS) if held >> bit & 1] for held in range(64)]
    held = (chance.random((n, len(TAGS))) < 0.15) @ (1 << np.arange(len(TAGS)))
    return pl.DataFrame(
        {
            "topic": names("topic", 8),
            "language": names("language", 12, even=False),
            "customer": names("customer", 40, even=False),
            "source": names("source", 3),
            "channel": names("channel", 2),
            "region": names("region", 5),
            "tags": pl.Series([", ".join(tags) for tags in sets]).gather(held),
            "level": chance.integers(1, 6, n),
            "turns": chance.poisson(6, n),
            "context_size": chance.lognormal(7, 1, n).round(),
        }
    )


def table(known: pl.DataFrame, old: np.ndarray, new: np.ndarray) -> pl.DataFrame:
    cases = known.with_row_index("case")
    sides = (
        cases.with_columns(version=pl.lit(name), score=scores.astype(float))
        for name, scores in (("v1", old), ("v2", new))
    )
    return pl.concat(sides)


def passes(chance: Chance, old: np.ndarray, new: np.ndarray, alike: float) -> list[np.ndarray]:
    """Pass or fail at these rates. A share `alike` of the cases have the same luck in both."""
    first, second = chance.random((2, len(old)))
    return [first < old, np.where(chance.random(len(old)) < alike, first, second) < new]


def flat(n: int, old: float, new: float, alike: float) -> Callable[[Chance], pl.DataFrame]:
    return lambda chance: table(
        columns(chance, n), *passes(chance, np.full(n, old), np.full(n, new), alike)
    )


def hard_topic(chance: Chance) -> pl.DataFrame:
    """One topic flips ten times as often as the others, both ways."""
    known = columns(chance, 600)
    rate = np.where(known["topic"] == "topic0", 0.5, 0.975)
    return table(known, *passes(chance, rate, rate, 0))


def ratings(chance: Chance) -> pl.DataFrame:
    old = chance.choice([1, 2, 3, 4, 5], 600, p=[0.05, 0.05, 0.1, 0.3, 0.5])
    new = np.where(chance.random(600) < 0.1, 1, np.clip(old + chance.integers(-1, 2, 600), 1, 5))
    return table(columns(chance, 600), old, new)


def clustered(chance: Chance, count: int = 40, size: int = 15) -> pl.DataFrame:
    """Each cluster has a gap of its own, and half the columns are the same throughout it."""
    n, cluster = count * size, np.repeat(np.arange(count), size)
    whole = columns(chance, count).select("topic", "source", "channel", "tags", "context_size")
    known = columns(chance, n).with_columns(*whole[cluster], cluster=cluster)
    new = np.where(chance.random(count) < 0.2, 0.2, 0.85)[cluster]
    return table(known, *passes(chance, np.full(n, 0.8), new, 0.7))


def tagged(alike: float) -> Callable[[Chance], pl.DataFrame]:
    def build(chance: Chance) -> pl.DataFrame:
        known = columns(chance, 600)
        new = np.where(known["tags"].str.contains("code"), 0.35, 0.75)
        return table(known, *passes(chance, np.full(600, 0.75), new, alike))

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
from truegap.questions.compare import why
if sys.argv[2] == "off":
    why.find_drivers = lambda *_: ()
print(truegap.compare(sys.argv[1]))
"""


def share(build: Callable[[Chance], pl.DataFrame], runs: int, first: str | None = None) -> float:
    """How often there is any driver; or how often the `first` has this value."""
    found = [truegap.compare(build(np.random.default_rng(run))).drivers for run in range(runs)]
    return sum(bool(one) and first in (None, one[0].value) for one in found) / runs


def seconds(path: Path, scan: str) -> float:
    """The processor time of a whole comparison, in a process of its own."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-c", _TIMED, path, scan], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def speed(cases: int) -> None:
    chance = np.random.default_rng(0)
    known = columns(chance, cases)
    new = np.where(known["tags"].str.contains("code"), 0.4, 0.8)
    whole = table(known, *passes(chance, np.full(cases, 0.8), new, 0.6))
    with tempfile.TemporaryDirectory() as folder:
        for name, frame in (("no", whole.drop(known.columns)), ("ten", whole)):
            frame.write_csv(path := Path(folder, "results.csv"))
            times = [(seconds(path, "off"), seconds(path, "on")) for _ in range(3)]
            off, on = map(median, zip(*times, strict=True))
            print(f"  {name} other columns: {off:.2f} s, and {on / off - 1:+.0%} with the scan")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--cases", type=int, default=1_000_000)
    given = parser.parse_args()
    if given.runs:
        print("With no true difference between groups, a driver is found in")
        for name, build in NO_DIFFERENCE.items():
            print(f"  {share(build, given.runs):6.1%}  {name}", flush=True)
        print("A tag on 15% of 600 cases that loses 40 points comes first in")
        for name, build in A_TAG_LOSES_40_POINTS.items():
            print(f"  {share(build, given.runs, 'code'):6.1%}  {name}", flush=True)
    if given.cases:
        print(f"Processor time for {given.cases:,} cases, with a driver to find")
        speed(given.cases)


if __name__ == "__main__":
    main()
