"""Plain-Python twins of the counting kernels, and seeded data to compare them on."""

from fractions import Fraction
from math import prod

import numpy as np

from rulewood._transactions.sets import Sets

SIX = [list(basket) for basket in ("ABDE", "BCE", "ABDE", "ABCE", "ABCDE", "BCD")]


def letters(text):
    """`ab a -` is the baskets {a, b}, {a} and {}."""
    return [[] if word == "-" else list(word) for word in text.split()]


def as_sets(lists):
    return Sets.of_sizes(
        [len(codes) for codes in lists], np.array([c for codes in lists for c in codes], np.int32)
    )


def as_lists(sets):
    return [
        sets.codes[start:stop].tolist() for start, stop in zip(sets.offsets, sets.offsets[1:], strict=False)
    ]


def count(baskets, items):
    return sum(set(items) <= set(basket) for basket in baskets)


def random_matrix(rng, n, n_items=24):
    """Items from absent to universal, some of which change their frequency halfway."""
    rates = np.array([0, 1, *rng.choice([0.001, 0.01, 0.05, 0.07, 0.3, 0.9], n_items - 2)])
    later = np.where(rng.random(n_items) < 0.3, rng.permutation(rates), rates)
    later[:2] = rates[:2]
    return rng.random((n, n_items)) < np.where(np.arange(n)[:, None] < n // 2, rates, later)


def matrix_sets(matrix):
    return Sets.of_sizes(matrix.sum(axis=1), np.nonzero(matrix)[1])


def random_itemsets(rng, n_items, how_many, largest=5):
    return [sorted(rng.permutation(n_items)[: rng.integers(largest + 1)].tolist()) for _ in range(how_many)]


def partitions(items, q):
    if not items:
        yield from [[]] if q == 0 else []
        return
    first, *rest = items
    if q > 0:
        for blocks in partitions(rest, q - 1):
            yield [[first], *blocks]
        for blocks in partitions(rest, q):
            for at in range(q):
                yield [*blocks[:at], [first, *blocks[at]], *blocks[at + 1 :]]


def partition_product(baskets, blocks):
    return prod(Fraction(count(baskets, block), len(baskets)) for block in blocks)
