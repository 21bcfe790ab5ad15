"""Does `history --every week` catch a lasting drop, and stay quiet on flat traffic?

    python -m benchmarks.traffic [--runs 400]

The traffic is made up: 25 fresh cases a day, of which 86% pass.
"""

import argparse
from datetime import date, timedelta

import numpy as np
import polars as pl

import truegap

A_WEEK, USUAL, MONDAY = 175, 0.86, date(2026, 1, 5)


def passes(random, rates, a_week=A_WEEK):
    return (random.random((len(rates), a_week)) < np.array(rates)[:, None]).astype(int)


def traffic(scores, **columns):
    """A row for each answer, from a row of scores for each week."""
    weeks, a_week = scores.shape
    days = np.arange(scores.size) * 7 // a_week
    names = pl.Series([str(MONDAY + timedelta(days=day)) for day in range(7 * weeks)])
    table = {"id": np.arange(scores.size), "timestamp": names.gather(days), "score": scores.ravel()}
    return pl.DataFrame(table | {name: np.ravel(values) for name, values in columns.items()})


def look(scores):
    return truegap.history(traffic(scores), every="week", gate="not-worse")


def largest_z(scores):
    """Of any split into earlier and recent weeks. A look is skipped if this is far too small."""
    means, earlier = scores.mean(axis=1), np.arange(1, len(scores))
    before = means.cumsum()[:-1] / earlier
    after = (means.sum() - means.cumsum()[:-1]) / earlier[::-1]
    standard_error = np.sqrt(scores.var() / scores.shape[1] * (1 / earlier + 1 / earlier[::-1]))
    return np.abs((after - before) / standard_error).max()


def flat(runs, weeks=30):
    random, rows = np.random.default_rng(0), []
    for _ in range(runs):
        scores, alarm, verdict = passes(random, [USUAL] * weeks), False, False
        for now in range(2, weeks + 1):
            if not alarm and largest_z(scores[:now]) > 2.5:
                result = look(scores[:now])
                alarm, verdict = not result.passed, verdict or result.verdict != "not_proven"
        rows.append({"ever an alarm": alarm, "ever an alarm or a verdict": alarm or verdict})
    return pl.DataFrame(rows).mean().row(0, named=True)


def dropped(runs, before, lasted=6, after=0, drop=0.07):
    random, rows = np.random.default_rng(1), []
    for _ in range(runs):
        result = look(passes(random, [USUAL] * before + [USUAL - drop] * lasted + [USUAL] * after))
        since = result.worse_since and (date.fromisoformat(result.worse_since) - MONDAY).days / 7
        rows.append(
            {
                "the gate fails": not result.passed,
                "dated within a week": since is not None and abs(since - before) <= 1,
                "recovered": result.recovered,
            }
        )
    return pl.DataFrame(rows).mean().row(0, named=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400)
    runs = parser.parse_args().runs
    studies = {
        "7 points for 6 weeks, after 6": lambda: dropped(runs, 6),
        "7 points for 6 weeks, after 12": lambda: dropped(runs, 12),
        "7 points for 6 weeks, after 24": lambda: dropped(runs, 24),
        "the same after 12, and over for 6": lambda: dropped(runs, 12, after=6),
        "flat, read every week for 30": lambda: flat(runs),
    }
    for name, study in studies.items():
        rates = ", ".join(f"{key} {rate:.1%}" for key, rate in study().items())
        print(f"{name:36}{rates}", flush=True)


if __name__ == "__main__":
    main()
