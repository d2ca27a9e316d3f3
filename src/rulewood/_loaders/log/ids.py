"""The transaction ids of a log: cleaning, numbering and hashing them."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io.numbering import Numbering, clean_text, distinct, recoded, values_of
from rulewood._kernels.text import labels
from rulewood._runtime.arrays import Array, Codes, contiguous
from rulewood._runtime.job import Job


class IdNumbering:
    """Numbers the transactions of a log, batch after batch."""

    def __init__(self, names: Iterable[str]) -> None:
        self._columns: dict[str, tuple[Numbering, list[Codes]]] = {
            name: (Numbering(name), []) for name in names
        }

    def add(self, ids: pa.Table) -> None:
        for (numbering, batches), column in zip(self._columns.values(), ids.columns, strict=True):
            batches.append(numbering.add(column))

    def finish(self, job: Job | None = None) -> tuple[Codes, pa.Array]:
        """Each row's transaction (-1 if its id lacks a part), and the ids: a struct if of several parts."""
        parts = []
        for numbering, batches in self._columns.values():
            values, new = numbering.settle()
            parts.append((recoded(batches, new, job), values))
        rows, ids = parts[0][0], [parts[0][1]]
        for codes, values in parts[1:]:
            pairs, rows = distinct(pa.array(rows.astype(np.int64) << 32 | codes, mask=(rows | codes) < 0))
            earlier, own = np.divmod(pairs.to_numpy(), 1 << 32)
            ids = [*(part.take(earlier) for part in ids), values.take(own)]
        return rows, ids[0] if len(ids) == 1 else pa.StructArray.from_arrays(ids, list(self._columns))


def number_ids(ids: pa.Table) -> tuple[Codes, pa.Array]:
    """`IdNumbering` of one table."""
    numbering = IdNumbering(ids.column_names)
    numbering.add(ids)
    return numbering.finish()


def clean_ids(column: pa.ChunkedArray, name: str) -> pa.Array:
    """One column of ids as `IdNumbering` would give them, row by row: equal ids are then equal bytes."""
    if pa.types.is_integer(column.type):
        return contiguous(column)
    if column.type == pa.string() and pc.all(pc.string_is_ascii(column)).as_py():
        return clean_text(contiguous(column))
    rows, ids = number_ids(pa.table({name: column}))
    return values_of(ids, rows)


def key_hashes(columns: Sequence[pa.ChunkedArray]) -> Array:
    """A hash for each row of columns that hold no null."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in map(contiguous, columns):
        if pa.types.is_integer(column.type):
            labels.fold_integers(np.asarray(column).astype(np.int64, copy=False), hashes)
        elif len(column):
            is_bytes = column.type in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(
                column.type
            )
            texts = column.cast(pa.large_binary() if is_bytes else pa.large_string())
            _, offsets, data = texts.buffers()
            starts = np.frombuffer(offsets, np.int64)[texts.offset :]
            labels.fold_texts(np.frombuffer(data or b"", np.uint8), starts, hashes)
    return hashes
