"""What the statistics share: counting both sides of rules, and working in batches."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa

from rulewood._runtime.arrays import Codes, Counts, Floats
from rulewood._runtime.job import Job
from rulewood._transactions.countable import Countable
from rulewood._transactions.sets import Sets

_ROWS_PER_TASK = 1 << 14
_NANOSECONDS_PER_TAIL = 200


def count_with_and_without(
    db: Countable, antecedents: Sets, consequents: Sets, codes: Codes, job: Job
) -> Counts:
    """Two rows: the count of each rule and of its antecedent. `codes` translates their items for `db`."""
    sets = Sets.joined([antecedents.union(consequents), antecedents])
    return db._count(sets.recoded(codes), job).reshape(2, len(antecedents))


def distinct_sets(sets: Sets) -> tuple[Sets, Codes]:
    """The distinct sets in order of appearance, and the position of each set among them."""
    buffers = [None, pa.py_buffer(sets.offsets * 4), pa.py_buffer(sets.codes)]
    encoded = pa.Array.from_buffers(pa.large_binary(), len(sets), buffers).dictionary_encode()
    numbers = np.asarray(encoded.indices)
    examples = np.empty(len(encoded.dictionary), np.int64)
    examples[numbers] = np.arange(len(sets))
    return sets.take(examples), numbers


def spans(costs: Counts, budget: int) -> list[slice]:
    """Consecutive rows in batches, each of which costs about `budget` at most, or is one row."""
    starts = np.flatnonzero(np.diff((np.cumsum(costs) - costs) // budget, prepend=-1))
    return [slice(start, stop) for start, stop in pairwise([*starts, len(costs)])]


def in_threads(kernel: Callable[..., Floats], columns: Sequence[Counts], job: Job) -> Floats:
    """A hypergeometric `kernel(*columns)`, in pieces. The last axis of its result runs over the rows."""
    n_rows = len(columns[0])

    def piece(start: int) -> Floats:
        return kernel(*(column[start : start + _ROWS_PER_TASK] for column in columns))

    pieces = job.map(piece, range(0, max(n_rows, 1), _ROWS_PER_TASK), cost=n_rows * _NANOSECONDS_PER_TAIL)
    return np.concatenate(pieces, axis=-1)
