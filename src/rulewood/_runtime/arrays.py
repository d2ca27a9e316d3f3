"""Array types, and the crossing between NumPy and Arrow."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Array = NDArray[Any]
Bools = NDArray[np.bool_]
Codes = NDArray[np.int32]
Counts = NDArray[np.int64]
Floats = NDArray[np.float64]


def frozen(array: Array) -> Array:
    """A view that cannot be written through, to hand out from an immutable object."""
    view = array.view()
    view.flags.writeable = False
    return view


def contiguous(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The column as one array; a single chunk is not copied."""
    if isinstance(column, pa.ChunkedArray):
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column
