import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rulewood as rw
from rulewood._assessment import recommend as module

BASKETS = ["ac", "ac", "ad", "bc", "bc", "bc", "bd", "ab"]


@pytest.fixture
def db():
    return rw.from_baskets(map(list, BASKETS))


@pytest.fixture
def rules(db):
    return rw.mine_rules(db, min_count=1)


def offers(table):
    return list(zip(table["recommended_item"], table["antecedent"], table["consequent"], strict=True))


def naive(rules, basket, k, rank_by):
    rows = zip(rules[rank_by], rules["count"], rules["antecedent"], rules["consequent"], strict=True)
    matching = [
        (-score, -count, len(left) + len(right), len(left), left, item, row, right)
        for row, (score, count, left, right) in enumerate(rows)
        for item in right
        if set(left) <= set(basket) and item not in basket and not np.isnan(score)
    ]
    best = {}
    for *_, left, item, _, right in sorted(matching):
        best.setdefault(item, (item, left, right))
    return list(best.values())[:k]


def test_each_item_once_by_its_best_rule(rules):
    found = rw.recommend(rules, ["a", "b", "unknown"])
    assert offers(found) == [("c", ["b"], ["c"]), ("d", ["a"], ["d"])]
    assert found["confidence"].tolist() == [3 / 5, 1 / 4]


@pytest.mark.parametrize("seed", range(8))
def test_agrees_with_a_pass_over_all_rules(seed):
    rng = np.random.default_rng(seed)
    db = rw.from_onehot(rng.random((30, 8)) < 0.45)
    rules = rw.mine_rules(db, min_count=2, max_consequent=[1, None][seed % 2])
    rules = rules[rng.permutation(len(rules))[: len(rules) // 2]]
    for rank_by in ("confidence", "lift", "count", "odds_ratio"):
        for _ in range(10):
            basket, k = rng.choice(10, rng.integers(0, 7)).tolist(), int(rng.integers(1, 9))
            assert offers(rw.recommend(rules, basket, k=k, rank_by=rank_by)) == naive(
                rules, basket, k, rank_by
            )


def test_an_empty_antecedent_always_matches_and_nan_never(db):
    rules = rw.assess(db, [([], "c"), (["c", "d"], "a")])
    assert offers(rw.recommend(rules, [])) == [("c", [], ["c"])]
    assert offers(rw.recommend(rules, ["c", "d"])) == []


def test_no_rules_or_no_match_gives_an_empty_table(db, rules):
    for found in (rw.recommend(rules, ["z"]), rw.recommend(rw.assess(db, []), ["a"])):
        assert (len(found), found.columns) == (0, [*rules.columns, "recommended_item"])


def test_items_are_matched_as_everywhere_else():
    rules = rw.mine_rules(rw.from_baskets([["thé", "12"], ["7", "jam"]]), min_count=1)
    assert rw.recommend(rules, [" the\u0301 ", 7])["recommended_item"].tolist() == ["jam", "12"]
    assert rw.recommend(rules, "jam")["recommended_item"].tolist() == ["7"]


def test_ranks_by_a_column_of_the_users(db):
    rules = rw.assess(
        db, {"antecedent": [["a"]] * 3, "consequent": [["b"], ["c"], ["d"]], "gain": [1, None, 9]}
    )
    assert rw.recommend(rules, ["a"], rank_by="gain")["recommended_item"].tolist() == ["d", "b"]


def test_the_index_is_built_once_and_goes_nowhere(db):
    rules = rw.mine_rules(db, min_count=1)
    rw.recommend(rules, ["a"])
    index = weakref.ref(module._INDEXES[rules]["confidence"].rows)
    rw.recommend(rules, ["b"])
    assert module._INDEXES[rules]["confidence"].rows is index()
    assert module.__name__.encode() not in pickle.dumps(rules)
    assert offers(rw.recommend(rules.containing(consequent="d"), ["a"])) == [("d", ["a"], ["d"])]
    del rules
    gc.collect()
    assert index() is None


def test_many_threads_share_one_table(rules):
    baskets = [list(basket) for basket in BASKETS * 10]
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda basket: offers(rw.recommend(rules, basket)), baskets))
    assert found == [naive(rules, basket, 5, "confidence") for basket in baskets]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 0}, "k must be"),
        ({"rank_by": "confidance"}, "Did you mean 'confidence'"),
        ({"rank_by": "antecedent"}, "neither"),
        ({"rank_by": ["lift"]}, "rank_by must be"),
        ({"basket": [["a"]]}, "an item is"),
        ({"rules": "rules.csv"}, "read_rules"),
    ],
)
def test_bad_arguments_are_refused(rules, options, message):
    with pytest.raises(rw.InputError, match=message):
        rw.recommend(**{"rules": rules, "basket": ["a"], **options})
