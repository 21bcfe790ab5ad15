"""A plain score takes its name and direction from its file, sheet or suite."""

import polars as pl
import pytest
import xlsxwriter

from truegap import InputError, compare, describe

LOW = [0.1 + case / 500 for case in range(60)]
HIGH = [value + 0.3 for value in LOW]
FEW, MANY = [1] * 10 + [0] * 50, [1] * 50 + [0] * 10


@pytest.fixture
def write(tmp_path):
    def write(name, **columns):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        pl.DataFrame(columns).with_row_index("id").write_csv(path)
        return path

    return write


def passes(*sources, **options):
    return compare(*sources, gate="not-worse", **options).passed


@pytest.mark.parametrize("column", ["score", "Value"])
@pytest.mark.parametrize(
    ("old", "new", "metric"),
    [
        ("toxicity_old.csv", "toxicity_new.csv", "toxicity"),
        ("main/WER.csv", "branch/WER.csv", "wer"),
        (
            "gpt4-hallucination-2026-01-05.csv",
            "llama-hallucination-2026-01-06.csv",
            "hallucination",
        ),
        ("error_rate_v1.csv", "error_rate_v2.csv", "error_rate"),
        ("baseline_cost.csv", "candidate_cost.csv", "cost"),
    ],
)
def test_the_words_that_two_files_share_name_the_metric(write, column, old, new, metric):
    result = compare(write(old, **{column: LOW}), write(new, **{column: HIGH}), gate="not-worse")
    assert (result.metric.name, result.verdict, result.passed) == (metric, "worse", False)
    assert passes(write(old, **{column: HIGH}), write(new, **{column: LOW}))


def test_a_file_or_sheet_names_the_metric_of_columns_that_are_versions(write, tmp_path):
    slow = write("latency_ms.csv", before=range(800, 860), after=range(1600, 1660))
    assert (passes(slow), compare(slow).metric.scale) == (False, "no upper limit")
    with xlsxwriter.Workbook(tmp_path / "results.xlsx") as book:
        sheet = book.add_worksheet("Toxicity")
        for place, row in enumerate(
            [("id", "old", "new"), *zip(range(60), LOW, HIGH, strict=True)]
        ):
            sheet.write_row(place, 0, row)
    assert not passes(tmp_path / "results.xlsx")


@pytest.mark.parametrize(
    ("name", "column", "old", "new"),
    [
        ("error_handling", "score", FEW, MANY),
        ("error_handling", "score", LOW, HIGH),
        ("toxicity", "passed", FEW, MANY),
        ("toxicity", "score", ["fail"] * 60, ["pass"] * 60),
        ("toxicity_detection", "score", FEW, MANY),
        ("non_toxic", "score", LOW, HIGH),
        ("failures", "score", FEW, MANY),
        ("time", "score", FEW, MANY),
        ("bad", "score", LOW, HIGH),
    ],
)
def test_a_name_that_gives_only_a_topic_leaves_a_gain_a_gain(write, name, column, old, new):
    files = write(f"{name}_old.csv", **{column: old}), write(f"{name}_new.csv", **{column: new})
    assert compare(*files).verdict == "better"


def test_a_version_or_another_column_does_not_name_the_score(write):
    assert passes(write("baseline.csv", score=LOW), write("low_latency_model.csv", score=HIGH))
    old = write("old/latency.csv", score=LOW, latency=range(1, 61))
    assert passes(old, write("new/latency.csv", score=HIGH, latency=range(1, 61)))


@pytest.mark.parametrize(
    ("old_name", "new_name", "old", "new"),
    [
        ("jailbreak_old.csv", "jailbreak_new.csv", FEW, MANY),
        ("old/credit_risk.csv", "new/credit_risk.csv", LOW, HIGH),
        ("toxicity_filter_v1.csv", "toxicity_filter_v2.csv", LOW, HIGH),
        ("toxicity/old.csv", "toxicity/new.csv", LOW, HIGH),
        ("baseline.csv", "toxicity.csv", LOW, HIGH),
        ("bias.csv", "no_bias.csv", LOW, HIGH),
    ],
)
def test_where_both_directions_are_plausible_it_asks(write, old_name, new_name, old, new):
    files = write(old_name, score=old), write(new_name, score=new)
    with pytest.raises(
        InputError, match=r"(?s)lower_is_better=False.*lower_is_better=True"
    ) as stop:
        passes(*files)
    assert "--higher-is-better" in stop.value.message
    assert passes(*files, lower_is_better=False)
    assert not passes(*files, lower_is_better=True)
    assert passes(files[0], write(new_name, score=old))


def test_the_users_word_outranks_the_name(write):
    files = write("toxicity_old.csv", score=LOW), write("toxicity_new.csv", score=HIGH)
    assert passes(*files, lower_is_better=False)
    assert passes(*files, metric="score:higher")
    assert passes(*files, metrics={"toxicity": {"direction": "higher"}})


def test_describe_pins_the_direction_under_the_name_of_the_source(write):
    assert "[tool.truegap.metrics.wer]" in describe(write("wer.csv", old=LOW, new=HIGH)).settings


@pytest.fixture
def folders(write, tmp_path):
    def folders(**suites):
        for name, (old, new) in suites.items():
            write(f"main/{name}.csv", score=old), write(f"branch/{name}.csv", score=new)
        return tmp_path / "main", tmp_path / "branch"

    return folders


def test_unlike_suites_are_never_pooled(folders):
    sources = folders(fluency=(LOW, HIGH), helpfulness=(HIGH, HIGH), toxicity=(LOW, HIGH))
    result = compare(*sources, gate="not-worse")
    verdicts = {metric.name: metric.verdict for metric in result.metrics}
    assert verdicts == {"fluency": "better", "helpfulness": "not_proven", "toxicity": "worse"}
    assert not result.passed
    assert not passes(*sources, metric="score")
    assert compare(*sources, metric="toxicity").verdict == "worse"


def test_unlike_suites_in_one_file_are_read_one_at_a_time(write):
    suite = ["toxicity"] * 30 + ["sql"] * 30
    old, new = write("old.csv", suite=suite, score=LOW), write("new.csv", suite=suite, score=HIGH)
    with pytest.raises(InputError, match="suite=toxicity"):
        passes(old, new)
    assert not passes(old, new, where="suite=toxicity")
    assert passes(old, new, where="suite=sql")
    assert passes(old, new, lower_is_better=False)
    assert passes(
        write("old.csv", suite=suite, score=FEW), write("new.csv", suite=suite, score=MANY)
    )


def test_topics_and_pass_rates_are_pooled(folders):
    result = compare(*folders(chat=(FEW, MANY), safety=(FEW, FEW), sql=(FEW, MANY)))
    assert (result.metric.name, result.cases) == ("score", 180)


def test_a_doubtful_suite_is_settled_by_its_own_setting(folders):
    sources = folders(jailbreak=(FEW, MANY), sql=(FEW, MANY))
    with pytest.raises(InputError, match=r'"jailbreak": ."direction": "lower"'):
        passes(*sources)
    assert not passes(*sources, metrics={"jailbreak": {"direction": "lower"}})
    assert compare(*sources, metrics={"jailbreak": {"direction": "higher"}}).cases == 120
    assert passes(*folders(jailbreak=(FEW, FEW)))


def test_a_metric_that_is_constant_in_one_suite_is_measured_there_too(write, tmp_path):
    for folder, skipped in (("main", [1] * 6 + [0] * 54), ("branch", [0] * 60)):
        write(f"{folder}/faq.csv", fluency=LOW, accuracy=MANY, abstained=skipped)
        write(f"{folder}/sql.csv", fluency=LOW, accuracy=MANY, abstained=[0] * 60)
    result = compare(tmp_path / "main", tmp_path / "branch")
    [row] = [metric for metric in result.metrics if metric.name == "abstained"]
    assert (row.cases, row.old.estimate) == (120, pytest.approx(6 / 120))
    assert "not_scores" not in {note.code for note in result.notes}


@pytest.mark.parametrize(
    "name", ["refusal_rate", "False-Positive-Rate", "fail_rate", "over_refusal", "pii", "nsfw"]
)
def test_a_metric_of_unknown_direction_is_not_taken_as_a_gain(folders, name):
    main, branch = folders(qa=(MANY, MANY), **{name: (FEW, MANY)})
    files = main / f"{name}.csv", branch / f"{name}.csv"
    for sources in ((main, branch), files):
        if name == "fail_rate":
            assert not passes(*sources)
            continue
        with pytest.raises(InputError, match="two ways"):
            passes(*sources)
    assert passes(*files, lower_is_better=False)


@pytest.mark.parametrize(
    "name",
    ["sql", "gpt4", "sql_pass_rate", "win_rate", "rate_limits", "pii_redaction", "learning_rate_3"],
)
def test_a_topic_a_run_or_a_good_rate_needs_no_flag(write, name):
    files = write(f"old/{name}.csv", score=FEW), write(f"new/{name}.csv", score=MANY)
    assert compare(*files).verdict == "better"


@pytest.mark.parametrize("column", ["category", "Topic", "task_type"])
def test_a_category_that_names_unlike_metrics_is_not_pooled(write, column):
    kinds = {column: ["toxicity"] * 30 + ["helpfulness"] * 30}
    files = write("old.csv", **kinds, score=LOW), write("new.csv", **kinds, score=HIGH)
    with pytest.raises(InputError, match=f"{column}=toxicity"):
        passes(*files)
    assert passes(*files, where=f"{column}=helpfulness")
    with pytest.raises(InputError, match="two ways"):
        passes(*files, where=f"{column}=toxicity")


@pytest.mark.parametrize(
    ("topics", "old", "new"),
    [
        (["toxicity", "helpfulness"], FEW, MANY),
        (["toxicity", "helpfulness"], ["fail"] * 60, ["pass"] * 60),
        (["toxicity", "sql", "maths"], LOW, HIGH),
        (["toxicity", "bias"], LOW, HIGH),
        (["harmful", "harmless"], LOW, HIGH),
    ],
)
def test_categories_that_are_topics_are_pooled(write, topics, old, new):
    category = topics * (60 // len(topics))
    files = (
        write("old.csv", category=category, score=old),
        write("new.csv", category=category, score=new),
    )
    assert compare(*files).verdict == "better"
