"""From a log to an index file in bounded memory: scatter the rows by id, then index part after part."""

import os
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from rulewood._loaders.log.kept_columns import first_rows, kept_per_transaction
from rulewood._loaders.log.rows import LogSource, number_ids, warn_dropped
from rulewood._loaders.log.spill import Part, Regrouping, Spill
from rulewood._runtime.arrays import Codes, Counts
from rulewood._runtime.atomic_write import replacing
from rulewood._runtime.errors import InputError
from rulewood._runtime.job import Job
from rulewood._tables import ColumnTypes, is_paths, list_files
from rulewood._tables.core.numbering import Numbering, distinct, recoded
from rulewood._transactions.block import Block
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.index_file import open_index
from rulewood._transactions.index_writer import Contents, write_index
from rulewood._transactions.transactions import Transactions
from rulewood._transactions.vocabulary import encode_items

# Each thread reads ahead by whole row groups or parts, so their number bounds the memory.
_MOST_THREADS = 2


class CodedRows:
    """A log's rows as tables of the id columns, a provisional item code and the kept columns.

    The attributes are complete once the rows have been drawn.
    """

    def __init__(self, log: LogSource, job: Job) -> None:
        self._batches = log.batches(job)
        self.items = Numbering(log.item)
        self.types: ColumnTypes | None = None
        self.dropped, self.first_dropped = 0, ""

    def __iter__(self) -> Iterator[pa.Table]:
        for batch in self._batches:
            self.dropped += batch.dropped
            self.first_dropped = self.first_dropped or batch.first_dropped
            if batch.untyped and self.types is None:
                self.types = ColumnTypes(batch.sep)
            columns = [*batch.ids.columns, pa.array(self.items.add(batch.items)), *batch.kept.columns]
            yield pa.Table.from_arrays(columns, [*batch.ids.column_names, "", *batch.kept.column_names])


class _Indexed(NamedTuple):
    tidsets: BlockIndex
    ids: pa.Table
    kept: pa.Table | None


def build_index(log: LogSource, out: str | os.PathLike[str], job: Job) -> Transactions:
    job.threads = min(job.threads, _MOST_THREADS)
    with replacing(out) as draft, Spill(draft.parent) as spill:
        _refuse_overwriting(log, out)
        rows = CodedRows(log, job)
        # A silent job of its own, so that the bar follows the reading.
        with Job("", 1, progress=False) as scattering:
            parts = Regrouping(spill, len(log.transaction), _without_repeats, scattering).parts(rows)
        warn_dropped(rows.dropped, rows.first_dropped)
        write_index(draft, _contents(log, rows, parts, spill, job))
    return open_index(out)


def _contents(log: LogSource, rows: CodedRows, parts: list[Part], spill: Spill, job: Job) -> Contents:
    """Ids and kept columns follow the blocks in the file, so they wait in the spill."""
    vocabulary, final_codes = encode_items(rows.items.values())
    waiting: list[Counts] = []

    def blocks() -> Iterator[tuple[Block, int]]:
        work = partial(_indexed, len(log.transaction), final_codes, len(vocabulary))
        for index, ids, kept in job.stream(work, parts, small=len(parts) == 1):
            if rows.types and kept is not None:
                rows.types.see(kept)
            waiting.append(spill.put([ids, kept]))
            yield from zip(index.blocks, index.checksums, strict=True)

    ids = (table for edges in waiting for table in spill.get(edges[:2]))
    kept = (table for edges in waiting for table in spill.get(edges[1:]))
    return Contents(
        vocabulary, blocks(), ids, map(rows.types.convert, kept) if rows.types else kept, log.keep, {}
    )


def _indexed(n_ids: int, final_codes: Codes, n_items: int, part: Part) -> _Indexed:
    table = pa.concat_tables(part()).combine_chunks()
    rows, ids = number_ids(table.select(range(n_ids)))
    kept = table.select(range(n_ids + 1, table.num_columns))
    codes = recoded([table.column(n_ids).to_numpy()], final_codes)
    with Job("", 1, progress=False) as job:
        index = BlockIndex.from_entries(rows, codes, len(ids), n_items, job)
    return _Indexed(
        index, pa.table({"id": ids}), kept_per_transaction(rows, ids, [kept]) if kept.columns else None
    )


def _without_repeats(table: pa.Table) -> pa.Table:
    # As codes, empty cells are values like any other.
    rows, kinds = number_ids(
        pa.table({str(at): distinct(cells)[1] for at, cells in enumerate(table.columns)})
    )
    return table.take(first_rows(rows, len(kinds))[:-1])


def _refuse_overwriting(log: LogSource, out: str | os.PathLike[str]) -> None:
    if is_paths(log.source) and os.path.exists(out):
        for path in list_files(log.source):
            if path != "-" and os.path.samefile(path, out):
                raise InputError(f"{path} is the log itself. Give the index another name.")
