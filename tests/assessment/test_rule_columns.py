import pickle

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import rulewood as rw
from rulewood._assessment import assess as rule_columns
from rulewood._runtime import free_memory

LOG = {
    "order": [1, 1, 1, 1, 2, 2, 3, 4, 4, 5],
    "item": ["a", "b", "c", "a", "a", "b", "a", "b", "c", "c"],
    "amount": [1, 2, 4, 8, 16, 32, 64, 128, 256, None],
    "store": ["N"] * 6 + ["S"] * 3 + [None],
    "day": [1, 1, 1, 1, 2, 2, 1, 1, 1, 2],
    "w": [0.5] * 4 + [2, 2, 1.5, 0, 0, 4],
}
RULES = [("a", "b"), ("b", "a"), (["a", "b"], "c"), ([], ["b", "c"])]


def shop(**options):
    return rw.from_log(LOG, transaction="order", item="item", keep=["store", "day", "w"], **options)


def test_the_three_sums():
    table = rw.assess(shop(value="amount"), RULES)
    assert table["count"].tolist() == [2, 2, 1, 2]
    assert table["antecedent_count"].tolist() == [3, 3, 2, 5]
    assert table["basket_value"].tolist() == [63, 63, 15, 399]
    assert table["items_value"].tolist() == [59, 59, 15, 390]
    assert table["consequent_value"].tolist() == [34, 25, 4, 390]


def test_sums_follow_the_data_that_a_table_is_counted_on():
    plain, valued = shop(), shop(value="amount")
    table = rw.assess(valued, RULES)
    assert "items_value" not in rw.assess(plain, table).columns
    assert rw.assess(shop(value="day"), table)["consequent_value"].tolist() == [3, 4, 1, 4]
    assert rw.improvement(valued, rw.assess(plain, RULES))["items_value"].tolist() == [59, 59, 15, 390]
    with pytest.warns(rw.RulewoodWarning):
        assert rw.assess(valued, [("a", "q"), (["p", "q"], "a")])["basket_value"].tolist() == [0, 0]


def test_weights_add_columns_and_leave_the_counts():
    table = rw.assess(shop(), RULES[:1], weight="w")
    assert (table["count"][0], table["support"][0]) == (2, 2 / 5)
    found = [table[f"weighted_{name}"][0] for name in ("support", "confidence", "lift")]
    assert found == pytest.approx([2.5 / 8, 2.5 / 4, (2.5 / 4) / (2.5 / 8)])


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1, 1, 1, 1], "holds -1"),
        ([1, np.inf, 1, 1, 1], "holds inf"),
        ([1, None, 1, 1, 1], "missing in 1"),
        (list("12345"), "string"),
        ([1e308] * 5, "too large"),
    ],
)
def test_bad_weights_are_refused(weights, message):
    with pytest.raises(rw.InputError, match=message):
        rw.assess(shop().with_columns(bad=weights), RULES, weight="bad")


@pytest.mark.parametrize("rows_per_batch", [1, 1_000])
def test_each_group_is_assessed_as_if_it_were_alone(rows_per_batch, monkeypatch):
    monkeypatch.setattr(rule_columns, "_ROWS_PER_BATCH", rows_per_batch)
    db, options = shop(value="amount"), {"weight": "w", "distinct": "w", "adjust": "basket_size"}
    table = rw.assess(db, RULES, group_by=["store", "day"], **options)
    groups = [("N", 1), ("N", 2), ("S", 1), (None, 2)]
    assert list(zip(table["store"], table["day"], strict=True)) == groups * len(RULES)
    for at, (store, day) in enumerate(groups):
        in_store = pc.field("store").is_null() if store is None else pc.field("store") == store
        alone = rw.assess(db.filter(in_store & (pc.field("day") == day)), RULES, **options)
        for name in alone.columns:
            np.testing.assert_equal(table[at :: len(groups)][name].tolist(), alone[name].tolist())


def test_a_grouped_table_behaves_like_any_other():
    given = {"antecedent": [["a"], ["b"]], "consequent": [["b"], ["c"]], "store": ["mine", "yours"]}
    table = rw.assess(shop(), given, group_by="store")
    assert table["store_given"].tolist() == ["mine"] * 3 + ["yours"] * 3
    assert table["count"].dtype == np.int64
    assert table.containing("c")["count"].tolist() == [1, 1, 0]
    assert table.sort("antecedent")[0]["consequent"].tolist() == [["c"]]
    assert repr(pickle.loads(pickle.dumps(table)).to_arrow()) == repr(table.to_arrow())


@pytest.mark.parametrize("n", [127, 128, 32_767, 32_768])
def test_counts_at_the_edge_of_a_narrow_type(n):
    db = rw.from_baskets([["a", "b"]] * n + [["a"]]).with_columns(store=np.arange(n + 1) == n)
    table = rw.assess(db, RULES[:1], group_by="store")
    assert table.contingency()[0].tolist() == [[n, 0], [0, 0]]
    assert (table["n"][0], table["lift"][0], table.to_arrow()["count"].type) == (n, 1, pa.int64())


def test_a_group_column_never_hides_a_computed_one():
    db = shop(value="amount").with_columns(items_value=[1, 1, 2, 2, 2])
    table = rw.assess(db, RULES[:1], group_by="items_value")
    assert (table["items_value_group"].tolist(), table["items_value"].tolist()) == ([1, 2], [59, 0])


def test_groups_of_any_type():
    db = shop().with_columns(
        blank=pa.nulls(5), flag=[True, False, True, None, True], number=[0.0, -0.0, np.nan, None, 1.0]
    )
    for name, n in (("blank", [5]), ("flag", [1, 3, 1]), ("number", [2, 1, 2])):
        assert rw.assess(db, RULES[:1], group_by=name)["n"].tolist() == n


def test_bad_columns_are_refused():
    with pytest.raises(rw.InputError, match="'store' twice"):
        rw.assess(shop(), RULES, group_by=["store", "Store"])
    with pytest.raises(rw.InputError, match="with_columns"):
        rw.assess(shop(), RULES, weight=np.ones(5))
    with pytest.raises(rw.InputError, match="with_columns"):
        rw.assess(shop(), RULES, group_by=np.ones(5))


def test_rows_that_cannot_fit_are_refused(monkeypatch):
    monkeypatch.setattr(free_memory, "free_bytes", lambda threads: 1 << 29)
    db = rw.from_baskets([["a", "b"]] * 10_000).with_columns(card=np.arange(10_000))
    with pytest.raises(rw.LimitError, match=r"9,000 rules in 10,000 groups.*MB"):
        rw.assess(db, [("a", "b")] * 9_000, group_by="card")
