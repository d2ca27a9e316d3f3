"""The training rows that meet each condition, as bitsets."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from rulewood._kernels.trees.learning.covers import Covers
from rulewood._runtime.arrays import Array, Floats
from rulewood._runtime.job import Job
from rulewood._trees.conditions import Condition
from rulewood._trees.dataset import Dataset

# Rules are chosen on a sample of a larger table, as their bitsets take memory in proportion.
MOST_ROWS = 1 << 18


class RowSets:
    """A condition is known by its position. Rows are sorted by class, and each class starts a new word."""

    def __init__(
        self, data: Dataset, weights: Floats | None, conditions: Sequence[Condition], job: Job
    ) -> None:
        weights = np.ones(data.n_rows) if weights is None else weights
        by_class = _rows_by_class(data, weights)
        sizes = np.array([len(rows) for rows, _ in by_class])
        n_words = -(-sizes // 64)
        rows, own = (
            np.concatenate([np.pad(part[side], (0, -len(part[side]) % 64)) for part in by_class])
            for side in (0, 1)
        )
        self.all = _packed(own > 0)
        word_labels = np.repeat(np.arange(data.n_classes, dtype=np.int32), n_words)
        bits = np.empty((len(conditions), len(self.all)), np.uint64)

        def fill(column: int) -> None:
            values = data.arrays[column][rows]
            values = values if data.features[column].numeric else values.astype(np.intp)
            for at, condition in enumerate(conditions):
                if condition.column == column and not job.stop[0]:
                    bits[at] = _packed(condition.holds(values))

        job.map(fill, {condition.column for condition in conditions}, cost=64.0 * bits.size)
        words = own.reshape(-1, 64)
        uniform = ((words == words[:, :1]) | (words == 0)).all(axis=1)
        word_weights = np.where(uniform, words[:, 0], -1)
        self.covers = Covers(bits, word_labels, word_weights, own, data.n_classes)
        self.meeting = self.covers.meeting
        everything = self.all
        self.of_class = lru_cache(256)(lambda label: everything * (word_labels == label))


def _rows_by_class(data: Dataset, weights: Floats) -> list[tuple[Array, Floats]]:
    """Each class's rows and their weights. Only the classes with many rows are sampled."""
    order = np.argsort(data.targets.astype(np.min_scalar_type(data.n_classes)), kind="stable")
    sizes = np.bincount(data.targets.astype(np.intp))
    most = data.n_rows
    while np.minimum(sizes, most).sum() > MOST_ROWS and most > 64:
        most = most * 9 // 10
    parts = []
    for rows in np.split(order, np.cumsum(sizes)[:-1]):
        kept = (
            np.sort(np.random.default_rng(0).choice(rows, most, replace=False)) if len(rows) > most else rows
        )
        parts.append((kept, weights[kept] * (len(rows) / len(kept))))
    return parts


def _packed(flags: Array) -> Array:
    return np.packbits(flags, bitorder="little").view("<u8").astype(np.uint64, copy=False)
