import math
from itertools import combinations, permutations, product

import numpy as np
import pytest
from scipy import stats

import rulewood as rw
from rulewood._assessment import significance as module
from rulewood._assessment.significance import NumberOfTests, corrected, search_space
from rulewood._results.patterns import Search
from tests.assessment.shops import holding, of_matrix, paired, random_rules


@pytest.fixture(scope="module")
def shop():
    rng = np.random.default_rng(0)
    matrix, _ = paired(rng, 400, [0.2, 0.3, 0.5, 0.8], n_pairs=4)
    return matrix, of_matrix(matrix), random_rules(rng, 8, 120, longest=3)


def fisher(matrix, antecedent, consequent, given=()):
    counts = (
        holding(matrix, given, *sides) for sides in ((antecedent, consequent), [antecedent], [consequent], [])
    )
    a, x, y, n = counts
    return stats.hypergeom.sf(a - 1, n, x, y) if a else 1


def holm(p):
    scaled = p * (p >= p[:, None]).sum(axis=1)
    return [min(1, scaled[p <= own].max()) for own in p]


@pytest.mark.parametrize(
    ("correction", "twin"),
    [
        (None, lambda p: p),
        ("bonferroni", lambda p: np.minimum(p * len(p), 1)),
        ("holm", holm),
        ("bh", stats.false_discovery_control),
        ("by", lambda p: stats.false_discovery_control(p, method="by")),
    ],
)
@pytest.mark.parametrize("n_tests", ["auto", "rows", 120, 150, 1.5e3])
def test_p_values_and_corrections(shop, correction, twin, n_tests):
    matrix, db, rules = shop
    found = rw.significance(db, rules, correction=correction, n_tests=n_tests)
    p = np.array([fisher(matrix, *rule) for rule in rules])
    untested = np.ones(0 if isinstance(n_tests, str) else int(n_tests) - len(p))
    np.testing.assert_allclose(found["test_p_value"], p, rtol=1e-10)
    np.testing.assert_allclose(found["test_log10_p_value"], np.log10(p), atol=1e-10)
    np.testing.assert_allclose(found["p_adjusted"], twin(np.append(p, untested))[: len(p)], rtol=1e-10)


@pytest.mark.parametrize("batch", [10, 10**6])
def test_against_generalizations_is_the_worst_conditional_test(shop, batch, monkeypatch):
    monkeypatch.setattr(module, "_ITEMS_PER_BATCH", batch)
    matrix, db, rules = shop
    expected = [max((fisher(matrix, [item], y, set(x) - {item}) for item in x), default=1) for x, y in rules]
    found = rw.significance(db, rules, against="generalizations")
    np.testing.assert_allclose(found["test_p_value"], expected, rtol=1e-10)
    np.testing.assert_allclose(found["test_log10_p_value"], np.log10(expected), atol=1e-10)


def test_a_passenger_item_fails_only_against_generalizations(shop):
    _, db, _ = shop
    rules = [([6], [7]), ([0, 6], [7])]
    assert (rw.significance(db, rules)["p_adjusted"] < 0.01).all()
    assert (rw.significance(db, rules, against="generalizations")["p_adjusted"] < 0.01).tolist() == [
        True,
        False,
    ]


@pytest.mark.parametrize("pools", [(5, 0, 0), (0, 3, 2), (2, 2, 2), (3, 0, 2), (1, 0, 0), (0, 0, 3)])
def test_the_search_space_equals_listing_it(pools):
    places = ["xy-"] * pools[0] + ["x-"] * pools[1] + ["y-"] * pools[2]
    shapes = [(rule.count("x"), rule.count("y")) for rule in product(*places)]
    for size, widest in product([0, 1, 2, 3, 5, 10**9], [1, 2, None]):
        expected = sum(x > 0 and 0 < y <= (widest or y) and x + y <= size for x, y in shapes)
        assert search_space(Search(*pools, size, widest)) == (expected, 0)


@pytest.mark.parametrize("correction", ["bonferroni", "holm", "bh"])
def test_a_search_space_and_a_p_value_beyond_floats(correction):
    exact = sum(k * math.comb(100_000, k) for k in range(2, 201))
    log_p = np.array([-math.log(exact) + math.log(0.03), -5.0])
    found = corrected(np.exp(log_p), log_p, correction, search_space(Search(100_000, 0, 0, 200, 1)))
    np.testing.assert_allclose(found, [0.03, 1], rtol=1e-9)
    np.testing.assert_allclose(
        corrected(np.exp(log_p), log_p, correction, NumberOfTests.of(exact)), found, rtol=1e-9
    )


def test_the_logarithm_goes_on_below_the_smallest_float():
    db = of_matrix(np.repeat([[True, True], [False, False]], 2000, axis=0))
    found = rw.significance(db, [([0], [1])], n_tests=math.comb(4000, 2000) // 4)
    assert found["test_p_value"][0] == 0
    assert found["test_log10_p_value"][0] == pytest.approx(-math.log10(math.comb(4000, 2000)), rel=1e-13)
    assert found["p_adjusted"][0] == pytest.approx(0.25)


def test_mined_rules_are_corrected_for_their_search_on_any_data(shop, tmp_path):
    matrix, db, _ = shop
    mined = rw.mine_rules(db, min_count=20, max_size=3)
    best = mined.sort("p_value", descending=False)[:2]

    def factor(data, rules, **options):
        found = rw.significance(data, rules, correction="bonferroni", **options)
        return round(found["p_adjusted"][0] / found["test_p_value"][0])

    assert factor(db, best) == 2 * math.comb(8, 2) + 3 * math.comb(8, 3)
    assert factor(db, best, n_tests="rows") == 2
    assert factor(of_matrix(matrix[1:]), best) == factor(db, best)
    mined.sort("p_value", descending=False).write(path := tmp_path / "rules.csv")
    assert factor(db, path) == factor(db, best)
    assert factor(db, [([6], [7])]) == 1
    assert factor(db, [([6], [7])], n_tests="search_space") == 2 * math.comb(8, 2)


def test_on_independent_items_only_the_search_space_keeps_the_error_rate():
    rng, runs = np.random.default_rng(1), 150
    false_finds = {"auto": 0, "rows": 0}
    for _ in range(runs):
        db = of_matrix(rng.random((300, 12)) < 0.2)
        mined = rw.mine_rules(db, min_count=5, min_lift=2, max_size=3)
        for n_tests in false_finds:
            false_finds[n_tests] += (rw.significance(db, mined, n_tests=n_tests)["p_adjusted"] <= 0.05).any()
    assert false_finds["auto"] <= 0.05 * runs < false_finds["rows"]


def test_planted_rules_are_found_and_nothing_else():
    matrix, planted = paired(np.random.default_rng(2), 3000, [0.4] * 3 + [0.2] * 3, n_pairs=6)
    db = of_matrix(matrix)
    found = rw.significance(db, rw.mine_rules(db, min_count=5, max_size=3), against="generalizations")
    found = found[found["p_adjusted"] <= 0.05]
    assert sorted(zip(found["antecedent"], found["consequent"], strict=True)) == sorted(
        rule for pair in planted[:3] for rule in permutations(pair)
    )


@pytest.mark.parametrize(
    ("correction", "passing"), [(None, 5594), ("bh", 5594), ("holm", 1939), ("bonferroni", 1815)]
)
def test_as_many_groceries_rules_pass_as_in_arules(groceries, correction, passing):
    found = rw.significance(*groceries, correction=correction, n_tests="rows")
    assert (found["p_adjusted"] <= 0.01).sum() == passing


def test_many_rules_on_threads_and_none_at_all(shop):
    _, db, _ = shop
    few = rw.assess(db, list(combinations(range(8), 2)))
    many = rw.significance(db, few[np.arange(40_000) % len(few)], n_jobs=3)
    np.testing.assert_array_equal(many["test_p_value"], np.resize(few["p_value"], 40_000))
    for against in ("independence", "generalizations"):
        assert len(rw.significance(db, [], against=against, n_tests="search_space")["p_adjusted"]) == 0


@pytest.mark.parametrize(
    "options",
    [{"against": "chance"}, {"correction": "fdr"}]
    + [{"n_tests": value} for value in ("all", 1, 2.5, True, None, math.nan, math.inf)],
)
def test_bad_options_are_named(shop, options):
    with pytest.raises(rw.InputError, match=next(iter(options))):
        rw.significance(shop[1], [(0, 1), (1, 0)], **options)


def test_an_adjusted_table_is_tested_in_its_own_strata(shop, tmp_path):
    matrix, _, rules = shop
    db = of_matrix(matrix, store=np.arange(400) % 3)

    def p_values(table, **options):
        return rw.significance(db, table, **options)["test_p_value"].tolist()

    for adjust in ("basket_size", "store"):
        adjusted = rw.assess(db, rules, adjust=adjust)
        assert p_values(adjusted) == p_values(rules, adjust=adjust) != p_values(rules)
        assert p_values(adjusted, adjust=None) == p_values(rules)
        adjusted.write(tmp_path / f"{adjust}.csv")
    assert p_values(tmp_path / "basket_size.csv") == p_values(rules, adjust="basket_size")
    with pytest.raises(rw.InputError, match="do not say what it was adjusted for"):
        p_values(tmp_path / "store.csv")
    with pytest.raises(rw.InputError, match=r"were adjusted for .*store"):
        rw.significance(shop[1], adjusted)


def test_the_p_adjusted_of_discover_is_never_lowered(tmp_path):
    matrix, _ = paired(np.random.default_rng(3), 3000, [0.5] * 2 + [0.2] * 8, n_pairs=10)
    db = of_matrix(matrix)
    found = rw.discover(db)
    found.write(path := tmp_path / "rules.csv")
    assert len(found)
    for data, rules in ((db, found), (db, path), (of_matrix(matrix[1:]), found)):
        assert (
            rw.significance(data, rules, adjust=None, correction=None)["p_adjusted"] >= found["p_adjusted"]
        ).all()
    holdout = rw.significance(of_matrix(matrix[1:]), found, n_tests="rows", correction=None)
    assert (holdout["p_adjusted"] == holdout["test_p_value"]).all()
