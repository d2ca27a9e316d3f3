"""From a log to transactions in memory."""

import numpy as np
import pyarrow as pa

from rulewood._io import Cells, type_columns
from rulewood._io.cells import Places
from rulewood._io.numbering import Numbering, recoded
from rulewood._loaders.items import without_items
from rulewood._loaders.log.ids import IdNumbering
from rulewood._loaders.log.kept_columns import KeptColumns, first_rows
from rulewood._loaders.log.runs import in_runs, index_runs
from rulewood._loaders.log.source import Findings, LogSource, RowCount
from rulewood._runtime.arrays import Codes
from rulewood._runtime.job import Job
from rulewood._transactions.transactions import Transactions
from rulewood._transactions.vocabulary import Vocabulary, encode_items


def read_into_memory(log: LogSource, job: Job) -> Transactions:
    """Threads read the next batches while this one numbers ids, items and kept values."""
    transactions, items, kept = IdNumbering(log.transaction), Numbering(log.item), KeptColumns(log.keep)
    findings, places = Findings(), Places()
    item_codes, values, run_lengths = [], [], []
    for (batch, lengths), batch_values in log.read(in_runs, findings, job):
        transactions.add(batch.ids)
        kept.add(batch.kept)
        places.add(batch.place, len(batch.ids))
        item_codes.append(items.add(batch.items))
        run_lengths.append(lengths)
        if batch_values is not None:
            values.append(batch_values)
    owners, ids = transactions.finish(job)
    lengths = _joined_lengths(run_lengths, places.starts, findings.n_rows)
    if owners.min(initial=0) < 0:
        has_id = owners >= 0 if lengths is None else (owners >= 0).repeat(lengths)
        findings.without_id = RowCount(int(np.count_nonzero(~has_id)), places(int(owners.argmin())))
        vocabulary, new = _items_in_use(items.values(), np.concatenate(item_codes)[has_id])
    else:
        vocabulary, new = encode_items(items.values())
    vocabulary, new = without_items(vocabulary, new, log.drop_items)
    codes = recoded(item_codes, new, job)
    findings.warn(log.where)
    cells = Cells(
        kept.per_transaction(owners, ids, places),
        lambda row: places(int(first_rows(owners, len(ids))[row])),
        findings.untyped and bool(log.keep),
        findings.sep,
    )
    attributes = type_columns(cells, log.options, job=job)
    all_values = np.concatenate(values) if values else None
    del values
    index = index_runs(owners, lengths, codes, all_values, len(ids), len(vocabulary), job)
    return Transactions._of(vocabulary, index, ids=ids, attributes=attributes)


def _joined_lengths(by_batch: list[Codes | None], starts: list[int], n_rows: int) -> Codes | None:
    """The length of every run, or None if each is one row. Batch b has the runs from `starts[b]`."""
    if starts[-1] == n_rows:
        return None
    lengths = np.ones(starts[-1], np.int32)
    for start, own in zip(starts, by_batch, strict=False):
        if own is not None:
            lengths[start : start + len(own)] = own
    return lengths


def _items_in_use(labels: pa.Array, codes: Codes) -> tuple[Vocabulary, Codes]:
    """As `encode_items`, but a label that only the rows left out have, such as "Total", is no item."""
    used = np.zeros(len(labels) + 1, bool)
    used[codes] = True
    new = np.full(len(labels), -1, np.int32)
    vocabulary, new[used[:-1]] = encode_items(labels.filter(used[:-1]))
    return vocabulary, new
