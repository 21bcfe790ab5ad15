from truegap.render.blocks import Detail, Grid, Headline, Interval, Intervals, Text
from truegap.render.markdown import to_markdown


def test_the_decision_comes_first_and_detail_is_left_out():
    blocks = [Headline("WORSE", "v2 is -5 points", "bad"), Detail((Text("more"),))]
    assert to_markdown(blocks) == "### ❌ WORSE\n\nv2 is -5 points"


def test_detail_can_give_a_comment_something_shorter():
    assert to_markdown([Detail((Text("long"),), instead=(Text("short"),))]) == "short"


def test_a_forest_plot_becomes_a_table():
    chart = Intervals("Slices", (Interval("sql", -0.1, -0.2, 0, "-10 (-20 to 0)"),))
    assert "| sql | -10 (-20 to 0) |" in to_markdown([chart])


def test_a_long_table_fits_a_comment_and_says_what_it_left_out():
    text = to_markdown([Grid(("case", "text"), (("id", "x" * 9000),) * 5000)])
    assert len(text) < 65536
    assert text.endswith("And 4,950 more.")
