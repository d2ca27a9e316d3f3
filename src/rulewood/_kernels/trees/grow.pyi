from rulewood._kernels.trees.seeds import Seed
from rulewood._runtime.arrays import Floats

def grow(
    seed: Seed, leave_from: int, count_apart_from: int, charges: Floats
) -> tuple[tuple[bytes, ...], list[Seed]]: ...
