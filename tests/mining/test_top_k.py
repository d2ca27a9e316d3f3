import numpy as np
import pytest

import rulewood as rw
from rulewood._runtime import tuning
from tests.brute import SIX
from tests.mining import enumeration
from tests.mining.enumeration import best_rules, random_options, rule_rows

MEASURES = ("leverage", "support", "confidence", "lift")


@pytest.mark.parametrize("rank_by", MEASURES)
@pytest.mark.parametrize("round_size", [3, 2_000])
@pytest.mark.slow
def test_tiny_data_matches_enumeration(rank_by, round_size, monkeypatch):
    monkeypatch.setattr(tuning, "FIRST_ROUND_RULES", round_size)
    for seed in range(70):
        rng = np.random.default_rng([seed, round_size])
        baskets, min_count = enumeration.tiny(rng)
        db = rw.from_baskets(baskets)
        options = random_options(rng, db.items)
        k, cap = int(rng.choice([1, 3, 10, 50])), [None, None, 1, 2][rng.integers(4)]
        table = rw.top_rules(db, k, rank_by=rank_by, max_per_consequent=cap, min_count=min_count, **options)
        expected = best_rules(enumeration.rules(baskets, min_count, **options), len(baskets), k, rank_by, cap)
        assert list(rule_rows(table).items()) == expected, seed


@pytest.mark.parametrize("shape", ["sparse", "dense"])
@pytest.mark.slow
def test_larger_data_matches_enumeration(shape):
    baskets, _ = getattr(enumeration, shape)(np.random.default_rng(0), 600)
    baskets = [basket[:6] if shape == "sparse" else basket for basket in baskets]
    db = rw.from_baskets(baskets)
    by_floor = {floor: enumeration.rules(baskets, floor, max_size=4) for floor in (1, 4)}
    for rank_by in MEASURES:
        floor = {"min_count": 4} if rank_by in ("confidence", "lift") else {}
        for k, cap, n_jobs in [(40, None, 1), (40, 2, 3), (1000, 1, 2)]:
            table = rw.top_rules(db, k, rank_by=rank_by, max_per_consequent=cap, n_jobs=n_jobs, **floor)
            expected = best_rules(by_floor[floor.get("min_count", 1)], len(baskets), k, rank_by, cap)
            assert list(rule_rows(table).items()) == expected


def test_the_bound_keeps_the_search_from_rare_long_baskets():
    db = rw.from_baskets([range(40)] * 2 + [[50, 51]] * 30 + [[52]] * 30)
    assert list(rule_rows(rw.top_rules(db, 2, max_size=None))) == [((50,), (51,)), ((51,), (50,))]


def test_groceries_agrees_with_mining_everything(shared):
    db = rw.from_baskets(shared / "data/baskets/groceries.csv")
    expected = rw.mine_rules(db, min_count=10, max_size=4).sort("leverage")[:200]
    assert rw.top_rules(db, 200)["leverage"].tolist() == expected["leverage"].tolist()


@pytest.mark.parametrize("baskets", [[], [[]], [["a"], ["b"]]])
def test_no_rules_is_an_empty_table(baskets):
    assert len(rw.top_rules(rw.from_baskets(baskets), 3, max_per_consequent=1)) == 0


@pytest.mark.parametrize(
    ("baskets", "options", "remark"),
    [
        ([["a"], ["b"]], {"min_count": 1}, "no transaction holds two"),
        ([["a", "b"], ["a"], ["b"], ["c"]], {"min_count": 2}, "0.25 (1 of 4 transactions) for a rule."),
        ([["a", "b"], ["a"], ["b"]], {"min_count": 1, "min_confidence": 0.9}, "loosen the other limits"),
    ],
)
def test_an_empty_result_says_why(baskets, options, remark):
    db = rw.from_baskets(baskets)
    for rules in rw.top_rules(db, 3, **options), rw.mine_rules(db, **options):
        assert remark in rules._patterns.origin.remark


@pytest.mark.parametrize(
    ("k", "options", "message"),
    [
        (0, {}, "k must"),
        (5, {"rank_by": "lift"}, "needs min_support"),
        (5, {"rank_by": "confidence"}, "needs min_support"),
        (5, {"rank_by": "adjusted_leverage"}, "needs something to adjust for"),
        (5, {"rank_by": "adjusted_lift", "adjust": "basket_size"}, "needs min_support"),
        (5, {"rank_by": "jaccard"}, "'leverage'"),
        (5, {"max_per_consequent": 0}, "max_per_consequent"),
    ],
)
def test_bad_options_are_named(k, options, message):
    with pytest.raises(rw.InputError, match=message):
        rw.top_rules(rw.from_baskets(SIX), k, **options)
