from collections.abc import Sequence
from typing import final

from rulewood._runtime.arrays import Array, Codes, Floats

@final
class Covers:
    def __new__(
        cls, bits: Array, word_labels: Codes, word_weights: Floats, weights: Floats, n_classes: int
    ) -> Covers: ...
    def class_weights(self, rows: Array) -> Floats: ...
    def meeting(self, conditions: Sequence[int]) -> Array: ...
    def simplify(
        self, conditions: Sequence[int], rows: Array, label: int, z: float
    ) -> tuple[tuple[int, ...], float]: ...
    def widen(
        self, conditions: Sequence[int], rows: Array, label: int
    ) -> tuple[tuple[int, ...], float]: ...
