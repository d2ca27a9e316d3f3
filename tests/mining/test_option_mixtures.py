"""Random mixtures of every option of `mine_rules` and `top_rules`, held to plain loops."""

from itertools import permutations
from operator import itemgetter

import numpy as np
import pytest

import rulewood as rw
from rulewood._runtime import tuning
from tests.mining import enumeration
from tests.mining.enumeration import rule_rows
from tests.mining.shops import VALUE_COLUMNS, first_places, shop_of, shop_options

MEASURES = ("leverage", "support", "confidence", "lift", *VALUE_COLUMNS)
ADJUSTED = ("adjusted_leverage", "adjusted_lift", "expected_count")
CAPS = ("max_per_consequent", "max_per_antecedent", "max_per_itemset")
SEEDS = range(25)


@pytest.fixture(autouse=True)
def short_rounds(monkeypatch):
    """So that even tiny data is searched in several passes and rounds, under cutoffs."""
    small = {
        "FIRST_ROUND_RULES": 2,
        "FEW_CONSEQUENTS": 2,
        "FIRST_PASS_ITEMS": 3,
        "LONG_TAIL": 1.2,
        "SHORT_BASKET": 3,
    }
    small |= {"CAP_SLACK": 2, "FEW_TO_ADJUST": 2, "LONG_BASKET": 1, "FIRST_PAIRS": 2, "FIRST_PARTNERS": 1}
    for name, value in small.items():
        monkeypatch.setattr(tuning, name, value)


@pytest.fixture(params=["copied", "by rows", "by intersection"])
def counting(request, monkeypatch):
    """The search with a copy of the transactions, and the two ways of counting in passes without one."""
    if request.param != "copied":
        monkeypatch.setattr(tuning, "MOST_ROOT_BYTES", 0)
        monkeypatch.setattr(tuning, "CELLS_PER_PASS", 400)
        monkeypatch.setattr(tuning, "ENTRIES_PER_WORD", 1e9 if request.param == "by rows" else 0)


def tiny_shop(rng):
    baskets, min_count = enumeration.tiny(rng)
    levels = rng.random() < 0.25
    return shop_of(rng, [basket[:4] for basket in baskets] if levels else baskets, levels=levels), min_count


def random_caps(rng):
    return {name: int(rng.integers(1, 3)) for name in CAPS if rng.random() < 0.35}


def check_top_rules(rng, shop, rows, rank_by, options, **more):
    k, caps = int(rng.choice([1, 3, 10, 200])), random_caps(rng)
    column = f"adjusted_{rank_by}" if "adjust" in options and rank_by in ("leverage", "lift") else rank_by
    table = rw.top_rules(shop.db, k, rank_by=rank_by, **caps, **options, **more)
    expected = first_places(rows, k, itemgetter(column), **caps)
    assert list(rule_rows(table)) == expected, (k, caps, rank_by, options)
    assert table[column].tolist() == [rows[rule][column] for rule in expected]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.slow
def test_tiny_shops(seed, counting):
    rng = np.random.default_rng(seed)
    shop, min_count = tiny_shop(rng)
    options = shop_options(rng, shop)
    rows = shop.rules(min_count, options)
    table = rw.mine_rules(shop.db, min_count=min_count, **options).to_arrow()
    found = {(tuple(row["antecedent"]), tuple(row["consequent"])): row for row in table.to_pylist()}
    assert len(table) == len(rows)
    columns = ["count", "antecedent_count", "consequent_count", *VALUE_COLUMNS]
    pick = itemgetter(*columns, *["expected_count"] * ("adjust" in options))
    np.testing.assert_equal(*({rule: pick(row) for rule, row in each.items()} for each in (found, rows)))
    for rank_by in (*MEASURES, *ADJUSTED * ("adjust" in options)):
        check_top_rules(rng, shop, rows, rank_by, options, min_count=min_count)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("shape", ["sparse", "dense"])
def test_larger_shops_on_any_threads(shape, seed, counting):
    rng = np.random.default_rng(seed)
    baskets, min_count = getattr(enumeration, shape)(rng, 900)
    shop = shop_of(rng, baskets)
    options = shop_options(rng, shop) | {"max_size": 4}
    rows = shop.rules(min_count, options, check=2)
    one, many = (rw.mine_rules(shop.db, min_count=min_count, n_jobs=n_jobs, **options) for n_jobs in (1, 3))
    assert rule_rows(one).keys() == rows.keys()
    assert one.to_arrow().drop_columns(["conviction", "odds_ratio"]) == many.to_arrow().drop_columns(
        ["conviction", "odds_ratio"]
    )
    for rank_by in MEASURES:
        check_top_rules(
            rng, shop, rows, rank_by, options, min_count=min_count, n_jobs=int(rng.integers(1, 4))
        )


@pytest.mark.parametrize("seed", SEEDS)
def test_pairs_that_avoid_each_other(seed):
    rng = np.random.default_rng(seed)
    fullness = rng.random((rng.integers(2, 60), 1))
    matrix = rng.random((len(fullness), 9)) < fullness * rng.random(9)
    shop = shop_of(rng, [np.flatnonzero(row).tolist() for row in matrix], levels=seed % 5 == 0)
    options = shop_options(rng, shop) | {"non_redundant": False, "min_confidence": rng.choice([0, 0, 0.1])}
    options |= {"min_lift": rng.choice([0, 0, 0.5]), "min_count": [None, None, 1][rng.integers(3)]}
    limits = options | {"min_distinct": 2 if options.get("min_distinct") == 2 else 0}
    sides = [options.get(f"{side}_items") for side in ("antecedent", "consequent")]
    pairs = [
        pair
        for pair in permutations([(item,) for item in shop.db.items], 2)
        if shop.allows(*pair, **limits) and all(map(enumeration.is_within, pair, sides))
    ]
    prefix = "adjusted_" if "adjust" in options else ""
    assessed = rw.assess(shop.db, pairs, adjust=options.get("adjust")).to_arrow().to_pylist() if pairs else []
    rows = {
        pair: row
        for pair, row in zip(pairs, assessed, strict=True)
        if row[f"{prefix}leverage"] < 0
        and row[f"{prefix}lift"] >= options["min_lift"]
        and row["confidence"] >= options["min_confidence"]
        and row["count"] >= (options["min_count"] or 0)
    }
    for k in (1, 4, 100):
        caps = random_caps(rng)
        table = rw.top_rules(shop.db, k, direction="negative", **caps, **options)
        assert list(rule_rows(table)) == first_places(rows, k, lambda row: -row[f"{prefix}leverage"], **caps)
