from typing import final

from rulewood._kernels.index.cells import BlockCells
from rulewood._kernels.index.plan import Plan
from rulewood._runtime.arrays import Bools, Codes, Counts, Floats

@final
class RulePlan:
    def __new__(
        cls, offsets: Counts, codes: Codes, in_consequent: Bools, item_counts: Counts
    ) -> RulePlan: ...
    @property
    def plan(self) -> Plan: ...

def sum_block(
    rules: RulePlan, block: object, groups: Codes, basket_values: Floats, stop: Codes, share: int, shares: int
) -> BlockCells: ...
