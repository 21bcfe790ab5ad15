import polars as pl
import pytest
from made_up import changed, codes, words

import truegap
from truegap import InputError

RESULTS = pl.DataFrame(
    {"score": [1] * 10 + [0] * 10 + [1] * 80, "topic": ["sql"] * 20 + ["chat"] * 80}
)


def weighted(weights):
    return truegap.score(RESULTS, by="topic", weights=weights)


def test_the_interval_uses_the_same_weights_as_the_mean():
    frame = pl.DataFrame({"score": [0, 1] * 505, "topic": ["a"] * 10 + ["b"] * 1000})
    score = truegap.score(frame, by="topic", weights="equal").versions[0].score
    assert score.estimate == pytest.approx(0.5)
    # A score interval is a little narrower than 1.96 standard errors of 0.084, at a rate of a half.
    assert 0.07 < score.margin / 1.96 < 0.09


@pytest.mark.parametrize(
    "weights",
    [
        "sql=70%,chat=30%",
        " SQL = 70 % ; Chat = 30 %",
        "sql:0.7, chat:0.3",
        "sql=0,7,chat=0,3",
        "sql=70,0%;chat=30,0%",
        {"sql": 7, "chat": 3},
        {"sql": "70%", "chat": "30%"},
        pl.DataFrame({"topic": ["sql", "chat"], "weight": [0.7, 0.3]}),
    ],
)
def test_a_mix_can_be_given_in_many_ways(weights):
    assert weighted(weights).versions[0].score.estimate == pytest.approx(0.65)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("mix.csv", "topic,share\nsql,70%\nchat,30%\n"),
        ("mix.csv", "Category;Per week\nSQL;700\nChat;300\nTotal;1000\n"),
        ("mix.csv", "topic,count,share\nsql,700,0.7\nchat,300,0.3\n"),
        ("mix.csv", ",topic,n\n0,sql,700\n1,chat,300\n"),
        ("mix.csv", "day,topic,requests\nmon,sql,300\ntue,sql,400\nmon,chat,300\n"),
        ("mix.csv", "id,topic\n" + "1,sql\n" * 7 + "2,chat\n" * 3),
        ("mix.csv", "topic\n" + "sql\n" * 7 + "chat\n" * 3),
        ("mix.json", '{"sql": 0.7, "chat": 0.3}'),
        ("mix.jsonl", '{"topic": "sql", "user": 1}\n' * 7 + '{"topic": "chat", "user": 2}\n' * 3),
    ],
)
def test_a_file_may_hold_shares_counts_or_raw_rows(write, name, text):
    assert weighted(write(text, name)).versions[0].score.estimate == pytest.approx(0.65)


def test_a_slice_that_the_eval_does_not_cover_is_named():
    result = weighted("sql=40%,chat=40%,voice=20%")
    assert result.versions[0].score.estimate == pytest.approx(0.75)
    assert 'does not cover "voice" (20%)' in words(result)


def test_a_slice_that_the_mix_leaves_out_is_named():
    result = weighted("sql=100%")
    assert result.versions[0].score.estimate == 0.5
    assert "unweighted_slices" in codes(result)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ("sql=70%", "add up to 70%"),
        ("sql=70%,chat=50%", "add up to 120%"),
        ("sql=70%,chat=30", "no % sign"),
        ("sqll=70%,chat=30%", 'leaves out "sql"'),
        ("sql=70%,sql=30%", "twice"),
        ("sql=-1,chat=3", "0 or more"),
        ("sql=0,chat=0", "above 0"),
        ("sql=lots", "as in sql=70%"),
        ("voice=100%", "no such slice"),
    ],
)
def test_a_mix_that_cannot_be_meant_is_refused(weights, message):
    with pytest.raises(InputError, match=message):
        weighted(weights)


def test_weights_need_slices():
    with pytest.raises(InputError, match="by="):
        truegap.score(RESULTS, weights="equal")


def test_productions_mix_can_turn_a_verdict_round():
    frame = changed(sql=(0, 20, 100), chat=(90, 0, 600))
    assert truegap.compare(frame).verdict == "better"
    result = truegap.compare(frame, by="topic", weights="sql=80%,chat=20%")
    assert (result.verdict, result.gap.estimate) == ("worse", pytest.approx(-0.13))


def test_separate_sets_are_weighted_alike_where_one_lacks_a_slice():
    frame = changed(sql=(50, 0, 50), chat=(0, 0, 100))
    frame = frame.filter((pl.col("topic") == "chat") | (pl.col("version") == "v1"))
    result = truegap.compare(frame, by="topic", weights="equal", unpaired=True)
    assert result.gap.estimate == 0
    assert "uncovered_slices" in codes(result)
