"""Sparing a large log the reading of columns that cannot be context, such as its prices and descriptions.

The first rows give a guess. Once the log is read and its transactions are counted, as much more of it is read
as proves the guess, so that the context never depends on the order of the rows.
"""

import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from rulewood._io.cells import Cells
from rulewood._io.numbering import distinct
from rulewood._loaders.log.context import MOST_DIRTY
from rulewood._loaders.log.rows import SEVERAL, agreed, columns_of, id_hashes
from rulewood._loaders.log.source import LogBatch, LogReader
from rulewood._loaders.log.spill import Fetch, Part, Regrouping, Spill, by_key
from rulewood._runtime.arrays import arrow_integers, contiguous, raw_values
from rulewood._runtime.errors import silenced, warn
from rulewood._runtime.job import Job

_FIRST_ROWS = 1 << 16


def likely_varying(reader: LogReader) -> dict[str, int]:
    """By folded name, with the transactions that are known to vary in each."""
    # Which rows pass a `where` can take the whole log to tell.
    if reader.log.context is not True or reader.log.where or not reader.is_large:
        return {}
    with silenced() as messages:
        guess = {} if (cells := reader.first_batch()) is None else _guess(reader, cells)
    # Without a guess this reader goes on, so no other will say them.
    for message in () if guess else messages:
        warn(message)
    return guess


def _guess(reader: LogReader, cells: Cells) -> dict[str, int]:
    batch = reader.batch(partial(replace, cells, table=cells.table[:_FIRST_ROWS]))
    table = _hashes(batch)
    n_several = np.count_nonzero(np.bincount(distinct(table[0])[1], batch.lengths) > 1)
    guess = {key: n for key, n in _n_varying([lambda: [table]]).items() if n >= max(50, n_several / 4)}
    return guess | {key: sys.maxsize for key, each in batch.findings.candidates.items() if each.unusable}


def unproven(guess: dict[str, int], reader: LogReader, n: int, spill: Spill, job: Job) -> set[str]:
    """Those of the guess that may yet be context, in a log of `n` transactions."""
    keys, stored = {key for key, count in guess.items() if count <= MOST_DIRTY * n}, list[Fetch]()
    with silenced():
        for batch in map(reader.batch, reader.tasks) if keys else ():
            stored.append(spill.store(_hashes(batch)))
            if len(stored).bit_count() == 1:  # each time that the rows have doubled
                counts = _n_varying(Regrouping(spill, job).parts(fetch() for fetch in stored))
                if not (keys := {key for key in keys if counts[key] <= MOST_DIRTY * n}):
                    break
    return keys


def _hashes(batch: LogBatch) -> pa.Table:
    """Of the ids, and then of each column that may be context."""
    rows = pa.table(batch.columns)
    return pa.table({"\0": arrow_integers(id_hashes(rows)), **columns_of(rows, "context")})


def _n_varying(parts: Iterable[Part]) -> Counter[str]:
    counts = Counter[str]()
    for ids, owners, table in map(by_key, parts):
        for key in table.column_names:
            counts[key] += int(
                np.count_nonzero(
                    agreed(owners, raw_values(contiguous(table[key]), np.int32), len(ids)) == SEVERAL
                )
            )
    return counts
