from typing import final

from rulewood._kernels.index.cells import BlockCells
from rulewood._kernels.index.plan import Plan
from rulewood._runtime.arrays import Bools, Codes, Counts, Floats

@final
class RulePlan:
    def __new__(
        cls, plan: Plan, offsets: Counts, codes: Codes, in_consequent: Bools, n_items: int
    ) -> RulePlan: ...
    @property
    def plan(self) -> Plan: ...
    @property
    def order(self) -> Codes: ...

def sum_block(
    rules: RulePlan, block: object, groups: Codes, basket_values: Floats, task: object
) -> BlockCells: ...
