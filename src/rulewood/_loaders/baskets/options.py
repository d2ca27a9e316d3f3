"""The options of `from_baskets`, and what each of its readers gives."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from rulewood._io import ReadOptions
from rulewood._io.cells import checked_separator, shown
from rulewood._io.frames import column_name
from rulewood._runtime.arrays import Array, Codes
from rulewood._runtime.errors import InputError, option
from rulewood._runtime.validation import check_flag


class RawBaskets(NamedTuple):
    """Basket after basket, `codes` are positions among the raw `labels`, or -1. `ids` are raw too."""

    labels: pa.Array
    sizes: Array
    codes: Codes
    ids: pa.Array | pa.ChunkedArray | None = None


@dataclass(frozen=True)
class BasketOptions:
    """The options that say where the items are, checked."""

    read: ReadOptions
    column: str | None = None
    item_sep: str | None = None
    id_columns: tuple[str, ...] = ()
    keep_blank: bool = False
    dropped: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "item_sep", checked_separator("item_sep", self.item_sep))
        if self.column is not None:
            object.__setattr__(self, "column", _checked_name("column", self.column))
        object.__setattr__(self, "id_columns", tuple(_checked_name("id_column", n) for n in self.id_columns))
        if self.column in self.id_columns:
            raise InputError(f"{option('column')} and {option('id_column')} cannot be the same column.")
        check_flag("keep_blank", self.keep_blank)

    @property
    def named_columns(self) -> list[str]:
        return [name for name in (self.column, *self.id_columns) if name is not None]

    @property
    def in_one_cell(self) -> bool:
        """Whether a file's row has its whole basket in one cell."""
        return self.column is not None or self.item_sep is not None

    def changed(self, **changes: Any) -> "BasketOptions":
        """With these keywords of `from_baskets`, but for those that are None."""
        own = {name: value for name, value in changes.items() if value is not None}
        read = replace(
            self.read, **{name: own.pop(name) for name in ("sep", "header", "skip_rows") if name in own}
        )
        ids, dropped = own.pop("id_column", self.id_columns), own.pop("drop_items", self.dropped)
        ids = tuple(ids) if isinstance(ids, list | tuple) else (ids,)
        return replace(self, read=read, id_columns=ids, dropped=tuple(dropped), **own)

    def cell_separator(self) -> str | None:
        """What splits a cell of a source that has no separator between columns."""
        if self.read.sep is not None and self.item_sep is not None:
            raise InputError(
                f"here {option('sep')} and {option('item_sep')} would both split a cell. Give only one of "
                "them."
            )
        return self.item_sep or self.read.sep


def _checked_name(of_option: str, name: object) -> str:
    """Frames may label their columns with integers."""
    if isinstance(name, bool) or not isinstance(name, str | int | np.integer):
        raise InputError(f"{option(of_option)} takes the name of one column, not {shown(name)}.")
    return column_name(name)
