"""The one typer: columns of text to numbers, dates and clean text.

A `Survey` counts the kinds of cell in each column. Surveys of batches add up, and a column's type follows
from its counts alone. So it is the same whole or in batches, and whichever other columns are read.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import cache, reduce
from itertools import compress
from operator import or_
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io import spellings as kind
from rulewood._io.cells import MIXED_SEPS, Cells, Place, ReadOptions, sep_of_both
from rulewood._io.numbering import clean_text, distinct, values_of
from rulewood._kernels.text import tokenize as kernel
from rulewood._runtime.arrays import Counts, Floats, arrow_flags, arrow_integers, contiguous
from rulewood._runtime.errors import InputError, option, warn
from rulewood._runtime.job import Job
from rulewood._runtime.tuning import SHORT_COLUMN_ROWS, STACK_CELLS

Result = TypeVar("Result")

_NANOSECONDS_PER_CELL = 30
_MOST_WARNINGS = 20
_MARK_NAMES = {".": "point", ",": "comma"}
_NO_VALUE = kind.MISSING | kind.PLACEHOLDER
_ANY_DATE = reduce(or_, kind.DATE_FORMATS, kind.GIVEN_DATE)
_AMBIGUOUS = "may be a fraction or a number in the thousands"
_AS_TEXT = "so the column is read as text"


@dataclass(frozen=True, eq=False)
class ColumnType:
    """How to read a column. `seen` has the bits of all its kinds, and `absent` those that are null."""

    arrow: pa.DataType
    seen: int
    absent: int = _NO_VALUE
    spelling: str = "."  # the decimal mark, or the pattern of dates
    unread_dates: str = ""  # for text that looks like dates, how to make it dates

    def convert(self, cells: pa.Array, options: ReadOptions) -> pa.Array:
        if self.seen & self.absent:
            kinds, codes = options.speller.kinds(cells)
            present = ((kinds > 0) & (kinds & self.absent == 0))[codes]
            # Beside a scalar, older releases of Arrow misread a slice of text.
            cells = pc.if_else(arrow_flags(present), cells, pa.nulls(len(cells), cells.type))
        if self.arrow == pa.string():
            return clean_text(cells) if self.seen & kind.UNTIDY else cells
        grouped = self.seen & (kind.HAS_POINT if self.spelling == "," else kind.HAS_COMMA)
        if grouped or self.seen & (kind.OTHER | kind.UNTIDY):
            values, codes = distinct(cells)
            plain = kind.plain_numbers if self.spelling in _MARK_NAMES else kind.plain_dates
            return values_of(plain(clean_text(values), self.spelling).cast(self.arrow), codes)
        if self.spelling in _MARK_NAMES and (numbers := kind.short_numbers(cells, self.arrow)) is not None:
            return numbers
        return (pc.replace_substring(cells, ",", ".") if self.spelling == "," else cells).cast(self.arrow)


_UNREAD = ColumnType(pa.string(), 0)


@dataclass(frozen=True)
class ColumnTypes:
    """The types that a survey decided."""

    columns: dict[str, ColumnType]
    options: ReadOptions

    def convert(self, table: pa.Table, job: Job | None = None) -> pa.Table:
        """Any of the rows and columns that were surveyed. Safe on any thread."""
        return self._converted(_batches(table), job) if self.columns and table.num_columns else table

    def _converted(self, batches: list["_Stacked"], job: Job | None) -> pa.Table:
        return pa.Table.from_batches(_map(self._converted_batch, batches, job))

    def _converted_batch(self, batch: "_Stacked") -> pa.RecordBatch:
        columns, names, n = dict(batch.others), batch.names, batch.n_rows
        for positions, stacked in batch.stacks:
            types = [self.columns.get(names[position], _UNREAD) for position in positions]
            for own in dict.fromkeys(types):
                chosen = np.array([each is own for each in types])
                group = list(compress(positions, chosen.tolist()))
                cells = stacked if chosen.all() else stacked.filter(arrow_flags(chosen.repeat(n)))
                try:
                    typed = own.convert(cells, self.options)
                except pa.ArrowInvalid as error:  # as for the year 9999 beside nanoseconds
                    name = names[group[0]]
                    raise InputError(f"column {name!r} cannot be read as {own.arrow} ({error}).") from None
                if typed.type == pa.string():  # a slice would keep the text of all columns alive
                    typed = pa.concat_arrays([typed])
                columns.update((position, typed.slice(at * n, n)) for at, position in enumerate(group))
        typed = pa.RecordBatch.from_arrays([columns[at] for at in range(len(names))], names)
        if len(batch.stacks) < len(names) and not batch.others:
            # This gives each column its own buffers. A pickled slice would take its whole stack along.
            return pa.ipc.read_record_batch(typed.serialize(), typed.schema)
        return typed


class _Stacked(NamedTuple):
    """Rows from `top` on. A stack is the positions of some columns of text, and their cells end to end."""

    names: list[str]
    top: int
    n_rows: int
    stacks: list[tuple[list[int], pa.Array]]
    others: dict[int, pa.Array]


class _Firsts(NamedTuple):
    """The first cell of each kind in some columns of a batch."""

    names: list[str]
    kinds: list[int]
    texts: pa.Array
    rows: Counts
    place: Place


class _Example(NamedTuple):
    text: str
    place: str

    def __str__(self) -> str:
        return f"{self.text} ({self.place})"


@dataclass(frozen=True)
class Survey:
    """For each column of text, the cells of each kind: their number, and the first of them."""

    options: ReadOptions = field(default_factory=ReadOptions)
    sep: str | None = None
    decimal: str | None = None
    untyped: bool = False
    counts: dict[str, dict[int, int]] = field(default_factory=dict)
    examples: list[_Firsts] = field(default_factory=list)
    zones: dict[str, frozenset[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, cells: Cells, options: ReadOptions, job: Job | None = None) -> "Survey":
        return cls._of(cells, _batches(cells.table), options, job) if _is_read(cells, options) else cls()

    @classmethod
    def _of(cls, cells: Cells, batches: list[_Stacked], options: ReadOptions, job: Job | None) -> "Survey":
        options = options if cells.untyped else replace(options, missing=options.missing or ())
        empty = cls(options, cells.sep, cells.decimal, cells.untyped)
        surveys = _map(lambda batch: empty._of_batch(batch, cells.place), batches, job)
        return sum(surveys[1:], surveys[0])

    def _of_batch(self, batch: _Stacked, place: Place) -> "Survey":
        names, top, n = batch.names, batch.top, batch.n_rows
        counts: dict[str, dict[int, int]] = {names[at]: {} for group, _ in batch.stacks for at in group}
        examples, zones = [], {}
        for group, cells in batch.stacks if n else ():
            kinds, codes = self.options.speller.kinds(cells)
            firsts, times = kernel.tally(codes, n, len(kinds))
            owners, found = [names[group[at]] for at in (firsts // n).tolist()], kinds[codes[firsts]].tolist()
            examples.append(
                _Firsts(owners, found, cells.take(arrow_integers(firsts)), top + firsts % n, place)
            )
            for name, own, count in zip(owners, found, times.tolist(), strict=True):
                if own:
                    counts[name][own] = count
            for at, position in enumerate(group if reduce(or_, found) & kind.ZONE else ()):
                if any(own & kind.ZONE for own in counts[names[position]]):
                    zones[names[position]] = kind.zones_in(cells.slice(at * n, n))
        return replace(self, counts=counts, examples=examples, zones=zones)

    def __add__(self, later: "Survey") -> "Survey":
        if not self.counts:
            return later
        counts = dict(self.counts)
        for name, own in later.counts.items():
            before = counts.get(name, {})
            counts[name] = before | {each: before.get(each, 0) + count for each, count in own.items()}
        new_kinds = sum(map(len, counts.values())) > sum(map(len, self.counts.values()))
        sep, decimal = sep_of_both(self.sep, later.sep), self.decimal or later.decimal
        base = self if self.untyped or not later.untyped else later
        examples = self.examples + later.examples * new_kinds
        zones = self.zones | {name: own | self.zones.get(name, own) for name, own in later.zones.items()}
        return replace(base, sep=sep, decimal=decimal, counts=counts, examples=examples, zones=zones)

    def _example(self, name: str, own: int) -> _Example:
        wanted = name, own & ~sum(kind.READ_AS.values())
        return next(
            _Example(f"{firsts.texts[at].as_py().strip()!r:.60}", firsts.place(int(firsts.rows[at])))
            for firsts in self.examples
            for at, found in enumerate(zip(firsts.names, firsts.kinds, strict=True))
            if found == wanted
        )

    def types(self, *, as_text: Collection[str] = (), literal_na: Collection[str] = ()) -> ColumnTypes:
        """Warns of what is in doubt. Columns `as_text` stay text, and so does NA in those of `literal_na`."""

        alike: dict[object, ColumnType] = {}  # columns that share one are converted together

        @cache
        def decided(
            counts: tuple[tuple[int, int], ...], zones: frozenset[str], text: bool, na: bool
        ) -> tuple[ColumnType, _Doubt | None]:
            column = _Typing(dict(counts), self, zones)
            own = (None if text else column.typed()) or column.text(na)
            return alike.setdefault(tuple(vars(own).values()), own), column.doubt

        columns, doubtful = {}, []
        for name, counts in self.counts.items():
            zones = self.zones.get(name, frozenset())
            columns[name], doubt = decided(tuple(counts.items()), zones, name in as_text, name in literal_na)
            if doubt is not None:
                doubtful.append(name)
                if len(doubtful) <= _MOST_WARNINGS:
                    cell = self._example(name, doubt.kind)
                    warn(f"{cell.place}, column {name!r}: {cell.text} {doubt.remark}")
        if more := doubtful[_MOST_WARNINGS:]:
            warn(
                f"{len(more):,} more columns have such cells: {', '.join(more[:50])}"
                f"{'...' * (len(more) > 50)}."
            )
        return ColumnTypes(columns, self.options)

    def check_numbers(self) -> None:
        """Holds the batches of `read_numbers` to one decimal mark and one currency."""
        for name, counts in self.counts.items():
            column = _Typing(counts, self)
            mark = column.mark()
            misread = column.ambiguous
            if mark is not None:
                self._refuse_others(name, column, mark)
                misread = [each for each in misread if not each & kind.READ_AS[mark]]
            if misread:
                raise self._refusal(name, misread[0], f"{_AMBIGUOUS}. {_name_the_mark()}")
            if words := column.having(kind.PLACEHOLDER | kind.NAN):
                cell = self._example(name, words[0])
                warn(f"{cell} in the value column {name!r} is read as missing, which counts as 0.")

    def _refuse_others(self, name: str, column: "_Typing", mark: str) -> None:
        for each in (each for each in column.values if not each & kind.FITS[mark]):
            if not each & kind.NUMBER:
                advice = f"empty the cell to count it as 0, or leave the row out with {option('where')}"
                raise self._refusal(name, each, f"is not a number. Correct it, {advice}.")
            witness = next((own for own in column.values if own & kind.NUMBER == kind.FITS[mark]), 0)
            given = self.options.decimal
            other = (
                f"{option('decimal', given)} is given" if given else f"{self._example(name, witness)} is not"
            )
            written = f"is written for a decimal {_MARK_NAMES[',.'[mark == ',']]}"
            raise self._refusal(name, each, f"{written}, but {other}. Use one mark throughout.")
        if len(currencies := column.currencies()) > 1:
            one, two = (self._example(name, each) for each in currencies[:2])
            raise InputError(
                f"the value column {name!r} mixes currencies: {one} and {two}. Convert them to one, or "
                f"choose the rows of one with {option('where')}."
            )

    def _refusal(self, name: str, own: int, what: str) -> InputError:
        cell = self._example(name, own)
        return InputError(f"{cell.place}: {cell.text} in the value column {name!r} {what}")


def type_columns(
    cells: Cells,
    options: ReadOptions,
    *,
    job: Job | None = None,
    as_text: Collection[str] = (),
    literal_na: Collection[str] = (),
) -> pa.Table:
    """The table with each untyped column as integers, floats, dates, timestamps or clean text."""
    if not (_is_read(cells, options) and cells.table.num_columns):
        return cells.table
    batches = _batches(cells.table)
    types = Survey._of(cells, batches, options, job).types(as_text=as_text, literal_na=literal_na)
    return types._converted(batches, job)


def read_numbers(cells: Cells, options: ReadOptions) -> tuple[Floats, Survey]:
    """A batch of one column of text that must be numbers; NaN where missing. Follow with `check_numbers`."""
    survey = Survey.of(
        replace(cells, untyped=True), replace(options, date_format=None) if options.date_format else options
    )
    ((name, counts),) = survey.counts.items()
    column = _Typing(counts, survey)
    mark = column.mark() or ("," if any(each & kind.HAS_COMMA for each in column.ambiguous) else ".")
    survey._refuse_others(name, column, mark)
    typed = ColumnType(pa.float64(), column.seen, spelling=mark).convert(contiguous(cells.table[0]), options)
    marked = {name: {each | kind.READ_AS[mark]: count for each, count in counts.items()}}
    return typed.to_numpy(zero_copy_only=False), replace(survey, counts=marked)


def clean_cells(cells: pa.Array, options: ReadOptions) -> pa.Array:
    """As a column of text is read: trimmed, and null where missing."""
    return ColumnType(pa.string(), ~0, kind.MISSING | kind.NA).convert(cells, options)


class _Doubt(NamedTuple):
    """What to say of the first cell of this kind."""

    kind: int
    remark: str


class _Typing:
    """Decides one column's type from the number of its cells of each kind."""

    def __init__(self, counts: dict[int, int], survey: Survey, zones: frozenset[str] = frozenset()) -> None:
        self._counts, self._survey, self._zones = counts, survey, zones
        self.seen = reduce(or_, counts, 0)
        self.values = [each for each in counts if not each & (_NO_VALUE | kind.NAN)]
        either = (each for each in self.values if each & kind.NUMBER == kind.NUMBER)
        self.ambiguous = [each for each in either if each & (kind.HAS_POINT | kind.HAS_COMMA)]
        self.doubt: _Doubt | None = None
        self._unread_dates = ""

    def having(self, bits: int, among: Collection[int] | None = None) -> list[int]:
        return [each for each in (self._counts if among is None else among) if each & bits]

    def currencies(self) -> list[int]:
        """A kind for each."""
        by_sign = {each >> kind.CURRENCY_SHIFT: each for each in self.values}
        return [each for sign, each in by_sign.items() if sign]

    def mark(self) -> str | None:
        """The decimal mark, or None if nothing settles it."""
        survey = self._survey
        shown = {
            ".,"[each & kind.NUMBER == kind.COMMA]: self._values_with(each & kind.NUMBER)
            for each in self.values
            if each & kind.NUMBER in (kind.POINT, kind.COMMA)
        }
        if self.ambiguous and survey.sep == MIXED_SEPS:  # one file's mark says nothing of another's
            return survey.options.decimal
        if survey.options.decimal or shown:
            return survey.options.decimal or max(shown, key=shown.__getitem__)
        if not self.ambiguous or survey.sep == ",":
            return "."
        # A point is taken at its word, but in the files of places that write a decimal comma.
        plain = survey.sep != ";" and not self.having(kind.HAS_COMMA, self.ambiguous)
        return survey.decimal or ("." if plain else None)

    def text(self, literal_na: bool) -> ColumnType:
        if not literal_na and (na := self.having(kind.NA)) and self.doubt is None:
            advice = f"If it is a value, give {option('missing', ['?'])}."
            self._remark(na, f"is read as missing ({_cells(self._count(na))} in all). {advice}")
        absent = kind.MISSING | (0 if literal_na else kind.NA)
        return ColumnType(pa.string(), self.seen, absent, unread_dates=self._unread_dates)

    def typed(self) -> ColumnType | None:
        """None for text."""
        given, numbers = self._values_with(kind.GIVEN_DATE), self._values_with(kind.NUMBER)
        if given and (given == self._count(self.values) or numbers < self._count(self.values)):
            return self._dates({kind.GIVEN_DATE: self._survey.options.date_format or ""})
        if not self._survey.untyped:
            return None
        return self._dates(kind.DATE_FORMATS) if self._values_with(_ANY_DATE) > numbers else self._numbers()

    def _numbers(self) -> ColumnType | None:
        mark = self.mark()
        others = [each for each in self.values if not each & kind.FITS[mark or "."]]
        if others and others == self.having(kind.HAS_UNIT, others):
            advice = "Write numbers as in -12.5, and put their unit in the column's name."
            self._remark(others, f"is not a plain number, {_AS_TEXT}, and each value is a category. {advice}")
        elif others and others == self.having(kind.NUMBER, others):
            self._remark(others, f"has another decimal mark, {_AS_TEXT}. Use one mark throughout.")
        if self.seen & kind.CODE or not self._all_are(others, "number"):
            return None
        if mark is None:
            self.doubt = _Doubt(self.ambiguous[0], f"{_AMBIGUOUS}, {_AS_TEXT}. {_name_the_mark()}")
            return None
        if currencies := self.currencies()[1:]:
            self.doubt = _Doubt(currencies[0], f"is in another currency, {_AS_TEXT}. Convert them to one.")
            return None
        if mark == self._survey.sep == "," and not self._survey.options.decimal:
            advice = f"If so, give {option('decimal', ',')}; if it is text, {option('decimal', '.')}."
            self._remark(self.having(kind.HAS_COMMA), f"is taken to have a decimal comma. {advice}")
        whole = not self.seen & (kind.FLOAT | kind.HAS[mark])
        if whole and self.seen & kind.LONG:  # these are codes, whose last digits a float would lose
            self.doubt = None
            return None
        return ColumnType(pa.int64() if whole else pa.float64(), self.seen, spelling=mark)

    def _dates(self, patterns: dict[int, str]) -> ColumnType | None:
        most = max(map(self._values_with, patterns))
        best = [bit for bit in patterns if self._values_with(bit) == most]
        pattern, good = patterns[best[0]], self.having(best[0], self.values)
        mostly = 2 * self._values_with(_ANY_DATE) > self._count(self.values)
        if best[0] != kind.GIVEN_DATE and (best[1:] or "%y" in pattern):
            if mostly:
                self._unread_dates = f"Give {' or '.join(option('date_format', patterns[b]) for b in best)}."
                why = "has a year of two digits" if "%y" in pattern else "may have the day or the month first"
                self._remark(good, f"{why}, {_AS_TEXT}. {self._unread_dates}")
            return None
        zone = kind.ZONE * (2 * self._count(self.having(kind.ZONE, good)) > most)
        others = [each for each in self.values if each not in good or each & kind.ZONE != zone]
        if not self._all_are(others, "date"):
            if mostly and others:
                self._unread_dates = "Correct or empty the cells that are not dates in one form."
                self._remark(others, f"is not a date like the others, {_AS_TEXT}. {self._unread_dates}")
            return None
        seen = self.seen & ~(kind.HAS_POINT | kind.HAS_COMMA)
        return ColumnType(kind.date_type(seen, self._zones), seen, _NO_VALUE | kind.NAN, pattern)

    def _all_are(self, others: list[int], what: str) -> bool:
        """Whether there are values, and no `others` among them. Says so if a few others spoil the column."""
        n_others = self._count(others)
        n_good = self._count(self.values) - n_others
        if others and (4 * n_others <= n_good or n_others == 1 < n_good):
            self._remark(
                others,
                f"is not a {what}, {_AS_TEXT}, though {n_good:,} of its {_cells(n_good + n_others)} are "
                f"{what}s. Correct or empty the others to get {what}s, or name them in {option('missing')}.",
            )
        # "none" beside a few numbers is a category.
        if others or n_good <= self._count(self.having(kind.NONE)):
            return False
        if words := self.having(kind.PLACEHOLDER):
            self._remark(
                words, f"is read as missing, in a column of {what}s ({_cells(self._count(words))} in all)."
            )
        return True

    def _values_with(self, bits: int) -> int:
        return self._count(self.having(bits, self.values))

    def _count(self, kinds: list[int]) -> int:
        return sum(map(self._counts.__getitem__, kinds))

    def _remark(self, kinds: list[int], remark: str) -> None:
        self.doubt = self.doubt or _Doubt(kinds[0], remark)


def _name_the_mark() -> str:
    return f"Give {option('decimal', ',')} or {option('decimal', '.')}."


def _cells(count: int) -> str:
    return f"{count:,} cell{'s' * (count != 1)}"


def _is_read(cells: Cells, options: ReadOptions) -> bool:
    """The text of a typed source stays as it is, but for what `date_format` and `missing` say."""
    return bool(cells.untyped or options.date_format or options.missing)


def _batches(table: pa.Table) -> list[_Stacked]:
    """Short columns are stacked, because a table may be thousands wide."""
    names, top, batches = table.column_names, 0, []
    parts = [part.columns for part in table.to_batches(4 * STACK_CELLS) if len(part)]
    for columns in parts or [list(map(contiguous, table.columns))]:
        n = len(columns[0]) if columns else 0
        others = {at: column for at, column in enumerate(columns) if type(column) is not pa.StringArray}
        texts = [at for at in range(len(columns)) if at not in others]
        step = STACK_CELLS // max(n, 1) if n <= SHORT_COLUMN_ROWS else 1
        groups = [texts[start : start + step] for start in range(0, len(texts), step)]
        stacks = [
            (g, pa.concat_arrays([columns[at] for at in g]) if g[1:] else columns[g[0]]) for g in groups
        ]
        batches.append(_Stacked(names, top, n, stacks, others))
        top += n
    return batches


def _map(work: Callable[[_Stacked], Result], batches: list[_Stacked], job: Job | None) -> list[Result]:
    if job is None or len(batches) == 1:
        return list(map(work, batches))
    return job.map(work, batches, cost=_NANOSECONDS_PER_CELL * sum(b.n_rows * len(b.names) for b in batches))
