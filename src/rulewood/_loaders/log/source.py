"""A log's columns and their roles, and reading them batch by batch."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from rulewood._io.cells import Cells, Place, ReadOptions, Request, Task, folded
from rulewood._io.reading import request_tasks, run_tasks
from rulewood._loaders.items import checked_drop_items
from rulewood._loaders.log.amounts import AmountReader, Amounts, parse_amounts
from rulewood._loaders.log.returns import keeping_positive, negative_rows, quantity_column
from rulewood._loaders.log.where import (
    Condition,
    Store,
    checked_condition,
    filtered_tasks,
    hold_in_memory,
    typed_for_condition,
    warn_none_passes,
)
from rulewood._runtime.arrays import Bools, Floats
from rulewood._runtime.errors import InputError, option, warn
from rulewood._runtime.job import Job
from rulewood._transactions.vocabulary import Vocabulary

Result = TypeVar("Result")

# The reader's name for the quantity column starts with this, and that of a column of `where` does not.
_WATCHED = "\0"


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

    def described(self, what: str) -> str:
        if self.count == 1:
            return f"1 row has {what} ({self.first})"
        return f"{self.count:,} rows have {what} (the first: {self.first})"


@dataclass(frozen=True)
class LogBatch:
    """Some rows of a log. `ids` and `items` are as stored, and `kept` is still text if `untyped`."""

    ids: pa.Table
    items: pa.ChunkedArray
    kept: pa.Table
    place: Place


@dataclass
class Findings:
    """What reading a log has shown; complete once its batches have been drawn."""

    n_rows: int = 0
    untyped: bool = False
    sep: str | None = None
    without_id: RowCount = field(default_factory=RowCount)
    negative: RowCount = field(default_factory=RowCount)

    def __add__(self, later: "Findings") -> "Findings":
        return Findings(
            self.n_rows + later.n_rows,
            self.untyped or later.untyped,
            self.sep or later.sep,
            self.without_id + later.without_id,
            self.negative + later.negative,
        )

    def warn(self, where: Condition | None) -> None:
        if self.without_id.count:
            verb = "It is" if self.without_id.count == 1 else "They are"
            warn(f"{self.without_id.described('no transaction id')}. {verb} left out.")
        if self.negative.count:
            column = self.negative.column
            warn(
                f"{self.negative.described(f'a negative {column!r}')}, as returns have, but every row "
                f"counts as a purchase. To leave returns out, {'add' if where else 'give'} "
                f"{keeping_positive(column)}."
            )
        if where and not self.n_rows:
            warn_none_passes(where)


@dataclass(frozen=True)
class _LogRequest(Request):
    """After the named columns come those of `where`, and then one of quantities if the log has it."""

    where: Condition | None = None

    def is_optional(self, name: str) -> bool:
        return name.startswith(_WATCHED)

    def pick(self, names: Sequence[str], place: str) -> list[tuple[str, int]]:
        named = super().pick(names, place)
        tested = self.where.columns(names, place) if self.where else []
        quantity = quantity_column(names)
        if quantity is None or quantity in (position for _, position in tested):
            return named + tested
        return [*named, *tested, (_WATCHED + names[quantity], quantity)]


@dataclass(frozen=True)
class LogSource:
    """A log, and the part that each named column plays."""

    source: object
    transaction: tuple[str, ...]
    item: str
    keep: tuple[str, ...]
    value: str | None
    where: Condition | None
    drop_items: Vocabulary
    options: ReadOptions

    @classmethod
    def of(
        cls,
        source: object,
        options: ReadOptions,
        *,
        transaction: object,
        item: object,
        keep: object,
        value: object,
        where: object,
        drop_items: Any,
    ) -> "LogSource":
        """From the arguments of `from_log`, which are checked here."""
        ids, items, values = _names("transaction", transaction), _names("item", item), _names("value", value)
        if not ids or len(items) != 1:
            raise InputError(
                f"for a log, {option('transaction')} must name at least one column, and {option('item')} one."
            )
        if items[0] in ids or (len(ids) == 1 and folded(items[0]) == folded(ids[0])):
            raise InputError(f"{items[0]!r} cannot be both the transaction id and the item.")
        if value is not None and len(values) != 1:
            raise InputError(f"{option('value')} names one column, not {len(values)}.")
        return cls(
            source,
            ids,
            items[0],
            _names("keep", keep),
            values[0] if values else None,
            checked_condition(where),
            checked_drop_items(drop_items),
            options,
        )

    def read(
        self,
        prepare: Callable[[LogBatch], Result],
        findings: Findings,
        job: Job,
        store: Store = hold_in_memory,
    ) -> Iterator[tuple[Result, Floats | None]]:
        """`prepare` of each batch, run on the thread that read it, and its values. There is at least one."""
        labels = (*self.transaction, self.item)
        encoded = {self.item, *self.keep} - {*self.transaction, self.value}
        request = _LogRequest(self.options, self._named, self._named, encoded, labels, where=self.where)
        tasks = request_tasks(self.source, request)
        if self.where:
            typing = partial(typed_for_condition, self.value, self.options.decimal)
            tasks = filtered_tasks(tasks, self.where, self._tested, typing, store, job)
        reader = AmountReader(self.value or "", self.options.decimal)
        for result, amounts, found in run_tasks((partial(self._batch, task, prepare) for task in tasks), job):
            vars(findings).update(vars(findings + found))
            yield result, None if amounts is None else reader.values(amounts, found.sep)
        reader.finish()

    @property
    def _named(self) -> tuple[str, ...]:
        return (*self.transaction, self.item, *self.keep, *([] if self.value is None else [self.value]))

    def _tested(self, cells: Cells) -> pa.Table:
        names = cells.table.column_names
        return cells.table.select(range(len(self._named), len(names) - names[-1].startswith(_WATCHED)))

    def _batch(
        self, task: Task, prepare: Callable[[LogBatch], Result]
    ) -> tuple[Result, Amounts | None, Findings]:
        cells = task()
        table, item = cells.table, len(self.transaction)
        found = Findings(len(table), cells.untyped, cells.sep)
        if (last := table.column_names[-1]).startswith(_WATCHED):
            found.negative = RowCount.of(negative_rows(table.columns[-1]), cells.place, last[1:])
        amounts = None
        if self.value is not None:
            amounts = parse_amounts(table.column(len(self._named) - 1), self.value, cells.place)
        kept = table.select(range(item + 1, item + 1 + len(self.keep)))
        return (
            prepare(LogBatch(table.select(range(item)), table.column(item), kept, cells.place)),
            amounts,
            found,
        )


def _names(name: str, value: object) -> tuple[str, ...]:
    """Frames may label their columns with integers."""
    several = isinstance(value, Iterable) and not isinstance(value, str | bytes)
    names = [] if value is None else list(value) if several else [value]  # type: ignore[call-overload]
    for each in names:
        if isinstance(each, bool) or not isinstance(each, str | int | np.integer):
            raise InputError(f"{option(name)} takes column names, not {each!r:.60}.")
    return tuple(dict.fromkeys(map(str, names)))
