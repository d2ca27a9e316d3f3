from typing import Any

from rulewood._runtime.arrays import Codes, Counts, Floats

def trips_with_later_items(
    trips: Any,
    starts: Counts,
    stops: Counts,
    present_codes: Codes,
    later_codes: Codes,
    new_only: bool,
    first: int,
    last: int,
    ends: Counts,
    out: tuple[Codes, Floats | None] | None,
    stop: Codes,
) -> None: ...
