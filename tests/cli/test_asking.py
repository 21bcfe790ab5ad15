"""What must be chosen is asked once, and no advice weakens a gate."""

import json
import os
import pickle
import re
import shlex
import subprocess
import sys

import polars as pl
import pytest

import truegap
from truegap import InputError
from truegap.formats import registry

OLD, NEW = "blue one", "it's red"


def rows(metrics=("tone",), versions=(OLD, NEW), cases=40):
    """Every metric is 2 points lower on average after the first version."""
    return [
        {"id": n, "model": version}
        | {name: 1 + (n + k + place) % 3 + (0 if place else 2) for k, name in enumerate(metrics)}
        for place, version in enumerate(versions)
        for n in range(cases)
    ]


def unlike(table):
    """The rows under other names, so that they are not taken for more of the first list."""
    names = {"id": "case_id", "model": "system"}
    return [{names.get(name, name): cell for name, cell in row.items()} for row in table]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pl.DataFrame(rows()).write_csv("my runs.csv")
    pl.DataFrame(rows(("tone", "zing"), "wxyz")).write_csv("four.csv")
    lists = {"first try": rows(["tone"]), "second try": unlike(rows(["zing"]))}
    (tmp_path / "lists.json").write_text(json.dumps(lists))


def commands(text):
    return [shlex.split(line) for line in re.findall(r"^ +truegap (.*)", text, re.M)]


def error_of(done):
    assert done.exit_code == 2
    return json.loads(done.stdout)["error"]


def test_two_choices_give_four_commands_that_run_and_only_two_pass(cli):
    done = cli("compare", "my runs.csv", "--gate", "not-worse")
    assert done.exit_code == 2
    outcomes = {
        (words[words.index("--old") + 1], words[-1]): cli(*words).exit_code
        for words in commands(done.stderr)
    }
    assert outcomes == {
        (OLD, "tone:higher"): 1,
        (OLD, "tone:lower"): 0,
        (NEW, "tone:higher"): 0,
        (NEW, "tone:lower"): 1,
    }


def test_the_message_shows_what_was_understood(cli):
    text = " ".join(cli("compare", "my runs.csv").stderr.split())
    for fact in (
        "files my runs.csv",
        "format CSV",
        "cases 40",
        'case column "id"',
        'scores "tone"',
    ):
        assert fact in text


@pytest.mark.parametrize(
    "line",
    [
        "compare lists.json --gate not-worse",
        "--no-settings compare 'my runs.csv' --metric tone --where id=1 --where id=2 --no-text",
        "score lists.json",
        "rank lists.json",
        "plan --from 'my runs.csv' --gap 3%",
        "audit draw 'my runs.csv' --cases 20",
    ],
)
def test_every_command_that_is_offered_runs(cli, tmp_path, line):
    offered = commands(cli(*shlex.split(line)).stderr)
    assert len(offered) > 1
    for words in offered:
        assert not (tmp_path / "audit.db").exists()
        done = cli(*words)
        assert done.exit_code in (0, 1), done.stderr
        (tmp_path / "audit.db").unlink(missing_ok=True)


def test_many_combinations_give_the_command_once_and_it_settles_nothing(cli):
    line = ["compare", "four.csv", "--gate", "not-worse", "--json"]
    done = cli(*line)
    assert commands(done.stderr) == [line]
    error = error_of(done)
    assert (error["code"], error["suggested_args"]) == ("choice_needed", None)
    assert [choice["code"] for choice in error["choices"]] == ["old", "new", *["direction"] * 2]
    places = zip(error["choices"], (0, 1, 0, 0), strict=True)
    args = [word for choice, place in places for word in choice["alternatives"][place]["args"]]
    assert json.loads(cli(*line, *args).stdout)["gate"]["passed"] is False


def test_a_choice_that_follows_only_one_alternative_says_so(cli):
    choices = error_of(cli("compare", "lists.json", "--gate", "not-worse", "--json"))["choices"]
    assert [choice["when"] for choice in choices] == [
        None,
        None,
        [["--records", "first try"]],
        [["--records", "second try"]],
    ]


def test_an_alternative_that_cannot_work_is_shown_with_its_reason(cli, write):
    lists = {"one": rows(versions=["v1"], cases=80), "two": unlike(rows(["zing"], ["v1", "v2"]))}
    path = write(json.dumps(lists), "a.json")
    done = cli("compare", path, "--json")
    one, two = error_of(done)["choices"][0]["alternatives"]
    assert (bool(one["problem"]), two["problem"]) == (True, None)
    assert error_of(done)["suggested_args"] is None
    assert [words[-1] for words in commands(done.stderr)] == ["two"]


def test_words_that_are_too_many_to_list_do_not_hide_a_later_choice(cli):
    words = pl.col("tone").replace_strict(dict(enumerate(["za", "zo", "zu", "zi", "ze"], 1)))
    pl.DataFrame(rows()).select("id", "model", score=words).write_csv("words.csv")
    done = cli("compare", "words.csv", "--json")
    assert [choice["code"] for choice in error_of(done)["choices"]] == ["map", "old"]
    assert not re.search(r"z\w=\d", done.stdout)


def test_a_file_is_read_again_only_for_a_choice_about_reading_it(monkeypatch):
    reads, read_file = [], registry._read_file
    monkeypatch.setattr(registry, "_read_file", lambda *a: reads.append(a) or read_file(*a))
    for name, expected in (("four.csv", 1), ("lists.json", 3)):
        reads.clear()
        with pytest.raises(InputError):
            truegap.compare(name, gate="not-worse")
        assert len(reads) == expected


def test_a_pipe_gets_all_the_choices_that_follow_reading(cli, tmp_path):
    text = (tmp_path / "my runs.csv").read_text()
    offered = commands(cli("compare", "-", "--gate", "not-worse", input=text).stderr)
    assert sorted(cli(*words, input=text).exit_code for words in offered) == [0, 0, 1, 1]
    done = cli("compare", "-", "--json", input=(tmp_path / "lists.json").read_text())
    assert [each["problem"] for each in error_of(done)["choices"][0]["alternatives"]] == [None] * 2


@pytest.mark.parametrize("command", ["compare", "history"])
def test_settling_one_direction_leaves_the_other_metrics_in_the_gate(cli, command):
    # Tone rises, and the accuracy of one case in four falls.
    for run, (tone, wrong) in enumerate([(1, 0), (1, 0), (3, 1)], 1):
        table = [
            {"id": n, "accuracy": int(not (wrong and n % 4 == 0)), "tone": tone + n % 3}
            for n in range(200)
        ]
        pl.DataFrame(table).write_csv(f"2026-03-0{run}.csv")
    line = [command, "2026-03-02.csv", "2026-03-03.csv", "--gate", "not-worse"]
    done = cli(*line)
    exit_codes = [cli(*words).exit_code for words in commands(done.stderr)] or [done.exit_code]
    assert set(exit_codes) == {1}


def test_settling_a_direction_leaves_a_margin_on_every_metric(cli):
    # Tone drops by 2.8% of its scale. With this noise that is no proven drop, but may exceed 3%.
    table = [
        {"id": n, "model": model, "coherence": 1 + n % 5}
        | {"tone": 1 + (n + shift) % 5 if n % 9 else 3 - shift}
        for shift, model in enumerate(["v1", "v2"])
        for n in range(900)
    ]
    pl.DataFrame(table).write_csv("noisy.csv")
    line = ["compare", "noisy.csv", "--gate", "within:3%"]
    assert cli(*line, "--metric", "coherence", "--metric", "tone:higher").exit_code == 0
    assert sorted(cli(*words).exit_code for words in commands(cli(*line).stderr)) == [0, 1]


def test_a_flag_that_is_added_keeps_the_settings_that_it_would_replace(cli, write):
    write('[tool.truegap.metrics.zing]\ndirection = "lower"\n', "pyproject.toml")
    flags = ["--old", "w", "--new", "x", "--metrics", "tone.direction=lower", "--json"]
    result = json.loads(cli("compare", "four.csv", *flags).stdout)
    assert [metric["verdict"] for metric in result["metrics"]] == ["better", "better"]


def test_a_column_that_pairs_the_cases_is_offered_and_unpaired_is_not(cli):
    for name in ("old", "new"):
        table = [
            {"id": f"{name}{n}", "story": f"s{n}", "score": int(name == "old" or n > 7)}
            for n in range(200)
        ]
        pl.DataFrame(table).write_csv(f"{name}.csv")
    line = ["compare", "old.csv", "new.csv", "--gate", "not-worse", "--case-column", "id"]
    done = cli(*line, "--json")
    assert "unpaired" not in done.output
    assert [cli(*words).exit_code for words in commands(done.stderr)] == [1]


def test_separate_cases_are_never_compared_unpaired_without_the_user(cli):
    for name in ("old", "new"):
        pl.DataFrame({"id": [f"{name}{n}" for n in range(9)], "score": 1}).write_csv(f"{name}.csv")
    error = error_of(cli("compare", "old.csv", "new.csv", "--json"))
    assert (error["code"], error["suggested_args"]) == ("no_shared_cases", None)
    assert "Only if the versions ran on separate cases" in error["message"]


def test_describe_does_not_guess_which_version_is_old():
    offered = [shlex.split(each.command) for each in truegap.describe("my runs.csv").commands]
    assert [words[words.index("--old") + 1] for words in offered if "--old" in words] == [OLD, NEW]


def test_python_gets_keywords_that_run_and_the_same_fields():
    with pytest.raises(InputError) as caught:
        truegap.compare("my runs.csv", gate="not-worse")
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.code, error.suggested_args) == ("choice_needed", None)
    assert error.choices[1].alternatives[0].args == ["--metric", "tone:higher"]
    assert "--" not in str(error)
    calls = re.findall(r"^ +(old=.*)", str(error), re.M)
    results = [eval(f"truegap.compare('my runs.csv', gate='not-worse', {call})") for call in calls]
    assert [result.passed for result in results] == [False, True, True, False]


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("compare --json", "usage"),
        ("compare four.csv --json --nonsense", "usage"),
        ("nonsense --json", "usage"),
        ("--json compare four.csv", "usage"),
        ("audit export --json", "usage"),
        ("compare four.csv --json --markdown", "usage"),
        ("score missing.csv --json", "bad_input"),
        ("plan --old 200% --gap 3% --json", "bad_input"),
    ],
)
def test_every_error_is_json_and_prose(cli, line, code):
    done = cli(*line.split())
    error = error_of(done)
    assert (error["code"], error["suggested_args"], error["choices"]) == (code, None, [])
    assert error["message"] in done.stderr


def test_a_fault_is_json_too_and_a_setting_can_ask_for_it(cli, write, monkeypatch):
    write("[tool.truegap]\njson = true\n", "pyproject.toml")
    monkeypatch.setattr(registry, "_read_file", lambda *_: 1 / 0)
    done = cli("score", "four.csv")
    assert (done.exit_code, json.loads(done.stdout)["error"]["code"]) == (3, "internal_error")


def test_no_text_reaches_the_choices_and_the_commands(cli, write):
    question = "What is the SECRET of case 1?"
    table = [row | {"question": question if row["id"] < 30 else "Why?"} for row in rows()]
    pl.DataFrame(table).write_csv("private.csv")
    keyed = write(
        json.dumps({question: rows(), question + "!": unlike(rows(["zing"]))}), "keyed.json"
    )
    for words in (["private.csv", "--where", f"question={question}"], [keyed]):
        assert "SECRET" in cli("compare", *words, "--json").stdout
        done = cli("compare", *words, "--json", "--no-text")
        assert error_of(done)["choices"]
        assert "SECRET" not in done.output


def in_terminal(typed, *words, **environment):
    """Run the command with a terminal as its standard input and error, and type into it."""
    pty = pytest.importorskip("pty")
    ours, theirs = pty.openpty()
    os.write(ours, typed.encode())
    with subprocess.Popen(
        [sys.executable, "-m", "truegap", "compare", "my runs.csv", "--gate", "not-worse", *words],
        stdin=theirs,
        stderr=theirs,
        stdout=subprocess.PIPE,
        env=os.environ | {"CI": ""} | environment,
        text=True,
    ) as process:
        os.close(theirs)
        shown = b""
        try:
            while chunk := os.read(ours, 4096):
                shown += chunk
        except OSError:
            pass
        os.close(ours)
        return process.stdout.read(), shown.decode().replace("\r", ""), process.wait()


def test_a_terminal_asks_with_no_default_then_runs_and_prints_the_command(cli):
    result, shown, exit_code = in_terminal("\n1\n\nhigher?\n1\n")
    assert (exit_code, result.split()[:2]) == (1, ["GATE", "FAILED"])
    assert shown.count("Type a number") == 4
    [words] = commands(shown.partition("Next time, run:")[2])
    assert words[-6:] == ["--old", OLD, "--new", NEW, "--metric", "tone:higher"]
    assert cli(*words).exit_code == 1


@pytest.mark.parametrize("typed", ["n\n", "y\n1\n\x04"])
def test_declining_or_stopping_gives_no_verdict(typed):
    assert in_terminal(typed)[::2] == ("", 2)


@pytest.mark.parametrize(("words", "environment"), [(["--json"], {}), ([], {"CI": "true"})])
def test_a_script_is_never_asked(words, environment):
    _, shown, exit_code = in_terminal("y\n1\n1\n", *words, **environment)
    assert (exit_code, "Choose here" in shown) == (2, False)
