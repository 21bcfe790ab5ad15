"""One audit file, kept from version to version."""

import json
import shlex

import polars as pl
import pytest
from audit_support import codes, drawn, label_all, made_up, read_rows, truth

import truegap
from benchmarks.lasting_labels import CHAIN, along_chain
from truegap import InputError
from truegap.audit import draw, export, report, rubric

NEW = pl.col("version") == "v2"


def three_versions():
    third = made_up(seed=1).filter(NEW).with_columns(version=pl.lit("v3"))
    return pl.concat([made_up(), third])


def reworded(table, which):
    return table.with_columns(
        answer=pl.when(which).then(pl.col("answer") + "!").otherwise("answer")
    )


@pytest.fixture
def kept(tmp_path):
    """v1 against v2, with 80 cases labelled."""
    draw(made_up(), into=tmp_path / "labels.db", cases=80)
    label_all(tmp_path / "labels.db")
    return tmp_path / "labels.db"


def test_a_later_comparison_asks_only_for_what_is_missing(kept, tmp_path):
    before = {item.texts["answer"] for item in drawn(kept)}
    sample = draw(three_versions(), old="v2", new="v3", cases=80, into=kept)
    assert sample.answers + sample.answers_reused == 160
    assert sample.answers_reused > 60
    for rater in ("rater1", "newcomer"):
        export(kept, tmp_path / "sheet.csv", rater=rater)
        asked = [row["answer"] for row in read_rows(tmp_path / "sheet.csv")]
        assert (len(asked), before.intersection(asked)) == (sample.answers, set())
    label_all(kept)
    assert export(kept, tmp_path / "sheet.xlsx", rater="rater1").rows == 0


def test_each_comparison_gets_what_an_audit_of_its_own_would(kept, tmp_path):
    table, first = three_versions(), truegap.compare(made_up(), labels=kept).gap
    for path in (kept, tmp_path / "alone.db"):
        draw(table, old="v2", new="v3", cases=80, into=path)
        label_all(path)
    shared, alone = (
        truegap.compare(table, old="v2", new="v3", labels=path).gap
        for path in (kept, tmp_path / "alone.db")
    )
    assert shared == alone
    assert truegap.compare(table, old="v1", new="v2", labels=kept).gap == first


def test_every_command_finds_its_draws(kept):
    table = three_versions()
    draw(table, old="v2", new="v3", cases=80, into=kept)
    label_all(kept)
    people = dict(table.group_by("version").agg(pl.col("human").mean()).rows())
    table = table.drop("human")
    for ask in (truegap.score, truegap.rank):
        for row in ask(table, labels=kept).versions:
            assert row.score.low < people[row.version] < row.score.high < row.score.low + 0.25
    apart = truegap.compare(table, old="v1", new="v3", labels=kept)
    assert apart.gap.low < people["v3"] - people["v1"] < apart.gap.high < 0.25
    assert "drawn_apart" in codes(apart)
    assert truegap.history(table, labels=kept).to_dict() != truegap.history(table).to_dict()
    assert [row.version for row in report(kept).versions] == ["v2", "v3"]
    assert [row.version for row in report(kept, old="v1", new="v2").versions] == ["v1", "v2"]
    assert len(report(table, labels=kept).versions) == 3


def test_the_versions_come_from_the_file_where_it_has_one_pair(tmp_path):
    table = three_versions().with_columns(pl.col("version").replace({"v1": "yew", "v2": "ash"}))
    draw(table, old="yew", new="ash", into=tmp_path / "a.db")
    label_all(tmp_path / "a.db")
    comparison = truegap.compare(table, labels=tmp_path / "a.db")
    assert (comparison.old.version, comparison.new.version) == ("yew", "ash")


def test_five_changed_answers_cost_at_most_five_labels(kept):
    changed = [item.case for item in drawn(kept) if item.version == "v2"][:5]
    table = reworded(made_up(), NEW & pl.col("case").is_in(changed))
    with pytest.raises(InputError, match=r"(?s)text differs in 5 cases.*into="):
        truegap.compare(table, labels=kept)
    assert draw(table, cases=80, into=kept).answers == 5
    label_all(kept)
    assert truegap.compare(table, labels=kept).correction.labels.cases == 80
    assert truegap.compare(made_up(), labels=kept).correction.labels.cases == 80


def test_the_answers_that_did_not_change_do_not_vouch_for_those_that_did(kept):
    broken = NEW & (pl.int_range(pl.len()) // 2 % 3 == 0)
    table = made_up().with_columns(answer=pl.when(broken).then(pl.lit("Wrong")).otherwise("answer"))
    draw(table, cases=80, into=kept)
    label_all(kept, first=8)
    early = truegap.compare(table, labels=kept)
    # Some fifty unchanged cases have both labels by now.
    assert early.correction.labels.cases < 35
    assert early.gap.low < truegap.compare(table, metric="human").gap.estimate - 0.25
    label_all(kept)
    assert truegap.compare(table, labels=kept).verdict == "worse"


def test_a_label_follows_its_answer_to_another_version_and_case_id(kept):
    table = made_up().with_columns(pl.col("version") + " again", case="new " + pl.col("case"))
    assert draw(table, old="v1 again", new="v2 again", cases=80, into=kept).answers == 0


@pytest.mark.parametrize("column", ["question", "reference", "answer"])
def test_a_label_does_not_follow_a_changed_text(kept, column):
    table = made_up().with_columns(pl.col(column) + "!")
    assert draw(table, cases=80, into=kept).answers_reused == 0


def test_evidence_and_rubric_belong_to_a_label_too(kept):
    table = made_up().with_columns(sql=pl.lit("SELECT 1"))
    assert draw(table, cases=80, into=kept, show="sql").answers == 160
    label_all(kept)
    assert draw(table.with_columns(sql=pl.lit("SELECT 2")), cases=80, into=kept).answers == 160
    with pytest.raises(InputError, match="sets its labels aside"):
        draw(table, into=kept, rubric="Be strict.")
    rubric(kept, "Be strict.")
    assert draw(table, cases=80, into=kept).answers == 160


def test_an_answer_with_no_text_keeps_its_label_only_while_its_run_is_the_same(tmp_path):
    table, path = three_versions().select("case", "version", "score"), tmp_path / "a.db"
    names = draw(table, old="v1", new="v2", cases=200, into=path).code_names
    label_all(path, judge=lambda item: 1.0)
    later = draw(table, old="v2", new="v3", cases=200, into=path)
    assert (later.answers, len(later.code_names)) == (200, 3)
    assert names.items() < later.code_names.items()
    rerun = table.with_columns(
        score=pl.when(NEW, case="q000").then(1 - pl.col("score")).otherwise("score")
    )
    with pytest.raises(InputError, match="score differs"):
        truegap.compare(rerun, old="v1", new="v2", labels=path)
    assert draw(rerun, old="v1", new="v2", cases=200, into=path).answers == 200


def test_a_changed_grader_needs_no_new_label(kept):
    mended = made_up().with_columns(score="human")
    people = truegap.compare(mended).gap.estimate
    gap = truegap.compare(mended, labels=kept).gap
    assert gap.low < people < gap.high
    assert draw(mended, cases=80, into=kept).answers == 0
    assert report(kept).j.estimate == 1


def test_another_column_takes_the_labels_only_once_it_is_drawn_for(kept):
    table = made_up().with_columns(judge=made_up(seed=1)["score"])
    with pytest.raises(InputError, match="is an audit of"):
        truegap.compare(table, metric="judge", labels=kept)
    sample = draw(table, metric="judge", into=kept)
    assert (sample.answers, "another_grader" in codes(sample)) == (0, True)
    for metric in ("judge", "score"):
        assert truegap.compare(table, metric=metric, labels=kept).correction.labels.cases == 80


def test_scores_on_another_scale_are_refused_and_change_nothing(kept):
    before = kept.read_bytes()
    with pytest.raises(InputError, match="draw into another file"):
        draw(made_up().with_columns(score=pl.int_range(pl.len()) % 5 + 1), into=kept)
    assert kept.read_bytes() == before


def test_the_same_draw_again_adds_only_what_it_lacks(kept):
    assert draw(made_up(), cases=80, into=kept).answers == 0
    sample = draw(made_up(), cases=100, into=kept)
    assert (sample.round, sample.answers, sample.answers_reused) == (2, 40, 160)


def test_another_seed_gives_fresh_cases(kept):
    assert draw(made_up(), cases=80, into=kept, seed=1).answers > 60


def test_a_real_chain_needs_far_fewer_labels_after_its_first_step(shared):
    table = pl.read_csv(shared / "data/nq301_text.csv", infer_schema_length=None)
    steps = along_chain(table, CHAIN, seed=0)[1:]
    assert sum(step[1] for step in steps) >= 1.8 * sum(step[0] for step in steps)


@pytest.mark.parametrize("show", [None, "task"])
def test_exported_labels_never_count_for_other_answers(tmp_path, show):
    path, table = tmp_path / "a.db", made_up()
    draw(table, into=path, show=show)
    label_all(path)
    export(path, history := tmp_path / "history.csv", history=True)
    assert truegap.compare(table, labels=history).correction.labels.cases == 100
    failed = table.with_columns(answer=pl.when(NEW).then(pl.lit("HTTP 500")).otherwise("answer"))
    with pytest.raises(InputError, match="given for another answer"):
        truegap.compare(failed, labels=history, gate="not-worse")


def test_exported_labels_say_which_repeat_they_are_for(tmp_path):
    table = pl.concat(made_up(seed=run).with_columns(repeat=run) for run in range(2))
    draw(table, into=tmp_path / "a.db")
    label_all(tmp_path / "a.db")
    export(tmp_path / "a.db", tmp_path / "history.csv", history=True)
    assert report(table, labels=tmp_path / "history.csv").counts.labelled == 200


def test_a_table_of_labels_for_other_questions_is_refused():
    labels = made_up().select("case", "version", pl.col("question").reverse(), label="human")
    with pytest.raises(InputError, match="this label is for the question"):
        truegap.compare(made_up(), labels=labels)


def test_the_command_that_a_report_offers_runs(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = three_versions().with_columns(pl.col("version").str.replace("v", "take "))
    table.rename({"version": "arm x", "score": "mark", "case": "ticket"}).write_csv("r.csv")
    flags = ["--version-column", "arm x", "--metric", "mark", "--case-column", "ticket"]
    flags += ["--old", "take 2", "--new", "take 1"]
    output = json.loads(cli("audit", "draw", "r.csv", *flags, "--into", "a.db", "--json").stdout)
    assert (output["answers"], output["answers_reused"]) == (200, 0)
    label_all("a.db", judge=truth)
    options = {"version_column": "arm x", "metric": "mark", "case_column": "ticket"}
    for card in (report("a.db"), report("r.csv", labels="a.db", **options)):
        run = cli(*shlex.split(card.next_command)[1:], "--json")
        assert run.exit_code == 0


def test_a_draw_of_one_version_speaks_for_the_answers_that_a_pair_skipped(tmp_path):
    early, path = pl.col("case") < "q100", tmp_path / "a.db"
    table = made_up().with_columns(
        pl.when(early).then(pl.col(name).first().over("case")).otherwise(name).alias(name)
        for name in ("answer", "score")
    )
    margins = []
    for which in ({}, {"version": "v2"}):
        draw(table, into=path, cases=80, **which)
        label_all(path)
        margins.append(truegap.score(table, labels=path).versions[1].score.margin)
    assert margins[0] > 0.25 > 0.15 > margins[1]
