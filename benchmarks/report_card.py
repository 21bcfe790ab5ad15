"""Coverage and false alarms of `audit report`, on simulated graders.

python -m benchmarks.report_card [--runs N]
"""

import argparse
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import ndtr, ndtri

from truegap.audit import report
from truegap.audit.report_card import report_on
from truegap.audit.resolve import read_results, resolve_answers
from truegap.labels.values import Draw, Labels
from truegap.stats.stratified import allocate

VERDICTS = [(0, 0), (0, 1), (1, 0), (1, 1)]
# Both versions wrong, only new right, only old right, both right.
CLOSE, APART = (0.13, 0.05, 0.05, 0.77), (0.2, 0.3, 0.05, 0.45)


@dataclass(frozen=True)
class Setting:
    name: str
    false_fail: tuple[float, float]
    false_pass: tuple[float, float]
    labels: int
    shared: float = 0.0
    truth: tuple[float, ...] = CLOSE
    drawn: bool = True
    cases: int = 1000

    @property
    def fair(self) -> bool:
        return len(set(self.false_fail)) == len(set(self.false_pass)) == 1


NUMERIC = [(30, 1.5), (100, 1.5), (100, 3.0), (400, 1.5)]
TEN = (0.1, 0.1)
SETTINGS = [
    Setting("10% wrong", TEN, TEN, 40),
    Setting("10% wrong", TEN, TEN, 200),
    Setting("10% wrong, mostly shared", TEN, TEN, 200, shared=0.8),
    Setting("2% wrong", (0.02, 0.02), (0.02, 0.02), 100),
    Setting("harsh, versions far apart", (0.3, 0.3), (0.03, 0.03), 200, 0.5, APART),
    Setting("lenient, a random column", (0.03, 0.03), (0.3, 0.3), 100, 0.5, drawn=False),
    Setting("10% wrong, half shared", TEN, TEN, 1000, 0.5, drawn=False),
    Setting("fails 29% of old, 55% of new", (0.29, 0.55), (0.05, 0.05), 100, truth=APART),
    Setting("passes 10% of old, 20% of new", TEN, (0.1, 0.2), 3000, drawn=False, cases=3000),
]


def audit_once(setting: Setting, rng: np.random.Generator):
    """The report on one eval, whose mistakes ignore the task type and the answer's length."""
    n = setting.cases
    right = np.array(VERDICTS, bool)[rng.choice(4, n, p=setting.truth)].T
    noise = rng.random((2, n))
    noise[1] = np.where(rng.random(n) < setting.shared, noise[0], noise[1])
    fails, passes = np.c_[list(setting.false_fail)], np.c_[list(setting.false_pass)]
    passed = noise < np.where(right, 1 - fails, passes)
    strata, picked = 2 * passed[0] + passed[1], np.zeros(n, bool)
    if setting.drawn:
        counts = allocate(np.bincount(strata, minlength=4).tolist(), setting.labels, VERDICTS)
        for stratum, count in enumerate(counts):
            picked[rng.choice(np.flatnonzero(strata == stratum), count, replace=False)] = True
    else:
        picked[rng.choice(n, setting.labels, replace=False)] = True
    cases = pl.Series("case", np.arange(n)).cast(pl.String)
    table = {
        "case": pl.concat([cases, cases]),
        "version": np.repeat(["old", "new"], n),
        "score": 1.0 * passed.ravel(),
        # Right answers are longer, and gather in one task type.
        "length": rng.integers(1, 100, 2 * n) + 30 * right.ravel(),
        "task": np.tile(rng.integers(0, 4, n) * (right[0] | (rng.random(n) < 0.5)), 2),
    }
    scores, _ = resolve_answers(read_results([pl.DataFrame(table)], {}), {"by": "task"})
    values = pl.Series(np.where(picked, right, np.nan).ravel(), nan_to_null=True)
    layout = pl.DataFrame({"case": cases, "stratum": strata, "drawn": picked, "labelled": picked})
    draw = Draw(layout, cases.clear(), scores.frame["_row"], scores.versions, 1)
    unsure = pl.repeat(False, 2 * n, eager=True)
    return report_on(scores, Labels(values, unsure, "", draws=(draw,) if setting.drawn else ()))


def replay(setting: Setting, runs: int) -> dict[str, float]:
    """How often each interval held its true value, and how often a pattern was claimed."""
    rng = np.random.default_rng(1)
    rates = np.array(setting.truth) @ np.array(VERDICTS)
    false_fail = np.average(setting.false_fail, weights=rates)
    false_pass = np.average(setting.false_pass, weights=1 - rates)
    rows = []
    for _ in range(runs):
        card = audit_once(setting, rng)
        new = card.versions[1]
        truths = {
            "false fail": (card.false_fail, false_fail),
            "false pass": (card.false_pass, false_pass),
            "new's fail": (new.false_fail, setting.false_fail[1]),
            "new's pass": (new.false_pass, setting.false_pass[1]),
            "J": (card.j, 1 - false_fail - false_pass),
            "shared": (card.shared if setting.fair else None, setting.shared),
        }
        held = {name: rate and not rate.side(true) for name, (rate, true) in truths.items()}
        false = [p.shown for p in card.patterns if setting.fair or p.kind != "version"]
        rows.append({**held, "false alarm": any(false), "biased": card.biased})
    return pl.DataFrame(rows, dict.fromkeys(rows[0], pl.Boolean)).mean().row(0, named=True)


def choosing(labels: int, apart: float, runs: int) -> dict[str, float]:
    """Three equally good graders and a poor one, each a number that is `apart` standard deviations
    higher for right answers. Every answer of `labels` cases has a label."""
    rng, rows = np.random.default_rng(1), []
    for _ in range(runs):
        right = rng.random(2 * labels) < 0.75
        numbers = rng.normal(size=(4, 2 * labels)) + np.outer([1, 1, 1, 0.5], apart * right)
        table = pl.DataFrame(dict(zip(("score", "b", "c", "poor"), ndtr(numbers), strict=True)))
        table = table.with_columns(
            case=pl.int_range(pl.len()) // 2, version=pl.int_range(pl.len()) % 2, human=right
        )
        card = report(
            table, metric="score", cluster="none", labels="human", grader=["b", "c", "poor"]
        )
        cut = ndtri(card.threshold)
        fails, passes = ndtr(cut - apart), ndtr(-cut)
        rows.append(
            {
                "false fail": not card.false_fail.side(fails),
                "false pass": not card.false_pass.side(passes),
                "J": not card.j.side(1 - fails - passes),
                "AUC": not card.auc.side(ndtr(apart / 2**0.5)),
                "best kept": card.could_be_best,
                "poor dropped": not card.graders[3].could_be_best,
                "J too high by": card.j.estimate - (1 - fails - passes),
            }
        )
    return pl.DataFrame(rows).mean().row(0, named=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=300)
    runs = parser.parse_args().runs
    for place, setting in enumerate(SETTINGS):
        shares = replay(setting, runs)
        if not place:
            print(f"{'grader':30} labels", *(f"{name:>11}" for name in shares))
        cells = (f"{'-' if share is None else f'{share:.1%}':>11}" for share in shares.values())
        print(f"{setting.name:30} {setting.labels:6}", *cells, flush=True)
    for labels, apart in NUMERIC:
        shares = choosing(labels, apart, runs)
        print(
            f"a number {apart} apart, {labels} cases:",
            *(f"{k} {v:.1%}," for k, v in shares.items()),
        )


if __name__ == "__main__":
    main()
