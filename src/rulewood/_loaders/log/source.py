"""A log's columns and their roles, and reading them batch by batch into the tables of `rows`."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io.cells import Cells, Picked, Place, ReadOptions, Request, Task, find_columns, folded
from rulewood._io.column_types import Survey, read_numbers
from rulewood._io.files import format_of, list_files, without_compression
from rulewood._io.frames import is_frame, library_of
from rulewood._io.numbering import Numbering, as_type, distinct, values_of, widest_type
from rulewood._io.reading import request_tasks, run_tasks
from rulewood._loaders.items import as_whole_numbers, checked_drop_items, without_items
from rulewood._loaders.log.context import Candidate, hashed
from rulewood._loaders.log.rows import (
    NONE,
    Entries,
    Lookup,
    Tallies,
    agreed,
    by_key,
    changes,
    clean_ids,
    columns_of,
    decoded,
    keyed,
)
from rulewood._loaders.log.spill import Spill
from rulewood._loaders.log.where import RowFilter, Where
from rulewood._runtime import tuning
from rulewood._runtime.arrays import (
    Bools,
    Codes,
    Floats,
    arrow_flags,
    arrow_integers,
    contiguous,
    numpy_flags,
)
from rulewood._runtime.errors import InputError, option, warn
from rulewood._runtime.job import Job
from rulewood._runtime.validation import check_choice
from rulewood._transactions.vocabulary import Vocabulary, encode_items

_QUANTITY = re.compile(
    r"(?i)(?:^|[^a-z]|(?-i:(?<=[a-z])(?=[A-Z])))"
    r"(?:quantity|quantities|qty|qnty|units|pieces|pcs|menge|anzahl"
    r"|quantit[éeà]|qt[ée]|cantidad|quantidade|aantal|antal)"
    r"(?:$|[^a-z]|(?-i:(?<=[a-z])(?=[A-Z])))"
)
_NOT_BOUGHT = re.compile(r"(?i)price|cost|stock|inventory|on.?hand")
_NEGATIVE = r"^(?:[-−] ?N.*|N-|\(N\))$".replace("N", r"[0.,]*[1-9][\d.,]*")
# No sum of amounts below this overflows.
_LARGEST_VALUE = 1e200


@dataclass(frozen=True)
class LogSource:
    """The part that each column of a log plays, and how to read its files."""

    transaction: tuple[str, ...]
    item: str
    keep: tuple[str, ...]
    value: str | None
    context: bool | tuple[str, ...]
    where: Where | None
    returns: str
    drop_items: Vocabulary
    options: ReadOptions

    @classmethod
    def of(cls, given: dict[str, Any]) -> "LogSource":
        """From the arguments of `from_log` by name, which are checked here."""
        options = ReadOptions.among(given)
        ids, items, values = (_names(name, given[name]) for name in ("transaction", "item", "value"))
        if not ids or len(items) != 1:
            raise InputError(
                f"for a log, {option('transaction')} must name at least one column, and {option('item')} one."
            )
        if items[0] in ids or (len(ids) == 1 and folded(items[0]) == folded(ids[0])):
            raise InputError(f"{items[0]!r} cannot be both the transaction id and the item.")
        if given["value"] is not None and len(values) != 1:
            raise InputError(f"{option('value')} names one column, not {len(values)}.")
        context = given["context"]
        return cls(
            ids,
            items[0],
            _names("keep", given["keep"]),
            values[0] if values else None,
            bool(context) if isinstance(context, bool | np.bool_) else _names("context", context),
            Where.of(given["where"]),
            check_choice("returns", given["returns"], ("drop", "keep")),
            checked_drop_items(given["drop_items"]),
            options,
        )

    def keywords(self) -> dict[str, Any]:
        """Those of `from_log` for more of the same log, as JSON gives them. A `where` is for one export."""
        sheet = self.options.sheet
        given = vars(self) | asdict(self.options) | {"drop_items": self.drop_items.items}
        given["sheet"] = sheet if isinstance(sheet, str) else int(sheet)
        del given["where"], given["options"]
        return {name: list(each) if isinstance(each, tuple) else each for name, each in given.items()}


def _names(name: str, value: object) -> tuple[str, ...]:
    """Frames may label their columns with integers."""
    several = isinstance(value, Iterable) and not isinstance(value, str | bytes)
    names = [] if value is None else list(value) if several else [value]  # type: ignore[call-overload]
    for each in names:
        if isinstance(each, bool) or not isinstance(each, str | int | np.integer):
            raise InputError(f"{option(name)} takes column names, not {each!r:.60}.")
    return tuple(dict.fromkeys(map(str, names)))


class _Roles:
    """Finds a log's columns in one file. A column is read once, though it may play several roles."""

    def __init__(self, log: LogSource, passed_over: frozenset[str]) -> None:
        self._log, self._passed_over = log, passed_over
        self._named = {f"id:{name}": name for name in log.transaction} | {f"item:{log.item}": log.item}
        self._named |= {f"kept:{name}": name for name in log.keep}
        self._named |= {} if log.value is None else {f"value:{log.value}": log.value}
        self._encoded, self._optional, names = set[str](), set[str](), list(self._named.values())
        self.request = Request(
            log.options,
            names,
            hints=names,
            labels=(*log.transaction, log.item),
            encoded=self._encoded,
            optional=self._optional,
            picker=self._pick,
        )
        self.columns: dict[str, int] = {}  # for each "role:name", its place among the columns that are read

    def _pick(self, names: Sequence[str], place: str) -> Picked:
        named = find_columns(names, list(self._named.values()), place=place)
        positions = dict(zip(self._named, named, strict=True))
        tested = dict(self._log.where.columns(names, place) if self._log.where else ())
        positions |= {f"tested:{name}": at for name, at in tested.items()}
        positions |= {f"context:{names[at]}": at for at in self._context(names, named, place)}
        bought = [
            at for at, name in enumerate(names) if _QUANTITY.search(name) and not _NOT_BOUGHT.search(name)
        ]
        quantity = min(bought, key=lambda at: len(names[at]), default=None)
        if self._log.returns == "drop" and quantity is not None and quantity not in tested.values():
            positions[f"quantity:{names[quantity]}"] = quantity
        read: dict[int, tuple[str, set[str]]] = {}
        for key, position in positions.items():
            role, _, name = key.partition(":")
            read.setdefault(position, (name, set()))[1].add(role)
        self._encoded.update(name for name, roles in read.values() if roles <= {"item", "kept", "context"})
        self._optional.update(name for name, roles in read.values() if roles <= {"context", "quantity"})
        order = {position: at for at, position in enumerate(read)}
        self.columns = {key: order[position] for key, position in positions.items()}
        return [(name, position) for position, (name, _) in read.items()]

    def _context(self, names: Sequence[str], named: list[int], place: str) -> list[int]:
        log, n_ids = self._log, len(self._log.transaction)
        if log.context is True:
            # A part of an id, such as the store beside a receipt's number, is context too.
            chosen = [at for at in range(len(names)) if at not in named[n_ids if n_ids > 1 else 0 :]]
        else:
            chosen = find_columns(names, log.context or (), place=place)
        keys = {folded(names[position]): position for position in reversed(chosen)}
        return sorted(keys[key] for key in keys.keys() - self._passed_over - {*map(folded, log.keep)})

    def read(self, task: Task, file: int | None) -> Cells:
        """The batch with a column for each role, and the number of its file."""
        cells = task()
        table = cells.table.select(list(self.columns.values())).rename_columns(list(self.columns))
        if file is not None:
            table = table.append_column("file", arrow_integers(np.full(len(table), file, np.int32)))
        return replace(cells, table=table)


@dataclass
class LogFindings:
    """What reading some of a log has shown. Those of batches, or of a cluster's files, add up."""

    n_rows: int = 0
    text: tuple[bool, str | None, str | None] = (False, None, None)  # as `Cells` has them after its place
    faults: Tallies = field(default_factory=Tallies)  # as "kind:column"
    # Each type in which an id or kept column came, and whether it then had a value. In the order of the log.
    kinds: dict[tuple[str, pa.DataType, bool], None] = field(default_factory=dict)
    candidates: dict[str, Candidate] = field(default_factory=dict)  # by folded name
    spares: dict[str, list[pa.Table]] = field(default_factory=dict)  # see `LogReader._note_spares`

    def __add__(self, later: "LogFindings") -> "LogFindings":
        return LogFindings(
            self.n_rows + later.n_rows,
            self.text if self.text[0] else later.text,
            self.faults + later.faults,
            self.kinds | later.kinds,
            _added(self.candidates, later.candidates),
            _added(self.spares, later.spares),
        )

    def note_kind(self, name: str, cells: pa.ChunkedArray) -> None:
        self.kinds[name, decoded(cells[:0]).type, cells.null_count < len(cells)] = None

    def note_candidate(self, candidate: Candidate) -> str:
        """Returns the name of its hashes in a table of rows."""
        self.candidates = _added(self.candidates, {folded(candidate.name): candidate})
        return f"context:{folded(candidate.name)}"

    @cached_property
    def types(self) -> dict[str, pa.DataType]:
        """The type that holds each id and kept column of every file."""
        return {
            name: widest_type([kind for own, kind, filled in self.kinds if own == name and filled] or [last])
            for name, last, _ in self.kinds
        }

    def in_common_types(self, rows: pa.Table) -> pa.Table:
        return pa.table(
            {name: as_type(rows[name], self.types.get(name, rows[name].type)) for name in rows.column_names}
        )

    @cached_property
    def spare_values(self) -> dict[str, Lookup]:
        """By column and by the hash of the id, the value that a transaction has in the rows left out."""
        lookups = {}
        for name, tables in self.spares.items():
            hashes, owners, table = by_key(tables)
            values, codes = distinct(table[0])
            lookups[name] = Lookup(hashes, values_of(values, agreed(owners, codes, len(hashes))))
        return lookups

    def warn(self, log: LogSource) -> None:
        keep, where = option("returns", "keep"), option("where")
        outcomes = {
            "no id": "left out.",
            "return": f"left out, since a return is no purchase; {keep} counts it as one.",
            "loss": f"counted, since a sale can be a loss. If those are returns, drop them with {where}.",
        }
        for fault, count in self.faults.counts.items():
            (kind, _, column), first = fault.partition(":"), self.faults.firsts[fault]
            what = "no transaction id" if kind == "no id" else f"a negative {column!r}"
            if count == 1:
                warn(f"1 row has {what} ({first}). It is {outcomes[kind]}")
            else:
                warn(f"{count:,} rows have {what} (the first: {first}). They are {outcomes[kind]}")
        if log.where and not self.n_rows:
            log.where.warn_none_passes()


def _added(earlier: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
    return earlier | {key: earlier[key] + each if key in earlier else each for key, each in later.items()}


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
            self.roles = roles = _Roles(self.log, passed_over)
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
        for name, column in columns_of(table, "context").items():
            hashes, candidate = hashed(name, column, log.options, cells.untyped, starts)
            rows = rows.append_column(found.note_candidate(candidate), arrow_integers(hashes))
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
