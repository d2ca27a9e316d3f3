"""Conditions on columns: a `pyarrow.compute` expression, or the command line's `COL OP VALUE`."""

import operator
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io import find_column
from rulewood._io.cells import Cells, Chosen, Place, Task, find_columns, folded, tidy_name
from rulewood._io.expressions import evaluate
from rulewood._io.reading import run_tasks
from rulewood._io.typer import Spellings, typed_spellings
from rulewood._loaders.log.amounts import AmountReader, parse_amounts
from rulewood._loaders.log.piecewise_types import ColumnTypes, Sample, Samples, join_samples, sample_columns
from rulewood._runtime.arrays import Bools, contiguous
from rulewood._runtime.errors import InputError, option, unknown_name, warn
from rulewood._runtime.job import Job

_OPERATORS = {
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_COMPARISON = re.compile(
    r"""\s*("[^"]+"|'[^']+'|[^=<>]*?[^=<>!\s])\s*([!<>=]=|[=<>])\s*(?![=<>\s])(.*?)\s*""", re.S
)
_NUMBER = re.compile(r"[-+]?\d*\.?\d+")


@dataclass(frozen=True)
class Expression:
    """The option `where` in Python."""

    expression: pc.Expression

    def __str__(self) -> str:
        return str(self.expression)

    def columns(self, names: Sequence[str], place: str) -> list[tuple[str, int]]:
        """The name by which the condition knows each of its columns, and its position among `names`."""
        # Arrow does not list an expression's fields, but prints each bare between brackets, commas or spaces.
        text, used = f"({self})", []
        for name in sorted(filter(None, names), key=len, reverse=True):
            pattern = re.compile(rf"(?<=[( ]){re.escape(name)}(?=[ ,)])", re.IGNORECASE)
            used += pattern.findall(text)
            text = pattern.sub('""', text)
        used = list(dict.fromkeys(used))
        try:
            evaluate(self.expression, pa.table({name: pa.nulls(0) for name in used}))
        except pa.ArrowException as error:
            if unknown := re.match(r"No match for FieldRef\.Name\((.*?)\) in ", str(error)):
                raise unknown_name("column", unknown[1], names, place=place) from None
        return list(zip(used, find_columns(names, used, place=place), strict=True))

    def bound(self, schema: pa.Schema) -> pc.Expression:
        return self.expression


@dataclass(frozen=True)
class Comparisons:
    """The flag `--where`: comparisons that must all hold, with values that take their column's type."""

    parts: tuple[tuple[str, str, str], ...]

    @classmethod
    def parse(cls, texts: Sequence[str]) -> "Comparisons":
        parts = []
        for text in texts:
            if not (match := _COMPARISON.fullmatch(text)):
                raise InputError(
                    f"--where takes 'COL OP VALUE', such as 'quantity > 0', not {text!r}. OP is one of "
                    "=, !=, <, <=, > and >=. Put quotes around the whole, to hide < and > from the shell."
                )
            parts.append((_unquoted(match[1]), match[2], _unquoted(match[3])))
        return cls(tuple(parts))

    def __str__(self) -> str:
        return " and ".join(" ".join(part).strip() for part in self.parts)

    def columns(self, names: Sequence[str], place: str) -> list[tuple[str, int]]:
        positions = find_columns(names, [column for column, _, _ in self.parts], place=place)
        return [(names[position], position) for position in dict.fromkeys(positions)]

    def bound(self, schema: pa.Schema) -> pc.Expression:
        """As an expression over columns of these types."""
        fields = (schema.field(find_column(schema.names, column)) for column, _, _ in self.parts)
        tests = (
            _compared(field, sign, value) for field, (_, sign, value) in zip(fields, self.parts, strict=True)
        )
        return reduce(operator.and_, tests)


Condition = Expression | Comparisons


def checked_condition(where: object) -> Condition | None:
    if isinstance(where, pc.Expression):
        if "FieldPath(" in str(where):
            raise InputError(
                "where must name its columns. Those of a file with no header are column_1 and so on."
            )
        return Expression(where)
    if where is None or isinstance(where, Comparisons):
        return where
    raise InputError(
        f"where must be a pyarrow.compute expression, such as pc.field('quantity') > 0, not {where!r:.60}."
    )


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def _compared(field: pa.Field, sign: str, value: str) -> pc.Expression:
    column, kind = pc.field(field.name), getattr(field.type, "value_type", field.type)
    is_order = sign[0] in "<>"
    if not value and not is_order:
        return column.is_valid() if sign == "!=" else column.is_null()
    is_text = pa.types.is_string(kind) or pa.types.is_large_string(kind)
    literal = None if is_text and is_order and _NUMBER.fullmatch(value) else _literal(tidy_name(value), kind)
    if literal is None:
        held = "text, which has no order by number" if is_text else kind
        hint = " Write a date as in 2024-01-31, or 2024-01-31 09:30." if pa.types.is_temporal(kind) else ""
        raise InputError(
            f"{option('where')}: cannot compare {value!r} with {field.name!r}, which holds {held}.{hint}"
        )
    if pa.types.is_timestamp(kind) and re.fullmatch(r"\d{4}-\d\d-\d\d", value):
        # A bare date stands for its whole day.
        return _OPERATORS[sign](column.cast(pa.date32(), safe=False), _literal(value, pa.date32()))
    return _OPERATORS[sign](column, literal)


def _literal(value: str, kind: pa.DataType) -> Any:
    """`value` as a scalar that compares with a column of this type, or None."""
    kinds = [pa.string() if pa.types.is_null(kind) else kind]
    if pa.types.is_integer(kind) or pa.types.is_decimal(kind):
        kinds.append(pa.float64())
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        kinds.append(pa.timestamp("us"))
    for each in kinds:
        try:
            literal = pa.scalar(value).cast(each)
            zone = getattr(kind, "tz", None)
            return pc.assume_timezone(literal, zone) if zone and each != kind else literal
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            continue
    return None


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
