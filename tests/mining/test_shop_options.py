"""Worked examples and refusals of the options that use kept columns, values and item attributes."""

import json

import numpy as np
import pytest

import rulewood as rw
from tests.mining import enumeration
from tests.mining.enumeration import KINDS, itemset_rows, rule_rows
from tests.mining.shops import shop_of

LOG = {
    "order": [1, 1, 2, 2, 3, 4, 4],
    "item": ["tea", "milk", "tea", "jam", "coffee", "coffee", "milk"],
    "amount": [3.0, 1.0, 3.0, 2.0, 5.0, 5.0, 1.0],
    "card": ["a", "a", "a", "a", "b", "b", "b"],
    "day": [1, 1, 2, 2, 1, 2, 2],
}
PRODUCTS = {"item": ["tea", "coffee", "milk", "jam"], "kind": ["drink", "drink", "drink", None]}


@pytest.fixture
def db():
    return rw.from_log(
        LOG, transaction="order", item="item", value="amount", keep=["card", "day"]
    ).with_items(PRODUCTS)


def test_a_null_attribute_equals_nothing(db):
    assert set(rule_rows(rw.mine_rules(db, min_count=1, across="kind"))) == {
        (("jam",), ("tea",)),
        (("tea",), ("jam",)),
    }
    assert len(rw.mine_rules(db, min_count=1, within="kind")) == 4


def test_across_and_within_prune_the_search():
    db = rw.from_baskets([range(60)] * 2 + [[0]])
    db = db.with_items({"item": list(range(60)), "kind": [1] * 60, "pair": [at // 2 for at in range(60)]})
    assert len(rw.mine_rules(db, min_count=2, across="kind")) == 0
    assert len(rw.mine_rules(db, min_count=2, within="pair")) == 60


def test_later_items_are_the_consequents(db):
    later = db.with_next(by="card", time="day")
    expected = {
        ((item,), (f"next:{next_item}",))
        for items, next_items in ((("milk", "tea"), ("jam", "tea")), (("coffee",), ("coffee", "milk")))
        for item in items
        for next_item in next_items
    }
    assert set(rule_rows(rw.mine_rules(later, min_count=1, max_size=2))) == expected
    assert set(rule_rows(rw.top_rules(later, 50, max_size=2, adjust="basket_size"))) == expected
    avoiding = rw.top_rules(later, 50, direction="negative", adjust="basket_size")
    assert len(avoiding) == 6
    assert all(y.startswith("next:") and not x.startswith("next:") for (x,), (y,) in rule_rows(avoiding))


@pytest.mark.parametrize("kind", KINDS)
def test_no_itemset_holds_an_item_with_its_ancestor(kind):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        baskets, min_count = enumeration.tiny(rng)
        shop, max_size = shop_of(rng, baskets, levels=True), [None, 1, 2][seed % 3]
        expected = {}
        for items, count in enumeration.itemsets(shop.baskets, min_count, kind).items():
            implied = {above for item in items for above in shop.ancestors.get(item, ())}
            if len(specific := tuple(item for item in items if item not in implied)) <= (max_size or 99):
                expected[specific] = count
        assert (
            itemset_rows(rw.mine_itemsets(shop.db, min_count=min_count, kind=kind, max_size=max_size))
            == expected
        )


def test_adjusted_groceries(shared):
    db = rw.from_baskets(shared / "data/baskets/groceries.csv")
    best = rw.top_rules(db, 50, adjust="basket_size", max_size=3)
    everything = rw.mine_rules(db, min_count=20, adjust="basket_size", max_size=3)
    assert (
        best["adjusted_leverage"].tolist()
        == everything.sort("adjusted_leverage")["adjusted_leverage"][:50].tolist()
    )
    row = list(rule_rows(best)).index((("other vegetables",), ("root vegetables",)))
    assert best["expected_count"][row] == pytest.approx(338.9270, abs=1e-4)


def test_the_settings_are_the_options_given(db):
    options = {"min_count": np.int8(1), "min_lift": np.float32(0.5), "across": "kind", "n_jobs": 1}
    rules = rw.top_rules(db, 3, adjust="card", consequent_items=iter(["tea"]), max_size=None, **options)
    assert json.loads(json.dumps(rules._patterns.origin.settings)) == {
        **{"k": 3, "rank_by": "leverage", "max_size": None, "min_count": 1, "min_lift": 0.5},
        **{"across": "kind", "adjust": ["card"], "consequent_items": ["tea"]},
    }
    assert rw.mine_rules(db, min_support=0.5)._patterns.origin.settings == {"min_support": 0.5}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"direction": "down"}, "direction must be"),
        ({"direction": "negative", "rank_by": "support"}, "direction='negative'.*rank_by='support'"),
        ({"direction": "negative", "non_redundant": True}, "direction='negative'.*non_redundant"),
        ({"max_per_itemset": 0}, "max_per_itemset"),
        ({"max_per_antecedent": 1.5}, "max_per_antecedent"),
        ({"across": "kind", "within": "kind"}, "across='kind' and within='kind'"),
        ({"across": ["kind"]}, "across must be the name of one"),
        ({"within": "kinds"}, "kind"),
        ({"adjust": "store"}, "store"),
    ],
)
def test_bad_options_are_named(db, options, message):
    with pytest.raises(rw.InputError, match=message):
        rw.top_rules(db, 3, **options)


def test_ranking_by_value_needs_values_that_are_not_negative():
    with pytest.raises(rw.InputError, match="value='COLUMN'"):
        rw.top_rules(rw.from_log(LOG, transaction="order", item="item"), 3, rank_by="items_value")
    log = LOG | {"amount": [-1.0, *LOG["amount"][1:]]}
    db = rw.from_log(log, transaction="order", item="item", value="amount", returns="keep")
    with pytest.raises(rw.InputError, match=r"negative.*where"):
        rw.top_rules(db, 3, rank_by="basket_value")
    assert sorted(rw.top_rules(db, 6)["items_value"]) == [0, 0, 5, 5, 6, 6]


def test_an_empty_result_says_why(db):
    assert "0.25 (1 of 4 transactions) for a rule." in repr(rw.mine_rules(db, min_count=2))
    assert "loosen the other limits" in repr(rw.top_rules(db, 1, min_lift=9))
    assert "0.5 (2 of 4 transactions) for one item." in repr(rw.mine_itemsets(db, min_count=3))
    assert "No pair" in repr(rw.top_rules(db, 1, direction="negative", min_count=2))
