"""Gaps in published results that any statistician would call plain."""

import polars as pl
import pytest
from scipy import stats

import truegap


@pytest.mark.parametrize(
    ("metric", "old"), [("bertscore", "gpt"), ("rouge_l", "ctrl"), ("meteor", "roberta")]
)
def test_a_gain_in_a_fine_grained_metric_gets_about_the_paired_t_interval(shared, metric, old):
    path = shared / "data" / "hanna_metrics.csv"
    stories = pl.read_csv(path).sort("case")
    new_scores, old_scores = (stories.filter(version=name)[metric] for name in ("gpt-2", old))
    expected = stats.ttest_rel(new_scores, old_scores).confidence_interval()
    result = truegap.compare(path, old=old, new="gpt-2", metric=metric)
    assert result.verdict == "better"
    assert (result.gap.low, result.gap.high) == pytest.approx(expected, abs=0.001)


def test_111_broken_and_17_fixed_in_twelve_repositories_is_worse(shared):
    result = truegap.compare(
        shared / "data" / "swebench_verified.csv",
        old="20250807_openhands_gpt5",
        new="20241029_openhands-codeact-2.1-sonnet-20241022",
    )
    assert (result.verdict, result.clusters) == ("worse", 12)
