"""Folders and patterns: which files are one version, and in which order versions come."""

import gzip
import json

import pytest
from logs_made_up import inspect_log, junit
from scores_support import read

import truegap
from truegap import InputError

WRONG, RIGHT = dict.fromkeys("abcdefgh", "I"), dict.fromkeys("abcdefgh", "C")


def on(day):
    return f"2026-03-{day:02}T09:00:00+00:00"


def sizes(*sources, **options):
    return {
        version.version: version.cases for version in truegap.score(*sources, **options).versions
    }


def test_two_logs_of_one_model_are_old_then_new_as_given(write):
    later = write(inspect_log(WRONG, created=on(2)), "z.json")
    earlier = write(inspect_log(RIGHT, created=on(1)), "a.json")
    result = truegap.compare(later, earlier)
    assert (result.old.version, result.new.version, result.verdict) == ("m (z)", "m (a)", "better")


def test_a_file_given_twice_is_two_versions(write):
    path = write(inspect_log(RIGHT, run_id="r"))
    assert truegap.compare(path, path).gap.estimate == 0


def test_a_folder_gives_a_dated_version_for_each_run_oldest_first(write, tmp_path):
    for name, day in zip("abc", (3, 1, 2), strict=True):
        write(inspect_log(RIGHT, created=on(day)), f"{name}.json")
    scores = read([tmp_path], {})
    assert scores.versions == ("m (b)", "m (c)", "m (a)")
    assert scores.frame["date"].unique(maintain_order=True).to_list() == [on(1), on(2), on(3)]


def test_in_a_folder_the_later_run_of_one_model_is_the_new_one(write, tmp_path):
    write(inspect_log(WRONG, created=on(2)), "2026-03-02T09_a.json")
    write(inspect_log(RIGHT, created=on(1)), "2026-03-01T09_b.json")
    result = truegap.compare(tmp_path)
    assert (result.new.version, result.verdict) == ("m (2026-03-02)", "worse")


def test_in_a_folder_neither_dates_nor_the_alphabet_say_which_model_is_old(write, tmp_path):
    write(inspect_log(WRONG, "gpt", created=on(2)), "logs/a.json")
    write(inspect_log(RIGHT, "claude", created=on(1)), "logs/b.json")
    write("id,score\n1,1", "tables/a.csv")
    write("id,score\n1,0", "tables/b.csv")
    for folder in ("logs", "tables"):
        with pytest.raises(InputError, match="which version is old"):
            truegap.compare(tmp_path / folder)


def test_a_pattern_does_not_put_new_before_old(write, tmp_path):
    write("id,score\n1,1", "new.csv")
    write("id,score\n1,0", "old.csv")
    assert truegap.compare(tmp_path / "*.csv").fixed == 1


def test_the_tasks_of_a_run_are_one_version_and_their_ids_stay_apart(write, tmp_path):
    for side, sums in (("old", WRONG), ("new", RIGHT)):
        write(inspect_log(sums, task="sums"), f"{side}/sums.json")
        write(inspect_log(RIGHT, task="words"), f"{side}/words.json")
    folders = tmp_path / "old", tmp_path / "new"
    result = truegap.compare(*folders, by="task")
    assert (result.old.version, result.cases, result.fixed) == ("m (old)", 16, 8)
    assert truegap.compare(*folders, task="wor*").fixed == 0


def test_tasks_named_one_by_one_are_joined_by_the_id_of_their_run(write):
    files = [
        write(inspect_log(RIGHT, model, task, run_id="r"), f"{model}{task}.json")
        for task in ("sums", "words")
        for model in "xy"
    ]
    assert sizes(*files) == {"x": 16, "y": 16}


def test_two_tasks_that_ask_the_same_questions_are_two_versions(write, tmp_path):
    same = {n: {"input": f"Double {n}", "scores": {"match": {"value": "C"}}} for n in range(8)}
    for place, task in enumerate(("plain", "stepwise")):
        write(inspect_log(same, task=task, run_id="r"), f"2026-03-01T09_{place}.json")
    assert sizes(tmp_path) == {"m (plain)": 8, "m (stepwise)": 8}


def test_shards_are_one_version_but_fresh_cases_on_another_day_are_not(write, tmp_path):
    for case, day in (("a", 1), ("b", 1), ("c", 2)):
        write(inspect_log({case: "C"}, created=on(day)), f"{case}.json")
    assert list(sizes(tmp_path).values()) == [2, 1]


def test_junit_reports_of_different_tests_are_one_version(write, tmp_path):
    for name in ("unit", "integration"):
        write(junit(f"<testcase name='{name}'/>"), f"nightly/{name}.xml")
    assert sizes(tmp_path / "nightly") == {"nightly": 2}


@pytest.mark.parametrize("header", ["id,score", "note,score"])
def test_the_parts_of_a_table_are_one_version(write, tmp_path, header):
    for part in range(3):
        write(f"{header}\nq{part},1\nr{part},0", f"export/part-0000{part}.csv")
    write("", "export/_SUCCESS")
    assert sizes(tmp_path / "export") == {"export": 6}


def test_files_beside_the_logs_are_left_out_and_named(write, tmp_path):
    write(inspect_log(RIGHT), "run.json")
    write('{"question": "2 + 2?"}', "dataset.jsonl")
    [note] = truegap.score(tmp_path).notes
    assert "dataset.jsonl" in note.message


def test_a_damaged_log_in_a_folder_is_never_skipped(write, tmp_path):
    write(inspect_log(RIGHT), "good.json")
    for length in (0, 20, 200):
        write(inspect_log(RIGHT)[:length], "cut.json")
        with pytest.raises(InputError, match=r"cut\.json"):
            truegap.score(tmp_path)


def test_logs_scored_by_different_scorers_are_not_compared(write):
    old = write(inspect_log({"a": "C"}), "old.json")
    new = write(inspect_log({"a": {"scores": {"judge": {"value": "C"}}}}), "new.json")
    with pytest.raises(InputError, match="different metrics"):
        truegap.compare(old, new)


def test_other_questions_under_the_same_ids_are_scored_but_never_paired(write):
    files = [write(inspect_log(RIGHT, task=task), f"{task}.json") for task in ("sums", "words")]
    assert list(sizes(*files).values()) == [8, 8]
    assert truegap.compare(*files, unpaired=True).cases == 16
    assert truegap.compare(*files, pair_by="id").cases == 8
    with pytest.raises(InputError, match="same ids for different questions"):
        truegap.compare(*files)


def test_an_inserted_question_shifts_no_pair(write):
    def log(questions, name):
        samples = {
            place: {"input": question, "scores": {"match": {"value": int(question.isupper())}}}
            for place, question in enumerate(questions)
        }
        return write(inspect_log(samples), name)

    result = truegap.compare(log("AbAdE", "old.json"), log("xAbAdE", "new.json"))
    assert (result.cases, result.fixed, result.broken) == (5, 0, 0)


def test_gzip_and_standard_input_give_the_plain_files_result(write, tmp_path, cli):
    text = "id,score\n1,1\n2,0\n3,1"
    (tmp_path / "results.csv.gz").write_bytes(gzip.compress(text.encode()))
    assert sizes(tmp_path / "results.csv.gz") == sizes(write(text)) == {"results": 3}
    assert json.loads(cli("score", "-", "--json", input=text).stdout)["versions"][0]["cases"] == 3


@pytest.mark.parametrize(
    ("name", "message"),
    [("", "holds no results"), ("*.csv", "No file matches"), ("gone.csv", "No such file")],
)
def test_a_path_that_leads_nowhere_is_refused(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        truegap.score(tmp_path / name)


@pytest.mark.parametrize("option", ["task", "filter", "split", "records", "sheet"])
def test_a_choice_that_the_file_does_not_offer_is_refused(write, option):
    with pytest.raises(InputError, match=f"{option}="):
        truegap.score(write("id,score\n1,1"), **{option: "x"})
