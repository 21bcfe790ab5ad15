import csv
import io
import json
import shlex
from statistics import mean

import pytest

from truegap.cli.demo import equal_versions, padded_answers


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")


def test_each_story_fits_a_screen_and_ends_not_proven(cli):
    done = cli("demo")
    first, second = done.stdout.split("\n\n2. ")
    second = second.split("\n\nNext\n")[0]
    assert done.exit_code == 0
    assert all(len(story.splitlines()) < 24 and "made-up" in story for story in (first, second))
    assert "NOT PROVEN" in first
    assert second.index("BETTER") < second.index("NOT PROVEN")


def test_the_printed_commands_work_and_the_report_is_written(cli, tmp_path):
    commands = [line for line in cli("demo").stdout.splitlines() if "compare truegap-demo" in line]
    noisy, padded = (
        json.loads(cli(*shlex.split(command)[1:], "--json").stdout) for command in commands
    )
    assert noisy["gap"]["low"] < 0 < noisy["gap"]["estimate"]
    assert padded["gap"]["low"] < 0 < padded["gap"]["high"] < padded["grader_gap"]["low"]
    assert "grader alone" in (tmp_path / "truegap-demo/report.html").read_text("utf-8")


def test_it_overwrites_nothing(cli, write, tmp_path):
    mine = write("mine", "truegap-demo/report.html")
    write("mine", "truegap-demo-2")
    assert "truegap-demo-3/report.html" in cli("demo").stdout
    assert mine.read_text() == (tmp_path / "truegap-demo-2").read_text() == "mine"


def test_a_folder_that_cannot_be_made_is_bad_input(cli, write):
    write("", "file")
    done = cli("demo", "--out", "file/demo")
    assert (done.exit_code, "--out" in done.stderr) == (2, True)


@pytest.mark.parametrize(("make", "truth"), [(equal_versions, "score"), (padded_answers, "label")])
def test_the_versions_really_are_equally_good(make, truth):
    rows = [row for seed in range(50) for row in csv.DictReader(io.StringIO(make(seed)))]
    for side in (rows[::2], rows[1::2]):
        assert mean(int(row[truth]) for row in side if row[truth]) == pytest.approx(0.75, abs=0.015)
