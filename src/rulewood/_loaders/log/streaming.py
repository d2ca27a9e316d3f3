"""From a log to an index file in bounded memory: scatter the rows by id, then index part after part."""

import math
import os
from collections.abc import Iterator
from functools import partial

import pyarrow as pa

from rulewood._io import is_paths, list_files
from rulewood._loaders.log.coded_rows import CodedRows, index_rows, without_repeats
from rulewood._loaders.log.piecewise_types import ColumnTypes, Samples, join_samples, sample_columns
from rulewood._loaders.log.source import LogSource
from rulewood._loaders.log.spill import Part, Regrouping, Spill
from rulewood._runtime.atomic_write import refuse_overwriting, replacing
from rulewood._runtime.job import Job
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.index_file import open_index
from rulewood._transactions.storage.blocks import CheckedBlock, checked_blocks
from rulewood._transactions.storage.writer import Contents, write_index
from rulewood._transactions.transactions import Transactions

# Each thread reads ahead by whole row groups or parts, so their number bounds the memory.
_MOST_THREADS = 2


def build_index(log: LogSource, out: str | os.PathLike[str], job: Job) -> Transactions:
    job.threads = min(job.threads, _MOST_THREADS)
    with replacing(out) as draft, Spill(draft.parent) as spill:
        refuse_overwriting(list_files(log.source) if is_paths(log.source) else [], [out])
        rows = CodedRows(log, job, spill.store)
        # A silent job of its own, so that the bar follows the reading.
        with Job("", job.threads, progress=False) as scattering:
            parts = Regrouping(spill, len(log.transaction), partial(without_repeats, log), scattering).parts(
                rows
            )
        rows.findings.warn(log.where)
        write_index(draft, _contents(log, rows, parts, spill, job))
    return open_index(out)


def _contents(log: LogSource, rows: CodedRows, parts: list[Part], spill: Spill, job: Job) -> Contents:
    """Ids and kept columns follow the blocks in the file, so they wait in the spill."""
    vocabulary, final_codes = rows.items()
    cost = 0 if len(parts) == 1 else math.inf
    waiting_ids, waiting_kept, samples = [], [], Samples()

    def indexed(part: Part) -> tuple[BlockIndex, pa.Table, pa.Table, Samples]:
        index, ids, kept = index_rows(
            log, pa.concat_tables(part()).combine_chunks(), final_codes, len(vocabulary)
        )
        return index, pa.table({"id": ids}), kept, sample_columns(kept) if rows.findings.untyped else {}

    def blocks() -> Iterator[CheckedBlock]:
        for index, ids, kept, sample in job.stream(indexed, parts, cost=cost):
            samples.update(join_samples(samples, sample))
            waiting_ids.append(spill.store(ids))
            if log.keep:
                waiting_kept.append(spill.store(kept))
            yield from checked_blocks(index)

    def kept_tables() -> Iterator[pa.Table]:
        types = ColumnTypes(samples, rows.findings.sep, log.options.decimal)
        yield from job.stream(lambda fetch: types.convert(fetch()), waiting_kept, cost=cost)

    id_tables = (fetch() for fetch in waiting_ids)
    return Contents(vocabulary, blocks(), id_tables, kept_tables(), log.keep, {}, log.value is not None)
