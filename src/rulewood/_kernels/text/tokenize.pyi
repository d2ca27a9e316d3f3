from rulewood._runtime.arrays import Array, Codes

def whole_records(data: bytes | memoryview, sep: int) -> tuple[int, int]: ...
def split(
    data: bytes | memoryview,
    sep: int,
    text: Array,
    cell_offsets: Codes,
    record_offsets: Codes,
    lines: Codes,
    keep_blank: bool = ...,
) -> tuple[int, int]: ...
