"""Labels are read once, before the columns are known, and matched with no further I/O."""

import pickle

import polars as pl
import pytest

import truegap
from truegap.labels.resolve import match_labels
from truegap.labels.source import read_label_source
from truegap.pipeline.read import read
from truegap.pipeline.resolve import resolve_scores


def scores_of(frame):
    return resolve_scores(read([frame], {}), {})


@pytest.fixture
def frame(world):
    frame = world(200).with_columns(answer=pl.format("{} {}", "case", "version"))
    return frame.select("case", "version", "score", "answer", human="truth")


def test_a_table_is_matched_after_its_file_is_gone(frame, tmp_path):
    path = tmp_path / "labels.csv"
    frame.select("case", "version", "human").write_csv(path)
    source = read_label_source(path)
    path.unlink()
    scores = scores_of(frame)
    assert match_labels(scores, source).values.to_list() == scores.frame["human"].to_list()


def test_an_audit_is_matched_after_its_file_is_gone(frame, tmp_path):
    path, sheet = tmp_path / "audit.db", tmp_path / "sheet.csv"
    truegap.audit.draw(frame.drop("human"), old="old", new="new", out=path, cases=20)
    truegap.audit.export(path, sheet)
    pl.read_csv(sheet, infer_schema=False).with_columns(label=pl.lit("pass")).write_csv(sheet)
    truegap.audit.import_(path, sheet, rater="rater1")
    source = read_label_source(path)
    path.unlink()
    assert match_labels(scores_of(frame), source).values.sum() == 40


def test_an_unreadable_file_matters_only_if_no_column_has_its_name(frame, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "human").write_text("")
    source = read_label_source("human")
    assert match_labels(scores_of(frame), source).columns == ("human",)
    with pytest.raises(truegap.InputError, match="empty"):
        match_labels(scores_of(frame.drop("human")), source)


def test_a_correction_pickles_without_its_tables(world, label, compare):
    result = compare(label(world(5000), 200))
    assert len(pickle.dumps(result.correction)) < 5000
    assert pickle.loads(pickle.dumps(result)).to_dict() == result.to_dict()
