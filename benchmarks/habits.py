"""False verdicts from peeking, from trying many variants, and from watching a dashboard.

python -m benchmarks.habits [looks] [rank] [history] [--runs N]
"""

import argparse
from datetime import date, timedelta
from functools import cache

import numpy as np
import polars as pl
from scipy.special import ndtri
from scipy.stats import binom

import truegap
from benchmarks.traffic import largest_z
from truegap.stats.estimate import alpha_of
from truegap.stats.means import fit_paired_gap, fit_unpaired_gap
from truegap.stats.rates import modified_wilson
from truegap.stats.sample import Sample
from truegap.stats.sequential import fit_betting, stopping_boundary

ALPHA = 0.05
EVERY = 10
# No interval here excludes zero below this many standard errors, so such looks need no fit.
_NEAR = 1.5


def answers(random, rates, cases, shared=0.7):
    """Pass or fail for each version and case, where hard cases tend to be hard for all."""
    noise = random.normal(size=(len(rates), cases))
    draws = shared**0.5 * random.normal(size=cases) + (1 - shared) ** 0.5 * noise
    return (draws < ndtri(np.array(rates))[:, None]).astype(float)


def table(scores, column="version", names=None, **per_case):
    count, cases = scores.shape
    names = names or [f"v{place}" for place in range(count)]
    columns = {name: np.tile(values, count) for name, values in per_case.items()}
    return pl.DataFrame(
        {
            "case": np.tile(np.arange(cases), count),
            column: pl.Series(names).gather(np.repeat(np.arange(count), cases)),
            "score": scores.ravel(),
            **columns,
        }
    )


def days(count):
    return [str(date(2026, 1, 1) + timedelta(day)) for day in range(count)]


def _verdict(fit, cases, rule, budget):
    if rule == "plain":
        return bool(fit.at(ALPHA).side())
    return bool(
        fit.at(
            alpha_of(stopping_boundary(ALPHA, cases, budget if rule == "budget" else None))
        ).side()
    )


@cache
def _pass_fail_verdict(fixed, broken, cases, rule, budget):
    sample = Sample.of([1, -1, 0], [fixed, broken, cases - fixed - broken])
    if rule == "no budget":
        return bool(fit_betting(sample, (-1, 1)).at(ALPHA).side())
    return _verdict(fit_paired_gap(sample, (0, 1), True), cases, rule, budget)


def peeking(rule, runs, cases=500, changed=0.1, budget=None, seed=0):
    """The share of pass/fail comparisons with no real gap that ever give a verdict."""
    random, looks = np.random.default_rng(seed), np.arange(EVERY, cases + 1, EVERY)
    shares = [changed / 2, changed / 2, 1 - changed]
    counts = random.multinomial(EVERY, shares, (runs, len(looks))).cumsum(axis=1)
    false = 0
    for fixed, broken, _ in counts.transpose(0, 2, 1):
        z = np.abs(fixed - broken) / np.sqrt(np.maximum(fixed + broken, 1))
        near = [look for look in np.argsort(-z) if z[look] > _NEAR]
        false += any(
            _pass_fail_verdict(*map(int, (fixed[at], broken[at], looks[at])), rule, budget or cases)
            for at in near
        )
    return false / runs


def peeking_at(design, rule, runs, cases=300, seed=0):
    """As `peeking`, for ratings, clusters that arrive one after another, and separate sets."""
    random, false = np.random.default_rng(seed), 0
    clusters = np.arange(cases) // 5

    def fit(old, new):
        size = len(old)
        if design == "unpaired":
            return fit_unpaired_gap(Sample.of(old), Sample.of(new), (0, 1), True)
        if design == "clusters":
            return fit_paired_gap(Sample(new - old, np.ones(size), clusters[:size]), (0, 1), True)
        if rule == "no budget":
            return fit_betting(Sample.of(new - old), (-4, 4))
        return fit_paired_gap(Sample.of(new - old), (1, 5), False)

    for _ in range(runs):
        if design == "ratings":
            old, new = np.clip(np.round(random.normal(3.8, 1, (2, cases))), 1, 5)
        else:
            rates = random.beta(2.4, 0.6, (2, cases))[:, clusters] if design == "clusters" else 0.8
            old, new = (random.random((2, cases)) < rates).astype(float)
        z = np.abs(np.cumsum(new - old)) / np.sqrt(np.maximum(np.cumsum((new - old) ** 2), 1))
        used = "plain" if (design, rule) == ("ratings", "no budget") else rule
        false += any(
            _verdict(fit(old[:size], new[:size]), size, used, cases)
            for size in range(EVERY, cases + 1, EVERY)
            if z[size - 1] > _NEAR
        )
    return false / runs


def ranking(runs, lead=0.0, variants=20, cases=200, shared=0.7, seed=0):
    """Rates over rankings of a baseline and `variants`, all at 80% but for one with a `lead`."""
    random, rows = np.random.default_rng(seed), []
    rates = [0.8, 0.8 + lead, *[0.8] * (variants - 1)]
    for _ in range(runs):
        result = truegap.rank(table(answers(random, rates, cases, shared)), baseline="v0")
        winner, by_name = result.winner, {row.version: row for row in result.versions}
        truth = rates[int(winner.version[1:])]
        equal = [
            row for name, row in by_name.items() if name != "v0" and (name != "v1" or not lead)
        ]
        wrong = any(row.verdict != "not_proven" for row in equal)
        rows.append(
            {
                "false verdict": wrong or result.best not in (None, "v1" if lead else None),
                "best kept": by_name["v1"].could_be_best,
                "uncorrected bias": winner.score.estimate - truth,
                "corrected bias": winner.corrected_score.estimate - truth,
                "corrected covers": not winner.corrected_score.side(truth),
            }
        )
    return pl.DataFrame(rows).mean().row(0, named=True)


def ranking_in_clusters(runs, variants=20, seed=0):
    """How often one of equal versions is kept, in a dozen uneven clusters that each favour some."""
    random, kept, crowned = np.random.default_rng(seed), 0, 0
    clusters = np.repeat(np.arange(12), [231, 75, 44, 34, 32, 22, 22, 19, 10, 8, 2, 1])
    for _ in range(runs):
        rates = random.beta(3.2, 0.8, (variants, 12))[:, clusters]
        scores = (random.random(rates.shape) < rates).astype(float)
        result = truegap.rank(table(scores, cluster=clusters))
        kept += next(row.could_be_best for row in result.versions if row.version == "v0")
        crowned += result.best is not None
    return {"false verdict": crowned / runs, "best kept": kept / runs}


def dashboard(runs, slide=0.0, length=30, cases=200, seed=0):
    """Rates over histories that start at 85% and lose `slide` in all."""
    random, rows = np.random.default_rng(seed), []
    for _ in range(runs):
        scores = answers(random, np.linspace(0.85, 0.85 - slide, length), cases, shared=0.85)
        result = truegap.history(table(scores, "date", days(length)))
        steps = [step for row in result.versions for step in (row.step, row.since_baseline) if step]
        rows.append(
            {
                "any verdict": any(step.verdict != "not_proven" for step in steps),
                "latest is worse": result.verdict == "worse",
            }
        )
    return pl.DataFrame(rows).mean().row(0, named=True)


def daily_dashboard(runs, length=30, cases=200, seed=0):
    """The share of flat histories whose headline is ever a verdict, when read after every run."""
    random, false = np.random.default_rng(seed), 0
    for _ in range(runs):
        scores = answers(random, [0.85] * length, cases, shared=0.85)
        for size in range(2, length + 1):
            changes = scores[size - 1] - scores[[0, size - 2]]
            z = np.abs(changes.sum(axis=1)) / np.sqrt(np.maximum((changes**2).sum(axis=1), 1))
            # A look can be skipped if it is far below the critical values of both tests.
            within = scores[:size] - scores[:size].mean(axis=0)
            near = z.max() > 2.45 or largest_z(within) * (1 - 1 / size) ** 0.5 > 2.6
            frame = table(scores[:size], "date", days(size)) if near else None
            if frame is not None and truegap.history(frame).verdict != "not_proven":
                false += 1
                break
    return false / runs


def stopping_at_a_margin(rate, margin, batch=20):
    """The exact coverage of a pass rate's interval, in a run that stops once it is narrow."""
    running, covered, cases = np.ones(1), 0.0, 0
    while running.sum() > 1e-6:
        running, cases = (
            np.convolve(running, binom.pmf(range(batch + 1), batch, rate)),
            cases + batch,
        )
        for passes in np.flatnonzero(running > 1e-9):
            low, high = modified_wilson(int(passes), cases, ALPHA)
            if high - low <= 2 * margin:
                covered += running[passes] * (low <= rate <= high)
                running[passes] = 0
    return covered


def show(name, result):
    rates = result if isinstance(result, dict) else {"false verdict": result}
    print(f"{name:44}", ", ".join(f"{key} {rate:.1%}" for key, rate in rates.items()), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["looks", "rank", "history"])
    parser.add_argument("--runs", type=int, default=500)
    options = parser.parse_args()
    runs = options.runs
    if "looks" in options.parts:
        for rule in ("plain", "budget", "no budget"):
            for changed in (0.04, 0.1, 0.3):
                show(f"{rule}, {changed:.0%} change", peeking(rule, 10 * runs, changed=changed))
            for design in ("ratings", "clusters", "unpaired"):
                show(f"{rule}, {design}", peeking_at(design, rule, runs))
        show("run to 5 times a budget of 500", peeking("budget", 10 * runs, 2500, 0.3, 500))
        rates = np.arange(0.5, 0.99, 0.02)
        for margin in (0.03, 0.05):
            worst = min(stopping_at_a_margin(rate, margin) for rate in rates)
            show(f"stopping at a margin of {margin:.0%}", {"worst coverage": worst})
    if "rank" in options.parts:
        for lead in (0.0, 0.05, 0.1):
            show(f"20 variants, one leads by {lead:.0%}", ranking(runs, lead))
        show("20 equal versions in 12 clusters", ranking_in_clusters(runs // 2))
    if "history" in options.parts:
        show("30 runs, flat", dashboard(runs))
        show("30 runs of 500 cases, sliding 9 points", dashboard(runs // 5, 0.09, cases=500))
        show("30 runs, flat, read after every run", daily_dashboard(runs))


if __name__ == "__main__":
    main()
