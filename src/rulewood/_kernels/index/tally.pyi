from rulewood._kernels.index.cells import BlockCells
from rulewood._kernels.index.plan import Plan
from rulewood._runtime.arrays import Codes, Counts, Floats

def tally_block(
    plan: Plan,
    block: object,
    groups: Codes,
    units: Counts | None,
    weights: Floats | None,
    task: object,
) -> BlockCells: ...
