"""What a cell of text can be read as: its kind, a set of bits.

A kernel knows the plain spellings that programs write. Regular expressions judge the distinct values of the
rest: 1.234,5 or ($3.00), 31.01.2024 or 1/31/2024 9:30 PM, n/a.
"""

import re
import zlib
from contextlib import suppress
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io.numbering import clean_text, distinct
from rulewood._kernels.text import tokenize as kernel
from rulewood._runtime.arrays import Bools, Codes, Counts, arrow_flags, numpy_flags, text_buffers
from rulewood._runtime.errors import InputError, option
from rulewood._runtime.tuning import REMEMBERED_SPELLINGS

# The kernel has the same bits up to OTHER. A null has none.
POINT, COMMA = 1, 2  # it is a number if this is the decimal mark
HAS_POINT, HAS_COMMA = 4, 8
FLOAT = 16  # 1e3, inf or nan
DATE, TIME, ZONE, NANOSECONDS = 32, 64, 128, 256  # DATE is year, month and day, in that order
WORD = 512  # surely no number or date, and with nothing to tidy
OTHER = 1024  # Arrow cannot cast it as it stands
UNTIDY = 1 << 11  # it has padding, or accents apart
MISSING, NA, PLACEHOLDER, NAN, NONE = (1 << bit for bit in range(12, 17))
CODE, LONG, HAS_UNIT = 1 << 17, 1 << 18, 1 << 19  # 007; past 64 bits; 3 kg
READ_AS = {".": 1 << 20, ",": 1 << 21}  # the mark under which it was converted
GIVEN_DATE = 1 << 22  # it fits `date_format`
DATE_FORMATS = {DATE: "%Y-%m-%d"} | {
    1 << bit: pattern
    for bit, pattern in enumerate(
        ["%Y.%m.%d", "%d.%m.%Y", "%d %b %Y", "%b %d %Y", "%d/%m/%Y", "%m/%d/%Y"]
        + [f"{start}%y" for start in ("%d/%m/", "%m/%d/", "%d.%m.", "%d-%b-")],
        23,
    )
}
CURRENCY_SHIFT = 33  # the bits from here on are a hash of the currency

NUMBER = POINT | COMMA
FITS, HAS = {".": POINT, ",": COMMA}, {".": HAS_POINT, ",": HAS_COMMA}
# What R, pandas, databases and spreadsheets write where a number or a date is missing.
NO_VALUE = r"(?i:na|n/a|#n/a|null|none|\\N|nat|<na>|[-–?]|#div/0!|#value!|#num!|#ref!|0000-00-00[ 0:]*)"

_SPACES = " \u00a0\u202f\u2009"
_CODES = "USD EUR GBP CHF JPY CNY INR CAD AUD NZD SEK NOK DKK PLN CZK HUF RON TRY RUB BRL MXN ZAR KRW SGD HKD"
_CURRENCY = rf"[A-Z]{{0,2}}\p{{Sc}}|{_CODES.replace(' ', '|')}|kr\.?|zł|Kč|Ft|Fr\.|Rs\.?"
_DIGITS = rf"[-+−]?[.,]?\d[\d.,'’{_SPACES}]*"
# Without a space before it only a known unit counts, because "1st" and "85123A" are no amounts.
_KNOWN_UNIT = (
    r"(?:[%‰]|°[CF]?|[kmcµn]?[mg][²³23]?|[mcd]?l|m?L|[mµn]?s|h|hrs?|min|sec|yrs?|(?:day|week|month|year)s?"
    r"|lbs?|oz|ft|in|mi|mph|km/h|m/s|k?W|kWh|[kMG]?Hz|[kKMGT][bB]|k?cal|cc|hp|pcs|K[gm]|KG|k)"
)
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
MONTH = f"(?i:{'|'.join(_MONTHS)})"
MONTH_ENDING = "(?i:uary|ruary|ch|il|[ey]|ust|t|tember|ober|ember)?"
_MAY_BE_VALUE = (
    rf"(?s)(?:[^A-Za-z<>=]|{_CURRENCY}|{MONTH}).*(?:[\d０-９].*|[-–])|\d.*|[-+−]?(?i:inf|infinity)"
)
_DIRECTIVES = {
    "Y": r"(?P<year>\d{4})",
    "y": r"(?P<year>\d\d)",
    "m": r"(?P<month>0?[1-9]|1[0-2])",
    **dict.fromkeys("bB", rf"(?P<month>{MONTH}){MONTH_ENDING}\.?"),
    "d": r"(?P<day>0?[1-9]|[12]\d|3[01])",
    **dict.fromkeys("HI", r"(?P<hour>\d\d?)"),
    "M": r"(?P<minute>\d\d)",
    "S": r"(?P<second>\d\d)",
    "f": r"(?P<fraction>\d{1,9})",
    "p": r"(?P<half>(?i:[ap]m))",
    **dict.fromkeys("zZ", r"(?P<zone>Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)"),
    **dict.fromkeys("aA", "[A-Za-z]{2,9}"),
    "%": "%",
}
_LENIENT = {"-": "[-/]", "/": "[-/]", ".": r"\. ?", " ": "[.,]?[- ] *"}
_ANY_TIME = r"(?:(?:T|,? +){H}:{M}(?::{S}(?:\.{f})?)? ?{p}? ?{z}?)?".format(**_DIRECTIVES)


class Speller:
    """Tells the kinds of cells under the options `missing` and `date_format`."""

    def __init__(self, missing: tuple[str, ...] | None = None, date_format: str | None = None) -> None:
        self._missing, self._date_format = missing, date_format
        # Arrow compiles a regular expression anew on each call, which costs more than a batch's few words.
        self._known: dict[str, int] = {}

    def kinds(self, cells: pa.Array) -> tuple[Counts, Codes]:
        """Some kinds, and each cell's position among them."""
        codes = plain_kinds(cells)
        if self._missing:
            codes[_is_in(cells, self._missing)] = OTHER
        if self._date_format:
            codes[fit(cells, date_regex(self._date_format))] = OTHER
        others = codes == OTHER
        if not others.any():
            return np.arange(OTHER), codes
        values, own = distinct(cells if others.all() else cells.filter(arrow_flags(others)))
        kinds, positions = np.unique(self._of_distinct(values), return_inverse=True)
        codes[others] = (positions + OTHER).astype(np.int32).take(own)
        return np.concatenate([np.arange(OTHER), kinds]), codes

    def _of_distinct(self, values: pa.Array) -> Counts:
        few = values.to_pylist() if len(values) <= REMEMBERED_SPELLINGS else []
        if few and all(map(self._known.__contains__, few)):
            return np.array([self._known[value] for value in few], np.int64)
        kinds = _spelled_kinds(values, self._missing, self._date_format)
        if len(self._known) < 100 * REMEMBERED_SPELLINGS:
            self._known.update(zip(few, kinds[: len(few)].tolist(), strict=True))
        return kinds


def plain_kinds(cells: pa.Array) -> Codes:
    """OTHER for the cells that need a closer look."""
    kinds = kernel.plain_kinds(*text_buffers(cells))
    # A null may have text behind it.
    return kinds * numpy_flags(cells.is_valid()) if cells.null_count else kinds


def short_numbers(cells: pa.Array, wanted: pa.DataType) -> pa.Array | None:
    """Plain numbers sooner than by Arrow's cast, unless one has an exponent or too many digits."""
    if (values := kernel.short_numbers(*text_buffers(cells), wanted == pa.int64())) is None:
        return None
    validity = arrow_flags(numpy_flags(cells.is_valid())).buffers()[1] if cells.null_count else None
    return pa.Array.from_buffers(wanted, len(cells), [validity, pa.py_buffer(values)])


def zones_in(times: pa.Array) -> frozenset[str]:
    """The offsets in which these cells end, as Arrow names zones."""
    endings = distinct(pc.utf8_slice_codeunits(pc.utf8_rtrim_whitespace(times), -6))[0]
    found = pc.extract_regex(endings, r"(?P<zone>Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)$").flatten()[0]
    offsets = (zone.replace(":", "").ljust(5, "0") for zone in distinct(found)[0].to_pylist())
    return frozenset(f"{z[:3]}:{z[3:]}" if z[0] in "+-" and int(z) else "UTC" for z in offsets)


def date_type(seen: int, zones: frozenset[str]) -> pa.DataType:
    """For dates whose kinds have these bits. Times with several offsets have no zone of their own."""
    zone = min(zones) if len(zones) == 1 else "UTC"
    times = pa.timestamp("ns" if seen & NANOSECONDS else "us", zone if seen & ZONE else None)
    return times if seen & TIME else pa.date32()


def cast_if_plain(text: pa.Array, wanted: int = POINT | DATE) -> pa.Array:
    """Numbers or dates, if all the cells are written as programs write them; else the text."""
    kinds = plain_kinds(text)
    kinds = kinds[kinds > 0]
    shared, seen = int(np.bitwise_and.reduce(kinds)) & wanted, int(np.bitwise_or.reduce(kinds))
    if shared and seen:
        with suppress(pa.ArrowInvalid):  # as for times with a zone and without one
            numbers = pa.float64() if seen & (HAS_POINT | FLOAT) else pa.int64()
            zones = zones_in(text) if seen & ZONE else frozenset()
            return text.cast(date_type(seen, zones) if shared & DATE else numbers)
    return text


def _spelled_kinds(raw: pa.Array, missing: tuple[str, ...] | None, date_format: str | None) -> Counts:
    text = clean_text(raw)
    kinds = plain_kinds(text).astype(np.int64)
    if (chosen := (kinds == OTHER) & fit(text, _MAY_BE_VALUE)).any():
        values = text.filter(arrow_flags(chosen))
        kinds[chosen] |= _number_kinds(values) | _date_kinds(values, DATE_FORMATS)
    if date_format:
        kinds |= _date_kinds(text, {GIVEN_DATE: date_format})
    kinds[fit(text, NO_VALUE)] = PLACEHOLDER
    kinds[fit(text, "none")] |= NONE
    kinds[fit(text, "(?i:nan)")] = NAN | NUMBER | FLOAT
    if missing is None:
        kinds[fit(raw, "NA")] |= NA  # the tokeniser leaves a space after one that was in quotes
    is_word = _is_in(text, ("?", "\\N") if missing is None else missing)
    kinds[is_word | numpy_flags(text.is_null())] = MISSING
    return kinds | UNTIDY * numpy_flags(pc.not_equal(text, raw))


def _number_kinds(values: pa.Array) -> Counts:
    text = _bare_numbers(values)
    kinds = np.zeros(len(text), np.int64)
    for mark, other in (".,", ",."):
        groups = (f"[{grouper}]" for grouper in (other, _SPACES, "'’"))
        whole = "|".join(rf"[1-9]\d{{0,2}}(?:{g}\d{{3}})+|[1-9]\d?(?:{g}\d\d)+{g}\d{{3}}" for g in groups)
        number = rf"(?:(?:\d+|{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?|(?i:inf|infinity)"
        kinds |= FITS[mark] * fit(text, f"-?(?:{number})") | HAS[mark] * fit(text, f".*[{mark}].*")
    kinds |= FLOAT * fit(text, ".*[a-zA-Z].*") | CODE * fit(values, r"(?:0|[A-Z]{3})\d+")
    long = np.flatnonzero(fit(text, r"(?:\D?\d){19,}") & (kinds & NUMBER > 0))
    for at, number in zip(long, text.take(long).to_pylist(), strict=True):
        kinds[at] |= LONG * (float(digits := re.sub(r"\D", "", number)) > 1e19 or int(digits[-20:]) >= 2**63)
    signs, codes = distinct(pc.extract_regex(values, f"(?P<sign>{_CURRENCY})").flatten()[0])
    hashes = np.array([zlib.crc32(sign.encode()) >> 2 for sign in signs.to_pylist()] + [0], np.int64)
    return np.where(kinds & NUMBER, kinds | hashes[codes] << CURRENCY_SHIFT, HAS_UNIT * _have_units(values))


def _bare_numbers(text: pa.Array) -> pa.Array:
    """Without a currency, and with the sign in front. Accountants write zero as "$-", and 12.00 as "12.-"."""
    space, sign = f"[{_SPACES}]*", f"(?:{_CURRENCY})"
    for pattern, plain in (
        ("−", "-"),
        (rf"^([-+(]?){space}{sign}{space}(.*)$|^(.*[\d)-]){space}{sign}(\)?)$", r"\1\2\3\4"),
        (r"^[-–]$", "0"),
        (r"^\+ *([\d.,iI].*)$|^(.*\d)[.,][-–]{1,2}$", r"\1\2"),
        (r"^\( *(.*?) *\)$|^(.*?) *-$|^- +(.*)$", r"-\1\2\3"),
    ):
        text = pc.replace_substring_regex(text, pattern, plain)
    return text


def _have_units(values: pa.Array) -> Bools:
    """Whether each is a number and a known unit, or a word that another has too, as in "3 rooms"."""
    words = pc.extract_regex(values, rf"^{_DIGITS}[{_SPACES}](?P<word>[^\d\s]{{1,12}}?)s?\.?$").flatten()[0]
    codes = distinct(pc.utf8_lower(words))[1] + 1
    known = fit(values, rf"{_DIGITS}{_KNOWN_UNIT}|(?:{_CURRENCY}) ?{_DIGITS}[kKMB]|[０-９．，－]+")
    return np.asarray(known | ((codes > 0) & (np.bincount(codes)[codes] > 1)))


def plain_numbers(text: pa.Array, mark: str) -> pa.Array:
    """Numbers under this decimal mark, as Arrow casts them."""
    digits = pc.replace_substring_regex(_bare_numbers(text), f"[{',.'[mark == ',']}'’{_SPACES}]", "")
    return pc.replace_substring(digits, ",", ".")


def _date_kinds(values: pa.Array, patterns: dict[int, str]) -> Counts:
    kinds = np.zeros(len(values), np.int64)
    if GIVEN_DATE in patterns or fit(values, r"\w+[-/., ]+\w+[-/., ]+\d\d.*").any():
        for bit, pattern in patterns.items():
            chosen = fit(values, date_regex(pattern))
            if bit != GIVEN_DATE and pattern == "%d.%m.%y":  # 1.2.24 is as likely a version
                chosen &= fit(values, r"\d+\.\d\d\..*")
            if chosen.any():
                plain = plain_kinds(plain_dates(values.filter(arrow_flags(chosen)), pattern)).astype(np.int64)
                kinds[chosen] |= np.where(plain & DATE, plain & ~DATE | bit | OTHER, 0)
    return kinds


@cache
def date_regex(pattern: str) -> str:
    """For a pattern of `strptime`. One without a time takes any time after it.

    Arrow's own `strptime` reads the 30th of February as a day in March, and knows no fractions of a second.
    """
    for short, long in {"%F": "%Y-%m-%d", "%D": "%m/%d/%y", "%T": "%H:%M:%S", "%R": "%H:%M"}.items():
        pattern = pattern.replace(short, long)
    parts = re.findall("(?s)%?.", pattern.replace("%-", "%"))
    regex = "".join(_DIRECTIVES.get(p[1:]) or _LENIENT.get(p) or re.escape(p) for p in parts)
    names = re.findall(r"\?P<(\w+)>", regex)
    unknown = any(part[0] == "%" and part[1:] not in _DIRECTIVES for part in parts)
    if unknown or "year" not in names or len(set(names)) < len(names) or not pattern.isprintable():
        raise InputError(
            f"{option('date_format')} must be a pattern with a year, as in '%d/%m/%Y', not {pattern!r:.60}. "
            f"It may use {' '.join('%' + letter for letter in _DIRECTIVES)}, each once."
        )
    if re.search("%[Yymd]%[Yymd]", pattern):  # only their widths tell these apart
        regex = regex.replace("0?[1-9]", "0[1-9]")
    return regex if set(names) - {"year", "month", "day"} else regex + _ANY_TIME


def plain_dates(text: pa.Array, pattern: str) -> pa.Array:
    """Dates in this pattern, as Arrow casts them; null for other cells."""
    found = pc.extract_regex(text, f"^{date_regex(pattern)}$")
    parts = dict(zip((field.name for field in found.type), found.flatten(), strict=True))
    parts = {name: part for name, part in parts.items() if name == "year" or fit(part, ".+").any()}

    def two_digits(name: str, default: str) -> pa.Array | str:
        return pc.utf8_lpad(parts[name].cast(pa.string()), 2, "0") if name in parts else default

    join, year = pc.binary_join_element_wise, parts["year"]
    if "%y" in pattern or "%D" in pattern:
        year = join(pc.if_else(pc.less(year, "69"), "20", "19"), year, "")
    if "%b" in pattern.lower() and "month" in parts:
        parts["month"] = pc.add(pc.index_in(pc.utf8_lower(parts["month"]), pa.array(_MONTHS)), 1)
    date = join(year, two_digits("month", "01"), two_digits("day", "01"), "-")
    if "hour" not in parts:
        return date
    if "half" in parts:
        hour, half = pc.cast(two_digits("hour", ""), pa.int32()), pc.utf8_lower(parts["half"])
        hour = pc.if_else(pc.and_(pc.not_equal(half, ""), pc.equal(hour, 12)), 0, hour)
        parts["hour"] = pc.if_else(pc.equal(half, "pm"), pc.add(hour, 12), hour)
    time = join(*(two_digits(name, "00") for name in ("hour", "minute", "second")), ":")
    if "fraction" in parts:
        time = join(time, pc.utf8_rpad(parts["fraction"], 1, "0"), ".")
    zone = pc.replace_substring_regex(parts["zone"], "UTC|GMT", "Z") if "zone" in parts else ""
    return join(date, "T", time, zone, "")


def fit(text: pa.Array, pattern: str) -> Bools:
    """Which cells fit the whole pattern."""
    return numpy_flags(pc.match_substring_regex(text, f"^(?:{pattern})$"))


def _is_in(text: pa.Array, words: tuple[str, ...]) -> Bools:
    return fit(text, "|".join(map(re.escape, words)))
