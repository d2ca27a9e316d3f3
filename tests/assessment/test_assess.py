import pickle

import numpy as np
import pyarrow as pa
import pytest

import rulewood as rw
from rulewood._assessment import assess as rule_columns
from tests.brute import SIX, count, letters

INF, NAN = np.inf, np.nan
MEASURES = ("count", "confidence", "lift", "leverage", "jaccard", "conviction", "odds_ratio")
ZAKI_AND_MEIRA = {
    "A E": (4, 1, 6 / 5, 1 / 9, 4 / 5, INF, INF),
    "E A": (4, 4 / 5, 6 / 5, 1 / 9, 4 / 5, 5 / 3, INF),
    "B E": (5, 5 / 6, 1, 0, 5 / 6, 1, NAN),
    "E B": (5, 1, 1, 0, 5 / 6, NAN, NAN),
    "E BC": (3, 3 / 5, 9 / 10, -1 / 18, 1 / 2, 5 / 6, 0),
    "AE BC": (2, 1 / 2, 3 / 4, -1 / 9, 1 / 3, 2 / 3, 0),
    "CE AB": (2, 2 / 3, 1, 0, 2 / 5, 1, 1),
    "BE AC": (2, 2 / 5, 6 / 5, 1 / 18, 2 / 5, 10 / 9, INF),
    "ACD E": (1, 1, 6 / 5, 1 / 36, 1 / 5, INF, INF),
    "AB D": (3, 3 / 4, 9 / 8, 1 / 18, 3 / 5, 4 / 3, 3),
    "A DE": (3, 3 / 4, 3 / 2, 1 / 6, 3 / 4, 2, INF),
    "DE A": (3, 1, 3 / 2, 1 / 6, 3 / 4, INF, INF),
    "C E": (3, 3 / 4, 9 / 10, -1 / 18, 1 / 2, 2 / 3, 0),
    "C A": (2, 1 / 2, 3 / 4, -1 / 9, 1 / 3, 2 / 3, 0),
    "D A": (3, 3 / 4, 9 / 8, 1 / 18, 3 / 5, 4 / 3, 3),
}


@pytest.fixture
def shop():
    orders = [
        (1, "ab", "north", "c1"),
        (2, "ab", "north", "c1"),
        (3, "ab", "north", "c2"),
        (4, "a", "north", "c3"),
        (5, "b", "east", "c1"),
        (6, "ab", None, None),
    ]
    rows = [(order, item, store, who) for order, items, store, who in orders for item in items]
    log = dict(zip(("order", "item", "store", "customer"), map(list, zip(*rows, strict=True)), strict=True))
    return rw.from_log(
        {**log, "n": log["store"]}, transaction="order", item="item", keep=["store", "customer", "n"]
    )


def test_zaki_and_meira(simd):
    rules = rw.assess(rw.from_baskets(SIX), [tuple(letters(rule)) for rule in ZAKI_AND_MEIRA])
    found = np.column_stack([rules[name] for name in MEASURES])
    np.testing.assert_allclose(found, list(ZAKI_AND_MEIRA.values()), rtol=1e-15)
    assert rules.contingency()[0].tolist() == [[4, 0], [1, 1]]


def test_counts_equal_arules(shared, simd):
    db = rw.from_baskets(shared / "data/baskets/groceries.csv")
    for name, assess, counts in (
        ("rules", rw.assess, ("count", "antecedent_count", "consequent_count")),
        ("itemsets", rw.assess_itemsets, ("count", "lift", "all_confidence", "cross_support_ratio")),
    ):
        path = shared / f"reference/arules/groceries_{name}.csv"
        table, expected = assess(db, path), rw.read_table(path)
        for column in counts:
            np.testing.assert_allclose(table[column], expected[column], rtol=1e-9)


def test_an_unknown_item_counts_nothing_and_is_named_once():
    db = rw.from_baskets(letters("ab a a b an -"))
    with pytest.warns(rw.RulewoodWarning, match="'q'.*count 0") as caught:
        rules = rw.assess(db, [("a", "b"), ("q", "b"), ("b", "q")])
    assert len(caught) == 1
    assert caught[0].filename == __file__
    assert rules["count"].tolist() == [1, 0, 0]
    np.testing.assert_array_equal(rules["confidence"], [1 / 4, NAN, 0])
    assert rules["lift"][0] == 3 / 4
    assert rw.assess(db, rules[:1])["count"].tolist() == [1]


def test_a_near_match_is_suggested_from_a_large_vocabulary():
    db = rw.from_baskets([[f"item {number}"] for number in range(20_000)] + [["whole milk", "tea"]])
    with pytest.warns(rw.RulewoodWarning, match="did you mean 'whole milk'"):
        rw.assess(db, [("Whole mlik", "tea")])


def test_an_empty_antecedent_and_empty_data():
    assert rw.assess(rw.from_baskets(SIX), [([], "E")])["confidence"].tolist() == [5 / 6]
    assert rw.assess(rw.from_baskets(SIX), []).columns[:3] == ["antecedent", "consequent", "count"]
    with pytest.warns(rw.RulewoodWarning):
        nothing = rw.assess(rw.from_baskets([]), [("a", "b")])
    assert (nothing["n"][0], np.isnan(nothing["support"][0])) == (0, True)


def test_an_integer_and_its_text_are_one_item():
    numbers, texts = rw.from_baskets([[7, 10], [7]]), rw.from_baskets([["7", "10", "007"], ["7"]])
    assert rw.assess(numbers, [("7", "10")])["antecedent"].tolist() == [[7]]
    assert rw.assess(texts, [(7, 10)])["antecedent"].tolist() == [["7"]]
    assert rw.assess(texts, [(7, 10), ("007", 10)])["confidence"].tolist() == [0.5, 1]


@pytest.mark.parametrize("n_jobs", [1, 2, 5])
def test_any_number_of_threads(n_jobs):
    rng = np.random.default_rng(0)
    baskets = [np.flatnonzero(row).tolist() for row in rng.random((300, 30)) < 0.5]
    pairs = [(items[1:4], items[:1]) for items in rng.random((20_000, 30)).argsort().tolist()]
    counts = rw.assess(rw.from_baskets(baskets), pairs, n_jobs=n_jobs)["count"]
    assert counts[::200].tolist() == [count(baskets, x + y) for x, y in pairs[::200]]


def test_columns_ride_along_unless_computed_on_other_data():
    db, other = rw.from_baskets(SIX), rw.from_baskets(SIX[:3])
    given = {
        "antecedent": [["A"]],
        "consequent": [["E"]],
        "note": ["mine"],
        "verdict": ["keep"],
        "lift": [9.0],
    }
    improved = rw.improvement(db, given).with_measures("phi")
    assert improved["lift"].tolist() == [1.2]
    assert rw.assess(pickle.loads(pickle.dumps(db)), improved).columns[-4:] == [
        "phi",
        "note",
        "verdict",
        "improvement",
    ]
    assert rw.assess(other, improved).columns[-3:] == ["phi", "note", "verdict"]


def test_group_by_gives_each_rule_a_row_per_value(shop):
    rules = rw.assess(shop, [("a", "b"), ("b", "a")], group_by=" Store", distinct="customer")
    assert rules["store"].tolist() == ["east", "north", None] * 2
    assert rules["n"].tolist() == [1, 4, 1] * 2
    np.testing.assert_array_equal(rules["confidence"], [NAN, 3 / 4, 1, 0, 1, 1])
    assert rules["distinct_count"].tolist() == [0, 2, 0] * 2
    assert rw.assess(shop, rules).columns == rw.assess(shop, [("a", "b")]).columns


def test_distinct_counts_values_among_the_rules_transactions(shop):
    assert rw.assess(shop, [("a", "b"), ([], "a")], distinct="customer")["distinct_count"].tolist() == [2, 3]


def test_a_group_column_never_shadows_a_count(shop):
    rules = rw.assess(shop, [("a", "b")], group_by="n")
    assert (rules["n"].tolist(), rules["n_group"].tolist()) == ([1, 4, 1], ["east", "north", None])


def test_grouping_no_rules_or_no_transactions(shop):
    assert len(rw.assess(shop, [], group_by="store", distinct="customer")) == 0
    none = shop.filter(pa.array([False] * 6))
    assert len(rw.assess(none, [("a", "b")], group_by="store", distinct="customer")) == 0
    assert rw.assess(none, [("a", "b")], distinct="customer")["distinct_count"].tolist() == [0]


def test_bad_arguments_are_refused(shop, monkeypatch):
    with pytest.raises(rw.InputError, match="Did you mean 'store'"):
        rw.assess(shop, [("a", "b")], group_by="stor")
    with pytest.raises(rw.InputError, match="keep="):
        rw.assess(rw.from_baskets(SIX), [("A", "B")], distinct="customer")
    with pytest.raises(rw.InputError, match="from_baskets"):
        rw.assess(SIX, [("A", "B")])
    monkeypatch.setattr(rule_columns, "MAX_GROUPED_ROWS", 2)
    with pytest.raises(rw.LimitError, match="3 groups"):
        rw.assess(shop, [("a", "b")], group_by="store")


def test_half_floats_make_groups():
    log = {"order": [1, 2, 3], "item": ["a", "b", "b"], "size": np.array([0.5, 2, 2], np.float16)}
    db = rw.from_log(log, transaction="order", item="item", keep="size")
    table = rw.assess(db, [([], "b")], group_by="size")
    assert (table["size"].tolist(), table["count"].tolist()) == ([0.5, 2], [0, 2])


def test_items_take_the_type_of_equal_data():
    rules = rw.assess(rw.from_baskets([[1, 2]]), [(1, 2)])
    assert rw.improvement(rw.from_baskets([["1", "2"]]), rules)["antecedent"].tolist() == [["1"]]
