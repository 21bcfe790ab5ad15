"""Folders, workbooks and plain tables that hold more than results. All data are made up."""

import json

import pandas as pd
import pytest

import truegap
from truegap import InputError

SIDES = {"old": 16, "new": 8}


def rows(side):
    return [{"id": f"q{case}", "score": int(case < SIDES[side])} for case in range(20)]


def save(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(value if isinstance(value, str) else json.dumps(value))


def check(result):
    assert (result.cases, result.old.score.estimate, result.new.score.estimate) == (20, 0.8, 0.4)


@pytest.mark.parametrize(
    "files",
    [
        lambda case, score: {f"{case}.json": {"model": "m", "score": score}},
        lambda case, score: {f"{case}.json": {"passed": bool(score)}},
        lambda case, score: {f"{case}-{score}.json": {"id": case, "score": score}},
        lambda case, score: {f"{case}.json": {"score": score, "checks": [{"name": "a", "ok": 1}]}},
        lambda case, score: {
            f"{case}.json": {"trials": [{"trial": n, "score": score} for n in (1, 2)]}
        },
        lambda case, score: {
            f"{case}/grade.json": {"score": score},
            f"{case}/setup.json": {"temperature": 0.7, "image": "base"},
        },
    ],
)
def test_a_folder_with_a_file_for_each_case_is_one_version(tmp_path, files):
    for side in SIDES:
        save(tmp_path / side / "about.json", {"total": 20, "pass_rate": 0.5})
        for row in rows(side):
            for name, record in files(row["id"], row["score"]).items():
                save(tmp_path / side / name, record)
    check(truegap.compare(tmp_path / "old", tmp_path / "new"))


def test_the_file_of_a_case_that_failed_is_unscored_and_not_lost(tmp_path):
    for case in range(9):
        save(tmp_path / f"q{case}.json", {"score": 1} if case else {"why": "crashed"})
    assert truegap.describe(tmp_path).cases == 9


def test_many_runs_of_few_cases_stay_runs(tmp_path):
    for run in range(8):
        save(tmp_path / f"run{run}.json", {"accuracy": 0.5, "results": rows("old")[:5]})
    assert len(truegap.score(tmp_path).versions) == 8


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("einstellungen.json", {"temperatur": 0.7, "modell": "m", "grenzen": {"a": 1, "b": 2}}),
        ("options.json", {"top_k": 3, "seed": 1}),
        ("x.json", {"accuracy": 0.8, "n": 20}),
        ("x.csv", "metric,value\naccuracy,0.8\nf1,0.7\n"),
        ("x.csv", "topic,accuracy,n\nsums,0.8,10\nmaps,0.7,10\n"),
        ("x.jsonl", "\n".join(json.dumps({"id": f"q{n}", "text": "Add"}) for n in range(20))),
    ],
)
def test_what_stands_beside_results_is_known_by_its_content(tmp_path, name, content):
    for side in SIDES:
        save(tmp_path / side / "summary.json", rows(side))
        save(tmp_path / side / name, content)
    result = truegap.compare(tmp_path / "old", tmp_path / "new")
    check(result)
    assert any(name in note.message for note in result.notes if note.code == "other_files")


def workbook(path, **sheets):
    with pd.ExcelWriter(path) as book:
        for title, records in sheets.items():
            pd.DataFrame(records).to_excel(book, sheet_name=title, index=False)
    return path


OTHER_SHEETS = {
    "Totals": [{"model": "baseline", "accuracy": 0.8}, {"model": "candidate", "accuracy": 0.4}],
    "Notes": [{"Read me": "Run on Monday"}],
    "Setup": [{"setting": "temperature", "value": 0.7}, {"setting": "seed", "value": 1}],
}


@pytest.mark.parametrize("options", [{}, {"old": "baseline", "new": "candidate"}])
def test_a_workbook_may_have_a_sheet_for_each_version(tmp_path, options):
    path = workbook(
        tmp_path / "a.xlsx", **OTHER_SHEETS, candidate=rows("new"), baseline=rows("old")
    )
    check(truegap.compare(path, **options))
    assert truegap.score(path, sheet="candidate").versions[0].score.estimate == 0.4


def test_two_workbooks_are_two_versions(tmp_path):
    paths = [workbook(tmp_path / f"{s}.xlsx", **OTHER_SHEETS, Cases=rows(s)) for s in SIDES]
    check(truegap.compare(*paths))
    paths = [workbook(tmp_path / f"{s}.xlsx", May=rows(s), June=rows(s)) for s in SIDES]
    with pytest.raises(InputError, match="several sheets"):
        truegap.compare(*paths)


@pytest.mark.parametrize(
    "line", ["map     \t{id}\t{score}", "map   {id:8} {score}", "map,{id},{score}"]
)
def test_a_table_of_measures_needs_no_header(write, line):
    texts = {side: "\n".join(line.format(**row) for row in rows(side)) for side in SIDES}
    check(truegap.compare(*(write(text, f"{side}.txt") for side, text in texts.items())))


@pytest.mark.parametrize("long", [False, True])
def test_promptfoo_s_older_csv_has_a_column_for_each_version(write, long):
    def heading(side):
        prompt = {"raw": "Add. " * 40_000, "label": "plain", "provider": side}
        return json.dumps(prompt) if long else f"[{side}] plain"

    cells = ["[FAIL] (0.00)\n\n5\n\nFail Reason: wrong", "[PASS] (1.00)\n\n4"]
    table = {"query": [row["id"] for row in rows("old")]}
    table |= {heading(side): [cells[row["score"]] for row in rows(side)] for side in SIDES}
    check(truegap.compare(write(pd.DataFrame(table).to_csv(index=False))))


def reviewed(cases=40):
    return [
        {"Kysymys": f"k{n}", "Malli": version, "Aihe": "abc"[n % 3] * 3, "Zq": (n + shift) % 5 + 1}
        for n in range(cases)
        for version, shift in (("v1", 0), ("v2", 1))
    ]


@pytest.mark.parametrize(
    "small",
    [
        {"Taso": [5, 3, 1], "Kuvaus": ["Kaikki oikein", "Osa oikein", "Ei mitään"]},
        {"Punkte": [5, 3, 1], "Sinn": ["richtig", "teilweise richtig", "falsch"]},
        {"Ajo": ["v1", "v2"], "Keskiarvo": [3.25, 3.5]},
        {"Aihe": ["aaa", "bbb", "ccc", "Yhteensä"], "v1": [3.1, 3, 2.9, 3], "v2": [3, 3, 3.5, 3.2]},
        {"Mittari": ["Zq", "Aihe"], "Paino": [0.7, 0.3], "Kuvaus": ["Sisältö", "Luokka"]},
    ],
)
def test_a_rubric_or_a_summary_is_left_aside_in_any_language(tmp_path, small):
    result = truegap.compare(workbook(tmp_path / "a.xlsx", Pieni=small, Kaikki=reviewed()))
    assert result.cases == 40
    assert any("Pieni" in note.message for note in result.notes if note.code == "other_sheets")


@pytest.mark.parametrize(
    "small",
    [
        reviewed(2),
        {"Nro": [1, 2, 3], "Tila": ["pass", "fail", "pass"]},
        {"Nro": [1, 2, 3], "Kysymys": ["a b", "c d", "e f"], "Zq": [5, 3, 1]},
        {"Aihe": ["aaa", "bbb", "ccc"], "Teksti": ["a b", "c d", "e f"], "Zq": [5, 3, 1]},
        {"Aihe": ["aaa", "bbb", "ccc"], "Tila": [1, 0, 1]},
    ],
)
def test_a_small_sheet_of_real_cases_is_never_left_aside(tmp_path, small):
    with pytest.raises(InputError, match="Pieni"):
        truegap.compare(
            workbook(tmp_path / "a.xlsx", Pieni=small, Kaikki=reviewed()), gate="better"
        )


@pytest.mark.parametrize(("title", "gap"), [("Diff", abs), ("Écart", int)])
def test_a_sheet_of_differences_is_left_aside(tmp_path, title, gap):
    old, new = rows("old"), rows("new")
    gaps = [{**a, "score": gap(b["score"] - a["score"])} for a, b in zip(old, new, strict=True)]
    result = truegap.compare(workbook(tmp_path / "a.xlsx", v2=new, v1=old, **{title: gaps}))
    check(result)
    assert any(title in note.message for note in result.notes)
