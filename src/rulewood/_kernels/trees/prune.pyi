from rulewood._kernels.trees.training import Training

def prune(
    training: Training, records: tuple[bytes, ...], confidence: float | None, z: float
) -> tuple[bytes, ...]: ...
