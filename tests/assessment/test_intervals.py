import numpy as np
import pytest
from scipy import stats

import rulewood as rw
from rulewood._assessment import intervals as bootstrap
from tests.assessment.shops import of_matrix, paired, random_rules
from tests.brute import letters


def bounds(db, rules, measure="confidence", **options):
    found = rw.intervals(db, rules, measure=measure, **options)
    return np.array([found[f"{measure}_low"], found[f"{measure}_high"]])


def coverage(interval, truth):
    return np.mean((interval[0] <= truth) & (truth <= interval[1]))


def test_wilson():
    db = rw.from_baskets(letters("ab a a b an -"))
    with pytest.warns(rw.RulewoodWarning):
        found = bounds(db, [("a", "b"), ("q", "b")])
    np.testing.assert_array_equal(found.round(4), [[0.0456, np.nan], [0.6994, np.nan]])


@pytest.mark.parametrize(("measure", "trials"), [("confidence", "antecedent_count"), ("support", "n")])
@pytest.mark.parametrize("level", [0.5, 0.95, 0.999999])
def test_wilson_equals_scipy(measure, trials, level):
    rng = np.random.default_rng(0)
    db = of_matrix(rng.random((60, 6)) < [0, 1, 0.3, 0.5, 0.7, 0.9])
    rules = rw.assess(db, random_rules(rng, 6, 40, longest=2))
    rules = rules[rules[trials] > 0]
    counts = zip(rules["count"], rules[trials], strict=True)
    expected = [stats.binomtest(k, n).proportion_ci(level, "wilson") for k, n in counts]
    np.testing.assert_allclose(bounds(db, rules, measure, level=level).T, expected, rtol=1e-9)


@pytest.mark.parametrize(("measure", "truth"), [("confidence", 0.5), ("lift", 0.5 / 0.29), ("odds_ratio", 4)])
def test_intervals_cover_the_truth_as_often_as_they_say(measure, truth):
    matrix, rules = paired(np.random.default_rng(1), 1000, 0.5, n_pairs=1000)
    assert 0.93 <= coverage(bounds(of_matrix(matrix), rules, measure), truth) <= 0.97


@pytest.mark.parametrize("most_pools", [2048, 150])
@pytest.mark.slow
def test_with_repeat_customers_only_cluster_intervals_cover(most_pools, monkeypatch):
    monkeypatch.setattr(bootstrap, "_MOST_POOLS", most_pools)
    rng = np.random.default_rng(2)
    customer = rng.permutation(np.repeat(np.arange(400), rng.integers(5, 25, 400)))
    habits = rng.beta(0.5, 0.5, (400, 800))
    matrix, rules = paired(rng, len(customer), habits[customer], n_pairs=800)
    db = of_matrix(matrix, customer=customer)
    assert coverage(bounds(db, rules), 0.5) < 0.85
    assert 0.93 <= coverage(bounds(db, rules, cluster="customer"), 0.5) <= 0.97


@pytest.fixture(scope="module")
def shop():
    rng = np.random.default_rng(3)
    matrix = rng.random((900, 8)) < 0.6
    db = of_matrix(matrix, customer=np.arange(900) % 40, nobody=[None] * 899 + [1])
    return db, random_rules(rng, 8, 150, longest=3)


@pytest.mark.parametrize("cluster", [None, "customer"])
def test_results_depend_on_the_seed_only(shop, cluster, monkeypatch):
    first = bounds(*shop, "lift", cluster=cluster, n_jobs=1)
    monkeypatch.setattr(bootstrap, "_CELLS_PER_BATCH", 100_000)
    np.testing.assert_array_equal(bounds(*shop, "lift", cluster=cluster, n_jobs=3), first)
    assert (bounds(*shop, "lift", cluster=cluster, seed=1) != first).any()


@pytest.mark.parametrize("cluster", [None, "customer"])
def test_every_measure_has_an_interval(shop, cluster):
    rules = rw.assess(shop[0], [([0, 1], [2])])
    for measure in rw.RULE_MEASURES:
        low, high = bounds(shop[0], rules, measure, cluster=cluster)
        assert low <= rules[measure] <= high, measure
    assert bounds(shop[0], [], "lift", cluster=cluster).shape == (2, 0)


def test_transactions_with_no_group_are_independent(shop):
    db, rules = shop
    np.testing.assert_allclose(bounds(db, rules, cluster="nobody"), bounds(db, rules), atol=0.025)


def test_fewer_than_five_groups_give_nan():
    customer = np.arange(200) % 10
    db = of_matrix(np.column_stack([customer < 9, customer < 4, customer < 5]), customer=customer)
    assert np.isnan(bounds(db, [(0, 1), (0, 2)], cluster="customer")).tolist() == [[True, False]] * 2


def test_undefined_and_infinite_measures():
    db = of_matrix(np.repeat([[1, 1, 0], [1, 0, 0], [0, 1, 0], [0, 0, 0]], [20, 1, 9, 70], axis=0) > 0)
    (low, never), (high, _) = bounds(db, [(0, 1), (2, 1)], "conviction")
    assert 1 < low < high == np.inf
    assert np.isnan(never)
    assert np.isnan(bounds(db.filter(np.zeros(100, bool)), [(0, 1)], "lift")).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"measure": "lfit"}, "Did you mean 'lift'"),
        ({"measure": ["lift"]}, "no measure"),
        ({"level": 95}, "level"),
        ({"level": 0.9999, "measure": "lift"}, "at most 0.999"),
        ({"cluster": "costumer"}, "customer"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_options_are_named(shop, options, message):
    with pytest.raises(rw.InputError, match=message):
        rw.intervals(*shop, **options)


@pytest.mark.parametrize("n_labels", [1, 30, 600])
def test_random_labels_leave_the_adjusted_measures_and_their_intervals_cover(n_labels):
    rng = np.random.default_rng(4)
    matrix, rules = paired(rng, 2000, 0.5, n_pairs=500)
    db = of_matrix(matrix, label=rng.integers(n_labels, size=2000))
    for measure, truth in (
        ("adjusted_lift", 0.5 / 0.29),
        ("adjusted_leverage", 0.063),
        ("expected_count", 174),
    ):
        found = rw.intervals(db, rules, measure=measure, adjust="label")
        assert found[measure].mean() == pytest.approx(truth, rel=0.02)
        assert 0.92 <= coverage([found[f"{measure}_low"], found[f"{measure}_high"]], truth) <= 0.995, measure


def test_with_repeat_customers_an_adjusted_interval_widens_to_cover():
    rng = np.random.default_rng(5)
    customer = np.repeat(np.arange(200), 20)
    matrix, rules = paired(rng, 4000, rng.beta(0.5, 0.5, (200, 400))[customer], n_pairs=400)
    db = of_matrix(matrix, customer=customer, label=rng.integers(5, size=4000))
    assert coverage(bounds(db, rules, "adjusted_lift", adjust="label"), 0.5 / 0.29) < 0.92
    assert (
        0.93
        <= coverage(bounds(db, rules, "adjusted_lift", adjust="label", cluster="customer"), 0.5 / 0.29)
        <= 0.98
    )


def test_an_adjusted_interval_is_of_the_table_s_own_strata_and_groups(shop):
    db, rules = shop
    by_customer = rw.intervals(db, rw.assess(db, rules, adjust="customer"), measure="adjusted_lift")
    np.testing.assert_array_equal(
        by_customer["adjusted_lift_low"], rw.intervals(db, rules, adjust="customer")["adjusted_lift_low"]
    )
    assert "adjusted_lift_low" not in rw.assess(db, by_customer, adjust="basket_size").columns
    grouped = bounds(db, rw.assess(db, rules, group_by="customer"), "adjusted_lift")[:, ::40]
    alone = bounds(db.filter(np.arange(900) % 40 == 0), rules, "adjusted_lift", adjust="basket_size")
    np.testing.assert_allclose(grouped, alone)
    with pytest.raises(rw.InputError, match="needs strata"):
        rw.intervals(db, rules, measure="adjusted_lift", adjust=None)
