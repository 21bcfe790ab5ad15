"""Made-up results in which every answer's true label is known."""

import numpy as np
import polars as pl
import pytest


@pytest.fixture
def world():
    """Two versions' answers. `truth` is what people would say, and `n` numbers the cases."""

    def world(cases=1000, rates=(0.7, 0.7), false_fail=0.1, false_pass=(0.1, 0.1), seed=0):
        random = np.random.default_rng(seed)
        difficulty = random.random(cases)
        frames = []
        for version, rate, lenience in zip(("old", "new"), rates, false_pass, strict=True):
            demand = np.where(random.random(cases) < 0.2, random.random(cases), difficulty)
            truth, noise = demand < rate, random.random(cases)
            score = np.where(truth, noise >= false_fail, noise < lenience)
            columns = {"n": np.arange(cases), "score": score * 1, "truth": truth * 1}
            frames.append(pl.DataFrame(columns).with_columns(version=pl.lit(version)))
        return pl.concat(frames).with_columns(case=pl.format("q{}", "n"))

    return world


@pytest.fixture
def label():
    """Copy `truth` into `human`: for so many random cases, or where a condition holds."""

    def label(frame, which, seed=0):
        if isinstance(which, int):
            drawn = np.random.default_rng(seed).choice(frame["n"].max() + 1, which, replace=False)
            which = pl.col("n").is_in(drawn.tolist())
        return frame.with_columns(human=pl.when(which).then("truth"))

    return label


@pytest.fixture
def compare():
    import truegap

    return lambda frame, **options: truegap.compare(
        frame, old="old", new="new", **{"labels": "human"} | options
    )


@pytest.fixture
def codes():
    return lambda result: {note.code for note in result.notes}
