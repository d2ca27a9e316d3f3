import numpy as np
import pytest

from rulewood._kernels.index.count import Plan
from rulewood._runtime import tuning
from rulewood._runtime.job import Job
from rulewood._transactions.index import BLOCK_SIZE, BlockIndex
from tests.brute import as_lists, as_sets, matrix_sets, random_itemsets, random_matrix

EDGES = [0, 1, 63, 64, 65, 700, 4_200, BLOCK_SIZE - 1, BLOCK_SIZE, BLOCK_SIZE + 1, 2 * BLOCK_SIZE + 77]


@pytest.fixture
def job():
    with Job("test", 3) as running:
        yield running


def indexed(matrix, job):
    return BlockIndex.from_baskets(matrix_sets(matrix), matrix.shape[1], job)


def holders(matrix, itemsets):
    columns = np.ascontiguousarray(matrix.T)
    return [columns[items].all(axis=0) for items in itemsets]


@pytest.mark.parametrize("n", EDGES)
def test_counts_equal_brute_force(simd, n, job):
    rng = np.random.default_rng(n)
    matrix, itemsets = random_matrix(rng, n), random_itemsets(rng, 24, 600)
    expected = [held.sum() for held in holders(matrix, itemsets)]
    assert indexed(matrix, job).count(as_sets(itemsets), job).tolist() == expected


@pytest.mark.parametrize("rare", [False, True])
def test_sets_longer_than_the_remembered_prefixes(simd, rare, job):
    rng = np.random.default_rng(1)
    matrix = rng.random((3_000, 60)) < 0.99
    matrix[:, 0] = rng.random(3_000) < (0.03 if rare else 0.5)
    itemsets = [list(range(size)) for size in range(61)]
    itemsets += [sorted(set(range(60)) - {left_out}) for left_out in range(60)]
    expected = [held.sum() for held in holders(matrix, itemsets)]
    assert indexed(matrix, job).count(as_sets(itemsets), job).tolist() == expected


@pytest.mark.parametrize(("n_items", "fullest"), [(300, 0.06), (300, 0.6), (40, 0.9)])
@pytest.mark.slow
def test_partners_in_baskets_and_in_several_planes(simd, n_items, fullest, job):
    rng = np.random.default_rng(n_items)
    matrix = rng.random((12_000, n_items), np.float32) < np.linspace(0.002, fullest, n_items)
    matrix[::500] = True
    itemsets = [sorted({*rng.integers(n_items, size=3).tolist(), at % 20 * 2}) for at in range(6_000)]
    columns, index = np.packbits(matrix.T, axis=1), indexed(matrix, job)
    expected = [np.bitwise_count(np.bitwise_and.reduce(columns[items])).sum() for items in itemsets]
    assert index.count(as_sets(itemsets), job).tolist() == expected
    listed = index.sets_held(as_sets(itemsets[:500]), job)
    assert np.bincount(listed.codes, minlength=500).tolist() == expected[:500]


def test_long_baskets_of_rare_items(simd, job):
    rng = np.random.default_rng(0)
    matrix = rng.random((4_000, 1_500), np.float32) < 0.04
    itemsets = [[item, item + 1, *([item + 5] * (item % 2))] for item in range(1_490)]
    expected = [held.sum() for held in holders(matrix, itemsets)]
    assert indexed(matrix, job).count(as_sets(itemsets), job).tolist() == expected


def test_more_items_than_sixteen_bits_can_number(job):
    baskets = np.arange(70_000).reshape(-1, 35)
    index = BlockIndex.from_baskets(as_sets([*baskets.tolist(), *baskets[::2].tolist()]), 70_000, job)
    pairs = np.column_stack([np.arange(69_999), np.arange(1, 70_000)])
    expected = np.where(pairs[:, 1] % 35 == 0, 0, 2 - pairs[:, 0] // 35 % 2)
    assert np.array_equal(index.count(as_sets(pairs.tolist()), job), expected)


def test_a_negative_code_counts_nothing(job):
    index = indexed(np.ones((5, 2), bool), job)
    assert index.count(as_sets([[-1], [-1, 0], [0, -1, -1], [0, 1], []]), job).tolist() == [0, 0, 0, 5, 5]


@pytest.mark.parametrize("n_sets", [0, 1, 3, 900])
def test_a_plan_is_the_same_in_any_number_of_tasks(n_sets):
    rng = np.random.default_rng(n_sets)
    sets, item_counts = as_sets(random_itemsets(rng, 24, n_sets)), rng.integers(5, size=24)
    one, several = (Plan(sets.offsets, sets.codes, item_counts, 0, map, n_tasks) for n_tasks in (1, 7))
    assert np.array_equal(one.answers, several.answers)
    assert np.array_equal(one.wanted, several.wanted)


def test_counting_in_several_plans(job, monkeypatch):
    monkeypatch.setattr(tuning, "CODES_PER_PLAN", 7)
    rng = np.random.default_rng(2)
    matrix, itemsets = random_matrix(rng, 300), random_itemsets(rng, 24, 100, largest=9)
    expected = [held.sum() for held in holders(matrix, itemsets)]
    assert indexed(matrix, job).count(as_sets(itemsets), job).tolist() == expected


@pytest.mark.parametrize("n", EDGES)
def test_baskets_rows_and_filter_give_the_data_back(n, job):
    rng = np.random.default_rng(n)
    matrix, mask = random_matrix(rng, n), rng.random(n) < 0.7
    index = indexed(matrix, job)
    for found, expected in ((index, matrix), (index.filter(mask, job), matrix[mask])):
        assert np.array_equal(found.baskets(job).offsets, matrix_sets(expected).offsets)
        assert np.array_equal(found.baskets(job).codes, matrix_sets(expected).codes)
    itemsets = random_itemsets(rng, 24, 20, largest=3)
    for items, held in zip(itemsets, holders(matrix, itemsets), strict=True):
        assert np.array_equal(index.rows_with(np.array(items, np.int32), job), np.flatnonzero(held))


def test_baskets_can_be_recoded(job):
    index = BlockIndex.from_baskets(as_sets([[2, 0, 0, -1], [], [1, 2]]), 3, job)
    assert as_lists(index.baskets(job, np.array([5, -1, 4], np.int32))) == [[5, 4], [], [4]]


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("n", [0, 5, 3 * BLOCK_SIZE + 5])
def test_entries_in_any_order_with_repeats_give_the_same_blocks(n, dtype, job, monkeypatch):
    monkeypatch.setattr(tuning, "SCATTER_TASK_ENTRIES", 50_000)
    rng = np.random.default_rng(n)
    matrix = random_matrix(rng, n)
    rows, codes = np.nonzero(matrix)
    for order in (np.arange(len(rows)), rng.permutation(np.tile(np.arange(len(rows)), 2))):
        entries = np.append(rows[order], -1).astype(dtype), np.append(codes[order], 3).astype(np.int32)
        assert BlockIndex.from_entries(*entries, n, 24, job).checksums == indexed(matrix, job).checksums


@pytest.mark.parametrize("n", [0, 5, 700, BLOCK_SIZE + 70])
def test_values_add_up_and_survive_a_filter(n, job):
    rng = np.random.default_rng(n)
    matrix, mask = random_matrix(rng, n), rng.random(n) < 0.7
    rows, codes = np.nonzero(matrix)
    order = rng.permutation(np.append(np.arange(len(rows)), np.arange(len(rows) // 2)))
    rows, codes, values = rows[order], codes[order].astype(np.int32), rng.normal(size=len(order))
    expected = np.zeros(matrix.shape)
    np.add.at(expected, (rows, codes), values)
    index = BlockIndex.from_entries(rows, codes, n, 24, job, values)
    assert index.checksums == indexed(matrix, job).checksums
    assert index.has_values
    assert not indexed(matrix, job).has_values
    assert np.array_equal(index.baskets_with_values(job).values, expected[matrix])
    assert np.array_equal(
        index.filter(mask, job).baskets_with_values(job).values, expected[mask][matrix[mask]]
    )
    again = BlockIndex.from_baskets(matrix_sets(matrix), 24, job, expected[matrix])
    assert again.value_checksums == index.value_checksums
    totals = np.concatenate([[], *(block.basket_values() for block in index.blocks)])
    assert np.array_equal(totals, expected.cumsum(axis=1)[:, -1])


def test_memory_follows_the_entries(job):
    n = 200_000
    index = BlockIndex.from_baskets(as_sets([[item] for item in range(n)]), n, job)
    assert index.nbytes < 16 * n


@pytest.mark.parametrize("n", [0, 1, 700, BLOCK_SIZE + 70])
def test_the_sets_that_each_transaction_holds(n, job):
    rng = np.random.default_rng(n)
    matrix, itemsets, others = (
        random_matrix(rng, n),
        random_itemsets(rng, 24, 40),
        random_itemsets(rng, 24, 40),
    )
    held, unwanted = (np.array(holders(matrix, sets)).T for sets in (itemsets, others))
    index = indexed(matrix, job)
    for unless, expected in ((None, held), (as_sets(others), held & ~unwanted)):
        found = index.sets_held(as_sets(itemsets), job, unless)
        assert np.array_equal(found.offsets, matrix_sets(expected).offsets)
        assert np.array_equal(found.codes, matrix_sets(expected).codes)


def test_a_few_items_among_many(job):
    rng = np.random.default_rng(0)
    baskets = [sorted({*rng.integers(5_000, size=3).tolist(), row % 3}) for row in range(900)]
    index = BlockIndex.from_baskets(as_sets(baskets), 5_001, job)
    for items in [*baskets[:50], [5_000], [-1, 2], [4_999, 0]]:
        assert index.count(as_sets([items]), job)[0] == sum(set(items) <= set(each) for each in baskets)
