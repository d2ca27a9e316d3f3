"""The one sniffer: what separates the cells in a sample of text, for a table or for baskets."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rulewood._io.cells import Request
from rulewood._io.files import suffix_of
from rulewood._io.header import SAMPLE_ROWS, HeaderRow, Row, check_width, find_header
from rulewood._io.tokenize import TextBlock, TextRows
from rulewood._runtime.errors import InputError, option, warn

SEPARATORS = ",;\t|"
LINE = "\n"  # as a separator, it leaves a line whole
_ALIGNED_NUMBERS = re.compile(r"[-\d.?]+  +[-\d.?]+")
_QUOTED = '""'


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
