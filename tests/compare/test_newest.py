"""A harness adds dated logs to a model's folder on every run. The newest stand for the model."""

import polars as pl
import pytest

import truegap


@pytest.fixture
def run(tmp_path):
    def run(model, day, passes, task="sums", cases=range(20), root="out", micro=1):
        time = f"2026-03-0{day}T09-00-00.{micro:06}"
        folder = tmp_path / root / "details" / model
        (folder / time).mkdir(parents=True, exist_ok=True)
        rows = [
            {
                "doc": {"id": str(n), "query": f"{task} {n}", "task_name": f"{task}|0"},
                "metric": {"em": int(n < passes)},
                "model_response": {"text": [str(n < passes)]},
            }
            for n in cases
        ]
        pl.DataFrame(rows).write_parquet(folder / time / f"details_{task}_{time}.parquet")
        return folder

    return run


def means(result):
    return pytest.approx([result.old.score.estimate, result.new.score.estimate])


def notes(result):
    return [note.message for note in result.notes if note.code == "earlier_runs"]


def test_each_models_folder_gives_its_newest_run_and_says_so(run):
    run("a", 1, 2), run("b", 3, 20)
    old, new = run("a", 2, 16), run("b", 4, 4)
    for result in (truegap.compare(old, new), truegap.compare(old.parent, old="a", new="b")):
        assert (means(result), result.verdict, len(notes(result))) == ([0.8, 0.2], "worse", 2)


def test_runs_within_one_second_are_told_apart(run):
    run("a", 1, 2), run("b", 1, 20)
    assert means(truegap.compare(run("a", 1, 16, micro=2), run("b", 1, 4, micro=2))) == [0.8, 0.2]


def test_the_shards_of_a_run_are_all_kept(run):
    run("a", 1, 10, cases=range(10)), run("b", 2, 5, cases=range(10))
    old, new = run("a", 1, 10, cases=range(10, 20), micro=2), run("b", 2, 5, micro=2)
    result = truegap.compare(old, new)
    assert (result.cases, means(result), len(notes(result))) == (20, [0.5, 0.25], 1)


def test_a_models_folder_may_be_copied_elsewhere(run, tmp_path):
    for model, passes in (("a", 16), ("b", 4)):
        run(model, 1, 10), run(model, 1, 10, "words")
        run(model, 2, passes).rename(tmp_path / model)
    result = truegap.compare(tmp_path / "a", tmp_path / "b")
    assert (result.cases, means(result), len(notes(result))) == (40, [0.65, 0.35], 2)


def test_a_task_that_was_not_run_again_keeps_its_log(run):
    run("a", 1, 10), run("b", 1, 20), run("b", 1, 10, "words")
    result = truegap.compare(run("a", 1, 10, "words"), run("b", 2, 0))
    assert (result.cases, means(result)) == (40, [0.5, 0.25])


def test_one_model_in_two_folders_is_two_versions(run):
    run("a", 1, 2, root="before")
    result = truegap.compare(run("a", 2, 16, root="before"), run("a", 3, 4, root="after"))
    assert means(result) == [0.8, 0.2]


def test_the_runs_in_a_single_models_folder_are_compared_with_each_other(run):
    run("a", 1, 2)
    result = truegap.compare(run("a", 2, 16))
    assert (means(result), notes(result)) == ([0.1, 0.8], [])
