from typing import Any

from typing_extensions import disjoint_base

from rulewood._kernels.mining.root import Root
from rulewood._runtime.arrays import Codes

@disjoint_base
class Stage:
    def __init__(self, root: Root, codes: Codes, query: Any, span: Any, per_antecedent: int) -> None: ...
    @property
    def was_cut(self) -> bool: ...
    def resume(self) -> None: ...
