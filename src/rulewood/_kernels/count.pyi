from rulewood._kernels.plan import Plan
from rulewood._runtime.arrays import Codes

def count_block(plan: Plan, block: object, share: int, shares: int, stop: Codes) -> Codes: ...
