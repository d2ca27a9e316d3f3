from typing import final

from rulewood._runtime.arrays import Codes, Floats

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
    def category_scores(self, codes: Codes, n_codes: int) -> tuple[Floats, Floats]: ...
    def best(
        self, keys: Codes, missing_key: int, own: int, exact: bool
    ) -> tuple[float, float, int, bool] | None: ...
