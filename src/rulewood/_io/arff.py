"""Weka's ARFF files, dense or sparse. liac-arff splits the lines, and the columns are typed here."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io.cells import Cells, Numbered, Request, Task
from rulewood._io.files import OpenFile
from rulewood._io.frames import column_to_arrow
from rulewood._io.numbering import values_of
from rulewood._io.printed_lists import QUOTED
from rulewood._io.spellings import DATE, POINT, cast_if_plain, date_regex, fit, plain_dates, plain_kinds
from rulewood._io.tokenize import TextFile
from rulewood._runtime.errors import InputError, warn

_CELLS_AT_ONCE = 1 << 22
_MOST_ROWS_AT_ONCE = 1 << 15
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({QUOTED}|[^\s{{]++)\s*(\{{.*\}}|\w+)\s*(.*)")
_BEFORE_COMMENT = re.compile(rf"""(?:[^%'"]++|{QUOTED}|['"])*+""")
_NUMERIC = ("numeric", "real", "integer")
_BETWEEN_VALUES = re.compile(rf"({QUOTED})|\s*,\s*|\s+")
_FIRST_COMMA = re.compile(rf"""(?:[^,'"]++|{QUOTED})*+,""")
_NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?i:inf|infinity|nan))"
# Java's letters for the parts of a date, longest first, as `strptime` has them.
_DATE_LETTERS = {"yyy": "%Y", "yy": "%y", "y": "%Y", "MMM": "%b", "M": "%m", "d": "%d", "H": "%H", "h": "%I"}
_DATE_LETTERS |= {"m": "%M", "s": "%S", "S": "%f", "a": "%p", "E": "%a", "z": "%z", "Z": "%z", "X": "%z"}


@dataclass(frozen=True)
class _Attribute:
    """`kind` is "numeric", "date", "string" or "nominal". `values` are those that a nominal one declares."""

    name: str
    kind: str
    values: tuple[str | None, ...] = ()
    date_format: str | None = None

    @property
    def omitted(self) -> str | None:
        """The value where a sparse row leaves it out."""
        return self.values[0] if self.values else "0" if self.kind == "numeric" else None


class _Lines:
    """The lines that are not blank, without comments. `number` is that of the last one taken."""

    def __init__(self, file: TextFile) -> None:
        self.name, self.number = file.name, 1
        self.remaining = self._lines(file)

    def _lines(self, file: TextFile) -> Iterator[str]:
        for block in file.line_blocks():
            for number, line in enumerate(re.split(r"\r\n?|\n", block.decode()), block.first):
                if "%" in line:
                    line = _BEFORE_COMMENT.findall(line)[0]
                if line := line.strip():
                    self.number = number
                    yield line

    def error(self, what: str) -> InputError:
        return InputError(f"{self.name}, line {self.number}: {what}")


def arff_tasks(file: OpenFile, request: Request) -> Iterator[Task]:
    request.options.refuse_no_header(f"the ARFF file {file.name}")
    lines = _Lines(TextFile(file, request.options))
    attributes = list(_attributes(lines))
    picked = request.pick([attribute.name for attribute in attributes], file.name)
    rows = _rows(lines, attributes)
    step = max(1, min(_MOST_ROWS_AT_ONCE, _CELLS_AT_ONCE // len(attributes)))
    while True:
        batch = list(islice(rows, step))
        place = Numbered(f"{file.name}, line", 0, np.array([number for number, _ in batch], np.int32))
        yield partial(_cells, [row for _, row in batch], attributes, picked, place)
        if len(batch) < step:
            return


def _attributes(lines: _Lines) -> Iterator[_Attribute]:
    seen = False
    for line in lines.remaining:
        if line.lower() == "@data" and seen:
            return
        if declared := _ATTRIBUTE.fullmatch(line):
            seen, kind = True, declared[2].lower()
            (name,) = _values(declared[1], 1, lines) if declared[1][0] in "'\"" else (declared[1],)
            if kind.startswith("{"):
                yield _Attribute(name or "", "nominal", _declared_values(declared[2][1:-1].strip(), lines))
            elif kind == "date":
                pattern = _date_format(declared[3])
                yield _Attribute(name or "", "date" if pattern else "string", (), pattern)
            elif kind in (*_NUMERIC, "string"):
                yield _Attribute(name or "", "numeric" if kind in _NUMERIC else kind)
            else:
                raise lines.error(
                    f"the type {declared[2]!r} is not read. Use numeric, string, date or {{a, b}}."
                )
        elif not line.lower().startswith("@relation"):
            raise lines.error(f"expected @attribute NAME TYPE, or @data after those, not {line!r:.60}.")
    raise lines.error("the file ends before its line @data. If it was cut off, copy it again.")


def _date_format(declared: str) -> str | None:
    """None if the pattern names no day in the calendar, as "HH:mm" does not."""

    def translated(part: re.Match[str]) -> str:
        known = (directive for letters, directive in _DATE_LETTERS.items() if part[0].startswith(letters))
        return next(known, "%?") if part[1] else part[0].strip("'")

    quoted = re.fullmatch(QUOTED, declared)
    java = declared[1:-1].replace("\\'", "'") if quoted else declared
    pattern = re.sub(r"([A-Za-z])\1*|'[^']*'", translated, java) or "%Y-%m-%d"
    with suppress(InputError):
        return date_regex(pattern) and pattern
    return None


def _with_commas(line: str) -> str:
    """Weka takes tabs or spaces between values too."""
    if line.startswith("{"):
        return line.replace("\t", " ")
    commas = "\t" not in line and _FIRST_COMMA.match(line)
    return line if commas else _BETWEEN_VALUES.sub(lambda part: part[1] or ",", line)


def _declared_values(text: str, lines: _Lines) -> tuple[str | None, ...]:
    text = _with_commas(text)
    return tuple(_values(text, re.sub(QUOTED, "", text).count(",") + 1, lines)) if text else ()


def _values(text: str, count: int, lines: _Lines) -> Any:
    return next(_decoded(iter([text]), count, lines, sparse=False), [None] * count)


def _decoded(rows: Iterator[str], width: int, lines: _Lines, *, sparse: bool) -> Iterator[Any]:
    """liac-arff gets every attribute as a string: it knows no dates, and would round long ids."""
    import arff

    header = ["@relation r", *(f"@attribute a{position} string" for position in range(width)), "@data"]
    try:
        yield from arff.load(chain(header, rows), return_type=arff.LOD_GEN if sparse else arff.DENSE_GEN)[
            "data"
        ]
    except InputError:
        raise
    except (arff.ArffException, ValueError, OverflowError, csv.Error):
        form = "as in {0 tea, 3 jam}" if sparse else "with commas between them"
        raise lines.error(
            f"expected values for {width:,} attribute{'s' * (width > 1)}, {form}. Put quotes around a value "
            "that holds a space, and leave out instance weights."
        ) from None


def _rows(lines: _Lines, attributes: list[_Attribute]) -> Iterator[tuple[int, Any]]:
    """Each row's line, and its cells: a list, or a dict by position if the row is sparse."""
    for sparse, run in groupby(lines.remaining, lambda line: line.startswith("{")):
        for row in _decoded(map(_with_commas, run), len(attributes), lines, sparse=sparse):
            yield lines.number, row


def _cells(
    rows: list[Any],
    attributes: list[_Attribute],
    picked: list[tuple[str, int]],
    place: Numbered,
) -> Cells:
    texts = [attribute.omitted for attribute in attributes]
    # The position in `texts` of each cell, so that what sparse rows leave out is never spelled out.
    positions = np.arange(len(attributes), dtype=np.int32)[:, None].repeat(len(rows), axis=1)
    for number, row in enumerate(rows):
        sparse = isinstance(row, dict)
        positions[list(row) if sparse else slice(None), number] = np.arange(len(texts), len(texts) + len(row))
        texts += row.values() if sparse else row
    values = column_to_arrow(texts, "values").cast(pa.string()).chunk(0)
    columns = []
    for _, position in picked:
        attribute, own = attributes[position], positions[position]
        columns.append(_typed(values_of(values, own), attribute, place))
        if (
            len(attribute.values) == 1
            and (own == position).any()
            and columns[-1].filter(own != position).drop_null()
        ):
            warn(
                f"{place(int((own == position).argmax()))}: a sparse row that leaves out {attribute.name!r} "
                f"has its first value, {attribute.omitted!r}. If that means no, declare it as "
                f"{{f, {attribute.omitted}}}."
            )
    return Cells(pa.Table.from_arrays(columns, [name for name, _ in picked]), place)


def _typed(text: pa.Array, attribute: _Attribute, place: Numbered) -> pa.Array:
    def refusal(row: int, what: str) -> InputError:
        return InputError(
            f"{place(row)}: {text[row].as_py()!r:.60} is {what} that {attribute.name!r} declares."
        )

    if attribute.kind == "nominal":
        declared = pc.is_in(
            text, column_to_arrow([*attribute.values, None], attribute.name).cast(pa.string())
        )
        if declared.false_count:
            raise refusal(pc.index(declared, False).as_py(), "not one of the values")
    if attribute.date_format:
        dates = pc.coalesce(plain_dates(text, attribute.date_format), text)
        if (wrong := (plain_kinds(dates) & DATE == 0) & fit(text, ".+")).any():
            raise refusal(int(wrong.argmax()), "not the date")
        return cast_if_plain(dates, DATE)
    if attribute.kind != "numeric":
        return text
    if (numbers := cast_if_plain(text, POINT)).type != pa.string():
        return numbers
    if (wrong := fit(text, ".*") & ~fit(text, _NUMBER)).any():
        raise refusal(int(wrong.argmax()), "not the number")
    return text.cast(pa.int64() if text.null_count == len(text) else pa.float64())
