"""DATA: the transactions that a command works on, in any of their shapes, and the files beside them."""

import gc
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import partial
from itertools import chain
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import rulewood as rw
from rulewood._cli.flags import FILE_OPTIONS, Call, Command, Result, say
from rulewood._io import ReadOptions, rereadable
from rulewood._io.cells import folded
from rulewood._io.files import DATA_SUFFIXES, PARQUET_SUFFIXES, files_read
from rulewood._loaders.column_names import find_log_columns
from rulewood._loaders.log.where import Where
from rulewood._results.base import PatternTable
from rulewood._results.notation import printable
from rulewood._results.reading import Parsed, parse
from rulewood._runtime import tuning
from rulewood._runtime.errors import InputError, LimitError
from rulewood._transactions.transactions import Transactions, is_index, open_index

DATA = (
    "Files, a folder, saved indexes, or - for standard input. A log with a row per item, or a basket a line."
)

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
# A log keeps the columns that these flags name, without --keep.
_NAMING_KEPT = ("group_by", "distinct", "cluster", "adjust", "weight", "customer", "next_by", "next_time")
_UNITS = {
    "seconds": "s|secs?|seconds?",
    "minutes": "mins?|minutes?",
    "hours": "h|hours?",
    "days": "d|days?",
    "weeks": "w|weeks?",
}


def add_flags(command: Command) -> None:
    command.offer("logs", rw.from_log, out=None)
    command.offer("baskets", rw.from_baskets)
    command.flag("other shapes", "onehot", bool, "DATA has a yes/no column for each item.", False)
    command.offer("other shapes", rw.from_onehot)
    command.flag(
        "other shapes", "table", bool, "DATA has a record a row, giving items like colour=red.", False
    )
    command.offer("other shapes", rw.from_table)
    own = {name: f"item_{name}" for name in ("sheet", "header", "skip_rows")}
    command.offer("items", Transactions.with_items, source="item_table", item="item_id", **own)
    command.offer("items", Transactions.roll_up, columns="roll_up")
    command.offer("items", Transactions.with_absent, items="absent")
    later = {name: f"next_{name}" for name in ("by", "time", "within", "new_only")}
    command.offer("later trips", Transactions.with_next, **later)
    reword = command.reword
    reword(
        "transaction", "COL", "A log's column of ids, or several as a,b. Found by itself if plainly named."
    )
    reword("item", "COL", "A log's column of items. Found by itself if plainly named.")
    reword("item_table", "FILE", "A table with a row per item, and its attributes.")
    reword("roll_up", "COL", "Use the values of this item attribute as the items.")
    reword("absent", "A,B", "Add the item !A to each transaction without A.")
    reword("next_within", "SPAN", "Such as 30d, 2w, 12h or a number; by default the next trip only.", _span)
    reword(
        "bins", "BINS", "How to cut numbers: mdl, a number of bins, or COL=CUT,CUT for each column.", _bins
    )
    meaning = (
        'Only what passes, such as "amount > 0". OP is =, !=, <, <=, > or >=; repeat the flag for "and".'
    )
    reword("where", '"COL OP VALUE"', meaning, Where.parse)
    command.checks.append(partial(_check, command))


def read(command: Command, *, context: bool = False, bounded: bool = False) -> Transactions:
    """DATA, transformed. With `bounded`, a large log is indexed in a temporary file and not in memory."""
    sources = command.files["DATA"]
    refuse_reading_flags(command, sources)
    out = temporary_file(command) if bounded and _is_large(sources) else None
    try:
        db = joined(command, sources, command.given.get("where"), context=context, out=out)
    except LimitError as error:
        if out and os.path.dirname(out) in str(error):
            raise LimitError(f"{error} The environment variable TMPDIR chooses that folder.") from None
        raise
    return transformed(command, db)


def joined(
    command: Command,
    sources: Sequence[str],
    where: Where | None,
    *,
    context: bool,
    spared: Sequence[str] = (),
    out: str | None = None,
    cuts: Mapping[str, Any] | None = None,
) -> Transactions:
    """The sources as one. `where` passes over those in `spared`, and a table is cut at `cuts`.

    A log, or a join of indexes, is built at `out` in bounded memory. Other shapes are read into memory.
    """
    saved = indexes(sources)
    parts: list[Any] = [
        path if where is None or path in spared else filtered(command, open_index(path), where, path)
        for path in saved
    ]
    # A transaction may span files, so they are one part.
    if files := [path for path in sources if path not in saved]:
        log = {"context": context} | (_as_read(saved[0]) if saved else {}) | command.options(rw.from_log)
        log["where"], log["out"] = where, temporary_file(command, out) if saved and out else out
        parts.insert(list(sources).index(files[0]), _read_files(command, files, log, cuts))
    elif where is not None and not any(len(part) for part in parts if not isinstance(part, str)):
        where.warn_none_passes()
    if len(parts) > 1 or (saved and out):
        return described(rw.concat(parts, out=out, **command.chosen("n_jobs", "progress")))
    return described(open_index(parts[0]) if isinstance(parts[0], str) else parts[0])


def indexes(sources: Iterable[str]) -> list[str]:
    return [path for path in sources if path != "-" and is_index(path)]


def filtered(command: Command, db: Transactions, where: Where, name: str) -> Transactions:
    if not db._kept_names:
        raise InputError(
            f"a condition filters an index by its kept columns, but {name} has none. Use --keep."
        )
    return db.filter(
        where.passing(db.attributes, f"the kept columns of {name}"), **command.chosen("n_jobs", "progress")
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


def refuse_reading_flags(command: Command, sources: Sequence[str]) -> None:
    """Where every source is a saved index, a flag on how to read one would do nothing."""
    if len(indexes(sources)) == len(sources):
        harmless = {*FILE_OPTIONS, "where", "keep", "context", "n_jobs", "progress"}
        needed = f"data that is still to be read, but {sources[0]} is a saved index"
        command.refuse(command.flags_of(*_SHAPES) - harmless | {"onehot", "table"}, needed)


def wants_transforms(command: Command) -> bool:
    return any(command.chosen(*needed) for needed in _TRANSFORMS.values())


def transformed(command: Command, db: Transactions) -> Transactions:
    for transform, needed in _TRANSFORMS.items():
        if command.chosen(*needed):
            options = command.options(transform)
            shared = command.flags_of(transform).intersection(FILE_OPTIONS)
            likely = {name: options.pop(name) for name in command.chosen(*shared)}
            with command.spelling(transform):
                db = _with_likely_options(partial(transform, db, **options), likely)
    return db


def patterns(command: Command, argument: str, kind: type[PatternTable]) -> Parsed:
    """The rules or itemsets of this argument. They are parsed before DATA, so that a fault shows at once."""
    (path,) = command.files[argument]
    if path == "-" or os.path.exists(path):
        path = command.files[argument][0] = rereadable(path)
    # Lines passed over in the wrong file would be rules lost without a word, so those flags do not apply.
    with command.job("reading") as reading:
        return _with_likely_options(
            lambda **likely: parse(path, kind, ReadOptions(**likely), reading),
            command.chosen("sep", "encoding", "sheet"),
        )


def temporary_file(command: Command, beside: str | None = None) -> str:
    """A path that is removed when the command ends, however it does."""
    parent = beside and os.path.dirname(os.path.realpath(beside))
    folder = TemporaryDirectory(
        prefix=".rulewood" if beside else "rulewood", dir=parent, ignore_cleanup_errors=True
    )
    command.cleanup.enter_context(folder)
    command.cleanup.callback(gc.collect)  # Windows removes no file that is still mapped
    return os.path.join(folder.name, "index.rwi")


def _check(command: Command) -> None:
    command.job("checking")
    command.refuse_together("transaction", "onehot", "table")
    for transform, needed in _TRANSFORMS.items():
        if len(command.chosen(*needed)) < len(needed):
            own = command.flags_of(transform) - command.flags_of(*_SHAPES)
            command.refuse(
                own, " and ".join(command.flags[name].shown(with_value=True)[0] for name in needed)
            )


def _as_read(index: str) -> dict[str, Any]:
    """The keywords that read more of an index's log."""
    db = open_index(index)
    return {**db._about.log, "keep": db._kept_names}


def _read_files(
    command: Command, files: list[str], log: dict[str, Any], cuts: Mapping[str, Any] | None
) -> Transactions:
    """`log` holds the keywords of `from_log`, should the files be a log."""
    given = command.given
    shape: Call = (
        rw.from_onehot if given.get("onehot") else rw.from_table if given.get("table") else rw.from_baskets
    )
    may_be_log = shape is rw.from_baskets and not command.chosen(
        *command.flags_of(shape) - command.flags_of(rw.from_log)
    )
    if may_be_log and not log.keys() >= _LOG_COLUMNS and (files[0] == "-" or os.path.exists(files[0])):
        files = [rereadable(files[0]), *files[1:]]
        log = _plain_columns(command, files[0]) | log
    if command.chosen(*_LOG_COLUMNS) or (may_be_log and log.keys() & _LOG_COLUMNS):
        shape = rw.from_log
    command.refuse_unused([shape], _SHAPES)
    source = files[0] if len(files) == 1 else files
    named = {flag: command.listed(flag) for flag in _NAMING_KEPT}
    named["adjust"] = [name for name in named["adjust"] if name not in ("basket_size", "auto")]
    if shape is not rw.from_log:
        conditions = () if log["where"] is None else ("before", "after")
        command.refuse([*filter(named.get, named), *conditions], f"{_LOG} or the saved index of one")
        return command.call(shape, source, **({"bins": cuts} if cuts and shape is rw.from_table else {}))
    for name in _LOG_COLUMNS - log.keys():
        raise InputError(f"a log needs --{name} COL as well.")
    wanted = chain(command.listed("keep") or log.get("keep", ()), *named.values())
    log["keep"] = list({folded(name): name for name in wanted}.values())
    return rw.from_log(source, **log)


def _plain_columns(command: Command, path: str) -> dict[str, str]:
    """The columns that no flag names, if the header plainly does."""
    columns = find_log_columns(path, ReadOptions(**command.chosen(*FILE_OPTIONS)))
    named = dict(zip(("transaction", "item"), columns or (), strict=False))
    if guessed := {name: column for name, column in named.items() if name not in command.given}:
        typed = " ".join(command.flags[name].typed(column) for name, column in guessed.items())
        command.note(f"reading a log, with {typed}.")
    return guessed


def _is_large(sources: Sequence[str]) -> bool:
    def weight(path: str) -> float:
        is_plain = path.lower().endswith(DATA_SUFFIXES) and not path.lower().endswith(PARQUET_SUFFIXES)
        return os.path.getsize(path) / (tuning.LARGE_TEXT_BYTES if is_plain else tuning.LARGE_PACKED_BYTES)

    if len(sources) == 1 and indexes(sources):
        return False
    return sum(map(weight, filter(os.path.isfile, files_read(sources)))) > 1


def _with_likely_options(read: Callable[..., Result], options: dict[str, Any]) -> Result:
    """The file options may be meant for DATA alone, beside a file that needs none."""
    for likely in (options | {"encoding": "utf-8"}, {}) if options else ():
        with suppress(InputError):
            return read(**likely)
    return read(**options)


def _span(texts: list[str]) -> timedelta | float:
    text = texts[-1].strip().lower()
    for unit, spellings in _UNITS.items():
        if match := re.fullmatch(rf"(\d{{1,8}}(?:\.\d+)?) ?(?:{spellings})", text):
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
