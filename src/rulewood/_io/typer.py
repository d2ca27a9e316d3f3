"""The distinct cells of a text column, from which its type is inferred."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io.cells import Cells, Place
from rulewood._io.numbering import clean_text, distinct, values_of
from rulewood._kernels.text.tokenize import classify
from rulewood._runtime.arrays import Array, Bools, Codes, Counts
from rulewood._runtime.errors import option, warn
from rulewood._runtime.job import Job

# What R, pandas, databases and spreadsheets write where a number or a date is missing.
NO_VALUE = r"(?i:na|n/a|#n/a|null|none|\\N|nat|<na>|-|#div/0!|#value!|#num!|#ref!)"


@dataclass
class Spellings:
    """`rows` counts the rows that hold each value. `doubt` is a value's position, and what to say of it."""

    values: pa.StringArray
    rows: Counts
    doubt: tuple[int, str] | None = None
    _matches: dict[str, Bools] = field(default_factory=dict)

    @classmethod
    def of(cls, raw: pa.StringArray, rows: Counts) -> "Spellings":
        return cls(cls.cleaned(raw), rows)

    @staticmethod
    def cleaned(raw: pa.StringArray) -> pa.StringArray:
        values = clean_text(raw)
        unknown = pc.equal(values, "?")
        return pc.if_else(unknown, None, values) if unknown.true_count else values

    def match(self, pattern: str) -> Bools:
        """Which values fit the whole pattern."""
        if pattern not in self._matches:
            fits = pc.match_substring_regex(self.values, f"^(?:{pattern})$")
            self._matches[pattern] = fits.fill_null(False).to_numpy(zero_copy_only=False)
        return self._matches[pattern]

    @cached_property
    def present(self) -> Bools:
        return self.values.is_valid().to_numpy(zero_copy_only=False)

    @cached_property
    def has_digits(self) -> bool:
        """Whether any value may be a number or a date, which spares most text columns all other tests."""
        return bool(self.match(r"(?s).*\d.*|[-+]?(?i:inf|infinity)").any())

    def only(self, chosen: Bools) -> pa.StringArray:
        """The values, with null for those not chosen."""
        return self.values if chosen.all() else pc.if_else(chosen, self.values, None)

    def remark(self, about: Bools, remark: str) -> None:
        """Note a warning about the first of some values, unless one is noted already."""
        if self.doubt is None:
            self.doubt = int(about.argmax()), remark

    def all_are(self, good: Bools, kind: str) -> bool:
        """Whether the `good` values make this a column of `kind`; says so if a few others prevent it."""
        others = self.present & ~good
        if not others.any() or not good.any():
            return bool(good.any())
        n_good, n_others = int(self.rows[good].sum()), int(self.rows[others].sum())
        if not (words := others & ~self.match(NO_VALUE)).any() and (good.sum() > 2 or n_good > n_others):
            self.remark(others, read_as_missing(kind, n_others))
            return True
        if 4 * n_others <= n_good or n_others == 1 < n_good:
            self.remark(
                words,
                f"is not a {kind}, so the column is read as text, though {n_good:,} of its "
                f"{_cells(n_good + n_others)} are {kind}s. Correct or empty the others to get {kind}s.",
            )
        return False


def read_as_missing(kind: str, count: int) -> str:
    return f"is read as missing, in a column of {kind}s ({_cells(count)} in all)."


def _cells(count: int) -> str:
    return f"{count:,} cell{'s' * (count != 1)}"


_SIGN = "[-+−]?"
_SPACERS = " \u00a0\u202f\u2009'’"
_INTEGER = r"-?\d+"
_EITHER_WAY = _SIGN + r"[1-9]\d{0,2}[.,]\d{3}"
_LEADING_ZERO = r"0\d+"
_DIGITS = rf"[.,]?\d[\d.,{_SPACERS}]*"
_CURRENCY = r"(?:[A-Z]{0,3}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|BRL|SEK|NOK|DKK|PLN|Rs\.?)"
# Without a space before it only a known unit counts, because "1st" and "85123A" are no amounts.
_KNOWN_UNIT = (
    r"(?:[%‰]|°[CF]?|[kmcµn]?[mg][²³23]?|[mcd]?l|m?L|[mµn]?s|h|hrs?|min|sec|yrs?|(?:day|week|month|year)s?"
    r"|lbs?|oz|ft|in|mi|mph|km/h|m/s|k?W|kWh|[kMG]?Hz|[kKMGT][bB]|k?cal|cc|hp|pcs|K[gm]|KG|k)"
)
_AMOUNT = (
    rf"\({_CURRENCY}?{_DIGITS}\)|{_DIGITS}-|{_SIGN}{_CURRENCY}[{_SPACERS}]?{_SIGN}{_DIGITS}[kKMB]?"
    rf"|{_SIGN}{_DIGITS}(?:{_CURRENCY}|{_KNOWN_UNIT})"
)
_NUMBER_AND_WORD = rf"{_SIGN}{_DIGITS}[{_SPACERS}](?P<unit>\pL[\pL/²³.]{{0,11}})"


def _spelling(mark: str) -> str:
    other = "," if mark == "." else "."
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{other}{_SPACERS}]\d{{3}})+|[1-9]\d?(?:[{other}]\d\d)+[{other}]\d{{3}}"
    return rf"{_SIGN}(?:(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?|(?i:inf|infinity|nan))"


_SPELLINGS = {mark: _spelling(mark) for mark in ".,"}
# All that this module takes for a number, or remarks on.
ANY_NUMBER = "|".join([*_SPELLINGS.values(), _AMOUNT, _NUMBER_AND_WORD.replace("?P<unit>", "")])


@dataclass(frozen=True)
class DecimalMarks:
    """What is known of the decimal mark: the one `given`, the one `shown` by the table, and the separator."""

    given: str | None
    shown: str | None
    sep: str | None

    @property
    def point_is_decimal(self) -> bool:
        """Whether 1.234 is a fraction beyond doubt, in a column that does not show its own mark."""
        if self.given:
            return self.given == "."
        return self.sep in (",", None) or self.shown == "." or (self.shown is None and self.sep != ";")


def shown_mark(spellings: Spellings) -> str | None:
    """The decimal mark, if the column is numbers under only one."""
    if not spellings.has_digits or not spellings.match(r".*\d[.,]\d.*").any():
        return None
    point, comma = (spellings.match(_SPELLINGS[mark]) for mark in ".,")
    if (point == comma).all() or 2 * (point | comma).sum() <= spellings.present.sum():
        return None
    return "." if (point >= comma).all() else "," if (comma >= point).all() else None


def as_numbers(spellings: Spellings, marks: DecimalMarks) -> pa.Array | None:
    """The value of each spelling, or None if the column is not numbers."""
    mark, good = ".", spellings.match(_INTEGER)
    plain = bool((good == spellings.present).all())
    if not plain:
        mark = _decimal_mark(spellings, marks)
        good = spellings.match(_SPELLINGS[mark])
        _explain_near_misses(spellings, good, marks)
    if spellings.match(_LEADING_ZERO).any() or not spellings.all_are(good, "number"):
        return None
    text = spellings.only(good)
    if not plain:
        _remark_on_ambiguity(spellings, mark, marks)
        text = pc.replace_substring_regex(text, rf"^\+|[{',' if mark == '.' else '.'}{_SPACERS}]", "")
        text = pc.replace_substring(pc.replace_substring(text, "−", "-"), ",", ".")
        if not pc.all(pc.match_substring_regex(text, f"^{_INTEGER}$")).as_py():
            return text.cast(pa.float64())
    try:
        return text.cast(pa.int64())
    except pa.ArrowInvalid:  # whole numbers this long are codes, whose last digits a float would lose
        return None


def _decimal_mark(spellings: Spellings, marks: DecimalMarks) -> str:
    if marks.given or marks.sep == ",":
        return marks.given or "."
    if own := shown_mark(spellings):
        return own
    has_comma = spellings.match(".*,.*").any()
    if marks.sep is None and not has_comma:  # a sheet's own numbers, which were written out with a point
        return "."
    if has_comma and spellings.match(r".*\..*").any():
        return max(".,", key=lambda mark: spellings.rows[spellings.match(_SPELLINGS[mark])].sum())
    return marks.shown or ("," if has_comma else ".")


def _remark_on_ambiguity(spellings: Spellings, mark: str, marks: DecimalMarks) -> None:
    if marks.given or marks.sep == "," or shown_mark(spellings):
        return
    # A point is taken at its word, but in the files of places that write a decimal comma.
    doubtful = spellings.match(_EITHER_WAY) & (spellings.match(".*,.*") | (marks.sep == ";"))
    if doubtful.any() and (marks.shown is None or marks.sep is None):
        spellings.remark(
            doubtful,
            f"may be a fraction or a number in the thousands. {mark!r} is taken as the decimal mark; "
            f"to settle it, give {option('decimal', ',')} or {option('decimal', '.')}.",
        )


def _have_units(spellings: Spellings, chosen: Bools) -> bool:
    """Whether each has a currency or a known unit, or several share one word, as in "3 rooms"."""
    unknown = chosen & ~spellings.match(_AMOUNT)
    if not unknown.any():
        return True
    if chosen.sum() < 2 or (unknown & ~spellings.match(_NUMBER_AND_WORD)).any():
        return False
    words = pc.extract_regex(spellings.values.filter(unknown), f"^{_NUMBER_AND_WORD}$").field("unit")
    return len(pc.unique(pc.utf8_rtrim(pc.utf8_lower(words), "s."))) <= max(1, min(3, len(words) // 3))


def _explain_near_misses(spellings: Spellings, good: Bools, marks: DecimalMarks) -> None:
    others = spellings.present & ~good
    if not others.any():
        return
    amounts = others & ~spellings.match(NO_VALUE)
    if amounts.any() and _have_units(spellings, amounts):
        spellings.remark(
            amounts,
            "is not a plain number, so the column is read as text, and each value is a category. Write "
            "numbers as in -12.5, and put their unit in the column's name.",
        )
    elif not marks.given and (spellings.match(f"{_SPELLINGS['.']}|{_SPELLINGS[',']}") >= others).all():
        what = "a decimal comma, though commas separate" if marks.sep == "," else "another decimal mark"
        spellings.remark(
            others,
            f"has {what}, so the column is read as text. Use one mark throughout, and if it is a comma, "
            f"give {option('decimal', ',')}.",
        )


_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_NAMED = "(?P<month>(?i:" + "|".join(_MONTHS) + r"))[a-zA-Z]{0,6}\.?"
_YEAR, _MONTH, _DAY = r"(?P<year>\d{4})", r"(?P<month>0?[1-9]|1[0-2])", r"(?P<day>0?[1-9]|[12]\d|3[01])"
_TIME = (
    r"(?:(?:T|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d{1,9})?))?"
    r" ?(?P<half>(?i:[ap]m))?(?P<zone>Z|UTC|[-+]\d\d(?::?\d\d)?)?)?"
)
_DAY_FIRST = f"{_DAY}[-/]{_MONTH}[-/]{_YEAR}{_TIME}"
_MONTH_FIRST = f"{_MONTH}[-/]{_DAY}[-/]{_YEAR}{_TIME}"
_FORMS = (
    f"{_YEAR}[-/.]{_MONTH}[-/.]{_DAY}{_TIME}",
    rf"{_DAY}\. ?{_MONTH}\. ?{_YEAR}{_TIME}",
    _DAY_FIRST,
    _MONTH_FIRST,
    rf"{_DAY}\.?[- ]{_NAMED}[- ]{_YEAR}{_TIME}",
    f"{_NAMED} {_DAY},? {_YEAR}{_TIME}",
)
_ISO = "Write dates as in 2024-01-31."
_SHORT_YEAR = rf"(?:\d\d?/\d\d?/|{_DAY}\.(?:0\d|1[0-2])\.|\d\d?-{_NAMED}-)\d\d(?: \d\d?:.*)?"
# All that this module takes for a date, or remarks on.
ANY_DATE = re.sub(r"\?P<\w+>", "", "|".join([*_FORMS, _SHORT_YEAR]))


def as_dates(spellings: Spellings) -> pa.Array | None:
    """The date or the time of each spelling, or None if the column is not dates in one form."""
    if (spellings.match(_SHORT_YEAR) == spellings.present).all():
        spellings.remark(
            spellings.present, "has a year of two digits, so the column is read as text. " + _ISO
        )
        return None
    if not spellings.match(r".*\d{4}.*").any():
        return None
    form = max(_FORMS, key=lambda form: spellings.match(form).sum())
    good = spellings.match(form)
    if form in (_DAY_FIRST, _MONTH_FIRST) and _order_is_unclear(spellings):
        return None
    if not spellings.all_are(good, "date"):
        return None
    parts = pc.extract_regex(spellings.only(good), f"^{form}$")
    text, kind = _in_iso_form(dict(zip((field.name for field in parts.type), parts.flatten(), strict=True)))
    try:
        return text.cast(kind)
    except pa.ArrowInvalid:
        wrong = good & False
        wrong[first_failure(text, kind)] = True
        spellings.doubt = None
        spellings.remark(wrong, "is no date or time like the others, so the column is read as text.")
        return None


def _order_is_unclear(spellings: Spellings) -> bool:
    day_first, month_first = spellings.match(_DAY_FIRST), spellings.match(_MONTH_FIRST)
    if (day_first != month_first).any() or 2 * day_first.sum() <= spellings.present.sum():
        return False
    spellings.remark(day_first, "may have the day or the month first, so the column is read as text. " + _ISO)
    return True


def _in_iso_form(parts: dict[str, pa.Array]) -> tuple[pa.Array, pa.DataType]:
    def given(name: str, pattern: str = ".") -> bool:
        return bool(pc.any(pc.match_substring_regex(parts[name], pattern)).as_py())

    def two_digits(part: pa.Array) -> pa.Array:
        return pc.utf8_lpad(part.cast(pa.string()), 2, "0")

    month = parts["month"]
    if given("month", r"^\D"):
        month = pc.add(pc.index_in(pc.utf8_lower(month), pa.array(_MONTHS)), 1)
    date = pc.binary_join_element_wise(parts["year"], two_digits(month), two_digits(parts["day"]), "-")
    if not given("hour"):
        return date, pa.date32()
    hour, half = two_digits(parts["hour"]).cast(pa.int32()), pc.utf8_lower(parts["half"])
    hour = pc.if_else(pc.and_(pc.not_equal(half, ""), pc.equal(hour, 12)), 0, hour)
    hour = pc.if_else(pc.equal(half, "pm"), pc.add(hour, 12), hour)
    time = pc.binary_join_element_wise(*map(two_digits, (hour, parts["minute"], parts["second"])), ":")
    text = pc.binary_join_element_wise(date, "T", time, pc.replace_substring(parts["zone"], "UTC", "Z"), "")
    return text, pa.timestamp("ns" if given("second", r"\.\d{7}") else "us", "UTC" if given("zone") else None)


def first_failure(text: pa.Array, kind: pa.DataType) -> int:
    """The first cell that cannot be cast, given that one cannot."""
    start, stop = 0, len(text)
    while stop - start > 1:
        middle = (start + stop) // 2
        try:
            text[start:middle].cast(kind)
            start = middle
        except pa.ArrowInvalid:
            stop = middle
    return start


# A shortcut for columns in plain spellings, which types many of them at once.
#
# It gives what judging each column's distinct cells would. That costs a millisecond a column, and is left
# for the columns that need it.


# The kinds of cell, as bits. An empty cell or "?" has none.
INTEGER = 1  # -12, but not 012
POINT, COMMA = 2, 8  # 1.5 and 1,5, which show the decimal mark
UNCLEAR_POINT, UNCLEAR_COMMA = 4, 16  # 1.234, 1e3 and 1,234, which do not
NAN, DATE, TIMESTAMP, OTHER = 32, 64, 128, 256
# These two are told from OTHER by regular expressions.
PLACEHOLDER, WORD = 512, 1024

ArrowColumn: TypeAlias = pa.Array | pa.ChunkedArray


def cell_kinds(cells: ArrowColumn) -> Array:
    kinds, start = np.empty(len(cells), np.uint16), 0
    for chunk in filter(len, cells.chunks if isinstance(cells, pa.ChunkedArray) else [cells]):
        _, offsets, text = chunk.buffers()
        own, start = kinds[start : start + len(chunk)], start + len(chunk)
        bounds = np.frombuffer(offsets, np.int32, len(chunk) + 1, 4 * chunk.offset)
        classify(np.frombuffer(text or b"\0", np.uint8), bounds, own)
        if chunk.null_count:  # a null may have text behind it
            own *= chunk.is_valid().to_numpy(zero_copy_only=False)
    return kinds


def with_iso_dates(text: ArrowColumn) -> ArrowColumn:
    """Dates or timestamps if all the cells are written as in 2024-01-31T10:00:00; else the text."""
    for kind in (pa.date32(), pa.timestamp("us"), pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):
            text[:100].cast(kind)  # failing is slow, so fail on few
            return text.cast(kind) if text.null_count < len(text) else text
    return text


class PlainColumns:
    """Equally long columns of text, laid end to end. `kinds` has a row for each."""

    def __init__(self, columns: Sequence[ArrowColumn]) -> None:
        self._cells = columns[0]
        if len(columns) > 1:
            self._cells = pa.concat_arrays(
                [chunk for each in columns for chunk in getattr(each, "chunks", [each])]
            )
        kinds = cell_kinds(self._cells)
        if len(columns) > 1 and (others := kinds == OTHER).any():
            kinds[others] = _other_kinds(self._cells.filter(pa.array(others)))
        self.kinds = kinds.reshape(len(columns), -1)
        self._seen = np.bitwise_or.reduce(self.kinds, axis=1)
        # Placeholders are missing values where most cells are something else.
        gaps = np.flatnonzero(self._seen & PLACEHOLDER)
        few = 2 * self._count(PLACEHOLDER, gaps) < np.count_nonzero(self.kinds[gaps], axis=1)
        self._seen[gaps[few]] ^= PLACEHOLDER
        self._is_text = self._surely_text() if len(columns) > 1 else np.zeros(1, bool)

    def marks_shown(self) -> set[str]:
        shown = {
            ".": self._only(INTEGER | UNCLEAR_POINT | NAN, POINT),
            ",": self._only(INTEGER | UNCLEAR_COMMA, COMMA),
        }
        return {mark for mark, columns in shown.items() if columns.any()}

    def irregular(self) -> list[int]:
        """The columns that may show a decimal mark which `marks_shown` does not know of."""
        plain = [INTEGER | POINT | UNCLEAR_POINT | NAN, INTEGER | COMMA | UNCLEAR_COMMA, DATE | TIMESTAMP]
        regular = np.any([self._is_text, *(self._only(0, kinds) for kinds in plain)], axis=0)
        return list(np.flatnonzero(~regular).tolist())

    def typed(self, marks: DecimalMarks) -> Iterator[tuple[int, ArrowColumn]]:
        """The columns that the shortcut serves, with their positions."""
        points = POINT | (UNCLEAR_POINT if marks.point_is_decimal else 0)
        commas = COMMA | (UNCLEAR_COMMA if marks.given else 0)
        ways: list[tuple[Bools, Callable[[ArrowColumn], ArrowColumn]]] = [
            (self._only(0, INTEGER), lambda text: text.cast(pa.int64())),
            (self._only(0, DATE), lambda text: text.cast(pa.date32())),
            (self._only(DATE, TIMESTAMP), lambda text: text.cast(pa.timestamp("us"))),
        ]
        if marks.given != ",":
            floats = self._only(INTEGER | UNCLEAR_POINT | NAN, points) | (self._seen == INTEGER | NAN)
            ways.append((floats, lambda text: text.cast(pa.float64())))
        if marks.given == "," or not (marks.given or marks.sep == ","):
            floats = self._only(INTEGER | UNCLEAR_COMMA, commas)
            ways.append((floats, lambda text: pc.replace_substring(text, ",", ".").cast(pa.float64())))
        for chosen, convert in ways:
            if chosen.any():
                try:
                    yield from self._split(chosen, convert(self._filled(chosen)))
                except pa.ArrowInvalid:  # the 30th of February
                    continue
        if self._is_text.any():
            values, codes = distinct(self._chosen(self._is_text))
            yield from self._split(self._is_text, values_of(Spellings.cleaned(values), codes))

    def _only(self, allowed: int, needed: int) -> Bools:
        """Which columns hold one of the `needed` kinds, and besides them only `allowed` ones."""
        return np.asarray((self._seen & needed > 0) & (self._seen | allowed | needed == allowed | needed))

    def _count(self, kind: int, columns: Array) -> Array:
        return np.asarray(np.count_nonzero(self.kinds[columns] == kind, axis=1))

    def _surely_text(self) -> Bools:
        """No numbers or dates at all, or too many words for them to be typing errors."""
        text = self._seen | WORD | PLACEHOLDER | NAN == WORD | PLACEHOLDER | NAN
        mixed = np.flatnonzero(~text & (self._seen & WORD > 0))
        words = self._count(WORD, mixed)
        text[mixed] = (words > 1) & (5 * words > np.count_nonzero(self.kinds[mixed], axis=1))
        return np.asarray(text)

    def _chosen(self, chosen: Bools) -> ArrowColumn:
        return (
            self._cells if chosen.all() else self._cells.filter(pa.array(chosen.repeat(self.kinds.shape[1])))
        )

    def _filled(self, chosen: Bools) -> ArrowColumn:
        """The cells of these columns, with null for "?" and placeholders."""
        cells, kinds = self._chosen(chosen), self.kinds[chosen].ravel()
        missing = (kinds == 0) | (kinds == PLACEHOLDER)
        return pc.if_else(missing, None, cells) if np.count_nonzero(missing) > cells.null_count else cells

    def _split(self, chosen: Bools, cells: ArrowColumn) -> Iterator[tuple[int, ArrowColumn]]:
        n = self.kinds.shape[1]
        for at, position in enumerate(np.flatnonzero(chosen).tolist()):
            # A copy, because a pickled slice takes its whole buffer along.
            yield position, cells if len(cells) == n else pa.concat_arrays([cells.slice(at * n, n)])


def _other_kinds(cells: pa.Array) -> Array:
    values, codes = distinct(cells)
    spellings = Spellings.of(values, np.ones(len(values), np.int64))
    kinds = np.where(spellings.match(f"{ANY_NUMBER}|{ANY_DATE}") | ~spellings.present, OTHER, WORD)
    kinds[spellings.match(NO_VALUE)] = PLACEHOLDER
    return np.asarray(kinds[codes])


_CELLS_AT_ONCE = 1 << 17
_NANOSECONDS_PER_CELL = 60
_MOST_WARNINGS = 20


def type_columns(cells: Cells, *, decimal: str | None = None, job: Job | None = None) -> pa.Table:
    """The table with each untyped column as integers, floats, dates, timestamps or clean text.

    An empty cell or "?" is null. What is in doubt gets a warning that names a cell.
    """
    table = cells.table
    if not cells.untyped or not len(table):
        return table
    columns, names = table.columns, table.column_names
    texts = [position for position, kind in enumerate(table.schema.types) if kind == pa.string()]
    step = max(1, _CELLS_AT_ONCE // len(table))
    cost = _NANOSECONDS_PER_CELL * len(table) * len(texts) if job else 0
    job = job or Job("reading", 1, False)
    groups = job.map(
        lambda start: _ColumnGroup([columns[position] for position in texts[start : start + step]]),
        range(0, len(texts), step),
        cost=cost,
    )
    marks = DecimalMarks(decimal, _agreed(mark for group in groups for mark in group.marks_shown), cells.sep)
    typed = chain.from_iterable(job.map(lambda group: group.typed(marks), groups, cost=cost))
    doubtful = []
    for position, (column, doubt) in zip(texts, typed, strict=True):
        if doubt is not None:
            doubtful.append(names[position])
            if len(doubtful) <= _MOST_WARNINGS:
                cell = columns[position][doubt.row].as_py().strip()
                warn(f"{cells.place(doubt.row)}, column {names[position]!r}: {cell!r:.60} {doubt.remark}")
        columns[position] = column
    if more := doubtful[_MOST_WARNINGS:]:
        warn(f"{len(more):,} more columns have such cells: {', '.join(more[:50])}{'...' * (len(more) > 50)}.")
    return pa.Table.from_arrays(columns, names)


def typed_spellings(
    columns: Sequence[Spellings], sep: str | None, decimal: str | None = None
) -> list[pa.Array]:
    """For each column of one table, the typed value of each distinct cell. Follow with `warn_doubt`."""
    marks = DecimalMarks(decimal, _agreed(map(shown_mark, columns)), sep)
    return [_typed_values(spellings, marks) for spellings in columns]


def warn_doubt(spellings: Spellings, place: str) -> None:
    if spellings.doubt is not None:
        position, remark = spellings.doubt
        warn(f"{place}: {spellings.values[position].as_py()!r:.60} {remark}")


class _Doubt(NamedTuple):
    row: int
    remark: str


class _ColumnGroup:
    """The columns that one task types. The table's decimal mark is agreed between its two steps."""

    def __init__(self, columns: list[pa.ChunkedArray]) -> None:
        self._columns, self._plain = columns, PlainColumns(columns)
        self._irregular = {position: _spellings_of(columns[position]) for position in self._plain.irregular()}
        shown = (shown_mark(spellings) for spellings, _ in self._irregular.values())
        self.marks_shown = {*self._plain.marks_shown(), *shown}

    def typed(self, marks: DecimalMarks) -> list[tuple[ArrowColumn, _Doubt | None]]:
        plain = dict(self._plain.typed(marks))
        gaps = self._plain.kinds == PLACEHOLDER
        counts, rows = np.count_nonzero(gaps, axis=1).tolist(), gaps.argmax(axis=1).tolist()
        typed: list[tuple[ArrowColumn, _Doubt | None]] = []
        for position in range(len(self._columns)):
            if (column := plain.get(position)) is None:
                typed.append(self._by_spellings(position, marks))
            elif counts[position] and column.type != pa.string():
                kind = "date" if pa.types.is_temporal(column.type) else "number"
                typed.append((column, _Doubt(rows[position], read_as_missing(kind, counts[position]))))
            else:
                typed.append((column, None))
        return typed

    def _by_spellings(self, position: int, marks: DecimalMarks) -> tuple[ArrowColumn, _Doubt | None]:
        spellings, codes = self._irregular.get(position) or _spellings_of(self._columns[position])
        column, doubt = values_of(_typed_values(spellings, marks), codes), spellings.doubt
        return column, None if doubt is None else _Doubt(int((codes == doubt[0]).argmax()), doubt[1])


def _spellings_of(column: pa.ChunkedArray) -> tuple[Spellings, Codes]:
    values, codes = distinct(column)
    return Spellings.of(values, _rows_of(codes, len(values))), codes


def _rows_of(codes: Codes, n_values: int) -> Counts:
    return np.bincount(codes + 1, minlength=n_values + 1)[1:]


def _agreed(marks: Iterable[str | None]) -> str | None:
    """One column's "1,5" tells what another's "1.234" means."""
    shown = set(marks) - {None}
    return shown.pop() if len(shown) == 1 else None


def _typed_values(spellings: Spellings, marks: DecimalMarks) -> pa.Array:
    if not spellings.has_digits:
        return spellings.values
    for _, values in PlainColumns([spellings.values]).typed(marks):
        return values
    if (numbers := as_numbers(spellings, marks)) is not None:
        return numbers
    dates = as_dates(spellings)
    return spellings.values if dates is None else dates


def warn_of_text_dates(
    column: pa.Array | pa.ChunkedArray, name: str, place: Place, *, declared: bool = False
) -> None:
    """For the formats that are typed batch by batch, where day and month cannot be told apart safely."""
    if column.type != pa.string():
        return
    cells = {row: cell for row, cell in enumerate(column[:50].to_pylist()) if cell}
    dates = declared or all(re.fullmatch(ANY_DATE, cell) for cell in cells.values())
    if cells and dates and with_iso_dates(pc.utf8_trim_whitespace(column[:50])).type == pa.string():
        row, cell = next(iter(cells.items()))
        warn(
            f"{place(row)}, column {name!r}: {cell!r:.60} looks like a date, but is read as text. In this "
            "format, write dates as in 2024-01-31."
        )
