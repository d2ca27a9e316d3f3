"""Baskets in files of any format, as tasks that read a batch each."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from rulewood._io import list_files
from rulewood._io.arff import arff_tasks
from rulewood._io.cells import Numbered, Request, Task, folded, stand_in_name
from rulewood._io.delimited import table_start
from rulewood._io.files import OpenFile, open_file
from rulewood._io.json_lines import json_lines_tasks
from rulewood._io.parquet import parquet_tasks
from rulewood._io.sheets import read_sheet
from rulewood._io.tokenize import TextBlock, TextFile, TextRows
from rulewood._loaders.baskets.advice import FirstRows
from rulewood._loaders.baskets.in_memory import baskets_in_memory
from rulewood._loaders.baskets.options import BasketOptions, Baskets
from rulewood._loaders.baskets.row_layout import RowLayout, implies_header
from rulewood._loaders.baskets.separator import LINE, basket_separator, column_separator, skip_comments
from rulewood._loaders.baskets.spmf import is_spmf, named, spmf_blocks
from rulewood._runtime.errors import InputError, option, warn

BasketTask = Callable[[], Baskets]

_SAMPLE_ROWS = 200
_SAMPLE_CELLS = 3_000
_TITLE_LINES = 20
_CHECKED_FILES = 50
_PLAIN = RowLayout(None, (), None, 0, None, None)
_TYPED_READERS: dict[str, Callable[[OpenFile, Request], Iterator[Task]]] = {
    "parquet": lambda file, request: parquet_tasks(file, request, {}),
    "arff": arff_tasks,
    "jsonl": json_lines_tasks,
}


class BasketFiles:
    """The files of one call. They are checked until one gets a warning, since the others are alike."""

    def __init__(self, source: Any, options: BasketOptions) -> None:
        self._paths, self._options, self._checks_left = list_files(source), options, _CHECKED_FILES

    def tasks(self) -> Iterator[BasketTask]:
        for path in self._paths:
            with open_file(path) as file:
                match file.format():
                    case "text":
                        yield from self._of_text(TextFile(file, self._options.read))
                    case "workbook":
                        yield self._of_sheet(file)
                    case typed:
                        yield from self._of_typed(file, _TYPED_READERS[typed])

    def _of_typed(
        self, file: OpenFile, reader: Callable[[OpenFile, Request], Iterator[Task]]
    ) -> Iterator[BasketTask]:
        options = self._options
        columns = None if options.column is None else options.named_columns
        for task in reader(file, Request(options.read, columns, labels=options.named_columns)):
            yield partial(_of_table, task, options)

    def _of_sheet(self, file: OpenFile) -> BasketTask:
        options = self._options
        records, _ = read_sheet(file, options.read)
        layout = self._layout(records, None)
        top = options.read.skip_rows + 1
        if layout.header is not None:
            records, top = records.after(layout.header.position), records.place.number(layout.header.position)
        return partial(layout.baskets, _with_blank_rows(records, top) if options.keep_blank else records)

    def _of_text(self, file: TextFile) -> Iterator[BasketTask]:
        options = self._options
        skip_comments(file)
        if not options.named_columns and options.item_sep is None and is_spmf(file):
            if options.read.header:
                raise InputError(f"{file.name}: SPMF's files have no header. Leave out {option('header')}.")
            for block, names in spmf_blocks(file):
                yield partial(_of_spmf_block, block, names, options.keep_blank)
            return
        sep = file.sep or self._separator(file)
        sample = file.sample(_SAMPLE_ROWS).try_split(sep)[0]
        layout = self._layout(sample, sep)
        if layout.header is not None:
            file.skip_to(sample.place.number(layout.header.position))
        for block in file.blocks(sep) if file.head else ():
            yield partial(_of_block, block, sep, layout, options.keep_blank)

    def _separator(self, file: TextFile) -> str:
        options = self._options
        if not options.in_one_cell:
            return basket_separator(file)
        lines = [folded(row[0]) for row in file.sample(_TITLE_LINES).try_split(LINE)[0].rows(_TITLE_LINES)]
        if options.column is not None and folded(options.column) in lines:
            return LINE
        if implies_header(options) and lines:
            return table_start(file, Request(options.read, hints=options.named_columns)).sep
        several = bool(options.id_columns) or options.column not in (None, stand_in_name(0))
        return column_separator(file, options.item_sep, several=several)

    def _layout(self, records: TextRows, sep: str | None) -> RowLayout:
        if not len(records):
            return _PLAIN
        count = int(records.offsets.searchsorted(_SAMPLE_CELLS))
        rows = records.rows(min(max(count, 25), _SAMPLE_ROWS))
        layout = RowLayout.of(rows, records.place, sep, self._options)
        if layout.basket_position is None and self._checks_left:
            self._checks_left -= 1
            if doubt := FirstRows(
                rows, records.place, sep, self._options, layout.header, layout.id_positions
            ).doubt():
                self._checks_left = 0
                warn(doubt)
        return layout


def _with_blank_rows(records: TextRows, top: int) -> TextRows:
    """A record for each row of a sheet from row `top` on."""
    rows = np.array([records.place.number(row) - top for row in range(len(records))], np.int64)
    sizes = np.zeros(rows.max(initial=-1) + 2, np.int32)
    sizes[0], sizes[rows + 1] = records.offsets[0], np.diff(records.offsets)
    return TextRows(records.cells, sizes.cumsum(dtype=np.int32), Numbered(records.place.label, top))


def _of_table(task: Task, options: BasketOptions) -> Baskets:
    cells = task()
    if not cells.table.num_columns:
        return baskets_in_memory([], BasketOptions(options.read))
    return baskets_in_memory(cells.table, options, cells.place)


def _of_block(block: TextBlock, sep: str, layout: RowLayout, keep_blank: bool) -> Baskets:
    return layout.baskets(block.split(sep, keep_blank=keep_blank))


def _of_spmf_block(block: TextBlock, names: dict[str, str], keep_blank: bool) -> Baskets:
    baskets = _of_block(block, " ", _PLAIN, keep_blank)
    return baskets._replace(labels=named(baskets.labels, names))
