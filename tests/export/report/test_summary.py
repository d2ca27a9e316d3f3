"""What the page says before any script runs."""

import html
import json
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import rulewood as rw
from rulewood._results import report
from rulewood._results.headings import described_settings, percent
from tests.export.report.samples import by_store, chain, compared, mined, shop, unchanged, with_catalogue
from tests.results.tables import itemsets_on, rules_on, shop_rules


def plain(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup)).split())


def sentences(table):
    lists = re.findall(r"<ol>(.*?)</ol>", report.report_page(table), re.DOTALL)
    return [plain(line) for line in re.findall(r"<li>(.*?)</li>", "".join(lists), re.DOTALL)]


def summary(table, **options):
    return plain(
        re.search(r"<body>(.*?)(<div id=.explorer|</main>)", report.report_page(table, **options), re.S)[1]
    )


def payload(table):
    data = re.search(r'id="data">(.*?)</script>', report.report_page(table), re.DOTALL)[1]
    return json.loads(data)


def opening(table):
    return payload(table)["opening"]


def one_rule(first, expected, both=3, **added):
    """4 of 20 baskets have the first items, and 5 the expected ones."""
    baskets = [first + expected] * both + [first] * (4 - both) + [expected] * (5 - both) + [[]] * (11 + both)
    return rules_on(baskets, [(first, expected)], **added)


def test_groceries(groceries):
    assert sentences(groceries)[0] == (
        "19 of 48 baskets with bottled beer and red/blush wine also had liquor (40%), "
        "36 times the usual rate."
    )
    assert summary(groceries, title="Spring").startswith("Spring 13,770 rules 9,835 baskets")
    assert len(report.report_page(groceries).encode()) < 1_500_000


ADJUSTED = {"expected_count": [2.0], "adjusted_lift": [1.5], "adjusted_leverage": [0.05]}
MONEY = {"basket_value": [5000.0], "items_value": [1234.5], "consequent_value": [7.0]}
NEVER = {"expected_count": [1.75], "adjusted_lift": [0.0], "adjusted_leverage": [-0.0875]}
USUAL = "(75%), 3 times the usual rate."
RANGE = {"adjusted_lift_low": [1.1], "adjusted_lift_high": [2.04]}


@pytest.mark.parametrize(
    ("table", "sentence"),
    [
        (one_rule(["a", "b", "c"], ["d"]), f"3 of 4 baskets with a, b and c also had d {USUAL}"),
        (one_rule(["a", "b, c", "e"], ["d"]), f"3 of 4 baskets with a; b, c and e also had d {USUAL}"),
        (one_rule(["a"], ["b"], 1), "1 of 4 baskets with a also had b (25%), about the usual rate."),
        (
            one_rule(["a"], ["b"], 0),
            "None of the 4 baskets with a also had b, where the usual rate would give 1.",
        ),
        (
            one_rule(["a"], ["b"], 0, **NEVER),
            "None of the 4 baskets with a also had b, "
            "where the usual rate in comparable baskets would give 1.8.",
        ),
        (
            rules_on(["ab", "a", "a", "a", "b", "b", "b", "b"], [("a", "b")]),
            "1 of 4 baskets with a also had b (25%), 0.4 times the usual rate.",
        ),
        (rules_on(["a", "b"], [([], "b")]), "1 of 2 baskets had b (50%)."),
        (rules_on(["b"], [("a", "b")]), "No basket had a, so nothing shows whether b would go with that."),
        (
            one_rule(["a"], ["b"], **ADJUSTED),
            "3 of 4 baskets with a also had b (75%), 1.5 times the usual rate in comparable baskets.",
        ),
        (
            one_rule(["a"], ["b"], **ADJUSTED, **RANGE, p_adjusted=[0.01], explained_by=["<store>"]),
            "3 of 4 baskets with a also had b (75%), 1.5 times the usual rate in comparable baskets "
            "(probably 1.1 to 2). It is explained by <store>.",
        ),
        (
            one_rule(["a"], ["b"], **MONEY, p_adjusted=[0.2]),
            f"3 of 4 baskets with a also had b {USUAL} In those cases the items were worth 1,234.50. "
            "It did not pass the test against chance.",
        ),
        (
            one_rule(["a"], ["b"]).with_columns(adjusted_lift=[9.0], items_value=["x"], verdict=["weaker"]),
            f"3 of 4 baskets with a also had b {USUAL}",
        ),
        (
            one_rule(["a"], ["b"], distinct_count=[2])._with_origin(settings={"customer": "card"}),
            "3 of 4 baskets with a also had b (75%, from 2 customers), 3 times the usual rate.",
        ),
        (
            with_catalogue(one_rule([1, 2], [3]), {1: "Tea", 3: "Jam"}),
            f"3 of 4 baskets with Tea and 2 also had Jam {USUAL}",
        ),
        (
            with_catalogue(one_rule(["!milk", "tea"], ["!jam"]), absent=["!milk", "!jam"]),
            f"3 of 4 baskets with tea and no milk also had no jam {USUAL}",
        ),
        (one_rule(["!sale"], ["next:b"]), f"3 of 4 baskets with !sale also had next:b {USUAL}"),
        (
            with_catalogue(one_rule(["razor"], ["next:blades"]), later=["next:blades"]),
            f"3 of 4 baskets with razor were followed by a purchase of blades {USUAL}",
        ),
        (
            with_catalogue(one_rule(["a"], ["!next:b"]), later=["!next:b"], absent=["!next:b"]),
            f"3 of 4 baskets with a were followed by no purchase of b {USUAL}",
        ),
        (
            itemsets_on(["ab", "ab", "a", "c"], [["a", "b"]]),
            "2 of 4 baskets had a and b (50%), 1.3 times as many as chance would give.",
        ),
        (itemsets_on(["ab", "c"], [["a"]]), "1 of 2 baskets had a (50%)."),
        (itemsets_on(["a", "b"], [["a", "b"]]), "No basket had a and b."),
    ],
)
def test_sentences_are_true(table, sentence):
    assert sentences(table) == [sentence]


def test_sentences_name_the_items_of_transforms_by_their_labels():
    log = {"order": [1, 2], "item": ["a", "b"], "card": [7, 7], "day": [1, 2]}
    db = rw.from_log(log, transaction="order", item="item", keep=["card", "day"])
    db = db.with_items({"item": ["a", "b"], "name": ["Tea", "Jam"]}, label="name")
    assert "with Tea also had no Jam (" in sentences(rw.assess(db.with_absent(["b"]), ["a => !b"]))[0]
    later = db.with_next(by="card", time="day")
    assert "followed by a purchase of Jam (" in sentences(rw.assess(later, ["a => next:b"]))[0]


def test_a_comparison_leads_only_with_changes_beyond_chance():
    before = rw.from_baskets([["a", "b"]] * 40 + [["c", "d"]] * 3 + [["e"]] * 400)
    after = rw.from_baskets([["a", "b"]] * 10 + [["a"]] * 30 + [["c"]] * 2 + [["b", "d"]] * 400)
    table = rw.compare(before, after, ["c => d", "a => b"])
    assert "1 of 2 rules changed by more than chance." in summary(table)
    assert sentences(table) == ["Weaker: 10 of 40 baskets with a also had b (25%), down from 100%."]


@pytest.mark.parametrize("measure", ["lift", "adjusted_lift"])
def test_a_comparison_of_lifts(measure):
    rules = ["bread => butter", "tea => jam", "ham => rice"]
    table = rw.compare(shop(), shop(1, linked=False), rules, measure=measure)
    assert "2 of 3 rules changed by more than chance." in summary(table)
    (weaker,) = (sentence for sentence in sentences(table) if sentence.startswith("Weaker"))
    assert weaker.endswith(f"down from {table[f'{measure}_before'][0]:.2g} times.")
    assert payload(table)["first"][2:5] == [f"{measure}_before", measure, f"{measure}_change"]
    same = rw.compare(shop(), shop(1), rules, measure=measure)
    assert "No rule changed by more than chance." in summary(same)


def test_a_comparison_in_which_nothing_changed():
    assert "No rule changed by more than chance." in summary(unchanged())
    assert "changed rules" not in report.report_page(unchanged()).lower()
    assert sentences(unchanged()) == []
    assert "held" not in summary(unchanged())


def test_stores_that_are_alike_get_no_headline():
    for table in (chain(), chain().sort("lift")):
        assert "No store differs from the others by more than chance" in summary(table)
        counts = [int(sentence.split()[0].replace(",", "")) for sentence in sentences(table)]
        assert len(counts) == 20
        assert min(counts) >= 5


def test_a_store_that_differs_is_named_once():
    table = chain(odd_store=17)
    (row,) = (
        table[table["store"] == "Store 17"]
        .containing(antecedent="tea", consequent="jam")[:1]
        .to_arrow()
        .to_pylist()
    )
    assert "some store differs from the others by more than chance" in summary(table)
    assert sentences(table)[0].startswith(
        f"Store 17: {row['count']} of {row['count']} baskets with tea also had jam (100%), against "
    )
    numbered = rw.from_baskets([["a", "b"]] * 20 + [["a"]] * 20).with_columns(store=[2] * 20 + [10] * 20)
    assert sentences(rw.assess(numbered, ["a => b"], group_by="store"))[0].startswith("store 2: 20 of 20")


def test_a_headline_rests_on_several_baskets():
    table = rules_on(["xy"] + ["ab"] * 6 + ["c"] * 9, [("x", "y"), ("a", "b")])
    assert [sentence[:6] for sentence in sentences(table)] == ["6 of 6"]


def test_rules_below_chance_are_not_called_above_it():
    db = rw.from_onehot(np.tile(np.eye(8, dtype=bool) | np.roll(np.eye(8, dtype=bool), 1, axis=1), (9, 1)))
    table = rw.assess(db, [(a, b) for a in range(8) for b in range(8) if (a - b) % 8 not in (0, 1, 7)])
    for rules in (table, table.with_columns(x=np.arange(len(table)) % 3).sort("leverage")):
        assert not re.search("above chance|best|most times", summary(rules).lower())


def test_the_page_of_discover():
    orders = Path(__file__).parents[3] / "examples/orders.csv"
    db = rw.from_log(orders, transaction="order_id", item="product", value="amount")
    rules = rw.discover(db, rank_by="value", explained="keep")
    causes = set(rules["explained_by"]) - {None}
    assert {"store", "customer"} <= causes
    assert all(f"1 by {cause}" in summary(rw.discover(db)) for cause in causes)
    assert opening(rules)["words"] == "By “Value above chance”, highest first"
    assert all("(probably " in line and "explained" not in line for line in sentences(rules))


def test_what_discover_left_out_and_what_it_cannot_know():
    settings = {"context": ["store", "day"], "left_out": {"<beer>": 1, "store": 1200, "day": 1, "jam": 1}}
    text = plain(
        report.report_page(shop_rules()._with_origin(settings=settings, remark="Some went.")).split("<body>")[
            1
        ]
    )
    assert "Checked against store and day" in text
    assert "Some went. Each cause 1,200 rules explained by store 1 rule explained by <beer>" in text
    assert text.count("in no column") == 1
    assert report.report_page(shop_rules()).count("in no column") == 1


@pytest.mark.parametrize(
    ("share", "text"), [(1, "100%"), (0.9996, "99.96%"), (0.396, "40%"), (0.00004, "0.004%"), (0, "0%")]
)
def test_a_share_is_never_rounded_to_all_or_nothing(share, text):
    assert percent(share) == text


def test_settings():
    settings = {
        **{"min_support": 0.001, "min_confidence": 0.57, "min_count": 1200, "max_size": None},
        **{"adjust": ["basket_size", "store"], "non_redundant": False, "some_option": "x"},
    }
    assert [words for _, words in described_settings(settings)] == [
        *("In at least 0.1% of baskets", "True at least 57% of the time", "In at least 1,200 baskets"),
        *("Allowing for basket size and store", "some option: x"),
    ]
    assert "In at least 0.1% of baskets min_support" in summary(shop_rules()._with_origin(settings=settings))


def test_settings_are_not_claimed_of_other_data():
    rules = mined()._with_origin(settings={"min_count": 20})
    assert "Search: In at least 20 baskets" in summary(rules)
    assert "Found by an earlier search: In at least 20" in summary(rw.assess(shop(1), rules))
    assert "Allowing" not in summary(one_rule(["a"], ["b"])._with_origin(settings={"adjust": ["store"]}))


def test_an_empty_report_says_why():
    nothing = mined()[:0]
    assert f"0 rules {len(shop()):,} baskets" in summary(nothing)
    assert "the search found none that met its settings" in summary(nothing)
    assert "The best is <0.25>." in summary(nothing._with_origin(remark="The best is <0.25>."))
    assert "0 rules" in summary(by_store()[:0])
    assert "0 itemsets" in summary(itemsets_on(["a"], [["a"]])[:0])


def test_groups_count_rules_and_not_rows():
    assert f"750 rules 3 groups by store {len(shop()):,} baskets" in summary(by_store())


@pytest.mark.parametrize(
    ("table", "column", "descending"),
    [
        (lambda: mined().sort("confidence"), "confidence", True),
        (lambda: mined()[:3].sort("phi", descending=False), "phi", False),
        (lambda: mined().sort("consequent"), "consequent", True),
        (lambda: mined()[np.argsort(mined()["count"])], "count", False),
        (lambda: mined().sort("lift")[::-1], "lift", False),
        (lambda: mined().with_columns(rank=np.arange(len(mined()))), "rank", False),
        (lambda: rw.top_rules(shop(), 30), "leverage", True),
        (lambda: compared().sort("lift"), "lift", True),
    ],
)
def test_a_sorted_table_keeps_its_order(table, column, descending):
    found = opening(table())
    assert (found["rows"], found["column"], found["descending"]) == (None, column, descending)
    assert "_" not in found["words"]
    assert f"({column})" not in found["words"]


def test_an_undone_sort_is_not_claimed():
    shuffled = mined().sort("count")[np.random.default_rng(0).permutation(len(mined()))]
    assert opening(shuffled)["words"] == "Most times the usual rate first"
    numbered = compared().with_columns(number=pa.array(range(len(mined()))))
    assert opening(numbered)["words"].startswith("Changed rules first")


def test_recommendations_are_not_counted_as_rules():
    db = rw.from_baskets([["tea", "jam"], ["tea"], ["tea"]])
    assert "2 recommendations 1 rule " in summary(rw.recommend(rw.assess(db, ["tea => jam"]), db))
