from typing import final

from rulewood._kernels.index.count import Plan
from rulewood._runtime.arrays import Array, Bools, Codes, Counts, Floats

@final
class BlockCells:
    def __new__(cls, width: int) -> BlockCells: ...

@final
class CellTotals:
    def __new__(cls, n_owners: int, width: int) -> CellTotals: ...
    def add(self, block: BlockCells) -> None: ...
    def finish(self) -> tuple[Counts, Codes, Counts, Floats]: ...

def fill_table(starts: Counts, stops: Counts, groups: Codes, numbers: Array, table: Array) -> None: ...
def nonzero_cells(table: Codes, n_groups: int) -> tuple[Counts, Codes, Counts]: ...
def tally_block(
    plan: Plan,
    block: object,
    groups: Codes,
    units: Counts | None,
    weights: Floats | None,
    task: object,
) -> BlockCells: ...
def list_holders(
    plan: Plan, block: object, answers: Counts, unless: Counts, task: object
) -> tuple[Counts, Codes]: ...
def add_to_table(
    plan: Plan,
    block: object,
    groups: Codes,
    places: Codes,
    counts: Codes,
    task: object,
    only_marks: bool,
) -> None: ...
def count_marks(marks: Array, groups: Codes, n_groups: int) -> Codes: ...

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
