import polars as pl
import pytest
from audit_support import codes, drawn, label_all, made_up, truth
from scores_support import read

import truegap
from truegap import InputError
from truegap.audit import draw, rubric
from truegap.labels.resolve import match_labels
from truegap.labels.source import read_label_source

THREE = pl.DataFrame(
    {"case": ["007", "7", "c"] * 2, "version": ["v1"] * 3 + ["v2"] * 3, "score": [1, 0] * 3}
)
CLEAN = "case,version,label\n007,v1,pass\n7,v2,fail\nc,v2,ambiguous\n"


def read_labels(scores, labels):
    return match_labels(scores, read_label_source(labels))


def labels_of(table, labels, **options):
    matched = read_labels(read([table], options), labels)
    return [
        "?" if unsure else value
        for value, unsure in zip(matched.values, matched.ambiguous, strict=True)
    ]


@pytest.mark.parametrize(
    "labels",
    [
        CLEAN,
        "Labels, round one;;\n;;\nModel;ID;Human\nV2;c;Not sure\n;;\nv2;7;0\nv1; 007 ;Yes\n",
        "case,version,score,human\n007,v1,0,1\n7,v2,1,0\nc,v2,1,?\nc,v1,1,\n",
        "case,v1,v2\n007,1,\n7,,0\nc,,unclear\n",
        "case,version,verdict\n007,v1,TRUE\n007,v1,TRUE\n7,v2,FALSE\nc,v2,can’t verify\n",
        {"v1": {"007": True}, "v2": {7: False, "c": "ambiguous"}},
        {("007", "v1"): "pass", ("7", "v2"): "fail", ("c", "v2"): "?"},
        {"case": ["007", "7", "c"], "version": ["v1", "v2", "v2"], "label": [1, 0, "?"]},
    ],
)
def test_a_table_of_labels_reads_the_same_however_it_was_saved(write, labels):
    source = write(labels, "labels.csv") if isinstance(labels, str) else labels
    assert labels_of(THREE, source) == [1, None, None, None, 0, "?"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN + "c,v1,perhaps\n", 'line 5: the label "perhaps"'),
        (CLEAN + "007,v1,fail\n", "line 5: this answer has another label at .*line 2"),
        (CLEAN + ",v1,fail\n", "line 5: the case is empty"),
        ("id,qid,version,label\n1,7,v1,pass\n", "more than one column could be the case"),
        ("case,label\n7,pass\n", "which version"),
        ("case,version,label\nx,v1,pass\n", "shares no case"),
        ("case,version,label\n7,old,pass\n", "Use the same names"),
        ("case,version,label\n7,v1,4\n", "not on the scale"),
        ("case,version,score,mine\n7,v1,0,1\n", "cannot tell which column"),
        ("item,question,answer,label\nbcdfghjkmnpq-1,Why?,So.,pass\n", "blind sheet"),
    ],
)
def test_a_table_that_could_be_misread_is_refused(write, text, cause):
    with pytest.raises(InputError, match=cause):
        labels_of(THREE, write(text, "labels.csv"))


def test_a_case_of_two_columns_is_found_by_both():
    table = pl.DataFrame({"suite": ["a", "b"], "n": [1, 1], "score": [1, 1]})
    labels = [{"N": 1, "Suite": "b", "label": "fail"}]
    assert labels_of(table, labels, case_column="suite,n") == [None, 0]


def test_labels_for_unknown_cases_are_named(write):
    [note] = read_labels(read([THREE], {}), write(CLEAN + "zz,v1,pass\n", "labels.csv")).notes
    assert '"zz"' in note.message


def test_a_label_for_one_of_several_repeats_must_say_which():
    table = pl.DataFrame({"case": "a", "repeat": [1, 2], "score": [1, 0], "answer": ["x", "y"]})
    assert labels_of(table, [{"case": "a", "repeat": 2, "label": 1}]) == [None, 1]
    assert labels_of(table, [{"case": "a", "answer": "x", "label": 0}]) == [0, None]
    with pytest.raises(InputError, match="several answers"):
        labels_of(table, {"a": 1})
    with pytest.raises(InputError, match='is for the answer "z"'):
        labels_of(table, [{"case": "a", "answer": "z", "label": 0}])


def test_the_majority_of_raters_decides_and_a_tie_is_ambiguous():
    table = pl.DataFrame({"score": 1, "a": [1, 1, 0], "b": [0, 0, None], "c": [1, None, None]})
    assert labels_of(table, "a,b,c") == [1, "?", 0]


def test_three_raters_give_the_published_labels(shared):
    scores = read([shared / "data/nq301_exact_match.csv"], {})
    matched = read_labels(scores, shared / "data/nq301_raters.csv")
    assert matched.values.to_list() == scores.numbers("human").to_list()


@pytest.mark.parametrize("human", [["pass", "fail"] * 6, [1, 0] * 6])
def test_pass_and_fail_are_never_taken_for_ratings(human):
    with pytest.raises(InputError, match="scale"):
        labels_of(pl.DataFrame({"score": [0, 7, 9] * 4, "human": human}), "human")


def test_an_audits_labels_find_their_rows_in_a_sorted_file(audit):
    label_all(audit)
    table = made_up().sort("answer")
    labelled = table.with_columns(label=pl.Series(labels_of(table, audit))).drop_nulls("label")
    assert set(labelled["answer"]) == {item.texts["answer"] for item in drawn(audit)}
    assert (labelled["label"] == labelled["human"]).all()


def at_q005(column, value):
    return made_up().with_columns(
        pl.when(pl.col("case") == "q005").then(value).otherwise(column).alias(column)
    )


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (at_q005("answer", pl.lit("Another answer")), 'text differs in 1 case \\("q005"'),
        (at_q005("reference", pl.lit("Another reference")), "text differs"),
        (at_q005("case", pl.lit("q999")), "new answer"),
        (made_up().head(-2), "answer is missing"),
        (made_up().drop("answer"), 'no column "answer"'),
        (
            made_up().with_columns(pl.col("version").replace({"v1": "v2", "v2": "v1"})),
            "text differs",
        ),
    ],
)
def test_changed_results_are_refused(audit, table, cause):
    label_all(audit)
    with pytest.raises(InputError, match=f"results have changed.*{cause}"):
        truegap.compare(table, labels=audit)
    with pytest.raises(InputError, match="results have changed"):
        draw(table, out=audit, add=5)


def test_a_filter_on_the_same_file_is_no_change(results, audit):
    label_all(audit)
    ours = [item for item in drawn(audit) if int(item.case[1:]) % 3 == 0]
    assert sum(label is not None for label in labels_of(results, audit, where="task=sql")) == len(
        ours
    )


def test_a_dispute_is_ambiguous_until_it_is_settled(results, audit):
    label_all(audit, "rater1")
    label_all(audit, "rater2", lambda item: 1 - truth(item), first=3)
    assert labels_of(results, audit).count("?") == 3
    label_all(audit, "rater2", kind="settle", first=2)
    matched = read_labels(read([results], {}), audit)
    assert (matched.ambiguous.sum(), codes(matched)) == (1, {"unsettled_disputes"})
    assert (matched.values == made_up()["human"]).sum() == 59


def test_labels_under_another_rubric_count_only_if_it_comes_back(results, audit):
    label_all(audit)
    first = rubric(audit).text
    assert (rubric(audit, "Be strict.").version, rubric(audit).to_regrade) == (2, 60)
    label_all(audit, judge=lambda item: 0.0, first=10)
    matched = read_labels(read([results], {}), audit)
    assert (matched.values.drop_nulls().to_list(), codes(matched)) == ([0] * 10, {"stale_labels"})
    assert rubric(audit, first).version == 1
    assert read_labels(read([results], {}), audit).values.count() == 60


def test_an_audit_of_another_score_column_says_which_to_name(results, tmp_path):
    truegap.audit.draw(results, out=tmp_path / "a.db", metric="human")
    with pytest.raises(InputError, match='Add metric="human"'):
        truegap.compare(results, labels=tmp_path / "a.db")


def test_labels_follow_result_files_that_have_moved(tmp_path):
    old, new, audit = tmp_path / "old.csv", tmp_path / "new.csv", tmp_path / "a.db"
    for path, version in ((old, "v1"), (new, "v2")):
        made_up().filter(version=version).drop("version").write_csv(path)
    truegap.audit.draw(old, new, out=audit, cases=30)
    label_all(audit)
    before = truegap.compare(old, new, labels=audit).gap
    moved = old.rename(tmp_path / "zebra.csv"), new.rename(tmp_path / "ant.csv")
    assert truegap.compare(*moved, labels=audit).gap == before
    assert [row.version for row in truegap.audit.report(*moved, labels=audit).versions] == [
        "zebra",
        "ant",
    ]


def test_labels_do_not_pass_to_another_version_that_scored_the_same(tmp_path):
    table = made_up().filter(version="v1").select("case", "version", "score")
    pl.concat([table, table.with_columns(version=pl.lit("v2"))]).write_csv(tmp_path / "r.csv")
    truegap.audit.draw(tmp_path / "r.csv", version="v1", out=tmp_path / "a.db")
    label_all(tmp_path / "a.db", judge=lambda item: 1.0)
    with pytest.raises(InputError, match="is an audit of"):
        truegap.audit.report(tmp_path / "r.csv", version="v2", labels=tmp_path / "a.db")
