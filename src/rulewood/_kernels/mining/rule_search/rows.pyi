from typing import Any

from typing_extensions import disjoint_base

from rulewood._kernels.mining.nodes import Budget

@disjoint_base
class RowScanner:
    def __init__(self, budget: Budget, query: Any, values: Any, n_items: int) -> None: ...
