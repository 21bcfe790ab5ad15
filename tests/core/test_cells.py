import polars as pl
import pytest

from truegap.core.cells import NotANumber, to_numbers


def test_an_unknown_word_raises_an_error_that_holds_its_row():
    with pytest.raises(NotANumber, match='row 2: the score "meh" is not a number') as caught:
        to_numbers(pl.Series(["1", "1", "meh"]), lambda row: f"row {row}")
    assert caught.value.row == 2
