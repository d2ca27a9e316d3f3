from typing import Any, final

import numpy as np

from rulewood._runtime.arrays import Array, Bools, Codes, Counts

PAIR: np.dtype[np.void]

@final
class Screen:
    def __init__(
        self,
        baskets: Any,
        cells: Codes,
        n_cells: int,
        in_antecedent: Bools,
        in_consequent: Bools,
        min_count: int,
        stop: Codes,
    ) -> None: ...
    def pairs(
        self,
        base_at: Counts,
        base_rows: Codes,
        start: int,
        stop: int,
        part: int,
        n_parts: int,
        shift: int,
        least_z: float,
        least_odds: float,
    ) -> tuple[Array, int]: ...
    def extend(self, base_at: Counts, base_rows: Codes, last: Codes) -> tuple[Codes, Codes]: ...
