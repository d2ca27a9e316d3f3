from rulewood._runtime.arrays import Array, Codes, Counts, Floats

def later_items(
    offsets: Counts,
    codes: Codes,
    values: Floats | None,
    starts: Counts,
    stops: Counts,
    is_bought: Array,
    new_only: bool,
    first: int,
    last: int,
    sizes: Counts,
    occurs: Array,
    targets: Counts | None,
    out_codes: Codes | None,
    out_values: Floats | None,
    stop: Codes,
) -> None: ...
