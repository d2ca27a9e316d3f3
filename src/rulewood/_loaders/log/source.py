"""A log's options, and the role that they give each column of a file."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from rulewood._io.cells import Cells, Picked, ReadOptions, Request, Task, find_columns, folded
from rulewood._io.sniff import is_number
from rulewood._loaders.column_names import TRANSACTION_NAME
from rulewood._loaders.items import checked_drop_items
from rulewood._loaders.log.rows import gap_words, without_words
from rulewood._loaders.log.where import Where
from rulewood._runtime.arrays import arrow_integers, contiguous
from rulewood._runtime.errors import InputError, option
from rulewood._runtime.validation import check_choice
from rulewood._transactions.vocabulary import Vocabulary

_QUANTITY = re.compile(
    r"(?i)(?:^|[^a-z]|(?-i:(?<=[a-z])(?=[A-Z])))"
    r"(?:quantity|quantities|qty|qnty|units|pieces|pcs|menge|anzahl"
    r"|quantit[éeà]|qt[ée]|cantidad|quantidade|aantal|antal)"
    r"(?:$|[^a-z]|(?-i:(?<=[a-z])(?=[A-Z])))"
)
# These go before a shorter name, such as "Units", which may hold "kg".
_BOUGHT = re.compile(r"(?i)^(?:quantity|qty)$|(?<!back)(?<!re)order|sold|bought|purchased")
_NOT_BOUGHT = re.compile(r"(?i)price|cost|stock|inventory|on.?hand")


@dataclass(frozen=True)
class LogSource:
    """The part that each column of a log plays, and how to read its files."""

    transaction: tuple[str, ...]
    item: str
    keep: tuple[str, ...]
    value: str | None
    context: bool | tuple[str, ...]
    where: Where | None
    returns: str
    drop_items: Vocabulary
    options: ReadOptions

    @classmethod
    def of(cls, given: dict[str, Any]) -> "LogSource":
        """From the arguments of `from_log` by name, which are checked here."""
        options = ReadOptions.among(given)
        ids, items, values = (_names(name, given[name]) for name in ("transaction", "item", "value"))
        if not ids or len(items) != 1:
            raise InputError(
                f"for a log, {option('transaction')} must name at least one column, and {option('item')} one."
            )
        if items[0] in ids or (len(ids) == 1 and folded(items[0]) == folded(ids[0])):
            raise InputError(f"{items[0]!r} cannot be both the transaction id and the item.")
        if given["value"] is not None and len(values) != 1:
            raise InputError(f"{option('value')} names one column, not {len(values)}.")
        context = given["context"]
        return cls(
            ids,
            items[0],
            _names("keep", given["keep"]),
            values[0] if values else None,
            bool(context) if isinstance(context, bool | np.bool_) else _names("context", context),
            Where.of(given["where"]),
            check_choice("returns", given["returns"], ("drop", "keep")),
            checked_drop_items(given["drop_items"]),
            options,
        )

    @property
    def is_of_receipts(self) -> bool:
        """Going by the id's name. A customer's id comes back on other days, but a receipt's should not."""
        return any(map(TRANSACTION_NAME.fullmatch, self.transaction))

    def keywords(self) -> dict[str, Any]:
        """Those of `from_log` for more of the same log, as JSON gives them. A `where` is for one export."""
        sheet = self.options.sheet
        given = vars(self) | asdict(self.options) | {"drop_items": self.drop_items.items}
        given["sheet"] = sheet if isinstance(sheet, str) else int(sheet)
        del given["where"], given["options"]
        return {name: list(each) if isinstance(each, tuple) else each for name, each in given.items()}


def _names(name: str, value: object) -> tuple[str, ...]:
    """Frames may label their columns with integers."""
    several = isinstance(value, Iterable) and not isinstance(value, str | bytes)
    names = [] if value is None else list(value) if several else [value]  # type: ignore[call-overload]
    for each in names:
        if isinstance(each, bool) or not isinstance(each, str | int | np.integer):
            raise InputError(f"{option(name)} takes column names, not {each!r:.60}.")
    return tuple(dict.fromkeys(map(str, names)))


class Roles:
    """Finds a log's columns in one file. A column is read once, though it may play several roles."""

    def __init__(self, log: LogSource, passed_over: frozenset[str]) -> None:
        self._log, self._passed_over = log, passed_over
        self._named = {f"id:{name}": name for name in log.transaction} | {f"item:{log.item}": log.item}
        self._named |= {f"kept:{name}": name for name in log.keep}
        self._named |= {} if log.value is None else {f"value:{log.value}": log.value}
        self._encoded, self._optional, names = set[str](), set[str](), list(self._named.values())
        self.request = Request(
            log.options,
            names,
            hints=names,
            labels=(*log.transaction, log.item),
            encoded=self._encoded,
            optional=self._optional,
            summed=() if log.value is None else (log.value,),
            picker=self._pick,
        )
        self.columns: dict[str, int] = {}  # for each "role:name", its place among the columns that are read
        # A number that stands for a missing age may well be an id too.
        self._no_ids = [word for word in gap_words(log.options, True) if not is_number(word)]

    def _pick(self, names: Sequence[str], place: str) -> Picked:
        named = find_columns(names, list(self._named.values()), place=place)
        positions = dict(zip(self._named, named, strict=True))
        tested = dict(self._log.where.columns(names, place) if self._log.where else ())
        positions |= {f"tested:{name}": at for name, at in tested.items()}
        positions |= {f"context:{names[at]}": at for at in self._context(names, named, place)}
        bought = [
            at for at, name in enumerate(names) if _QUANTITY.search(name) and not _NOT_BOUGHT.search(name)
        ]
        quantity = min(bought, key=lambda at: (not _BOUGHT.search(names[at]), len(names[at])), default=None)
        if self._log.returns == "drop" and quantity is not None and quantity not in tested.values():
            positions[f"quantity:{names[quantity]}"] = quantity
        read: dict[int, tuple[str, set[str]]] = {}
        for key, position in positions.items():
            role, _, name = key.partition(":")
            read.setdefault(position, (name, set()))[1].add(role)
        self._encoded.update(name for name, roles in read.values() if roles <= {"item", "kept", "context"})
        self._optional.update(name for name, roles in read.values() if roles <= {"context", "quantity"})
        order = {position: at for at, position in enumerate(read)}
        self.columns = {key: order[position] for key, position in positions.items()}
        return [(name, position) for position, (name, _) in read.items()]

    def _context(self, names: Sequence[str], named: list[int], place: str) -> list[int]:
        log, n_ids = self._log, len(self._log.transaction)
        if log.context is True:
            # A part of an id, such as the store beside a receipt's number, is context too.
            chosen = [at for at in range(len(names)) if at not in named[n_ids if n_ids > 1 else 0 :]]
        else:
            chosen = find_columns(names, log.context or (), place=place)
        keys = {folded(names[position]): position for position in reversed(chosen)}
        return sorted(keys[key] for key in keys.keys() - self._passed_over - {*map(folded, log.keep)})

    def read(self, task: Task, file: int | None) -> Cells:
        """The batch with a column for each role, and the number of its file."""
        cells = task()
        table = cells.table.select(list(self.columns.values())).rename_columns(list(self.columns))
        for at, name in enumerate(self._log.transaction if cells.untyped else ()):
            table = table.set_column(at, f"id:{name}", without_words(contiguous(table[at]), self._no_ids))
        if file is not None:
            table = table.append_column("file", arrow_integers(np.full(len(table), file, np.int32)))
        return replace(cells, table=table)
