"""The labelling page in Chromium, against the command as a user starts it."""

import json
import subprocess
import sys
from contextlib import contextmanager

import polars as pl
import pytest
from audit_support import drawn, history, made_up
from playwright.sync_api import expect

from truegap.audit import draw

MARKUP = "<img src=x onerror=\"document.title='run'\"><b>bold</b> &amp; </div><script>1</script>"
expect.set_options(timeout=30_000)


@contextmanager
def killed_after(audit, rater, port=0):
    """The address of `audit label`, which is then killed with no chance to tidy up."""
    words = ["audit", "label", str(audit), "--rater", rater, "--port", str(port)]
    with subprocess.Popen(
        [sys.executable, "-m", "truegap", *words], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.kill()


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        opened, errors = context.new_page(), []
        opened.on("pageerror", lambda error: errors.append(error))
        yield opened
        assert errors == []


def done(page, count):
    page.locator("#count", has_text=f"{count} of").wait_for()


def press(page, key):
    """Press a key, and wait for the page to move on."""
    before = page.locator("#count").inner_text()
    page.keyboard.press(key)
    page.evaluate(
        """(before) => new Promise((moved) => {
            const look = () => document.getElementById("count").textContent === before
                ? setTimeout(look, 5) : moved();
            look();
        })""",
        before,
    )


def test_the_whole_path_from_results_to_a_verdict(shared, cli, page, tmp_path):
    source, audit = shared / "data/evouna_nq_text.csv", tmp_path / "audit.db"
    pair = ["--old", "chatgpt", "--new", "fid"]
    table = pl.read_csv(source, infer_schema=False)
    published = {
        (row["question"], row["answer"]): row["human"] for row in table.iter_rows(named=True)
    }
    assert (
        "48 answers to label"
        in cli("audit", "draw", source, *pair, "--cases", 24, "--out", audit).stdout
    )

    def label(count, slips=0):
        for at in range(count):
            question, _, answer = page.locator("#texts .text").all_text_contents()
            press(page, "p" if (published[question, answer] == "1") != (at < slips) else "f")

    sent = []
    page.on("response", lambda response: sent.append(response))
    with killed_after(audit, "rater1") as address:
        page.goto(address)
        done(page, 0)
        label(10)
        received = " ".join(response.text() for response in sent)
    assert not any(word in received for word in ("chatgpt", '"fid', "nq0", "nq1", "nq2", "score"))
    assert len(history(audit)) == 10

    page.keyboard.press("p")
    expect(page.get_by_role("alert")).to_contain_text("Not saved")
    done(page, 10)
    with killed_after(audit, "RATER1", address.strip("/").rpartition(":")[2]):
        label(1)
        expect(page.get_by_role("alert")).to_be_hidden()
        page.reload()
        done(page, 11)
        label(37)
        expect(page.locator("#finished")).to_contain_text("You have labelled all 48 answers")

    def run(*words):
        return json.loads(cli(*words, "--json").stdout)

    one_rater = run("compare", source, *pair, "--labels", audit)
    with killed_after(audit, "rater2") as address:
        page.goto(address)
        done(page, 0)
        label(48, slips=3)
        assert run("audit", "report", audit)["counts"]["ambiguous"] == 3
        page.get_by_role("button", name="Settle 3 disagreements").click()
        expect(page.locator("#opinions li")).to_have_count(2)
        label(3)
        expect(page.locator("#finished")).to_contain_text("Every disagreement is settled")

    theirs = table.join(
        pl.DataFrame([{"case": item.case, "version": item.version} for item in drawn(audit)]),
        ["case", "version"],
    )
    card = run("audit", "report", audit)
    assert card["counts"]["failed"] == theirs.filter(score="0", human="1").height
    assert card["counts"]["ambiguous"] == 0
    assert card["raters"][0]["agreement"]["estimate"] == pytest.approx(45 / 48)
    found = run("compare", source, *pair, "--labels", audit)
    assert found["gap"] == one_rater["gap"]
    assert found["grader_gap"]["estimate"] == pytest.approx((56 - 47) / 400)
    assert found["gap"]["low"] < (49 - 64) / 400 < found["gap"]["high"]


def test_markup_stays_text_and_every_key_does_its_job(page, served, tmp_path):
    audit = tmp_path / "audit.db"
    table = made_up(9).with_columns(
        answer=MARKUP + pl.col("answer"), sql=pl.lit("x" * 400 + MARKUP)
    )
    draw(table, out=audit, show="sql", rubric=MARKUP)
    page.set_viewport_size({"width": 360, "height": 640})
    page.goto(served("audit", "label", audit, "--rater", "<i>rater1"))
    for place in (".answer", ".evidence", "#rubric-text"):
        expect(page.locator(place)).to_contain_text(MARKUP)
    assert page.locator("body :is(img, b, i, script)").count() == 0
    assert page.evaluate("main.scrollWidth <= main.clientWidth && document.body.scrollWidth <= 360")
    expect(page.get_by_role("button", name="Ambiguous")).to_be_in_viewport(ratio=1)

    page.keyboard.type("cpuff and a pause\n")
    press(page, "a")
    assert [(entry.value, entry.comment) for entry in history(audit)] == [
        (None, "puff and a pause")
    ]
    expect(page.get_by_label("Comment")).to_have_value("")
    press(page, "u")
    expect(page.get_by_label("Comment")).to_have_value("puff and a pause")

    page.keyboard.down("f")
    done(page, 1)
    page.keyboard.down("f")
    page.keyboard.up("f")
    page.get_by_role("button", name="Change the rubric").click()
    page.locator("#draft").fill("Be strict.")
    page.get_by_role("button", name="Save as a new version").click()
    expect(page.locator("#regrade")).to_contain_text("1 answer that you labelled")
    assert [entry.status for entry in history(audit)] == ["ambiguous", "withdrawn", "given"]


def test_a_long_scale_takes_a_typed_number(page, served, tmp_path):
    audit = tmp_path / "audit.db"
    draw(made_up(9).with_columns(score=pl.col("score") * 30 + 50), out=audit)
    page.goto(served("audit", "label", audit, "--rater", "rater1"))
    done(page, 0)
    page.keyboard.type("72.5")
    press(page, "Enter")
    assert [entry.value for entry in history(audit)] == [72.5]
