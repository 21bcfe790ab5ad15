"""Narrowing the table of scores to some of its versions."""

import pytest
from scores_support import read


@pytest.mark.parametrize("versions", [("c", "a"), ("c", "b", "a")])
def test_only_keeps_the_runs_of_those_versions_in_their_order(versions):
    scores = read([[{"case": 1, "version": name, "score": 1} for name in "abc"]], {})
    assert tuple(run.version for run in scores.only(versions).runs) == versions
