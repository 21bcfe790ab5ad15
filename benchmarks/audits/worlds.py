"""Evals in which people's label is known for every answer: real ones, and made-up ones."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import ndtr, ndtri

from truegap.core.matching import word_overlap


@dataclass(frozen=True)
class Eval:
    """`scores`, `labels` and each of `signals` have a row for each version, old first."""

    scores: np.ndarray
    labels: np.ndarray
    signals: list = field(default_factory=list)
    twins: np.ndarray | None = None
    clusters: np.ndarray | None = None
    topics: np.ndarray | None = None
    identical: np.ndarray | None = None
    bounds: tuple = (0.0, 1.0)


@dataclass(frozen=True)
class World:
    """`truth` is the population's gap, or its mean if there is one version."""

    name: str
    truth: float
    sample: Callable[[np.random.Generator], Eval]


def change(rows):
    return rows[1] - rows[0] if len(rows) == 2 else rows[0]


def resampled(name, frame, versions, signals=(), cases=None, bounds=(0.0, 1.0)):
    """The published cases are the population, and each eval draws from them with replacement."""

    def rows(column):
        sides = (frame.filter(version=version).sort("case")[column] for version in versions)
        return np.array([side.to_numpy() for side in sides], dtype=float)

    scores, labels, known = rows("score"), rows("human"), [rows(name) for name in signals]

    def sample(random):
        picks = random.integers(scores.shape[1], size=cases or scores.shape[1])
        extra = [signal[:, picks] for signal in known]
        return Eval(scores[:, picks], labels[:, picks], extra, picks, bounds=bounds)

    return World(name, change(labels).mean(), sample)


def real(folder: Path) -> Iterator[World]:
    def read(name):
        return pl.read_csv(folder / f"{name}.csv").with_columns(pl.col("^length$").log1p())

    exact, judged, triviaqa = read("nq301_exact_match"), read("nq301_gpt4"), read("evouna_tq")
    few, chat, length = ("fid", "davinci003-fewshot"), ("fid", "chatgpt"), ["length"]
    yield resampled("NQ301 exact match", exact, few, length)
    yield resampled("NQ301 exact match, zero-shot", exact, ("fid", "davinci003-zeroshot"), length)
    yield resampled("NQ301 GPT-4 judge", judged, few, length)
    both = exact.join(judged.select("case", "version", judge="score"), ["case", "version"])
    yield resampled("NQ301 exact match, judge as signal", both, few, ["length", "judge"])
    yield resampled("EVOUNA NQ", read("evouna_nq"), chat, length)
    yield resampled("EVOUNA TriviaQA", triviaqa, ("fid", "gpt4"), length)
    text = pl.read_csv(folder / "evouna_nq_text.csv", schema_overrides={"reference": pl.String})
    text = text.with_columns(
        length=pl.col("answer").str.len_chars().log1p(),
        overlap=word_overlap(text["answer"], text["reference"]),
    )
    yield resampled("EVOUNA text, verdicts only", text, chat, cases=3000)
    yield resampled("EVOUNA text, with overlap", text, chat, ["length", "overlap"], 3000)
    yield resampled("One version: NQ301 exact match", exact, few[1:], length)
    yield resampled("One version: EVOUNA TriviaQA", triviaqa, ("gpt4",), length)
    stories = read("hanna_coherence")
    writers = stories.group_by("version").agg(pl.mean("human")).sort("human")["version"]
    yield resampled("Ratings: HANNA", stories, writers[-2:], (), 500, (1.0, 5.0))


def truths(random, cases, broken=0.035, fixed=0.065, wrong=0.115):
    cells = random.choice(4, cases, p=[1 - broken - fixed - wrong, broken, fixed, wrong])
    return np.array([cells < 2, cells % 2 == 0], dtype=float)


def grade(random, labels, false_fail, false_pass, shared=False):
    """`false_pass` may be a rate for each version. `shared` mistakes hit both answers of a case."""
    noise = random.random(labels.shape[1] if shared else labels.shape)
    return np.where(labels, noise >= false_fail, noise < np.reshape(false_pass, (-1, 1))) * 1.0


def graded(name, false_fail, false_pass, shared=False, cases=1000, broken=0.035, fixed=0.065):
    def sample(random):
        labels = truths(random, cases, broken, fixed)
        return Eval(grade(random, labels, false_fail, false_pass, shared), labels)

    return World(name, fixed - broken, sample)


def graders() -> Iterator[World]:
    yield graded("Perfect grader", 0, 0)
    yield graded("2% flips", 0.02, 0.02)
    yield graded("10% flips", 0.1, 0.1)
    yield graded("10% flips, shared", 0.1, 0.1, shared=True)
    yield graded("Lenient", 0.01, 0.4)
    yield graded("Harsh", 0.3, 0.01)
    yield graded("Passes 10% of old's wrong, 20% of new's", 0.1, (0.1, 0.2))
    yield graded("Perfect, but passes 30% of new's wrong", 0, (0, 0.3))
    yield graded("The same, on 20,000 cases", 0, (0, 0.3), cases=20_000)
    yield graded("5% flips, 3% of cases changed", 0.05, 0.05, broken=0.01, fixed=0.02)
    yield graded("5% flips, 250 cases", 0.05, 0.05, cases=250)


def designs() -> Iterator[World]:
    flips = graded("", 0.1, (0.1, 0.2))

    def varied(name, vary):
        return World(name, flips.truth, lambda random: vary(random, flips.sample(random)))

    def confidence(random, trial):
        sure = (trial.scores == trial.labels) * 1.5 + random.normal(size=trial.scores.shape)
        return replace(trial, signals=[ndtr(sure)])

    def noise(random, trial):
        return replace(trial, signals=list(random.lognormal(size=(4, *trial.scores.shape))))

    def topics(random, trial):
        return replace(trial, topics=random.integers(8, size=1000))

    def identical(random, trial):
        same = (trial.labels[0] == trial.labels[1]) & (random.random(1000) < 0.6)
        return replace(trial, scores=np.where(same, trial.scores[0], trial.scores), identical=same)

    yield varied("Judge's confidence as signal", confidence)
    yield varied("Four signals of pure noise", noise)
    yield varied("Eight task types", topics)
    yield varied("Half the answers identical", identical)
    yield World("Repeats: one of three labelled", 0.05, _repeats)
    yield World("Ratings: judge adds 1 to some of new's", 0.15, _ratings)
    yield World("Ratings: judge misses 2% collapses", -0.08, _collapses)
    for clusters in (10, 50):
        yield _clustered(f"{clusters} clusters", clusters, hidden=False)
        yield _clustered(f"{clusters} clusters, grader blind to them", clusters, hidden=True)


def _repeats(random):
    old = random.beta(1.5, 0.5, 500)
    chances = np.array([old, 0.8 * old + 0.2])
    answers = [(random.random(chances.shape) < chances) * 1.0 for _ in range(3)]
    scores = [grade(random, labels, 0.1, (0.1, 0.3)) for labels in answers]
    return Eval(np.mean(scores, axis=0), answers[0])


def _ratings(random):
    old = random.integers(2, 5, 1000)
    labels = np.array([old, old + random.choice([-1, 0, 1], 1000, p=[0.1, 0.65, 0.25])], float)
    errors = np.rint(random.normal(0, 0.4, labels.shape)) + (random.random(1000) < [[0], [0.3]])
    return Eval(np.clip(labels + errors, 1, 5), labels, bounds=(1.0, 5.0))


def _collapses(random):
    scores = np.where(random.random((2, 1000)) < 0.1, 4.0, 5.0)
    labels = scores.copy()
    # These fall from 5 to 1, and make up 2% of the cases.
    labels[1, (scores[1] == 5) & (random.random(1000) < 0.02 / 0.9)] = 1
    return Eval(scores, labels, bounds=(1.0, 5.0))


def _clustered(name, count, hidden):
    """Each version does better on some clusters than on others (a latent correlation of 0.3)."""

    def sample(random):
        clusters = np.r_[:count, random.integers(count, size=1000 - count)]
        per_answer = random.normal(size=(2, 1000))
        latent = 0.3**0.5 * random.normal(size=(2, count))[:, clusters] + 0.7**0.5 * per_answer
        cuts = ndtri([[0.8], [0.85]])
        labels = (latent < cuts) * 1.0
        scores = grade(random, per_answer < cuts if hidden else labels, 0.05, 0.1)
        return Eval(scores, labels, clusters=clusters)

    return World(name, 0.05, sample)
