from rulewood._kernels.index.plan import Plan
from rulewood._runtime.arrays import Codes, Counts

def count_block(
    plan: Plan, block: object, counts: Counts, stop: Codes, share: int = 0, shares: int = 1
) -> None: ...
