"""Small transactions with every part that an index stores, and a way to compare two."""

import datetime

import numpy as np
import pyarrow as pa

from rulewood._runtime.job import Job
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.transactions import Transactions
from rulewood._transactions.vocabulary import encode_items

ITEMS = ["007", "7", "bread", "milk", "nuts, salted", "thé"]


def sample(n=300):
    """Transaction t holds item i where t is a multiple of (i + 1) ** 2: some are bitsets and some lists."""
    vocabulary, codes = encode_items(pa.array(ITEMS))
    rows, items = np.nonzero(np.arange(n)[:, None] % np.arange(1, 7) ** 2 == 0)
    with Job("") as job:
        index = BlockIndex.from_entries(np.ascontiguousarray(rows), codes[items], n, len(ITEMS), job)
    kept = {
        "store": pa.array([("north", "south", None)[t % 3] for t in range(n)], pa.string()),
        "day": pa.array([datetime.date(2024, 1, 1 + t % 28) for t in range(n)], pa.date32()),
    }
    ids = pa.array([f"T{t}" for t in range(n)], pa.string())
    return Transactions._of(vocabulary, index, ids=ids, attributes=pa.table(kept), cuts={"x": [2.45, 4.75]})


def contents(db):
    """Everything that `db` holds, as plain values that do not depend on the order of its transactions."""
    with Job("") as job:
        baskets = db._vocabulary.to_lists(db._index.baskets(job)).tolist()
    kept = db.attributes.to_pylist() or [None] * len(db)
    rows = dict(zip(db.ids.tolist(), zip(baskets, kept, strict=True), strict=True))
    assert len(rows) == len(db)
    return db.items, db._item_counts.tolist(), db.cuts, db.attributes.schema, rows
