"""Finding an id that two parts share, in bounded memory. Within one part, ids differ already."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from rulewood._loaders.concat.parts import Part
from rulewood._loaders.log.ids import key_hashes
from rulewood._runtime.arrays import Array
from rulewood._runtime.errors import InputError, option
from rulewood._runtime.job import Job

_HASHES_AT_ONCE = 1 << 24
# Different ids share a hash so rarely that this many shared hashes include a shared id.
_ENOUGH_SUSPECTS = 100

_Pieces = Callable[[], Iterator[pa.Table]]


def refuse_repeated_ids(parts: Sequence[Part], pieces: Sequence[_Pieces], job: Job) -> None:
    """Holds the hashes of all parts but the largest, a range of them at a time, and streams that one past."""
    largest = max(range(len(parts)), key=lambda at: len(parts[at].db))
    n_held = sum(len(part.db) for part in parts) - len(parts[largest].db)
    n_ranges = -(-n_held // _HASHES_AT_ONCE)
    for number in range(n_ranges):

        def in_range(table: pa.Table, number: int = number) -> Array:
            hashes = key_hashes(table.columns)
            return hashes if n_ranges == 1 else hashes[hashes % np.uint64(n_ranges) == number]

        others = (table for at, each in enumerate(pieces) if at != largest for table in each())
        held = np.concatenate(list(job.stream(in_range, others, cost=20 * n_held)))
        held.sort()
        suspects = held[1:][held[1:] == held[:-1]]
        for found in job.stream(_finder(held), pieces[largest](), cost=20 * len(parts[largest].db)):
            if len(suspects) >= _ENOUGH_SUSPECTS:
                break
            suspects = np.concatenate([suspects, found])
        if len(suspects):
            _refuse_if_shared(parts, pieces, suspects[:_ENOUGH_SUSPECTS])


def _finder(held: Array) -> Callable[[pa.Table], Array]:
    """Gives those hashes of a table's ids that are in `held`, which is sorted."""
    # A table of the hashes' first bits spares most ids the binary search.
    bits = min(len(held).bit_length() + 4, 26)
    shift, may_hold = np.uint64(64 - bits), np.zeros(1 << bits, bool)
    may_hold[(held >> shift).view(np.int64)] = True

    def find(table: pa.Table) -> Array:
        hashes = key_hashes(table.columns)
        likely = np.sort(hashes[may_hold.take((hashes >> shift).view(np.int64))])
        return np.asarray(likely[held.take(held.searchsorted(likely), mode="clip") == likely])

    return find


def _refuse_if_shared(parts: Sequence[Part], pieces: Sequence[_Pieces], suspects: Array) -> None:
    owners: dict[tuple[object, ...], str] = {}
    for part, each in zip(parts, pieces, strict=True):
        for table in each():
            # NumPy 2.0's other method overflows on large unsigned integers.
            for row in table.filter(np.isin(key_hashes(table.columns), suspects, kind="sort")).to_pylist():
                key = tuple(row.values())
                if key in owners:
                    raise InputError(
                        f"the id {key[0] if len(key) == 1 else key!r} is in both {owners[key]} and "
                        f"{part.name}. Give each transaction once. If ids are used again, add a column such "
                        f"as the date to the option {option('transaction')}."
                    )
                owners[key] = part.name
