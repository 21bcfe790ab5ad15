import polars as pl
import pytest

import truegap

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
