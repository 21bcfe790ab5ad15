import json

import polars as pl
import pytest
from audit_support import codes, drawn, made_up, read_rows, write_rows

from truegap import InputError
from truegap.audit import draw, export, import_


def test_results_with_no_text_go_from_a_blind_sheet_to_the_peoples_verdict(cli, shared, tmp_path):
    results, audit, sheet = (
        shared / "data" / "nq301_exact_match.csv",
        tmp_path / "audit.db",
        tmp_path / "sheet.csv",
    )
    pair = ("--old", "fid", "--new", "davinci003-fewshot")
    said = cli("audit", "draw", results, *pair, "--cases", 200, "--out", audit).stdout
    assert "will not see the answer's text, the version or the grader's" in " ".join(said.split())
    versions = json.loads(cli("audit", "export", audit, sheet, "--json").stdout)["code_names"]
    assert not any(name in sheet.read_text("utf-8") for name in ("fid", "davinci"))
    human = {(row["case"], row["version"]): row["human"] for row in read_rows(results)}
    rows = read_rows(sheet)
    assert {"item", "question", "reference", "answer", "label"} < set(rows[0])
    write_rows(sheet, [{**r, "label": human[r["case"], versions[r["code name"]]]} for r in rows])
    assert cli("audit", "import", audit, sheet, "--rater", "rater1").exit_code == 0
    assert json.loads(cli("audit", "report", audit, "--json").stdout)["biased"]
    output = json.loads(cli("compare", results, *pair, "--labels", audit, "--json").stdout)
    assert output["verdict"] == "better"
    assert output["gap"]["low"] < 0.111 < output["gap"]["high"]


def test_a_code_name_does_not_always_go_to_the_same_side(tmp_path):
    tables = (made_up(20, seed=seed).drop("answer") for seed in range(8))
    samples = (draw(table, out=tmp_path / f"{at}.db") for at, table in enumerate(tables))
    assert {sample.code_names["amber"] for sample in samples} == {"v1", "v2"}


@pytest.mark.parametrize(
    ("options", "pointers", "blind"),
    [
        ({}, ["case", "code name", "repeat"], True),
        ({"version": "v2"}, ["case", "repeat"], True),
        ({"show": "version"}, ["case", "version", "repeat"], False),
    ],
)
def test_a_rater_is_told_just_which_answer_to_look_up(tmp_path, options, pointers, blind):
    table = pl.concat(made_up(9).drop("answer").with_columns(repeat=run) for run in range(2))
    sample = draw(table, out=tmp_path / "a.db", **options)
    assert list(drawn(tmp_path / "a.db")[0].texts) == ["question", "reference", *pointers]
    assert ("not_blind" not in codes(sample)) == blind


def test_text_that_only_one_version_has_does_not_give_it_away(tmp_path):
    def only_v2(*names):
        return made_up(9).with_columns(pl.when(version="v2").then(name) for name in names)

    draw(only_v2("question", "reference"), out=tmp_path / "a.db")
    assert all(all(item.texts.values()) for item in drawn(tmp_path / "a.db"))
    sample = draw(only_v2("answer"), out=tmp_path / "b.db")
    assert sample.shown == ("question", "reference", "case", "code name")


@pytest.mark.parametrize("column", ["case", "code name"])
def test_pointers_that_were_sorted_apart_from_their_items_are_refused(tmp_path, column):
    audit, sheet = tmp_path / "a.db", tmp_path / "sheet.csv"
    draw(made_up(9).select("case", "version", "score"), out=audit)
    export(audit, sheet)
    rows = read_rows(sheet)
    cells = sorted(row[column] for row in rows)
    write_rows(sheet, [{**r, column: c, "label": "pass"} for r, c in zip(rows, cells, strict=True)])
    with pytest.raises(InputError, match="sorted apart"):
        import_(audit, sheet, rater="rater1")


def test_answers_pasted_into_a_sheet_are_not_lost_to_the_next_export(tmp_path):
    audit, sheet = tmp_path / "a.db", tmp_path / "sheet.csv"
    draw(made_up(9).drop("answer"), out=audit)
    export(audit, sheet)
    export(audit, sheet)
    write_rows(sheet, [{**row, "answer": "Paris", "label": "pass"} for row in read_rows(sheet)])
    assert import_(audit, sheet, rater="rater1").added == 18
    with pytest.raises(InputError, match="pasted in"):
        export(audit, sheet)
