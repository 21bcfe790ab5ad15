"""A cluster is a property of the case, found alike in a table and in an engine, under any name."""

import duckdb
import numpy as np
import polars as pl
import pytest

from truegap import InputError, compare, score


def grouped(seed, name, groups=30, size=10, together=0.4, gain=0.0):
    """Two versions, whose changes share a part within each group of the column `name`."""
    rng = np.random.default_rng(seed)
    group = np.repeat(np.arange(groups), size)
    old = rng.normal(0.5, 0.05, len(group))
    change = rng.normal(size=len(group)) + together * rng.normal(size=groups)[group] + gain
    return pl.DataFrame(
        {
            "id": np.tile(np.arange(len(group)), 2),
            "version": np.repeat(["v1", "v2"], len(group)),
            name: np.tile(np.char.add("g", group.astype(str)), 2),
            "score": np.concatenate([old, old + 0.05 * change]),
        }
    )


def reading(source, **options):
    try:
        result = compare(source, **options)
    except InputError as error:
        return "stops", 'cluster="' in str(error)
    return result.verdict, result.clusters, round(result.gap.low, 9)


@pytest.mark.parametrize(("name", "groups"), [("contract", 30), ("zqx", 10), ("合同", 20)])
def test_a_frame_and_its_lazy_frame_agree_under_any_name(name, groups):
    frames = [grouped(seed, name, groups, together=0.25) for seed in range(30)]
    readings = [reading(frame) for frame in frames]
    assert [reading(frame.lazy()) for frame in frames] == readings
    assert len({each[:2] for each in readings}) > 1


@pytest.mark.parametrize("options", [{}, {"unpaired": True}])
def test_an_engine_agrees_where_some_cases_have_no_group_and_some_answers_no_score(options):
    frame = grouped(0, "zqx", together=1).with_columns(
        zqx=pl.when(pl.col("id") >= 20).then("zqx").otherwise(pl.lit("")),
        score=pl.when(pl.int_range(600) % 70 != 45).then("score"),
    )
    expected = reading(frame, **options)
    assert options or expected[1] == 28 + 20
    assert reading(frame.lazy(), **options) == expected
    assert reading(duckdb.from_arrow(frame.to_arrow()), **options) == expected


def test_many_groups_are_read_alike_under_any_name():
    for seed in range(20):
        named, nonsense = (grouped(seed, name, together=0.2) for name in ("document_id", "zqx"))
        assert reading(named) == reading(nonsense)
    assert reading(grouped(0, "zqx", together=1))[1] == 30


def test_a_long_passage_that_cases_share_is_a_cluster():
    frame = grouped(0, "trecho", together=1).with_columns(pl.col("trecho") + " palavra" * 50)
    assert compare(frame).clusters == compare(frame.lazy()).clusters == 30


@pytest.mark.parametrize("name", ["topic", "assunto"])
def test_a_few_topics_leave_a_plain_gain_proven(name):
    result = compare(grouped(3, name, groups=5, size=60, together=1, gain=1))
    assert (result.verdict, result.clusters) == ("better", None)


@pytest.mark.parametrize("other", [None, "", "another"])
def test_what_one_version_produced_is_no_cluster(other):
    frame = grouped(0, "context_images", together=1).with_columns(
        pl.when(version="v1").then("context_images").otherwise(pl.lit(other, pl.String))
    )
    assert compare(frame).clusters is compare(frame.lazy()).clusters is None


def test_the_empty_row_of_a_failed_call_leaves_the_cluster():
    kept = pl.when(pl.int_range(600) != 305)
    frame = grouped(0, "zqx", together=1).with_columns(kept.then("zqx"), kept.then("score"))
    assert compare(frame).clusters == compare(frame.lazy()).clusters == 30


def test_the_outcome_of_one_run_is_no_cluster():
    frame = pl.DataFrame({"id": range(200), "error_code": [f"E{n % 20}" for n in range(200)]})
    result = score(frame.with_columns(score=pl.col("id") % 2))
    assert "clustered" not in {note.code for note in result.notes}


def test_a_large_table_finds_its_clusters_too():
    assert compare(grouped(0, "zqx", groups=10_000, size=3, together=1)).clusters == 10_000


def test_the_shared_images_of_one_version_are_no_cluster(shared):
    folder = shared / "inputs" / "reading" / "cluster-guess"
    assert compare(folder / "old.csv", folder / "new.csv").clusters is None


def test_one_part_of_an_id_in_two_columns_may_be_the_cluster():
    frame = grouped(0, "contrato", together=1).with_columns(numero=pl.col("id") % 10).drop("id")
    for source in (frame, frame.lazy()):
        assert compare(source, case_column="contrato,numero").clusters == 30
