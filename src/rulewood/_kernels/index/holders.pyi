from rulewood._kernels.index.plan import Plan
from rulewood._runtime.arrays import Codes, Counts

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
) -> None: ...
