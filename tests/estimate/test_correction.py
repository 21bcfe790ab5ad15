"""Scores and gaps corrected with labels, or with a grader's known error rates."""

import json

import numpy as np
import polars as pl
import pytest

import truegap

NEW = pl.col("version") == "new"
VERDICTS = [(1, 1), (1, 0), (0, 1), (0, 0)]


def figures(result):
    return [result.estimate, result.low, result.high]


def holds(result, truth):
    return result.low <= truth <= result.high


def audit(sizes, counts):
    """The strata in blocks, with each block's labelled cases first."""
    rows = []
    for scores, size, seen in zip(VERDICTS, sizes, counts, strict=True):
        labels = [(1, 0)] * seen[0] + [(scores[0],) * 2] * seen[1] + [(0, 1)] * seen[2]
        for pair in labels + [(None, None)] * (size - len(labels)):
            case = f"q{len(rows)}"
            rows += zip((case, case), ("old", "new"), scores, pair, strict=True)
    return pl.DataFrame(rows, ["case", "version", "score", "human"], orient="row")


@pytest.mark.parametrize(
    ("sizes", "counts", "expected"),
    [
        ((700, 80, 120, 100), [(1, 58, 1), (6, 6, 0), (0, 7, 9), (1, 10, 1)], [275, -369, 917]),
        ((800, 40, 60, 100), [(0, 30, 0), (5, 0, 0), (0, 0, 5), (0, 10, 0)], [200, -747, 1143]),
        ((800, 40, 60, 100), [(0, 30, 0), (5, 0, 0), (0, 0, 5), (0, 0, 0)], [200, -1772, 2166]),
    ],
)
def test_the_default_gives_the_reference_values(compare, sizes, counts, expected):
    gap = compare(audit(sizes, counts)).gap
    assert [round(value * 1e4) for value in figures(gap)] == expected


def test_people_reverse_exact_matchs_verdict(shared, cli):
    words = ["--old", "fid", "--new", "davinci003-fewshot", "--labels", "human"]
    words = ["compare", shared / "data/nq301_exact_match.csv", *words]
    result = json.loads(cli(*words, "--json").stdout)
    assert result["verdict"] == "better"
    assert result["gap"]["estimate"] == pytest.approx((64 - 31) / 297)
    assert result["grader_gap"]["estimate"] == pytest.approx((33 - 75) / 297)
    text = cli(*words).stdout
    assert text.startswith("BETTER")
    assert "+11.1" in text
    assert "-14.1" in text


def test_a_grader_that_favours_the_new_version_is_corrected(world, label, compare):
    frame = label(world(20_000, (0.82, 0.82), false_pass=(0.1, 0.2)), 1500)
    result = compare(frame)
    assert result.grader_gap.low > 0
    assert holds(result.grader_gap, 0.774 - 0.756)
    assert result.verdict == "not_proven"
    assert holds(result.old.score, 0.82)
    assert holds(result.new.score, 0.82)


def test_with_everything_labelled_the_grader_plays_no_part(world, compare):
    frame = world(200)
    people = compare(frame.with_columns(score="truth"), labels=None)
    result = compare(frame, labels="truth")
    assert (result.gap, result.new.score) == (people.gap, people.new.score)


def test_a_case_labelled_on_one_version_only_is_unlabelled(world, label, compare, codes):
    frame = label(world(), 100)
    extra = pl.when(NEW & (pl.col("n") < 300)).then("truth")
    result = compare(frame.with_columns(human=pl.coalesce("human", extra)))
    assert (result.gap, result.new.score) == (compare(frame).gap, compare(frame).new.score)
    assert "half_labelled" in codes(result)


def test_the_order_of_rows_and_of_versions_changes_nothing(world, label, compare):
    frame = label(world(), 150).with_columns(length=pl.col("truth") * 50 + pl.col("n") % 70)
    gap = compare(frame).gap
    assert figures(compare(frame.sample(fraction=1, shuffle=True, seed=1)).gap) == pytest.approx(
        figures(gap)
    )
    back = truegap.compare(frame, old="new", new="old", labels="human").gap
    assert figures(back) == pytest.approx([-gap.estimate, -gap.high, -gap.low], abs=1e-6)


def test_a_verdict_must_survive_both_scenarios_for_ambiguous_labels(world, label, compare, codes):
    frame = label(world(rates=(0.6, 0.72)), 400)
    fixed = pl.col("human").diff().over("case") == 1
    unsure = pl.when(fixed & (pl.col("n") % 4 > 0))
    as_fail = compare(frame.with_columns(human=unsure.then(0).otherwise("human")))
    result = compare(frame.with_columns(human=unsure.then(pl.lit("?")).otherwise("human")))
    assert (compare(frame).verdict, result.verdict) == ("better", "not_proven")
    assert (result.gap.low, result.gap.high) == (as_fail.gap.low, compare(frame).gap.high)
    assert result.p_value > 0.05
    assert "ambiguous_labels" in codes(result)


def test_identical_answers_need_no_label(world, label, compare, codes):
    same = pl.col("n") % 5 < 3
    frame = world().with_columns(
        *(pl.when(same).then(pl.first(c).over("n")).otherwise(c) for c in ("score", "truth")),
        answer=pl.when(same).then(pl.lit("abc")).otherwise("version"),
    )
    frame = label(frame, ~same & (pl.col("n") % 4 == 0))
    result, changed = compare(frame), compare(frame.filter(~same))
    assert result.gap.estimate == pytest.approx(0.4 * changed.gap.estimate)
    assert result.gap.margin < 0.5 * changed.gap.margin
    # The grader may be wrong about all of them, which only the scores feel.
    assert result.new.score.margin > 0.3
    assert "identical_unlabelled" in codes(result)


def test_weights_apply_to_the_corrected_slices(world, label, compare):
    small = world(200, (0.2, 0.9), seed=1).with_columns(pl.col("n") + 1800, topic=pl.lit("b"))
    frame = pl.concat([world(1800).with_columns(topic=pl.lit("a")), small])
    frame = label(frame.with_columns(case=pl.col("n")), 800)
    result = compare(frame, by="topic", weights={"a": 0.5, "b": 0.5})
    parts = [compare(frame.filter(topic=name)).gap.estimate for name in "ab"]
    assert result.gap.estimate == pytest.approx(np.mean(parts))
    assert holds(result.gap, 0.35)


def test_a_slice_with_no_label_is_not_judged_by_the_grader(world, label, compare):
    frame = world(rates=(0.9, 0.5)).with_columns(topic=pl.col("n") % 2)
    frame = label(frame, pl.col("n") % 6 == 0)
    slices = compare(frame, by="topic").to_dict()["slices"]["slices"]
    assert sorted(row["verdict"] for row in slices) == ["not_proven", "worse"]


def test_separate_sets_are_corrected_one_by_one(world, label, compare):
    frame = label(world(rates=(0.7, 0.7), false_pass=(0, 0.8)), 300)
    frame = frame.with_columns(case=pl.col("case") + pl.col("version"))
    result = compare(frame, unpaired=True)
    assert result.gap.estimate == pytest.approx(
        result.new.score.estimate - result.old.score.estimate
    )
    assert result.grader_gap.low > 0.15
    assert holds(result.gap, 0)


def test_clusters_widen_a_corrected_gap(world, label, compare):
    frame = world().with_columns(doc=pl.col("n") % 20)
    broken = pl.when(NEW & (pl.col("doc") < 3)).then(0).otherwise("truth")
    frame = label(frame.with_columns(truth=broken), 400)
    assert compare(frame, cluster="doc").gap.margin > 2 * compare(frame).gap.margin


def test_repeats_may_be_labelled_once_for_each_case(world, label, compare):
    runs = [world(400, (0.5, 0.7), false_pass=(0.6, 0), seed=seed) for seed in range(3)]
    frame = pl.concat(run.with_columns(repeat=k) for k, run in enumerate(runs))
    result = compare(label(frame, (pl.col("n") % 2 == 0) & (pl.col("repeat") == 1)))
    assert (result.cases, result.correction.labels.cases, result.verdict) == (400, 200, "better")
    assert holds(result.gap, 0.2)


def test_ratings_are_corrected_on_their_own_scale(shared, label):
    frame = pl.read_csv(shared / "data/hanna_coherence.csv").rename({"human": "truth"})
    frame = frame.with_columns(n=pl.col("case").rank("dense") - 1)
    [result] = truegap.score(
        label(frame, 40).filter(version="human-written"), labels="human"
    ).versions
    assert holds(result.score, frame.filter(version="human-written")["truth"].mean())
    assert result.score.margin < 0.3


def test_a_gate_and_a_sequential_look_use_the_corrected_gap(world, label, compare):
    frame = label(world(rates=(0.8, 0.65), false_pass=(0, 0.9)), 300)
    assert compare(frame, labels=None, gate="better").passed
    assert not any(compare(frame, gate=gate).passed for gate in ("not-worse", "within:5%"))
    early = compare(frame, sequential=True, budget=600)
    assert early.sequential.cases == 300
    assert early.gap.margin == pytest.approx(compare(frame).gap.margin * 3.17 / 1.96, rel=0.05)


def test_unscored_answers_count_as_failures_for_people_too(world, label, compare):
    frame = world(rates=(0.7, 0.8))
    lost = pl.when(~(NEW & (pl.col("n") % 4 == 0)))
    frame = label(frame.with_columns(score=lost.then("score"), truth=lost.then("truth")), 400)
    result = compare(frame)
    assert holds(result.gap_unscored_as_failures, 0.8 * 0.75 - 0.7)
    assert (compare(frame, missing="drop").verdict, result.verdict) == ("better", "not_proven")


@pytest.mark.parametrize("method", ["ppi++", "ppi"])
def test_ppi_on_a_gap_agrees_with_ppi_python(world, label, compare, method, ppi_mean_ci):
    frame = label(world(), 200)
    changes = frame.select(pl.col("score", "human").diff().over("case")).drop_nulls("score")
    seen, rest = changes.drop_nulls(), changes.filter(pl.col("human").is_null())
    arrays = (column.to_numpy() for column in (seen["human"], seen["score"], rest["score"]))
    theirs = ppi_mean_ci(*arrays, alpha=0.05, lam=None if method == "ppi++" else 1)
    assert figures(compare(frame, method=method).gap)[1:] == pytest.approx(np.ravel(theirs))


@pytest.mark.parametrize("method", ["default", "ppi++", "ppi", "rogan-gladen"])
def test_every_method_weights_back_a_draw_that_favours_changes(world, label, compare, method):
    frame = world(4000, (0.6, 0.7), false_fail=0.2, false_pass=(0.6, 0))
    frame = label(frame, (pl.col("score").n_unique().over("case") > 1) | (pl.col("n") % 8 == 0))
    result = compare(frame, method=method)
    assert holds(result.gap, 0.1)
    assert holds(result.old.score, 0.6)
    assert method.replace("default", "two-phase") in result.gap.method
    assert not holds(result.gap, result.grader_gap.estimate)


RATES = {"labels": None, "false_fail": "10%", "false_pass": 0.1}


def test_rogan_gladen_from_typed_rates_gives_82(codes):
    scores = [1] * 756 + [0] * 244
    plain = truegap.score(scores).versions[0].score
    result = truegap.score(scores, method="rogan-gladen", **RATES)
    assert result.versions[0].score.estimate == pytest.approx(0.82)
    assert result.versions[0].score.margin == pytest.approx(plain.margin / 0.8)
    assert result.correction.versions[0].grader_score == plain
    assert "exact_error_rates" in codes(result)


def test_typed_counts_bring_their_uncertainty():
    scores = [1] * 756 + [0] * 244
    exact = truegap.score(scores, false_fail=16 / 164, false_pass=4 / 36).versions[0].score
    counted = truegap.score(scores, false_fail="16/164", false_pass="4 of 36").versions[0].score
    assert counted.estimate == pytest.approx(exact.estimate)
    assert counted.margin > 1.5 * exact.margin


def test_typed_rates_scale_the_gap_and_say_what_they_assume(world, compare, codes):
    result = compare(world(rates=(0.6, 0.7)), **RATES)
    assert result.gap.low == pytest.approx(result.grader_gap.low / 0.8)
    assert "same_error_rates" in codes(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "bootstrap"}, 'method="bootstrap"'),
        ({"method": "ppi", "cluster": "doc"}, "cannot allow for clusters"),
        ({"method": "ppi++", "signal": "doc"}, "cannot allow for signal="),
        ({"signal": "human"}, "the labels themselves"),
        ({"signal": "nothing"}, "not a column"),
        ({"false_fail": "5%"}, "one or the other"),
        ({"labels": None, "method": "ppi"}, "add labels="),
        ({"labels": None, "random_labels": True}, "add labels="),
        ({"labels": None, "false_fail": "5%"}, "Give both"),
        (RATES | {"false_fail": "90%"}, "no better than a coin"),
        (RATES | {"false_fail": "164/16"}, "more mistakes than answers"),
        (RATES | {"scale": "0-5"}, "need pass/fail"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(world, label, compare, options, message):
    frame = label(world(100), 30).with_columns(doc=pl.col("n") % 10)
    with pytest.raises(truegap.InputError, match=message):
        compare(frame, **options)


def test_a_gap_is_not_corrected_on_one_version_only(world, label, compare):
    with pytest.raises(truegap.InputError, match='no answer of "old" has a label'):
        compare(label(world(100), pl.col("version") == "new"))
