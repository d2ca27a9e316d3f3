from rulewood._runtime.arrays import Array, Codes

def columns(
    data: bytes | memoryview, sep: int, least: int, most: int, positions: Codes
) -> tuple[Array | None, Codes, Array] | None: ...
