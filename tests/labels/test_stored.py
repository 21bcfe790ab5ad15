import polars as pl
import pytest
from scipy import stats

import truegap
from truegap.stats.estimate import z_quantile


@pytest.fixture
def frame(world):
    frame = world(rates=(0.6, 0.75), false_pass=(0.5, 0.05))
    return frame.with_columns(answer=pl.format("{}: {} says {}", "case", "version", "truth"))


@pytest.fixture
def audit(tmp_path):
    return tmp_path / "audit.db"


def fill(audit, most=None):
    """Label the drawn answers, whose text gives the truth away; return those texts."""
    path = audit.with_suffix(".csv")
    path.unlink(missing_ok=True)
    truegap.audit.export(audit, path)
    sheet = pl.read_csv(path, infer_schema=False).head(most or 10**6)
    sheet.with_columns(label=pl.col("answer").str.tail(1)).write_csv(path)
    truegap.audit.import_(audit, path, rater="rater1")
    return sheet["answer"].to_list()


def draw(frame, audit, **options):
    truegap.audit.draw(frame.drop("truth"), old="old", new="new", out=audit, **options)


def test_a_finished_audit_gives_what_its_labels_give_as_a_column(frame, audit, label, compare):
    draw(frame, audit, cases=200)
    # The first round leaves a fifth of the 5% for any later ones.
    column = compare(label(frame, pl.col("answer").is_in(fill(audit))), confidence=0.96)
    result = compare(frame, labels=audit)
    assert (result.verdict, result.correction.grader_verdict) == ("better", "worse")
    assert (result.gap.low, result.gap.high) == pytest.approx((column.gap.low, column.gap.high))


def test_a_second_round_is_judged_more_strictly(frame, audit, label, compare, codes):
    draw(frame, audit, cases=100)
    texts = fill(audit)
    truegap.audit.draw(out=audit, add=100)
    column = label(frame, pl.col("answer").is_in(texts + fill(audit)))
    result = compare(frame, labels=audit)
    assert result.gap.margin == pytest.approx(compare(column, confidence=0.99).gap.margin)
    assert "label_rounds" in codes(result)


def test_a_look_before_the_round_is_finished_is_judged_more_strictly(frame, audit, compare):
    draw(frame, audit, cases=200)
    fill(audit, most=300)
    labels = compare(frame, labels=audit).correction.labels
    expected = stats.norm.isf(0.04 / 4) * (200 / labels.cases) ** 0.5
    assert z_quantile(1 - labels.confidence) == pytest.approx(expected, abs=1e-3)


def test_an_audit_by_task_type_corrects_the_whole_and_each_slice(frame, audit, compare):
    frame = frame.with_columns(topic=pl.col("n") % 4)
    draw(frame, audit, cases=300, by="topic")
    fill(audit)
    result = compare(frame, labels=audit, by="topic")
    gaps = [row.gap for row in result.slices.slices]
    assert result.gap.low < 0.15 < result.gap.high
    assert result.gap.estimate == pytest.approx(sum(gap.estimate for gap in gaps) / 4)


def test_a_version_outside_the_audit_gets_no_borrowed_correction(frame, audit):
    draw(frame, audit, cases=100)
    fill(audit)
    third = frame.filter(version="old").with_columns(version=pl.lit("third"))
    result = truegap.score(pl.concat([frame, third]).drop("truth"), labels=audit)
    scores = {row.version: row.score for row in result.versions}
    assert (scores["third"].low, scores["third"].high) == (0, 1)
    assert scores["old"].low < 0.6 < scores["old"].high < scores["old"].low + 0.2
