from pathlib import Path

import numpy as np
import pyarrow.csv
import pytest

import rulewood as rw
from rulewood._cli import main
from rulewood._runtime import tuning
from tests.assessment.shops import of_matrix

EXAMPLES = Path(__file__).parents[2] / "examples"
PLANTED = [
    {"bread", "butter", "milk"},
    {"beer", "crisps"},
    {"pasta", "tomato sauce"},
    {"shampoo", "conditioner"},
    {"coffee", "sugar"},
]
CAREFUL = {"customer": "customer", "adjust": ["basket_size", "store"]}
COLUMNS = {"transaction": "order_id", "item": "product"}


@pytest.fixture(scope="module")
def db():
    kept = ["store", "customer", "date"]
    log = rw.from_log(
        EXAMPLES / "orders.csv", transaction="order_id", item="product", keep=kept, value="amount"
    )
    return log.with_items(EXAMPLES / "products.csv", label="name")


def itemsets(rules):
    return [{*left, *right} for left, right in zip(rules["antecedent"], rules["consequent"], strict=True)]


@pytest.mark.parametrize("options", [{}, CAREFUL], ids=str)
def test_the_example_shop(db, options):
    rules = rw.discover(db if options else rw.from_log(EXAMPLES / "orders.csv", **COLUMNS), **options)
    found = itemsets(rules)
    assert all(planted in found for planted in PLANTED)
    assert all(any(items <= planted for planted in PLANTED) for items in found)
    assert (["bread", "butter"], ["milk"]) in zip(rules["antecedent"], rules["consequent"], strict=True)
    assert "Checked against store, customer and date" in str(rules)
    assert ("1 by customer" if options else "1 by store and 1 by customer") in " ".join(str(rules).split())


def test_explained_rules_can_be_kept(db):
    kept = rw.discover(db, explained="keep")
    causes = dict(
        zip(map(frozenset, itemsets(kept)), kept.to_arrow()["explained_by"].to_pylist(), strict=True)
    )
    assert {items: cause for items, cause in causes.items() if cause} == {
        frozenset({"fish", "lemons"}): "store",
        frozenset({"candles", "olives"}): "customer",
    }
    assert [set(items) for items, cause in causes.items() if not cause] == itemsets(rw.discover(db))
    blind = rw.from_log(EXAMPLES / "orders.csv", **COLUMNS, context=False)
    assert itemsets(rw.discover(blind)) == itemsets(kept)


def test_only_rules_that_would_have_been_listed_count_as_left_out(db):
    assert "Left out" not in str(rw.discover(db, 2))
    assert len(rw.discover(db, 5)) == 5
    assert "Left out 2 rules" in str(rw.discover(db, 5))


def test_the_table_is_that_of_assess(db):
    rules = rw.discover(db, **CAREFUL)
    sides = list(zip(rules["antecedent"], rules["consequent"], strict=True))
    assessed = rw.assess(db, sides, adjust=CAREFUL["adjust"], distinct="customer")
    assert set(rules.columns) == {*assessed.columns, "p_adjusted", "adjusted_lift_low", "adjusted_lift_high"}
    assert rules.to_arrow().select(assessed.columns).equals(assessed.to_arrow())
    assert (rules["adjusted_lift_low"] < rules["adjusted_lift"]).all()
    assert (np.diff(rules["adjusted_leverage"]) <= 0).all()
    assert (rules["p_adjusted"] <= 0.05).all()
    assert len(set(map(frozenset, itemsets(rules)))) == len(rules)
    assert rw.discover(db, 2, n_jobs=3, **CAREFUL).to_arrow().equals(rules[:2].to_arrow())


def test_p_adjusted_is_the_exact_test_times_the_search_space(db):
    rules = rw.discover(db, max_size=2)
    sides = list(zip(rules["antecedent"], rules["consequent"], strict=True))
    exact = rw.significance(db, sides, adjust="basket_size")["test_p_value"]
    assert rules["p_adjusted"] == pytest.approx(exact * 30 * 29, rel=1e-9, abs=0)


def test_the_same_rows_from_any_order_seed_file_or_band(db, tmp_path, monkeypatch):
    wanted = rw.discover(rw.from_log(EXAMPLES / "orders.csv", **COLUMNS), explained="keep").to_arrow()
    log = pyarrow.csv.read_csv(EXAMPLES / "orders.csv")
    shuffled = log.take(np.random.default_rng(0).permutation(len(log)))
    saved = rw.from_log(shuffled, **COLUMNS, out=tmp_path / "shop.rwi")
    monkeypatch.setattr(tuning, "PARTNER_CELLS_PER_PASS", 500)
    assert rw.discover(saved, explained="keep", seed=7).to_arrow().equals(wanted)


@pytest.mark.parametrize(("rank_by", "column"), [("lift", "adjusted_lift"), ("value", "value_above_chance")])
def test_other_rankings(db, rank_by, column):
    rules = rw.discover(db, rank_by=rank_by)
    assert sorted(map(sorted, itemsets(rules))) == sorted(map(sorted, itemsets(rw.discover(db))))
    assert (np.diff(rules[column]) <= 0).all()
    assert itemsets(rw.discover(db, 2, rank_by=rank_by)) == itemsets(rules)[:2]


def test_value_above_chance(db):
    rules = rw.discover(db, rank_by="value")
    excess = rules["count"] - rules["expected_count"]
    assert rules["value_above_chance"] == pytest.approx(rules["items_value"] / rules["count"] * excess)
    with pytest.raises(rw.InputError, match="needs amounts"):
        rw.discover(rw.from_baskets([["a"]]), rank_by="value")


def test_an_item_stands_in_so_many_rules_at_most(db):
    assert sum("milk" in items for items in itemsets(rw.discover(db))) == 3
    assert sum("milk" in items for items in itemsets(rw.discover(db, max_per_item=2))) == 2
    assert sorted(map(sorted, itemsets(rw.discover(db, max_per_item=1)))) == sorted(map(sorted, PLANTED))


def test_limits_on_items_and_lift(db):
    assert itemsets(rw.discover(db, within="category")) == [{"shampoo", "conditioner"}, {"butter", "milk"}]
    assert {"shampoo", "conditioner"} not in itemsets(rw.discover(db, across="category"))
    assert rw.discover(db, antecedent_items="crisps")["consequent"].tolist() == [["beer"]]
    assert rw.discover(db, consequent_items=["pasta"])["antecedent"].tolist() == [["tomato sauce"]]
    assert max(map(len, itemsets(rw.discover(db, max_size=2)))) == 2
    assert rw.discover(db, min_lift=2)["adjusted_lift"].min() >= 2


def test_transforms(db):
    later = db.with_next(by="customer", time="date")
    for options in ({}, CAREFUL):
        assert itemsets(rw.discover(later, **options)) == [{"razor", "next:blades"}]
    assert {"alcohol", "snacks"} in itemsets(rw.discover(db.roll_up("category")))
    levels = itemsets(rw.discover(db.roll_up("category", keep_items=True), 200))
    assert {"beer", "category=snacks"} in levels
    assert not any({"beer", "category=alcohol"} <= items for items in levels)
    assert {"coffee", "!tea"} in itemsets(rw.discover(db.with_absent(["tea"]), 200, min_lift=1))
    with pytest.raises(rw.InputError, match="basket_size"):
        rw.discover(db.with_absent(["tea"]), adjust="basket_size")


@pytest.mark.parametrize("adjust", ["auto", "basket_size", ["basket_size"]], ids=str)
def test_records_are_not_adjusted_for_size_and_explain_their_target(adjust):
    rng = np.random.default_rng(0)
    table = {name: np.where(rng.random(2000) < 0.3, None, rng.choice(["p", "q"], 2000)) for name in "abc"}
    table["twin"] = table["b"]
    table["y"] = np.where(rng.random(2000) < np.where(table["a"] == "p", 0.8, 0.1), "yes", "no")
    rules = rw.discover(rw.from_table(table, target="y"), adjust=adjust)
    assert (["a=p"], ["y=yes"]) in zip(rules["antecedent"], rules["consequent"], strict=True)
    assert {item for (item,) in rules["consequent"]} <= {"y=yes", "y=no"}
    assert rules["adjusted_lift"] == pytest.approx(rules["lift"], rel=0.01)


def test_baskets_of_one_size_are_not_adjusted_for_it():
    db = rw.from_baskets([["a", "b"], ["c", "d"]] * 50)
    assert sorted(map(sorted, itemsets(rw.discover(db)))) == [["a", "b"], ["c", "d"]]
    assert "adjust=None" in str(rw.discover(db, adjust="basket_size"))


def test_an_interaction_that_no_pair_shows():
    matrix = np.random.default_rng(0).random((3000, 8)) < 0.5
    matrix[:, 3] = matrix[:, :3].sum(axis=1) % 2
    db = of_matrix(matrix)
    assert not len(rw.discover(db, adjust=None))
    assert itemsets(rw.discover(db, adjust=None, max_size=4)) == [{0, 1, 2, 3}]


def test_a_few_huge_baskets_do_not_stall_the_search():
    matrix = np.random.default_rng(0).random((2000, 3000)) < 0.001
    matrix[:200, :2] = matrix[-12:] = True
    assert itemsets(rw.discover(of_matrix(matrix))) == [{0, 1}]


def test_equal_large_orders_make_no_rule_and_few_candidates():
    rng = np.random.default_rng(0)
    matrix = rng.random((20_020, 1000)) < 0.005
    matrix[:500, :2] = True
    matrix[-20:] = np.arange(1000) >= 600
    rules = rw.discover(of_matrix(matrix))
    assert itemsets(rules) == [{0, 1}]
    assert "Left out" not in str(rules)


def test_a_triple_of_rare_items_is_found_around_its_pairs(monkeypatch):
    rng = np.random.default_rng(0)
    matrix = rng.random((20_000, 60)) < np.where(np.arange(60) < 57, 0.2, 0.05)
    matrix[matrix[:, 57] & matrix[:, 58], 59] = True
    monkeypatch.setattr(tuning, "SCREEN_LEAST_NS", 0)
    assert {57, 58, 59} in itemsets(rw.discover(of_matrix(matrix)))


def test_where_nothing_passes_it_says_why(db):
    unrelated = of_matrix(np.random.default_rng(0).random((500, 10)) < 0.3)
    assert "chance and basket size may explain" in str(rw.discover(unrelated))
    assert "coarser" in str(rw.discover(db.with_columns(order=np.arange(len(db))), adjust="order"))
    assert "'store' has only 3" in str(rw.discover(db, customer="store"))
    assert "too few" in str(rw.discover(rw.from_baskets([["a", "b"]])))
    assert "too few" in str(rw.discover(db.filter(np.zeros(len(db), bool)), **CAREFUL))


@pytest.mark.parametrize(
    "options",
    [
        *({"k": 0}, {"alpha": 0}, {"alpha": 1}, {"min_lift": -1}, {"max_size": 1}, {"max_size": 6}),
        *({"seed": -1}, {"customer": ["customer"]}, {"adjust": "weather"}),
        *({"explained": "hide"}, {"rank_by": "levrage"}, {"max_per_item": 0}),
    ],
    ids=str,
)
def test_bad_options_are_named(db, options):
    with pytest.raises(rw.InputError, match=next(iter(options))):
        rw.discover(db, **options)


def test_the_command(db, tmp_path, capsys):
    log = ["discover", str(EXAMPLES / "orders.csv"), "--transaction", "order_id", "--item", "product"]
    options = ["--customer", "customer", "--adjust", "basket_size,store", "--top", "3"]
    assert main([*log, *options, "-o", str(tmp_path / "rules.parquet")]) == 0
    found = rw.read_rules(tmp_path / "rules.parquet")
    assert found["p_adjusted"].tolist() == rw.discover(db, 3, **CAREFUL)["p_adjusted"].tolist()
    assert "Checked against" in capsys.readouterr().err
    assert main([*log, "--min-lift", "500", "--adjust", "none"]) == 0
    assert capsys.readouterr().err.startswith("rulewood: No rule passed")
