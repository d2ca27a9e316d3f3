from rulewood._kernels.mining.budget import Budget

class Trail:
    def __init__(self, budget: Budget, n_items: int, bytes_per_set: int) -> None: ...
