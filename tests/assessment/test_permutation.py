from collections import Counter
from itertools import combinations, product

import numpy as np
import pytest
from scipy import stats

import rulewood as rw
from rulewood._assessment.permutation import Shuffle
from rulewood._kernels.stats import combinatorics as swaps
from rulewood._runtime.job import Job
from tests.assessment.shops import holding, of_matrix, paired

GO_ON = np.zeros(1, np.int32)


def start_of(db):
    with Job("test") as job:
        return Shuffle.of(db._index, job)


def as_matrix(shuffle):
    n_items = len(shuffle.code_of_rank)
    baskets = shuffle.baskets(np.arange(n_items, dtype=np.int32))
    matrix = np.zeros((len(baskets), n_items), bool)
    matrix[baskets.owners(), baskets.codes] = True
    return matrix


def matrices_like(matrix):
    """Every matrix with these row and column sums."""
    rows = list(product([False, True], repeat=matrix.shape[1]))
    choices = [[row for row in rows if sum(row) == size] for size in matrix.sum(axis=1)]
    every = np.array(list(product(*choices)))
    return every[(every.sum(axis=1) == matrix.sum(axis=0)).all(axis=1)]


SMALL = np.array([[1, 1, 1, 0], [1, 1, 0, 0], [1, 0, 0, 1], [0, 0, 1, 0], [1, 0, 0, 0]]) > 0


@pytest.mark.parametrize("n", [300, 20_000])
def test_swaps_keep_both_margins_whether_items_have_bits_or_keys(n):
    matrix = np.random.default_rng(0).random((n, 200)) < 1.5 / np.arange(1, 201)
    start = start_of(of_matrix(matrix))
    ends = []
    for words in (0, 1, 4):
        entries = start.entries.copy()
        swaps.walk(entries, *swaps.membership(entries, n, words, GO_ON), 300_000, 7, GO_ON)
        ends.append(entries)
    end = as_matrix(start.walked(300_000, 7, GO_ON)[0])
    assert (ends[0] == ends[1]).all()
    assert (ends[0] == ends[2]).all()
    assert (end != matrix).any()
    for axis in (0, 1):
        np.testing.assert_array_equal(end.sum(axis), matrix.sum(axis))


def test_the_chain_reaches_every_matrix_equally_often():
    start = start_of(of_matrix(SMALL))
    steps = start.steps_to_mix(0, GO_ON)
    seen = Counter(as_matrix(start.walked(steps, 2 * steps * at, GO_ON)[0]).tobytes() for at in range(2500))
    assert set(seen) == {matrix.tobytes() for matrix in matrices_like(SMALL)}
    assert stats.chisquare(list(seen.values())).pvalue > 0.01


def memory_of_start(db, shares):
    """After each share of a round's walk: the excess of entries in their first place, from 1 down to 0."""
    start = start_of(db)
    steps, matrix = start.steps_to_mix(0, GO_ON), as_matrix(start)
    *kept, by_chance = (
        (as_matrix(start.walked(int(share * steps), 2**40, GO_ON)[0]) & matrix).sum()
        for share in (*shares, 4)
    )
    return (np.array(kept) - by_chance) / (matrix.sum() - by_chance)


@pytest.mark.parametrize("rates", [1.5 / np.arange(2, 202), np.linspace(0.05, 0.95, 40), np.full(30, 0.95)])
def test_one_walk_forgets_where_it_began(rates):
    matrix = np.random.default_rng(1).random((2000, len(rates))) < rates
    early, whole = memory_of_start(of_matrix(matrix), [0.03, 1])
    assert early > 0.3
    assert abs(whole) < 0.02


def test_one_walk_forgets_groceries(groceries):
    assert abs(memory_of_start(groceries[0], [1])[0]) < 0.02


@pytest.mark.slow
def test_p_values_approach_those_of_listing_every_matrix():
    pairs, every = list(combinations(range(4), 2)), matrices_like(SMALL)
    expected = [np.mean([holding(other, pair) >= holding(SMALL, pair) for other in every]) for pair in pairs]
    db = of_matrix(SMALL)
    of_rules = rw.permutation_test(db, pairs, rounds=2000)
    of_itemsets = rw.permutation_test(db, rw.assess_itemsets(db, pairs), measure="support", rounds=2000)
    np.testing.assert_allclose(of_rules["permutation_p_value"], expected, atol=0.04)
    assert isinstance(of_itemsets, rw.Itemsets)
    np.testing.assert_array_equal(of_itemsets["permutation_p_value"], of_rules["permutation_p_value"])


def test_large_baskets_fool_fisher_but_not_the_permutation_test():
    rng = np.random.default_rng(2)
    matrix = rng.random((1000, 30)) < rng.choice([0.05, 0.4], (1000, 1))
    db, pairs = of_matrix(matrix), list(combinations(range(30), 2))
    assert (rw.assess(db, pairs)["p_value"] <= 0.05).mean() > 0.9
    assert 0.02 < (rw.permutation_test(db, pairs, rounds=199)["permutation_p_value"] <= 0.05).mean() < 0.07


def test_a_planted_rule_gets_the_least_p_value_across_blocks():
    matrix, rules = paired(np.random.default_rng(3), 40_000, [0.4, 0.1, 0.2], n_pairs=3)
    assert rw.permutation_test(of_matrix(matrix), rules[:2], rounds=9)["permutation_p_value"].tolist() == [
        0.1,
        1,
    ]


def test_results_depend_on_the_seed_only():
    matrix, rules = paired(np.random.default_rng(4), 1000, 0.2, n_pairs=10)

    def p_values(**options):
        return rw.permutation_test(of_matrix(matrix), rules, rounds=99, **options)[
            "permutation_p_value"
        ].tolist()

    assert p_values(n_jobs=1) == p_values(n_jobs=3) != p_values(seed=1)


@pytest.mark.parametrize(
    ("matrix", "p"), [(np.ones((3, 2)), 1), (np.zeros((3, 2)), np.nan), (np.ones((0, 2)), np.nan)]
)
def test_data_that_cannot_be_shuffled(matrix, p):
    db = of_matrix(matrix > 0)
    np.testing.assert_array_equal(rw.permutation_test(db, [(0, 1)], rounds=5)["permutation_p_value"], [p])
    assert len(rw.permutation_test(db, [])["permutation_p_value"]) == 0


@pytest.mark.parametrize("options", [{"measure": "all_confidence"}, {"rounds": 0}, {"seed": None}])
def test_bad_options_are_named(options):
    with pytest.raises(rw.InputError, match=next(iter(options))):
        rw.permutation_test(of_matrix(SMALL), [(0, 1)], **options)
