from typing import final

from rulewood._runtime.arrays import Array, Codes, Floats

@final
class Training:
    histogram_bytes: int
    def __new__(
        cls,
        bins: Array,
        columns: Array,
        rows: Array,
        weights: Floats | None,
        settings: dict[str, float],
        stop: Codes,
    ) -> Training: ...
    def histogram(self, start: int, stop: int, centre: float) -> Array: ...
