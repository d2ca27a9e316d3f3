from typing import Any

from typing_extensions import disjoint_base

from rulewood._kernels.mining.nodes import Root
from rulewood._runtime.arrays import Bools, Codes

@disjoint_base
class Stage:
    def __init__(
        self, root: Root, codes: Codes, query: Any, span: Any, opens: Bools, cut: Bools, per_antecedent: int
    ) -> None: ...
    def resume(self) -> None: ...
