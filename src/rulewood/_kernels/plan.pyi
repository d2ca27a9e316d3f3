from typing_extensions import disjoint_base

from rulewood._runtime.arrays import Codes, Counts

@disjoint_base
class Plan:
    def __init__(self, offsets: Counts, codes: Codes, item_counts: Counts, least_size: int) -> None: ...
    @property
    def n_sets(self) -> int: ...
    @property
    def answers(self) -> Counts: ...
