"""Made-up results with a known structure."""

import numpy as np
import polars as pl


def graded(seed, cases, repeats, runs, case=1.0, model=1.0, judge=1.0, version="v1"):
    """Scores with these variances between cases, between answers and between gradings."""
    rng = np.random.default_rng(seed)
    scores = (
        50
        + rng.normal(0, case**0.5, (cases, 1, 1))
        + rng.normal(0, model**0.5, (cases, repeats, 1))
        + rng.normal(0, judge**0.5, (cases, repeats, runs))
    )
    places = np.indices(scores.shape).reshape(3, -1)
    columns = dict(zip(("case", "repeat", "judge_run"), places, strict=True))
    return pl.DataFrame({**columns, "version": version, "score": scores.ravel()})


def repeated(patterns, version="v1"):
    """A case for each pattern such as "101", with an answer for each digit; "?" is unscored."""
    rows = [
        (f"c{case}", version, repeat, None if mark == "?" else int(mark))
        for case, pattern in enumerate(patterns)
        for repeat, mark in enumerate(pattern)
    ]
    return pl.DataFrame(rows, schema=["case", "version", "repeat", "score"], orient="row")


def versions(old, new, **columns):
    """v1 and v2 on the same cases. A tuple gives a column's values for each, a list for both."""
    columns = {"score": (old, new), **columns}
    sides = [
        pl.DataFrame(
            {
                "case": np.arange(len(old)),
                "version": name,
                **{
                    column: pl.Series(cells[place] if isinstance(cells, tuple) else cells)
                    for column, cells in columns.items()
                },
            }
        )
        for place, name in enumerate(("v1", "v2"))
    ]
    return pl.concat(sides, how="vertical_relaxed")


def changed(**slices):
    """Pass/fail pairs in a column `topic`; each slice is (fixed, broken, cases)."""
    old, new, topics = [], [], []
    for name, (fixed, broken, cases) in slices.items():
        same = [1] * (cases - fixed - broken)
        old += [0] * fixed + [1] * broken + same
        new += [1] * fixed + [0] * broken + same
        topics += [name] * cases
    return versions(old, new, topic=topics)


def codes(result):
    return {note.code for note in result.notes}


def words(result):
    """What a result prints, on one line."""
    return " ".join(repr(result).split())
