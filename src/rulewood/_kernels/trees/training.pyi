from typing import final

from rulewood._runtime.arrays import Array, Codes, Floats

@final
class Training:
    histogram_size: int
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
