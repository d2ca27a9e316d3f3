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
def gather_columns(
    text: Array, cell_offsets: Codes, record_offsets: Codes, positions: Codes
) -> tuple[Array | None, Codes, Array]: ...
def regular_columns(
    data: bytes | memoryview, sep: int, least: int, most: int, positions: Codes
) -> tuple[Array | None, Codes, Array] | None: ...
def classify(data: Array, offsets: Codes, kinds: Array) -> None: ...
