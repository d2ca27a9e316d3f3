from typing import Any, final

from rulewood._runtime.arrays import Codes, Counts, Floats

@final
class Recommender:
    def __init__(
        self,
        children: Counts,
        last_items: Codes,
        offer_starts: Counts,
        offers: Codes,
        offered_items: Codes,
        absent_items: Codes,
        n_items: int,
    ) -> None: ...
    def best_offers(
        self, offsets: Counts, codes: Codes, meanings: Any, k: int, stop: Codes
    ) -> tuple[Counts, Codes]: ...
    def hits(
        self, offsets: Counts, codes: Codes, meanings: Any, wanted: Codes, k: int, stop: Codes
    ) -> int: ...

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
