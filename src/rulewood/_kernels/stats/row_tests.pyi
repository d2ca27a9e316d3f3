from typing import Any, final

from rulewood._runtime.arrays import Codes, Counts, Floats

@final
class Tester:
    def __init__(self, holders: Any, cells: Codes, n_cells: int, customers: Codes, shift: int) -> None: ...
    def run(
        self, bases: Any, tested: Any, consequents: Codes, within: bool, stop: Codes
    ) -> tuple[Counts, Floats, Counts, Counts]: ...
