from typing import final

from rulewood._kernels.trees.training import Training
from rulewood._runtime.arrays import Array

@final
class Seed:
    size: int
    node: int
    @property
    def lacks_histogram(self) -> bool: ...
    def count(self, start: int, stop: int) -> Array: ...
    def adopt(self, histogram: bytes) -> None: ...

def root(training: Training, centre: float) -> Seed: ...
