"""Markup, pipes, formulas and terminal escapes in ids, names and answers stay text."""

import csv
import json
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from truegap.core.messages import Note
from truegap.render.blocks import Command, Grid, Heading, Text
from truegap.render.charts import to_charts
from truegap.render.html import to_fragment, to_page
from truegap.render.markdown import escape, to_markdown
from truegap.render.terminal import to_text

AWKWARD = [
    "<script>alert(1)</script><img src=x onerror=alert(1)>",
    "\"'></title></style></svg><!-- ]]> &amp;",
    "a|b \\| c\n| d | e |\n# f",
    "**b** _i_ ~~s~~ `c` [l](x) ![i](x)",
    "=SUM(A1:A9) $x^2$ $$y$$",
    "\x1b[2J\x1b]0;title\x07\rBETTER\x9b1m\u202e\x08\uffff",
    "{{7*7}} {0} %s",
]
CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags |= {tag, *(f"{tag} {name}" for name, _ in attrs)}

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("text", AWKWARD)
def test_no_output_gains_an_element_or_a_control_code(every_block, text):
    def outputs(text):
        blocks = [*every_block(text), Command(text)]
        page = to_page(blocks, [(text, text, text)], text)
        charts = "".join(to_charts(blocks).values())
        return page, to_fragment(blocks), MARKDOWN.render(to_markdown(blocks)), charts

    for awkward, plain in zip(outputs(text), outputs("plain " * 20), strict=True):
        assert Parsed(awkward).tags <= Parsed(plain).tags | {"wbr", "br"}
        assert awkward.count("<script") == plain.count("<script")
        assert not CONTROL.search(awkward)
    assert not CONTROL.search(to_text([*every_block(text), Command(text)]))
    assert len([ElementTree.fromstring(svg) for svg in to_charts(every_block(text)).values()]) == 4


PIECES = st.sampled_from([*"\\`*_[]()<>|~&$#@:!-+=.1a ", "www.", "://", "&lt;", "```", "---"])


@given(st.lists(PIECES, min_size=1, max_size=12).map("".join).filter(str.strip))
def test_markdown_shows_exactly_the_text_that_it_was_given(text):
    for block in (Text(text), Heading(text), Grid((), ((text,),)), Note("", text)):
        shown = Parsed(MARKDOWN.render(to_markdown([block]))).text
        assert shown.replace("⚠️", "").removeprefix("Details, and  1 caveat").strip() == text.strip()


@pytest.mark.parametrize(
    "word", ["@team", "#12", "GH-12", "https://example.com", "www.example.com", ":tada:", "$x$"]
)
def test_markdown_mentions_nobody_and_links_nowhere(word):
    assert escape(f"see {word} now") == f"see `{word}` now"


@pytest.fixture
def awkward_results(tmp_path):
    path = tmp_path / "results.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(
            ["case", "version", "score", "topic", "question", "answer", "human", "date"]
        )
        for score, version in enumerate([AWKWARD[0], AWKWARD[2] + AWKWARD[5]]):
            date = f"2026-03-0{score + 1}"
            writer.writerows([text, version, score, *[text] * 3, 1, date] for text in AWKWARD)
    return path


def test_an_awkward_file_stays_text_from_end_to_end(cli, awkward_results, tmp_path, visit):
    words = ["compare", awkward_results, "--old", AWKWARD[0], "--show-cases", "--by", "topic"]
    terminal = cli(*words, "--html", tmp_path / "report.html", color=True)
    assert terminal.exit_code == 0
    assert not CONTROL.search(terminal.stdout)
    assert json.loads(cli(*words, "--json").stdout)["old"]["version"] == AWKWARD[0]
    comment = Parsed(MARKDOWN.render(cli(*words, "--markdown").stdout))
    assert not {"script", "img", "a", "em", "s", "h1"} & comment.tags
    page = visit((tmp_path / "report.html").read_text("utf-8"), width=320)
    assert AWKWARD[0] in page.locator("h1").inner_text()
    assert AWKWARD[0] in page.locator(".tg-text").all_text_contents()
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    assert page.trouble == []


@pytest.mark.parametrize(
    "command", ["score --by topic", "rank", "history", "describe", "audit report --labels human"]
)
def test_the_other_commands_keep_it_text_too(cli, awkward_results, tmp_path, command):
    words = [*command.split(), awkward_results]
    terminal = cli(*words, "--html", tmp_path / "report.html", color=True)
    assert terminal.exit_code == 0, terminal.stderr
    assert "<img" in terminal.stdout
    assert not CONTROL.search(terminal.stdout + terminal.stderr)
    assert "<img" not in (tmp_path / "report.html").read_text("utf-8")
    assert "<img" not in MARKDOWN.render(cli(*words, "--markdown").stdout)
