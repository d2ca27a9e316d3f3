from typing import final

from rulewood._kernels.trees.columns import Columns
from rulewood._runtime.arrays import Codes, Counts, Floats

@final
class Walker:
    def __new__(cls, tree: object, slots: Codes, missing_keys: Codes) -> Walker: ...
    def walk(self, columns: Columns, stop: Codes, start: int, nodes: Counts, ends: Floats | None) -> None: ...
    def blend(
        self,
        columns: Columns,
        stop: Codes,
        rows: Counts,
        nodes: Counts,
        shares_missing: bool,
        probabilities: Floats,
    ) -> None: ...
