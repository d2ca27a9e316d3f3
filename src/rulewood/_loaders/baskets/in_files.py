"""Baskets in files of any format, as tasks that read a batch each."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from rulewood._io.cells import Numbered, Request, Task
from rulewood._io.files import OpenFile, list_files, open_file
from rulewood._io.reading import table_tasks
from rulewood._io.sheets import read_sheet
from rulewood._io.sniff import SEPARATORS
from rulewood._io.tokenize import TextBlock, TextFile, TextRows
from rulewood._loaders.baskets.checks import check_reading
from rulewood._loaders.baskets.in_memory import baskets_in_memory
from rulewood._loaders.baskets.layout import SAMPLE_LINES, FileStart, RowLayout
from rulewood._loaders.baskets.options import BasketOptions, Baskets
from rulewood._runtime.errors import InputError, option

BasketTask = Callable[[], Baskets]

_CHECKED_FILES = 50
_SPMF_LINE = re.compile(rb"(?<![^\r\n])[ \t]*+[^\s@#%][^\r\n]*")
_NUMBERS = re.compile(rb"(?:(?:-?\d++|<\d+>)(?:\s+|$))+")
# Items, their total utility, the utility of each, and perhaps a period.
_WITH_UTILITIES = re.compile(rb"([\d ]+):-?[\d.]+:([-\d. ]+)(?::\d+)?")
_SPMF_EXTRAS = re.compile(rb"(?<![^\r\n])[@#%][^\r\n]*(?:\r\n?|\n)|<\d+>")
_SPMF_NAME = re.compile(r"(?<![^\r\n])@ITEM=(\d+)=([^\r\n]*)")


class _Checker:
    """Checks the files of one call until one gets a warning, since the others are alike."""

    def __init__(self, options: BasketOptions) -> None:
        self.options, self._checks_left = options, _CHECKED_FILES

    def layout(self, start: FileStart) -> tuple[RowLayout, int | None]:
        """With the line of the header, if there is one."""
        if (reading := start.read(self.options)) is None:
            return RowLayout(None, (), None, 0, start.sep or ",", None), None
        if self._checks_left:
            self._checks_left = self._checks_left - 1 if check_reading(reading) else 0
        header = reading.layout.header
        return reading.layout, reading.records.place.number(header.position) if header else None


def basket_tasks(source: Any, options: BasketOptions) -> Iterator[BasketTask]:
    checker = _Checker(options)
    for path in list_files(source):
        with open_file(path) as file:
            if file.format() == "text":
                yield from _text_tasks(TextFile(file, options.read), checker)
            elif file.format() == "workbook":
                yield _sheet_task(file, checker)
            else:
                columns = None if options.column is None else options.named_columns
                for task in table_tasks(
                    file, Request(options.read, columns, labels=options.named_columns), {}
                ):
                    yield partial(_of_table, task, options)


def _of_table(task: Task, options: BasketOptions) -> Baskets:
    cells = task()
    if not cells.table.num_columns:
        return baskets_in_memory([], BasketOptions(options.read))
    return baskets_in_memory(cells.table, options, cells.place)


def _sheet_task(file: OpenFile, checker: _Checker) -> BasketTask:
    records, _ = read_sheet(file, checker.options.read)
    layout, header_line = checker.layout(FileStart(file.name, records))
    top = header_line or checker.options.read.skip_rows + 1
    records = records.below(top - 1)
    return partial(layout.baskets, _with_blank_rows(records, top) if checker.options.keep_blank else records)


def _with_blank_rows(records: TextRows, top: int) -> TextRows:
    """A record for each row of a sheet from row `top` on."""
    rows = np.array([records.place.number(row) - top for row in range(len(records))], np.int64)
    sizes = np.zeros(rows.max(initial=-1) + 2, np.int32)
    sizes[0], sizes[rows + 1] = records.offsets[0], np.diff(records.offsets)
    return TextRows(records.cells, sizes.cumsum(dtype=np.int32), Numbered(records.place.label, top))


def _text_tasks(file: TextFile, checker: _Checker) -> Iterator[BasketTask]:
    while re.match(rb"#[ \t][^\r\n]*[\r\n]", file.head):  # without the space, # may begin an item
        file.skip_lines(1)
    sample, spmf = file.sample(SAMPLE_LINES), _Spmf.of(file, checker.options)
    head = file.head if spmf is None else spmf.plain(file.head)
    present = tuple(sep for sep in SEPARATORS if sep.encode() in head)
    if spmf is not None:
        sample = replace(sample, data=spmf.plain(sample.data) or b"\n")
    declared = file.sep or (" " if spmf and (spmf.named or spmf.utilities) else None)
    layout, header_line = checker.layout(FileStart(file.name, sample, declared, present))
    if header_line:
        file.skip_to(header_line)
    sep, names = layout.sep or ",", {}
    blocks: Iterable[TextBlock] = (file.line_blocks() if spmf else file.blocks(sep)) if file.head else ()
    if spmf and spmf.named:  # the names may stand anywhere
        blocks = list(blocks)
        names = {number: name for block in blocks for number, name in _SPMF_NAME.findall(block.decode())}

    def read(block: TextBlock) -> Baskets:
        block = replace(block, data=spmf.plain(block.data)) if spmf else block
        baskets = layout.baskets(block.split(sep, keep_blank=checker.options.keep_blank))
        if not names:
            return baskets
        labels = [names.get(label, label) for label in baskets.labels.to_pylist()]
        return baskets._replace(labels=pa.array(labels, pa.string()))

    return (partial(read, block) for block in blocks)


class _Spmf(NamedTuple):
    """FIMI's lines of numbers, to which SPMF adds comments, items' names, times and utilities."""

    named: bool
    utilities: bool

    @classmethod
    def of(cls, file: TextFile, options: BasketOptions) -> "_Spmf | None":
        """None for any other file. Sequences are refused."""
        if file.sep not in (None, " ") or options.in_one_cell or options.read.header:
            return None
        lines = [line[0].strip() for line in islice(_SPMF_LINE.finditer(file.head), 20)]
        parts = list(map(_WITH_UTILITIES.fullmatch, lines))
        sizes = [
            len(part[1].split()) for part in parts if part and len(part[1].split()) == len(part[2].split())
        ]
        utilities = len(sizes) == len(lines) and max(sizes, default=0) > 1  # 10:15:30 is a time
        named = re.search(rb"@(?:ITEM=\d+=|CONVERTED_FROM_)", file.head[: 1 << 16]) is not None
        numbers = bool(lines) and all(map(_NUMBERS.fullmatch, lines))
        if numbers and all(line.endswith(b"-2") for line in lines) and not {"-1", "-2"} <= {*options.dropped}:
            raise InputError(
                f"{file.name} holds SPMF's sequences, in which -1 ends an itemset. To read each as one "
                f"basket, give {option('drop_items', [*options.dropped, '-1', '-2'])}."
            )
        spmf = cls(named, utilities)
        only_numbers = numbers and not spmf.plain(file.head).translate(None, b"0123456789- \t\r\n")
        return spmf if named or utilities or only_numbers else None

    def plain(self, lines: bytes | memoryview) -> bytes:
        """With nothing but the items."""
        data = bytes(lines)
        if any(mark in data for mark in b"@#%<"):
            data = _SPMF_EXTRAS.sub(b"", data)
        return re.sub(rb":[^\r\n]*", b"", data) if self.utilities else data
