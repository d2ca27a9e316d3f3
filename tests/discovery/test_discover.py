from pathlib import Path

import numpy as np
import pytest

import rulewood as rw
from bench.shops import KINDS, simulate
from rulewood._cli import main
from tests.assessment.shops import of_matrix

EXAMPLES = Path(__file__).parents[2] / "examples"
PLANTED = [
    {"bread", "butter", "milk"},
    {"beer", "crisps"},
    {"pasta", "tomato sauce"},
    {"shampoo", "conditioner"},
]
CAREFUL = {"customer": "customer", "adjust": ["basket_size", "store"]}


@pytest.fixture(scope="module")
def db():
    kept = ["store", "customer", "date"]
    log = rw.from_log(
        EXAMPLES / "orders.csv", transaction="order_id", item="product", keep=kept, value="amount"
    )
    return log.with_items(EXAMPLES / "products.csv", label="name")


def itemsets(rules):
    return [{*left, *right} for left, right in zip(rules["antecedent"], rules["consequent"], strict=True)]


def test_the_example_shop(db):
    found = itemsets(rw.discover(db, **CAREFUL))
    assert all(planted in found for planted in PLANTED)
    assert all(any(items <= planted for planted in [*PLANTED, {"coffee", "sugar"}]) for items in found)
    assert {"fish", "lemons"} in itemsets(rw.discover(db, customer="customer"))
    assert {"candles", "olives"} in itemsets(rw.discover(db, adjust=CAREFUL["adjust"]))
    assert {"apples", "cheese"} not in itemsets(rw.discover(db))


def test_the_table_is_that_of_assess(db):
    rules = rw.discover(db, **CAREFUL)
    sides = list(zip(rules["antecedent"], rules["consequent"], strict=True))
    assessed = rw.assess(db, sides, adjust=CAREFUL["adjust"], distinct="customer")
    assert set(rules.columns) == {*assessed.columns, "p_adjusted"}
    assert rules.to_arrow().select(assessed.columns).equals(assessed.to_arrow())
    assert (np.diff(rules["adjusted_leverage"]) <= 0).all()
    assert (rules["p_adjusted"] <= 0.05).all()
    assert len(set(map(frozenset, itemsets(rules)))) == len(rules)
    assert rw.discover(db, 2, n_jobs=3, **CAREFUL).to_arrow().equals(rules[:2].to_arrow())


def test_limits_on_items_and_lift(db):
    assert itemsets(rw.discover(db, within="category")) == [{"shampoo", "conditioner"}, {"butter", "milk"}]
    assert {"shampoo", "conditioner"} not in itemsets(rw.discover(db, across="category"))
    assert rw.discover(db, antecedent_items="crisps")["consequent"].tolist() == [["beer"]]
    assert rw.discover(db, consequent_items=["pasta"])["antecedent"].tolist() == [["tomato sauce"]]
    assert max(map(len, itemsets(rw.discover(db, max_size=2)))) == 2
    assert rw.discover(db, min_lift=2)["adjusted_lift"].min() >= 2


def test_transforms(db):
    later = db.with_next(by="customer", time="date")
    assert itemsets(rw.discover(later, **CAREFUL)) == [{"razor", "next:blades"}]
    assert "customer" in rw.discover(later)._patterns.origin.remark
    assert {"alcohol", "snacks"} in itemsets(rw.discover(db.roll_up("category")))
    levels = itemsets(rw.discover(db.roll_up("category", keep_items=True), adjust=None))
    assert {"beer", "category=snacks"} in levels
    assert not any({"beer", "category=alcohol"} <= items for items in levels)
    assert {"coffee", "!tea"} in itemsets(
        rw.discover(db.with_absent(["tea"]), 200, adjust="store", min_lift=1)
    )
    with pytest.raises(rw.InputError, match="basket_size"):
        rw.discover(db.with_absent(["tea"]))


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_planted_rules_are_found_and_no_other(kind):
    shop = simulate(kind, seed=0)
    n_true, n_false = shop.judge(rw.discover(shop.db, **shop.options))
    assert n_true >= 10
    assert n_false == 0


@pytest.mark.slow
def test_regulars_fool_only_a_test_that_ignores_them():
    shops = [simulate("regulars", seed, n_trips=15_000, n_items=40, gain=0) for seed in range(8)]
    assert all(len(rw.discover(shop.db, adjust=shop.options["adjust"])) for shop in shops[:2])
    assert sum(len(rw.discover(shop.db, **shop.options)) for shop in shops) == 0


def test_a_few_fans_who_share_a_common_taste_are_no_rule():
    rng = np.random.default_rng(0)
    customers = np.repeat(np.arange(400), 20)
    # 30 fans of each rare item. One such group in 20 has only customers who also take item 0.
    tastes = np.column_stack(
        [np.arange(400) >= 40, rng.permuted(np.tile(np.arange(400) < 30, (60, 1)), axis=1).T]
    )
    db = of_matrix(tastes[customers], customer=customers)
    assert (rw.assess(db, [(item, 0) for item in range(1, 61)])["confidence"] == 1).any()
    assert not len(
        rw.discover(db, customer="customer", adjust=None, min_lift=1, max_size=2, consequent_items=0)
    )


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


def test_where_nothing_passes_it_says_why(db):
    unrelated = of_matrix(np.random.default_rng(0).random((500, 10)) < 0.3)
    assert "chance and basket size may explain" in str(rw.discover(unrelated))
    assert "adjust=None" in str(rw.discover(rw.from_baskets([["a", "b"], ["c", "d"]] * 50)))
    assert "coarser" in str(rw.discover(db.with_columns(order=np.arange(len(db))), adjust="order"))
    assert "'store' has only 3" in str(rw.discover(db, customer="store"))
    assert "too few" in str(rw.discover(rw.from_baskets([["a", "b"]])))
    assert "too few" in str(rw.discover(db.filter(np.zeros(len(db), bool)), **CAREFUL))


@pytest.mark.parametrize(
    "options",
    [
        *({"k": 0}, {"alpha": 0}, {"alpha": 1}, {"min_lift": -1}, {"max_size": 1}, {"max_size": 6}),
        *({"seed": -1}, {"customer": ["customer"]}, {"adjust": "weather"}),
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
    assert capsys.readouterr().err == ""
    assert main([*log, "--min-lift", "500", "--adjust", "none"]) == 0
    assert capsys.readouterr().err.startswith("rulewood: No rule passed")
