"""Audits that are drawn with a panel of graders: `python -m benchmarks.audits.panel`.

A label's worth is how many labels alone would give the same mean width, divided by the number used.
Coverage takes many runs, so the draw is replayed on arrays. With `--files`, each audit goes through
an audit file instead, as a user's would. The rival is active inference with a t interval, whose
variance includes one made-up mistake. Half of a case's chance is uniform there, and half goes by
the graders' disagreement.
"""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
import polars as pl
from scipy.special import ndtri

import truegap
from benchmarks.audits import replay
from benchmarks.audits.worlds import Eval, World, change, resampled
from benchmarks.audits.worth import enter_labels
from truegap.labels.sampling import cross
from truegap.stats import panel
from truegap.stats.rates import tango
from truegap.stats.stratified import allocate
from truegap.stats.two_phase import PanelSignals, TwoPhaseSample, fit_two_phase

ALPHA = 0.05
# Made-up judges, each with its own noise, its leniency, and how far that varies with the version:
# two good ones, six middling and lenient ones, two harsh string matches, and one that half guesses.
JUDGES = (
    *((0.38, 0.04, 0.15), (0.36, 0.12, 0.12)),
    *((0.62, 0.16, 0.25), (0.6, 0.52, 0.2), (0.65, 0.56, 0.2)),
    *((0.75, 0.36, 0.4), (0.7, 0.72, 0.2), (0.7, 0.24, 0.2)),
    *((0.6, -0.48, 0.25), (0.7, -0.8, 0.8), (1.7, 0.4, 0.6)),
)


def judges(hardness):
    """Eleven judges that share their mistakes, since some answers look better than they are."""

    def grade(random, seen):
        def heavy_tailed(shape):
            return 0.75 * random.standard_t(4, shape)

        cases = seen.shape[1]
        look = (
            2 * seen - 1 + hardness * (0.5 * heavy_tailed(cases) + 0.87 * heavy_tailed(seen.shape))
        )
        fluency, marks = random.normal(size=seen.shape), []
        for noise, leniency, wobble in JUDGES:
            shared = fluency if leniency > 0.3 else random.normal(size=cases)
            error = noise * (0.8 * random.normal(size=seen.shape) + 0.6 * shared)
            marks.append(1.15 * look + error + leniency + wobble * random.normal(size=(2, 1)) > 0)
        return np.array(marks, float)

    return grade


def flipping(*rates):
    """Graders that each get their share of the answers wrong, independently."""
    return lambda random, seen: np.array(
        [np.abs(seen - (random.random(seen.shape) < rate)) for rate in rates]
    )


def made_up(name, grade, cases, rates=(0.7, 0.75), alike=0.7, fooled=0.0, reversed_=0.0):
    """The whole panel takes a `fooled` share of the new version's wrong answers for right ones.

    Of the cases that the new version broke, it sees the share `reversed_` as fixed.
    """

    def sample(random):
        latent = alike**0.5 * random.normal(size=cases)
        latent = latent + (1 - alike) ** 0.5 * random.normal(size=(2, cases))
        labels = (latent < ndtri(rates)[:, None]) * 1.0
        seen = np.array([labels[0], np.where(random.random(cases) < fooled, 1, labels[1])])
        swapped = (labels[0] > labels[1]) & (random.random(cases) < reversed_)
        seen[:, swapped] = [[0], [1]]
        scores, *signals = grade(random, seen)
        return Eval(scores, labels, signals)

    return World(name, rates[1] - rates[0], sample)


def settings(cases: int, data: Path) -> Iterator[World]:
    eleven, three = judges(0.56), flipping(0.03, 0.03, 0.03)
    yield made_up("Eleven judges", eleven, cases)
    yield made_up("Eleven judges, few changes", judges(0.42), cases, (0.72, 0.75), 0.9)
    yield made_up("Three good graders", three, cases)
    yield made_up("One good grader and a coin", flipping(0.05, 0.5), cases)
    for share in (0.06, 0.1, 0.3):
        yield made_up(f"Eleven judges, fooled by {share:.0%}", eleven, cases, fooled=share)
        yield made_up(f"Three good graders, fooled by {share:.0%}", three, cases, fooled=share)
        perfect = flipping(0, 0, 0)
        yield made_up(f"Perfect graders, fooled by {share:.0%}", perfect, cases, fooled=share)
    for share in (0.05, 0.1, 0.2):
        yield made_up(f"Three good graders, {share:.0%} reversed", three, cases, reversed_=share)
    answers = pl.read_csv(data / "nq301_text.csv").with_columns(pl.col("bem").fill_null(0.5))
    for versions in (("fid", "davinci003-fewshot"), ("fid", "davinci003-zeroshot")):
        yield resampled(f"NQ301, to {versions[1]}", answers, versions, ["gpt4", "bem"], cases)


def with_panel(trial: Eval, labels: int, random):
    marks = np.array([trial.scores, *trial.signals])
    flat = marks.reshape(len(marks), -1)
    chances, variances = (x.reshape(2, -1) for x in panel.consensus(flat[0], flat[1:], True))
    planned = panel.planned_variance(chances, variances)
    verdicts = cross(*(chances >= 0.5).astype(np.intp))
    levels = panel.disagreement_levels(verdicts, planned, labels)
    strata = np.unique(cross(verdicts, levels), return_inverse=True)[1]
    sizes, order = np.bincount(strata), random.permutation(len(strata))
    counts = allocate(sizes.tolist(), labels, variances=np.bincount(strata, planned) / sizes)
    drawn = np.concatenate([order[strata[order] == h][:count] for h, count in enumerate(counts)])
    signals = PanelSignals(
        np.arange(len(strata)),
        marks.transpose(1, 2, 0),
        None if trial.twins is None else trial.twins[drawn],
        labels=trial.labels[:, drawn],
        bounds=(0, 1),
    )
    values = change(trial.labels)[drawn]
    sample = TwoPhaseSample(
        strata, change(trial.scores), drawn, values, signals=signals, paired=True
    )
    return fit_two_phase(sample, (-1, 1)).limits(ALPHA)


def through_a_file(trial: Eval, labels: int, random):
    cases, names = trial.scores.shape[1], [f"panel{i}" for i in range(len(trial.signals))]
    results = pl.DataFrame(
        {
            "case": [f"c{i}" for i in range(cases)] * 2,
            "version": np.repeat(["old", "new"], cases),
            "score": trial.scores.ravel(),
            "human": trial.labels.ravel(),
            **{name: marks.ravel() for name, marks in zip(names, trial.signals, strict=True)},
        }
    )
    graded, seed = results.drop("human"), int(random.integers(10**6))
    with TemporaryDirectory() as folder:
        path = Path(folder) / "labels.db"
        truegap.audit.draw(graded, signal=names, cases=labels, budget=labels, into=path, seed=seed)
        enter_labels(path, results)
        gap = truegap.compare(graded, labels=path).gap
    return gap.low, gap.high


def one_grader(trial: Eval, labels: int, random):
    return replay.auditor(Eval(trial.scores, trial.labels), random)(labels).limits(ALPHA)


def active_inference(trial: Eval, labels: int, random):
    marks = np.array([trial.scores, *trial.signals])
    votes = marks.mean(axis=0)
    doubt = np.sqrt((votes * (1 - votes)).sum(axis=0)) + 1e-9
    chances = np.minimum(labels * (0.5 / len(doubt) + 0.5 * doubt / doubt.sum()), 1)
    drawn = np.flatnonzero(random.random(len(doubt)) < chances)
    predicted, fitted = panel.logistic_predictions(
        marks.transpose(1, 2, 0), drawn, trial.labels[:, drawn], np.arange(len(drawn)), 4
    )
    terms = change(fitted)
    terms[drawn] += (change(trial.labels)[drawn] - change(predicted)) / chances[drawn]
    margin = 1.98 * np.hypot(terms.std() / len(terms) ** 0.5, np.mean(1 / chances) / len(terms))
    return terms.mean() - margin, terms.mean() + margin


def measure(world: World, method, labels: int, runs: int) -> tuple[float, float]:
    """The coverage of the 95% interval, and the worth of a label."""
    worlds, draws = np.random.default_rng(list(world.name.encode())).spawn(2)
    rows = []
    for _ in range(runs):
        trial = world.sample(worlds)
        low, high = method(trial, labels, draws)
        counts = (labels * (change(trial.labels) == way).mean() for way in (1, -1))
        rows.append((low <= world.truth <= high, high - low, np.ptp(tango(*counts, labels, ALPHA))))
    covered, width, alone = np.mean(rows, axis=0)
    return covered, (alone / width) ** 2


@click.command()
@click.option("--data", type=click.Path(exists=True, path_type=Path), default="../shared/data")
@click.option("--runs", type=click.IntRange(1), default=2000)
@click.option("--cases", type=click.IntRange(1), default=2000)
@click.option("--labels", type=click.IntRange(1), default=200)
@click.option("--only", default="", help="Just the settings whose names hold this.")
@click.option("--files", is_flag=True, help="Go through an audit file.")
@click.option("--rivals/--no-rivals", default=True)
def main(data: Path, runs: int, cases: int, labels: int, only: str, files: bool, rivals: bool):
    """Print the coverage and the worth of a label in each setting."""
    methods = {"panel": through_a_file if files else with_panel}
    methods |= {"one grader": one_grader, "t interval": active_inference} if rivals else {}
    click.echo(" | ".join([f"{'':36}", *(f"{name:>12}" for name in methods)]))
    for world in (world for world in settings(cases, data) if only in world.name):
        results = (measure(world, method, labels, runs) for method in methods.values())
        cells = (f"{covered:6.1%} {worth:5.2f}" for covered, worth in results)
        click.echo(" | ".join([f"{world.name:36}", *cells]))


if __name__ == "__main__":
    main()
