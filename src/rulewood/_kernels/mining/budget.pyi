from collections.abc import Callable

from typing_extensions import disjoint_base

from rulewood._runtime.arrays import Codes

class Exceeded(Exception): ...

@disjoint_base
class Budget:
    def __init__(self, max_results: int, free_bytes: Callable[[], int], stop: Codes) -> None: ...
    def spend(self, n_bytes: int) -> None: ...
