from typing import final

from rulewood._kernels.trees.columns import Columns
from rulewood._runtime.arrays import Array, Floats

@final
class Binner:
    def add_categories(self, n_values: int) -> None: ...
    def add_numbers(self, edges: Floats, spare: int) -> None: ...
    def fill(self, columns: Columns, start: int, stop: int, bins: Array) -> tuple[bool, bytes]: ...
