"""False verdicts where cases come in groups that no flag names, and there is no true gap.

Run it as `python benchmarks/unasked_clusters.py [RUNS]`. The data is made up.
"""

import sys

import numpy as np
import polars as pl
from scipy.special import ndtr

import truegap

# Groups, cases in each, and how much a version moves the ease of a whole group, in probits.
SETTINGS = ((30, 10, 0.7), (30, 10, 0.3), (30, 10, 0.0), (100, 3, 0.7), (10, 30, 0.4))


def results(rng: np.random.Generator, name: str, groups: int, size: int, spread: float):
    group = np.repeat(np.arange(groups), size)
    ease = rng.normal(0.3, 0.7, len(group))
    rates = (ndtr(ease + rng.normal(0, spread, groups)[group]) for _ in range(2))
    scores = ((rng.random(len(group)) < rate).astype(int) for rate in rates)
    return [pl.DataFrame({"id": range(len(group)), name: group, "score": side}) for side in scores]


def verdict(pair, cluster):
    try:
        return truegap.compare(*pair, cluster=cluster).verdict
    except truegap.InputError:
        return None


def main(runs: int) -> None:
    print("False verdicts (and stops)")
    print("groups size spread       ignored   document_id      nonsense")
    for setting in SETTINGS:
        shares = []
        for name, cluster in (("zqx", "none"), ("document_id", None), ("zqx", None)):
            rng = np.random.default_rng(0)
            pairs = (results(rng, name, *setting) for _ in range(runs))
            verdicts = [verdict(pair, cluster) for pair in pairs]
            false = verdicts.count("better") + verdicts.count("worse")
            stops = verdicts.count(None)
            shares.append(f"{false / runs:6.1%} ({stops / runs:4.1%})")
        print("{:6} {:4} {:6}".format(*setting), *shares, flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 400)
