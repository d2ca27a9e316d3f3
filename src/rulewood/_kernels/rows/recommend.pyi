from typing import final

from rulewood._runtime.arrays import Codes, Counts

@final
class Recommender:
    def __init__(
        self,
        children: Counts,
        last_items: Codes,
        offer_starts: Counts,
        offers: Codes,
        offered_items: Codes,
        n_items: int,
    ) -> None: ...
    def best_offers(self, offsets: Counts, codes: Codes, k: int, stop: Codes) -> tuple[Counts, Codes]: ...
    def hits(self, offsets: Counts, codes: Codes, k: int, stop: Codes) -> int: ...
