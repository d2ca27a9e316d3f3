"""Transactions from baskets: lines of a file, Python collections, or a column of lists."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from rulewood._io import ReadOptions, is_paths
from rulewood._io.cells import Numbered, Request, Task
from rulewood._io.delimited import read_sheet
from rulewood._io.files import DATA_SUFFIXES, OpenFile, list_files, open_file, suffix_of
from rulewood._io.numbering import Numbering
from rulewood._io.reading import run_tasks, table_tasks
from rulewood._io.sniff import SEPARATORS, first_row_of_data, without_total
from rulewood._io.tokenize import TextBlock, TextFile, TextRows
from rulewood._kernels.text.labels import recode
from rulewood._loaders.baskets.advice import check_reading, warn_of_joined_items
from rulewood._loaders.baskets.in_memory import BasketOptions, RawBaskets, baskets_in_memory
from rulewood._loaders.baskets.layout import SAMPLE_LINES, FileStart, RowLayout
from rulewood._loaders.items import (
    as_whole_numbers,
    checked_drop_items,
    warn_of_near_twins,
    warn_of_placeholders,
    warn_of_rounded_codes,
    without_items,
)
from rulewood._runtime.errors import InputError, option
from rulewood._runtime.job import Job
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.sets import Sets
from rulewood._transactions.transactions import Transactions
from rulewood._transactions.vocabulary import Item, Vocabulary, encode_items

BasketTask = Callable[[], RawBaskets]

_CHECKED_FILES = 50
_SPMF_LINE = re.compile(rb"(?<![^\r\n])[ \t]*+[^\s@#%][^\r\n]*")
_NUMBERS = re.compile(rb"(?:(?:-?\d++|<\d+>)(?:\s+|$))+")
# Items, their total utility, the utility of each, and perhaps a period.
_WITH_UTILITIES = re.compile(rb"([\d ]+):-?[\d.]+:([-\d. ]+)(?::\d+)?")
_SEQUENCE = re.compile(rb"[^,;|]*\s-[12](?:\s+SUtility:\S+)?")
_SPMF_EXTRAS = re.compile(rb"(?<![^\r\n])[@#%][^\r\n]*(?:\r\n?|\n)|<\d+>")
_SPMF_NAME = re.compile(r"(?<![^\r\n])@ITEM=(\d+)=([^\r\n]*)")


def from_baskets(
    source: Any,
    *,
    column: str | None = None,
    item_sep: str | None = None,
    id_column: str | Sequence[str] | None = None,
    keep_blank: bool = False,
    drop_items: Item | Iterable[Item] = (),
    sep: str | None = None,
    encoding: str = "utf-8",
    sheet: int | str = 0,
    header: bool | None = None,
    skip_rows: int = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Transactions:
    r"""Read transactions from one basket of items each, in the source's order.

    Items are text or integers; those of a text file are always text, trimmed. A repeated item counts once,
    and None, NaN or an empty cell is no item.

    Parameters
    ----------
    source : path, list of paths, iterable or frame
        A file with a basket a line (FIMI, SPMF, ragged CSV, JSON Lines, xlsx), a list or a folder of them,
        or "-" for standard input; an iterable of iterables; or a column of lists, alone or in a frame or a
        Parquet file.
    column : str, optional
        The column whose cell holds a whole basket: a list, a printed list such as ``['tea', 'jam']``, or
        items joined by `item_sep`. Naming it implies a header, unless the name is ``column_N``.
    item_sep : str, optional
        What separates the items within such a cell. It is enough for a file of one column.
    id_column : str or list of str, optional
        A column that holds no items, or several. The first gives `ids` if its values all differ. It implies
        a header as `column` does.
    keep_blank : bool, default False
        Whether a blank line is an empty transaction. An empty basket in memory always is one.
    drop_items : list of str or int, optional
        Items to leave out. Their transactions remain.
    sep : str, optional
        What separates the cells of a line; by default it is found. " " is any run of blanks, and "\n" means
        one cell a line. In memory and in Parquet it does what `item_sep` does.
    encoding : str, default "utf-8"
        The encoding of a text file.
    sheet : int or str, default 0
        The name of a workbook's sheet, or its position from 0 among the visible ones.
    header : bool, optional
        Whether the first row names the columns. By default only headings such as "Item 1, Item 2, Item 3"
        are taken for a header.
    skip_rows : int, default 0
        The lines to pass over at the top of each file.
    n_jobs : int, optional
        The number of threads; by default, one for each core.
    progress : bool, optional
        Whether to show a bar; by default, on a terminal or in a notebook.

    Returns
    -------
    Transactions
        One for each basket.

    Raises
    ------
    InputError
        The file is plainly no basket a line (for a log, see `from_log`), a quote is not closed, the separator
        is in doubt, or an item is neither text nor an integer.

    Warns
    -----
    RulewoodWarning
        Some cells do not behave as items do. The message names the options that would read them right.

    Examples
    --------
    >>> import rulewood as rw
    >>> rw.from_baskets([["tea", "jam"], ["tea"], []])
    <Transactions: 3 transactions, 2 items, 3 entries>
    >>> orders = {"order": [7, 8], "items": ["tea|jam", "tea|bag"]}
    >>> db = rw.from_baskets(orders, item_sep="|", id_column="order", drop_items=["bag"])
    >>> db.items, db.ids.tolist()
    (['jam', 'tea'], [7, 8])
    """
    read = ReadOptions(sep, encoding, sheet, header=header, skip_rows=skip_rows)
    dropped = checked_drop_items(drop_items)
    options = BasketOptions(read, column, item_sep, keep_blank=keep_blank)
    options = options.changed(id_column=id_column, drop_items=map(str, dropped.items))
    with Job("reading", n_jobs, progress) as job:
        if in_files := _names_files(source, options.item_sep or sep):
            parts = list(run_tasks(_file_tasks(source, options), job))
        else:
            read.refuse_line_options("baskets in memory")
            parts = [baskets_in_memory(source, options)]
        vocabulary, sets = _joined(parts, dropped, in_files=in_files)
        index = BlockIndex.from_baskets(sets, len(vocabulary), job)
        warn_of_placeholders(vocabulary, index.item_counts, dropped, sets)
        if in_files:
            warn_of_near_twins(vocabulary, index.item_counts)
            warn_of_rounded_codes(vocabulary)
        elif not (sep or item_sep):
            warn_of_joined_items(vocabulary, index.item_counts, len(index))
        return Transactions._of(vocabulary, index, ids=_distinct_ids(parts) if options.id_columns else None)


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


def _joined(parts: list[RawBaskets], dropped: Vocabulary, *, in_files: bool) -> tuple[Vocabulary, Sets]:
    """Each part numbers its own labels; here they get the codes of one vocabulary."""
    parts = parts or [RawBaskets(pa.nulls(0, pa.string()), np.empty(0, np.int32), np.empty(0, np.int32))]
    labels = Numbering("items")
    shared = [labels.add(part.labels) for part in parts]
    raw = as_whole_numbers(labels.values()) if in_files else labels.values()
    vocabulary, final = without_items(*encode_items(raw), dropped)
    codes, start = np.empty(sum(len(part.codes) for part in parts), np.int32), 0
    for part, own in zip(parts, shared, strict=True):
        recode(part.codes, final[own], codes[start : start + len(part.codes)])
        start += len(part.codes)
    return vocabulary, Sets.of_sizes(np.concatenate([part.sizes for part in parts]), codes)


def _distinct_ids(parts: list[RawBaskets]) -> pa.Array | None:
    """The ids, cleaned as a log's are, if each basket has one of its own."""
    numbering = Numbering("ids")
    if not [numbering.add(part.ids) for part in parts if part.ids is not None]:
        return None
    ids, _ = numbering.settle()
    return ids if len(ids) == sum(len(part.sizes) for part in parts) else None


class _Checker:
    """Checks the files of one call until one gets a warning, since the others are alike."""

    def __init__(self, options: BasketOptions) -> None:
        self.options, self._checks_left = options, _CHECKED_FILES

    def layout(self, start: FileStart) -> tuple[RowLayout, int | None]:
        """With the line to start from, if there is a header: its own, or the first below a row of units."""
        if (reading := start.read(self.options)) is None:
            return RowLayout(None, (), None, 0, start.sep or ",", None), None
        if self._checks_left:
            self._checks_left = self._checks_left - 1 if check_reading(reading) else 0
        if (header := reading.layout.header) is None:
            return reading.layout, None
        place, first = reading.records.place, header.position + 1
        if header.width > 1 and (position := reading.layout.basket_position) is not None:
            first = first_row_of_data(header, reading.rows, place, Request(self.options.read), [position])
        return reading.layout, place.number(first if first > header.position + 1 else header.position)


def _file_tasks(source: Any, options: BasketOptions) -> Iterator[BasketTask]:
    checker = _Checker(options)
    for path in list_files(source):
        with open_file(path) as file:
            if file.format() == "text":
                yield from _text_tasks(TextFile(file, options.read), checker)
            elif file.format() == "workbook":
                yield _sheet_task(file, checker)
            else:
                columns = None if options.column is None else options.named_columns
                for task in table_tasks(file, Request(options.read, columns, labels=options.named_columns)):
                    yield partial(_of_table, task, options)


def _of_table(task: Task, options: BasketOptions) -> RawBaskets:
    cells = task()
    if not cells.table.num_columns:
        return baskets_in_memory([], BasketOptions(options.read))
    return baskets_in_memory(cells.table, options, cells.place)


def _sheet_task(file: OpenFile, checker: _Checker) -> BasketTask:
    records = read_sheet(file, checker.options.read)[0]
    layout, top_line = checker.layout(FileStart(file.name, records))
    top = top_line or checker.options.read.skip_rows + 1
    records = without_total(records.below(top - 1), of_baskets=True)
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
    layout, top_line = checker.layout(FileStart(file.name, sample, declared, present))
    if top_line:
        file.skip_to(top_line)
    sep, names = layout.sep or ",", {}
    blocks: Iterable[TextBlock] = (file.line_blocks() if spmf else file.blocks(sep)) if file.head else ()
    if spmf and spmf.named:  # the names may stand anywhere
        blocks = list(blocks)
        names = {number: name for block in blocks for number, name in _SPMF_NAME.findall(block.decode())}

    def read(block: TextBlock) -> RawBaskets:
        block = replace(block, data=spmf.plain(block.data)) if spmf else block
        records = block.split(sep, keep_blank=checker.options.keep_blank)
        baskets = layout.baskets(without_total(records, of_baskets=True) if block.last else records)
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
        if lines and all(map(_SEQUENCE.fullmatch, lines)):
            words = b" ".join(lines).split()
            if ends := [end for end in ("-1", "-2") if end.encode() in words and end not in options.dropped]:
                raise InputError(
                    f"{file.name} holds SPMF's sequences, in which -1 ends an itemset. To read each as one "
                    f"basket, give {option('drop_items', [*options.dropped, *ends])}."
                )
        spmf = cls(named, utilities)
        start = file.head[: 1 << 16].rpartition(b"\n")[0]
        only_numbers = numbers and not spmf.plain(start).translate(None, b"0123456789- \t\r\n")
        return spmf if named or utilities or only_numbers else None

    def plain(self, lines: bytes | memoryview) -> bytes:
        """With nothing but the items."""
        data = bytes(lines)
        if any(mark in data for mark in b"@#%<"):
            data = _SPMF_EXTRAS.sub(b"", data)
        return re.sub(rb":[^\r\n]*", b"", data) if self.utilities else data
