"""The option `where`: a condition on columns, and leaving out the rows of a log that fail it."""

import re
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io.cells import Cells, Chosen, ReadOptions, Task, find_column, find_columns, tidy_name
from rulewood._io.column_types import ColumnTypes, Survey
from rulewood._io.numbering import distinct, in_one_type, values_of
from rulewood._io.reading import run_tasks
from rulewood._loaders.log.context import DATE
from rulewood._loaders.log.rows import agreed, changes, clean_ids, decoded
from rulewood._loaders.log.spill import Fetch, Part, Regrouping, Spill, by_key, drained
from rulewood._runtime.arrays import Array, Bools, arrow_integers, contiguous
from rulewood._runtime.errors import InputError, option, unknown_name, warn
from rulewood._runtime.job import Job
from rulewood._transactions.context import days_of, is_time, key_hashes, wall_clock
from rulewood._transactions.expressions import (
    ARROW_ERRORS,
    CLOCK,
    DAY,
    evaluate,
    evaluate_condition,
    on_own_clock,
)

_FUNCTIONS = {
    "=": "equal",
    "!=": "not_equal",
    "<": "less",
    "<=": "less_equal",
    ">": "greater",
    ">=": "greater_equal",
}
_COMPARISON = re.compile(
    r"""\s*("[^"]+"|'[^']+'|[^=<>]*?[^=<>!\s])\s*([!<>=]=|[=<>])\s*(?![=<>\s])(.*?)\s*""", re.S
)


class ColumnTest(NamedTuple):
    """`COL OP VALUE`, whose value takes the type of its column."""

    column: str
    sign: str
    value: str

    def __str__(self) -> str:
        return " ".join(self).strip()


@dataclass(frozen=True)
class Where:
    """Tests that must all hold: an expression from Python, or the comparisons of the command line."""

    tests: tuple[pc.Expression | ColumnTest, ...]

    @classmethod
    def of(cls, where: object) -> "Where | None":
        if where is None or isinstance(where, Where):
            return where
        if not isinstance(where, pc.Expression):
            raise InputError(
                "where must be a pyarrow.compute expression, such as pc.field('quantity') > 0, not "
                f"{where!r:.60}."
            )
        if "FieldPath(" in str(where):
            raise InputError(
                "where must name its columns. Those of a file with no header are column_1 and so on."
            )
        return cls((where,))

    @classmethod
    def parse(cls, texts: Sequence[str]) -> Self:
        tests = []
        for text in texts:
            if not (match := _COMPARISON.fullmatch(text)):
                raise InputError(
                    f'a condition is COL OP VALUE, such as "quantity > 0", not {text!r}. OP is one of =, '
                    "!=, <, <=, > and >=. Put double quotes around the whole, to hide < and > from the shell."
                )
            tests.append(ColumnTest(_unquoted(match[1]), match[2].replace("==", "="), _unquoted(match[3])))
        return cls(tuple(tests))

    def __str__(self) -> str:
        return " and ".join(map(str, self.tests))

    def columns(self, names: Sequence[str], place: str) -> list[tuple[str, int]]:
        """The name by which the condition knows each of its columns, and its position among `names`."""
        used = list(dict.fromkeys(name for test in self.tests for name in _fields(test, names, place)))
        return list(zip(used, find_columns(names, used, place=place), strict=True))

    def naming_na(self, names: Sequence[str]) -> list[str]:
        """Those of these columns in which NA is a value, since it is asked for."""
        asking = " ".join(str(test) for test in self.tests if re.search(r'"NA"|= NA$', str(test))).casefold()
        return [name for name in names if name.casefold() in asking]

    def passing(self, kept: pa.Table, place: str) -> Bools:
        """Which rows of an index's kept columns pass."""
        tested = self.columns(kept.column_names, place)
        return self.passes(pa.table({name: kept.column(position) for name, position in tested}), len(kept))

    def passes(self, table: pa.Table, n_rows: int, advice: Mapping[str, str] = {}) -> Bools:
        """`table` has the condition's columns. A row for which it is null fails.

        `advice` says how to get dates from a column of text that looks like them.
        """
        columns = {name: contiguous(decoded(table[name])) for name in table.column_names}
        passing = np.ones(n_rows, bool)
        for test in self.tests if n_rows else ():
            _refuse_ordering_dates(test, columns, advice)
            try:
                result = (
                    _compared(test, columns)
                    if isinstance(test, ColumnTest)
                    else evaluate_condition(test, columns, n_rows)
                )
            except ARROW_ERRORS as error:
                types = ", ".join(
                    f"{name!r} holds {cells.type}" for name, cells in columns.items() if CLOCK not in name
                )
                reason = str(error).splitlines()[0]
                raise InputError(
                    f"{option('where')}: cannot evaluate {test}, since {types} ({reason})."
                ) from None
            if result.type not in (pa.bool_(), pa.null()):
                raise InputError(
                    f"{option('where')} must be true or false for each row, but {test} gives {result.type}."
                )
            passing &= np.asarray(contiguous(result).cast(pa.bool_()).fill_null(False))
        return passing

    def warn_none_passes(self) -> None:
        warn(f"no row passes {option('where')}: {self}.")


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def _fields(test: pc.Expression | ColumnTest, names: Sequence[str], place: str) -> list[str]:
    if isinstance(test, ColumnTest):
        return [find_column(names, test.column, place=place)]
    # Arrow does not list an expression's fields, but prints each bare between brackets, commas or spaces.
    text, used = f"({test})", []
    for name in sorted(filter(None, names), key=len, reverse=True):
        pattern = re.compile(rf"(?<=[( ]){re.escape(name)}(?=[ ,)])", re.IGNORECASE)
        used += pattern.findall(text)
        text = pattern.sub('""', text)
    try:
        evaluate(test, pa.table({name: pa.nulls(0) for name in used}))
    except pa.ArrowException as error:
        if unknown := re.match(r"No match for FieldRef\.Name\((.*?)\) in ", str(error)):
            raise unknown_name("column", unknown[1], names, place=place) from None
    return used


def _refuse_ordering_dates(
    test: pc.Expression | ColumnTest, columns: Mapping[str, pa.Array], advice: Mapping[str, str]
) -> None:
    """As text, only dates that are written as 2024-01-31 are in order."""
    for name, cells in columns.items():
        field = re.escape(name)
        if cells.type == pa.string() and re.search(rf"(?i)(?:^|\(){field} [<>]|[<>]=? {field}\)", str(test)):
            for cell in cells.drop_null()[:20].to_pylist():
                if DATE.match(cell) and not re.match(DAY, cell):
                    mend = (
                        advice.get(name)
                        or f"Say how they are written with {option('date_format')} when the log is read."
                    )
                    raise InputError(
                        f"{option('where')}: {name!r} holds text that looks like dates, such as {cell!r}, "
                        f"and text is not in the order of time. {mend}"
                    )


def _compared(test: ColumnTest, columns: Mapping[str, pa.Array]) -> pa.Array:
    name, value, is_order = (
        find_column(list(columns), test.column),
        tidy_name(test.value),
        test.sign[0] in "<>",
    )
    cells = columns[name]
    if not value and not is_order:
        return cells.is_valid() if test.sign == "!=" else cells.is_null()
    is_text = cells.type in (pa.string(), pa.large_string())
    if re.fullmatch(DAY, value) and (is_text or is_time(cells.type)):
        cells = (
            pc.replace_substring_regex(cells, f"^({DAY})[T ].*", r"\1")
            if is_text
            else days_of(on_own_clock(name, columns))
        )
    elif pa.types.is_timestamp(cells.type) and not re.search(r":.*[-+Z]", value):
        cells = on_own_clock(name, columns)
    literal = (
        None
        if is_text and is_order and re.fullmatch(r"[-+]?\d*\.?\d+", value)
        else _literal(value, cells.type)
    )
    if literal is None:
        held = "text, which has no order by number" if is_text else cells.type
        hint = (
            " Write a date as in 2024-01-31, or 2024-01-31 09:30." if pa.types.is_temporal(cells.type) else ""
        )
        raise InputError(
            f"{option('where')}: cannot compare {value!r} with {name!r}, which holds {held}.{hint}"
        )
    return pc.call_function(_FUNCTIONS[test.sign], [cells, literal])


def _literal(value: str, kind: pa.DataType) -> Any:
    """`value` as a scalar that compares with a column of this type, or None."""
    kinds = [pa.string() if pa.types.is_null(kind) else kind]
    if pa.types.is_integer(kind) or pa.types.is_decimal(kind):
        kinds.append(pa.float64())
    if is_time(kind):
        kinds.append(pa.timestamp("us", getattr(kind, "tz", None)))
    for each in kinds:
        with suppress(*ARROW_ERRORS):
            return pa.scalar(value).cast(each)
    return None


class RowFilter:
    """Leaves out the rows of a log that fail a condition.

    Shops' exports fill an order's own columns in its first row only. So a column that has exactly one value
    in every transaction is filled in before it is tested. That, and the type of a text column, take the whole
    log to tell, so batches wait in the spill from the first that has text or an empty cell.
    """

    def __init__(
        self, where: Where, options: ReadOptions, ids: Sequence[str], tested: Callable[[Cells], pa.Table]
    ) -> None:
        """A batch starts with the columns `ids`, and `tested` picks those of the condition."""
        self._where, self._options, self._ids, self._tested = where, options, ids, tested
        self._types: ColumnTypes | None = None
        self._fills: dict[str, tuple[Array, pa.Array]] = {}  # ascending hashes of ids, and their values

    def tasks(self, tasks: Iterator[Task], spill: Spill, job: Job) -> Iterator[Task]:
        if self._types is not None:
            yield from (lambda task=task: self._passing(task()) for task in tasks)  # type: ignore[misc]
            return
        waiting, passed, survey, varying = deque[Task](), list[Fetch](), Survey(), set[str]()
        for cells, own in run_tasks((partial(self.surveyed, task) for task in tasks), job):
            tested = self._tested(cells)
            if waiting or own.counts or any(_emptied(each).null_count for each in tested.columns):
                survey += own
                waiting.append(partial(_fetched, replace(cells, table=None), spill.store(cells.table)))
                continue
            # Should a later cell be empty, these rows bear on whether it is filled in.
            if undecided := set(tested.column_names) - varying:
                same_id = ~changes(cells.table.columns[: len(self._ids)])
                varying |= {name for name in undecided if _differs(contiguous(tested[name]), same_id)}
                passed.append(spill.store(self._by_id(cells)))
            yield partial(self._passing, cells)
        self.settle(
            survey, lambda work: job.stream(lambda task: work(task()), waiting), spill, job, passed, varying
        )
        passed.clear()
        yield from self.tasks(drained(waiting), spill, job)

    def settle(
        self,
        survey: Survey,
        of_each_batch: Callable[[Callable[[Cells], Any]], Iterable[Any]],
        spill: Spill,
        job: Job,
        passed: Iterable[Fetch] = (),
        varying: Collection[str] = (),
    ) -> None:
        """Decides the columns' types and what fills them in, for a log whose batches are held anywhere."""
        self._types = survey.types(literal_na=self._where.naming_na(list(survey.counts)))
        if blank := set[str]().union(*of_each_batch(self._blank_columns)):
            runs = chain((fetch() for fetch in passed), of_each_batch(self._by_id))
            parts = Regrouping(spill, job).parts(runs)
            self._find_fills(blank.difference(varying), parts)
            self._warn_of_cuts({name for name in blank - self._fills.keys() if CLOCK not in name}, parts)

    def surveyed(self, task: Task) -> tuple[Cells, Survey]:
        cells = task()
        return cells, Survey.of(replace(cells, table=self._tested(cells)), self._options)

    def _typed(self, cells: Cells) -> pa.Table:
        raw = self._tested(cells)
        table = self._types.convert(raw) if self._types and raw.num_columns else raw
        for name in raw.column_names:
            if raw[name].type == pa.string() and getattr(table[name].type, "tz", None) == "UTC":
                table = table.append_column(
                    name + CLOCK, _as_written(contiguous(raw[name]), contiguous(table[name]))
                )
        return table

    def _blank_columns(self, cells: Cells) -> set[str]:
        table = self._typed(cells)
        return {name for name in table.column_names if _emptied(table[name]).null_count}

    def _hashes(self, cells: Cells) -> tuple[Array, Bools | None]:
        ids, has_id = clean_ids(dict(zip(self._ids, cells.table.columns, strict=False)))
        return key_hashes(ids), has_id

    def _by_id(self, cells: Cells) -> pa.Table:
        """The hash of the id and then the tested cells, once for adjacent rows that agree."""
        hashes, has_id = self._hashes(cells)
        table = self._typed(cells).add_column(0, "\0", arrow_integers(hashes))
        table = table if has_id is None else table.filter(has_id)
        return table.take(arrow_integers(np.flatnonzero(changes(table.columns))))

    def _find_fills(self, blank: set[str], parts: list[Part]) -> None:
        fills: dict[str, list[tuple[Array, pa.Array]]] = {name: [] for name in blank}
        for hashes, owners, table in map(by_key, parts if fills else ()):
            for name in list(fills):
                values, codes = distinct(_emptied(table[name]))
                chosen, gaps = agreed(owners, codes, len(hashes)), np.unique(owners[codes < 0])
                fills[name].append((hashes[gaps], values_of(values, chosen[gaps])))
                if (chosen < 0).any():
                    del fills[name]
        for name, found in fills.items():
            order = np.argsort(hashes := np.concatenate([each for each, _ in found]))
            self._fills[name] = (
                hashes[order],
                contiguous(in_one_type([each for _, each in found])).take(order),
            )

    def _warn_of_cuts(self, unfilled: set[str], parts: list[Part]) -> None:
        """Of the transactions that lose some rows by an empty cell, and keep others."""
        n_cut = 0
        for hashes, owners, table in map(by_key, parts if unfilled else ()):
            passing = self._passes(self._filled_in(table, hashes[owners]), len(table))
            empty = np.any([np.asarray(_emptied(table[name]).is_null()) for name in unfilled], axis=0)
            n_cut += len(np.intersect1d(owners[passing], owners[empty & ~passing]))
        if n_cut:
            warn(
                f"{option('where')} cuts {n_cut:,} transaction{'s' * (n_cut > 1)} short: rows with an "
                f"empty {' or '.join(map(repr, sorted(unfilled)))} fail it. Only a column that has exactly "
                "one value in every transaction chooses whole ones; to get those, fill it in."
            )

    def _filled_in(self, table: pa.Table, hashes: Array) -> pa.Table:
        for name, (known, values) in self._fills.items():
            if len(known) and name in table.column_names:
                at = np.searchsorted(known, hashes).clip(max=len(known) - 1)
                others = values_of(values, np.where(known[at] == hashes, at, -1).astype(np.int32))
                both = in_one_type([_emptied(table[name]), others])
                cells = pc.coalesce(both[: len(table)], both[len(table) :])
                table = table.set_column(table.column_names.index(name), name, cells)
        return table

    def _passes(self, table: pa.Table, n_rows: int) -> Bools:
        types = self._types.columns if self._types else {}
        return self._where.passes(
            table, n_rows, {name: each.unread_dates or "" for name, each in types.items()}
        )

    def _passing(self, cells: Cells) -> Cells:
        table = (
            self._filled_in(self._typed(cells), self._hashes(cells)[0]) if self._fills else self._typed(cells)
        )
        return rows_at(cells, np.flatnonzero(self._passes(table, len(cells.table))))


def rows_at(cells: Cells, rows: Array) -> Cells:
    if len(rows) == len(cells.table):
        return cells
    return replace(cells, table=cells.table.take(arrow_integers(rows)), place=Chosen(cells.place, rows))


def _emptied(column: pa.ChunkedArray) -> pa.Array:
    """Parquet files and frames may have an empty text, or NaN, for an empty cell."""
    cells = contiguous(decoded(column))
    if cells.type == pa.string():
        filled = pc.binary_length(pc.ascii_trim_whitespace(cells)).cast(pa.bool_())
    elif cells.type in (pa.float32(), pa.float64()):
        filled = pc.invert(pc.is_nan(cells))
    else:
        return cells
    return pc.if_else(filled, cells, pa.nulls(len(cells), cells.type)) if filled.false_count else cells


def _fetched(cells: Cells, fetch: Fetch) -> Cells:
    return replace(cells, table=fetch())


def _differs(cells: pa.Array, same_id: Bools) -> bool:
    """Whether some row surely has another value than the row before it, of the same transaction."""
    rows = np.flatnonzero(same_id & changes([cells]))[:10].tolist()
    return any(cells[row].as_py() != cells[row - 1].as_py() for row in rows)


def _as_written(texts: pa.Array, times: pa.Array) -> pa.Array:
    """The typer moves times with several offsets to UTC, which may be another day."""
    endings, codes = distinct(pc.utf8_slice_codeunits(pc.utf8_rtrim_whitespace(texts), -6))
    matches = (re.search(r"([-+])(\d\d):?(\d\d)?$", each) for each in endings.to_pylist())
    minutes = [
        int(f"{each[1]}1") * (60 * int(each[2]) + int(each[3] or 0)) if each else 0 for each in matches
    ]
    offsets = np.array([*minutes, 0], "timedelta64[m]").astype(f"timedelta64[{times.type.unit}]")
    return pc.add(wall_clock(times), pa.array(offsets[codes]))
