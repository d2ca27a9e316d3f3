from typing import final

from rulewood._runtime.arrays import Codes, Counts, Floats

@final
class Design:
    def __new__(
        cls, numbers: Floats, indicators: Codes, n_indicators: int, weights: Floats, stop: Codes
    ) -> Design: ...
    def ranges(self, rows: Codes) -> tuple[Floats, Floats, Floats]: ...
    def products(self, rows: Codes, means: Floats) -> Floats: ...
    def standardized(
        self, rows: Codes, terms: Counts, places: Counts, means: Floats, factors: Floats
    ) -> Floats: ...
