"""The review page, in a browser: deciding, remembering, and a list that `exclude` reads back."""

import polars as pl
import pytest

import truegap

AWKWARD = [
    "007",
    "a, b",
    '"quoted"',
    "two\nlines",
    "tab\there",
    '"a\\nb"',
    "#1",
    "<b>é</b>",
    "a  b",
]
SCRIPT = "<img src=x onerror=alert(1)></script>"


def results(ids):
    rows = [
        {"case": case, "reference": f"key {n}", "answer": f"{SCRIPT}{n}", "score": 0}
        for n, case in enumerate(ids)
    ]
    rows += [{"case": f"ok{n}", "reference": "x", "answer": "x", "score": 1} for n in range(20)]
    return pl.DataFrame([row | {"version": version} for row in rows for version in "uvw"])


@pytest.fixture
def visit(browser, tmp_path):
    context = browser.new_context(offline=True)

    def visit(result, text=True, width=1100):
        result.save_html(path := tmp_path / "review.html", text)
        page = context.new_page()
        page.trouble = []
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda problem: page.trouble.append(str(problem)))
        page.set_viewport_size({"width": width, "height": 700})
        page.goto(path.as_uri())
        return page

    yield visit
    context.close()


def press(page, keys):
    for key in keys:
        page.keyboard.press(key)


def saved(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Save the list").click()
    return download.value.path()


def test_the_first_case_is_selected_and_an_empty_list_is_pointed_out(visit):
    page = visit(truegap.check(results(["a", "b"])))
    press(page, "s")
    assert saved(page).read_text().split() == []
    assert "list is empty" in page.get_by_role("status").inner_text()
    press(page, "x")
    assert saved(page).read_text() == "b\n"


def test_decisions_by_key_or_click_outlast_a_reload(visit):
    page = visit(truegap.check(results(["a", "b", "c", "d"])))
    press(page, "xsxku")
    page.get_by_role("group", name="Decision on d").get_by_label("Exclude").check()
    page.reload()
    assert page.get_by_role("status").inner_text() == "3 of 4 decided; 2 to exclude"
    assert saved(page).read_text() == "a\nd\n"


def test_awkward_ids_are_read_back_exactly_and_text_stays_text(visit):
    rows = results([*AWKWARD, "~kept"])
    page = visit(truegap.check(rows), width=360)
    press(page, "x" * len(AWKWARD))
    assert page.get_by_text(SCRIPT).count() >= len(AWKWARD)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    after = truegap.check(rows, exclude=saved(page))
    assert [each.case for each in after.suspects] == ["~kept"]
    assert (after.cases, page.trouble) == (21, [])


def test_a_list_saved_without_text_excludes_cases_whose_ids_are_questions(visit):
    rows = results(["Who wrote Emma, and when?", "Who wrote Dune?"]).rename({"case": "question"})
    page = visit(truegap.check(rows), text=False)
    press(page, "x")
    path = saved(page)
    assert "Dune" not in page.content() + path.read_text()
    assert [each.case for each in truegap.check(rows, exclude=path).suspects] == [
        "Who wrote Emma, and when?"
    ]


def test_a_second_review_keeps_the_cases_of_the_first(visit):
    page = visit(truegap.check(results(["a", "b"]), exclude=["a"]))
    press(page, "jkx")
    assert saved(page).read_text() == "a\nb\n"
