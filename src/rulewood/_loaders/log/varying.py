"""Sparing a large log the reading of columns that cannot be context, such as its prices and descriptions.

The first rows give a guess. Once the log is read and its transactions are counted, as much more of it is read
as proves the guess, so that the context never depends on the order of the rows.
"""

import sys
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from rulewood._io.numbering import distinct
from rulewood._loaders.log.context import MOST_DIRTY
from rulewood._loaders.log.rows import SEVERAL, agreed
from rulewood._loaders.log.source import LogReader, LogSource
from rulewood._loaders.log.spill import Fetch, Part, Regrouping, Spill, by_key
from rulewood._runtime.arrays import contiguous, raw_values
from rulewood._runtime.errors import silenced
from rulewood._runtime.job import Job

_FIRST_ROWS = 1 << 16


def likely_varying(log: LogSource, source: Any) -> dict[str, int]:
    """By folded name, with the transactions that are known to vary in each."""
    reader = LogReader(log, source)
    # Which rows pass a `where` can take the whole log to tell.
    if log.context is not True or log.where or not reader.is_large:
        return {}
    with silenced():
        table, lengths = next(reader.context_hashes(_FIRST_ROWS), (None, None))
    if table is None:
        return {}
    n_several = np.count_nonzero(np.bincount(distinct(table[0])[1], lengths) > 1)
    guess = {key: n for key, n in _n_varying([lambda: [table]]).items() if n >= max(50, n_several / 4)}
    return guess | {key: sys.maxsize for key, each in reader.findings.candidates.items() if each.unusable}


def unproven(guess: dict[str, int], log: LogSource, source: Any, n: int, spill: Spill, job: Job) -> set[str]:
    """Those of the guess that may yet be context, in a log of `n` transactions."""
    keys, stored = {key for key, count in guess.items() if count <= MOST_DIRTY * n}, list[Fetch]()
    with silenced():
        for table, _ in LogReader(log, source).context_hashes() if keys else ():
            stored.append(spill.store(table))
            if len(stored).bit_count() == 1:  # each time that the rows have doubled
                counts = _n_varying(Regrouping(spill, job).parts(fetch() for fetch in stored))
                if not (keys := {key for key in keys if counts[key] <= MOST_DIRTY * n}):
                    break
    return keys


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
