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

from rulewood._io import spellings
from rulewood._io.cells import Cells, Picked, ReadOptions, Task, find_column, find_columns, tidy_name
from rulewood._io.column_types import ColumnTypes, Survey
from rulewood._io.numbering import distinct, in_one_type, values_of
from rulewood._io.reading import run_tasks
from rulewood._loaders.log.context import DATE
from rulewood._loaders.log.rows import (
    Lookup,
    agreed,
    by_key,
    changes,
    clean_ids,
    columns_of,
    decoded,
    gap_words,
    id_hashes,
    keyed,
    without_words,
)
from rulewood._loaders.log.spill import Fetch, Part, Spill, drained, regrouped
from rulewood._runtime.arrays import (
    Array,
    Bools,
    arrow_flags,
    arrow_texts,
    columns_by_name,
    contiguous,
    numpy_flags,
)
from rulewood._runtime.errors import InputError, option, unknown_name, warn
from rulewood._runtime.job import Job
from rulewood._transactions.context import days_of, is_time, wall_clock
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

# Besides `DATE`: 2024-01, 9:30, "Monday, January 1", 01Jan2024 and Jan-24.
_TIME_LIKE = re.compile(
    rf"{DATE.pattern}|\d{{4}}(?:-\d\d\b|年)|\d\d?:\d\d"
    rf"|(?:\w+,? )?(?:\d\d?[- ]?)?{spellings.MONTH}{spellings.MONTH_ENDING}[-. ']*\d\d?(?:\d\d)?\b"
)
# Text whose order is that of time, or that has no digit and so is no time.
_IN_TIME_ORDER = r"\d{4}(?:-\d\d(?:\D.*)?)?|\d\d(?::\d\d[\d:.]*)?|\D*"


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

    def columns(self, names: Sequence[str], place: str) -> Picked:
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
        return self.passes({name: kept.column(position) for name, position in tested}, len(kept))

    def passes(
        self, tested: Mapping[str, pa.ChunkedArray], n_rows: int, advice: Mapping[str, str] = {}
    ) -> Bools:
        """A row for which it is null fails. `advice` says how to get dates from text that looks like them."""
        columns = {name: decoded(cells) for name, cells in tested.items()}
        passing = np.ones(n_rows, bool)
        for test in self.tests if n_rows else ():
            _refuse_ordering_dates(test, columns, advice)
            try:
                if isinstance(test, ColumnTest):
                    result = _compared(test, columns)
                else:
                    result = evaluate_condition(test, columns, n_rows)
            except ARROW_ERRORS as error:
                types = (f"{name!r} holds {each.type}" for name, each in columns.items() if CLOCK not in name)
                raise InputError(
                    f"{option('where')}: cannot evaluate {test}, since {', '.join(types)} "
                    f"({str(error).splitlines()[0]})."
                ) from None
            if result.type not in (pa.bool_(), pa.null()):
                raise InputError(
                    f"{option('where')} must be true or false for each row, but {test} gives {result.type}."
                )
            passing &= numpy_flags(contiguous(result).cast(pa.bool_()))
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
    """As text, only dates and times that are written as 2024-01-31 and 09:30 are in order."""
    for name, cells in columns.items():
        own = re.escape(name)
        pairs = re.findall(rf'(?i)(?:^|\(){own} [<>]=? "?([^")]*)|(?:"([^"]*)" )?[<>]=? {own}\)', str(test))
        texts = list(map("".join, pairs))
        if not (texts and cells.type == pa.string()):
            continue
        # Beside a letter, DEC-01 is a product's code.
        pattern = _TIME_LIKE if re.search(r"\d", "".join(texts)) else DATE
        if not any(map(pattern.match, [*texts, *cells.drop_null()[:20].to_pylist()])):
            continue
        found = pa.concat_arrays([distinct(cells)[0], arrow_texts(texts)])
        if len(odd := np.flatnonzero(~spellings.fit(found, _IN_TIME_ORDER))):
            text, mend = found[odd[0]].as_py(), "Write them as in 2024-01-31, or 09:30."
            if odd[0] < len(found) - len(texts) and not re.match(r"\d\d?:\d\d", text):
                mend = f"Say how they are written with {option('date_format')} when the log is read."
            raise InputError(
                f"{option('where')}: {name!r} is compared as text that looks like dates or times, such as "
                f"{text!r}, and text is not in the order of time. {advice.get(name) or mend}"
            )


def _compared(test: ColumnTest, columns: Mapping[str, pa.Array]) -> pa.Array:
    name, value = find_column(list(columns), test.column), tidy_name(test.value)
    cells, is_order = columns[name], test.sign[0] in "<>"
    if not value and not is_order:
        return cells.is_valid() if test.sign == "!=" else cells.is_null()
    is_text, is_day = cells.type in (pa.string(), pa.large_string()), re.fullmatch(DAY, value)
    if is_day and is_text:
        cells = pc.replace_substring_regex(cells, f"^({DAY})[T ].*", r"\1")
    elif is_text and not is_order and value.replace(" ", "").isalpha():  # True, TRUE and true
        cells, value = pc.utf8_lower(cells), pc.utf8_lower(value).as_py()
    elif is_time(cells.type) and not re.search(r":.*[-+Z]", value):
        cells = days_of(on_own_clock(name, columns)) if is_day else on_own_clock(name, columns)
    # The value takes the column's type or, as 0.5 does among integers, a finer one.
    kinds = [pa.string() if pa.types.is_null(cells.type) else cells.type]
    if pa.types.is_integer(cells.type) or pa.types.is_decimal(cells.type):
        kinds.append(pa.float64())
    if is_time(cells.type):
        kinds.append(pa.timestamp("us", getattr(cells.type, "tz", None)))
    orders_text_by_number = is_text and is_order and re.fullmatch(r"[-+]?\d*\.?\d+", value)
    for kind in () if orders_text_by_number else kinds:
        with suppress(*ARROW_ERRORS):
            return pc.call_function(_FUNCTIONS[test.sign], [cells, pa.scalar(value).cast(kind)])
    held = "text, which has no order by number" if is_text else cells.type
    hint = " Write a date as in 2024-01-31, or 2024-01-31 09:30." * pa.types.is_temporal(cells.type)
    raise InputError(f"{option('where')}: cannot compare {value!r} with {name!r}, which holds {held}.{hint}")


class RowFilter:
    """Tells which rows of a log pass a condition.

    Shops' exports fill an order's own columns in its first row only. So a column that has exactly one value
    in every transaction is filled in before it is tested. That, and the type of a text column, take the whole
    log to tell, so batches wait in the spill from the first that has text or an empty cell.
    """

    def __init__(self, where: Where, options: ReadOptions) -> None:
        self._where, self._options = where, options
        self._types, self._fills = ColumnTypes({}, options), dict[str, Lookup]()
        # The typer has decided on NA, and a word that is asked for is a value.
        words = {*gap_words(options, True), "-", "None"} - {"NA"} if options.missing is None else ()
        asked = set(re.split(r'[\s"(),]+', str(where).lower()))
        self._gap_words = [word for word in words if word.lower() not in asked]

    def when_settled(self, tasks: Iterator[Task], spill: Spill, job: Job) -> Iterator[Task]:
        """The same batches, each as soon as `passes` can judge it."""
        waiting, passed, survey, varying = deque[Task](), list[Fetch](), Survey(), set[str]()
        for cells, own in run_tasks((partial(self.surveyed, task) for task in tasks), job):
            tested = columns_of(cells.table, "tested")
            if waiting or own.counts or any(_emptied(each).null_count for each in tested.values()):
                survey += own
                waiting.append(partial(_fetched, replace(cells, table=None), spill.store(cells.table)))
                continue
            # Should a later cell be empty, these rows bear on whether it is filled in.
            if undecided := tested.keys() - varying:
                same_id = ~changes(list(columns_of(cells.table, "id").values()))
                varying |= {name for name in undecided if _differs(contiguous(tested[name]), same_id)}
                passed.append(spill.store(self._runs(cells)))
            yield partial(replace, cells)
        self.settle(
            survey, lambda work: job.stream(lambda task: work(task()), waiting), spill, job, passed, varying
        )
        passed.clear()
        yield from drained(waiting)

    def surveyed(self, task: Task) -> tuple[Cells, Survey]:
        cells = task()
        return cells, Survey.of(replace(cells, table=_tested(cells)), self._options)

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
            parts = regrouped(chain((fetch() for fetch in passed), of_each_batch(self._runs)), spill, job)
            self._fills = self._find_fills(blank.difference(varying), parts)
            self._warn_of_words(parts)
            self._warn_of_cuts({name for name in blank - self._fills.keys() if CLOCK not in name}, parts)

    def passes(self, cells: Cells) -> Bools:
        hashes = id_hashes(clean_ids(cells.table)[0]) if self._fills else None
        return self._passes(self._typed(cells), hashes, len(cells.table))

    def _passes(self, table: pa.Table, hashes: Array | None, n_rows: int) -> Bools:
        columns = columns_by_name(table)
        for name in self._fills.keys() & columns.keys():
            assert hashes is not None
            both = in_one_type([self._gapped(table, name), self._fills[name](hashes)])
            columns[name] = pc.coalesce(*both.chunks)
        advice = {name: each.unread_dates for name, each in self._types.columns.items()}
        return self._where.passes(columns, n_rows, advice)

    def _typed(self, cells: Cells) -> pa.Table:
        table = self._types.convert(raw := _tested(cells))
        for name in raw.column_names:
            if raw[name].type == pa.string() and getattr(table[name].type, "tz", None) == "UTC":
                as_written = _as_written(contiguous(raw[name]), contiguous(table[name]))
                table = table.append_column(name + CLOCK, as_written)
        return table

    def _blank_columns(self, cells: Cells) -> set[str]:
        table = self._typed(cells)
        return {name for name in table.column_names if self._gapped(table, name).null_count}

    def _gapped(self, table: pa.Table, name: str) -> pa.Array:
        """A word such as NULL is a gap to fill too. Where it cannot be filled, it is tested as it stands."""
        return without_words(_emptied(table[name]), self._gap_words if self._may_have_words(name) else ())

    def _may_have_words(self, name: str) -> bool:
        own = self._types.columns.get(name)
        return own is not None and own.arrow == pa.string() and bool(own.seen & spellings.PLACEHOLDER)

    def _find_fills(self, names: set[str], parts: list[Part]) -> dict[str, Lookup]:
        """For each column with one value in every transaction, that of each transaction with a gap."""
        found: dict[str, list[tuple[Array, pa.Array]]] = {name: [] for name in names}
        for part in parts if names else ():
            hashes, owners, table = by_key(part())
            for name in list(found):
                values, codes = distinct(self._gapped(table, name))
                chosen, gaps = agreed(owners, codes, len(hashes)), np.unique(owners[codes < 0])
                found[name].append((hashes[gaps], values_of(values, chosen[gaps])))
                if (chosen < 0).any():
                    del found[name]
        return {
            name: Lookup(
                np.concatenate([keys for keys, _ in pairs]), in_one_type([cells for _, cells in pairs])
            )
            for name, pairs in found.items()
        }

    def _warn_of_words(self, parts: list[Part]) -> None:
        for name in filter(self._may_have_words, self._fills):
            held = (word for part in parts for table in part() for word in table[name].unique().to_pylist())
            if word := next(filter(self._gap_words.__contains__, held), None):
                warn(
                    f"{option('where')} takes {word!r} in {name!r} for an empty cell, and so chooses whole "
                    f"transactions. If it is a value, give {option('missing', ['?'])}."
                )

    def _runs(self, cells: Cells) -> pa.Table:
        """The tested cells by transaction, once for adjacent rows that agree."""
        table = keyed(cells.table, self._typed(cells))
        return table.filter(arrow_flags(changes(table.columns)))

    def _warn_of_cuts(self, unfilled: set[str], parts: list[Part]) -> None:
        """Of the transactions that lose some rows by an empty cell, and keep others."""
        n_cut = 0
        for part in parts if unfilled else ():
            hashes, owners, table = by_key(part())
            passing = self._passes(table, hashes[owners], len(table))
            empty = np.any([numpy_flags(self._gapped(table, name).is_null()) for name in unfilled], axis=0)
            n_cut += len(np.intersect1d(owners[passing], owners[empty & ~passing]))
        if n_cut:
            warn(
                f"{option('where')} cuts {n_cut:,} transaction{'s' * (n_cut > 1)} short: rows with an "
                f"empty {' or '.join(map(repr, sorted(unfilled)))} fail it. Only a column that has exactly "
                "one value in every transaction chooses whole ones; to get those, fill it in."
            )


def _tested(cells: Cells) -> pa.Table:
    return pa.table({name: decoded(column) for name, column in columns_of(cells.table, "tested").items()})


def _emptied(column: pa.ChunkedArray) -> pa.Array:
    """Parquet files and frames may have an empty text, or NaN, for an empty cell."""
    cells = decoded(column)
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
    minutes = [int(f"{m[1]}1") * (60 * int(m[2]) + int(m[3] or 0)) if m else 0 for m in matches]
    offsets = np.array([*minutes, 0], "timedelta64[m]").astype(f"timedelta64[{times.type.unit}]")
    return pc.add(wall_clock(times), pa.array(offsets[codes]))
