"""What the first lines of a file show: its separator, its header, and the rows that are no data."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import dropwhile, filterfalse, islice, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io.cells import Numbered, Request, folded, stand_in_name, tidy_name
from rulewood._io.files import suffix_of
from rulewood._io.spellings import NO_VALUE
from rulewood._io.tokenize import TextBlock, TextRows
from rulewood._runtime.arrays import Bools, arrow_texts
from rulewood._runtime.errors import InputError, LimitError, option, warn

Row = list[str]

SAMPLE_ROWS = 100
MAX_COLUMNS = 200_000
_MOST_SUBHEADINGS = 3
_WORDLESS = re.compile(r"\(\D+\)|\[\D+\]|[-:+= ]*")
TOTAL = re.compile(r"(?:(?i:(?:grand |sub-?)?(?:total[es]?|totaal|sum|summe|gesamt(?:ergebnis)?)):?|All)")
_AMOUNT = re.compile(r"[-+(]?(?:[$€£¥₹] ?|[A-Z]{3} )?-?[.,]?\d[\d.,' ]*(?:[$€£¥₹]|(?<= )[A-Z]{3})?\)?")
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?")
_NUMBERS = re.compile(r"(?:(?:[-\d.,?]++|NA)\n?)*+")
_DATE = re.compile(r"\d{1,4}[-./]\d\d?[-./]\d{1,4}(?:[T ].*)?|\d\d?:\d\d.*")
_NO_VALUE = re.compile(rf"{NO_VALUE}|nan|NaN|")
# A wide table is judged by this many columns at each end.
_COLUMNS_AT_EACH_END = 30

SEPARATORS = ",;\t|"
LINE = "\n"  # as a separator, it leaves a line whole
_ALIGNED_NUMBERS = re.compile(r"[-\d.?]+  +[-\d.?]+")
_QUOTED = '""'


@dataclass(frozen=True)
class Evidence:
    """`alike` counts the cells that are like those below them, `unlike` those that stand out, and `unsure`
    the rest. `chance` estimates how likely a row of data is to stand out so much, and `gaps` to be so empty.
    """

    alike: int
    unlike: int
    chance: float
    unsure: int = 0
    gaps: float = 1

    @property
    def of_subheading(self) -> bool:
        if self.unsure:  # a name beside one word where a number belongs is still data
            return self.chance == 0 and self.unlike > max(self.unsure, 1)
        return self.unlike > 0 and self.chance * self.gaps < 0.001

    @property
    def of_names(self) -> bool:
        return self.chance < 0.01

    @property
    def of_data(self) -> bool:
        return self.alike > self.unlike and self.chance > 0


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_number_or_date(cell: str) -> bool:
    return is_number(cell) or _DATE.fullmatch(cell) is not None


def chance_of_new_value(values: Sequence[str]) -> float:
    """The Good-Turing estimate that one more value is none of these."""
    once = sum(count == 1 for count in Counter(values).values())
    return (once + 1) / (len(values) + 1)


def ascend(cells: Sequence[str]) -> bool:
    """Whether these are two or more rising numbers, as those that name columns are."""
    return len(cells) > 1 and all(a < b for a, b in pairwise(map(_value, cells)))


def weigh(row: Row, body: Sequence[Row]) -> Evidence:
    filled = list(filter(None, row))
    if any(map(is_number, filled[-1:])) and _numbers_its_columns(
        list(dropwhile(lambda cell: not is_number(cell), filled))
    ):
        return Evidence(0, len(row), 0)
    # Files joined end to end repeat their header, perhaps after a byte-order mark.
    body = [below for below in body if [below[0].lstrip("\ufeff"), *below[1:]] != row]
    positions = range(len(row))
    alike, unlike, unsure, chance, gaps = 0, 0, 0, 1.0, 1.0
    for position in {*positions[:_COLUMNS_AT_EACH_END], *positions[-_COLUMNS_AT_EACH_END:]}:
        cell = row[position]
        column = [below[position] for below in body if position < len(below)]
        gaps *= 1 if cell else (column.count("") + 1) / (len(column) + 1)
        if _NO_VALUE.fullmatch(cell) or not (column := list(filterfalse(_NO_VALUE.fullmatch, column))):
            continue
        if _is_alike(cell, column):
            alike += 1
        elif not is_number_or_date(cell) and _mostly_numbers(column):
            unlike, chance = unlike + 1, 0
        elif (new := chance_of_new_value(column)) < 0.3:
            unlike, chance = unlike + 1, chance * new
        else:
            unsure += 1
    return Evidence(alike, unlike, chance, unsure, gaps)


def _mostly_numbers(column: list[str]) -> bool:
    n_numbers = sum(count for value, count in Counter(column).items() if is_number_or_date(value))
    return n_numbers > 0.8 * len(column)


def _numbers_its_columns(numbers: list[str]) -> bool:
    """As in pandas' "0,1", or "1,2,3", or years, to the end of the row."""
    first = 0 if numbers[:1] == ["0"] else 1
    counting = len(numbers) > first + 1 and numbers == list(map(str, range(first, first + len(numbers))))
    return counting or (ascend(numbers) and all(re.fullmatch(r"(?:19|20)\d\d", year) for year in numbers))


def _is_alike(cell: str, column: list[str]) -> bool:
    if cell in column:
        return True
    if not is_number(cell):
        own = shape(cell)
        return own != cell and 2 * sum(shape(value) == own for value in column[:20]) > len(column[:20])
    values = [value for value in map(_value, filter(is_number, column)) if math.isfinite(value)]
    if not values:
        return False
    reach = 3 * (max(values) - min(values))
    fractions = "." in cell and any("." in value for value in column)
    return fractions or min(values) - reach <= _value(cell) <= max(values) + reach or _as_long(cell, column)


def _as_long(cell: str, column: list[str]) -> bool:
    """The first of ids in order may lie outside the range of the few below it."""
    return len(set(column)) == 1 and len(cell) == len(column[0]) > 2


def shown_mark(body: Sequence[Row]) -> str | None:
    """The one decimal mark that the numbers show: one column's 1,5 tells what another's 1.234 means."""
    columns = ["\n".join(filter(None, column)) for column in islice(zip(*body, strict=False), 1000)]
    numbers = "\n".join(column for column in columns if _NUMBERS.fullmatch(column))
    marks = set(re.findall(r"(?m)^-?\d+([.,])(?:\d\d?|\d{4,}|(?<=\b0.)\d{3})$", numbers))
    return marks.pop() if len(marks) == 1 else None


def shape(cell: str) -> str:
    """The cell with # for each run of digits."""
    return re.sub(r"\d+", "#", cell)


def _value(number: str) -> float:
    try:
        return float(number.replace(",", "."))
    except ValueError:
        return math.nan


@dataclass(frozen=True)
class HeaderRow:
    """Row `position` of the sample. `cells` is empty where a column has no name.

    A table without a header has the position -1, and the cells "column_1", "column_2" and so on.
    """

    position: int
    cells: Row
    hints_found: int = 0

    @cached_property
    def names(self) -> list[str]:
        return [tidy_name(cell) or stand_in_name(column) for column, cell in enumerate(self.cells)]

    @property
    def width(self) -> int:
        """Up to the last column that has a name."""
        return reach(self.cells)

    def fit(self, rows: Sequence[Row]) -> float:
        """The share of the rows below that have a cell for each name, and no text beyond the header."""
        width, body = self.width, rows[self.position + 1 :]
        fitting = sum(len(row) >= width and reach(row) <= len(self.cells) for row in body)
        return fitting / len(body) if body else 1


def find_header(rows: Sequence[Row], hints: Sequence[str], stated: bool | None = None) -> HeaderRow:
    """The first row with most of the `hints`; without any, the first row that is no title.

    `stated` is the user's `header` option, which leaves nothing to find.
    """
    wanted = {folded(hint) for hint in hints}
    if stated is False:
        width = max(map(reach, rows))
        cells = [stand_in_name(position) if position < width else "" for position in range(len(rows[0]))]
        return HeaderRow(-1, cells, len(wanted.intersection(cells)))
    found = [len(wanted.intersection(map(folded, set(row)))) if wanted else 0 for row in rows]
    position = 0
    if not stated:
        best, plain = found.index(max(found)), _first_below_titles(rows)
        # One name may well be a value too, so it does not outweigh a likely header above it.
        position = best if found[best] > 1 or (found[best] and _is_better(rows, best, plain)) else plain
    longest = max([reach(rows[position]), *map(len, rows[position + 1 :])])
    return HeaderRow(position, rows[position][:longest], found[position])


def warn_if_unsure(header: HeaderRow, rows: Sequence[Row], place: Numbered) -> None:
    """A row of data that is taken for the header would be lost without a word."""
    position, shown = header.position, ", ".join(header.cells[:5])
    evidence = weigh(header.cells, rows[position + 1 :])
    if _may_head(rows, position - 1) and not (evidence.of_names or header.hints_found):
        warn(
            f"{place(position)} is taken as the header ({shown:.80}), and the line above it as a title. If "
            f"so, give {_first_row_is_header(place, position)}; if that line is the header, give "
            f"{_first_row_is_header(place, position - 1)}."
        )
    elif evidence.of_data:
        warn(
            f"{place(position)} is taken as the header, but looks like data ({shown:.80}). If it is data, "
            f"give {_no_header(place, position)}; if it is the header, "
            f"{_first_row_is_header(place, position)}."
        )


def advice_on_header(header: HeaderRow, rows: Sequence[Row], place: Numbered) -> str:
    """What to add when a column cannot be found under a header that was guessed."""
    position, advice = header.position, ""
    if not header.hints_found and not weigh(header.cells, rows[position + 1 :]).of_names:
        advice += (
            f" If the file has no header, give {_no_header(place, position)}: its columns are then column_1, "
            "column_2 and so on."
        )
    if position > 0:
        advice += f" If the first row is the header, give {option('header', True)}."
    return advice


def _no_header(place: Numbered, position: int) -> str:
    return _with_skip_rows(option("header", False), place, position)


def _first_row_is_header(place: Numbered, position: int) -> str:
    return _with_skip_rows(option("header", True), place, position)


def _with_skip_rows(options: str, place: Numbered, position: int) -> str:
    return f"{option('skip_rows', place.number(position) - 1)} and {options}" if position else options


def check_width(columns: int, place: str) -> None:
    if columns > MAX_COLUMNS:
        raise LimitError(
            f"{place}: {columns:,} columns are more than the limit of {MAX_COLUMNS:,}. Data this wide is "
            "better kept as baskets or as a log."
        )


def reach(row: Row) -> int:
    """The number of cells up to the last that is not empty."""
    length = len(row)
    while length and not row[length - 1]:
        length -= 1
    return length


def _filled(row: Row) -> int:
    return len(row) - row.count("")


def _is_better(rows: Sequence[Row], position: int, plain: int) -> bool:
    """Whether the row that holds one hint is as good a header as row `plain`."""
    if position < plain:
        return _filled(rows[position]) > 1 or (
            position == plain - 1 and _may_head(rows, position, alone=True)
        )
    return _filled(rows[position]) > _filled(rows[plain]) and _reads_as_names(rows, position)


def _may_head(rows: Sequence[Row], position: int, *, alone: bool = False) -> bool:
    """Whether a row with gaps, such as "name,,,", is as wide as the table.

    With `alone`, the row below it must not read as a header instead.
    """
    if position < 0 or len(rows[position]) < reach(rows[position + 1]) or rows[position][0].startswith("# "):
        return False
    return not (alone and weigh(rows[position + 1], rows[position + 2 :]).of_names)


def _first_below_titles(rows: Sequence[Row]) -> int:
    """A title is narrower or emptier than the table. It is skipped only if what follows reads as a header,
    because a header above ragged rows looks much the same."""
    lengths = Counter(len(row) for row in rows if len(row) > 1)
    if not lengths:
        return next((position for position, row in enumerate(rows) if not row[0].startswith("# ")), 0)
    usual = max(lengths, key=lambda length: (lengths[length], length))
    fullest = max(_filled(row) for row in rows if len(row) <= usual)
    for position, row in enumerate(rows[:-1]):
        if _may_be_title(row, fullest) or _groups_columns(rows, position):
            continue
        if position == 0 or (_reads_as_names(rows, position) and HeaderRow(position, row).fit(rows) > 0.5):
            return position
        # Data starts here, so the header is the row above, below any titles.
        return position - 1 if _may_head(rows, position - 1, alone=True) else 0
    return 0


def _may_be_title(row: Row, fullest: int) -> bool:
    if not row[0] and all(row[1:]) and len(row) >= fullest:  # only the row names have no name
        return False
    if any(map(is_number_or_date, row[:1])) and len(row) >= fullest and _filled(row) > 1:  # data with gaps
        return False
    return 2 * _filled(row) <= fullest or len(row) < fullest or (row[0].startswith("# ") and not all(row))


def _groups_columns(rows: Sequence[Row], position: int) -> bool:
    """Whether a row with gaps stands over a fuller one that puts words above a column of numbers."""
    upper, lower, body = rows[position], rows[position + 1], rows[position + 2 :]
    if all(upper[1 : reach(lower)]) or _filled(lower) <= _filled(upper) or not body:
        return False
    numbers = any(all(map(is_number, column)) for column in zip(*body, strict=False))
    return numbers and _reads_as_names(rows, position + 1)


def _reads_as_names(rows: Sequence[Row], position: int) -> bool:
    """Names are distinct, are words or rising numbers, and do not come back in their own columns."""
    row = rows[position]
    names = [cell for cell in row if cell]
    if len(set(names)) < len(names):
        return False
    pairs = [(name, cell) for below in rows[position + 1 :] for name, cell in zip(row, below, strict=False)]
    only_titles_above = all(_filled(above) == 1 for above in rows[:position])
    numbers = list(filter(is_number, names))
    wordy = not numbers or (only_titles_above and ascend(numbers) and not is_number(names[0]))
    return wordy and not any(name and name == cell for name, cell in pairs)


def first_row_of_data(
    header: HeaderRow, rows: Sequence[Row], place: Numbered, request: Request, labels: Sequence[int]
) -> int:
    """Below the header may stand units, types or a ruled line: rows with no cell like its column's.

    `labels` are the positions of a log's id and item, or of a basket. A row that has those stays.
    """
    first = header.position + 1
    while 0 < first <= header.position + _MOST_SUBHEADINGS and len(body := rows[first + 1 :]) > 1:
        row = rows[first] + [""] * (header.width - len(rows[first]))
        # "1" may be a unit, but a row that is mostly numbers is data.
        start = row[:_COLUMNS_AT_EACH_END]
        if 2 * sum(map(is_number_or_date, start)) >= _filled(start) or row in (header.cells, *body):
            break
        evidence = weigh(row, body)
        if evidence.alike or not (_is_ruled(row, body) or evidence.of_subheading):
            break
        # It may be data after all, if the user insists or it makes a log's row.
        doubtful = evidence.chance > 0 and evidence.of_subheading and first == header.position + 1
        if (doubtful and request.options.header) or _has_cells(row, labels):
            warn(f"{place(first)} is read as data, but is unlike the other rows. If it is none, delete it.")
            break
        insist = _with_skip_rows(option("header", True), place, header.position)
        keep = f" If it is data, give {insist}." if doubtful else ""
        warn(f"{place(first)} holds units or dashes or other headings, not data, and is left out.{keep}")
        first += 1
    return first


def _is_ruled(row: Row, body: Sequence[Row]) -> bool:
    """Whether it has only dashes and units in brackets. "+" and "(none)" are values too, so a line must be
    longer, and a unit must stand above numbers."""
    if not all(map(_WORDLESS.fullmatch, row)) or any(all(map(_WORDLESS.fullmatch, below)) for below in body):
        return False
    columns = zip(row, *body, strict=False)
    return not any("-" in below for below in body) and any(
        top and (any(map(is_number, values)) or top[:2] in ("--", "==", ":-")) for top, *values in columns
    )


def _has_cells(row: Row, positions: Sequence[int]) -> bool:
    cells = (row[position] if position < len(row) else "" for position in positions)
    return bool(positions) and not any(map(_WORDLESS.fullmatch, cells))


def may_end_in_total(block: TextBlock) -> bool:
    data = bytes(block.data[-(1 << 20) :]).rstrip()
    last = data[max(data.rfind(b"\n"), 0) :]
    return TOTAL.search(last.decode("latin-1")) is not None


def without_total(records: TextRows, labels: Sequence[int] = (), *, of_baskets: bool = False) -> TextRows:
    """A last row of "Total" and numbers is a sum if it has gaps, adds up the rows above it, or ends baskets.

    `labels` are the positions of a log's id and item: a row that has those is data.
    """
    if len(records) < 2 or _has_cells(last := records.after(len(records) - 1).rows(1)[0], labels):
        return records
    word, *numbers = [cell.strip() for cell in last if cell] or [""]
    if not TOTAL.fullmatch(word) or not all(is_number(cell) or _AMOUNT.fullmatch(cell) for cell in numbers):
        return records
    above = records.after(max(len(records) - SAMPLE_ROWS, 0)).rows(SAMPLE_ROWS)[:-1]
    if of_baskets:
        is_total = bool(numbers) and word != "All"
    elif word == "All":  # what pandas calls a total, but a value too
        is_total = _sums_reached(above, last) == {True}
    else:
        is_total = _filled(last) < _filled(above[-1]) or True in _sums_reached(above, last)
    if not is_total:
        return records
    warn(f"{records.place(len(records) - 1)} is a row of totals, and is left out.")
    return replace(records, offsets=records.offsets[:-1])


def _sums_reached(above: Sequence[Row], last: Row) -> set[bool]:
    """Whether each number of the last row reaches its column's sum, of which `above` may be only a part."""
    if len(above) < 2:
        return set()
    sums = (np.nansum(list(map(_amount, column))) for column in zip(*above, strict=False))
    pairs = zip(sums, (_amount(cell, largest=True) for cell in last), strict=False)
    return {bool(0.99 * least <= total) for least, total in pairs if least > 0 and not math.isnan(total)}


def _amount(cell: str, *, largest: bool = False) -> float:
    """Without its currency. 1,234 is a fraction, unless the `largest` reading is wanted."""
    grouping = r"[.,](?=\d{3})" if largest else "[.,](?=.*[.,])"
    return _value(re.sub(rf"[^-\d.,]|{grouping}", "", cell)) if _AMOUNT.fullmatch(cell) else _value(cell)


def repeats_header(headings: Iterable[tuple[int, pa.Array, str]], n_rows: int) -> Bools:
    """Files joined end to end repeat their header, perhaps after a byte-order mark.

    `headings` has the position, cells and name of some columns.
    """
    repeats = np.ones(n_rows, bool)
    for position, cells, name in headings:
        same = pc.equal(pc.utf8_ltrim(cells, "\ufeff") if position == 0 else cells, arrow_texts([name])[0])
        if not same.true_count:
            return np.zeros(n_rows, bool)
        repeats &= same.fill_null(False).to_numpy(zero_copy_only=False)
    return repeats


@dataclass(frozen=True)
class TableStart:
    """The first rows as one separator splits them."""

    sep: str
    records: TextRows
    rows: list[Row]
    header: HeaderRow
    quotes_fit: bool

    def is_likely(self) -> bool:
        return self._is_split() and (self.quotes_fit or self.header.hints_found > 0)

    def _is_split(self) -> bool:
        """A header may name only its first column, as "name,,," does."""
        return self.header.width > 1 or (
            len(self.header.cells) > 1 and any(any(row[1:]) for row in self.rows)
        )

    def merit(self) -> tuple[float, ...]:
        header = self.header
        fit = header.fit(self.rows)
        return header.hints_found, self._is_split(), fit, self.quotes_fit, -header.position, header.width


def sniff_table(sample: TextBlock, sep: str | None, request: Request) -> TableStart:
    """The separator, unless it is given, and the header."""
    start = _split(sample, sep, request) if sep else _best_split(sample, request)
    if start is None:
        sample.split(sep or ",")
        skipped = f" below the lines that {option('skip_rows')} passes over" * bool(request.options.skip_rows)
        raise InputError(f"{sample.name}: the file is empty{skipped}; a table needs at least one line.")
    return start


def _best_split(sample: TextBlock, request: Request) -> TableStart | None:
    text = sample.decode()
    present = [sep for sep in SEPARATORS if sep in text]
    starts = [start for sep in present if (start := _split(sample, sep, request))]
    if not any(map(TableStart.is_likely, starts)):
        starts += filter(None, [_blanks_or_one_column(sample, present, request)])
        return max(starts, key=TableStart.merit, default=None)
    best, *others = sorted(starts, key=TableStart.merit, reverse=True)
    if others and others[0].merit() == best.merit():
        raise InputError(
            f"{sample.name}: both {best.sep!r} and {others[0].sep!r} split the lines into columns. Say which "
            f"is the separator, as in {option('sep', best.sep)}."
        )
    if best.sep == "\t" and all(_ALIGNED_NUMBERS.match(row[0]) for row in best.rows):  # a tab among blanks
        spaced = _split(sample, " ", request)
        return spaced if spaced and len({*map(len, spaced.rows)}) == 1 else best
    return best


def _blanks_or_one_column(sample: TextBlock, present: list[str], request: Request) -> TableStart | None:
    single = _split(sample, next((sep for sep in SEPARATORS if sep not in present), LINE), request)
    spaced = _split(sample, " ", request)
    if single is None or spaced is None:
        return single
    if spaced.header.hints_found != single.header.hints_found:
        return max(single, spaced, key=TableStart.merit)
    regular = spaced.header.position <= 0 and spaced.header.fit(spaced.rows) == 1
    return spaced if regular and spaced.header.width > 2 else single


def _split(sample: TextBlock, sep: str, request: Request) -> TableStart | None:
    records, bad_line = sample.try_split(sep)
    if not len(records):
        return None
    if sep != " ":
        check_width(int(np.diff(records.offsets).min()), sample.name)
    rows = records.rows(SAMPLE_ROWS)
    header = find_header(rows, request.hints, request.options.header)
    if header.position >= 0 and _has_row_names(sample, sep, rows):
        header = replace(find_header(rows[:1], request.hints), cells=["", *rows[0]])
    return TableStart(sep, records, rows, header, bad_line is None)


def _has_row_names(sample: TextBlock, sep: str, rows: list[Row]) -> bool:
    """R writes a name before each row, and no cell above those. Unless they are quoted or count from 1,
    the rows are taken to be ragged."""
    header, body = rows[0], rows[1:]
    if not all(len(row) == len(header) + 1 for row in body) or not any(row[-1] for row in body):
        return False
    names = [row[0] for row in body]
    quoted = re.match(rb'"[^\r\n]*[\r\n]+"', sample.data) is not None
    counting = names == [str(number + 1) for number in range(len(names))]
    # Between commas, an extra cell is more likely the half of a decimal number.
    split_number = sep == "," and all(row[-1].isdigit() and row[-2].isdigit() for row in body)
    if quoted:
        return len(set(names)) == len(names) and (counting or len(header) > 1)
    return counting and not split_number and len(header) > 2


def sniff_baskets(sample: TextBlock, present: Sequence[str]) -> list[str]:
    """The separator of items, or two if it is in doubt. `present` are those in the file's first chunk."""
    if {*present} <= {"\t"} and not bytes(sample.data).translate(None, b"0123456789 \t\r\n"):
        return [" "]
    # Separators inside quotes say nothing, and neither do tabs that pad a line or an item.
    quote = sample.quote
    unquoted = re.sub(
        rf"{quote}(?<![^\s,;|]{quote})(?:[^{quote}]|{quote * 2})*{quote}", _QUOTED, sample.decode()
    )
    if "\t" in present:
        unquoted = re.sub(r"(?<!\t)\t++(?=[,;|])|(?<=[,;|])\t+", "", unquoted)
    lines = [line for line in map(str.strip, re.split("[\r\n]", unquoted)) if line]
    counts = +Counter({sep: sum(sep in line for line in lines) for sep in present})
    by_suffix = {".csv": ",", ".tsv": "\t", ".tab": "\t"}.get(suffix_of(sample.name))
    if not counts and present and _QUOTED in lines:  # a cell a line, in quotes where it holds a separator
        return [by_suffix or present[0]]
    if not counts:
        later = [sep for sep in present if sep.encode() not in bytes(sample.data)]
        return [_blanks_or_one_item(sample.name, lines, by_suffix, later)]
    (best, most), *_ = ranked = counts.most_common()
    if len(rivals := [sep for sep, count in ranked if 3 * count > most]) > 1:
        return ["\t"] if "\t" in rivals and by_suffix != "," else _by_recurrence(rivals, lines)
    if 5 * most < len(lines) and not by_suffix and _words_are_items(lines):
        return [best, " "]
    if 2 * most < len(lines) and not by_suffix and _only_within_items(best, lines):
        warn(
            f"{sample.name}: {best!r} is taken to separate items. For one item a line, give "
            f"{option('sep', LINE)}."
        )
    return [best]


def _only_within_items(sep: str, lines: list[str]) -> bool:
    """Whether it is only ever written as in "nuts, salted" or "milk 1,5%"."""
    return not re.search(rf"{re.escape(sep)}(?! |(?<=\d.)\d)", "\n".join(lines))


def _by_recurrence(rivals: list[str], lines: list[str]) -> list[str]:
    """Under the right separator, the same items come back in other company."""

    def novelty(sep: str) -> float:
        items = [item.strip() for line in set(lines) for item in line.split(sep)]
        return len(set(items)) / len(items)

    left = sorted([sep for sep in rivals if not _only_within_items(sep, lines)] or rivals, key=novelty)
    # One that splits all lines alike, where the others do not, sets columns around the baskets.
    alike = [
        sep for sep in left if max(Counter(line.count(sep) for line in lines).values()) > 0.8 * len(lines)
    ]
    return alike if len(alike) == 1 else [sep for sep in left[:2] if novelty(sep) < 1.5 * novelty(left[0])]


def _blanks_or_one_item(name: str, lines: list[str], by_suffix: str | None, later: list[str]) -> str:
    """`later` are separators that come after these lines."""
    single = later[0] if later else by_suffix or ","
    if not any(" " in line for line in lines):
        return single if later or by_suffix else " "
    if suffix_of(name) == ".dat":
        return " "
    if _words_are_items(lines) == bool(by_suffix):  # the lines say one thing, and the name another
        taken = "each line is taken as one item" if by_suffix else "spaces are taken to separate items"
        warn(
            f"{name}: {taken}. Give {option('sep', ' ')} for spaces, or {option('sep', LINE)} for one "
            "item a line."
        )
    return single if by_suffix else " "


def _words_are_items(lines: list[str]) -> bool:
    """Items come back in different lines; the words of "whole milk" rarely do."""
    words = Counter(word for line in set(lines) for word in line.split())
    return all(len(word) == 1 or word.isdigit() for word in words) or words.total() >= 1.5 * len(words)
