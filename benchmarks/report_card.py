"""Coverage and false alarms of `audit report`, on simulated graders.

python -m benchmarks.report_card [--runs N] [one] [bias] [best] [holdout]

`one` is a report on one grader. `bias` and `best` set 20 graders side by side, and `holdout` tunes
a grader on some labels and checks it on the rest.
"""

import argparse
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import ndtr, ndtri

from truegap.audit import draw, export, import_, report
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


@dataclass(frozen=True)
class Panel:
    """Graders of two versions, with people's labels for some of the `cases`.

    Each sees an answer's merit through normal noise of spread `noise`, of which a share
    `correlation` of the variance is common to all. The last one's noise is `last_noise` times as
    large, the others' falls evenly to it if `graded`, and it adds `favour` to new's answers.
    """

    kind: str = "pass/fail"
    labels: int = 200
    cases: int = 200
    drawn: bool = False
    correlation: float = 0.0
    graders: int = 20
    noise: float = 0.5
    last_noise: float = 1.0
    graded: bool = False
    favour: float = 0.0

    @property
    def noises(self) -> np.ndarray:
        noises = np.linspace(1, self.last_noise if self.graded else 1, self.graders)
        return self.noise * np.append(noises[:-1], self.last_noise)

    @property
    def names(self) -> list[str]:
        return ["score", *(f"judge{number}" for number in range(1, self.graders))]

    def __str__(self) -> str:
        changed = {k: v for k, v in vars(self).items() if v != getattr(Panel, k) and k != "kind"}
        return " ".join([self.kind, *(f"{name}={value}" for name, value in changed.items())])

    def table(self, rng: np.random.Generator) -> pl.DataFrame:
        """The results, with every label. New is truly better, and its answers are longer."""
        size, new = 2 * self.cases, np.tile([0, 1], self.cases)
        merit = (rng.normal(size=self.cases).repeat(2) + rng.normal(size=size)) / 2**0.5
        merit += 0.4 + 0.2 * new
        own, common = rng.normal(size=(self.graders, size)), rng.normal(size=size)
        noise = (1 - self.correlation) ** 0.5 * own + self.correlation**0.5 * common
        noise *= self.noises[:, None]
        noise[-1] += self.favour * new
        if self.kind == "rating":
            human = np.clip(np.round(2.5 + merit), 1, 5)
            scores = np.clip(np.round(human + 2 * noise), 1, 5)
        else:
            human = 1.0 * (merit > 0)
            scores = ndtr(human + noise - 0.5)
            scores = np.round(scores) if self.kind == "pass/fail" else scores
        return pl.DataFrame(dict(zip(self.names, scores, strict=True))).with_columns(
            case=pl.format("q{}", pl.int_range(size) // 2),
            version=pl.Series(np.array(["old", "new"])[new]),
            answer=pl.format("answer {}", pl.int_range(size)),
            length=rng.integers(1, 100, size) + 30 * new,
            human=human,
        )

    def labelled(self, table: pl.DataFrame, rng: np.random.Generator, folder: str):
        """The results and the labels to report with: a random column, or a real audit file."""
        if not self.drawn:
            picked = (rng.permutation(self.cases) < self.labels).repeat(2)
            return table.with_columns(human=pl.when(pl.Series(picked)).then("human")), "human"
        path, sheet = Path(folder, "audit.db"), Path(folder, "sheet.csv")
        results, seed = table.drop("human"), int(rng.integers(10**6))
        draw(results, metric="score", old="old", new="new", cases=self.labels, out=path, seed=seed)
        export(path, sheet)
        known = table.select("answer", label="human")
        import_(path, pl.read_csv(sheet).drop("label").join(known, "answer"), rater="simulated")
        return results, path

    def report(self, rng: np.random.Generator):
        with tempfile.TemporaryDirectory() as folder:
            results, labels = self.labelled(self.table(rng), rng, folder)
            return report(
                results, metric="score", cluster="none", labels=labels, grader=self.names[1:]
            )

    def truth(self, card) -> dict[str, float]:
        """The true figures of the grader on a `card`, at any threshold that the card gives it."""
        noise = self.noises[self.names.index(card.grader)]
        if self.kind == "rating":
            one = replace(self, graders=1, noise=noise, last_noise=1, cases=100_000)
            table = one.table(np.random.default_rng(0))
            return {"correlation": np.corrcoef(table["score"], table["human"])[0, 1]}
        cut = 0.5 + ndtri(card.threshold or 0.5)
        fails, passes = ndtr((cut - 1) / noise), ndtr(-cut / noise)
        return {"j": 1 - fails - passes, "false_fail": fails, "false_pass": passes}


DRAWN = {"drawn": True, "cases": 1000}
FAIR_PANELS = [
    Panel(),
    Panel(labels=50, cases=50),
    Panel(labels=1000, cases=1000),
    Panel(correlation=0.7),
    Panel(cases=1000),
    Panel(**DRAWN),
    Panel("number"),
    Panel("number", correlation=0.7, **DRAWN),
    Panel("rating"),
    Panel("rating", correlation=0.7, **DRAWN),
]
ONE_BIASED = [Panel(favour=favour, graders=count) for favour in (0.3, 0.5) for count in (1, 20)]
CHOICES = [
    Panel(labels=50, cases=50),
    Panel(),
    Panel(graders=3),
    Panel(correlation=0.7),
    Panel(noise=0.3, labels=50, cases=50),
    Panel(last_noise=0.7, graded=True),
    Panel(last_noise=0.85),
    Panel(last_noise=0.6),
    Panel(labels=100, **DRAWN),
    Panel("number", labels=100, cases=100),
    Panel("rating", labels=50, cases=50),
]
SPLITS = [
    Panel(graders=2, labels=300, cases=1000),
    Panel(graders=2, labels=300, **DRAWN),
    Panel("number", graders=2, labels=300, **DRAWN),
]


def averages(rows: list[dict[str, float]]) -> dict[str, float]:
    return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}


def accusations(panel: Panel, runs: int, seed: int = 1) -> dict[str, float]:
    """How often a fair grader is called biased, or has any pattern; and the last one is found."""
    rng, rows = np.random.default_rng(seed), []
    for _ in range(runs):
        card = panel.report(rng)
        cards = card.graders or (card,)
        fair = cards[:-1] if panel.favour else cards
        rows.append(
            {
                "called biased": any(each.biased for each in fair),
                "any pattern": any(pattern.shown for each in fair for pattern in each.patterns),
                **({"bias found": cards[-1].biased} if panel.favour else {}),
            }
        )
    return averages(rows)


def errors_of(card, truth: dict[str, float]) -> dict[str, float]:
    """How far each figure of a `card` is above the `truth`, and whether its interval covers it."""
    row = {}
    for name, true in truth.items():
        figure = getattr(card, name)
        row |= {f"{name} error": figure.estimate - true, f"{name} covered": not figure.side(true)}
    return row


def picking(panel: Panel, runs: int, seed: int = 1) -> dict[str, float]:
    """The error and coverage of the best grader's figures, as observed and as corrected."""
    rng, rows = np.random.default_rng(seed), []
    for _ in range(runs):
        card = panel.report(rng)
        truth = panel.truth(card.best)
        [observed] = [each for each in card.graders if each.grader == card.best.grader]
        merit = next(iter(truth))
        uncorrected = getattr(observed, merit).estimate - truth[merit]
        rows.append({"observed error": uncorrected, **errors_of(card.best, truth)})
    return averages(rows)


def tuning(panel: Panel, runs: int, seed: int = 1) -> dict[str, float]:
    """The final check of a grader that has learnt by heart the mistakes that tuning showed."""
    rng, rows = np.random.default_rng(seed), []
    for run in range(runs):
        table = panel.table(rng).with_columns(pl.col("case") + f"-{run}")
        with tempfile.TemporaryDirectory() as folder:
            results, labels = panel.labelled(table, rng, folder)
            options = {"metric": "score", "cluster": "none", "labels": labels, "holdout": 0.3}
            # Learning by heart makes the labelled cases look unlike the rest.
            options["random_labels"] = True
            before = report(results, **options)
            shown = pl.col("case").is_in([example.case for example in before.examples])
            tuned = results.with_columns(
                judge1=pl.when(shown).then(table["human"]).otherwise("score")
            )
            final = report(tuned, confirm="judge1", **options)
            unsplit = report(tuned, grader="judge1", **{**options, "holdout": 0}).graders[1]
        rows.append(
            {
                "unsplit error": unsplit.j.estimate - panel.truth(unsplit)["j"],
                "tuning part covered": not before.j.side(panel.truth(before)["j"]),
                "a stratum unlabelled": not final.every_stratum_labelled,
                **errors_of(final, panel.truth(final)),
            }
        )
    return averages(rows)


def one_grader(runs: int) -> None:
    for place, setting in enumerate(SETTINGS):
        shares = replay(setting, runs)
        if not place:
            print(f"{'grader':30} labels", *(f"{name:>11}" for name in shares))
        cells = (f"{'-' if share is None else f'{share:.1%}':>11}" for share in shares.values())
        print(f"{setting.name:30} {setting.labels:6}", *cells, flush=True)
    for labels, apart in NUMERIC:
        print_shares(f"a number {apart} apart, {labels} cases", choosing(labels, apart, runs))


def print_shares(title: object, shares: dict[str, float]) -> None:
    print(
        f"{title}:", ", ".join(f"{name} {share:.1%}" for name, share in shares.items()), flush=True
    )


def main() -> None:
    studies = {
        "bias": (accusations, FAIR_PANELS + ONE_BIASED),
        "best": (picking, CHOICES),
        "holdout": (tuning, SPLITS),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument("parts", nargs="*", default=["one", *studies])
    arguments = parser.parse_args()
    for part in arguments.parts:
        if part == "one":
            one_grader(arguments.runs)
            continue
        study, panels = studies[part]
        for panel in panels:
            print_shares(panel, study(panel, arguments.runs))


if __name__ == "__main__":
    main()
