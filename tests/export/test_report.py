import re
import shutil
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

from rulewood._export.report import page as report
from rulewood._export.report.chart import Scale
from tests.results.tables import (
    AWKWARD,
    MINED,
    awkward_rules,
    itemsets_on,
    random_rules,
    rules_on,
    shop_rules,
)


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a table's report, and fails on any script error, dialog or further request."""

    @contextmanager
    def open_report(table):
        path, troubles = tmp_path / "report.html", []
        table.write(path)
        with browser.new_context(offline=True) as context:
            page = context.new_page()
            page.on("pageerror", lambda error: troubles.append(error))
            page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
            page.on("request", lambda request: request.url == path.as_uri() or troubles.append(request.url))
            page.goto(path.as_uri())
            yield page
        assert troubles == []

    return open_report


def column(page, name):
    at = page.locator("th").all_text_contents().index(name) + 1
    return [text.strip() for text in page.locator(f"tbody tr:visible td:nth-child({at})").all_text_contents()]


def test_sorting_and_filtering(opened):
    with opened(shop_rules()) as page:
        assert page.locator("circle").count() == 3
        page.click("th:has-text('conviction')")
        assert column(page, "conviction") == ["inf", "2.500", "1.000", "NaN"]
        page.click("th:has-text('conviction')")
        assert column(page, "conviction") == ["1.000", "2.500", "inf", "NaN"]
        page.fill("#item", " B")
        assert column(page, "antecedent") == ["a", "b", "a q"]
        page.select_option("#side", label="the antecedent")
        assert column(page, "antecedent") == ["b"]
        assert page.text_content("#status") == "1 of 4 rows"
        assert page.locator("circle:not(.out)").count() == 1
        page.click("circle:not(.out)")
        assert page.locator("tr.chosen .item").all_text_contents() == ["b", "a"]


def test_a_clicked_item_finds_only_itself(opened):
    with opened(itemsets_on([["milk", "buttermilk"]], ["milk", "buttermilk"])) as page:
        page.fill("#item", "milk")
        assert column(page, "items") == ["milk", "buttermilk"]
        page.click("tbody .item >> nth=0")
        assert column(page, "items") == ["milk"]


def test_items_stay_text(opened):
    with opened(awkward_rules()._with_columns({"<b>x</b>": np.arange(len(AWKWARD))})) as page:
        assert set(page.locator("tbody .item").all_text_contents()) == set(AWKWARD)
        assert column(page, "note") == AWKWARD
        assert page.locator("img, b").count() == 0


def test_statistics_are_shown_explained_and_filtered(opened):
    added = {
        "store": ["north", "south", None],
        "p_adjusted": [0.001, 0.2, 0.05],
        "lift_low": [1.0] * 3,
        "lift_high": [2.0] * 3,
        "distinct_count": [1, 4, 2],
        "change_p_value": [0.01, 0.5, 0.5],
        "verdict": ["weaker", "held", "held"],
    }
    rules = rules_on(["ab", "a"], [("a", "b")] * 3, replace(MINED, group_columns=("store",)), **added)
    with opened(rules) as page:
        figures = page.locator(".figures li").all_text_contents()
        assert {
            "2 with p_adjusted ≤ 0.05",
            "1 with a distinct_count of 1",
            "2 held",
            "3 groups by store",
        } <= set(figures)
        assert set(page.locator("dt").all_text_contents()) == set(rules.columns)
        page.get_by_label("verdict").select_option("held")
        assert column(page, "distinct_count") == ["4", "2"]
        page.get_by_label("store").select_option("south")
        assert column(page, "distinct_count") == ["4"]


@pytest.mark.parametrize("rows", [slice(0), slice(1), slice(2, 3)])
def test_tables_with_little_to_draw(opened, rows):
    with opened(shop_rules()[rows]) as page:
        assert page.locator("tbody tr").count() == len(shop_rules()[rows])
        assert "nan" not in page.inner_html("svg").lower()


def test_a_large_table_lists_its_best_rows_and_says_so(monkeypatch):
    monkeypatch.setattr(report, "MAX_ROWS", 20)
    rules = random_rules(5000)
    page = report.report_page(rules)
    assert "Showing 20 of 5,000 rules: the best 10 by lift, and the best of the rest by leverage" in page
    assert page.count("<tr>") == 21
    values = set(map(float, re.findall(r'data-value="(.+?)"', page)))
    assert {*np.sort(rules["lift"])[-10:], *np.sort(rules["leverage"])[-10:]} <= values
    assert "rules: the best by confidence." in report.report_page(rules.sort("confidence"))


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([0.5, 1], "0.5 0.6 0.7 0.8 0.9 1"),
        ([0.001, 0.07], "0.001 0.002 0.005 0.01 0.02 0.05"),
        ([3, np.inf], "3"),
    ],
)
def test_ticks_are_round(values, labels):
    assert [label for _, label in Scale.of("x", np.array(values)).ticks()] == labels.split()
