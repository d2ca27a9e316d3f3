import copy
import pickle

import numpy as np
import pyarrow as pa
import pytest

import rulewood as rw
from rulewood._runtime import tuning
from rulewood._runtime.job import Job
from rulewood._transactions.aggregate import Aggregation
from rulewood._transactions.countable import Countable
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.vocabulary import Vocabulary
from tests.brute import as_sets, matrix_sets, random_itemsets, random_matrix

SHAPES = [
    (0, 1, 1),
    (200, 3, 40),
    (5_000, 700, 9),
    (70_000, 2, 70_000),
    (70_000, 40, 300),
    (70_000, 2_500, 9),
    (70_000, 1, 1),
]


@pytest.fixture
def job():
    with Job("test", 3) as running:
        yield running


class Shop:
    """Random transactions with values, and the same as plain arrays. -1 is a missing value."""

    def __init__(self, n, n_stores, n_customers, job, sorted_by_store=False):
        rng = np.random.default_rng(n + n_stores)
        self.matrix, self.itemsets = random_matrix(rng, n), random_itemsets(rng, 24, 40, largest=3)
        self.store, self.customer = (rng.integers(-1, top, n) for top in (n_stores, n_customers))
        if sorted_by_store:
            self.store = np.sort(self.store % (n_stores + 1))
        self.values, self.weight = rng.normal(5, 3, self.matrix.shape) * self.matrix, rng.random(n)
        kept = {
            name: pa.array(cells, mask=cells < 0)
            for name, cells in (("store", self.store), ("customer", self.customer))
        }
        index = BlockIndex.from_baskets(matrix_sets(self.matrix), 24, job, self.values[self.matrix])
        attributes = pa.table({**kept, "weight": self.weight})
        self.db = rw.Transactions._of(Vocabulary(pa.array(range(24))), index, attributes=attributes)
        self.sets = as_sets(self.itemsets)
        self.holders = [self.matrix[:, items].all(axis=1) for items in self.itemsets]
        self.groups = np.unique(self.store % (n_stores + 1), return_inverse=True)[1]

    def summed(self, terms=None, groups=None):
        groups = self.groups if groups is None else groups
        width = groups.max(initial=-1) + 1
        terms = np.broadcast_to(1 if terms is None else terms, (len(self.holders), len(groups)))
        return np.array(
            [
                np.bincount(groups[held], own[held], width)
                for held, own in zip(self.holders, terms, strict=True)
            ]
        )


class InParts(rw.Transactions):
    """As on a cluster: uneven partitions, one of them empty."""

    _distinct = Countable._distinct

    def _reduce(self, work, merge, job):
        whole = rw.Transactions._of(self._vocabulary, self._index, attributes=self.attributes)
        part_of_row = np.searchsorted([5, 5, len(self) // 2], np.arange(len(self)))
        parts = [whole.filter(part_of_row == part) for part in range(4)]
        results = [work(part._part, job) for part in parts]
        return merge([merge(results[:2]), merge(results[2:])])


@pytest.fixture(params=["sorted", "sorted in pieces", "in a table", "in small tables"])
def route(request, monkeypatch):
    monkeypatch.setattr(tuning, "SORT_NS_PER_ROW", -1e9 if "sorted" in request.param else 1e9)
    if request.param == "sorted in pieces":
        monkeypatch.setattr(tuning, "MOST_SORTED_ENTRIES", 100)
    if request.param == "in small tables":
        monkeypatch.setattr(tuning, "MOST_TABLE_CELLS", 200)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.slow
def test_counts_by_group_equal_brute_force(simd, route, shape, job):
    shop = Shop(*shape, job)
    by = shop.db._grouping(["store"], job)
    cells = shop.db._aggregate(shop.sets, job, by)
    assert np.array_equal(cells.dense(), shop.summed())
    assert np.array_equal(shop.db._count_by_group(shop.sets, by, job), shop.summed())
    assert np.array_equal(by.n, np.bincount(shop.groups))
    assert cells.counts.all()
    for start, stop in zip(cells.starts, cells.stops, strict=True):
        assert (np.diff(cells.groups[start:stop]) > 0).all()


@pytest.mark.parametrize("shape", [*SHAPES, (110_000, 1, 3)])
@pytest.mark.slow
def test_distinct_counts_equal_brute_force(simd, route, shape, job):
    check_distinct_counts(Shop(*shape, job), shape, job)


def test_distinct_counts_of_partitions_equal_brute_force(route, job):
    shop = Shop(*SHAPES[1], job)
    shop.db = InParts._of(shop.db._vocabulary, shop.db._index, attributes=shop.db.attributes)
    check_distinct_counts(shop, SHAPES[1], job)


def check_distinct_counts(shop, shape, job):
    by = shop.db._grouping(["store"], job)
    whole = shop.db._count_distinct(shop.sets, "customer", job)
    grouped = shop.db._distinct(shop.sets, "customer", job, by).dense()
    for row, held in enumerate(shop.holders):
        known = held & (shop.customer >= 0)
        assert whole[row] == np.count_nonzero(np.bincount(shop.customer[known]))
        pairs = np.flatnonzero(np.bincount((shop.groups * shape[2] + shop.customer)[known]))
        assert np.array_equal(grouped[row], np.bincount(pairs // shape[2], minlength=len(by)))


@pytest.mark.parametrize("kind", ["whole", "by store", "already sorted", "in parts"])
@pytest.mark.parametrize("shape", [SHAPES[0], SHAPES[2], SHAPES[4]])
@pytest.mark.slow
@pytest.mark.parametrize("most_sorted", [100, 10**9])
def test_weights_and_values_equal_brute_force(shape, kind, most_sorted, job, monkeypatch):
    monkeypatch.setattr(tuning, "MOST_SORTED_ENTRIES", most_sorted)
    shop = Shop(*shape, job, sorted_by_store=kind == "already sorted")
    db = shop.db
    if kind == "in parts":
        db = InParts._of(db._vocabulary, db._index, attributes=db.attributes)
    by = None if kind == "whole" and len(db) else db._grouping(["store"], job)
    groups = np.zeros(len(db), int) if by is None else shop.groups
    cells = db._aggregate(shop.sets, job, by, weight="weight")
    assert np.array_equal(cells.dense(), shop.summed(None, groups))
    np.testing.assert_allclose(cells.dense_sums(), shop.summed(shop.weight, groups))
    consequents = [items[1:2] for items in shop.itemsets]
    cells = db._sum_values(shop.sets, as_sets(consequents), job, by)
    for column, sets in enumerate([[list(range(24))], shop.itemsets, consequents]):
        terms = np.array([shop.values[:, items].sum(axis=1) for items in sets])
        np.testing.assert_allclose(cells.dense_sums(column), shop.summed(terms, groups))


def test_sums_depend_on_neither_the_threads_nor_the_other_rules(job, monkeypatch):
    shop = Shop(70_000, 3, 3, job)
    last = as_sets([items[-1:] for items in shop.itemsets])

    def sums(positions, n_jobs):
        with Job("test", n_jobs) as own:
            cells = shop.db._sum_values(shop.sets.take(positions), last.take(positions), own)
        return np.hstack([cells.dense_sums(column) for column in range(3)])

    expected = sums(np.arange(40), 1)
    assert np.array_equal(sums(np.arange(40), 5), expected)
    assert np.array_equal(np.vstack([sums([at], 2) for at in range(40)]), expected)
    monkeypatch.setattr(tuning, "CODES_PER_PLAN", 20)
    assert np.array_equal(sums(np.arange(40), 2), expected)


@pytest.mark.parametrize("codes_per_plan", [25, 1_000])
@pytest.mark.parametrize("kind", [rw.Transactions, InParts])
@pytest.mark.slow
def test_other_sets_are_counted_in_the_same_pass(simd, kind, route, codes_per_plan, job, monkeypatch):
    shop = Shop(9_000, 4, 600, job)
    db = kind._of(shop.db._vocabulary, shop.db._index, attributes=shop.db.attributes)
    others = as_sets([*shop.itemsets[:9], *random_itemsets(np.random.default_rng(1), 24, 50), [], [-1]])
    expected, by = db._count(others, job), db._grouping(["store"], job)
    monkeypatch.setattr(tuning, "CODES_PER_PLAN", codes_per_plan)
    for cells in (
        db._aggregate(shop.sets, job, by, also_count=others),
        db._sum_values(shop.sets, shop.sets, job, by, others),
    ):
        assert np.array_equal(cells.also_counted, expected)
        assert np.array_equal(cells.dense(), shop.summed())
    assert np.array_equal(db._distinct(shop.sets, "customer", job, None, others).also_counted, expected)


@pytest.mark.parametrize("kind", [rw.Transactions, InParts])
def test_groups_by_columns_and_basket_size(kind, route, job):
    shop = Shop(3_000, 4, 600, job)
    db = kind._of(shop.db._vocabulary, shop.db._index, attributes=shop.db.attributes)
    by = db._grouping(["store", "customer"], job, basket_size=True)
    rows = np.column_stack([shop.store % 5, shop.customer % 601, shop.matrix.sum(axis=1)])
    keys, groups, n = np.unique(rows, axis=0, return_inverse=True, return_counts=True)
    found = [by.keys["store"].fill_null(4), by.keys["customer"].fill_null(600), by.basket_sizes]
    assert np.array_equal(np.column_stack(found), keys)
    assert np.array_equal(by.n, n)
    assert np.array_equal(by.strata, np.unique(keys[:, :2], axis=0, return_inverse=True)[1].reshape(-1))
    expected = shop.summed(None, groups.reshape(-1))
    assert np.array_equal(db._aggregate(shop.sets, job, by).dense(), expected)
    assert np.array_equal(db._count_by_group(shop.sets, by, job), expected)


def test_a_size_counts_only_the_items_asked_for(job):
    shop, counted = Shop(3_000, 1, 1, job), np.arange(24) % 3 > 0
    sizes = shop.db._index.blocks[0].basket_sizes(counted)
    assert np.array_equal(sizes, shop.matrix[:, counted].sum(axis=1))


def test_chosen_groups_leave_out_minus_one(route, job):
    shop = Shop(3_000, 9, 1, job)
    by = shop.db._grouping_by(lambda _: shop.store, job)
    assert np.array_equal(shop.db._aggregate(shop.sets, job, by).dense(), shop.summed()[:, :-1])
    assert not shop.db._aggregate(as_sets([[-1], [-1, 0]]), job, by).dense().any()


def test_an_index_is_sorted_at_most_twice_and_no_copy_carries_that(job, monkeypatch):
    shop, built = Shop(3_000, 9, 1, job), []
    build = Aggregation._copy
    monkeypatch.setattr(Aggregation, "_copy", lambda *arguments: built.append(1) or build(*arguments))
    by, size = shop.db._grouping(["store"], job), len(pickle.dumps(shop.db))
    for at, expected in enumerate(shop.summed()):
        assert np.array_equal(
            shop.db._aggregate(shop.sets.take([at]), job, by, "weight").dense()[0], expected
        )
    assert len(built) == 2
    assert len(pickle.dumps(shop.db)) == size
    copy.copy(shop.db)._aggregate(shop.sets, job, by, "weight")
    assert len(built) == 3


def test_what_an_earlier_call_sorted_does_not_change_the_method(job, monkeypatch):
    monkeypatch.setattr(tuning, "SORT_NS_PER_ROW", 1e9)
    shop = Shop(3_000, 9, 1, job)
    by = shop.db._grouping(["store"], job)
    shop.db._aggregate(shop.sets, job, by, "weight")
    monkeypatch.delattr(Aggregation, "_sorted")
    assert np.array_equal(shop.db._aggregate(shop.sets, job, by).dense(), shop.summed())


@pytest.mark.parametrize("n_stores", [30, 2_000])
def test_the_batches_of_a_mostly_empty_table_share_a_sorted_copy(job, monkeypatch, n_stores):
    shop = Shop(2_000, n_stores, 1, job)
    by = shop.db._grouping(["store"], job)
    monkeypatch.delattr(Aggregation, "_table" if n_stores > 30 else "_tallied")
    found = shop.db._count_by_group(shop.sets, by, job, n_batches=100)
    assert found.dtype == by.count_type
    assert np.array_equal(found, shop.summed())
