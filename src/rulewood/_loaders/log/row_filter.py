"""Leaving out the rows of a log that fail `where`."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from rulewood._io.cells import Cells, Chosen, Place, Task, folded
from rulewood._io.expressions import evaluate
from rulewood._io.reading import run_tasks
from rulewood._io.typer import Spellings, typed_spellings
from rulewood._loaders.log.amounts import AmountReader, parse_amounts
from rulewood._loaders.log.piecewise_types import ColumnTypes, Sample, Samples, join_samples, sample_columns
from rulewood._loaders.log.where import Condition
from rulewood._runtime.arrays import Bools, contiguous
from rulewood._runtime.errors import InputError, option, warn
from rulewood._runtime.job import Job

# Puts a table aside, and gives the call that fetches it.
Store = Callable[[pa.Table], Callable[[], pa.Table]]
Conversion = Callable[[pa.Table, Place], pa.Table]


def hold_in_memory(table: pa.Table) -> Callable[[], pa.Table]:
    return lambda: table


def filtered_tasks(
    tasks: Iterator[Task],
    where: Condition,
    columns: Callable[[Cells], pa.Table],
    typing: Callable[[Samples, str | None], Conversion],
    store: Store,
    job: Job,
) -> Iterator[Task]:
    """Tasks that give only the rows that pass. `columns` picks those of the condition from a batch.

    The last cell of a text column can decide its type, so text waits in the `store` until all is read.
    """

    def sampled(task: Task) -> tuple[Cells, Samples]:
        cells = task()
        return cells, sample_columns(columns(cells)) if cells.untyped else {}

    def passing(cells: Cells, fetch: Callable[[], pa.Table], convert: Conversion | None) -> Cells:
        cells = replace(cells, table=fetch())
        tested = convert(columns(cells), cells.place) if convert and cells.untyped else columns(cells)
        rows = np.flatnonzero(passes(where, tested))
        return replace(cells, table=cells.table.take(rows), place=Chosen(cells.place, rows))

    waiting, samples, sep = deque[partial[Cells]](), Samples(), None
    for cells, sample in run_tasks((partial(sampled, task) for task in tasks), job):
        if cells.untyped or waiting:
            samples, sep = join_samples(samples, sample), cells.sep or sep
            waiting.append(partial(passing, replace(cells, table=None), store(cells.table)))
        else:
            yield partial(passing, cells, hold_in_memory(cells.table), None)
    convert = typing(samples, sep)
    while waiting:
        yield partial(waiting.popleft(), convert)


def typed_for_condition(
    value: str | None, decimal: str | None, samples: Samples, sep: str | None
) -> Conversion:
    """As kept columns are typed, except that a `value` column of amounts such as "$3.00" is numbers."""
    marks = {
        name: mark
        for name, sample in samples.items()
        if value is not None
        and folded(name) == folded(value)
        and (mark := _mark_of_decorated(sample, sep, decimal))
    }
    types = ColumnTypes({name: samples[name] for name in samples if name not in marks}, sep, decimal)

    def convert(table: pa.Table, place: Place) -> pa.Table:
        for name, mark in marks.items():
            amounts = parse_amounts(table[name], name, place).by_mark[mark]
            cells = pa.array(amounts, mask=np.asarray(contiguous(table[name]).is_null()))
            table = table.set_column(table.column_names.index(name), name, cells)
        return types.convert(table)

    return convert


def _mark_of_decorated(sample: Sample, sep: str | None, decimal: str | None) -> str | None:
    """The decimal mark, if the cells are amounts that would be typed as text."""
    if typed_spellings([Spellings.of(sample.spellings, sample.rows)], sep, decimal)[0].type != pa.string():
        return None
    reader = AmountReader("", decimal)
    try:
        reader.values(parse_amounts(pa.chunked_array([sample.spellings]), "", str), sep)
    except InputError:
        return None
    return reader.mark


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
        raise InputError(f"{option('where')}: cannot evaluate {where}, since {types} ({reason}).") from None
    if result.type not in (pa.bool_(), pa.null()):
        raise InputError(
            f"{option('where')} must be true or false for each row, but {where} gives {result.type}."
        )
    return np.asarray(contiguous(result).cast(pa.bool_()).fill_null(False))
