import pytest

import rulewood as rw
from tests.export.report.browser import Browser


@pytest.fixture(scope="package", params=["chromium", "firefox"])
def running_browser(request, tmp_path_factory):
    browser = Browser(request.param, tmp_path_factory.mktemp(request.param))
    yield browser
    browser.driver.quit()


@pytest.fixture
def browser(running_browser):
    """One browser serves every test, and any error in a page's script fails the test."""
    running_browser.errors.clear()
    yield running_browser
    assert running_browser.errors == []


@pytest.fixture(scope="package")
def groceries(shared):
    db = rw.from_baskets(shared / "data/baskets/groceries.csv")
    return rw.mine_rules(db, min_support=0.001, min_confidence=0.3)
