"""The kernels of `discover`, each beside a plain count."""

import math
import pickle

import numpy as np
import pytest

from rulewood._kernels.discovery import Partners, locate, meetings, sort_hashes
from tests.brute import matrix_sets


@pytest.mark.parametrize("seed", range(20))
def test_partners(seed):
    rng = np.random.default_rng(seed)
    n_items, n_bases = rng.integers(1, 150), rng.integers(1, 30)
    widths, wanted = rng.integers(n_items + 1, size=n_bases), np.zeros((n_bases, n_items), np.int64)
    total, holders = Partners(widths, widths // 3), np.zeros(n_bases)
    for _ in range(rng.integers(1, 5)):
        part = Partners(widths, rng.integers(120, size=n_bases))
        for n_rows in rng.integers(60, size=rng.integers(4)):
            baskets = rng.random((n_rows, n_items)) < rng.random((n_rows, 1)) ** 4
            held, skipped = (
                rng.random((n_bases, n_rows)) < rng.random((n_bases, 1)) ** 3,
                rng.random(n_rows) < 0.1,
            )
            middle = rng.integers(n_bases + 1)
            for share in ((middle, n_bases), (0, middle)):
                part.count(matrix_sets(held), matrix_sets(baskets), skipped, *share)
            wanted += (held & ~skipped).astype(int) @ baskets * (np.arange(n_items) < widths[:, None])
            holders += (held & ~skipped).sum(axis=1)
        total.merge(pickle.loads(pickle.dumps(part)))
    shares, rates = (rng.dirichlet(np.ones(8), n).astype(np.float32) for n in (n_bases, n_items))
    figures = shares, rates, None, rates, np.zeros(n_items, np.int64), 1e6
    base, item, count, expected = total.surprises(0, *figures, 0, -1, 2)
    assert sorted(zip(base, item, count, strict=True)) == [
        (*at, wanted[*at]) for at in np.argwhere(wanted >= 2)
    ]
    assert expected == pytest.approx((holders[:, None] * (shares @ rates.T))[base, item], rel=1e-5)
    assert len(total.surprises(0, *figures, 3, -1, 2)[0]) == np.count_nonzero(count >= 3 * expected)


def test_partners_of_many_and_of_huge_baskets():
    baskets = np.random.default_rng(0).random((400, 3000)) < np.linspace(0, 1, 400)[:, None] ** 20
    partners = Partners(np.array([2900]), np.array([2900]))
    partners.count(matrix_sets(np.ones((1, 400), bool)), matrix_sets(baskets), np.zeros(400, bool), 0, 1)
    rates = np.ones((3000, 4), np.float32)
    count = partners.surprises(0, rates[:1], rates, None, rates, np.zeros(3000, np.int64), 1e6, 0, -1, 1)[2]
    assert count.tolist() == baskets.sum(axis=0)[:2900].tolist()


@pytest.mark.parametrize("n", [0, 1, 5000])
def test_sort_hashes(n):
    hashes = np.random.default_rng(n).integers(2**32, size=n).astype(np.uint32).repeat(2)
    wanted = np.sort(hashes)
    sort_hashes(hashes)
    assert hashes.tolist() == wanted.tolist()


@pytest.mark.parametrize("n_keys", [0, 1, 500])
def test_locate(n_keys):
    rng = np.random.default_rng(n_keys)
    keys = np.unique(rng.integers(2**32, size=n_keys).astype(np.uint32))
    directory = np.searchsorted(keys, np.arange(7) * 2**32 // 7).astype(np.int32)
    sought = np.concatenate([keys[::-1], keys + 1, [0, 2**32 - 1]]).astype(np.uint32)
    places = {key: place for place, key in enumerate(keys)}
    assert locate(keys, directory, sought).tolist() == [places.get(key, -1) for key in sought]


@pytest.mark.parametrize("seed", range(10))
def test_meetings(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(2, 9, rng.integers(1, 120))
    groups, sizes = rng.permutation(np.repeat(np.arange(len(n)), n)), rng.integers(50, size=len(n))
    items = rng.random((3, len(groups))) < rng.random((3, 1)) ** 3
    held = np.vstack([items, items[0] & items[1], items[2] & items[1], items[0] & items[2]])
    # Some sets list their groups, and some count them.
    by_group = Partners(np.full(len(held), len(n)), rng.integers(2 * len(n), size=len(held)))
    baskets = matrix_sets(groups[:, None] == np.arange(len(n)))
    by_group.count(matrix_sets(held), baskets, np.zeros(len(groups), bool), 0, len(held))
    triples = np.array([[0, 1, 3], [2, 1, 4], [0, 0, 0], [0, 2, 5], [1, 1, 1]], np.int32)
    for triple, sums in zip(triples, meetings(by_group, n, sizes, triples), strict=True):
        a, _, same = (np.bincount(groups, held[at]) for at in triple)
        pairs = np.outer(*held[triple[:2]]) & (groups[:, None] == groups) & ~np.eye(len(groups), dtype=bool)
        terms = {"same": same, "across": np.bincount(groups, pairs.sum(axis=1)) / (n - 1)}
        terms |= {"room": a * (n - a) / (n - 1), "per": 1 / (n - 1), "mate": 1, "sizes": sizes}
        for name in sums.dtype.names[:-2]:
            assert sums[name] == pytest.approx(math.prod(terms[term] for term in name.split("_")).sum()), name
        top = np.sum(sorted(zip(same, a, strict=True))[-3:], axis=0)
        assert [sums["top_same"], sums["top_a"]] == top.tolist()
