"""Labels from an audit file or a table, on made-up traffic and runs whose truth is known."""

import numpy as np
import polars as pl
import pytest

import truegap
from benchmarks.lasting_labels import label_missing
from benchmarks.traffic import traffic
from truegap import InputError
from truegap.audit import draw, import_


def unseen_drop():
    """The grader passes 90%. So do people, until the seventh week; and then 55%."""
    random = np.random.default_rng(0)
    late = np.repeat(np.arange(12) >= 6, 150)
    score = np.arange(len(late)) % 10 > 0
    human = score & ~(late & (random.random(len(late)) < 0.39))
    table = traffic(score.reshape(12, 150) * 1, human=human * 1, model=np.where(late, "m2", "m1"))
    texts = {name: pl.format(f"{name} {{}}", "id") for name in ("question", "answer")}
    return table.with_columns(**texts)


def audited(table, path, **options):
    sample = draw(table.drop("human"), into=path, **options)
    human = dict(table.select(pl.col("id").cast(pl.String), "human").rows())
    label_missing(path, lambda case, version: human[case])
    return sample


def weekly(table, labels, **options):
    return truegap.history(
        table.drop("human"), every="week", gate="not-worse", labels=labels, **options
    )


def test_an_audit_of_growing_traffic_shows_a_drop_that_the_grader_missed(tmp_path):
    path, table = tmp_path / "labels.db", unseen_drop().drop("model")
    assert weekly(table, None).passed
    audited(table.head(1650), path, cases=330)
    with pytest.raises(InputError, match="a new answer in 150 cases"):
        weekly(table, path)
    assert audited(table, path, cases=360).answers < 50
    result = weekly(table, path)
    assert (result.verdict, result.worse_since, result.passed) == ("worse", "2026-02-16", False)
    assert result.gap.low < -0.35 < result.gap.high
    assert (result.correction.labels.cases, result.correction.labels.of) == (360, 1800)


def test_versions_drawn_at_different_rates_are_weighted_back(tmp_path):
    path = tmp_path / "labels.db"
    table = unseen_drop().with_columns(model=pl.format("m{}", "human"))
    audited(table, path, version="m0", cases=200)
    audited(table, path, version="m1", cases=200)
    late = table.tail(900)["human"].mean()
    assert weekly(table, path).stretch.new.estimate == pytest.approx(late, abs=0.02)


def test_weeks_that_were_never_drawn_are_left_open(tmp_path):
    path, table = tmp_path / "labels.db", unseen_drop()
    audited(table, path, version="m1", cases=100)
    latest = weekly(table, path).versions[-1].score
    assert (latest.low, latest.high) == (pytest.approx(0, abs=0.01), pytest.approx(1, abs=0.01))


def test_a_table_of_labels_needs_no_version_where_each_case_has_one():
    table = unseen_drop()
    picked = table.sample(400, seed=0)
    column = table.with_columns(pl.when(pl.col("id").is_in(picked["id"].implode())).then("human"))
    by_column = truegap.history(column, every="week", labels="human")
    by_table = weekly(table, picked.select("id", label="human"))
    assert (by_table.verdict, by_table.gap) == ("worse", by_column.gap)


@pytest.fixture
def chain(tmp_path):
    """v2 breaks 60 of 400 answers, unseen by the grader; v3 rewords five others."""
    case, version = pl.col("case"), pl.col("version")
    broken = (case < 60) & (version != "v1")
    reworded = (case >= 395) & (version == "v3")
    runs = pl.DataFrame({"version": ["v1", "v2", "v3"], "date": [f"2026-0{n}-01" for n in "123"]})
    table = runs.join(pl.DataFrame({"case": range(400)}), how="cross").with_columns(
        score=(case % 10 > 0).cast(int),
        question=pl.format("Question {}?", case),
        answer=pl.format("Answer {} {} {}", case, broken, reworded),
    )
    path = tmp_path / "labels.db"
    for old, new in (("v1", "v2"), ("v2", "v3")):
        draw(table, old=old, new=new, into=path)
        label_missing(
            path, lambda case, name: int(case) % 10 > 0 and (int(case) >= 60 or name == "v1")
        )
    return table, path


def test_a_drop_that_labels_proved_still_fails_the_gate_a_run_later(chain):
    table, path = chain
    result = truegap.history(table, labels=path, gate="not-worse")
    assert (result.verdict, result.worse_since, result.passed) == ("worse", "v2", False)
    assert result.gap.estimate == pytest.approx(-54 / 400)
    with pytest.raises(InputError, match="Leave out every="):
        truegap.history(table, labels=path, every="month")


def test_a_ranking_rules_out_a_version_that_its_own_draw_shows_beaten(chain):
    table, path = chain
    ranked = {row.version: row for row in truegap.rank(table.drop("date"), labels=path).versions}
    assert ranked["v2"].beaten_by == "v1"


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.xlsx"])
def test_a_sheet_with_nothing_left_to_label_imports(chain, tmp_path, name):
    assert truegap.audit.export(chain[1], tmp_path / name, rater="rater1").rows == 0
    assert import_(chain[1], tmp_path / name, rater="rater1").added == 0
