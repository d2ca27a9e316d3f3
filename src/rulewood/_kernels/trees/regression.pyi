from typing import final

from rulewood._runtime.arrays import Codes, Counts, Floats

@final
class Design:
    def __new__(
        cls, numbers: Floats, indicators: Codes, n_indicators: int, weights: Floats, stop: Codes
    ) -> Design: ...
    def ranges(self, rows: Codes) -> tuple[Floats, Floats, Floats]: ...
    def pulls(self, rows: Codes, means: Floats, coefficients: Floats) -> Floats: ...
    def products(self, rows: Codes, means: Floats, indicated: Counts, numbers: Counts) -> Floats: ...
    def standardized(
        self, rows: Codes, terms: Counts, places: Counts, means: Floats, factors: Floats
    ) -> Floats: ...

def select(products: Floats, n_rows: float, prices: Floats, discounts: Floats, noise: float) -> Floats: ...

MOST_REGRESSORS: int

@final
class CutSearch:
    def __new__(
        cls,
        values: Floats,
        weights: Floats,
        coefficients: Floats,
        n_regressors: int,
        least: float,
        noise: float,
        stop: Codes,
    ) -> CutSearch: ...
    @property
    def worst(self) -> float: ...
    def category_sums(self, codes: Codes, n_codes: int) -> Floats: ...
    def promises(self, keys: Codes) -> Floats: ...
    def best(
        self, keys: Codes, missing_key: int, own: int, exact: bool
    ) -> tuple[float, float, int, bool] | None: ...
