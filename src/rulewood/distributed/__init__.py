"""Transactions that live on a Dask cluster. This needs the `dask` extra, and rulewood on every worker.

The calls that mine, count and test take them, and give the same rows as on one machine, in any order. They
have `len`, `items`, `item_counts`, and a log's values, kept columns and context, but no ids. Dask builds a
lost worker's share again from the source, so leave that in place.
"""

import typing as _typing

from rulewood._runtime.errors import require as _require

if not _typing.TYPE_CHECKING:
    _require("distributed", extra="dask")

from rulewood.distributed._baskets import from_baskets
from rulewood.distributed._log import from_log

__all__ = ["from_baskets", "from_log"]
