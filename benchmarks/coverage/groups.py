"""Cases that come in clusters, and slices that are reweighted."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
from scipy.special import stdtrit

import truegap
from benchmarks.coverage import methods
from benchmarks.coverage.measure import DEFAULT, Answer, Setting, Study, multinomial, simulated
from benchmarks.coverage.methods import Scores
from benchmarks.coverage.rates import passes

DESIGNS = {
    "5 x 20": [20] * 5,
    "10 x 50": [50] * 10,
    "20 x 10": [10] * 20,
    "50 x 4": [4] * 50,
    "12 of 1 to 230": [230, 75, 45, 35, 30, 25, 20, 20, 10, 7, 2, 1],
}
WEIGHTS = {"0": 0.5, "1": 0.5}


def outcomes(rng, shares: np.ndarray) -> np.ndarray:
    """For each row of `shares`, the index of the outcome drawn."""
    return (rng.random((len(shares), 1)) > shares.cumsum(axis=1)[:, :-1]).sum(axis=1)


def in_clusters(rng, sizes: Sequence[int], shares: Sequence[float], correlation: float):
    """Each case's outcome and cluster, with this correlation within clusters."""
    groups = np.repeat(np.arange(len(sizes)), sizes)
    cluster_shares = rng.dirichlet(np.multiply(shares, 1 / max(correlation, 1e-9) - 1), len(sizes))
    return outcomes(rng, cluster_shares[groups]), groups


def clustered_changes(rng, sizes, fixed: float, broken: float, correlation: float) -> Scores:
    drawn, groups = in_clusters(rng, sizes, [fixed, 1 - fixed - broken, broken], correlation)
    return Scores.changed_by(1.0 - drawn, groups=groups)


def clustered_rate(runs: int) -> Iterator[Setting]:
    hard = [(design, 0.93, 0.5) for design in DESIGNS]
    for design, rate, correlation in [*hard, ("10 x 50", 0.8, 0.05), ("50 x 4", 0.99, 0)]:

        def draw(rng, sizes=DESIGNS[design], rate=rate, correlation=correlation):
            drawn, groups = in_clusters(rng, sizes, [1 - rate, rate], correlation)
            return Scores(None, drawn.astype(float), groups)

        yield simulated(f"{design} at {rate:.0%}, correlation {correlation}", rate, draw, runs)


def clustered_gap(runs: int) -> Iterator[Setting]:
    for design, change in [
        *product(DESIGNS, [(0.003, 0.06, 0.5)]),
        *product(("20 x 10", "12 of 1 to 230"), [(0.2, 0.02, 0.05)]),
        ("50 x 4", (0.15, 0.15, 0.5)),
    ]:

        def draw(rng, sizes=DESIGNS[design], change=change):
            return clustered_changes(rng, sizes, *change)

        name = "{}, {:.1%} fixed, {:.1%} broken, correlation {}".format(design, *change)
        yield simulated(name, change[0] - change[1], draw, runs)


def bad_clusters(runs: int) -> Iterator[Setting]:
    """Most clusters change a little, and a few lose 55 points: the sample may hold none."""
    for design, share in (("10 x 50", 0.15), ("20 x 10", 0.075)):

        def draw(rng, sizes=DESIGNS[design], share=share):
            groups = np.repeat(np.arange(len(sizes)), sizes)
            bad = rng.random((len(sizes), 1)) < share
            cluster_shares = np.where(bad, [0.05, 0.35, 0.6], [0.05, 0.9, 0.05])
            return Scores.changed_by(1.0 - outcomes(rng, cluster_shares[groups]), groups=groups)

        yield simulated(f"{design}, {share:.1%} of clusters bad", -0.55 * share, draw, runs)


def weighted_rate(_: int) -> Iterator[Setting]:
    rates = (0.5, 0.7, 0.8, 0.9, 0.95, 0.98, 0.995)

    def build(key):
        sizes = [sum(counts) for counts in key]
        return Scores(None, np.concatenate(list(map(passes, key))), np.repeat([0, 1], sizes))

    for sizes, *pair in product(((5, 50), (10, 60), (30, 30)), rates, rates):
        sides = (multinomial(n, [p, 1 - p]).items() for n, p in zip(sizes, pair, strict=True))
        chances = {(first, second): a * b for (first, a), (second, b) in product(*sides)}
        name = f"{sizes[0]} cases at {pair[0]:.1%} and {sizes[1]} at {pair[1]:.1%}"
        yield Setting(name, sum(pair) / 2, chances, build)


def weighted_clusters(runs: int) -> Iterator[Setting]:
    """One case in each cluster of five is from the slice that weighs half."""
    for change in ((0.15, 0.15, 0.2), (0.003, 0.06, 0.5)):

        def draw(rng, change=change):
            return clustered_changes(rng, [5] * 30, *change)

        name = "30 x 5, {:.1%} fixed, {:.1%} broken, correlation {}".format(*change)
        yield simulated(name, change[0] - change[1], draw, runs)


def heavy_slice(data: Scores) -> np.ndarray:
    return (np.arange(len(data.new)) % 5 == 0).astype(int)


def weighted_and_clustered(data: Scores) -> Answer:
    sides = (side.with_columns(topic=heavy_slice(data)) for side in data.sources())
    result = truegap.compare(*sides, cluster="group", by="topic", weights=WEIGHTS)
    return methods.gap_of(result)


def cluster_robust(data: Scores) -> Answer:
    values = data.values
    sums = np.bincount(data.groups, values - values.mean())
    error = (len(sums) / (len(sums) - 1) * sums @ sums) ** 0.5 / len(values)
    return methods.around(values.mean(), stdtrit(len(sums) - 1, 0.975) * error)


def stratified_wald(data: Scores) -> Answer:
    slices = [data.values[data.groups == group] for group in (0, 1)]
    error = sum(part.var(ddof=1) / len(part) for part in slices) ** 0.5 / 2
    return methods.around(sum(part.mean() for part in slices) / 2, methods.Z * error)


CLUSTERED_GAP = {
    DEFAULT: methods.mean(),
    "cluster-robust t": cluster_robust,
    **methods.evalstats_gap("bonett_price"),
}
STUDIES = [
    Study(
        "Pass rate, clusters",
        {DEFAULT: methods.mean(), "cluster-robust t": cluster_robust},
        clustered_rate,
    ),
    Study("Gap, clusters", CLUSTERED_GAP, clustered_gap),
    Study(
        "Gap, a few bad clusters",
        {**CLUSTERED_GAP, "conservative": methods.mean(conservative=True)},
        bad_clusters,
        slow=True,
    ),
    Study(
        "Pass rate, weights",
        {DEFAULT: methods.score(by="group", weights=WEIGHTS), "Wald": stratified_wald},
        weighted_rate,
        exact=True,
    ),
    Study(
        "Gap, weights and clusters",
        {
            DEFAULT: weighted_and_clustered,
            "Wald": lambda data: stratified_wald(data._replace(groups=heavy_slice(data))),
        },
        weighted_clusters,
        slow=True,
    ),
]
