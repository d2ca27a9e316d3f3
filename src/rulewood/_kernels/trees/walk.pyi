from typing import final

from rulewood._kernels.trees.columns import Columns
from rulewood._runtime.arrays import Codes, Counts, Floats

@final
class Walker:
    def __new__(
        cls, tree: object, columns: Columns, slots: Codes, missing_keys: Codes, stop: Codes
    ) -> Walker: ...
    def walk(self, start: int, nodes: Counts) -> None: ...
    def blend(self, rows: Counts, nodes: Counts, shares_missing: bool, probabilities: Floats) -> None: ...
