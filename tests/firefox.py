"""Firefox, for the main paths of each page. Playwright can drive only its own build of it."""

import shutil

import pytest


@pytest.fixture(scope="module")
def firefox(needs):
    """A Selenium driver. `wait(condition)` polls until a function of the driver gives a value."""
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    driver = shutil.which("geckodriver")
    needs(program and driver, "needs firefox and geckodriver on the PATH")
    from selenium import webdriver
    from selenium.webdriver.support.wait import WebDriverWait

    options = webdriver.FirefoxOptions()
    options.binary_location = program
    options.add_argument("-headless")
    # With both paths given, Selenium looks for nothing to download.
    running = webdriver.Firefox(options, webdriver.FirefoxService(driver))
    running.set_window_size(1100, 900)
    running.wait = WebDriverWait(running, 20, poll_frequency=0.05).until
    yield running
    running.quit()
