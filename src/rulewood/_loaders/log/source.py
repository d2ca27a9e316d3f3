"""A log's columns and their roles, and reading them batch by batch into the tables of `rows`."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io import format_of, is_frame, list_files
from rulewood._io.cells import Cells, Chosen, Place, ReadOptions, Request, Task, find_columns, folded
from rulewood._io.column_types import Survey, read_numbers
from rulewood._io.files import without_compression
from rulewood._io.frames import library_of
from rulewood._io.numbering import Numbering, widest_type
from rulewood._io.reading import request_tasks, run_tasks
from rulewood._loaders.items import as_whole_numbers, checked_drop_items, without_items
from rulewood._loaders.log.context import Candidate, hashed
from rulewood._loaders.log.rows import clean_ids, decoded, run_starts, with_entries
from rulewood._loaders.log.spill import Spill
from rulewood._loaders.log.where import RowFilter, Where, rows_at
from rulewood._runtime import tuning
from rulewood._runtime.arrays import Bools, Codes, Floats, arrow_integers, contiguous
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
# A column that the caller did not name is read as "\0ROLES:name": c for the context, q for the quantity.
_UNNAMED = "\0"
_FILE = "\0f:"

_Report = Callable[[int, int | None], None]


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
        options = ReadOptions(**{name: given[name] for name in asdict(ReadOptions())})
        ids, items, keep, values = (
            _names(name, given[name]) for name in ("transaction", "item", "keep", "value")
        )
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
            keep,
            values[0] if values else None,
            bool(context) if isinstance(context, bool | np.bool_) else _names("context", context),
            Where.of(given["where"]),
            check_choice("returns", given["returns"], ("drop", "keep")),
            checked_drop_items(given["drop_items"]),
            options,
        )

    @property
    def named(self) -> tuple[str, ...]:
        return (*self.transaction, self.item, *self.keep, *([] if self.value is None else [self.value]))

    def tested(self, cells: Cells) -> pa.Table:
        """The columns of a batch that `where` names."""
        names = cells.table.column_names
        return cells.table.select(
            [at for at in range(len(self.named), len(names)) if not names[at].startswith(_UNNAMED)]
        )

    def row_filter(self) -> RowFilter | None:
        return RowFilter(self.where, self.options, self.transaction, self.tested) if self.where else None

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


@dataclass(frozen=True, kw_only=True)
class _LogRequest(Request):
    """After the named columns come those of `where`, and then the context's and the quantity's."""

    log: LogSource
    passed_over: frozenset[str] = frozenset()
    encoded: set[str] = field(default_factory=set)

    def is_optional(self, name: str) -> bool:
        return name.startswith(_UNNAMED)

    def pick(self, names: Sequence[str], place: str) -> list[tuple[str, int]]:
        log, named = self.log, super().pick(names, place)
        tested = log.where.columns(names, place) if log.where else []
        roles = dict.fromkeys(self._context(names, [position for _, position in named], place), "c")
        quantities = [
            at for at, name in enumerate(names) if _QUANTITY.search(name) and not _NOT_BOUGHT.search(name)
        ]
        quantity = min(quantities, key=lambda position: len(names[position]), default=None)
        if (
            log.returns == "drop"
            and quantity is not None
            and all(quantity != position for _, position in tested)
        ):
            roles[quantity] = roles.get(quantity, "") + "q"
        others = [(f"{_UNNAMED}{role}:{names[position]}", position) for position, role in roles.items()]
        self.encoded.update(name for name, position in others if roles[position] == "c")
        return named + tested + others

    def _context(self, names: Sequence[str], named: list[int], place: str) -> list[int]:
        log, n_ids = self.log, len(self.log.transaction)
        if log.context is True:
            # A part of an id, such as the store beside a receipt's number, is context too.
            chosen = [at for at in range(len(names)) if at not in named[n_ids * (n_ids > 1) :]]
        else:
            chosen = find_columns(names, log.context or (), place=place)
        keys = {folded(names[position]): position for position in reversed(chosen)}
        return sorted(
            at for key, at in keys.items() if key not in self.passed_over | {*map(folded, log.keep)}
        )


@dataclass(frozen=True)
class RowCount:
    """How many rows have some fault, and the place of the first."""

    count: int = 0
    first: str = ""
    column: str = ""

    @classmethod
    def of(cls, faulty: Bools, place: Place, column: str = "") -> "RowCount":
        count = int(np.count_nonzero(faulty))
        return cls(count, place(int(faulty.argmax())), column) if count else cls()

    def __add__(self, later: "RowCount") -> "RowCount":
        return RowCount(self.count + later.count, self.first or later.first, self.column or later.column)

    def warn(self, fault: str, then: str) -> None:
        if self.count == 1:
            warn(f"1 row has {fault} ({self.first}). It is {then}")
        elif self.count:
            warn(f"{self.count:,} rows have {fault} (the first: {self.first}). They are {then}")


@dataclass(frozen=True)
class LogFindings:
    """What reading some of a log has shown. Those of batches, or of a cluster's files, add up."""

    n_rows: int = 0
    text: tuple[bool, str | None, str | None] = (False, None, None)  # as `Cells` has them after its place
    without_id: RowCount = RowCount()
    returns: RowCount = RowCount()
    losses: RowCount = RowCount()
    # Each type in which an id or kept column came, and whether it then had a value. In the order of the log.
    kinds: dict[tuple[str, pa.DataType, bool], None] = field(default_factory=dict)
    candidates: dict[str, Candidate] = field(default_factory=dict)  # by folded name

    def __add__(self, later: "LogFindings") -> "LogFindings":
        both = {
            key: each + later.candidates[key]
            for key, each in self.candidates.items()
            if key in later.candidates
        }
        return LogFindings(
            self.n_rows + later.n_rows,
            self.text if self.text[0] else later.text,
            self.without_id + later.without_id,
            self.returns + later.returns,
            self.losses + later.losses,
            self.kinds | later.kinds,
            self.candidates | later.candidates | both,
        )

    def types(self) -> dict[str, pa.DataType]:
        """The type that holds each id and kept column of every file."""
        return {
            name: widest_type([kind for own, kind, filled in self.kinds if own == name and filled] or [last])
            for name, last, _ in self.kinds
        }

    def warn(self, log: LogSource) -> None:
        self.without_id.warn("no transaction id", "left out.")
        keeping = option("returns", "keep")
        self.returns.warn(
            f"a negative {self.returns.column!r}",
            f"left out, since a return is no purchase; {keeping} counts it as one.",
        )
        self.losses.warn(
            f"a negative {log.value!r}",
            "counted, since a sale can be a loss. If those are returns, leave them out with "
            f"{option('where')}.",
        )
        if log.where and not self.n_rows:
            log.where.warn_none_passes()


class LogBatch(NamedTuple):
    """What a thread makes of some rows; they lack only the codes of their items."""

    columns: dict[str, pa.Array]
    items: pa.ChunkedArray
    values: Floats | None
    lengths: Codes | None
    place: Place  # of each run
    amounts: Survey
    findings: LogFindings


class LogReader:
    """Reads a log once. `findings` and `items` are complete when its tables have been drawn."""

    def __init__(self, log: LogSource, source: Any, passed_over: Iterable[str] = ()) -> None:
        """`passed_over` has the folded names of columns that are not to be read as context."""
        self.log, self.findings, self.n_read = log, LogFindings(), 0
        self.files: list[str] = [] if is_frame(source) else list_files(source)
        self._sources, self._items = self.files or [source], Numbering(log.item)
        self._request = _LogRequest(
            log.options,
            log.named,
            log.named,
            encoded={log.item, *log.keep} - {*log.transaction, log.value or ""},
            labels=(*log.transaction, log.item),
            log=log,
            passed_over=frozenset(passed_over),
        )
        self.tasks = self._tasks()

    def tables(
        self, spill: Spill, job: Job, report: _Report = lambda *_: None, where: RowFilter | None = None
    ) -> Iterator[tuple[pa.Table, Place]]:
        """At least one, with the place of each of its rows. `report` hears the rows read and expected.

        `where` is the filter of the whole log, if this is a piece of it.
        """
        tasks, amounts = self._reported(report), Survey()
        if where := where or self.log.row_filter():
            tasks = where.tasks(tasks, spill, job)
        for batch in run_tasks((partial(self.batch, task) for task in tasks), job):
            self.findings, amounts = self.findings + batch.findings, amounts + batch.amounts
            codes = self._items.add(batch.items)
            if spill.folder is not None and codes.max(initial=0) < 2**15:
                codes = codes.astype(np.int16)
            yield with_entries(batch.columns, codes, batch.values, batch.lengths), batch.place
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

    def first_batch(self) -> Cells | None:
        """Which is then not read again. None if the log has no column that could be context."""
        task = next(self.tasks)
        cells = None if self._request.encoded <= {self.log.item, *self.log.keep} else task()
        self.tasks = chain([task if cells is None else partial(replace, cells)], self.tasks)
        return cells

    def _reported(self, report: _Report) -> Iterator[Task]:
        def counted(task: Task) -> Cells:
            cells = task()
            self.n_read += len(cells.table)
            return cells

        for task in self.tasks:
            report(self.n_read, self.expected_rows and max(self.n_read, self.expected_rows))
            yield partial(counted, task)

    def _tasks(self) -> Iterator[Task]:
        for file, source in enumerate(self._sources):
            for task in request_tasks(source, self._request):
                yield partial(_with_file, task, file) if len(self._sources) > 1 else task

    def batch(self, task: Task) -> LogBatch:
        cells, returns = task(), RowCount()
        for name, quantities in _with_role(cells.table, "q"):
            returns = RowCount.of(negative := _negative(quantities), cells.place, name)
            cells = rows_at(cells, np.flatnonzero(~negative)) if returns.count else cells
        batch = self._in_runs(cells)
        return batch._replace(findings=replace(batch.findings, returns=returns))

    def _in_runs(self, cells: Cells) -> LogBatch:
        log, table, n_ids = self.log, cells.table, len(self.log.transaction)
        own = {f"id:{name}": table.column(at) for at, name in enumerate(log.transaction)}
        own |= {f"kept:{name}": table.column(n_ids + 1 + at) for at, name in enumerate(log.keep)}
        columns, place, lengths = {name: contiguous(each) for name, each in own.items()}, cells.place, None
        if (starts := run_starts(columns.values())) is not None:
            rows = np.flatnonzero(starts).astype(np.int32)
            columns = {name: each.take(arrow_integers(rows)) for name, each in columns.items()}
            place, lengths = Chosen(place, rows), np.diff(rows, append=np.int32(len(table)))
        ids, has_id = clean_ids(dict(zip(log.transaction, columns.values(), strict=False)))
        if has_id is not None:
            has_id = has_id if lengths is None else has_id.repeat(lengths)
            batch = self._in_runs(rows_at(cells, np.flatnonzero(has_id)))
            return batch._replace(
                findings=replace(batch.findings, without_id=RowCount.of(~has_id, cells.place))
            )
        columns |= zip(columns, ids, strict=False)
        kinds = dict.fromkeys(
            (name, decoded(each[:0]).type, each.null_count < len(each)) for name, each in columns.items()
        )
        candidates = {}
        for name, column in _with_role(table, "c"):
            hashes, candidates[folded(name)] = hashed(name, column, starts, log.options, cells.untyped)
            columns[f"context:{folded(name)}"] = arrow_integers(hashes)
        for _, numbers in _with_role(table, "f"):
            columns["file"] = numbers[: len(ids[0])]
        values, amounts, losses = None, Survey(), RowCount()
        if log.value is not None:
            values, amounts = _amounts(replace(cells, table=table.select([len(log.named) - 1])), log.options)
            is_tested = folded(log.value) in map(folded, log.tested(cells).column_names)
            if log.returns == "drop" and not is_tested:
                losses = RowCount.of(values < 0, cells.place)
        text = cells.untyped, cells.sep, cells.decimal
        findings = LogFindings(len(table), text, losses=losses, kinds=kinds, candidates=candidates)
        return LogBatch(columns, table.column(n_ids), values, lengths, place, amounts, findings)


def _with_file(task: Task, file: int) -> Cells:
    cells = task()
    numbers = arrow_integers(np.full(len(cells.table), file, np.int32))
    return replace(cells, table=cells.table.append_column(_FILE, numbers))


def _with_role(table: pa.Table, role: str) -> Iterator[tuple[str, pa.Array]]:
    for name, column in zip(table.column_names, table.columns, strict=True):
        roles, _, own = name.partition(":")
        if roles.startswith(_UNNAMED) and role in roles:
            yield own, contiguous(column)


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
    quantities = decoded(quantities)
    kind = quantities.type
    if kind == pa.string():
        negative = pc.binary_length(pc.ascii_trim(quantities, "0123456789., ")).cast(pa.bool_())
        if negative.true_count:
            negative = pc.match_substring_regex(quantities, _NEGATIVE)
    elif pa.types.is_signed_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        negative = pc.less(quantities.cast(pa.float64(), safe=False), 0)
    else:
        return np.zeros(len(quantities), bool)
    return np.asarray(negative.fill_null(False)) if negative.true_count else np.zeros(len(quantities), bool)


def _amounts(cells: Cells, options: ReadOptions) -> tuple[Floats, Survey]:
    """The one column of `cells` as numbers. A missing amount is 0."""
    column, name, survey = contiguous(decoded(cells.table[0])), cells.table.column_names[0], Survey()
    if column.null_count == len(column):
        return np.zeros(len(column)), survey
    if column.type == pa.string():
        values, survey = read_numbers(replace(cells, table=pa.table({name: column})), options)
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
