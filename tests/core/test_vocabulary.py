"""Words and marks mean what a speaker takes them to, or else nothing. All data are made up."""

from itertools import combinations

import polars as pl
import pytest

import truegap
from truegap.core.cells import NotANumber, to_numbers
from truegap.core.names import is_expense, is_time, lower_by_name
from truegap.core.vocabulary import words_for
from truegap.infer.versions import older


def split(text):
    return text.split("|")


@pytest.mark.parametrize(
    "pair",
    split(
        "TAK,NIE|Ano,Ne|Evet,Hayır|Başarılı,Başarısız|goed,fout|Benar,Salah|Đạt,Không đạt|Đúng,Sai|"
        "ผ่าน,ไม่ผ่าน|सही,गलत|صحيح,خطأ|Rätt,Fel|Da,Nu|так,ні|O,X|○,×|+,-|OK,NG|OK,KO|S,N|V,F|✓,x"
    ),
)
def test_a_pair_of_verdicts_is_read_in_one_file_and_in_two(table, pair):
    good, bad = pair.split(",")

    def rows(version, passes):
        return lambda n: (f"q{n}", version, good if n < passes else bad)

    old, new = rows("v1", 100), rows("v2", 40)
    both = [table("both.csv", "id,version,zq", lambda n: [old(n), new(n)])]
    apart = [table(f"{n}.csv", "id,version,score", row) for n, row in (("a", old), ("b", new))]
    for result in (truegap.compare(*both), truegap.compare(*apart)):
        assert (result.cases, result.old.score.estimate, result.new.score.estimate) == (100, 1, 0.4)


@pytest.mark.parametrize(
    ("cells", "scores"),
    [
        ("○|△|×", [1, 0.5, 0]),
        ("◎|○|△|×", [1, 2 / 3, 1 / 3, 0]),
        ("+|±|-|n/a", [1, 0.5, 0, None]),
        ("pass|-|fail", [1, None, 0]),
        ("完全正确|部分正确|不正确", [1, 0.5, 0]),
        ("tak|częściowo|nie", [1, 0.5, 0]),
    ],
)
def test_a_scale_of_marks_is_spaced_evenly(cells, scores):
    assert to_numbers(pl.Series(split(cells)), str).to_list() == pytest.approx(scores)


@pytest.mark.parametrize(
    "cells", ["x", "tak", "ko|en", "yes|no|NEI", "S|N|E|W", "O|X|A", "○|●", "○|✓", "+|++|-"]
)
def test_a_doubtful_word_that_its_column_does_not_settle_is_asked_about(cells):
    with pytest.raises(NotANumber):
        to_numbers(pl.Series(split(cells)), str)


def test_no_word_has_opposite_meanings_in_two_languages():
    good = words_for("yes", "success", "correct", "pass", "excellent", "good", "score", "quality")
    bad = words_for("no", "incorrect", "fail", "bad", "error", "time", "cost")
    for one, other in combinations((good, bad, words_for("old"), words_for("new")), 2):
        assert not one & other


def test_a_name_gives_a_direction_only_if_all_its_words_are_known():
    higher = (
        "Overall|Note /10|Note sur 20|准确性得分|是否正确|総合評価|Acertou?|Sonuç|सटीकता|Voto medio"
    )
    lower = "错误率|오류율|Liczba błędów|tokeny|Kosten (EUR)|Hata sayısı"
    unknown = (
        "Severity (1-5)|Severity /10|Note|Note (1-6)|毒性得分|得分差|不准确|无错误|a tiempo|Tempo"
    )
    unknown += "|success_ms|Точность, мс|min_score|score_mu"
    for names, expected in ((higher, False), (lower, True), (unknown, None)):
        assert [name for name in split(names) if lower_by_name(name) is not expected] == []


def test_a_unit_of_time_makes_a_name_that_of_a_time():
    times = "Result (s)|Attente (s)|Warten(ms)|wall_s|Ожидание, с|等待(秒)|Bekleme (sn)"
    times += "|Responstijd|응답시간"
    others = (
        "mask_seg|Point(s)|Comment(s)|rouge_s|score_s|tok_s|model_s|tokeny/s|токены/с|Вариант С"
    )
    assert [name for name in split(times) if not is_time(name)] == []
    assert [name for name in split(others) if is_expense(name)] == []


@pytest.mark.parametrize(
    "pair", split("Eski Model,Yeni Model|przed,po|lama,baru|पुराना,नया|改修前,改修後|قبل,بعد|cũ,mới")
)
def test_words_say_which_version_is_old(pair):
    old, new = pair.split(",")
    assert older(old, new) == older(new, old) == old


@pytest.mark.parametrize("pair", ["lama,mistral", "NY,LA", "nova,titan"])
def test_a_doubtful_word_for_an_age_needs_its_opposite(pair):
    assert older(*pair.split(",")) is None


def test_errors_under_names_with_no_spaces_are_better_when_fewer(table):
    path = table(
        "a.csv", "id,旧版错误率,新版错误率", lambda n: (n, 0.1 + n % 3 / 50, 0.4 + n % 5 / 50)
    )
    assert truegap.compare(path).verdict == "worse"


def test_the_current_version_lies_between_the_old_and_the_new():
    for old, new in (("atual", "proposta"), ("anterior", "atual"), ("actual", "propuesta")):
        assert older(old, new) == older(new, old) == old
    assert (older("baseline", "next"), older("latest", "next")) == ("baseline", None)


def test_more_is_better_for_a_judge_s_overall_score_and_for_agreement():
    names = ["judge.overall", "conforme", "agree", "coverage", "disagree"]
    assert list(map(lower_by_name, names)) == [False, False, False, False, True]


def test_a_review_s_words_are_grades_only_as_a_whole_scale():
    for cells, scores in (
        ("accept|needs_edit|reject", [1, 0.5, 0]),
        ("compliant|non_compliant", [1, 0]),
    ):
        assert to_numbers(pl.Series(split(cells)), str).to_list() == scores
    for cells in ("accept|reject", "Pass|Fail|Blocked"):
        with pytest.raises(NotANumber):
            to_numbers(pl.Series(split(cells)), str)


def test_a_review_s_verdict_is_found_by_its_cells(table):
    def rows(n):
        return [(f"q{n}", "v1", "accept"), (f"q{n}", "v2", ("needs_edit", "reject")[n % 2])]

    result = truegap.compare(table("both.csv", "id,version,zq", rows))
    assert (result.verdict, result.new.score.estimate) == ("worse", 0.25)
