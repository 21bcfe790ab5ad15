"""Do evals of the planned size succeed as often as planned?

    python -m benchmarks.planning [--runs 2000] [GROUP...]

Each setting is planned by `truegap.plan`, simulated answer by answer with none of the planner's
code, and analysed by `truegap.compare` or `truegap.score`.
"""

import argparse

import numpy as np
import polars as pl
from scipy.special import ndtr

import truegap
from truegap.stats.stratified import allocate

RISE = {"old": 0.82, "new": 0.85}
PAIRED = {**RISE, "disagreement": 0.1}
SEPARATE = {**RISE, "unpaired": True}
ERRING = {"false_fail": 0.1, "false_pass": 0.1, "shared": 0}
HARSH = {"false_fail": 0.2, "false_pass": 0.03, "shared": 0.4}
LENIENT = {"false_fail": 0.02, "false_pass": 0.3, "shared": 0}
LARGE = {"old": 0.7, "new": 0.8, "disagreement": 0.2}
SAME = {"old": 0.85, "new": 0.85, "disagreement": 0.1}
STARS = {"scale": "1-5", "old": 3.4}

SETTINGS = {
    "paired": [
        PAIRED,
        PAIRED | ERRING,
        PAIRED | ERRING | {"shared": "100%"},
        PAIRED | HARSH,
        PAIRED | LENIENT,
    ],
    "separate": [SEPARATE, SEPARATE | ERRING, SEPARATE | HARSH, SEPARATE | LENIENT],
    "small": [
        {"old": 0.82, "new": 0.92, "disagreement": 0.1},
        {"old": 0.8, "new": 0.95, "disagreement": 0.17},
        {"old": 0.3, "new": 0.8, "disagreement": 0.6},
        {"old": 0.6, "new": 0.9, "disagreement": 0.35} | HARSH,
        {"old": 0.82, "new": 0.99, "unpaired": True},
        {"old": 0.3, "new": 0.8, "unpaired": True},
        {"old": 0.5, "new": 0.9, "unpaired": True} | LENIENT,
    ],
    "within": [
        SAME | {"gate": "within:2%"},
        SAME | {"gate": "within:10%"},
        SAME | HARSH | {"gate": "within:5%"},
        SEPARATE | {"gate": "within:5%"},
    ],
    "ratings": [
        STARS | {"gap": 0.3, "sd": 0.9},
        STARS | {"gap": 0.1, "sd": 0.8},
        STARS | {"gap": 0.15, "sd": 0.5},
        STARS | {"gap": 0.5, "sd": 0.9, "unpaired": True},
        STARS | {"gap": 0, "sd": 0.8, "gate": "within:0.2"},
    ],
    "clusters": [
        LARGE | {"cluster_size": 5, "icc": 0.1},
        LARGE | {"cluster_size": 20, "icc": 0.05},
        LARGE | {"cluster_size": 50, "icc": 0},
        PAIRED | {"cluster_size": 10, "icc": 0.2},
        {"old": 0.7, "new": 0.8, "unpaired": True, "cluster_size": 10, "icc": 0.1},
        SAME | {"gate": "within:5%", "cluster_size": 10, "icc": 0.1},
    ],
    "repeats": [
        PAIRED | {"repeats": 3, "flaky": 0.05},
        LARGE | {"repeats": 5, "flaky": 0.08},
        {"old": 0.7, "new": 0.8, "unpaired": True, "repeats": 3, "flaky": 0.2},
    ],
    "margin": [
        {"old": 0.9, "margin": 0.02},
        {"old": 0.98, "margin": 0.03},
        {"old": 0.8, "margin": 0.05, "cluster_size": 10, "icc": 0.1},
        {"old": 0.8, "margin": 0.05, "repeats": 4, "flaky": 0.16},
        STARS | {"sd": 0.9, "margin": 0.2},
        PAIRED | {"margin": 0.03},
    ],
    "labels": [
        LARGE | ERRING | {"case_price": 0.05, "label_price": 0.5},
        PAIRED | {"false_fail": 0.02, "false_pass": 0.05, "shared": 0.3}
        | {"case_price": 0.05, "label_price": 0.5},
    ],
}  # fmt: skip


def truths(plan, cases, rng):
    """Whether each answer is right, by version, case and repeat."""
    assumed, repeats = plan.assumed, plan.assumed.get("repeats", 1)
    old, gap, flaky = assumed["old"], assumed["gap"], assumed.get("flaky", 0)

    def draws():
        individual = rng.random(cases)
        if not assumed.get("icc"):
            return individual
        # A case copies its cluster's draw with this chance, so two of them correlate at `icc`.
        common = np.repeat(rng.random(cases), assumed["cluster_size"])[:cases]
        return np.where(rng.random(cases) < assumed["icc"] ** 0.5, common, individual)

    # Flaky cases are coin tosses for both versions; the rest always come out the same.
    if plan.design == "paired":
        discordance = assumed["disagreement"] - flaky
        broken, fixed = (discordance - gap) / 2, (discordance + gap) / 2
        kind = np.searchsorted(np.cumsum([2 * flaky, broken, fixed, old - flaky - broken]), draws())
        probabilities = np.array([[0.5, 1, 0, 1, 0], [0.5, 0, 1, 1, 0]])[:, kind]
    else:
        kinds = [np.searchsorted([2 * flaky, p + flaky], draws()) for p in (old, old + gap)]
        probabilities = np.array([0.5, 1, 0])[np.array(kinds)]
    return rng.random((2, cases, repeats)) < probabilities[..., None]


def graded(plan, right, rng):
    assumed, shape = plan.assumed, right.shape
    noise = rng.random(shape)
    noise[1] = np.where(rng.random(shape[1:]) < assumed.get("shared", 0), noise[0], noise[1])
    return (noise >= assumed["false_fail"]) & (right | (noise > 1 - assumed["false_pass"]))


def ratings(plan, cases, rng):
    """Whole ratings from 1 to 5, with the planned gap and spread."""

    def steps(values, mean, sd):
        cuts = np.array([-np.inf, *(values[1:] - 0.5), np.inf])
        centre, width = mean, sd
        for _ in range(40):
            probabilities = np.diff(ndtr((cuts - centre) / width))
            centre += mean - probabilities @ values
            width *= sd / (probabilities @ values**2 - (probabilities @ values) ** 2) ** 0.5
        return rng.choice(values, cases, p=probabilities)

    old, gap, sd = (plan.assumed[name] for name in ("old", "gap", "sd"))
    if plan.design != "paired":
        return np.array([steps(np.arange(1, 6), mean, sd) for mean in (old, old + gap)])[..., None]
    change = steps(np.arange(-4, 5), gap, sd)
    before = np.clip(3, 1 - change, 5 - change)
    return np.array([before, before + change])[..., None]


def table(plan, scores):
    version, case, repeat = np.indices(scores.shape).reshape(3, -1)
    columns = {"version": np.array(["old", "new"])[version], "case": case}
    columns["score"] = scores.ravel().astype(int)
    if scores.shape[2] > 1:
        columns["repeat"] = repeat
    if size := plan.assumed.get("cluster_size"):
        columns["cluster"] = case // int(size)
    return pl.DataFrame(columns)


def outcome(plan, scores):
    """Whether a run succeeds or, for a margin, its half-width as a share of the planned one."""
    assumed, frame = plan.assumed, table(plan, scores)
    options = {"scale": "1-5"} if "sd" in assumed else {}
    if plan.design == "single":
        result = truegap.score(frame.filter(version="old"), **options)
        return result.versions[0].score.margin / assumed["margin"]
    if "within" in assumed:
        options["gate"] = f"within:{assumed['within'] * plan.j}"
    result = truegap.compare(frame, unpaired=plan.design == "unpaired", **options)
    if "margin" in assumed:
        return result.gap.margin / assumed["margin"]
    return result.passed if "within" in assumed else result.verdict == "better"


def corrected(plan):
    return next(way for way in (plan.mix.cheapest, *plan.mix.others) if way.way == "corrected")


def corrected_outcome(plan, rng):
    """Labels on the cases that an audit would draw, and the comparison that they correct."""
    mix = corrected(plan)
    right = truths(plan, mix.cases, rng)
    scores = graded(plan, right, rng)
    strata = 3 - 2 * scores[0, :, 0] - scores[1, :, 0]
    sizes = np.bincount(strata, minlength=4).tolist()
    labels = np.full(right.shape, np.nan)
    for h, count in enumerate(
        allocate(sizes, mix.labelled_cases, [(1, 1), (1, 0), (0, 1), (0, 0)])
    ):
        drawn = rng.permutation(np.flatnonzero(strata == h))[:count]
        labels[:, drawn] = right[:, drawn]
    frame = table(plan, scores).with_columns(human=pl.Series(labels.ravel()).fill_nan(None))
    return truegap.compare(frame, labels="human", random_labels=True).verdict == "better"


def simulate(setting, runs, seed=0):
    """A setting's plan, and the mean `outcome` of its runs."""
    plan, rng = truegap.plan(**setting), np.random.default_rng(seed)
    seen = {True: [], False: []}

    def run():
        if plan.mix:
            return corrected_outcome(plan, rng)
        if "sd" in plan.assumed:
            return outcome(plan, ratings(plan, plan.cases_needed, rng))
        scores = graded(plan, truths(plan, plan.cases_needed, rng), rng)
        if plan.assumed.keys() & {"repeats", "cluster_size", "margin"}:
            return outcome(plan, scores)
        # Two counts decide a plain run, so one that is no better than a failure fails too, and
        # one that is no worse than a success succeeds.
        old, new = scores
        counted = (old > new, new > old) if plan.design == "paired" else (old, new)
        against, in_favour = (int(cases.sum()) for cases in counted)
        if any(against <= a and in_favour >= t for a, t in seen[True]):
            return True
        if any(against >= a and in_favour <= t for a, t in seen[False]):
            return False
        succeeded = outcome(plan, scores)
        seen[succeeded].append((against, in_favour))
        return succeeded

    return plan, float(np.mean([run() for _ in range(runs)]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=list(SETTINGS), help=", ".join(SETTINGS))
    parser.add_argument("--runs", type=int, default=2000)
    arguments = parser.parse_args()
    print(f"Standard error near 80%: {40 / arguments.runs**0.5:.1f} points")
    for group in arguments.groups:
        for setting in SETTINGS[group]:
            plan, mean = simulate(setting, arguments.runs)
            flags = " ".join(f"{name}={value}" for name, value in setting.items())
            cases = corrected(plan).cases if plan.mix else plan.cases_needed
            print(f"{group:9}{cases:6,} {mean:7.1%}  {flags}", flush=True)


if __name__ == "__main__":
    main()
