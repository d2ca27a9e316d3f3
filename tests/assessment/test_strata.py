"""`adjust=`, and statistics on grouped tables, against strata made one transaction at a time."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from scipy.stats import hypergeom

import rulewood as rw
from rulewood._assessment import strata
from tests.assessment.shops import of_matrix, random_rules

ADJUSTS = ["basket_size", "store", ["week", "basket_size", "store"]]


@pytest.fixture(scope="module")
def shop():
    rng = np.random.default_rng(0)
    matrix = rng.random((300, 8)) < rng.beta(2, 2, (300, 1))
    kept = {"store": rng.choice(["a", "b", None], 300).tolist(), "week": rng.integers(2, size=300).tolist()}
    return matrix, kept, of_matrix(matrix, **kept), random_rules(rng, 8, 16, longest=4)


def by_hand(matrix, kept, rule, adjust, *, among=(), less=False):
    """The expected count and the p-value, among the transactions that hold the items `among`."""
    antecedent, consequent = rule
    columns = {**kept, "basket_size": np.delete(matrix, antecedent, axis=1).sum(axis=1)}
    names = [adjust] if isinstance(adjust, str) else adjust
    n, x, y, both = Counter(), Counter(), Counter(), Counter()
    for row in np.flatnonzero(matrix[:, list(among)].all(axis=1)):
        stratum = tuple(columns[name][row] for name in names)
        left, right = bool(matrix[row, antecedent].all()), bool(matrix[row, consequent].all())
        n[stratum] += 1
        x[stratum] += left
        y[stratum] += right
        both[stratum] += left and right
    chances, count = np.ones(1), both.total()
    for s in n:
        chances = np.convolve(chances, np.exp(hypergeom._logpmf(np.arange(x[s] + 1), n[s], y[s], x[s])))
    compared = [s for s in n if n[s] > 1]
    observed = sum(both[s] for s in compared)
    expected = sum((x[s] * y[s] - both[s]) / (n[s] - 1) for s in compared)
    if count:
        expected = expected * count / observed if observed else expected or np.nan
    return expected, (chances[: count + 1] if less else chances[count:]).sum()


def worst_by_hand(matrix, kept, rule, adjust, less=False):
    others = ([item for item in rule[0] if item != tested] for tested in rule[0])
    return max(
        (by_hand(matrix, kept, rule, adjust, among=among, less=less)[1] for among in others), default=1
    )


@pytest.mark.parametrize("alternative", ["greater", "less"])
@pytest.mark.parametrize("adjust", [*ADJUSTS, []], ids=str)
@pytest.mark.slow
def test_expected_counts_and_p_values(shop, adjust, alternative):
    matrix, kept, db, rules = shop
    options, less = {"adjust": adjust, "alternative": alternative}, alternative == "less"
    expected, p = np.transpose([by_hand(matrix, kept, rule, adjust, less=less) for rule in rules])
    found = rw.significance(db, rules, **options)
    np.testing.assert_allclose(found["test_p_value"], p, rtol=1e-9)
    if adjust:
        np.testing.assert_allclose(found["expected_count"], expected, rtol=1e-12)
        np.testing.assert_allclose(found["adjusted_lift"], found["count"] / expected, rtol=1e-12)
        np.testing.assert_allclose(found["adjusted_leverage"], (found["count"] - expected) / 300, atol=1e-14)
    worst = [worst_by_hand(matrix, kept, rule, adjust, less) for rule in rules]
    found = rw.significance(db, rules, against="generalizations", **options)
    np.testing.assert_allclose(found["test_p_value"], worst, rtol=1e-9)


def test_batches_and_threads_change_nothing(shop, monkeypatch):
    _, _, db, rules = shop
    whole = rw.significance(db, rules, adjust=ADJUSTS[2], n_jobs=1).to_pandas()
    monkeypatch.setattr(strata, "_CELLS_PER_BATCH", 2000)
    monkeypatch.setattr(strata, "_STRATA_PER_TASK", 10)
    assert rw.significance(db, rules, adjust=ADJUSTS[2], n_jobs=3).to_pandas().equals(whole)


def test_groceries(groceries):
    rules = ["{other vegetables} => {root vegetables}", "{yogurt} => {other vegetables}"]
    found = rw.significance(groceries[0], rules, adjust="basket_size")
    assert found["count"].tolist() == [466, 427]
    assert found["expected_count"].round(4).tolist() == [338.927, 412.6363]
    assert found["p_adjusted"][0] < 1e-10 < 0.05 < found["p_adjusted"][1]


def test_an_unknown_item_is_expected_nowhere(shop):
    with pytest.warns(rw.RulewoodWarning):
        found = rw.significance(shop[2], [([0, 99], [1]), ([0], [99])], adjust="basket_size")
    assert found["expected_count"].tolist() == [0, 0]
    assert found["test_p_value"].tolist() == [1, 1]


def test_no_rules_and_no_transactions(shop):
    _, _, db, rules = shop
    assert "expected_count" in rw.significance(db, [], adjust=ADJUSTS[2]).columns
    nothing = db.filter(np.zeros(len(db), bool))
    assert set(rw.significance(nothing, rules, adjust=ADJUSTS[2])["test_p_value"]) == {1}


def test_a_long_antecedent_is_refused_only_for_basket_size():
    db, rule = of_matrix(np.ones((4, 41), bool), store=[1, 1, 2, 2]), [(list(range(40)), [40])]
    with pytest.raises(rw.LimitError, match="at most 16"):
        rw.significance(db, rule, adjust="basket_size")
    assert rw.significance(db, rule, adjust="store")["expected_count"].tolist() == [4]


@pytest.mark.parametrize(
    ("adjust", "message"), [("basketsize", "Did you mean 'basket_size'"), (True, "must be"), ([1], "must be")]
)
def test_bad_adjust(shop, adjust, message):
    with pytest.raises(rw.InputError, match=message):
        rw.significance(shop[2], shop[3], adjust=adjust)


def test_a_kept_column_named_basket_size_is_ambiguous():
    with pytest.raises(rw.InputError, match="ambiguous"):
        rw.significance(of_matrix(np.ones((1, 2), bool), basket_size=[2]), [(0, 1)], adjust="basket_size")


@pytest.mark.parametrize(
    "options", [{}, {"adjust": ["basket_size", "week"]}, {"against": "generalizations"}], ids=str
)
def test_a_grouped_row_is_tested_on_its_own_group(shop, options):
    _, kept, db, rules = shop
    grouped = rw.assess(db, rules, group_by="store", distinct="week")[::-1]
    found = rw.intervals(db, rw.significance(db, grouped, **options))
    assert found.to_arrow().select(grouped.columns).to_pandas().equals(grouped.to_arrow().to_pandas())
    for store in ("a", "b", None):
        own = db.filter([value == store for value in kept["store"]])
        alone = rw.intervals(own, rw.significance(own, rules[::-1], **options))
        rows = found[[value == store for value in found["store"]]]
        for name in {"test_p_value", "confidence_low", "expected_count"} & set(alone.columns):
            np.testing.assert_allclose(rows[name], alone[name], rtol=1e-9)


@pytest.mark.parametrize(
    "call",
    [
        rw.improvement,
        rw.permutation_test,
        lambda db, rules: rw.compare(db.filter(np.zeros(300, bool)), db, rules),
        lambda db, rules: rw.intervals(db, rules, cluster="week"),
        lambda db, rules: rw.significance(db.filter(np.arange(300) < 200), rules),
    ],
)
def test_what_cannot_judge_a_group_refuses(shop, call):
    _, _, db, rules = shop
    with pytest.raises(rw.InputError, match="group_by"):
        call(db, rw.assess(db, rules, group_by="store"))


def test_a_frame_of_grouped_rows_is_not_pooled_silently(shop):
    _, _, db, rules = shop
    frame = pa.table(rw.assess(db, rules, group_by="week"))
    with pytest.warns(rw.RulewoodWarning, match="group_by='week'"):
        rw.significance(db, frame)


@pytest.mark.parametrize("against", ["independence", "generalizations"])
def test_after_with_next_only_the_next_items_make_the_size(shop, against):
    matrix = shop[0]
    db = of_matrix(matrix, customer=np.arange(300) // 2, time=np.arange(300) % 2)
    later = db.with_next(by="customer", time="time")
    both = np.hstack([matrix[::2], matrix[1::2]])
    names = [*map(str, range(8)), *(f"next:{item}" for item in range(8))]
    for rule in (([0], [9]), ([0, 1], [9]), ([0, 10, 11], [9])):
        kept = {"size": np.delete(both, [*range(8), *rule[0]], axis=1).sum(axis=1)}
        expected, p = by_hand(both, kept, rule, "size")
        p = worst_by_hand(both, kept, rule, "size") if against == "generalizations" else p
        named = tuple([names[item] for item in side] for side in rule)
        found = rw.significance(later, [named], adjust="basket_size", against=against)
        assert (found["expected_count"][0], found["test_p_value"][0]) == pytest.approx(
            (expected, p), rel=1e-9
        )
