"""Reading a log batch by batch into the tables of `rows`."""

import os
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io.cells import Cells, Place, ReadOptions, Task, folded
from rulewood._io.column_types import Survey, read_numbers
from rulewood._io.files import format_of, list_files, without_compression
from rulewood._io.frames import is_frame, library_of
from rulewood._io.numbering import Numbering
from rulewood._io.reading import request_tasks, run_tasks
from rulewood._io.sniff import TOTAL
from rulewood._io.spellings import fit
from rulewood._loaders.items import ROUNDED_CODE, as_whole_numbers, without_items
from rulewood._loaders.log.context import hashed
from rulewood._loaders.log.findings import LogFindings
from rulewood._loaders.log.rows import (
    NONE,
    SEVERAL,
    Entries,
    agreed,
    by_key,
    changes,
    clean_ids,
    columns_of,
    decoded,
    keyed,
)
from rulewood._loaders.log.source import LogSource, Roles
from rulewood._loaders.log.spill import Spill
from rulewood._loaders.log.where import RowFilter
from rulewood._runtime import tuning
from rulewood._runtime.arrays import (
    Bools,
    Codes,
    Floats,
    arrow_flags,
    arrow_integers,
    contiguous,
    numpy_flags,
    raw_values,
)
from rulewood._runtime.errors import InputError, option
from rulewood._runtime.job import Job
from rulewood._transactions.vocabulary import Vocabulary, encode_items

_NEGATIVE = r"^(?:[-−] ?N.*|N-|\(N\))$".replace("N", r"[0.,]*[1-9][\d.,]*")
# No sum of amounts below this overflows.
_LARGEST_VALUE = 1e200


class LogBatch(NamedTuple):
    """What a thread makes of some rows; they lack only the codes of their items."""

    runs: Cells
    lengths: Codes | None
    items: pa.ChunkedArray
    values: Floats | None
    amounts: Survey
    findings: LogFindings


class LogReader:
    """Reads a log once. `findings` and `items` are complete when its tables have been drawn."""

    def __init__(
        self, log: LogSource, source: Any, passed_over: Iterable[str] = (), settled: RowFilter | None = None
    ) -> None:
        """`passed_over` has the folded names of columns that are not to be read as context.

        `settled` is the filter of the whole log, if this is a piece of it.
        """
        self.log, self.findings, self.n_read = log, LogFindings(), 0
        self.files: list[str] = [] if is_frame(source) else list_files(source)
        self._sources, self._items = self.files or [source], Numbering(log.item)
        self._is_settled = settled is not None
        self._filter = settled or (RowFilter(log.where, log.options) if log.where else None)
        self.tasks = self._tasks(frozenset(passed_over))

    def _tasks(self, passed_over: frozenset[str]) -> Iterator[Task]:
        for file, source in enumerate(self._sources):
            self.roles = roles = Roles(self.log, passed_over)
            for task in request_tasks(source, roles.request):
                yield partial(roles.read, task, file if len(self._sources) > 1 else None)

    def tables(
        self, spill: Spill, job: Job, report: Callable[[int, int | None], None] = lambda *_: None
    ) -> Iterator[tuple[pa.Table, Place]]:
        """At least one, with the place of each of its rows. `report` hears the rows read and expected."""

        def counted(task: Task) -> Cells:
            cells = task()
            self.n_read += len(cells.table)
            return cells

        def reported() -> Iterator[Task]:
            for task in self.tasks:
                report(self.n_read, self.expected_rows and max(self.n_read, self.expected_rows))
                yield partial(counted, task)

        tasks, amounts = reported(), Survey()
        if self._filter and not self._is_settled:
            tasks = self._filter.when_settled(tasks, spill, job)
        for batch in run_tasks((partial(self.batch, task) for task in tasks), job):
            self.findings, amounts = self.findings + batch.findings, amounts + batch.amounts
            codes = self._items.add(batch.items)
            if spill.folder is not None and codes.max(initial=0) < 2**15:
                codes = codes.astype(np.int16)
            yield Entries(codes, batch.values, batch.lengths).added_to(batch.runs.table), batch.runs.place
        amounts.check_numbers()

    def items(self) -> tuple[Vocabulary, Codes]:
        """The vocabulary, and the final code for each of the tables' codes."""
        return without_items(*encode_items(as_whole_numbers(self._items.values())), self.log.drop_items)

    @property
    def is_large(self) -> bool:
        """Whether it is in files that can be read again, and are worth a look beforehand."""
        files = self.files
        return all(map(os.path.isfile, files)) and sum(map(os.path.getsize, files)) > tuning.LARGE_LOG_BYTES

    @cached_property
    def expected_rows(self) -> int | None:
        """None where that cannot be told without reading, or is too small to matter."""
        if not self.files:
            frame = self._sources[0]
            # A query's length would run it.
            is_held = isinstance(frame, Sized) and library_of(frame) & {"pandas", "polars", "pyarrow"}
            return len(frame) if is_held else None
        with suppress(OSError, InputError, pa.ArrowException):
            if self.is_large:
                rows = list(map(_rows_in, self.files))
                return sum(rows) if all(each >= 0 for each in rows) else None
        return None

    def batch(self, task: Task) -> LogBatch:
        cells, found = task(), LogFindings()
        wanted = self._filter.passes(cells) if self._filter else np.ones(len(cells.table), bool)
        for name, quantities in columns_of(cells.table, "quantity").items():
            returned = wanted & _negative(decoded(quantities))
            found.faults.note(f"return:{name}", returned, cells.place)
            wanted &= ~returned
        if cells.untyped and len(self.log.transaction) == 1:  # a total has no id of several parts
            notes = wanted & _notes(cells.table)
            found.faults.note("note:", notes, cells.place)
            wanted &= ~notes
        batch = self._in_runs(cells.filter(wanted), found)
        if not wanted.all():
            self._note_spares(cells, ~wanted, found)
        return batch

    def _in_runs(self, cells: Cells, found: LogFindings) -> LogBatch:
        log, table = self.log, cells.table
        own = [name for name in table.column_names if name.startswith(("id:", "kept:"))]
        runs, starts, lengths = replace(cells, table=table.select(own)), _run_starts(table.select(own)), None
        if starts is not None:
            runs = runs.filter(starts)
            lengths = np.diff(np.flatnonzero(starts), append=len(table)).astype(np.int32)
        rows, has_id = clean_ids(runs.table)
        if not has_id.all():
            has_id = has_id if lengths is None else has_id.repeat(lengths)
            found.faults.note("no id:", ~has_id, cells.place)
            return self._in_runs(cells.filter(has_id), found)
        found.n_rows, found.text = len(table), (cells.untyped, cells.sep, cells.decimal)
        for name in own:
            found.note_kind(name, rows[name])
        for name, ids in columns_of(rows, "id").items():
            texts = ids[:20].to_pylist() if ids.type == pa.string() else []
            rounded = [ROUNDED_CODE.fullmatch(text) is not None for text in texts]
            found.faults.note(f"rounded:{name}", np.array(rounded, bool), runs.place)
        for name, column in columns_of(table, "context").items():
            hashes, candidate = hashed(name, column, log.options, cells.untyped, starts)
            rows = rows.append_column(found.note_candidate(candidate), arrow_integers(hashes))
        if log.is_of_receipts and found.candidates:
            _note_runs(rows, found)
        if "file" in table.column_names:
            rows = rows.append_column("file", table["file"][: len(rows)])
        values, amounts = None, Survey()
        for name, column in columns_of(table, "value").items():
            values, amounts = _amounts(replace(cells, table=pa.table({name: decoded(column)})), log.options)
            if log.returns == "drop" and folded(name) not in map(folded, columns_of(table, "tested")):
                found.faults.note(f"loss:{name}", values < 0, cells.place)
        return LogBatch(replace(runs, table=rows), lengths, table[f"item:{log.item}"], values, amounts, found)

    def _note_spares(self, cells: Cells, left_out: Bools, found: LogFindings) -> None:
        """A transaction keeps its own columns though the rows that fill them are left out, so their cells are
        put by. That is needless where the batch shows that every row of a transaction repeats the column."""
        table, options = cells.table, self.log.options
        names = [name for name in table.column_names if name.startswith(("kept:", "context:"))]
        for sample in (table[: tuning.REPEATS_SAMPLE_ROWS], table) if names else ():
            ids, owners, sample = by_key([keyed(sample, sample.select(names))])
            if len(ids) < len(owners):
                break
        sparse = []
        for name in names:
            is_filled = hashed(name, sample[name], options, cells.untyped)[0] != NONE
            n_filled = np.bincount(owners, is_filled)[owners]
            if n_filled.max(initial=0) < 2 or n_filled[~is_filled].any():
                sparse.append(name)
        if not sparse:
            return
        rows = cells.filter(left_out).table
        rows = keyed(rows, rows.select(sparse))
        for name in sparse:
            role, _, own = name.partition(":")
            hashes, candidate = hashed(own, column := rows[name], options, cells.untyped)
            if role == "context":
                name, column = found.note_candidate(candidate), arrow_integers(hashes)
            is_news = (hashes != NONE) & changes([rows[0], column])
            if is_news.any():
                found.spares[name] = [pa.table({"id:": rows[0], name: column}).filter(arrow_flags(is_news))]
                if role == "kept":
                    found.note_kind(name, column)


def _note_runs(rows: pa.Table, found: LogFindings) -> None:
    """Counts the runs of one id, and those in which each candidate has several values."""
    starts = changes(list(columns_of(rows, "id").values()))
    owners, found.n_runs = np.cumsum(starts, dtype=np.int32) - 1, int(np.count_nonzero(starts))
    for key, hashes in columns_of(rows, "context").items():
        chosen = agreed(owners, raw_values(contiguous(hashes), np.int32), found.n_runs)
        found.mixed_runs[key] = int(np.count_nonzero(chosen == SEVERAL))


def _notes(rows: pa.Table) -> Bools:
    """Totals and footers: no item, and for an id a word for a total, or words where other ids are codes."""
    (items,), ids = columns_of(rows, "item").values(), contiguous(rows[0])
    notes = np.zeros(len(rows), bool)
    if items.null_count and ids.type == pa.string():
        empty, has_words = contiguous(items).is_null(), r"(?s).*\pL\pL.*\s\S.*"
        own, are_codes = ids.filter(empty), not fit(ids.filter(pc.invert(empty))[:1000], has_words).any()
        are_totals = fit(own, rf"(?:.* )?{TOTAL.pattern}")
        notes[numpy_flags(empty)] = are_totals | (are_codes & fit(own, has_words))
    return notes


def _run_starts(rows: pa.Table) -> Bools | None:
    """The rows that differ from the one before, or None if those are most of them."""
    starts = np.zeros(len(rows), bool)
    for column in rows.columns:
        starts |= changes([column])
        if 2 * np.count_nonzero(starts) >= len(starts):
            return None
    return starts


def _rows_in(path: str) -> int:
    """Exact for Parquet, judged from its start for plain text, and else -1."""
    kind = format_of(path)
    if kind == "parquet":
        import pyarrow.parquet as pq

        with pa.OSFile(path) as file:
            return int(pq.read_metadata(file).num_rows)
    if kind == "workbook" or without_compression(path) != path:
        return -1
    with open(path, "rb") as text:
        start = text.read(1 << 20)
    return os.path.getsize(path) * start.count(b"\n") // max(len(start), 1)


def _negative(quantities: pa.Array) -> Bools:
    kind = quantities.type
    if kind == pa.string():
        negative = pc.binary_length(pc.ascii_trim(quantities, "0123456789., ")).cast(pa.bool_())
        if negative.true_count:
            negative = pc.match_substring_regex(quantities, _NEGATIVE)
    elif pa.types.is_signed_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        negative = pc.less(quantities.cast(pa.float64(), safe=False), 0)
    else:
        return np.zeros(len(quantities), bool)
    return numpy_flags(negative)


def _amounts(cells: Cells, options: ReadOptions) -> tuple[Floats, Survey]:
    """The one column of `cells` as numbers. A missing amount is 0."""
    column, name, survey = contiguous(cells.table[0]), cells.table.column_names[0], Survey()
    if column.null_count == len(column):
        return np.zeros(len(column)), survey
    if column.type == pa.string():
        values, survey = read_numbers(cells, options)
    elif pa.types.is_decimal(column.type):  # Arrow's direct cast can miss the nearest float.
        values = np.asarray(column.cast(pa.string()).cast(pa.float64()))
    elif pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        values = np.asarray(column.cast(pa.float64(), safe=False))
    else:
        raise InputError(f"{option('value')} needs a column of numbers, but {name!r} holds {column.type}.")
    if not (np.abs(values) <= _LARGEST_VALUE).all():
        values = np.where(np.isnan(values), 0.0, values)
        if (huge := np.abs(values) > _LARGEST_VALUE).any():
            raise InputError(
                f"{cells.place(row := int(huge.argmax()))}: {str(column[row])!r} in the value column "
                f"{name!r} is not a number that can be added up. Correct it, or leave the row out with "
                f"{option('where')}."
            )
    return values, survey
