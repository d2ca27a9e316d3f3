"""A seeded shop's log of any size, with planted pairs, written batch by batch.

Items have Zipf's frequencies and baskets log-normal sizes. A customer makes 20 trips, spread over the whole
log, and has favourites and a store of their own.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

ITEMS, STORES, PLANTED, GAIN = 30_000, 200, 200, 0.1
ROWS_PER_TRIP, TRIPS_PER_CUSTOMER = 9.5, 20
_FAVOURITES, _SHARE_OF_FAVOURITES = 20, 0.2
_DRAWS_PER_TRIP, _SIZE_SPREAD = 10.26, 0.7  # repeats of an item take about a tenth of the draws
_TRIPS_PER_BATCH = 100_000
_TABLE_BITS = 22

# Codes say nothing of frequency.
_BY_RANK = np.random.default_rng(0).permutation(ITEMS).astype(np.int32)


def planted_pairs() -> Any:
    """Rows of antecedent and consequent, with ranks from 20 to 4,000."""
    ranks = np.unique(np.geomspace(20, 4000, 3 * PLANTED).astype(int))
    return _BY_RANK[np.random.default_rng(1).permutation(ranks)[: 2 * PLANTED].reshape(-1, 2)]


def batches(rows: int) -> Iterator[pa.Table]:
    """About this many rows of `order`, `item`, `customer` and `store`. An order's rows are together."""
    rng, n_trips = np.random.default_rng(2), round(rows / ROWS_PER_TRIP)
    shares = np.cumsum(1 / np.arange(1, ITEMS + 1))
    drawn = _BY_RANK[np.searchsorted(shares, np.linspace(0, shares[-1], 1 << _TABLE_BITS, endpoint=False))]
    brings = np.full(ITEMS, -1, np.int32)
    brings[planted_pairs()[:, 0]] = planted_pairs()[:, 1]
    for first in range(0, n_trips, _TRIPS_PER_BATCH):
        n = min(_TRIPS_PER_BATCH, n_trips - first)
        customers = rng.integers(max(1, n_trips // TRIPS_PER_CUSTOMER), size=n, dtype=np.int32)
        appetites = rng.lognormal(np.log(_DRAWS_PER_TRIP - 1) - _SIZE_SPREAD**2 / 2, _SIZE_SPREAD, n)
        trips = np.repeat(np.arange(n, dtype=np.uint32), 1 + rng.poisson(appetites))
        places = rng.integers(len(drawn), size=len(trips), dtype=np.uint32)
        habits = np.flatnonzero(rng.random(len(trips), np.float32) < _SHARE_OF_FAVOURITES)
        places[habits] = _hashed(
            customers[trips[habits]] * np.int64(_FAVOURITES) + places[habits] % _FAVOURITES
        )
        trips, items = _distinct(trips, drawn[places])
        gains = np.flatnonzero(brings[items] >= 0)
        gains = gains[rng.random(len(gains)) < GAIN]
        trips, items = _distinct(np.append(trips, trips[gains]), np.append(items, brings[items[gains]]))
        owners = customers[trips]
        yield pa.table(
            {"order": trips + np.int64(first), "item": items, "customer": owners, "store": owners % STORES}
        )


def write(path: Path, rows: int) -> None:
    with pyarrow.parquet.ParquetWriter(path, next(batches(100)).schema) as writer:
        for batch in batches(rows):
            writer.write_table(batch)


def _distinct(trips: Any, items: Any) -> tuple[Any, Any]:
    keys = np.sort(trips * np.uint32(ITEMS) + items.astype(np.uint32))
    trips, items = np.divmod(keys[np.append(True, keys[1:] != keys[:-1])], np.uint32(ITEMS))
    return trips, items.astype(np.int32)


def _hashed(numbers: Any) -> Any:
    mixed = (numbers + 1).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed ^ mixed >> np.uint64(31)) * np.uint64(0xBF58476D1CE4E5B9) >> np.uint64(64 - _TABLE_BITS)
