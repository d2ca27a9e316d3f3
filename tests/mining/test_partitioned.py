import pickle

import numpy as np
import pytest

import rulewood as rw
from rulewood._runtime import tuning
from rulewood._runtime.job import Job
from rulewood._transactions.countable import Countable
from tests.mining import enumeration
from tests.mining.enumeration import KINDS, itemset_rows, random_options, rule_rows


class Partitioned(Countable):
    """The baskets cut at these rows."""

    _fingerprint = "partitioned"
    _item_counts = None

    def __init__(self, baskets, cuts):
        self.whole = rw.from_baskets(baskets)
        self._vocabulary, self._item_counts = self.whole._vocabulary, self.whole._item_counts
        part_of_row = np.searchsorted(cuts, np.arange(len(baskets)), side="right")
        self.parts = [self.whole.filter(part_of_row == part)._part for part in range(len(cuts) + 1)]

    def __len__(self):
        return len(self.whole)

    def _reduce(self, work, merge, job, **_):
        with Job("partition", 1) as local_job:
            return merge([pickle.loads(pickle.dumps(work(part, local_job))) for part in self.parts])


@pytest.fixture(params=["pooled", "local candidates", "size by size"])
def route(request, monkeypatch):
    if request.param != "pooled":
        monkeypatch.setattr(tuning, "MOST_POOLED_ENTRIES", 0)
    if request.param != "local candidates":
        monkeypatch.setattr(tuning, "MOST_LOCAL_CANDIDATES", 0)
    monkeypatch.setattr(tuning, "APRIORI_CANDIDATES_PER_COUNT", 500)


def cases():
    for seed, shape in enumerate(["tiny"] * 30 + ["sparse", "dense"]):
        rng = np.random.default_rng(seed)
        baskets, min_count = (
            enumeration.tiny(rng) if shape == "tiny" else getattr(enumeration, shape)(rng, 800)
        )
        cuts = sorted([1, *rng.integers(len(baskets) + 1, size=3)])
        yield rng, Partitioned(baskets, cuts), min_count


@pytest.mark.slow
def test_itemsets_are_those_of_one_index(route):
    for rng, db, min_count in cases():
        for kind in KINDS:
            options = {"min_count": min_count, "kind": kind, "max_size": [None, None, 1, 3][rng.integers(4)]}
            assert itemset_rows(rw.mine_itemsets(db, **options)) == itemset_rows(
                rw.mine_itemsets(db.whole, **options)
            )


def test_rules_are_those_of_one_index(route):
    for rng, db, min_count in cases():
        options = random_options(rng, db.items) | {
            "min_count": min_count,
            "max_consequent": rng.integers(1, 3),
        }
        assert rule_rows(rw.mine_rules(db, **options)) == rule_rows(rw.mine_rules(db.whole, **options))


def test_max_results_is_exact(route):
    db = Partitioned([[1, 2, 3]] * 20 + [[4]] * 20, [15])
    assert len(rw.mine_itemsets(db, min_count=20, max_results=8)) == 8
    with pytest.raises(rw.LimitError, match="max_results=7 "):
        rw.mine_itemsets(db, min_count=20, max_results=7)


def test_an_itemset_that_needs_the_skipped_partition_is_found(monkeypatch):
    monkeypatch.setattr(tuning, "MOST_POOLED_ENTRIES", 0)
    db = Partitioned([[1, 2]] * 2 + ([[1, 2]] * 19 + [[1]] * 81) * 2, [2, 102])
    assert itemset_rows(rw.mine_itemsets(db, min_count=40))[1, 2] == 40


@pytest.mark.parametrize("n_odd", [2, 60])
@pytest.mark.parametrize("may_pool", [False, True])
def test_a_tiny_or_skewed_partition_does_not_blow_up(n_odd, may_pool, monkeypatch):
    if not may_pool:
        monkeypatch.setattr(tuning, "MOST_POOLED_ENTRIES", 0)
    db = Partitioned([range(40)] * n_odd + [[item % 40, 50] for item in range(4000)], [n_odd, 2000])
    assert len(rw.mine_itemsets(db, min_count=100)) == 81


def test_closed_itemsets_of_countless_frequent_ones():
    db = Partitioned([range(40)] * 100, [50])
    assert itemset_rows(rw.mine_itemsets(db, min_count=50, kind="closed")) == {tuple(range(40)): 100}


def test_distinct_needs_a_kept_column():
    with pytest.raises(rw.InputError, match="no kept column"):
        rw.mine_rules(Partitioned([[1, 2]], [0]), min_count=1, distinct="customer")


@pytest.mark.slow
def test_top_rules_are_those_of_one_index(route):
    for rng, db, min_count in cases():
        options = random_options(rng, db.items) | {"min_count": min_count, "max_size": rng.integers(2, 5)}
        options |= {
            "rank_by": rng.choice(["leverage", "lift"]),
            "max_per_consequent": [None, 2][rng.integers(2)],
        }
        found, expected = (rule_rows(rw.top_rules(each, 8, **options)) for each in (db, db.whole))
        assert list(found.items()) == list(expected.items())
