"""Filters, order, the chart and the address, against the table's own values."""

from urllib.parse import parse_qsl, urlencode

import numpy as np
import pytest

import rulewood as rw
from rulewood._results import report
from rulewood._results.patterns import Origin
from tests.export.report.samples import (
    assert_rows,
    by_store,
    chain,
    compared,
    count_line,
    holds,
    mined,
    shop,
    unchanged,
    with_catalogue,
)
from tests.results.tables import random_rules, rules_on, shop_rules

pytestmark = pytest.mark.slow
Keys = pytest.importorskip("selenium.webdriver").Keys

ROWS_OF_COLOURED_PIXELS = """
const canvas = document.querySelector("canvas");
const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
const found = [];
for (let y = 0; y < 200; y++) {
  for (let x = 56; x < canvas.width; x++) {
    const [red, green, blue, alpha] = data.subarray(4 * (y * canvas.width + x));
    if (alpha === 255 && green - red > 15 && blue - red > 20) found.push(y);
  }
}
return found;
"""


def test_every_groceries_rule_can_be_found(browser, groceries):
    page = browser.open(groceries)
    assert page.status == "13,770 of 13,770 rules"
    assert len(page.texts("tbody tr")) == 50
    assert_rows(page, groceries.sort("lift"))

    page.click("th[data-column=confidence] button")
    assert page.cells("confidence").count("100%") == np.count_nonzero(groceries["confidence"] == 1) == 28
    assert_rows(page, groceries.sort("confidence"))

    # The top left dot is at confidence 1 and the least count.
    page.click_at("canvas", 62, 10)
    on_the_spot = (groceries["confidence"] == 1) & (groceries["count"] == 10)
    assert page.status == count_line(on_the_spot)
    assert_rows(page, groceries[on_the_spot])

    page.click("#conditions button")
    page.type("#consequent-picker", "yogurt" + Keys.ENTER)
    assert page.status == count_line(holds(groceries, "consequent", "yogurt")) == "1,830 of 13,770 rules"

    page.go("consequent=yogurt&min_confidence=0.6&min_count=12&sort=lift")
    yogurt = groceries.containing(consequent="yogurt")
    expected = yogurt[(yogurt["confidence"] >= 0.6) & (yogurt["count"] >= 12)]
    assert (expected["confidence"] == 0.6).any()
    assert page.status == f"{len(expected)} of 13,770 rules"
    assert_rows(page, expected.sort("lift"))


def test_items_are_whole_and_every_condition_holds(browser):
    rules = mined()
    page = browser.open(rules, "antecedent=ham")
    ham = holds(rules, "antecedent", "ham")
    assert page.status == count_line(ham)
    assert page.go("antecedent=ham&antecedent=milk").status == count_line(
        ham & holds(rules, "antecedent", "milk")
    )
    either = holds(rules, "antecedent", "salt + pepper") | holds(rules, "consequent", "salt + pepper")
    assert page.go("item=salt%20+%20pepper").status == count_line(either)
    page.go(urlencode({"item": "salt + pepper", "consequent": "crème fraîche"}))
    found = rules[either & holds(rules, "consequent", "crème fraîche")].sort("lift")
    is_exact = np.array([len(items) == 1 for items in found["antecedent"]])
    assert_rows(page, found[np.argsort(~is_exact, kind="stable")])

    assert page.go("item=creme").status == count_line(np.zeros(len(rules)))
    assert page.text("#problems") == "No item in this report is called “creme”. Did you mean “crème fraîche”?"
    page.go("min_lfit=2&min_lift=x&sort=nothing&colour=red")
    assert page.text("#problems").count("was ignored") == 4


def test_bounds_and_order_agree_with_the_table_to_the_last_bit(browser):
    rules = mined().with_measures("phi")
    page = browser.open(rules)
    for name in rules.columns[2:]:
        middle = np.sort(rules[name])[len(rules) // 2].item()
        assert page.go(urlencode({f"min_{name}": middle, "sort": name})).status == count_line(
            rules[name] >= middle
        )
        assert_rows(page, rules[rules[name] >= middle].sort(name))
        assert page.go(urlencode({f"max_{name}": middle})).status == count_line(rules[name] <= middle)
    assert_rows(page.go("sort=antecedent"), rules.sort("antecedent"))
    assert_rows(page.go("sort=consequent&order=ascending"), rules.sort("consequent", descending=False))


def test_a_typed_percentage_is_exact(browser):
    # 57 / 100 is not 57 * 0.01, and 3 / 5 is not 60 * 0.01.
    baskets = ["ab"] * 57 + ["a"] * 43 + ["cd"] * 3 + ["c"] * 2
    page = browser.open(rules_on(baskets, [("a", "b"), ("c", "d"), ("b", "a")]))
    page.type("[name=min_confidence]", "57")
    assert (page.view, page.status) == ("min_confidence=0.57", "3 of 3 rules")
    page.type("[name=max_confidence]", "60,0 %")
    assert page.status == "2 of 3 rules"
    assert page.go("min_confidence=0.6").status == "2 of 3 rules"
    assert page.find("[name=min_confidence]").get_property("value") == "60"
    page.choose("#add-range", "antecedent_count")
    page.type("[name=max_antecedent_count]", "5")
    assert page.cells("antecedent_count") == ["5"]


def test_a_bound_shows_its_unit_and_says_what_it_made_of_the_text(browser):
    page, box = browser.open(mined()), "[name=min_confidence]"

    def typed(text):
        page.type(box, Keys.BACKSPACE * 6 + text)
        return page.view, "".join(page.texts(".hint"))

    assert typed("0.6") == ("min_confidence=0.006", "That is 0.6%. For 60%, type 60.")
    assert page.text(f"{box} + .unit") == "%"
    assert typed(">60") == ("min_confidence=0.6", "")
    view, hint = typed("60x")
    assert (view, page.find(box).get_attribute("aria-invalid")) == ("min_confidence=0.6", "true")
    assert hint.startswith("“60x” was not applied")
    assert "at most" in typed("<60")[1]


def test_a_word_never_stays_in_a_box(browser):
    rules = mined()
    page = browser.open(rules)
    page.type("#consequent-picker", "butte" + Keys.TAB)
    assert page.view == "consequent=butter"
    page.type("#antecedent-picker", "tea")
    with_both = rules.containing(antecedent="tea", consequent="butter")
    assert page.texts("[role=option] .note") == [f"{len(with_both)} rules"]
    page.click("h1")
    page.type("#item-picker", "no such" + Keys.TAB)
    assert page.status == f"{len(with_both)} of {len(rules):,} rules"
    assert [page.find(f"#{key}-picker").get_property("value") for key in ("item", *rules._SIDES)] == [""] * 3
    page.go("item=ham&item=tea&item=jam").double_click("#conditions button")
    assert page.view == "item=tea&item=jam"


def test_a_dot_is_named_where_it_is_and_the_chart_stays(browser):
    rules = rules_on(["ab"] * 5 + ["cd"] * 9 + ["c"] * 9, [("a", "b")] + [("c", "d")] * 60)
    page = browser.open(rules)
    page.run("document.querySelector('canvas').scrollIntoView({block: 'center'})")
    chart = page.box("canvas")
    page.click_at("canvas", 62, 10)
    assert (page.status, page.box("canvas")) == ("1 of 61 rules", chart)
    assert page.text("#pointed") == "a → b Baskets: 5, How often: 100%"
    assert chart["top"] < page.box("#pointed > div")["top"] < chart["top"] + 40


def test_the_keyboard_reaches_the_chart_and_leaves_no_list_open(browser):
    page = browser.open(rules_on(["ab"] * 5 + ["cd"] * 9 + ["c"] * 9, [("a", "b"), ("c", "d")]))
    page.type("#download", Keys.TAB)
    page.press(Keys.RIGHT, Keys.RIGHT)
    assert page.text("#pointed").startswith("c → d")
    page.press(Keys.ENTER)
    assert page.cells("antecedent") == [["c"]]
    page.type("#chooser summary", Keys.ENTER)
    assert page.texts("#columns label")
    page.press(Keys.TAB * 15)
    assert not page.texts("#columns label")


def test_undefined_values_are_last_and_meet_no_bound(browser):
    page = browser.open(shop_rules(), "sort=conviction")
    assert page.cells("conviction") == ["∞", "2.50×", "1.00×", "–"]
    page.click("th[data-column=conviction] button")
    assert page.cells("conviction") == ["1.00×", "2.50×", "∞", "–"]
    assert page.go("max_conviction=inf").status == "3 of 4 rules"


def test_the_keyboard_alone_filters_sorts_and_turns_pages(browser):
    rules = mined()
    page = browser.open(rules)

    def tab_to(selector):
        for _ in range(40):
            if page.run("return document.activeElement.matches(arguments[0])", selector):
                return
            page.press(Keys.TAB)
        pytest.fail(f"Tab does not reach {selector}")

    tab_to("#antecedent-picker")
    page.press("ham")
    assert page.texts("[role=option] bdi") == ["ham", "hamburger meat"]
    page.press(Keys.DOWN, Keys.ENTER, "CREME")
    assert page.texts("[role=option] bdi") == ["crème fraîche"]
    page.press(Keys.ENTER)
    tab_to("th[data-column=count] button")
    page.press(Keys.ENTER, Keys.ENTER)
    view = [("antecedent", "hamburger meat"), ("antecedent", "crème fraîche"), ("sort", "count")]
    assert parse_qsl(page.view) == [*view, ("order", "ascending")]
    expected = rules.containing(antecedent="hamburger meat").containing(antecedent="crème fraîche")
    expected = expected.sort("count", descending=False)
    assert_rows(page, expected)
    tab_to("#next")
    page.press(Keys.ENTER)
    assert_rows(page, expected[50:])

    page.driver.refresh()
    assert_rows(page, expected)
    page.driver.back()
    page.wait(lambda: page.texts("#reverse") == ["Highest first ↓"])
    assert parse_qsl(page.view) == view


def test_a_filter_returns_to_the_top_and_the_chart_follows(browser):
    rules = mined().sort("lift")
    page = browser.open(rules)
    every_dot = page.run(ROWS_OF_COLOURED_PIXELS)
    page.click("#next")
    page.click("tbody:last-child [data-column=consequent] .item")
    item = rules["consequent"][99][0]
    assert_rows(page, rules.containing(consequent=item))
    assert 0 < page.run("return document.querySelector('tbody').getBoundingClientRect().top") < 800
    page.go("min_confidence=0.8")
    dots = page.run(ROWS_OF_COLOURED_PIXELS)
    assert 0 < len(dots) < len(every_dot) / 2
    assert max(dots) < 80 < max(every_dot)


def test_a_few_columns_come_first_and_the_rest_on_request(browser):
    page = browser.open(mined().sort("count"))
    assert page.texts("th code") == ["antecedent", "consequent", "count", "support", "confidence", "lift"]
    assert page.text("th[aria-sort=descending]") == "Baskets count"
    page.click("#chooser summary")
    page.click("[name=show_jaccard]")
    page.click("[name=show_support]")
    page.driver.refresh()
    assert page.texts("th code")[2:] == ["count", "confidence", "lift", "jaccard"]
    assert page.texts("dt") == page.texts("th")
    assert page.cells("jaccard")[0] == f"{mined().sort('count')['jaccard'][0]:.1%}"


def test_a_comparison(browser):
    table = compared()
    page = browser.open(table)
    assert page.texts("th span")[2:6] == ["Before", "After", "Change", "Verdict"]
    change = table["confidence"] - table["confidence_before"]
    changed = np.isin(table["verdict"], ["weaker", "stronger"])
    largest = table[changed][np.argsort(-abs(change[changed]), kind="stable")]
    assert len(largest) > 50
    assert page.text(".conclusion").startswith(f"{len(largest)} of {len(table):,} rules changed")
    assert_rows(page, largest)
    before, after = largest["confidence_before"][0], largest["confidence"][0]
    assert page.cells("confidence_change")[0] == f"{100 * (after - before):+.1f} pts"
    weaker, stronger = (table["verdict"] == verdict for verdict in ("weaker", "stronger"))
    assert f"{weaker.sum()} weaker" in page.texts(".figures li")
    page.click(".figures a[href$=weaker]")
    page.wait(lambda: page.status == count_line(weaker))
    page.choose("[name=is_verdict]", "stronger")
    assert page.status == count_line(stronger)
    assert set(page.cells("verdict")) == {"stronger"}
    page = browser.open(unchanged())
    assert page.cells("antecedent") == [["e"], ["a"], ["c"]]
    assert "held" not in page.cells("verdict")


def test_one_rule_by_store_comes_first_with_its_stores_in_order(browser):
    page = browser.open(chain(odd_store=17), "antecedent=tea&consequent=jam")
    assert (page.cells("antecedent")[0], page.cells("consequent")[0]) == (["tea"], ["jam"])
    stores = [f"Store {number}" for number in range(1, 41)]
    assert page.cells("store")[:40] == page.find("[name=is_store]").text.split("\n")[1:] == stores
    assert page.cells("standing")[:40] == [""] * 16 + ["higher"] + [""] * 23


def test_the_groups_of_a_rule_stay_together(browser):
    table = by_store()
    page = browser.open(table, "sort=confidence")
    assert page.status == "750 of 750 rules, in 2,250 of 2,250 rows"
    assert np.sort(np.reshape(page.cells("store"), (-1, 3))).tolist() == [["centre", "north", "south"]] * 17
    rows = page.downloaded_rows()
    rules = [(row["antecedent"], row["consequent"]) for row in rows]
    assert rules[::3] == rules[1::3] == rules[2::3]
    assert [float(row["confidence"]) for row in rows[::3]] == sorted(
        table["confidence"].reshape(-1, 3).max(axis=1), reverse=True
    )
    passes = table["lift"] >= 1.5
    page.go("min_lift=1.5&sort=lift&order=ascending")
    assert page.status == f"{count_line(passes.reshape(-1, 3).any(axis=1))}, in {count_line(passes, 'rows')}"
    assert "2 of its 3 groups" in page.texts("td .note")
    page.choose("[name=is_store]", "north")
    assert page.status.endswith(count_line(passes & (table["store"] == "north"), "rows"))


def test_groups_by_two_columns_with_a_missing_value(browser):
    groups = {"store": ["north", None, "north"] * 2, "year": [2025, 2025, 2026] * 2}
    rules = [("a", "b")] * 3 + [("b", "a")] * 3
    page = browser.open(rules_on(["ab", "a"], rules, Origin(group_columns=tuple(groups)), **groups))
    assert page.texts(".figures li")[:3] == ["2 rules", "3 groups by store and year", "6 baskets"]
    assert page.go("is_store=").status == "2 of 2 rules, in 2 of 6 rows"
    assert page.go("is_store=north&min_year=2026").cells("year") == ["2026", "2026"]


def test_tables_with_little_to_draw(browser):
    for rows in (slice(1), slice(2, 3), slice(3, 4)):
        page = browser.open(shop_rules()[rows])
        page.click_at("canvas", 500, 100)
        assert page.status == "1 of 1 rule"
    assert page.cells("antecedent") == [[]]
    assert "no rules to show" in browser.open(shop_rules()[:0]).text(".notice")


def test_itemsets(browser):
    table = rw.mine_itemsets(shop(), min_count=30)
    page = browser.open(table)
    assert_rows(page, table.sort("count"))
    page.go("item=ham&item=tea&min_support=0.04&sort=lift")
    expected = holds(table, "items", "ham") & holds(table, "items", "tea") & (table["support"] >= 0.04)
    assert page.status == count_line(expected, "itemsets")
    assert_rows(page, table[expected].sort("lift"))


def test_labels_show_and_a_filter_names_either(browser):
    added = {"expected_count": [1.0] * 3, "adjusted_lift": [3.0, 2.0, 1.0], "adjusted_leverage": [0.0] * 3}
    added |= {"basket_value": [9e3] * 3, "items_value": [1234.5, 8.0, 0.0], "consequent_value": [1.0] * 3}
    added |= {"adjusted_lift_low": [0.5] * 3, "adjusted_lift_high": [4.0] * 3}
    rules = rules_on([[1, 2, 3, 4]], [(1, 3), (2, 3), (4, 1)], **added)
    page = browser.open(with_catalogue(rules, {1: "Tea", 2: "Tea", 3: "Jam, red"}))
    assert page.cells("antecedent") == [["Tea (1)"], ["Tea (2)"], ["4"]]
    page.click("#chooser summary")
    page.click("#ids")
    assert page.cells("consequent")[0] == ["Jam, red 3"]
    assert page.cells("adjusted_lift") == [f"{lift}.00×0.50 to 4.00" for lift in (3, 2, 1)]
    assert page.cells("items_value") == ["1,234.50", "8.00", "0.00"]
    assert page.go("antecedent=Tea").status == "2 of 3 rules"
    assert page.go("antecedent=2").status == "1 of 3 rules"
    (row,) = page.downloaded_rows()
    assert list(row.values())[:4] == ["{2}", "{3}", "{Tea}", '{"Jam, red"}']


def test_200_000_rules(browser):
    rules = random_rules(200_000)
    page = browser.open(rules, "item=item 007&min_confidence=0.5&sort=leverage")
    assert page.path.stat().st_size < 5_000_000
    expected = rules.containing("item 007")
    expected = expected[expected["confidence"] >= 0.5]
    assert page.status == f"{len(expected):,} of 200,000 rules"
    assert_rows(page, expected.sort("leverage"))


def test_past_the_limit_the_page_says_what_is_left_out(browser, monkeypatch):
    monkeypatch.setattr(report, "MAX_ROWS", 100)
    page = browser.open(mined())
    assert f"holds only the first 100 of {len(mined()):,} rows" in page.text(".notice")
    assert_rows(page, mined().sort("lift"))
    assert browser.open(by_store()).status == "33 of 33 rules, in 99 of 99 rows"
