from typing import Any, final

from rulewood._runtime.arrays import Bools, Codes, Counts, Floats

@final
class GroupedBaskets:
    def __init__(
        self,
        baskets: Any,
        group_sizes: Counts,
        keys: Counts,
        counted: Bools,
        item_counts: Counts,
        stop: Codes,
    ) -> None: ...
    def of_pairs(self, left: Codes, right: Codes, stop: Codes) -> Floats: ...
    def surely_exceed(self, antecedents: Any, consequents: Codes, limits: Floats, stop: Codes) -> Bools: ...
