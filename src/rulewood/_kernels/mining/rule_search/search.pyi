from typing import final

from rulewood._kernels.mining.rule_search.bounds import Bounds
from rulewood._kernels.mining.rule_search.found import FoundRules
from rulewood._kernels.mining.rule_search.rows import RowScanner
from rulewood._kernels.mining.rule_search.stage import Stage

@final
class RuleSearcher:
    def __init__(self, stage: Stage, scanner: RowScanner) -> None: ...
    @property
    def found(self) -> FoundRules: ...
    def advance(self, bounds: Bounds, max_rules: int, max_cost: int) -> bool: ...
