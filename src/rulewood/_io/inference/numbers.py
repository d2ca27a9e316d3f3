"""Numbers as people spell them: 1234.5, 1,234.5, 1.234,5, 1 234,5."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io.inference.spellings import NO_VALUE, Spellings
from rulewood._runtime.arrays import Bools
from rulewood._runtime.errors import option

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
