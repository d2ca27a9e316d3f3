import numpy as np
from numpy.typing import NDArray

from rulewood._runtime.arrays import Array, Codes, Counts, Floats

def sizes(rows: Array, block_bits: int, n_blocks: int) -> Counts: ...
def scatter(
    rows: Array,
    codes: Codes,
    block_bits: int,
    cursors: Counts,
    block_rows: NDArray[np.uint16],
    block_codes: Codes,
    values: Floats | None,
    block_values: Floats | None,
) -> None: ...
def group_by_row(
    rows: NDArray[np.uint16], codes: Codes, values: Floats | None, size: int
) -> tuple[Counts, Codes, Floats | None]: ...
