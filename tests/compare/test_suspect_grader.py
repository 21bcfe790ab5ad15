"""All the tables here are made up, but for those that the `shared` fixture gives."""

import json
import shlex
import subprocess
import sys
from itertools import combinations

import numpy as np
import polars as pl
import pytest

import truegap
from truegap.audit_file.store import open_audit

TEXTS = ["question", "reference", "answer"]


def table(cases=200, wordy=0.5, seed=0, accuracy=(0.6, 0.6)):
    """Exact match as the score, with the `truth`. The new version gives some whole sentences."""
    rng, rows = np.random.default_rng(seed), []
    for case in range(cases):
        for version, chance in zip(("v1", "v2"), accuracy, strict=True):
            right = bool(rng.random() < chance)
            said = f"Town{case}" if right else f"Village{case}"
            answer = f"Surely it is {said}." if version == "v2" and rng.random() < wordy else said
            question, reference = f"Where is place {case}?", f"Town{case}"
            score = int(answer == reference)
            rows.append((f"q{case}", version, score, int(right), question, reference, answer))
    return pl.DataFrame(rows, ["case", "version", "score", "truth", *TEXTS], orient="row")


def with_texts(**shape):
    return table(**shape).drop("truth")


def with_column(name, **shape):
    return table(**shape).drop(TEXTS).rename({"truth": name})


def suspect(rows, **options):
    return truegap.compare(rows, old="v1", new="v2", **options).grader_suspect


def run(command, folder):
    program, *words = shlex.split(command)
    assert program == "truegap"
    done = subprocess.run(
        [sys.executable, "-m", "truegap", *words], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def gap_in(rows, column):
    old, new = (rows.filter(version=name)[column].mean() for name in ("v1", "v2"))
    return new - old


def test_a_lenient_match_finds_the_true_gap_behind_exact_match():
    found = suspect(with_texts())
    assert (found.favours, found.column) == ("v1", None)
    assert found.grader_gap.estimate == pytest.approx(gap_in(table(), "score"))
    assert found.second_gap.estimate == pytest.approx(gap_in(table(), "truth"))
    assert len(found.examples) == 3
    for example in found.examples:
        assert (example.version, example.score, example.second_score) == ("v2", 0, 1)
        assert example.answer == f"Surely it is {example.reference}."


def test_the_favoured_version_does_not_depend_on_which_is_new():
    assert truegap.compare(with_texts(), old="v2", new="v1").grader_suspect.favours == "v1"


@pytest.mark.parametrize("name", ["zeta", "llm_judge", "gpt4_correct", "bem_prob"])
def test_a_second_grader_is_found_under_any_name(name):
    found = suspect(with_column(name), metric="score")
    assert (found.favours, found.column) == ("v1", name)
    assert found.second_gap.estimate == pytest.approx(gap_in(table(), "truth"))


@pytest.mark.parametrize(
    "cells",
    [
        pl.col("zeta").replace_strict({0: "FAIL", 1: "PASS"}),
        pl.col("zeta") == 1,
        0.05 + 0.9 * pl.col("zeta"),
        1 + 4 * pl.col("zeta"),
        pl.when(pl.col("case").str.contains("[0-5]$")).then("zeta"),
    ],
)
def test_a_second_grader_may_give_words_probabilities_ratings_or_only_some_marks(cells):
    assert suspect(with_column("zeta", cases=400).with_columns(zeta=cells), metric="score")


@pytest.mark.parametrize(
    "name", ["faithfulness", "latency", "n_words", "confidence", "valid_json", "retrieval_hit"]
)
def test_a_column_named_for_another_quality_is_no_grader(name):
    assert suspect(with_column(name), metric="score") is None


def test_a_column_that_only_correlates_with_the_score_is_no_grader():
    rows, rng = with_column("zeta", cases=1000, wordy=0), np.random.default_rng(1)
    chance = 0.2 + 0.3 * rows["score"] + 0.3 * (rows["version"] == "v2").cast(int)
    other = (rng.random(rows.height) < chance.to_numpy()).astype(int)
    assert suspect(rows.with_columns(zeta=other), metric="score") is None


def test_a_copy_of_the_old_score_in_both_versions_is_no_grader():
    rows = with_column("zeta", wordy=0, accuracy=(0.4, 0.7))
    assert suspect(rows.with_columns(zeta=pl.col("score").first().over("case"))) is None


def test_a_noisier_grader_that_only_shrinks_a_large_gap_raises_no_alarm():
    rows = with_column("zeta", cases=1900, wordy=0, accuracy=(0.3, 0.8))
    noisy = rows["zeta"].to_numpy() ^ (np.random.default_rng(2).random(rows.height) < 0.15)
    rows = rows.with_columns(zeta=noisy)
    assert gap_in(rows, "score") - gap_in(rows, "zeta") > 0.12
    assert suspect(rows, metric="score") is None
    assert suspect(rows, metric="zeta") is None


def test_twenty_fair_graders_do_not_multiply_false_alarms():
    alarms = 0
    for seed in range(15):
        rng, rows = np.random.default_rng(seed), with_column("zeta", wordy=0, seed=seed, cases=100)
        truth = rows["zeta"].to_numpy()
        panel = {f"zeta{n}": truth ^ (rng.random(len(truth)) < 0.12) for n in range(20)}
        alarms += suspect(rows.with_columns(**panel), metric="score") is not None
    assert alarms == 0


def test_a_sure_but_trivial_bias_in_a_large_table_raises_no_alarm():
    assert suspect(with_texts(cases=10_000, wordy=0.04)) is None


def test_a_large_table_is_sampled_whatever_the_order_of_its_rows():
    rows = with_texts(cases=10_000)
    found = suspect(rows)
    assert 1_500 < found.cases < 2_500
    assert found.second_gap.low < gap_in(table(cases=10_000), "truth") < found.second_gap.high
    assert suspect(rows.reverse()) == found


def test_an_old_exact_match_column_does_not_accuse_the_judge_that_replaced_it():
    rows = table().rename({"score": "em", "truth": "score"})
    assert suspect(rows, metric="score") is None
    assert suspect(rows.drop(TEXTS), metric="score").column == "em"


def test_a_bias_in_two_clusters_of_twenty_is_not_clear():
    rows = table(cases=400, wordy=1).drop(TEXTS).rename({"truth": "zeta"})
    group = pl.col("case").str.slice(1).cast(int) // 20
    rows = rows.with_columns(group=group, score=pl.when(group < 3).then("score").otherwise("zeta"))
    assert suspect(rows, cluster="none", metric="score")
    assert suspect(rows, cluster="group", metric="score") is None


def test_repeats_count_as_one_case():
    once = with_column("zeta", cases=24, wordy=0.3)
    rows = pl.concat(once.with_columns(repeat=n) for n in range(20))
    assert gap_in(rows, "zeta") - gap_in(rows, "score") > 0.1
    assert suspect(rows, metric="score") is None


def test_unpaired_runs_are_tested_too():
    rows = with_texts().with_columns(case=pl.col("case") + pl.col("version"))
    assert suspect(rows, unpaired=True).favours == "v1"


def test_a_score_on_which_lower_is_better_keeps_its_own_sign():
    rows = with_texts().with_columns(wrong=1 - pl.col("score")).drop("score")
    found = suspect(rows, metric="wrong")
    assert found.favours == "v1"
    assert found.grader_gap.estimate == pytest.approx(gap_in(rows, "wrong"))


def test_a_scorecard_names_the_metric_whose_grader_is_suspect():
    rng = np.random.default_rng(3)
    rows = with_texts().rename({"score": "accuracy"}).with_columns(safety=rng.integers(2, size=400))
    result = truegap.compare(rows)
    assert (result.gap, result.grader_suspect.metric) == (None, "accuracy")
    assert "GRADER SUSPECT" in repr(result)


def test_labels_that_were_not_used_are_pointed_out_and_used_ones_end_the_warning():
    rows = with_column("human")
    assert "--labels human" in repr(truegap.compare(rows))
    assert suspect(rows, labels="human") is None


def test_a_frame_in_an_engine_is_compared_without_the_test():
    result = truegap.compare(with_column("zeta").lazy(), metric="score")
    assert (result.verdict, result.grader_suspect) == ("worse", None)


@pytest.mark.parametrize("gate", [None, "not-worse", "at-least:10%"])
def test_the_verdict_and_the_gate_do_not_change(gate):
    warned, bare = (truegap.compare(rows, gate=gate) for rows in (with_texts(), table()[:, :3]))
    assert warned.grader_suspect
    assert (warned.outcome(), warned.gap) == (bare.outcome(), bare.gap)


@pytest.mark.parametrize("text", [True, False])
def test_every_output_has_the_warning_once_beside_the_verdict(tmp_path, text):
    with_texts().write_csv(path := tmp_path / "results.csv")
    result = truegap.compare(path)
    verdict, warning = result.blocks(text)[:2]
    assert (verdict.decision, warning.decision) == ("WORSE", "GRADER SUSPECT")
    comment, page, values = result.to_markdown(text), result.to_html(text), result.to_dict(text)
    assert "GRADER SUSPECT" in comment.partition("<details>")[0]
    assert "GRADER SUSPECT" in page.partition("<main")[0]
    assert comment.count("may favour v1") == page.count("may favour v1") == 1
    assert "Do not ship" not in comment
    [note] = [note for note in values["notes"] if note["code"] == "grader_suspect"]
    assert values["grader_suspect"]["command"] in note["message"]
    for output in (comment, page, json.dumps(values)):
        assert "truegap audit draw" in output
        assert ("Surely it is Town" in output) == text
        assert text or "Town" not in output


def test_a_run_that_stops_early_has_the_warning_beside_its_verdict(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = with_texts(cases=1000, wordy=0.8)
    old, new = (rows.filter(version=name).drop("version") for name in ("v1", "v2"))
    answers = {row.pop("case"): row for row in new.to_dicts()}
    cases = {case: case for case in answers}
    result = truegap.run_until_clear(cases, old=old, new=answers.get, gate="not-worse")
    assert result.stopped_early
    assert "GRADER SUSPECT" in result.to_markdown().partition("<details>")[0]


def test_no_text_hides_ids_that_are_questions():
    result = truegap.compare(with_texts().drop("case"))
    assert result.grader_suspect
    assert "Where is" not in result.to_markdown(False) + json.dumps(result.to_dict(False))


def test_the_audit_command_runs_as_printed_with_the_reading_flags(tmp_path):
    rows = with_texts().rename({"version": "batch", "answer": "said it", "score": "mark"})
    rows = rows.with_columns(
        pl.col("mark").replace_strict({0: "nope", 1: "yep"}), part=pl.lit("a b")
    )
    rows.write_csv(tmp_path / "my results.csv")
    flags = "--version-column batch --answer-column 'said it' --metric mark --map yep=1,nope=0"
    printed = run(f"truegap compare 'my results.csv' {flags} --where 'part=a b'", tmp_path)
    [command] = [line for line in printed.splitlines() if "truegap audit draw" in line]
    assert "--where 'part=a b'" in command
    assert run(command, tmp_path).startswith("DRAWN")


def test_the_audit_command_runs_on_two_files_and_one_of_several_metrics(tmp_path):
    rows = with_texts().with_columns(safety=pl.int_range(pl.len()) % 3 > 0)
    for version in ("v1", "v2"):
        rows.filter(version=version).drop("version").write_ndjson(tmp_path / f"{version}.jsonl")
    paths = tmp_path / "v1.jsonl", tmp_path / "v2.jsonl"
    found = truegap.compare(*paths, metric=["safety", "score:higher"]).grader_suspect
    assert "--metric score:higher" in found.command
    assert run(found.command, tmp_path).startswith("DRAWN")


def test_the_audit_command_takes_the_files_of_the_suite_in_dispute(tmp_path):
    for suite, wordy in (("towns", 0), ("cities", 0.8)):
        for (version,), rows in with_texts(wordy=wordy).group_by("version"):
            (tmp_path / version).mkdir(exist_ok=True)
            rows.drop("version").write_csv(tmp_path / version / f"{suite}.csv")
    found = truegap.compare(tmp_path / "v1", tmp_path / "v2").grader_suspect
    assert found.command.count("cities.csv") == 2
    assert run(found.command, tmp_path).startswith("DRAWN")


def test_of_unpaired_runs_the_audit_command_takes_the_version_in_dispute(tmp_path):
    with_texts().with_columns(case=pl.col("case") + pl.col("version")).write_csv(tmp_path / "r.csv")
    found = suspect(tmp_path / "r.csv", unpaired=True)
    assert "--version v2" in found.command
    assert run(found.command, tmp_path).startswith("DRAWN")


def test_a_column_called_answer_may_hold_the_references(tmp_path):
    rows = with_texts().rename({"answer": "prediction", "reference": "answer"})
    rows.write_csv(tmp_path / "results.csv")
    found = suspect(tmp_path / "results.csv")
    assert "-column" not in found.command
    assert run(found.command, tmp_path).startswith("DRAWN")
    with open_audit(tmp_path / "audit.db") as audit:
        item = audit.items()[0]
    row = rows.filter(pl.col("case").cast(pl.String) == item.case, version=item.version)
    assert (item.texts["answer"], item.texts["reference"]) == row["prediction", "answer"].row(0)


@pytest.mark.parametrize(("keep", "answers"), [("--keep-text", 200), ("", 100)])
def test_a_stored_baseline_is_audited_too_if_it_has_its_text(tmp_path, keep, answers):
    identity = "-c user.name=Test -c user.email=test@example.com"
    for command in ("git init -q -b main", f"git {identity} commit -q --allow-empty -m Start"):
        subprocess.run(command.split(), cwd=tmp_path, check=True)
    for (version,), rows in table().rename({"truth": "zeta", "answer": "said"}).group_by("version"):
        rows.drop("version").write_csv(tmp_path / f"{version}.csv")
    run(f"truegap record v1.csv --answer-column said {keep}", tmp_path)
    found = json.loads(run("truegap compare v2.csv --against main --json", tmp_path))
    command = found["grader_suspect"]["command"]
    assert "--answer-column said" in command
    assert found["grader_suspect"]["examples"][0]["answer"].startswith("Surely")
    assert f"{answers} answers to label" in run(command, tmp_path)


@pytest.mark.parametrize("dropped", [["human", "gpt4", "bem"], ["human", *TEXTS]])
def test_nq301s_pairs_are_flagged_where_people_move_the_gap(shared, dropped):
    rows = pl.read_csv(shared / "data/nq301_text.csv", infer_schema_length=None)
    bias = dict(rows.group_by("version").agg((pl.col("score") - pl.col("human")).mean()).rows())
    moves = {pair: abs(bias[pair[0]] - bias[pair[1]]) for pair in combinations(sorted(bias), 2)}

    def flagged(pairs):
        assert len(pairs) == 17
        results = (truegap.compare(rows.drop(dropped), old=old, new=new) for old, new in pairs)
        return sum(result.grader_suspect is not None for result in results)

    assert flagged([pair for pair in moves if moves[pair] >= 0.1]) >= 15
    assert flagged([pair for pair in moves if moves[pair] < 0.03]) <= 1


def test_people_are_not_suspected_for_passing_chatgpts_long_answers(shared):
    rows = pl.read_csv(shared / "data/evouna_nq_text.csv").drop("score").rename({"human": "score"})
    assert truegap.compare(rows, old="fid", new="chatgpt").grader_suspect is None


def test_code_that_is_failed_only_for_its_fence_makes_the_grader_suspect():
    rows = [
        {
            "case": case,
            "version": version,
            "reference": (query := f"SELECT * FROM t{case} WHERE size > {case}"),
            "answer": f"```sql\n{query}\n```" if fenced else query if case % 5 else "SELECT 1",
            "score": int(not fenced and case % 5 > 0),
        }
        for case in range(200)
        for version, fenced in (("v1", False), ("v2", case % 5 == 1))
    ]
    assert suspect(pl.DataFrame(rows)).second_gap.estimate == 0
