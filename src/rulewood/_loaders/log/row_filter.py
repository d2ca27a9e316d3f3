"""Leaving out the rows of a log that fail `where`, and noticing returns where it does not."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._loaders.log.conditions import Condition, evaluate
from rulewood._loaders.log.piecewise_types import ColumnTypes, Samples, join_samples, sample_columns
from rulewood._runtime.arrays import Bools, contiguous
from rulewood._runtime.errors import InputError, by_interface, option, warn
from rulewood._runtime.job import Job
from rulewood._tables.core.cells import Cells, Chosen, Task
from rulewood._tables.reading import run_tasks

# Puts a table aside, and gives the call that fetches it.
Store = Callable[[pa.Table], Callable[[], pa.Table]]

_QUANTITY = re.compile(
    r"(?i)(?:^|[^a-z]|(?-i:(?<=[a-z])(?=[A-Z])))"
    r"(?:quantity|quantities|qty|qnty|units|pieces|pcs|menge|anzahl|quantit[éeà]|qt[ée]|cantidad|quantidade|aantal|antal)"
    r"(?:$|[^a-z]|(?-i:(?<=[a-z])(?=[A-Z])))"
)


def hold_in_memory(table: pa.Table) -> Callable[[], pa.Table]:
    return lambda: table


def quantity_column(names: Sequence[str]) -> int | None:
    """The position of the column whose name best says that it holds quantities."""
    found = [position for position, name in enumerate(names) if _QUANTITY.search(name)]
    return min(found, key=lambda position: len(names[position]), default=None)


def negative_rows(quantities: pa.ChunkedArray) -> Bools:
    kind = quantities.type
    if kind == pa.string():
        negative = pc.starts_with(quantities, "-")
        if pc.any(negative).as_py():
            negative = pc.match_substring_regex(quantities, r"^-[0.,]*[1-9][\d.,]*$")
    elif pa.types.is_signed_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        negative = pc.less(quantities.cast(pa.float64(), safe=False), 0)
    else:
        return np.zeros(len(quantities), bool)
    return np.asarray(contiguous(negative).fill_null(False))


def keeping_positive(column: str) -> str:
    """The option that leaves out returns."""
    return by_interface(f"where=pc.field({column!r}) > 0", option("where", f"{column} > 0"))


def filtered_tasks(
    tasks: Iterator[Task],
    where: Condition,
    columns: Callable[[Cells], pa.Table],
    decimal: str | None,
    store: Store,
    job: Job,
) -> Iterator[Task]:
    """Tasks that give only the rows that pass. `columns` picks those of the condition from a batch.

    The last cell of a text column can decide its type, so text waits in the `store` until all is read.
    """

    def sampled(task: Task) -> tuple[Cells, Samples]:
        cells = task()
        return cells, sample_columns(columns(cells)) if cells.untyped else {}

    def passing(cells: Cells, fetch: Callable[[], pa.Table], types: ColumnTypes | None) -> Cells:
        cells = replace(cells, table=fetch())
        table = types.convert(columns(cells)) if types and cells.untyped else columns(cells)
        rows = np.flatnonzero(passes(where, table))
        return replace(cells, table=cells.table.take(rows), place=Chosen(cells.place, rows))

    waiting, samples, sep = [], Samples(), None
    for cells, sample in run_tasks((partial(sampled, task) for task in tasks), job):
        if cells.untyped or waiting:
            samples, sep = join_samples(samples, sample), cells.sep or sep
            waiting.append(partial(passing, replace(cells, table=None), store(cells.table)))
        else:
            yield partial(passing, cells, hold_in_memory(cells.table), None)
    types = ColumnTypes(samples, sep, decimal)
    waiting.reverse()
    while waiting:
        yield partial(waiting.pop(), types)


def warn_none_passes(where: Condition) -> None:
    warn(f"no row passes {option('where')}: {where}.")


def passes(where: Condition, table: pa.Table) -> Bools:
    """A row for which the condition is null fails it."""
    for position, field in enumerate(table.schema):
        column = table.column(position)
        if pa.types.is_dictionary(field.type):
            table = table.set_column(position, field.name, column.cast(field.type.value_type))
    if not len(table):
        return np.zeros(0, bool)
    try:
        result = evaluate(where.bound(table.schema), table)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
        types = ", ".join(f"{field.name!r} holds {field.type}" for field in table.schema)
        reason = str(error).splitlines()[0]
        raise InputError(f"{option('where')}: cannot evaluate {where}, where {types} ({reason}).") from None
    if result.type not in (pa.bool_(), pa.null()):
        raise InputError(
            f"{option('where')} must be true or false for each row, but {where} gives {result.type}."
        )
    return np.asarray(contiguous(result).cast(pa.bool_()).fill_null(False))
