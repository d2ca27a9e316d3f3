import numpy as np
import pytest

import rulewood as rw
from rulewood._results.patterns import Search
from tests.brute import SIX, letters
from tests.mining import enumeration
from tests.mining.enumeration import random_options, rule_rows


@pytest.mark.slow
def test_tiny_data_matches_enumeration(simd):
    for seed in range(200):
        rng = np.random.default_rng(seed)
        baskets, min_count = enumeration.tiny(rng)
        db = rw.from_baskets(baskets)
        options = random_options(rng, db.items)
        table = rw.mine_rules(db, min_count=min_count, **options)
        assert rule_rows(table) == enumeration.rules(baskets, min_count, **options), seed


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("shape", ["sparse", "dense"])
@pytest.mark.slow
def test_larger_data_matches_enumeration_on_any_threads(shape, seed):
    rng = np.random.default_rng(seed)
    baskets, min_count = getattr(enumeration, shape)(rng, 1500)
    min_count += min_count // 4
    db = rw.from_baskets(baskets)
    options = random_options(rng, db.items) | {"min_confidence": 0.8, "min_lift": seed % 2}
    one, many = (rw.mine_rules(db, min_count=min_count, n_jobs=n_jobs, **options) for n_jobs in (1, 5))
    assert rule_rows(one) == enumeration.rules(baskets, min_count, **options)
    assert one.to_arrow().equals(many.to_arrow())


def with_customers(baskets, customers):
    rows = [(row, item, customers[row]) for row, basket in enumerate(baskets) for item in basket]
    log = dict(zip(("order", "item", "customer"), map(list, zip(*rows, strict=True)), strict=True))
    return rw.from_log(log, transaction="order", item="item", keep=["customer"])


@pytest.mark.parametrize(
    ("shape", "seeds", "n_customers", "min_distinct"),
    [("tiny", range(40), 4, 2), ("tiny", range(10), 2, 1), ("sparse", [0], 8, 5), ("dense", [0], 100, 75)],
)
def test_distinct_matches_enumeration(shape, seeds, n_customers, min_distinct):
    n_dropped = n_kept = 0
    for seed in seeds:
        rng = np.random.default_rng(seed)
        baskets, min_count = getattr(enumeration, shape)(rng, *[200] if shape == "dense" else [])
        baskets = [basket for basket in baskets if basket]
        customers = [value or None for value in rng.integers(n_customers, size=len(baskets)).tolist()]
        customers[0] = 1
        by_customer = {}
        for row, customer in enumerate(customers):
            by_customer[customer] = by_customer.get(customer, 0) | 1 << row
        by_customer.pop(None, 0)
        max_size = 3 if shape == "dense" else None
        rows, everything = (
            enumeration.frequent(baskets, min_count),
            enumeration.rules(baskets, min_count, max_size=max_size),
        )
        distinct = {
            (x, y): sum(bool(rows[tuple(sorted(x + y))] & theirs) for theirs in by_customer.values())
            for x, y in everything
        }
        expected = {rule: count for rule, count in distinct.items() if count >= min_distinct}
        db = with_customers(baskets, customers)
        table = rw.mine_rules(
            db, min_count=min_count, max_size=max_size, distinct="customer", min_distinct=min_distinct
        )
        assert rule_rows(table) == {rule: everything[rule] for rule in expected}
        assert dict(zip(rule_rows(table), table["distinct_count"], strict=True)) == expected
        n_kept, n_dropped = n_kept + len(expected), n_dropped + len(everything) - len(expected)
    assert n_kept
    assert n_dropped


def test_distinct_prunes_one_customers_habit():
    db = with_customers([range(40)] * 5 + [[50, 51]] * 2, [1] * 5 + [2, 3])
    assert len(rw.mine_rules(db, min_count=2, distinct="customer", min_distinct=2)) == 2
    assert len(rw.top_rules(db, 5, max_size=None, distinct="customer", min_distinct=2)) == 2


def test_limits_on_the_sides_prune_the_search():
    db = rw.from_baskets([range(40)] * 2 + [[0, 50, 51]] * 2)
    assert len(rw.mine_rules(db, min_count=2, consequent_items=[50])) == 3
    assert len(rw.mine_rules(db, min_count=2, antecedent_items=[1, 2])) == 3 * 38 + 2


def test_groceries(shared):
    db = rw.from_baskets(shared / "data/baskets/groceries.csv")
    variants = [{}, {"max_consequent": None}, {"non_redundant": True}]
    sizes = [len(rw.mine_rules(db, min_support=0.001, min_confidence=0.5, **variant)) for variant in variants]
    assert sizes == [5_668, 5_829, 5_096]


def test_textbook():
    rows = rule_rows(rw.mine_rules(rw.from_baskets(SIX), min_count=2, max_consequent=None))
    assert rows[("A",), ("D", "E")] == (3, 4, 3)
    assert rows[("B", "E"), ("A", "C")] == (2, 5, 2)


def test_a_tie_with_a_shorter_rule_is_redundant():
    db = rw.from_baskets(letters("abz ab az a c c"))
    assert list(rule_rows(rw.mine_rules(db, min_count=1, consequent_items="z", non_redundant=True))) in (
        [(("a",), ("z",)), (("b",), ("z",))],
        [(("b",), ("z",)), (("a",), ("z",))],
    )


def test_rules_for_one_consequent():
    table = rw.mine_rules(rw.from_baskets(letters("abz abz az ab bc")), min_count=2, consequent_items=["z"])
    confidences = dict(zip(map("".join, table["antecedent"]), table["confidence"], strict=True))
    assert confidences == {"a": 3 / 4, "b": 1 / 2, "ab": 2 / 3}


@pytest.mark.parametrize("measure", ["confidence", "lift"])
def test_thresholds_keep_exactly_the_reported_values(measure):
    db = rw.from_baskets(enumeration.dense(np.random.default_rng(0), 100)[0])
    values = rw.mine_rules(db, min_count=1, max_size=2)[measure]
    for value in np.unique(values)[:-1]:
        for threshold in (value, np.nextafter(value, 9)):
            table = rw.mine_rules(db, min_count=1, max_size=2, **{f"min_{measure}": threshold})
            assert len(table) == np.count_nonzero(values >= threshold)


def test_a_table_remembers_its_search():
    db = rw.from_baskets(SIX)
    origin = rw.mine_rules(
        db, min_count=3, antecedent_items=list("ABD"), consequent_items=list("DE")
    )._patterns.origin
    assert origin.counted_on == origin.mined_on == db._fingerprint
    assert origin.search == Search(
        either_side=1, antecedent_only=2, consequent_only=1, max_size=4, max_consequent=1
    )
    assert rw.top_rules(db, 1, max_size=5, max_consequent=None)._patterns.origin.search == Search(
        5, 0, 0, 5, None
    )


def test_an_unknown_item_warns_and_gives_an_empty_table():
    with pytest.warns(rw.RulewoodWarning, match="'milk'"):
        table = rw.mine_rules(rw.from_baskets([["milk", "tea"]]), min_count=1, consequent_items=["mlik"])
    assert table.to_arrow().shape == (0, 13)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_confidence": 50}, "min_confidence"),
        ({"min_lift": -1}, "min_lift"),
        ({"max_size": 1}, "max_size"),
        ({"max_consequent": 0}, "max_consequent"),
        ({"non_redundant": "no"}, "non_redundant"),
        ({"min_distinct": 3}, "needs distinct"),
        ({"distinct": "customer"}, "no kept column"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(rw.InputError, match=message):
        rw.mine_rules(rw.from_baskets(SIX), min_count=1, **options)


def test_numpy_values_are_options():
    db = rw.from_baskets(SIX)
    plain = rw.mine_rules(db, min_count=3, non_redundant=True, consequent_items="E")
    given = rw.mine_rules(db, min_count=np.int8(3), non_redundant=np.True_, consequent_items=np.array("E"))
    assert rule_rows(given) == rule_rows(plain) != []


@pytest.mark.parametrize(
    "options",
    [{"min_support": 10**400}, {"min_count": 1, "consequent_items": "\ud800"}],
    ids=["huge", "text"],
)
def test_values_that_cannot_be_converted_are_refused(options):
    with pytest.raises(rw.InputError, match=r"fraction|Unicode"):
        rw.mine_rules(rw.from_baskets(SIX), **options)
