from typing import final

from rulewood._kernels.trees.training import Training
from rulewood._runtime.arrays import Array, Floats

@final
class Seed:
    size: int
    node: int
    @property
    def lacks_histogram(self) -> bool: ...
    def count(self, start: int, stop: int) -> Array: ...
    def adopt(self, histogram: bytes) -> None: ...

def root(training: Training, centre: float) -> Seed: ...
def grow(
    seed: Seed, leave_from: int, count_apart_from: int, charges: Floats
) -> tuple[tuple[bytes, ...], list[Seed]]: ...
