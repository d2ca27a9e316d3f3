from typing import Any, final

from rulewood._kernels.mining.result_log import ResultLog
from rulewood._kernels.mining.root import Root
from rulewood._runtime.arrays import Array, Codes

@final
class SharedSearch:
    def __init__(self, root: Root, codes: Codes, capped: Array, n_pivots: int) -> None: ...

@final
class Searcher:
    def __init__(self, search: SharedSearch, query: Any) -> None: ...
    @property
    def results(self) -> ResultLog: ...
    def run(self, cost: float, until: int = ...) -> bool: ...
