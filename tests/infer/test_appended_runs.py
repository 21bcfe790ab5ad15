"""Runs that were added to one file are never averaged, and true repeats are."""

import pytest

from truegap import InputError, compare


@pytest.fixture
def log(table):
    """One round of v1, and a round of v2 for each share that passed, with `mark(round, case)`."""

    def log(column, mark, shares):
        def rows(turn):
            version, share = ("v2", shares[turn - 1]) if turn else ("v1", 80)
            return [
                (n, version, mark(turn, n), int((n + 7 * turn) % 100 < share)) for n in range(100)
            ]

        return table("log.csv", f"id,version,{column},score", rows, range(len(shares) + 1))

    return log


def test_of_hourly_runs_the_latest_is_used(log):
    path = log("timestamp", lambda turn, n: f"2026-03-02T0{turn}:{n // 20:02}", [95, 95, 40])
    assert compare(path).new.score.estimate == 0.4


def test_rounds_with_no_rest_between_them_are_repeats(log):
    path = log("timestamp", lambda turn, n: f"2026-03-02T0{turn}:{n // 2:02}", [80, 80, 80])
    assert compare(path).new.answers == 300


@pytest.mark.parametrize("column", ["build", "run_id"])
def test_an_undated_run_that_is_unlike_those_before_it_stops(log, column):
    with pytest.raises(InputError, match=f"0.4, against 0.95(?s:.*){column}"):
        compare(log(column, lambda turn, n: 100 + turn, [95, 95, 40]))


def test_undated_runs_that_are_alike_are_repeats(log):
    assert compare(log("build", lambda turn, n: turn, [82, 78, 80])).new.answers == 300


def test_two_judges_are_averaged_though_one_is_harsher(log):
    result = compare(log("judge", lambda turn, n: f"j{turn}", [90, 40]))
    assert result.new.score.estimate == pytest.approx(0.65)
