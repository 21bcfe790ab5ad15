import numpy as np
import polars as pl
import pytest
from made_up import graded, repeated, words

import truegap

WIDE = {"scale": "30-70"}


def shares(components):
    return [
        part and part.estimate for part in (components.cases, components.model, components.judge)
    ]


def test_the_split_recovers_what_was_planted():
    [components] = truegap.score(graded(1, 3000, 3, 2, 5, 3, 2), **WIDE).noise.versions
    assert shares(components) == pytest.approx([0.5, 0.3, 0.2], abs=0.025)


def test_the_split_recovers_what_was_planted_with_unequal_repeats():
    frame = graded(2, 4000, 4, 3, 2, 3, 5).sample(fraction=0.45, seed=0)
    [components] = truegap.score(frame, **WIDE).noise.versions
    assert shares(components) == pytest.approx([0.2, 0.3, 0.5], abs=0.03)


def test_with_equal_repeats_it_is_the_nested_analysis_of_variance():
    frame = graded(3, 20, 3, 2)
    scores = frame["score"].to_numpy().reshape(20, 3, 2)
    within = scores.var(axis=2, ddof=1).mean()
    answers = 2 * scores.mean(axis=2).var(axis=1, ddof=1).mean()
    cases = 6 * scores.mean(axis=(1, 2)).var(ddof=1)
    parts = np.array([(cases - answers) / 6, (answers - within) / 2, within])
    [components] = truegap.score(frame, **WIDE).noise.versions
    assert shares(components) == pytest.approx(parts / parts.sum())


def test_the_same_answers_judged_twice_are_one_version_with_a_noisy_judge():
    first, second = [1] * 157 + [0] * 43, [0] * 16 + [1] * 146 + [0] * 38
    frame = pl.DataFrame(
        {"case": [*range(200)] * 2, "judge_run": [1] * 200 + [2] * 200, "score": first + second}
    )
    result = truegap.score(frame)
    [version], [components] = result.versions, result.noise.versions
    assert (version.cases, version.score.estimate) == (200, pytest.approx(0.7575))
    assert components.judge_changes.estimate == pytest.approx(21 / 200)
    assert components.model is None
    assert result.stability is None
    assert "changes the judge's verdict 10" in words(result)


def test_a_judge_that_never_wavers_is_not_called_perfect():
    frame = pl.DataFrame({"case": [*range(20)] * 2, "judge_run": [1] * 20 + [2] * 20, "score": 1})
    changes = truegap.score(frame).noise.versions[0].judge_changes
    assert changes.estimate == 0
    assert changes.high > 0.1


@pytest.mark.parametrize(
    ("variances", "best"),
    [((9, 1, 1), "cases"), ((1, 9, 1), "answers"), ((0.2, 0.2, 9), "judge_runs")],
)
def test_the_advice_follows_the_largest_source(variances, best):
    assert truegap.score(graded(4, 4000, 2, 2, *variances), **WIDE).noise.best == best


def test_the_promised_narrowing_is_what_twice_as_many_give():
    whole = graded(5, 3000, 4, 4, 1, 2, 6)
    repeat, run = pl.col("repeat") < 2, pl.col("judge_run") < 2
    half = truegap.score(whole.filter(repeat, run), **WIDE)
    promised = {row.more: row.doubled for row in half.noise.narrowing}
    for lever, kept in (("answers", run), ("judge_runs", repeat)):
        more = truegap.score(whole.filter(kept), **WIDE)
        gained = 1 - more.versions[0].score.margin / half.versions[0].score.margin
        assert promised[lever] == pytest.approx(gained, abs=0.025)


def test_pairing_cancels_case_difficulty_so_more_answers_help_a_gap():
    difficulty = pl.col("case") % 10
    frame = pl.concat(graded(seed, 5000, 2, 1, 0, 1, 0, f"v{seed}") for seed in (1, 2))
    frame = frame.with_columns(pl.col("score") + difficulty).drop("judge_run")
    assert truegap.compare(frame, **WIDE).noise.best == "answers"
    assert truegap.compare(frame, unpaired=True, **WIDE).noise.best == "cases"


def test_repeats_do_not_help_where_clusters_differ():
    frame = graded(6, 4000, 2, 1, 0, 4, 0).with_columns(group=pl.col("case") // 100)
    frame = frame.with_columns(pl.col("score") + (pl.col("group") % 2) * 0.8)
    assert truegap.score(frame, cluster="none", **WIDE).noise.best == "answers"
    assert truegap.score(frame, cluster="group", **WIDE).noise.best == "cases"


def test_the_split_follows_the_weights():
    steady = graded(7, 500, 2, 1, 9, 1, 0).with_columns(topic=pl.lit("a"))
    noisy = graded(8, 500, 2, 1, 1, 9, 0).with_columns(pl.col("case") + 500, topic=pl.lit("b"))
    result = truegap.score(pl.concat([steady, noisy]), by="topic", weights="a=0%,b=100%", **WIDE)
    assert result.noise.versions[0].model.estimate == pytest.approx(0.9, abs=0.06)


def test_where_the_same_text_gets_another_score_the_noise_is_the_judges():
    frame = repeated(["11", "10", "00", "11"] * 10).with_columns(answer="case")
    [components] = truegap.score(frame).noise.versions
    assert (components.model, components.judge_changes.estimate) == (None, 0.25)


def test_copies_say_nothing_about_the_models_randomness():
    assert truegap.score(repeated(["111", "111", "000", "000"])).noise is None


def test_endless_repeats_never_gain_less_than_twice_as_many():
    rng = np.random.default_rng(0)
    rows = [
        {"case": case, "version": version, "repeat": repeat, "score": int(rng.random() < 0.7)}
        for case in range(30)
        for version in ("v1", "v2")
        for repeat in range(4)
    ]
    [_, answers] = truegap.compare(rows).noise.narrowing
    assert answers.at_most >= answers.doubled > 0
