"""A result's table as a data frame."""

from dataclasses import dataclass

import pytest

from truegap.render.result import Result
from truegap.stats.estimate import Estimate


@dataclass(frozen=True, kw_only=True, repr=False)
class Table(Result):
    rows: tuple

    def frame_rows(self):
        return self.rows


def test_an_estimate_becomes_three_columns_even_where_the_first_row_has_none():
    rows = (
        {"version": "a", "gap": None},
        {"version": "b", "gap": Estimate(0.5, 0.25, float("inf"), "t")},
    )
    assert Table(rows=rows).to_frame().to_dicts() == [
        {"version": "a", "gap": None, "gap_low": None, "gap_high": None},
        {"version": "b", "gap": 0.5, "gap_low": 0.25, "gap_high": None},
    ]


def test_a_result_with_no_table_says_what_to_use():
    with pytest.raises(TypeError, match="to_dict"):
        Result().to_frame()
