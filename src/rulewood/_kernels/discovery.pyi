from typing import Any, Self

from typing_extensions import disjoint_base

from rulewood._runtime.arrays import Array, Bools, Codes, Counts, Floats

@disjoint_base
class Partners:
    def __new__(cls, widths: Counts, lengths: Counts) -> Self: ...
    def __setstate__(self, state: tuple[Counts, Counts, Array]) -> None: ...
    def merge(self, other: Partners) -> None: ...
    def count(self, holders: Any, baskets: Any, skipped: Bools, first: int, stop: int) -> None: ...
    def surprises(
        self,
        first: int,
        base_shares: Array,
        item_shares: Array,
        base_rates: Array | None,
        item_rates: Array,
        item_counts: Counts,
        n: float,
        least_lift: float,
        least_deviance: float,
        least_count: int,
    ) -> tuple[Codes, Codes, Floats, Floats]: ...

def sort_hashes(hashes: Array) -> None: ...
def locate(keys: Array, directory: Codes, sought: Array) -> Codes: ...
def meetings(groups: Partners, n: Counts, sizes: Counts, triples: Codes) -> Array: ...
