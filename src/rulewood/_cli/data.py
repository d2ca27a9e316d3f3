"""DATA: the transactions that a command works on, in any of their shapes, and the files beside them."""

import gc
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import cache, partial
from itertools import chain
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import rulewood as rw
from rulewood._cli.flags import (
    FILE_OPTIONS,
    RUN_OPTIONS,
    Call,
    Command,
    Flag,
    Result,
    flags_of,
    names_of,
    say,
    switch,
)
from rulewood._io import ReadOptions, rereadable
from rulewood._io.cells import folded
from rulewood._io.files import DATA_SUFFIXES, PARQUET_SUFFIXES, files_read
from rulewood._loaders.column_names import find_log_columns
from rulewood._loaders.log.where import Where
from rulewood._results.base import PatternTable
from rulewood._results.notation import printable
from rulewood._results.reading import Parsed
from rulewood._runtime import tuning
from rulewood._runtime.atomic_write import locked
from rulewood._runtime.errors import InputError, LimitError
from rulewood._runtime.job import Job
from rulewood._transactions.sections import is_index
from rulewood._transactions.transactions import Transactions, open_index

_LOG = "a log (--transaction COL --item COL)"
_LOG_COLUMNS = {"transaction", "item"}
_SHAPES: dict[Call, str] = {
    rw.from_log: _LOG,
    rw.from_baskets: "baskets",
    rw.from_onehot: "--onehot",
    rw.from_table: "--table",
}
# In the one order in which all of them go together, each with the flags that it needs.
_TRANSFORMS: dict[Call, tuple[str, ...]] = {
    Transactions.with_items: ("item_table",),
    Transactions.roll_up: ("roll_up",),
    Transactions.with_absent: ("absent",),
    Transactions.with_next: ("next_by", "next_time"),
}
_COMMANDS_WITH_CONTEXT = ("discover", "compare", "index")
# A log keeps the columns that these flags name, without --keep.
_NAMING_KEPT = ("group_by", "distinct", "cluster", "adjust", "weight", "customer", "next_by", "next_time")
_SHORT_UNITS = {"seconds": "s|secs?", "minutes": "mins?", "hours": "h", "days": "d", "weeks": "w"}


def _span(texts: list[str]) -> timedelta | float:
    text = texts[-1].strip().lower()
    for unit, short in _SHORT_UNITS.items():
        if match := re.fullmatch(rf"(\d{{1,8}}(?:\.\d+)?) ?(?:{short}|{unit}?)", text):
            return timedelta(**{unit: float(match[1])})
    with suppress(ValueError):
        return int(text) if text.isdecimal() else float(text)
    raise ValueError(f"takes a number, or a span such as 30d, 2w, 12h or 90min, not {text!r}")


def _bins(texts: list[str]) -> int | str | dict[str, list[float]]:
    if len(texts) == 1 and "=" not in texts[0]:
        return int(texts[0]) if texts[0].isdecimal() else texts[0]
    bins = {}
    for column, equals, cuts in (text.rpartition("=") for text in texts):
        if not equals:
            raise ValueError("can be given again only as COL=CUT,CUT, once per column")
        try:
            bins[column] = [float(cut) for cut in cuts.split(",") if cut.strip()]
        except ValueError:
            raise ValueError(f"has {cuts!r}, but cuts are numbers, as in {column}=2.5,7") from None
    return bins


def condition_flag(name: str, help: str) -> Flag:
    return Flag(name, str, help, '"COL OP VALUE"', Where.parse)


# A flag is listed before its call where the command line takes it in another form than Python does.
FLAGS = {
    "logs": [
        Flag(
            "transaction", str, "A log's column of ids, or several as a,b. Found by itself if plainly named."
        ),
        Flag("item", str, "A log's column of items. Found by itself if plainly named."),
        condition_flag(
            "where",
            'Only what passes, such as "amount > 0". OP is =, !=, <, <=, > or >=; repeat the flag for "and".',
        ),
        *flags_of(rw.from_log),
    ],
    "baskets": flags_of(rw.from_baskets),
    "other shapes": [
        switch("onehot", "DATA has a yes/no column for each item."),
        *flags_of(rw.from_onehot),
        switch("table", "DATA has a record a row, giving items like colour=red."),
        Flag(
            "bins", str, "How to cut numbers: mdl, a number of bins, or COL=CUT,CUT for each.", "BINS", _bins
        ),
        *flags_of(rw.from_table),
    ],
    "items": [
        Flag("item_table", str, "A table with a row per item, and its attributes.", "FILE"),
        *flags_of(Transactions.with_items),
        Flag("roll_up", str, "Use the values of this item attribute as the items."),
        *flags_of(Transactions.roll_up),
        Flag("absent", str, "Add the item !A to each transaction without A."),
        *flags_of(Transactions.with_absent),
    ],
    "later trips": [
        Flag(
            "next_within",
            str,
            "Such as 30d, 2w, 12h or a number; by default the next trip only.",
            "SPAN",
            _span,
        ),
        *flags_of(Transactions.with_next),
    ],
}


def check(command: Command, sources: Sequence[str]) -> None:
    """Refuse the flags of a transform that is not made, and those for reading if nothing is to be read."""
    needs = {
        transform: " and ".join(command.flags[name].usage for name in needed)
        for transform, needed in _TRANSFORMS.items()
    }
    command.refuse_unused([*_SHAPES, *_transforms(command)], needs)
    if len(_indexes(sources)) == len(sources):
        harmless = {*FILE_OPTIONS, *RUN_OPTIONS, "where", "keep", "context"}
        needed = f"data that is still to be read, but {sources[0]} is a saved index"
        command.refuse(names_of(*_SHAPES) - harmless | {"onehot", "table"}, needed)


def read(command: Command, *, bounded: bool = False) -> Transactions:
    """DATA, transformed. With `bounded`, a large log is indexed in a temporary file and not in memory."""
    sources = command.files["DATA"]
    out = _temporary_file(command) if bounded and _is_large(sources) else None
    try:
        db = _joined(command, sources, command.given.get("where"), out=out)
    except LimitError as error:
        if out and os.path.dirname(out) in str(error):
            raise LimitError(f"{error} The environment variable TMPDIR chooses that folder.") from None
        raise
    return _transformed(command, db)


def read_sides(command: Command) -> list[Transactions]:
    """A and B, each under --where and its own condition."""
    (first,), (second,) = command.files["A"], command.files["B"]
    # Two filters of one opened index are known to share its positions.
    opened = cache(open_index)
    paths = first, first if os.path.realpath(first) == os.path.realpath(second) else second
    sides: list[Transactions] = []
    for path, name in zip(paths, ("before", "after"), strict=True):
        tests = tuple(test for each in command.chosen("where", name).values() for test in each.tests)
        # Tables that were each cut by their own values would not have the same items.
        cuts = next((db.cuts for db in chain(sides, map(opened, _indexes(paths)))), None)
        sides.append(_joined(command, [path], Where(tests) if tests else None, cuts=cuts, opened=opened))
    return [_transformed(command, db) for db in sides]


def save(command: Command) -> Transactions:
    """DATA, as the index that -o names. If that is among DATA, it never loses a transaction or an item."""
    sources, out, transforms = command.files["DATA"], command.given["output"], _transforms(command)
    if own := appended(command):
        losing = {"where": own == sources, "roll_up": not command.given.get("keep_items"), "next_by": True}
        for name in command.chosen(*filter(losing.get, losing)):
            raise InputError(
                f"{command.flags[name].word} would take transactions or items out of {out} for good. "
                "Write another index, or give that flag to the command that uses this one."
            )
    if transforms:
        command.cleanup.enter_context(locked(out))  # from before an index is opened until it is replaced
    built_at = _temporary_file(command, out) if transforms else out
    db = _joined(command, sources, command.given.get("where"), out=built_at)
    if transforms or not (db._about.log or _indexes(sources)):  # Baskets and tables were read into memory.
        _transformed(command, db).save(out, **command.chosen("progress"))
    return open_index(out)


def appended(command: Command) -> list[str]:
    """The indexes among DATA that `rulewood index` is to replace."""
    if command.name != "index" or not os.path.exists(out := command.given["output"]):
        return []
    return [path for path in _indexes(command.files["DATA"]) if os.path.samefile(path, out)]


def patterns(command: Command, argument: str, kind: type[PatternTable]) -> Parsed:
    """The rules or itemsets of this argument. They are parsed before DATA, so that a fault shows at once."""
    (path,) = command.files[argument]
    if path == "-" or os.path.exists(path):
        path = command.files[argument][0] = rereadable(path)
    # Lines passed over in the wrong file would be rules lost without a word, so those flags do not apply.
    with Job("reading", **command.chosen(*RUN_OPTIONS)) as job:
        return _read_beside_data(
            lambda **options: Parsed(path, kind, ReadOptions(**options), job),
            command.chosen("sep", "encoding", "sheet"),
        )


def described(db: Transactions) -> Transactions:
    """On a terminal, say what was read, so that a misread shows."""
    if sys.stderr.isatty():
        counts, labels = db._item_counts, db._vocabulary.labels
        commonest = np.argsort(-counts, kind="stable")[:3].tolist()
        listed = ", ".join(f"{printable(str(labels[at].as_py())):.40} ({counts[at]:,})" for at in commonest)
        say(
            f"read {len(db):,} transactions of {len(counts):,} items{listed and '; the commonest: '}{listed}."
        )
    return db


def _joined(
    command: Command,
    sources: Sequence[str],
    where: Where | None,
    *,
    out: str | None = None,
    cuts: Mapping[str, Any] | None = None,
    opened: Callable[[str], Transactions] = open_index,
) -> Transactions:
    """The sources as one. A log, or a join of indexes, is built at `out`; a table is cut at `cuts`."""
    saved, spared = _indexes(sources), appended(command)
    parts: list[Any] = [
        path if where is None or path in spared else _filtered(command, opened(path), where, path)
        for path in saved
    ]
    # A transaction may span files, so they are one part.
    if files := [path for path in sources if path not in saved]:
        log = {"context": command.name in _COMMANDS_WITH_CONTEXT} | _log_options_of(saved)
        log |= command.options(rw.from_log)
        log |= {"where": where, "out": _temporary_file(command, out) if saved and out else out}
        parts.insert(sources.index(files[0]), _read_files(command, files, log, cuts))
    elif where is not None and not any(len(part) for part in parts if not isinstance(part, str)):
        where.warn_none_passes()
    if len(parts) > 1 or (saved and out):
        return described(rw.concat(parts, out=out, **command.chosen(*RUN_OPTIONS)))
    return described(opened(parts[0]) if isinstance(parts[0], str) else parts[0])


def _indexes(sources: Iterable[str]) -> list[str]:
    return [path for path in sources if path != "-" and is_index(path)]


def _filtered(command: Command, db: Transactions, where: Where, path: str) -> Transactions:
    if not db._kept_names:
        raise InputError(
            f"a condition filters an index by its kept columns, but {path} has none. Use --keep."
        )
    return command.call(Transactions.filter, db, where.passing(db.attributes, f"the kept columns of {path}"))


def _log_options_of(indexes: Sequence[str]) -> dict[str, Any]:
    """The keywords that read more of the first index's log."""
    return next(({**db._about.log, "keep": db._kept_names} for db in map(open_index, indexes)), {})


def _read_files(
    command: Command, files: list[str], log: dict[str, Any], cuts: Mapping[str, Any] | None
) -> Transactions:
    """`log` holds the keywords of `from_log`, should the files be a log."""
    given = command.given
    shape: Call = (
        rw.from_onehot if given.get("onehot") else rw.from_table if given.get("table") else rw.from_baskets
    )
    may_be_log = shape is rw.from_baskets and not command.chosen(*names_of(shape) - names_of(rw.from_log))
    if may_be_log and not log.keys() >= _LOG_COLUMNS and (files[0] == "-" or os.path.exists(files[0])):
        files = [rereadable(files[0]), *files[1:]]
        log = _plainly_named_columns(command, files[0]) | log
    if command.chosen(*_LOG_COLUMNS) or (may_be_log and log.keys() & _LOG_COLUMNS):
        shape = rw.from_log
    command.refuse_unused([shape], _SHAPES)
    source = files[0] if len(files) == 1 else files
    kept = {flag: command.listed(flag) for flag in _NAMING_KEPT}
    kept["adjust"] = [name for name in kept["adjust"] if name not in ("basket_size", "auto")]
    if shape is not rw.from_log:
        conditions = () if log["where"] is None else ("before", "after")
        command.refuse([*filter(kept.get, kept), *conditions], f"{_LOG} or the saved index of one")
        return shape(
            source, **command.options(shape) | ({"bins": cuts} if cuts and shape is rw.from_table else {})
        )
    for name in _LOG_COLUMNS - log.keys():
        raise InputError(f"a log needs --{name} COL as well.")
    wanted = chain(command.listed("keep") or log.get("keep", ()), *kept.values())
    log = log | {"keep": list({folded(name): name for name in wanted}.values())}
    return rw.from_log(source, **log)


def _plainly_named_columns(command: Command, path: str) -> dict[str, str]:
    """A log's columns that no flag names, if the header plainly does."""
    columns = find_log_columns(path, ReadOptions(**command.chosen(*FILE_OPTIONS)))
    named = zip(("transaction", "item"), columns or (), strict=False)
    if guessed := {name: column for name, column in named if name not in command.given}:
        typed = " ".join(command.flags[name].typed(column) for name, column in guessed.items())
        command.note(f"reading a log, with {typed}.")
    return guessed


def _transforms(command: Command) -> list[Call]:
    return [transform for transform, needed in _TRANSFORMS.items() if command.given.keys() >= set(needed)]


def _transformed(command: Command, db: Transactions) -> Transactions:
    for transform in _transforms(command):
        options = command.options(transform)
        shared = {
            name: options.pop(name) for name in command.chosen(*names_of(transform) & set(FILE_OPTIONS))
        }
        with command.spelling(transform):
            db = _read_beside_data(partial(transform, db, **options), shared)
    return db


def _read_beside_data(read: Callable[..., Result], file_options: dict[str, Any]) -> Result:
    """The file options may be meant for DATA alone, so another file is first read with fewer of them."""
    for fewer in (file_options | {"encoding": "utf-8"}, {}) if file_options else ():
        with suppress(InputError):
            return read(**fewer)
    return read(**file_options)


def _is_large(sources: Sequence[str]) -> bool:
    def weight(path: str) -> float:
        is_plain = path.lower().endswith(DATA_SUFFIXES) and not path.lower().endswith(PARQUET_SUFFIXES)
        return os.path.getsize(path) / (tuning.LARGE_TEXT_BYTES if is_plain else tuning.LARGE_PACKED_BYTES)

    is_one_index = len(sources) == 1 and _indexes(sources)
    return not is_one_index and sum(map(weight, filter(os.path.isfile, files_read(sources)))) > 1


def _temporary_file(command: Command, beside: str | None = None) -> str:
    """A path that is removed when the command ends, however it does."""
    parent = beside and os.path.dirname(os.path.realpath(beside))
    folder = TemporaryDirectory("", ".rulewood" if beside else "rulewood", parent, ignore_cleanup_errors=True)
    path = command.cleanup.enter_context(folder)
    command.cleanup.callback(gc.collect)  # Windows removes no file that is still mapped
    return os.path.join(path, "index.rwi")
