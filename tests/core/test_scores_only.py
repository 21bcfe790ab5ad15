"""Narrowing the table of scores to some of its versions."""

import polars as pl
import pytest

from truegap.core.run import Run
from truegap.core.scores import Scores
from truegap.core.spec import Metric, Scale


@pytest.mark.parametrize("versions", [("c", "a"), ("c", "b", "a")])
def test_only_keeps_the_runs_of_those_versions_in_their_order(versions):
    frame = pl.DataFrame({"case": "1", "version": ["a", "b", "c"], "score": 1.0})
    runs = tuple(map(Run, "abc"))
    scores = Scores(frame, ("a", "b", "c"), Metric("score", Scale(0, 1)), (), runs=runs)
    assert tuple(run.version for run in scores.only(versions).runs) == versions
