from typing import Any, final

from rulewood._kernels.mining.result_log import Trail
from rulewood._kernels.mining.root import Root
from rulewood._runtime.arrays import Array, Codes

@final
class Search:
    def __init__(self, root: Root, codes: Codes, capped: Array, n_pivots: int) -> None: ...

@final
class Searcher:
    def __init__(self, search: Search, goal: Any, max_steps: int | None = None) -> None: ...
    @property
    def trail(self) -> Trail: ...
    def run(self, until: int) -> None: ...
