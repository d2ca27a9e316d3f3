from typing_extensions import disjoint_base

from rulewood._runtime.arrays import Codes, Counts

@disjoint_base
class FoundRules:
    def take(self) -> tuple[Codes, Codes, Counts]: ...
