from typing_extensions import disjoint_base

from rulewood._kernels.mining.budget import Budget

@disjoint_base
class ResultLog:
    def __init__(self, budget: Budget, n_items: int, bytes_per_set: int) -> None: ...
    @property
    def found_by_all(self) -> int: ...
