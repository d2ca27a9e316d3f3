from rulewood._kernels.trees.columns import Columns
from rulewood._runtime.arrays import Codes, Counts, Floats

NUMBER_KEY: int
NO_NUMBER_KEY: int

def evaluate(
    equations: object, columns: Columns, slots: Codes, start: int, nodes: Counts, out: Floats
) -> None: ...
