from rulewood._kernels.index.plan import Plan
from rulewood._runtime.arrays import Bools, Codes, Counts

def tally_block(
    plan: Plan, places: Codes, block: object, groups: Codes, units: Counts | None, totals: Counts, stop: Codes
) -> tuple[Counts, Bools, Bools]: ...
