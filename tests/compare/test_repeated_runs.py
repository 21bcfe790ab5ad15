"""Files of the same cases in a version's folder are repeats, and files of others are suites."""

import pytest

from truegap import compare


@pytest.fixture
def folders(table, tmp_path):
    """Two folders of three files, in which the new version breaks 10 of 40 cases."""

    def folders(stem, question):
        for side, name in enumerate(("main", "branch")):
            for file in range(3):
                table(
                    f"{name}/{stem}{file}.csv",
                    "id,text,score",
                    lambda n, side=side, file=file: (n, question(n, file), int(n >= 10 * side)),
                    range(40),
                )
        return tmp_path / "main", tmp_path / "branch"

    return folders


@pytest.mark.parametrize(
    ("stem", "question"),
    [("seed", lambda n, file: "x"), ("lauf", lambda n, file: f"Wie geht Regel {n}?")],
)
def test_each_case_of_repeated_runs_counts_once(folders, stem, question):
    result = compare(*folders(stem, question))
    assert (result.cases, result.broken, result.new.answers) == (40, 10, 120)
    assert result.new.version == "branch"


def test_suites_that_number_their_cases_alike_stay_apart(folders):
    result = compare(*folders("level", lambda n, file: f"What is rule {n} of {file}?"))
    assert (result.cases, result.broken) == (120, 30)


@pytest.mark.parametrize("stem", ["shard", "run_part", "batch"])
def test_parts_that_restart_their_ids_are_not_repeats(folders, stem):
    result = compare(*folders(stem, lambda n, file: "x"))
    assert (result.cases, result.broken) == (120, 30)


def test_a_stock_reply_does_not_make_suites_repeats(folders):
    result = compare(*folders("level", lambda n, file: f"It is number {n % 25}."))
    assert result.cases == 120
