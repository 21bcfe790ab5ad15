"""Verdicts on pairs of answers: strengths in an arena, and a win rate corrected by a few labels."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import polars as pl
from scipy.special import expit

import truegap
from benchmarks.coverage.measure import DEFAULT, Answer, Setting, Study, simulated
from truegap.stats.bradley_terry import Games, fit_bradley_terry

WORDS = np.array(["model_b", "tie", "model_a"])


@dataclass(frozen=True)
class World:
    """An arena in which the model holds over questions, though not within one.

    On a share `shared` of the questions, each answer has a quality that decides all its games.
    The difference of two Gumbel draws is logistic, so the chances stay those of Bradley and Terry.
    """

    strengths: tuple[float, ...]
    questions: int
    # The games on each question: that many random pairs, or with None every pair.
    games: int | None = None
    shared: float = 0.0
    ties: float = 0.0
    position: float = 0.0
    # How often the version listed earlier is shown first.
    earlier_first: float = 0.5
    # Whether versions meet only their neighbours in the list.
    chain: bool = False

    def draw(self, rng: np.random.Generator) -> pl.DataFrame:
        size = len(self.strengths)
        pairs = np.array(
            [p for p in combinations(range(size), 2) if not self.chain or p[1] - p[0] == 1]
        )
        each = self.games or len(pairs)
        question = np.repeat(np.arange(self.questions), each)
        # Every pair in turn, so that all versions meet.
        met = pairs[np.resize(rng.permutation(len(pairs)), len(question))]
        a, b = np.where(rng.random(len(met)) < self.earlier_first, met.T, met.T[::-1])
        quality = rng.gumbel(size=(self.questions, size))
        noise = np.where(
            (rng.random(self.questions) < self.shared)[question],
            quality[question, a] - quality[question, b],
            rng.logistic(size=len(met)),
        )
        strengths = np.array(self.strengths)
        chance = expit(strengths[a] - strengths[b] + self.position)
        # A tie takes as much from each side, which keeps the mean share of a win.
        tie = self.ties * 4 * chance * (1 - chance) / 2
        uniform = expit(noise)
        share = (uniform > 1 - chance - tie).astype(int) + (uniform > 1 - chance + tie)
        names = np.array([f"v{place}" for place in range(size)])
        columns = {"case": question, "model_a": names[a], "model_b": names[b]}
        return pl.DataFrame({**columns, "winner": WORDS[share]})


def spread(size: int, top: float) -> tuple[float, ...]:
    return tuple(np.linspace(top, -top, size))


WORLDS = {
    "5 versions, 20 questions": World(spread(5, 0.6), 20),
    "5 versions, 100 questions that decide their games": World(spread(5, 0.6), 100, shared=1),
    "10 versions, 8 questions that decide their games": World(spread(10, 0.6), 8, shared=1),
    "5 versions, 40% ties": World(spread(5, 0.6), 40, shared=0.5, ties=0.4),
    "a biased judge, and the best mostly shown first": World(
        spread(5, 0.6), 60, shared=0.5, position=0.8, earlier_first=0.85
    ),
    "20 versions, 400 verdicts on their own questions": World(spread(20, 1), 400, games=1),
    "one version far ahead, and often unbeaten": World((3.2, -0.8, -0.8, -0.8, -0.8), 10),
    "a chain of 6, 30 verdicts a link": World(spread(6, 1), 150, games=1, chain=True),
    "2 versions, 15 verdicts": World(spread(2, 0.5), 15),
}


def arenas(runs: int) -> Iterator[Setting]:
    for name, world in WORLDS.items():
        yield simulated(name, world.strengths[0], world.draw, runs)


def level_arenas(runs: int) -> Iterator[Setting]:
    for name, world in list(WORLDS.items())[1:6]:
        level = replace(world, strengths=(0.0,) * len(world.strengths))
        yield simulated(f"{name}, all equal", 0, level.draw, runs)


def first_version(table: pl.DataFrame):
    return next(row for row in truegap.rank(table).versions if row.version == "v0")


def strength(table: pl.DataFrame) -> Answer:
    strength = first_version(table).strength
    return Answer(strength.low, strength.high, strength.low > 0)


def textbook(table: pl.DataFrame) -> Answer:
    """Wald's interval, with no term for position, and each verdict taken as independent."""
    a, b = (table[side].str.slice(1).cast(int).to_numpy() for side in ("model_a", "model_b"))
    share = table["winner"].replace_strict(list(WORDS), [0.0, 0.5, 1.0], return_dtype=pl.Float64)
    size = max(a.max(), b.max()) + 1
    model = fit_bradley_terry(Games(size, a, b, share.to_numpy(), a < 0, np.arange(len(a))))
    strength, margin = model.strengths[0], 1.96 * model.inverse_information[0, 0] ** 0.5
    return Answer(strength - margin, strength + margin, strength > margin)


# The chances of a loss, a tie and a win by people; how often the judge gives their verdict, and
# its chances otherwise; the pairs, and how many have labels.
JUDGES = {
    "a judge that flatters the new version, 20 labels": (
        (0.45, 0.1, 0.45),
        0.6,
        (0.1, 0.1, 0.8),
        300,
        20,
    ),
    "a judge that flatters the new version, 50 labels": (
        (0.45, 0.1, 0.45),
        0.6,
        (0.1, 0.1, 0.8),
        300,
        50,
    ),
    "a good judge, 20 labels": ((0.25, 0.1, 0.65), 0.9, (0.4, 0.2, 0.4), 500, 20),
    "a good judge, 100 labels": ((0.35, 0.1, 0.55), 0.9, (0.4, 0.2, 0.4), 500, 100),
    "a judge that guesses, 40 labels": ((0.6, 0.1, 0.3), 0.0, (0.5, 0.0, 0.5), 200, 40),
    "mostly ties, 40 labels": ((0.05, 0.8, 0.15), 0.7, (0.45, 0.1, 0.45), 400, 40),
    "a lopsided win, 30 labels": ((0.05, 0.0, 0.95), 0.8, (0.5, 0.0, 0.5), 400, 30),
}


def labelled_pairs(runs: int) -> Iterator[Setting]:
    for name, (people, right, otherwise, pairs, labels) in JUDGES.items():

        def draw(rng, people=people, right=right, otherwise=otherwise, pairs=pairs, labels=labels):
            words = np.array(["A", "tie", "B"])
            truth, guess = (rng.choice(words, pairs, p=chances) for chances in (people, otherwise))
            human = np.where(rng.permutation(pairs) < labels, truth, "")
            judged = np.where(rng.random(pairs) < right, truth, guess)
            return pl.DataFrame({"winner": judged, "human": human})

        truth = people[2] + people[1] / 2
        yield simulated(name, truth, draw, runs, warranted=truth > 0.5 + 1e-9)


def win_rate(table: pl.DataFrame, **options) -> Answer:
    result = truegap.side_by_side(table, **options)
    return Answer(result.win_rate.low, result.win_rate.high, result.verdict == "better")


STUDIES = [
    Study("Strength in an arena", {DEFAULT: strength, "Wald": textbook}, arenas, slow=True),
    Study(
        "A best version ruled out of an arena",
        {DEFAULT: lambda table: Answer(claim=not first_version(table).could_be_best)},
        level_arenas,
        slow=True,
    ),
    Study(
        "Win rate corrected by labels",
        {
            DEFAULT: lambda table: win_rate(table, labels="human"),
            "labels alone": lambda table: win_rate(table, verdict_column="human", missing="drop"),
            "judge alone": win_rate,
        },
        labelled_pairs,
        slow=True,
    ),
]
