"""Seeded transactions for the tests of the statistics."""

import numpy as np
import pyarrow as pa

from rulewood._runtime.job import Job
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.transactions import Transactions
from rulewood._transactions.vocabulary import Vocabulary
from tests.brute import matrix_sets


def of_matrix(matrix, **kept):
    """A transaction per row, the empty ones included; the items are the column numbers."""
    with Job("test") as job:
        index = BlockIndex.from_baskets(matrix_sets(matrix), matrix.shape[1], job)
    vocabulary = Vocabulary(pa.array(np.arange(matrix.shape[1])))
    return Transactions._of(vocabulary, index, attributes=pa.table(kept))


def holding(matrix, *sides):
    return int(matrix[:, [item for side in sides for item in side]].all(axis=1).sum())


def random_rules(rng, n_items, how_many, longest=5):
    rules = []
    for _ in range(how_many):
        items, cut = rng.permutation(n_items).tolist(), rng.integers(1, 3)
        rules.append((items[cut : cut + rng.integers(longest + 1)], items[:cut]))
    return rules


def paired(rng, n, confidences, *, n_pairs):
    """Item 2i is in 30% of transactions and brings item 2i + 1 with the given confidence, else 20%."""
    matrix = np.empty((n, 2 * n_pairs), bool)
    matrix[:, ::2] = rng.random((n, n_pairs)) < 0.3
    matrix[:, 1::2] = rng.random((n, n_pairs)) < np.where(matrix[:, ::2], confidences, 0.2)
    return matrix, [([2 * pair], [2 * pair + 1]) for pair in range(n_pairs)]
