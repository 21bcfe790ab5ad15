"""A rater's hands, for the labelling page in Chromium."""

import pytest
from playwright.sync_api import expect

MARKUP = "<img src=x onerror=\"document.title='run'\"><b>bold</b> &amp; </div><script>1</script>"
expect.set_options(timeout=15_000)


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        context.set_default_timeout(15_000)
        errors = []
        context.on("weberror", lambda error: errors.append(error.error))
        yield context.new_page()
        assert errors == []


def done(page, count):
    """Wait until the page shows this progress, and takes a label."""
    expect(page.locator("[aria-busy=false] #count")).to_contain_text(f"{count} of")


def press(page, key):
    """Press a key, and wait for the page to move on."""
    before = page.locator("#count").inner_text()
    page.keyboard.press(key)
    page.evaluate(
        """(before) => new Promise((moved, stuck) => {
            const still = () => document.getElementById("count").textContent === before
                || document.body.ariaBusy === "true";
            const look = () => still() ? setTimeout(look, 5) : moved();
            look();
            setTimeout(stuck, 15000, "The page did not move on.");
        })""",
        before,
    )
