"""The rows of a log: reading them, and numbering their transactions."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from rulewood._runtime.arrays import Codes
from rulewood._runtime.errors import InputError, warn
from rulewood._runtime.job import Job
from rulewood._tables.core.cells import Cells, Chosen, Place
from rulewood._tables.core.names import folded
from rulewood._tables.core.numbering import Numbering, distinct, recoded, spread
from rulewood._tables.core.options import ReadOptions, Request
from rulewood._tables.reading import stream_request


@dataclass(frozen=True)
class LogBatch:
    """Some rows of a log. `items` are raw labels, for a `Numbering` and then `encode_items`.

    `kept` is still text if `untyped`. `dropped` counts the rows left out for want of an id, and
    `first_dropped` names the first.
    """

    ids: pa.Table
    items: pa.ChunkedArray
    kept: pa.Table
    place: Place
    untyped: bool
    sep: str | None
    dropped: int = 0
    first_dropped: str = ""


@dataclass(frozen=True)
class LogSource:
    """A log, and the part that each named column plays."""

    source: object
    transaction: tuple[str, ...]
    item: str
    keep: tuple[str, ...]
    options: ReadOptions

    @classmethod
    def of(
        cls, source: object, transaction: object, item: object, keep: object, options: ReadOptions
    ) -> "LogSource":
        """From the arguments of `from_log`, which are checked here."""
        ids, items = _names("transaction", transaction), _names("item", item)
        if not ids or len(items) != 1:
            raise InputError(
                "a log needs transaction= (--transaction) to name columns, and item= (--item) one."
            )
        if items[0] in ids or (len(ids) == 1 and folded(items[0]) == folded(ids[0])):
            raise InputError(f"{items[0]!r} cannot be both the transaction id and the item.")
        return cls(source, ids, items[0], _names("keep", keep), options)

    def raw_batches(self, job: Job | None) -> Iterator[LogBatch]:
        """At least one batch, with the ids as they are stored."""
        labels = (*self.transaction, self.item)
        columns, encoded = (*labels, *self.keep), {self.item, *self.keep} - {*self.transaction}
        request = Request(self.options, columns, hints=columns, encoded=encoded, labels=labels)
        return map(self._split, stream_request(self.source, request, job))

    def batches(self, job: Job | None) -> Iterator[LogBatch]:
        """At least one batch, each with clean, plain ids in every row, and all of the same column types."""
        first = None
        for batch in map(_with_clean_ids, self.raw_batches(job)):
            first = first or batch
            yield replace(
                batch, ids=_like(batch.ids, first.ids, batch), kept=_like(batch.kept, first.kept, batch)
            )

    def _split(self, cells: Cells) -> LogBatch:
        table, n_ids = cells.table, len(self.transaction)
        ids, kept = table.select(range(n_ids)), table.select(range(n_ids + 1, table.num_columns))
        return LogBatch(ids, table.column(n_ids), kept, cells.place, cells.untyped, cells.sep)


def _names(option: str, value: object) -> tuple[str, ...]:
    """Frames may label their columns with integers."""
    several = isinstance(value, Iterable) and not isinstance(value, str | bytes)
    names = [] if value is None else list(value) if several else [value]  # type: ignore[call-overload]
    for name in names:
        if isinstance(name, bool) or not isinstance(name, str | int | np.integer):
            raise InputError(f"{option} takes column names, not {name!r:.60}.")
    return tuple(dict.fromkeys(map(str, names)))


def _with_clean_ids(batch: LogBatch) -> LogBatch:
    rows, ids = number_ids(batch.ids)
    items, kept = batch.items, pa.table([*map(_decoded, batch.kept.columns)], batch.kept.column_names)
    if dropped := int(np.count_nonzero(rows < 0)):
        chosen = np.flatnonzero(rows >= 0)
        batch = replace(batch, dropped=dropped, first_dropped=batch.place(int(rows.argmin())))
        batch = replace(batch, place=Chosen(batch.place, chosen))
        rows, items, kept = rows[chosen], items.take(chosen), kept.take(chosen) if kept.num_columns else kept
    columns = ids.flatten() if batch.ids.num_columns > 1 else [ids]
    clean = pa.table([spread(column, rows) for column in columns], batch.ids.column_names)
    return replace(batch, ids=clean, items=items, kept=kept)


def _decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def _like(table: pa.Table, model: pa.Table, batch: LogBatch) -> pa.Table:
    if table.schema == model.schema:
        return table
    for field, wanted in zip(table.schema, model.schema, strict=True):
        if field.type == pa.string() != wanted.type:  # the cast would make 007 and 7 one
            raise _other_types(batch, f"{field.name!r} is text here and {wanted.type} there")
    try:
        return table.cast(model.schema)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise _other_types(batch, str(error)) from None


def _other_types(batch: LogBatch, detail: str) -> InputError:
    place = f"{batch.place(0)}: " if len(batch.items) else ""
    return InputError(
        f"{place}a file's columns have other types than the first file's ({detail}). Store them alike."
    )


def warn_dropped(count: int, first: str) -> None:
    if count:
        rows = (
            "1 row has no transaction id and is"
            if count == 1
            else f"{count:,} rows have no transaction id and are"
        )
        warn(f"{rows} left out ({'' if count == 1 else 'the first: '}{first}).")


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
