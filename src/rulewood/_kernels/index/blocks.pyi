import numpy as np
from numpy.typing import NDArray

from rulewood._runtime.arrays import Array, Codes, Counts

def build(
    offsets: Counts, codes: Codes, n_items: int
) -> tuple[Codes, Codes, NDArray[np.uint64], Codes, Counts, NDArray[np.uint16]]: ...
def baskets(block: object, new_codes: Codes) -> tuple[Counts, Codes]: ...
def sizes(rows: Array, block_bits: int, n_blocks: int) -> Counts: ...
def scatter(
    rows: Array,
    codes: Codes,
    block_bits: int,
    cursors: Counts,
    block_rows: NDArray[np.uint16],
    block_codes: Codes,
) -> None: ...
def group_by_row(rows: NDArray[np.uint16], codes: Codes, size: int) -> tuple[Counts, Codes]: ...
