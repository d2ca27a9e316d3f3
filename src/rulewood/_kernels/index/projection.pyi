from typing import final

from rulewood._kernels.index.plan import Plan

@final
class Projector:
    def __new__(cls, plan: Plan, block: object) -> Projector: ...
