import numpy as np
from numpy.typing import NDArray

from rulewood._runtime.arrays import Codes, Counts, Floats

def build(
    offsets: Counts, codes: Codes, n_items: int, values: Floats | None
) -> tuple[Codes, Codes, NDArray[np.uint64], Codes, Counts, NDArray[np.uint16], Floats | None]: ...
def baskets(block: object, new_codes: Codes, with_values: bool) -> tuple[Counts, Codes, Floats | None]: ...
def basket_values(block: object) -> Floats: ...
