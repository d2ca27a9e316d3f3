"""What people call the columns of a log."""

import re
from collections.abc import Sequence

from rulewood._io.cells import ReadOptions
from rulewood._io.reading import read_header
from rulewood._runtime.errors import InputError

_KEY = r"[ _.-]?(?:id|no|nr|num|number|key|#)\.?"
_TRANSACTION = (
    rf"(?:order|transaction|trans|txn?|invoice|basket|receipt|ticket|bill|session|cart)(?:{_KEY})?|tid"
)
_ITEM = (
    rf"(?:(?:line[ _]?)?item|product|article|sku)(?:{_KEY}|[ _.-]?(?:code|name|description))?|stock[ _]?code"
)
ID_NAME = re.compile(rf"(?i){_TRANSACTION}|id|(?:customer|member|user|visit|sale){_KEY}")
TRANSACTION_NAME = re.compile(rf"(?i){_TRANSACTION}")
# Where receipts may be numbered from 1 again.
OUTLET_NAME = re.compile(rf"(?i)(?:store|shop|branch|outlet|till|register|terminal|pos)(?:{_KEY}|[ _]?name)?")
ITEM_NAME = re.compile(r"(?i)(?:item|product|article|sku|stock|description).{0,12}")
BASKET_NAME = re.compile(
    r"(?i)(?:item|product|article|sku)(?:s|\(s\)|[ _]?(?:list|set)s?)?|baskets?|transactions?"
)


def named_log_columns(names: Sequence[str]) -> tuple[str, str] | None:
    """The transaction and the item, if exactly one of these columns is plainly each."""
    ids, items = (
        [name for name in names if re.fullmatch(pattern, name.strip(), re.IGNORECASE)]
        for pattern in (_TRANSACTION, f"{_ITEM}|description")
    )
    return (ids[0], items[0]) if len(ids) == len(items) == 1 else None


def find_log_columns(source: object, options: ReadOptions) -> tuple[str, str] | None:
    """`named_log_columns` of a source's header; None if it has none."""
    try:
        return named_log_columns(read_header(source, options))
    except InputError:
        return None
