"""Transactions from baskets: lines of a file, Python collections, or a column of lists."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from rulewood._kernels.text.numbering import recode
from rulewood._loaders.baskets.headings import SAMPLE_ROWS, heading_rows
from rulewood._loaders.baskets.in_memory import Baskets, baskets_in_memory
from rulewood._loaders.baskets.separator import basket_separator, skip_comments
from rulewood._runtime.errors import InputError
from rulewood._runtime.job import Job
from rulewood._tables import ReadOptions, is_paths, list_files
from rulewood._tables.core.cells import Task
from rulewood._tables.core.numbering import Numbering, distinct
from rulewood._tables.core.options import Request
from rulewood._tables.reading import run_tasks
from rulewood._tables.sources.parquet import parquet_tasks
from rulewood._tables.sources.paths import DATA_SUFFIXES, open_file, suffix_of
from rulewood._tables.text.excel_reader import read_sheet
from rulewood._tables.text.text_rows import Block, Records
from rulewood._tables.text.tokenize import TextFile
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.sets import Sets
from rulewood._transactions.transactions import Transactions
from rulewood._transactions.vocabulary import Vocabulary, encode_items


def from_baskets(
    source: Any,
    *,
    column: str | None = None,
    sep: str | None = None,
    encoding: str = "utf-8",
    sheet: int | str = 0,
    header: bool | None = None,
    skip_rows: int = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Transactions:
    """Transactions from one basket of items each, in the source's order.

    Items are text or integers; those of a text file are always text, trimmed. A repeated item counts once,
    and None, NaN or an empty cell is no item. A blank line is no transaction, but an empty basket in
    memory is one.

    Args:
        source: A file with a basket a line and no header (FIMI, ragged CSV, also gzipped; xlsx), a list or
            a folder of them, or "-" for standard input; an iterable of iterables; or a column of lists, alone
            or in a frame or a Parquet file.
        column: The column of baskets, where a frame or a Parquet file has several columns of lists.
        sep: What separates items. For a file it is found by default; " " is any run of blanks, and "\\n"
            means one item a line. Baskets that are strings in memory need it.
        encoding: The encoding of a text file.
        sheet: The name of a workbook's sheet, or its position from 0.
        n_jobs: The number of threads; by default, one for each core.
        progress: Whether to show a bar; by default, on a terminal or in a notebook.

    Raises:
        InputError: The source is a log (see `from_log`), a quote is not closed, the separator is in doubt, or
            an item is neither text nor an integer.
    """
    options = ReadOptions(sep, encoding, sheet, header=header, skip_rows=skip_rows)
    with Job("reading", n_jobs, progress) as job:
        if _names_files(source, sep):
            parts = list(run_tasks(_file_tasks(source, column, options), job))
        else:
            parts = [baskets_in_memory(source, column, options.sep)]
        vocabulary, sets = _joined(parts)
        return Transactions._of(vocabulary, BlockIndex.from_baskets(sets, len(vocabulary), job))


def _names_files(source: Any, sep: str | None) -> bool:
    """A list of strings may be paths, or baskets for `sep` to split."""
    if not is_paths(source):
        return False
    if not isinstance(source, list | tuple) or isinstance(source[0], os.PathLike):
        return True
    if sep is not None:
        return all(map(os.path.isfile, source)) or all(
            _is_data_name(path) and sep not in path for path in source
        )
    return source[0] == "-" or os.path.exists(source[0]) or _is_data_name(source[0])


def _is_data_name(path: Any) -> bool:
    return suffix_of(os.fspath(path)) in DATA_SUFFIXES


def _file_tasks(source: Any, column: str | None, options: ReadOptions) -> Iterator[Callable[[], Baskets]]:
    for path in list_files(source):
        with open_file(path) as file:
            if column is not None and file.format() != "parquet":
                raise InputError(
                    f"{file.name}: column= is for frames and Parquet files. To take baskets from a column of "
                    "this file, pass read_table(path), with column= and sep=."
                )
            match file.format():
                case "parquet":
                    request = Request(options, None if column is None else [column])
                    for task in parquet_tasks(file, request, {}):
                        yield partial(_of_column, task, column, options.sep)
                case "workbook":
                    records, _ = read_sheet(file, options)
                    yield partial(_of_records, records.after(heading_rows(records)))
                case "text":
                    yield from _text_tasks(TextFile(file, options))


def _text_tasks(file: TextFile) -> Iterator[Callable[[], Baskets]]:
    skip_comments(file)
    sep = file.sep or basket_separator(file)
    headings = heading_rows(file.sample(SAMPLE_ROWS).try_split(sep)[0])
    for number, block in enumerate(file.blocks(sep)):
        yield partial(_of_block, block, sep, 0 if number else headings)


def _of_column(task: Task, column: str | None, sep: str | None) -> Baskets:
    return baskets_in_memory(task().table, column, sep)


def _of_block(block: Block, sep: str, headings: int) -> Baskets:
    return _of_records(block.split(sep).after(headings))


def _of_records(records: Records) -> Baskets:
    first = records.offsets[0]
    labels, codes = distinct(records.cells[first:])
    return Baskets(labels, np.diff(records.offsets), codes)


def _joined(parts: list[Baskets]) -> tuple[Vocabulary, Sets]:
    """Each part numbers its own labels; here they get the codes of one vocabulary."""
    labels = Numbering("items")
    shared = [labels.add(part.labels) for part in parts]
    vocabulary, final = encode_items(labels.values())
    codes, start = np.empty(sum(len(part.codes) for part in parts), np.int32), 0
    for part, own in zip(parts, shared, strict=True):
        recode(part.codes, final[own], codes[start : start + len(part.codes)])
        start += len(part.codes)
    return vocabulary, Sets.of_sizes(np.concatenate([part.sizes for part in parts]), codes)
