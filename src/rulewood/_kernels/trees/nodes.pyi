from typing import final

from rulewood._runtime.arrays import Codes, Counts

@final
class Nodes:
    def export(self) -> tuple[bytes, bytes, bytes, bytes]: ...

def preorder(starts: Counts, counts: Codes, children: Codes, order: Codes) -> int: ...
