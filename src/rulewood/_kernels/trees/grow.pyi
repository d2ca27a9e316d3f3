from typing import final

from rulewood._kernels.trees.training import Training
from rulewood._runtime.arrays import Floats

@final
class Seed:
    size: int
    node: int

def root(training: Training, histogram: bytes, centre: float) -> Seed: ...
def grow(seed: Seed, leave_from: int, charges: Floats) -> tuple[tuple[bytes, ...], list[Seed]]: ...
