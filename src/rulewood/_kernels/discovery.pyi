from typing import Any

from rulewood._runtime.arrays import Array, Bools, Codes, Counts, Floats

class Partners:
    def __init__(self, widths: Counts, lengths: Counts) -> None: ...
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

def locate(keys: Array, directory: Codes, sought: Array) -> Codes: ...
def count_by_group(sets: Codes, groups: Codes, n_sets: int, n_groups: int) -> tuple[Counts, Codes, Codes]: ...
def meetings(
    offsets: Counts, groups: Codes, counts: Codes, n: Counts, sizes: Counts, triples: Codes
) -> Array: ...
