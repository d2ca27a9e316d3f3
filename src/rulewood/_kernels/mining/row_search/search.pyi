from typing import Any, final

from rulewood._kernels.mining.budget import Budget
from rulewood._kernels.mining.result_log import ResultLog
from rulewood._kernels.mining.row_search.matrix import RowMatrix
from rulewood._runtime.arrays import Codes

@final
class SharedRowSearch:
    def __init__(self, matrix: RowMatrix, codes: Codes, budget: Budget) -> None: ...

@final
class RowSearcher:
    def __init__(self, search: SharedRowSearch, query: Any) -> None: ...
    @property
    def results(self) -> ResultLog: ...
    def run(self, cost: float) -> bool: ...
