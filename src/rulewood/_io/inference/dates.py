"""Dates and times as people spell them: 2024-01-31, 31.01.2024, 1/31/2024 9:30 PM, 31 Jan 2024."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io.inference.spellings import Spellings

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
