from collections.abc import Iterable
from typing import final

from rulewood._runtime.arrays import Array, Counts, Floats

@final
class Columns:
    n_rows: int
    n_columns: int
    def __new__(cls, arrays: Iterable[Array], n_rows: int) -> Columns: ...

@final
class Binner:
    def add_categories(self, n_values: int) -> None: ...
    def add_numbers(self, edges: Floats, spare: int) -> None: ...
    def fill(
        self, columns: Columns, start: int, stop: int, by_row: Array, by_column: Array
    ) -> tuple[bool, bytes]: ...

def best_cut(values: Floats, labels: Counts, amounts: Floats, weights: Floats, n_labels: int) -> int: ...
