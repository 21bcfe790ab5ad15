import numpy as np
import polars as pl
import pytest

import truegap
from truegap.core.matching import word_overlap

HINT = pl.when(pl.col("n") % 25 == 3).then(1 - pl.col("truth")).otherwise("truth")


@pytest.fixture
def frame(world, label):
    return label(world(3000, false_fail=0.25, false_pass=(0.25, 0.25)), 200)


def test_a_second_grader_narrows_the_interval(frame, compare):
    result = compare(frame.with_columns(llm_judge=HINT))
    assert result.gap.margin < 0.7 * compare(frame).gap.margin
    assert result.correction.labels.signals == ("llm_judge",)
    assert result.new.score.estimate - result.old.score.estimate == pytest.approx(
        result.gap.estimate
    )


@pytest.mark.parametrize("name", ["human_judge", "gold_label", "rater2", "other"])
def test_a_column_that_may_hold_peoples_labels_is_used_only_if_named(frame, compare, name):
    plain, frame = compare(frame).gap, frame.with_columns(HINT.alias(name))
    assert compare(frame).gap == plain
    assert compare(frame, signal=name).gap.margin < 0.7 * plain.margin


def test_a_judges_prose_and_a_mostly_empty_column_are_passed_over(frame, compare):
    more = frame.with_columns(judge_reason=pl.lit("Looks right."), second_judge="human")
    assert compare(more).gap == compare(frame).gap
    with pytest.raises(truegap.InputError, match="empty for too many"):
        compare(more, signal="second_judge")


def test_a_large_table_is_sampled_for_its_signals(world, label, compare):
    frame = label(world(30_000, false_fail=0.25, false_pass=(0.25, 0.25)), 200)
    result = compare(frame.with_columns(llm_judge=HINT)).gap
    assert result.margin < 0.7 * compare(frame).gap.margin
    assert result.low < 0 < result.high


def test_overlap_is_that_of_the_best_alternative():
    answers = pl.Series(["It was Wilhelm RÖNTGEN.", "the lubrication of it", "no", "x"])
    references = pl.Series(["Wilhelm Conrad Röntgen", "a pump/Lubricates", "the", None])
    assert word_overlap(answers, references).to_list() == pytest.approx([2 / 3, 1, 0, 0])


def test_word_overlap_narrows_an_audit_of_real_answers(shared, label):
    frame = pl.read_csv(shared / "data/evouna_nq_text.csv").rename({"human": "truth"})
    frame = frame.with_columns(n=pl.col("case").rank("dense") - 1)

    def margin(frame):
        audits = (label(frame, 120, seed) for seed in range(8))
        results = (
            truegap.compare(audit, old="fid", new="chatgpt", labels="human") for audit in audits
        )
        return np.mean([result.gap.margin for result in results])

    assert margin(frame) < 0.96 * margin(frame.drop("reference"))
