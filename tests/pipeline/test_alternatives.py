"""A verdict never hangs on a guess at a file's meaning: each alternative agrees, or there is none.

So a change to a file that leaves its meaning alone either keeps the verdict or stops the command.
"""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from results_made_up import codes

from truegap import InputError, compare, score

CASES = 120
names = str.split
GOOD = names("score passed accuracy f1 faithfulness rating value reward scores.f1 non_toxic")
BAD = names("wer loss toxicity error_rate attack_success hallucination repetition")
UNKNOWN = names("tone style_x q7 refusal error_recovery accuracy_drop")
EXTRA = names("""
success status confidence attempt_count seed document_id topic notes name value rank
words label prediction difficulty date step human is_cached run_id turn_count weight
""")

seeds = st.integers(0, 10_000)


def runs(seed, name="score", factor=1, shift=0):
    """Two runs, of which the new one is plainly worse by `name`."""
    rng = np.random.default_rng(seed)
    old = rng.uniform(0.4, 1, CASES)
    new = old - rng.uniform(0, 0.4, CASES)
    sides = (1 - old, 1 - new) if name in BAD else (old, new)
    return [pl.DataFrame({"id": range(CASES), name: side * factor + shift}) for side in sides]


def outcome(*sources, gate="not-worse"):
    try:
        result = compare(*sources, gate=gate)
    except InputError:
        return "stops"
    return result.verdict, result.passed


@given(seeds, st.sampled_from(GOOD + BAD + UNKNOWN))
def test_renaming_the_score_keeps_the_verdict_or_stops(seed, name):
    assert outcome(*runs(seed, name)) == ("stops" if name in UNKNOWN else ("worse", False))


@settings(max_examples=120)
@given(seeds, st.sampled_from(GOOD + BAD), st.sampled_from(EXTRA), st.integers(0, 5))
def test_adding_an_unrelated_column_keeps_the_verdict_or_stops(seed, name, extra, kind):
    rng = np.random.default_rng(seed)

    def cells():
        kinds = (
            [True] * CASES,
            ["ok"] * CASES,
            rng.integers(0, 2, CASES),
            rng.uniform(0, 1, CASES),
            np.arange(CASES) // 4,
            [f"text {n % 7}" for n in range(CASES)],
        )
        return pl.Series(extra if extra != name else "other", kinds[kind])

    sources = [run.with_columns(cells()) for run in runs(seed, name)]
    actual = outcome(*sources)
    # Beside a second score, the first may decide while the second fails the gate.
    assert actual == "stops" or actual[1] is False
    assert actual in ("stops", ("worse", False)) or extra in ("value", "success", "status")


@given(seeds, st.permutations([0, 1]), st.sampled_from(["old new", "before after", "v1 v2"]))
def test_reordering_the_files_keeps_the_verdict_or_stops(seed, order, names):
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{name}.csv") for name in names.split()]
        for run, path in zip(runs(seed), paths, strict=True):
            run.sample(fraction=1, shuffle=True, seed=seed).write_csv(path)
        assert outcome(*(paths[place] for place in order)) in ("stops", ("worse", False))


@given(seeds, st.sampled_from([1 + 1e-15, 1.5, 3, 4, 7, 10, 20, 60, 100, 1000]), st.integers(0, 1))
def test_rescaling_the_scores_never_lets_a_drop_pass_a_limit(seed, factor, shift):
    sources = runs(seed, factor=factor, shift=shift)
    assert outcome(*sources, gate="within:10%") in ("stops", ("worse", False))


def test_a_guessed_scale_never_loosens_a_limit(pair):
    path = pair("score", lambda n: 2 + n % 19, lambda n: n % 19, range(2000))
    with pytest.raises(InputError, match=r"(?s)gate passes.*gate fails.*scale=\"0-20\""):
        compare(path, gate="within:5%")
    assert not compare(path, gate="within:5%", scale="0-20").passed
    assert compare(path).verdict == "worse"


def test_a_code_among_passes_and_fails_stops_where_it_decides(pair):
    path = pair("score", lambda n: n % 2 if n % 5 else -1, lambda n: n % 2 if n % 7 else 0)
    with pytest.raises(InputError, match='unscored="-1"'):
        compare(path)
    with pytest.raises(InputError, match='unscored="-1"'):
        score(path)


def test_a_zero_among_ratings_stops_only_where_the_verdict_depends_on_it(pair):
    def old(n):
        return 3 + n % 3

    with pytest.raises(InputError, match="unscored=0"):
        compare(pair("score", lambda n: old(n) if n % 8 else 0, old))
    result = compare(pair("score", lambda n: old(n) if n else 0, lambda n: old(n) - 2))
    assert (result.verdict, "readings_agree" in codes(result)) == ("worse", True)


def test_a_pipe_is_read_once_for_all_alternatives(cli, pair):
    text = pair("score", lambda n: 3 + n % 3 if n else 0, lambda n: 1 + n % 3).read_text()
    assert "the outcome is the same" in " ".join(cli("compare", "-", input=text).stdout.split())


def test_a_scorecard_of_one_version_is_checked_under_each_alternative(table):
    def row(n):
        return n, n // 10, (n // 10 + n % 2) / 20, n % 7 / 10

    path = table("one.csv", "id,grp,accuracy,toxicity", row)
    assert not score(path, metric=["accuracy", "toxicity"], gate="at-least:80%").passed
