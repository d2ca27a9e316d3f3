from rulewood._runtime.arrays import Array, Codes

def columns(
    text: Array, cell_offsets: Codes, record_offsets: Codes, positions: Codes
) -> tuple[Array | None, Codes, Array]: ...
