import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from truegap.render.blocks import Bars, Example, Examples, Grid, Headline, Interval, Intervals
from truegap.render.terminal import to_text
from truegap.render.text import wrap

NAMES = ["v1", "a_very_long_name_" * 9, "日本語のモデル名" * 7, "e\u0301tude 🙂 " * 12]


def picture(low, estimate, high):
    return to_text([Intervals("", (Interval("gap", estimate, low, high),), detectable=0.1)])


@pytest.mark.parametrize("width", [24, 40, 60, 80, 200])
@pytest.mark.parametrize("name", NAMES, ids=["short", "long", "wide", "accents"])
def test_no_line_is_wider_than_the_terminal(every_block, name, width):
    assert max(map(cell_len, to_text(every_block(name), width).splitlines())) <= width


@given(st.text("ab 語\u0301", max_size=80), st.integers(4, 30))
def test_wrapping_loses_nothing(text, width):
    assert "".join(wrap(text, width)).replace(" ", "") == text.replace(" ", "")


def test_columns_line_up_beside_wide_characters():
    lines = to_text([Grid((), (("日本語", "1"), ("abc", "22")), "lr")]).splitlines()
    assert lines == ["  日本語   1", "  abc     22"]


def test_long_names_that_differ_in_the_middle_stay_whole():
    names = [f"20250522_tools_claude-{n}-sonnet_with_a_longer_prompt" for n in (3, 4)]
    rows = tuple(Interval(name, 0.7, 0.6, 0.8, "70.0% (60.0 to 80.0)") for name in names)
    text = to_text([Intervals("", rows, gaps=False)])
    assert all(name in text for name in names)


def test_an_interval_just_clear_of_zero_is_not_drawn_touching_it():
    assert "│├" in picture(0.0001, 0.05, 0.1)
    assert "┤│" in picture(-0.1, -0.05, -0.0001)
    assert "│●" in picture(0.0001, 0.0002, 0.0003)
    assert "┼" in picture(-0.0001, 0.05, 0.1)


def test_a_missing_limit_is_an_arrow():
    assert picture(0.01, 0.05, float("inf")).endswith("─>")


def test_colour_only_when_asked():
    blocks = [Headline("WORSE", "by a lot", "bad")]
    assert to_text(blocks) == "WORSE   by a lot"
    assert to_text(blocks, colour=True) == "\x1b[1;31mWORSE\x1b[0m   by a lot"


def test_a_case_with_one_answer_shows_it_in_place_of_the_question():
    row = Example("q1", "v1", "plain", (), "Who?", (("Reference", "Curie"), ("Answer", "Marie")))
    lines = to_text([Examples("Failed", (), (row,), 1)]).splitlines()
    assert lines[1:] == ["  v1: case q1", "    reference  Curie", "    answer     Marie"]


def test_empty_blocks_show_nothing():
    assert to_text([Grid(("a",), ()), Intervals("", ()), Bars("", ())]) == ""
