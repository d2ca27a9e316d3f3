from typing import Any

from typing_extensions import disjoint_base

from rulewood._runtime.arrays import Codes, Counts

@disjoint_base
class Bounds:
    def __init__(
        self, query: Any, cutoffs: Any, item_counts: Counts, n: int, min_counts: Counts, min_size: int
    ) -> None: ...
    @property
    def needs(self) -> Codes: ...
    @property
    def min_count(self) -> int: ...
