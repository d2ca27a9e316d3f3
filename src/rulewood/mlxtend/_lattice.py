"""The itemsets of a frame, and every way to split each into two others of that frame."""

from collections.abc import Iterator
from itertools import chain, combinations
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._runtime.arrays import Array, Counts
from rulewood._transactions.sets import Sets

_SPLITS_PER_BATCH = 1 << 18


class Splits(NamedTuple):
    """Rules, as the rows of three itemsets each."""

    whole: Counts
    antecedent: Counts
    consequent: Counts

    def take(self, which: Array) -> "Splits":
        return Splits(*(rows[which] for rows in self))


def antecedents_of(itemset: Any) -> Iterator[tuple[Any, ...]]:
    """The proper subsets that are not empty, in the order of mlxtend's rules."""
    return chain.from_iterable(combinations(itemset, size) for size in reversed(range(1, len(itemset))))


class Lattice:
    """Raises `KeyError`, as mlxtend does, unless the frame holds every subset of each itemset."""

    def __init__(self, itemsets: Array) -> None:
        self.items = list(dict.fromkeys(chain.from_iterable(itemsets)))
        code_of = {item: code for code, item in enumerate(self.items)}
        codes = np.fromiter(map(code_of.__getitem__, chain.from_iterable(itemsets)), np.int32)
        self.sets = Sets.of_sizes(np.fromiter(map(len, itemsets), np.int64), codes)
        sizes = self.sets.sizes
        self._rows_by_size = {int(size): np.flatnonzero(sizes == size) for size in np.unique(sizes) if size}
        # At offsets[row] + i, the row of that itemset without its i-th lowest code.
        self._without = np.zeros(len(codes), np.int64)
        for size in sorted(self._rows_by_size.keys() - {1}):
            self._link_to_smaller(size)

    def splits(self) -> Iterator[Splits]:
        """In batches; the splits of one itemset are together and in order."""
        for size in sorted(self._rows_by_size.keys() - {1}):
            chosen = np.zeros((size, 2**size - 2), np.int64)
            for split, positions in enumerate(antecedents_of(range(size))):
                chosen[list(positions), split] = 1
            rows, step = self._rows_by_size[size], max(1, _SPLITS_PER_BATCH >> size)
            for start in range(0, len(rows), step):
                yield self._split(rows[start : start + step], chosen)

    def _split(self, rows: Counts, chosen: Array) -> Splits:
        size = len(chosen)
        # subsets[:, mask] has the items whose ranks are the bits of mask. Dropping the highest rank first
        # leaves the lower ranks as they were.
        subsets = rows[:, None]
        for rank in reversed(range(size)):
            smaller = self._without[self.sets.offsets[subsets] + rank]
            subsets = np.stack([smaller, subsets], axis=2).reshape(len(rows), -1)
        masks = (1 << self._codes(rows, size).argsort(axis=1).argsort(axis=1)) @ chosen
        sides = (np.take_along_axis(subsets, side, axis=1).ravel() for side in (masks, 2**size - 1 - masks))
        return Splits(np.repeat(rows, chosen.shape[1]), *sides)

    def _link_to_smaller(self, size: int) -> None:
        rows, smaller_rows = self._rows_by_size[size], self._rows_by_size.get(size - 1, np.empty(0, np.int64))
        codes = np.sort(self._codes(rows, size), axis=1)
        wanted = np.concatenate([np.delete(codes, rank, axis=1) for rank in range(size)])
        found = pc.index_in(
            _keys(wanted), value_set=_keys(np.sort(self._codes(smaller_rows, size - 1), axis=1))
        )
        if found.null_count:
            missing = frozenset(self.items[code] for code in wanted[pc.index(found.is_null(), True).as_py()])
            raise KeyError(
                f"the frame lacks the support of {missing}, which is one side of a rule. "
                "Give every frequent itemset, or use support_only=True."
            )
        places = self.sets.offsets[rows] + np.arange(size)[:, None]
        self._without[places.ravel()] = smaller_rows[np.asarray(found)]

    def _codes(self, rows: Counts, size: int) -> Array:
        return self.sets.take(rows).codes.reshape(len(rows), size)


def _keys(codes: Array) -> pa.Array:
    """Each row of a matrix as one value."""
    kind = pa.binary(codes.itemsize * codes.shape[1])
    return pa.Array.from_buffers(kind, len(codes), [None, pa.py_buffer(np.ascontiguousarray(codes).ravel())])
