from collections.abc import Callable, Iterable
from typing import Any

from typing_extensions import disjoint_base

from rulewood._runtime.arrays import Codes, Counts

@disjoint_base
class Plan:
    def __init__(
        self,
        offsets: Counts,
        codes: Codes,
        item_counts: Counts,
        n_listed: int = 0,
        run: Callable[[Any, Any], Iterable[Any]] = ...,
        n_tasks: int = 1,
    ) -> None: ...
    @property
    def n_nodes(self) -> int: ...
    @property
    def wanted(self) -> memoryview: ...
    @property
    def answers(self) -> Counts: ...
    @property
    def rank_counts(self) -> Counts: ...

def count_block(
    plan: Plan, block: object, counts: Counts, stop: Codes, share: int = 0, shares: int = 1
) -> None: ...
