"""The value column of a log, with amounts as people save them: 12.50, 1.234,50 €, ($3.00), 7.20-."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io.cells import Place
from rulewood._io.numbering import clean_text, distinct
from rulewood._runtime.arrays import Bools, Floats, contiguous
from rulewood._runtime.errors import InputError, option, warn

# No sum of amounts below this overflows.
_LARGEST = 1e200
_MARK_NAMES = {".": "point", ",": "comma"}
_SPACES = " \u00a0\u202f\u2009"
_CODES = "USD EUR GBP CHF JPY CNY INR CAD AUD NZD SEK NOK DKK PLN CZK HUF RON TRY RUB BRL MXN ZAR KRW SGD HKD"
_CURRENCY = rf"[A-Z]{{0,2}}\p{{Sc}}|{_CODES.replace(' ', '|')}|kr\.?|zł|Kč|Ft|Fr\.|Rs\.?"
# What R, pandas and databases write for a missing number.
_MISSING = r"NA|<NA>|(?i:nan|null|none)|\\N|\?"
# A number that can have only this decimal mark.
_TELLING = r"^-?\d+[{}](?:\d\d?|\d{{4,}})$"


def _amount_pattern(mark: str) -> str:
    groupers = [f"[{grouper}]" for grouper in ("," if mark == "." else ".", _SPACES, "'’")]
    grouped = [rf"[1-9]\d{{0,2}}(?:{each}\d{{3}})+|[1-9]\d?(?:{each}\d\d)+{each}\d{{3}}" for each in groupers]
    number = rf"(?:(?:\d+|{'|'.join(grouped)})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"
    return rf"[-+]? *{number}|\( *{number} *\)|{number} *-"


_AMOUNT = {mark: _amount_pattern(mark) for mark in _MARK_NAMES}


@dataclass(frozen=True)
class Cell:
    place: str
    text: str

    def __str__(self) -> str:
        return f"{self.text!r:.60} ({self.place})"


@dataclass(frozen=True)
class Amounts:
    """One batch's amounts under either decimal mark, and the cells that bear on how to read the column."""

    by_mark: dict[str, Floats]
    marks: dict[str, Cell] = field(default_factory=dict)  # cells that can have only that decimal mark
    ambiguous: dict[str, Cell] = field(default_factory=dict)  # 1.234 under ".", and 1,234 under ","
    currencies: dict[str, Cell] = field(default_factory=dict)
    missing: Cell | None = None  # a word such as NA


def parse_amounts(column: pa.ChunkedArray, name: str, place: Place) -> Amounts:
    """Safe on any thread. A missing amount is 0."""
    cells = contiguous(column)
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if cells.type == pa.string():
        return _plain_decimals(cells, place) or _spelled_amounts(cells, name, place)
    kind = cells.type
    if pa.types.is_decimal(kind):
        cells = cells.cast(pa.string())  # Arrow's direct cast can miss the nearest float.
    elif not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or cells.null_count == len(cells)):
        raise InputError(f"{option('value')} needs a column of numbers, but {name!r} holds {kind}.")
    values = _floats(cells) if cells.null_count < len(cells) else np.zeros(len(cells))
    values = np.where(np.isnan(values), 0.0, values)
    if (huge := np.abs(values) > _LARGEST).any():
        raise _not_a_number(Cell(place(int(huge.argmax())), str(values[huge.argmax()])), name)
    return Amounts(dict.fromkeys(_MARK_NAMES, values))


def _floats(cells: pa.Array) -> Floats:
    return np.asarray(cells.cast(pa.float64(), safe=False).fill_null(0.0))


def _plain_decimals(cells: pa.Array, place: Place) -> Amounts | None:
    """The common case, without a look at each spelling: bare numbers whose first few show the mark."""
    for mark in _MARK_NAMES:
        telling = pc.indices_nonzero(pc.match_substring_regex(cells[:256], _TELLING.format(mark)))
        if not len(telling) or (mark == "," and pc.any(pc.match_substring(cells, ".")).as_py()):
            continue
        try:
            values = _floats(cells if mark == "." else pc.replace_substring(cells, ",", "."))
        except pa.ArrowInvalid:
            return None
        if (np.abs(values) <= _LARGEST).all():
            row = telling[0].as_py()
            return Amounts(dict.fromkeys(_MARK_NAMES, values), {mark: Cell(place(row), cells[row].as_py())})
    return None


def _spelled_amounts(cells: pa.Array, name: str, place: Place) -> Amounts:
    spellings, codes = distinct(cells)

    def first(chosen: Bools) -> Cell | None:
        if not chosen.any():
            return None
        position = int(chosen.argmax())
        return Cell(place(int((codes == position).argmax())), spellings[position].as_py())

    def firsts(chosen: dict[str, Bools]) -> dict[str, Cell]:
        return {key: cell for key, each in chosen.items() if (cell := first(each))}

    text, currencies = _without_currency(clean_text(spellings).fill_null("0"))
    missing = _fits(text, _MISSING)
    # Accountants write zero as a dash, and a whole amount as "12,-".
    text = pc.if_else(missing | _fits(text, "[-–]"), "0", pc.replace_substring(text, "−", "-"))
    text = pc.replace_substring_regex(text, r"[.,][-–]{1,2}$", "")
    fits = {mark: _fits(text, pattern) for mark, pattern in _AMOUNT.items()}
    values = {mark: _values(text, fits[mark], mark) for mark in _MARK_NAMES}
    huge = np.maximum(np.abs(values["."]), np.abs(values[","])) > _LARGEST
    if bad := first(huge | ~(fits["."] | fits[","])):
        raise _not_a_number(bad, name)
    either = fits["."] & fits[","] & (values["."] != values[","])
    return Amounts(
        {mark: np.append(each, 0.0)[codes] for mark, each in values.items()},
        firsts({".": ~fits[","], ",": ~fits["."]}),
        firsts({mark: either & _fits(text, f".*[{mark}].*") for mark in _MARK_NAMES}),
        firsts(currencies),
        first(missing),
    )


def _without_currency(text: pa.Array) -> tuple[pa.Array, dict[str, Bools]]:
    """The amounts without one sign or code before or after their digits, and which of them had each."""
    currencies: dict[str, Bools] = {}
    for before, after in ((r"[^\d]*?", ".*"), (".*?", r"[^\d]*")):
        if pc.any(pc.match_substring_regex(text, _CURRENCY)).as_py():
            parts = pc.extract_regex(text, f"^(?P<a>{before})(?P<sign>{_CURRENCY})(?P<b>{after})$")
            start, signs, end = parts.flatten()
            for sign in pc.unique(signs).drop_null().to_pylist():
                had = np.asarray(pc.equal(signs, sign).fill_null(False))
                currencies[sign] = had | currencies.get(sign, False)
            trimmed = (pc.utf8_trim_whitespace(part) for part in (start, end))
            text = pc.coalesce(pc.binary_join_element_wise(*trimmed, ""), text)
    return text, currencies


def _fits(text: pa.Array, pattern: str) -> Bools:
    return np.asarray(pc.match_substring_regex(text, f"^(?:{pattern})$"))


def _values(text: pa.Array, fits: Bools, mark: str) -> Floats:
    """0 for the cells that do not fit."""
    text = pc.if_else(fits, text, "0")
    digits = pc.replace_substring_regex(text, rf"^[-+]|-$|[^-+\deE{mark}]", "")
    values = _floats(pc.replace_substring(digits, ",", "."))
    return np.where(_fits(text, r"[-(].*|.*-"), 0.0 - values, values)


def _not_a_number(cell: Cell, name: str) -> InputError:
    return InputError(
        f"{cell.place}: {cell.text!r:.60} in the value column {name!r} is not a number. Correct it, empty "
        f"the cell to count it as 0, or leave the row out with the option {option('where')}."
    )


class AmountReader:
    """Holds the batches of a log to one decimal mark and one currency. Give them in order, then `finish`."""

    def __init__(self, name: str, decimal: str | None) -> None:
        self._name, self._given = name, decimal
        self._mark, self._witness = decimal, Cell("", "")
        self._guessed = False
        self._unsettled: Cell | None = None
        self._currencies: dict[str, Cell] = {}
        self._missing: Cell | None = None

    def values(self, amounts: Amounts, sep: str | None) -> Floats:
        for mark, cell in amounts.marks.items():
            if self._mark not in (None, mark):
                raise self._other_mark(mark, cell)
            if self._mark is None or self._guessed:
                self._mark, self._witness, self._guessed, self._unsettled = mark, cell, False, None
        for sign, cell in amounts.ambiguous.items():
            if self._mark is None:
                # Where commas separate cells, they are not the decimal mark.
                self._mark, self._witness, self._guessed = "." if sep == "," else sign, cell, True
            if self._guessed and sep != "," and (sign == "," or sep == ";"):
                self._unsettled = self._unsettled or cell
        self._currencies = amounts.currencies | self._currencies
        if len(self._currencies) > 1:
            one, other, *_ = self._currencies.values()
            raise InputError(
                f"the value column {self._name!r} mixes currencies: {one} and {other}. Convert them to one, "
                f"or choose the rows of one with the option {option('where')}."
            )
        self._missing = self._missing or amounts.missing
        return amounts.by_mark[self.mark]

    @property
    def mark(self) -> str:
        return self._mark or "."

    def finish(self) -> None:
        if self._unsettled:
            raise self._ambiguous(self._unsettled)
        if self._missing:
            warn(f"{self._missing} in the value column {self._name!r} is read as missing, which counts as 0.")

    def _ambiguous(self, cell: Cell) -> InputError:
        return InputError(
            f"{cell.place}: {cell.text!r} in the value column {self._name!r} may be a fraction or a number "
            f"in the thousands. Name the decimal mark: {option('decimal', ',')} or {option('decimal', '.')}."
        )

    def _other_mark(self, mark: str, cell: Cell) -> InputError:
        if self._guessed:
            return self._ambiguous(self._witness)
        other = f"{option('decimal', self._given)} is given" if self._given else f"{self._witness} is not"
        return InputError(
            f"{cell.place}: {cell.text!r} in the value column {self._name!r} is written for a decimal "
            f"{_MARK_NAMES[mark]}, but {other}. Use one mark throughout."
        )
