"""The tidsets of one run of consecutive transactions."""

import zlib
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewood._kernels.index import blocks as kernel
from rulewood._runtime.arrays import Bools, Codes, Counts, Floats
from rulewood._transactions.baskets import Baskets
from rulewood._transactions.sets import Sets


class Block(NamedTuple):
    """At most 65,536 transactions (rows), with a directory of only the items they hold.

    An item is in one of two ascending directories: as a bitset where that is smaller, else as a list.
    """

    size: int
    dense_items: Codes
    dense_counts: Codes
    bitsets: NDArray[np.uint64]  # (dense items, ceil(size / 64)); the bits past `size` are 0
    sparse_items: Codes
    starts: Counts  # sparse item i is in the rows `lists[starts[i]:starts[i + 1]]`, ascending
    lists: NDArray[np.uint16]
    values: Floats | None = None  # one per entry: each dense item's by row, then those of `lists`

    @classmethod
    def from_baskets(cls, baskets: Sets, n_items: int, values: Floats | None = None) -> "Block":
        """Codes may come in any order; negative ones are no item. A repeated item's values add up."""
        return cls(len(baskets), *kernel.build(baskets.offsets, baskets.codes, n_items, values))

    @property
    def n_entries(self) -> int:
        return int(self.dense_counts.sum()) + len(self.lists)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self[1:] if array is not None)

    def checksum(self) -> int:
        """Of everything but the values."""
        crc = self.size
        for array in self[1:-1]:
            crc = zlib.crc32(array.reshape(-1).data, crc)
        return crc

    def values_checksum(self) -> int:
        return 0 if self.values is None else zlib.crc32(self.values.data)

    def add_counts_to(self, item_counts: Counts) -> None:
        item_counts[self.dense_items] += self.dense_counts
        item_counts[self.sparse_items] += np.diff(self.starts)

    def baskets(self, new_codes: Codes) -> Sets:
        """The rows, with item c as `new_codes[c]` (left out if negative), in the order of c."""
        offsets, codes, _ = kernel.baskets(self, new_codes, False)
        return Sets(offsets, codes)

    def baskets_with_values(self, new_codes: Codes) -> Baskets:
        offsets, codes, values = kernel.baskets(self, new_codes, self.values is not None)
        return Baskets(Sets(offsets, codes), values)

    def basket_values(self, counted: Bools | None = None) -> Floats:
        """The sum of each row's values. `counted` has a flag for each item, and is by default all."""
        return kernel.basket_values(self, counted)

    def basket_sizes(self, counted: Bools) -> Codes:
        return kernel.basket_sizes(self, counted)
