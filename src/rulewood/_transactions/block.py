"""The tidsets of one run of consecutive transactions."""

import zlib
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewood._kernels.index import blocks as kernel
from rulewood._runtime.arrays import Codes, Counts
from rulewood._transactions.sets import Sets

# Few enough that a hundred bitsets stay in the L2 cache while every itemset is counted.
BLOCK_BITS = 15
BLOCK_SIZE = 1 << BLOCK_BITS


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

    @classmethod
    def from_baskets(cls, baskets: Sets, n_items: int) -> "Block":
        """Codes may repeat and come in any order; negative ones are no item."""
        return cls(len(baskets), *kernel.build(baskets.offsets, baskets.codes, n_items))

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self[1:])

    def checksum(self) -> int:
        crc = self.size
        for array in self[1:]:
            crc = zlib.crc32(array.reshape(-1).data, crc)
        return crc

    def add_counts_to(self, item_counts: Counts) -> None:
        item_counts[self.dense_items] += self.dense_counts
        item_counts[self.sparse_items] += np.diff(self.starts)

    def baskets(self, new_codes: Codes) -> Sets:
        """The rows, with item c as `new_codes[c]` (left out if negative), in the order of c."""
        return Sets(*kernel.baskets(self, new_codes))

    def rows_with(self, codes: Codes) -> Counts:
        """The rows that hold every one of these items."""
        held = np.ones(self.size, bool)
        for code in codes:
            column = np.zeros(self.size, bool)
            for at in np.flatnonzero(self.dense_items == code):
                column = (
                    np.unpackbits(self.bitsets[at].view(np.uint8), count=self.size, bitorder="little") > 0
                )
            for at in np.flatnonzero(self.sparse_items == code):
                column[self.lists[self.starts[at] : self.starts[at + 1]]] = True
            held &= column
        return np.flatnonzero(held)
