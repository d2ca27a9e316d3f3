from typing import final

from rulewood._kernels.trees.binning import Columns
from rulewood._runtime.arrays import Bools, Codes, Counts, Floats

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

NUMBER_KEY: int
NO_NUMBER_KEY: int

def evaluate(
    equations: object, columns: Columns, slots: Codes, start: int, nodes: Counts, out: Floats
) -> None: ...
def preorder(starts: Counts, counts: Codes, children: Codes) -> Codes: ...
def cheapest_subtree(parent: Counts, costs: Floats) -> Bools: ...
def shrink(parent: Counts, kept: Floats, values: Floats) -> None: ...
def sum_by_node(parent: Counts, values: Floats) -> Floats: ...
