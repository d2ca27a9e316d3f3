"""Noticing a log's returns, which have a negative quantity and would count as purchases."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._runtime.arrays import Bools, contiguous
from rulewood._runtime.errors import by_interface, option

_QUANTITY = re.compile(
    r"(?i)(?:^|[^a-z]|(?-i:(?<=[a-z])(?=[A-Z])))"
    r"(?:quantity|quantities|qty|qnty|units|pieces|pcs|menge|anzahl|quantit[éeà]|qt[ée]|cantidad|quantidade|aantal|antal)"
    r"(?:$|[^a-z]|(?-i:(?<=[a-z])(?=[A-Z])))"
)
_NEGATIVE = r"^(?:[-−]N|N-|\(N\))$".replace("N", r"[0.,]*[1-9][\d.,]*")


def quantity_column(names: Sequence[str]) -> int | None:
    """The position of the column whose name best says that it holds quantities."""
    found = [position for position, name in enumerate(names) if _QUANTITY.search(name)]
    return min(found, key=lambda position: len(names[position]), default=None)


def negative_rows(quantities: pa.ChunkedArray) -> Bools:
    kind = quantities.type
    if kind == pa.string():
        negative = pc.not_equal(pc.ascii_trim(quantities, "0123456789., "), "")
        if pc.any(negative).as_py():
            negative = pc.match_substring_regex(quantities, _NEGATIVE)
    elif pa.types.is_signed_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        negative = pc.less(quantities.cast(pa.float64(), safe=False), 0)
    else:
        return np.zeros(len(quantities), bool)
    return np.asarray(contiguous(negative).fill_null(False))


def keeping_positive(column: str) -> str:
    """The option that leaves out returns."""
    return by_interface(f"where=pc.field({column!r}) > 0", option("where", f"{column} > 0"))
