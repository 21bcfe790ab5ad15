import pytest

from truegap import InputError
from truegap.infer.dates import dates_in, parse_dates


def read(*spellings, order=None):
    return [str(moment) for moment in parse_dates(spellings, lambda _: "here", order)]


@pytest.mark.parametrize(
    "spelling",
    [
        *("2026-03-14", "2026/3/14", "2026.03.14", "20260314", "2026-03-14 00:00:00", "46095"),
        *("14/03/2026", "3/14/2026", "14.3.2026", "14-03-2026", "3/14/26", "14/03/26"),
        *("14 March 2026", "March 14, 2026", "14-Mar-26", "Sat, 14th of MAR 2026", "2026-Mar-14"),
    ],
)
def test_a_day_in_any_ordinary_spelling(spelling):
    assert read(spelling) == ["2026-03-14"]


@pytest.mark.parametrize(
    "spelling",
    [
        *("2026-03-14T15:30:00Z", "2026-03-14 15:30:00.000000+00:00", "2026-03-14 15:30 UTC"),
        *("3/14/2026 3:30 PM", "14.03.2026, 15:30", "Sat, 14 Mar 2026 15:30:00 GMT"),
        *("1773502200", "1773502200000", "20260314153000", "Sat Mar 14 15:30:00 UTC 2026"),
    ],
)
def test_a_time_in_any_ordinary_spelling(spelling):
    assert read(spelling) == ["2026-03-14T15:30:00"]


def test_time_zones_decide_the_order_but_not_the_day_shown():
    late, early = parse_dates(["2026-03-14T23:00-08:00", "2026-03-15T01:00Z"], str)
    assert early < late
    assert str(late.day) == "2026-03-14"


def test_one_date_settles_the_order_of_the_rest():
    assert read("03/04/2026", "03/24/2026") == ["2026-03-04", "2026-03-24"]
    assert read("03/04/2026", order="dmy") == ["2026-04-03"]
    assert read("03/03/2026") == ["2026-03-03"]


@pytest.mark.parametrize(
    ("spellings", "message"),
    [
        (["03/04/2026", "05/04/2026"], "could be 3 April 2026 or 4 March 2026"),
        (["26-03-14"], "could be"),
        (["13/04/2026", "04/13/2026"], "different orders"),
        *(([text], "is not a date") for text in ("2026-02-30", "March 14", "today", "7", "2026")),
    ],
)
def test_a_date_that_is_not_certain_is_refused(spellings, message):
    with pytest.raises(InputError, match=message):
        read(*spellings)


@pytest.mark.parametrize(
    ("name", "dates"),
    [
        ("eval_2026_03_14.csv", ["2026-03-14"]),
        ("runs/2026/03/14/results.csv", ["2026-03-14"]),
        ("2026-03-14T15-30-05.123_quiz.json", ["2026-03-14T15:30:05"]),
        ("run 14 March 2026.csv", ["2026-03-14"]),
        ("14Mar2026.csv", ["2026-03-14"]),
        ("build-20261399-v1.2.3.csv", []),
    ],
)
def test_dates_in_names(name, dates):
    assert read(*dates_in(name)) == dates


@pytest.mark.parametrize(
    "spelling",
    ["March 2026", "Saturday", "Sat 14 2026", "14", "15:30", "32 March 26", "14 March 2026 EST"],
)
def test_no_part_of_a_date_is_filled_in_or_ignored(spelling):
    with pytest.raises(InputError, match="is not a date"):
        read(spelling)


def test_a_stated_order_is_never_swapped_to_make_a_date_fit():
    with pytest.raises(InputError, match="not a date in the order mdy"):
        read("14/03/2026", order="mdy")


def test_an_offset_after_gmt_is_east_of_greenwich():
    javascript, iso = parse_dates(["Thurs Sept 3 2026 15:30 GMT+0200", "2026-09-03T13:30Z"], str)
    assert javascript.seconds == iso.seconds


def test_the_advice_on_order_names_the_option_in_each_spelling():
    with pytest.raises(InputError, match='date_order="dmy"') as caught:
        read("03/04/2026")
    assert "--date-order mdy" in caught.value.message
