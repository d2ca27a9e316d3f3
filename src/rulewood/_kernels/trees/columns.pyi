from collections.abc import Iterable
from typing import final

from rulewood._runtime.arrays import Array

@final
class Columns:
    n_rows: int
    n_columns: int
    def __new__(cls, arrays: Iterable[Array], n_rows: int) -> Columns: ...
