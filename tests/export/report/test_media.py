"""The report on a phone, on paper, without scripts and as CSV; and the user's text in all of them."""

import csv
import datetime
import re
from collections import Counter
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import rulewood as rw
from rulewood._results.tables import Rules
from tests.export.report.browser import DESKTOP, PHONE
from tests.export.report.samples import by_store, chain, compared, mined
from tests.results.tables import AWKWARD, assert_same, awkward_rules, rules_on, shop_rules

pytestmark = pytest.mark.slow

OUTSIDE_THE_WINDOW = """
const width = document.documentElement.clientWidth;
return [...document.querySelectorAll("body *")].filter((e) => e.checkVisibility())
  .filter((e) => e.getBoundingClientRect().right > width + 1 || e.getBoundingClientRect().left < 0)
  .map((e) => e.outerHTML.slice(0, 80));
"""


def test_the_download_is_the_filtered_table(browser):
    rules = mined().with_measures("phi")
    page = browser.open(rules, "item=tea&min_count=25&sort=jaccard")
    path = page.download()
    assert path.read_bytes().startswith(b"\xef\xbb\xbfantecedent,consequent,count,")
    expected = rules[rules["count"] >= 25].containing("tea").sort("jaccard")
    assert_same(rw.read_rules(path).with_measures("phi"), expected)
    rows = page.downloaded_rows()
    for name in rules.columns[2:]:
        assert [float(row[name]) for row in rows] == expected[name].tolist()


def test_the_download_is_named_after_the_report_and_suits_decimal_commas(browser):
    rules = shop_rules(margin=[0.25, 1e-9, None, -3.5], price=[Decimal("2.50")] * 4).sort("count")
    page = browser.open(rules, title="Spring: 1/2")
    page.choose("#decimal", ",")
    path = page.download()
    assert page.downloaded_as == "Spring 1 2.csv"
    header, first, *_ = csv.reader(path.read_text(encoding="utf-8-sig").splitlines(), delimiter=";")
    assert [first[header.index(name)] for name in ("support", "margin", "price")] == ["0,375", "0,25", "2,50"]
    again = rw.read_rules(path)
    assert again.to_arrow()["margin"].equals(rules.to_arrow()["margin"])
    assert again["count"].tolist() == rules["count"].tolist()
    browser.open(rules).download()
    assert page.downloaded_as == f"{page.path.stem}.csv"


@pytest.mark.parametrize("size", [DESKTOP, PHONE])
def test_a_rules_name_stays_in_view_among_its_stores(browser, size):
    page = browser.open(chain(), size=size)
    page.run("document.querySelector('tbody').rows[25].scrollIntoView()")
    assert page.box("tbody")["top"] < -500
    assert 0 <= page.box("tbody .item")["top"] < 120


def test_paper_starts_at_the_rows_on_screen(browser):
    rules = mined().sort("count")[:130]
    page = browser.open(rules)
    page.click("#next")
    page.click("#next")
    text = "".join(page.printed_pages())
    assert "Rows 101–130 of 130 are printed" in " ".join(text.split())
    assert re.findall(r"(\d+) +[\d.]+% +[\d.]+% +[\d.]+×", text) == list(map(str, rules["count"][100:]))


def test_counts_whose_products_are_not_exact_in_a_double(browser):
    counts = (np.array([1_000_000_007]), np.array([2_000_000_011]), np.array([2_000_000_033]), 4_000_000_061)
    rules = Rules._from_counts(shop_rules()[:1]._patterns, *counts)
    (row,) = browser.open(rules).downloaded_rows()
    assert [float(row[name]) for name in rules.columns[2:]] == [rules[name][0] for name in rules.columns[2:]]


def test_the_users_text_stays_text(browser):
    markup = "</title></script><!--<script><b>x</b>"
    rules = awkward_rules().with_columns(**{markup: np.arange(len(AWKWARD))}).sort(markup, descending=False)
    page = browser.open(rules._with_origin(settings={markup: markup}, remark=markup), title=markup)
    assert page.driver.title == page.text("h1") == markup
    assert page.cells("antecedent") == rules["antecedent"].tolist()
    assert page.cells("note") == AWKWARD
    page.type("#item-picker", "<img")
    page.click("[role=option]")
    assert page.status == f"{len(rules.containing(AWKWARD[20]))} of {len(rules)} rules"
    page.go(f"item={markup}")
    assert page.run("return document.querySelectorAll('img, b').length") == 0
    assert page.run("return performance.getEntriesByType('resource').length") == 0
    again = rw.read_rules(page.go("").download())
    assert again["antecedent"].tolist() == rules["antecedent"].tolist()


def test_a_spreadsheet_neither_runs_nor_converts_text(browser):
    risky = ["=1+1", " @x", "-2+3", "+cmd", "007", "1E5", "3-4", "MAR1", "1234567890123456"]
    plain = ["north", "12", "-", "a;b", "7 up", "march past"]
    rules = rules_on(["ab"], [("a", "b")] * len(risky + plain), **{"=name": risky + plain})
    rows = browser.open(rules).downloaded_rows()
    assert [row["'=name"] for row in rows] == [f"'{text}" for text in risky] + plain


def test_a_users_column_of_any_type(browser):
    day, big = datetime.date(2026, 1, 2), 2**53
    columns = {
        "year": ([2026, None, -1], ["2026", "–", "-1"]),
        "id": ([big + 1, None, big], [str(big + 1), "–", str(big)]),
        "price": ([Decimal("10.60"), None, Decimal("9.10")], ["10.60", "–", "9.10"]),
        "single": (pa.array([0.6, None, 0.1], pa.float32()), ["0.6", "–", "0.1"]),
        "half": (pa.array(np.array([1.5, np.nan, 0.5], np.float16)), ["1.5", "nan", "0.5"]),
        "flag": ([True, None, False], ["true", "–", "false"]),
        "day": ([day, None, day.replace(2025)], ["2026-01-02", "–", "2025-01-02"]),
        "time": (
            [datetime.datetime(2026, 1, 2, 3), None, datetime.datetime(2026, 1, 2)],
            ["2026-01-02 03:00:00", "–", "2026-01-02 00:00:00"],
        ),
        "kind": (pa.array(["b", None, "a"]).dictionary_encode(), ["b", "–", "a"]),
        "tags": ([["x", "y"], None, ["a"]], ["{x, y}", "–", "{a}"]),
        "record": ([{"a": 2}, None, {"a": 1}], ['{"a": 2}', "–", '{"a": 1}']),
        "nothing": (pa.nulls(3), ["–"] * 3),
        "__proto__": (["b", None, "a"], ["b", "–", "a"]),
    }
    rules = rules_on(["ab"], [("a", "b")] * 3).with_columns(**{name: c for name, (c, _) in columns.items()})
    page = browser.open(rules)
    for name, (_, (high, missing, low)) in columns.items():
        assert page.go(f"sort={name}&order=ascending").cells(name) == [low, high, missing]
    for view in (f"min_id={big + 1}", "min_price=10.6", "max_single=0.1", "is_flag=true", "is_kind="):
        assert page.go(view).status == "1 of 3 rules"
    first = page.go("sort=year").downloaded_rows()[0]
    assert (first["id"], first["price"], first["day"]) == (f"'{big + 1}", "10.60", "2026-01-02")


def test_on_a_phone_a_rule_and_its_numbers_are_on_screen_together(browser):
    long = rules_on([["x" * 200, "y"]], [("x" * 200, "y")], **{"n" * 80: ["z" * 300]})
    for table, view in (
        (compared(), "show=odds_ratio&sort=lift"),
        (by_store(), "item=ham"),
        (long, "item=y"),
    ):
        page = browser.open(table, view, size=PHONE)
        page.click("#more-filters summary")
        assert page.run(OUTSIDE_THE_WINDOW) == []
        cells = page.texts("tbody:first-of-type :is(tr:first-child, .name + tr) td")
        n_columns = page.run("return document.querySelectorAll('th').length")
        assert len(cells) == n_columns - ("store" in table.columns)  # most groups have no standing to show
        assert page.find("tbody").size["height"] < PHONE[1]


def test_on_paper(browser):
    rules = mined()
    expected = rules[rules["confidence"] >= 0.5].containing(consequent="ham")
    page = browser.open(rules, "consequent=ham&min_confidence=0.5&sort=count")
    first, second, *_ = pages = page.printed_pages()
    for words in (
        f"{len(expected)} of {len(rules):,} rules",
        "Also had: ham",
        "at least 50%",
        "Sorted by “Baskets”",
    ):
        assert words in " ".join(first.split())
    lines = re.findall(r"(\d+) +[\d.]+% +([\d.]+%) +([\d.]+)×", "".join(pages))
    assert len(expected) > 50
    assert [int(count) for count, _, _ in lines] == expected.sort("count")["count"].tolist()
    assert second.index("antecedent") < second.index("×")
    assert len(page.texts("tbody tr")) == 50

    page.go("consequent=ham&min_count=100&" + "&".join(f"show={name}" for name in rules.columns))
    cells = [cell for name in rules.columns[2:] for cell in page.cells(name)]
    assert len(cells) > 50
    assert Counter(cells) <= Counter("".join(page.printed_pages()).split())


def test_paper_cuts_off_no_wide_column(browser):
    columns = {name * 30: [7001 + at] for at, name in enumerate("abc")}
    page = browser.open(rules_on(["ab"], [("a", "b")], **columns))
    assert {"7001", "7002", "7003"} <= set("".join(page.printed_pages()).split())


def test_without_scripts_the_summary_and_the_leading_rules_show(browser):
    rules = mined().sort("confidence")
    page = browser.open(rules, scripts=False, title="Spring")
    text = page.find("body").text
    assert text.split()[:3] == ["Spring", f"{len(rules):,}", "rules"]
    assert re.findall(r"(\d+) of \d+ baskets", text) == [str(count) for count in rules["count"][:20]]
    assert "with scripts on" in text
    assert "Download CSV" not in text
