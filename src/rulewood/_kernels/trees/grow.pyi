from typing import final

from rulewood._runtime.arrays import Array, Codes, Floats

MOST_VALUES: int

@final
class TrainingSet:
    histogram_size: int
    histogram_bytes: int
    def __new__(
        cls,
        bins: Array,
        bins_by_column: Array,
        columns: Array,
        rows: Array,
        weights: Floats | None,
        settings: dict[str, float],
        stop: Codes,
    ) -> TrainingSet: ...

@final
class LargeNode:
    size: int
    node: int
    @property
    def lacks_histogram(self) -> bool: ...
    def count(self, start: int, stop: int) -> Array: ...
    def adopt(self, histogram: bytes) -> None: ...

def root(training: TrainingSet, centre: float) -> LargeNode: ...
def grow(
    start: LargeNode, leave_from: int, count_apart_from: int, charges: Floats
) -> tuple[tuple[bytes, ...], list[LargeNode]]: ...
def prune(
    training: TrainingSet, records: tuple[bytes, ...], confidence: float | None, z: float
) -> tuple[bytes, ...]: ...
