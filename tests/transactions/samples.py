"""Small transactions with every part that an index stores, and a way to compare two."""

import dataclasses
import datetime

import numpy as np
import pyarrow as pa

from rulewood._runtime.job import Job
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.sets import Sets
from rulewood._transactions.storage import About
from rulewood._transactions.transactions import Transactions
from rulewood._transactions.vocabulary import Catalogue, Vocabulary, encode_items

ITEMS = ["007", "7", "bread", "milk", "nuts, salted", "thé"]
CATALOGUE = Catalogue(
    attributes=pa.table(
        {"name": ["Seven", "Bond", None, "Milk", "Nuts", "Tea"], "aisle": [1, 1, 2, 2, None, 3]}
    ),
    label="name",
    ancestors=Sets.of_sizes(np.array([0, 0, 1, 2, 0, 0]), np.array([1, 0, 1])),
    absent=np.arange(6) == 4,
    later=np.arange(6) == 5,
    transforms=("roll_up(['aisle'], keep_items=True)", "with_absent(['nuts'])"),
)


def sample(n=300, *, described=False, context=False):
    """Transaction t holds item i where t is a multiple of (i + 1) ** 2: some are bitsets and some lists.

    If `described`, there are values and a catalogue too. With `context`, all that the third format adds.
    """
    vocabulary, codes = encode_items(pa.array(ITEMS))
    rows, items = np.nonzero(np.arange(n)[:, None] % np.arange(1, 7) ** 2 == 0)
    if described:
        vocabulary = Vocabulary(vocabulary.labels, CATALOGUE)
    values = rows + items / 8 if described else None
    with Job("") as job:
        index = BlockIndex.from_entries(np.ascontiguousarray(rows), codes[items], n, len(ITEMS), job, values)
    kept = {
        "store": pa.array([("north", "south", None)[t % 3] for t in range(n)], pa.string()),
        "day": pa.array([datetime.date(2024, 1, 1 + t % 28) for t in range(n)], pa.date32()),
    }
    ids = pa.array([f"T{t}" for t in range(n)], pa.string())
    about, others = About({"x": [2.45, 4.75]}), None
    if context:
        catalogue = dataclasses.replace(vocabulary.catalogue, targets=np.arange(6) < 2)
        vocabulary, about = Vocabulary(vocabulary.labels, catalogue), about._replace(log={"item": "sku"})
        cards = pa.array([t % 7 or None for t in range(n)], pa.uint32())
        others = pa.table({"card": cards, "seen": kept["day"][::-1]})
    return Transactions._of(
        vocabulary, index, ids=ids, attributes=pa.table(kept), context=others, about=about
    )


def contents(db):
    """Everything that `db` holds, as plain values that do not depend on the order of its transactions."""
    with Job("") as job:
        baskets = db._vocabulary.to_lists(db._index.baskets(job)).tolist()
    kept = db.attributes.to_pylist() or [None] * len(db)
    context = db._part.table("context").to_pylist() or [None] * len(db)
    rows = dict(zip(db.ids.tolist(), zip(baskets, kept, context, strict=True), strict=True))
    assert len(rows) == len(db)
    values = values_of(db) if db._has_values else None
    return db.items, db._item_counts.tolist(), db.cuts, db.attributes.schema, rows, values, catalogue_of(db)


def values_of(db):
    """For each id, the value of each of its items."""
    with Job("") as job:
        baskets = db._index.baskets_with_values(job)
    items, values = db._vocabulary.to_lists(baskets.sets), iter(baskets.values.tolist() if len(db) else ())
    return {
        key: {item: next(values) for item in basket}
        for key, basket in zip(db.ids.tolist(), items, strict=True)
    }


def catalogue_of(db):
    def plain(field):
        if isinstance(field, Sets):
            return db._vocabulary.to_lists(field).tolist()
        return field.tolist() if isinstance(field, np.ndarray) else field

    return {
        field.name: plain(getattr(db._vocabulary.catalogue, field.name))
        for field in dataclasses.fields(Catalogue)
    }
