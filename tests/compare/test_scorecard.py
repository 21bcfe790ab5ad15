import json

import numpy as np
import polars as pl
import pytest
from made_up import versions, words
from pytest import approx
from results_made_up import paired

from truegap import InputError, compare, score

UP, DOWN, FLAT = paired(140, 40, 5, 15), paired(140, 5, 40, 15), paired(172, 15, 12, 1)


def card(**metrics):
    columns = {name: tuple(sides) for name, sides in metrics.items()}
    return versions(*FLAT, **columns).drop("score")


def test_the_first_metric_decides_and_any_other_that_is_worse_fails_the_gate():
    frame = card(accuracy=UP, toxicity=UP, fluency=FLAT)
    result = compare(frame, metric=["accuracy", "toxicity", "fluency"], gate="not-worse")
    assert (result.verdict, result.gap.estimate, result.passed) == ("better", approx(0.175), False)
    assert [(one.name, one.lower_is_better, one.verdict) for one in result.metrics] == [
        ("accuracy", False, "better"),
        ("toxicity", True, "worse"),
        ("fluency", False, "not_proven"),
    ]
    assert "toxicity is proven worse" in result.gate.reason
    assert compare(frame, metric=["accuracy", "fluency"], gate="better").passed


@pytest.mark.parametrize(
    ("other", "verdict"), [(DOWN, "worse"), (UP, "better"), (FLAT, "not_proven")]
)
def test_with_no_metric_named_there_is_no_one_gap(other, verdict):
    frame = card(accuracy=FLAT, fluency=other)
    found = compare(frame).to_dict()
    assert (found["verdict"], found["gap"]) == (verdict, None)
    assert {"name", "lower_is_better", "old", "new", "gap", "verdict"} <= set(found["metrics"][0])
    assert compare(frame, gate="not-worse").passed == (verdict != "worse")
    assert compare(frame, gate="better").passed == (verdict == "better")


def test_one_metric_is_a_scorecard_of_one_row():
    result = compare(*UP)
    [one] = result.metrics
    assert (one.gap, one.new, one.verdict) == (result.gap, result.new.score, "better")


def test_the_rows_share_one_chance_of_a_false_alarm():
    # 22 fixed and 10 broken has p = 0.034: a verdict alone, and none as one of five.
    near = paired(160, 22, 10, 8)
    frame = card(accuracy=near, **{f"recall_{place}": FLAT for place in range(4)})
    assert compare(frame, metric="accuracy").verdict == "better"
    result = compare(frame, metric=frame.columns[2:])
    assert (result.verdict, result.p_value) == ("not_proven", approx(5 * 0.0339, abs=1e-3))


def test_a_long_table_gives_the_same_scorecard():
    wide = card(accuracy=UP, fluency=DOWN)
    long = wide.unpivot(index=["case", "version"], variable_name="name")
    assert compare(long).metrics == compare(wide).metrics


def test_a_gate_names_every_metric_whose_direction_is_unknown():
    frame = card(accuracy=FLAT, zing=UP, zest=DOWN)
    names = ["accuracy", "zing", "zest"]
    assert [one.verdict for one in compare(frame, metric=names).metrics][1:] == ["higher", "lower"]
    with pytest.raises(InputError, match=r"zing.*zest"):
        compare(frame, metric=names, gate="not-worse")
    assert compare(frame, metric=["accuracy", "zing:higher", "zest:lower"], gate="not-worse").passed


def test_a_floor_needs_a_metric_that_decides():
    with pytest.raises(InputError, match="metric="):
        compare(card(accuracy=UP, fluency=UP), gate="at-least:50%")


def test_a_metric_that_the_new_run_lacks_fails_the_gate():
    old, new = card(accuracy=FLAT, fluency=FLAT, recall=FLAT).partition_by("version")
    result = compare(old, new.drop("fluency"), gate="not-worse")
    assert not result.passed
    assert "fluency" in result.gate.reason


def test_a_guard_with_no_limit_must_only_not_be_proven_worse():
    frame = card(accuracy=FLAT, safety=FLAT, toxicity=UP, zing=UP)
    guards = ["safety", "toxicity", "zing:lower", "zing:higher"]
    result = compare(frame, metric="accuracy", guard=guards, gate="not-worse")
    assert [one.status for one in result.guards.checks] == ["held", "broken", "broken", "held"]
    assert not result.passed
    with pytest.raises(InputError, match="zing:lower"):
        compare(frame, metric="accuracy", guard="zing")


def test_a_slice_of_any_metric_can_fail_the_gate():
    moved = [1] * 30 + [0] * 170, [0] * 170 + [1] * 30
    frame = card(accuracy=FLAT, fluency=moved)
    frame = frame.with_columns(topic=pl.Series(np.tile(np.repeat(["sql", "chat"], 100), 2)))
    result = compare(frame, by="topic", gate="not-worse")
    assert (result.verdict, result.passed) == ("not_proven", False)
    assert '"sql" is proven worse in fluency' in result.gate.reason


def test_a_scorecard_shows_every_metric_in_every_output():
    result = compare(card(accuracy=UP, toxicity=UP))
    for text in (words(result), result.to_markdown(), result.to_html()):
        assert "accuracy" in text
        assert "lower is better" in text
    assert result.to_frame()["name"].to_list() == ["accuracy", "toxicity"]


def test_score_gives_each_metric_and_holds_the_first_to_a_floor():
    frame = card(accuracy=UP, fluency=DOWN).filter(version="v2")
    found = {one.name: one.versions[0].score.estimate for one in score(frame).metrics}
    assert found == approx({"accuracy": 0.9, "fluency": 0.725})
    assert score(frame, metric=["accuracy", "fluency"], gate="at-least:80%").passed
    assert not score(frame, metric=["fluency", "accuracy"], gate="at-least:80%").passed


@pytest.fixture
def suites(tmp_path):
    """Write main/ and branch/. Each suite maps its columns to their old and new values."""

    def write(**suites):
        for place, folder in enumerate(("main", "branch")):
            (tmp_path / folder).mkdir(exist_ok=True)
            for name, columns in suites.items():
                frame = pl.DataFrame({column: sides[place] for column, sides in columns.items()})
                frame.with_row_index("id").write_csv(tmp_path / folder / f"{name}.csv")
        return tmp_path / "main", tmp_path / "branch"

    return write


def test_suites_give_one_gap_and_one_each_and_a_worse_one_fails_the_gate(suites):
    result = compare(*suites(chat={"score": UP}, sql={"score": DOWN}), gate="not-worse")
    assert (result.old.version, result.cases, result.gap.estimate) == ("main", 400, 0)
    assert result.slices.by == "suite"
    assert {one.slice: one.verdict for one in result.slices.slices} == {
        "chat": "better",
        "sql": "worse",
    }
    assert not result.passed


def test_a_suite_is_gated_even_when_the_slices_are_of_another_column(suites):
    topic = (["a", "b"] * 100,) * 2
    folders = suites(chat={"score": UP, "topic": topic}, sql={"score": DOWN, "topic": topic})
    result = compare(*folders, by="topic", gate="not-worse")
    assert (result.slices.by, result.suites.by, result.passed) == ("topic", "suite", False)


def test_a_suite_that_the_new_run_lacks_fails_and_a_new_one_is_named(suites):
    main, branch = suites(chat={"score": FLAT}, sql={"score": FLAT})
    (branch / "sql.csv").unlink()
    result = compare(main, branch, gate="not-worse")
    assert not result.passed
    assert '"sql" is missing from branch' in result.gate.reason
    result = compare(branch, main, old="branch", gate="not-worse")
    assert result.passed
    assert "suite_unmatched" in {note.code for note in result.notes}


def test_one_suites_broken_baseline_stops_the_gate(suites):
    broken = [1] * 3 + [None] * 57, [1] * 60
    with pytest.raises(InputError, match='suite "sql"'):
        compare(*suites(chat={"score": FLAT}, sql={"score": broken}), gate="not-worse")


def test_one_suite_cut_short_fails_even_where_missing_cases_are_dropped(suites):
    folders = suites(chat={"score": FLAT}, sql={"score": ([1] * 40, [1] * 10)})
    result = compare(*folders, gate="not-worse", missing="drop")
    assert not result.passed
    assert '"sql" is cut short' in result.gate.reason


def test_unlike_metrics_are_never_pooled(suites):
    ratings = [4, 5] * 30, [3, 4] * 30
    folders = suites(qa={"accuracy": UP}, sql={"accuracy": UP}, chat={"helpfulness": ratings})
    result = compare(*folders, gate="not-worse")
    assert (result.gap, result.verdict, result.passed) == (None, "worse", False)
    found = {one.name: (one.cases, one.gap.estimate) for one in result.metrics}
    assert found == {"accuracy": (400, approx(0.175)), "helpfulness": (60, approx(-1))}
    named = compare(*folders, metric="accuracy", gate="not-worse")
    assert (named.verdict, named.passed) == ("better", False)
    with pytest.raises(InputError, match="acuracy"):
        compare(*folders, metric="acuracy")


def test_one_name_on_two_scales_is_two_metrics(suites):
    result = compare(*suites(qa={"score": FLAT}, chat={"score": ([4, 5] * 30, [5, 4] * 30)}))
    assert [one.name for one in result.metrics] == ["score (chat)", "score (qa)"]


def test_a_harnesss_tasks_with_different_metrics_are_suites(shared):
    folders = (shared / "formats/lm-eval" / name for name in ("old", "new"))
    result = compare(*folders, filter="strict-match")
    assert {one.slice for one in result.slices.slices} == {"quiz_gen", "quiz_list", "quiz_mc"}


def test_ci_runs_a_bare_command_from_the_settings(suites, cli, write, monkeypatch, tmp_path):
    suites(qa={"faithfulness": FLAT, "zing": UP}, sql={"faithfulness": FLAT})
    write(
        '[tool.truegap]\nmetric = ["faithfulness", "zing"]\ngate = ["not-worse", "at-least:80%"]\n'
        '[tool.truegap.metrics.zing]\ndirection = "lower"\n',
        "pyproject.toml",
    )
    monkeypatch.chdir(tmp_path)
    done = cli("compare", "main/", "branch/", "--json")
    assert done.exit_code == 1
    found = json.loads(done.stdout)
    assert [one["verdict"] for one in found["metrics"]] == ["not_proven", "worse"]
    assert [one["passed"] for one in found["gate"]["rules"]] == [True, True]


def test_a_gate_on_the_plain_score_names_the_metric_that_it_did_not_look_at():
    rows = [
        {"case": case, "version": version, "score": 1, "level": case % 3, "toxicity": toxic}
        for case in range(50)
        for version, toxic in (("v1", 0), ("v2", 1))
    ]
    result = compare(rows, gate="not-worse")
    [note] = [one for one in result.notes if one.code == "metrics_unchecked"]
    assert ("toxicity" in note.message, "level" in note.message) == (True, False)
    assert not compare(rows, gate="not-worse", guard="toxicity").passed


def test_where_picks_suites_by_name(suites):
    folders = suites(chat={"score": UP}, sql={"score": DOWN})
    result = compare(*folders, where="suite=chat", gate="not-worse")
    assert (result.passed, result.cases, result.gap.estimate) == (True, 200, approx(0.175))
    with pytest.raises(InputError, match='"chat", "sql"'):
        compare(*folders, where="suite=maths")


def test_where_picks_among_a_harnesss_tasks(shared):
    folders = (shared / "formats/lm-eval" / name for name in ("old", "new"))
    result = compare(*folders, filter="strict-match", where="suite=quiz_mc")
    assert {one.slice for one in result.slices.slices} == {"quiz_mc"}


@pytest.mark.parametrize("options", [{}, {"missing": "drop", "unpaired": True}])
def test_a_suite_of_errors_fails_the_gate_and_the_baseline_is_not_blamed(suites, options):
    folders = suites(chat={"score": UP}, sql={"score": (["1"] * 20, ["error"] * 20)})
    gate = compare(*folders, gate="not-worse", **options).gate
    assert not gate.passed
    assert 'In the suite "sql", no answer of branch has a score.' in gate.reason


TIMES = np.arange(101.0, 301.0)


def test_a_statistic_of_a_column_is_a_row():
    frame = card(accuracy=FLAT, latency=(TIMES, np.where(TIMES > 270, 900, TIMES)))
    result = compare(frame, metric=["accuracy", "latency.p95", "latency.p50"], gate="not-worse")
    assert [(one.name, one.verdict) for one in result.metrics[1:]] == [
        ("latency.p95", "worse"),
        ("latency.p50", "not_proven"),
    ]
    assert (result.metrics[1].old.estimate, result.metrics[1].new.estimate) == (290, 900)
    assert not result.passed


def test_a_column_named_like_a_statistic_is_that_column():
    frame = card(latency=(TIMES, TIMES), latency_p95=(TIMES + 1, TIMES + 1))
    assert compare(frame, metric="latency_p95").old.score.estimate == approx(201.5)


def test_a_suite_that_lacks_one_named_metric_keeps_a_statistic_of_another(suites):
    slower = {"latency": (TIMES, TIMES * 2)}
    folders = suites(chat={"accuracy": FLAT, "latency": (TIMES, TIMES)}, sql=slower)
    result = compare(*folders, metric=["accuracy", "latency.p95"])
    assert [(one.name, one.cases) for one in result.metrics] == [
        ("accuracy", 200),
        ("latency.p95", 400),
    ]


def test_a_limit_in_percent_does_not_grow_with_the_regression():
    frame = card(latency=(TIMES, TIMES * 1.6))
    gate = compare(frame, metric="latency", gate="within:50%").gate
    assert not gate.passed
    assert "A rise of more than 100 is not ruled out" in gate.reason


@pytest.mark.parametrize("unpaired", [False, True])
def test_too_few_cases_for_a_p95s_limit_do_not_excuse_a_doubled_one(unpaired):
    times = np.random.default_rng(1).lognormal(6, 0.4, (2, 60))
    slow, same = (
        compare(
            *map(list, sides),
            statistic="p95",
            lower_is_better=True,
            scale="0-inf",
            unpaired=unpaired,
            gate="not-worse",
        )
        for sides in ((times[0], 2 * times[1]), times)
    )
    assert (slow.verdict, slow.passed, same.passed) == ("not_proven", False, True)


def test_a_guard_that_every_case_broke_is_broken():
    times = np.arange(900.0, 960.0)
    frame = versions([1] * 60, [1] * 60, latency=(times, times + 600))
    [guard] = compare(frame, guard="latency:+20%").guards.checks
    assert (guard.status, guard.ratio.estimate) == ("broken", approx(1529.5 / 929.5))


def test_a_statistic_of_a_long_tables_metric_is_a_row():
    wide = card(accuracy=FLAT, latency=(TIMES, TIMES + 50))
    long = wide.unpivot(["accuracy", "latency"], index=["case", "version"], variable_name="name")
    row = compare(long, metric=["accuracy", "latency.p95"]).metrics[1]
    assert (row.name, row.old.estimate, row.new.estimate) == ("latency.p95", 290, 340)
