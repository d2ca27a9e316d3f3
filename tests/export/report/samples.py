"""Tables to report on, and what a page should show of them."""

from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa

import rulewood as rw
from rulewood._transactions.vocabulary import Catalogue, Vocabulary

PRODUCTS = [
    *("ham", "hamburger meat", "crème fraîche", "milk", "buttermilk", "bread", "butter", "tea"),
    *("jam", "salt + pepper", "eggs", "rice"),
]


@cache
def shop(seed=0, linked=True):
    """Three stores. While `linked`, bread brings butter; else tea brings jam."""
    rng = np.random.default_rng(seed)
    held = rng.random((900, len(PRODUCTS))) < rng.uniform(0.1, 0.6, (900, 1))
    cause, effect = (5, 6) if linked else (7, 8)
    held[:, effect] |= held[:, cause] & (rng.random(900) < 0.8)
    orders, items = held.nonzero()
    stores = np.array(["centre", "north", "south"])[orders % 3]
    log = {"order": orders, "item": np.array(PRODUCTS)[items], "store": stores}
    return rw.from_log(log, transaction="order", item="item", keep=["store"])


@cache
def mined():
    return rw.mine_rules(shop(), min_count=20, max_size=4)


def compared():
    return rw.compare(shop(), shop(1, linked=False), mined())


def by_store():
    return rw.assess(shop(), mined()[:750], group_by="store")


@cache
def chain(odd_store=None):
    """300 rules in 40 stores of 30 to 420 baskets. They are alike, but in `odd_store` tea brings jam."""
    rng = np.random.default_rng(0)
    stores = np.repeat(np.arange(1, 41), np.arange(30, 430, 10))
    held = rng.random((len(stores), len(PRODUCTS))) < rng.uniform(0.02, 0.3, (len(stores), 1))
    held[:, 6] |= held[:, 5] & (rng.random(len(stores)) < 0.5)
    held[:, 8] |= held[:, 7] & (stores == odd_store)
    db = rw.from_baskets([np.array(PRODUCTS)[row].tolist() for row in held])
    db = db.with_columns(store=[f"Store {number}" for number in stores])
    return rw.assess(db, rw.mine_rules(db, min_count=5, max_size=3).sort("count")[:300], group_by="store")


def unchanged():
    """Small counts move a lot, but none by more than chance: a => b goes from 11 of 20 to 8 of 8."""
    before = [["a", "b"]] * 11 + [["a"]] * 9 + [["c", "d"]] * 3 + [["e", "f"]] * 300 + [["e"]] * 100
    after = [["a", "b"]] * 8 + [["c"]] * 2 + [["c", "d"], *[["e", "f"]] * 306, *[["e"]] * 94]
    return rw.compare(rw.from_baskets(before), rw.from_baskets(after), ["c => d", "a => b", "e => f"])


def with_catalogue(table, labels=None, **flags):
    """`labels` maps ids to labels, and each flag, `absent` or `later`, lists the ids that have it."""
    vocabulary = table._patterns.vocabulary
    ids = vocabulary.items
    catalogue = Catalogue(
        attributes=labels and pa.table({"name": [labels.get(item) for item in ids]}),
        label=labels and "name",
        transforms=tuple(flags),
        **{flag: np.isin(ids, flagged) for flag, flagged in flags.items()},
    )
    return table._with(replace(table._patterns, vocabulary=Vocabulary(vocabulary.labels, catalogue)))


def holds(table, side, item):
    return np.array([item in items for items in table[side]])


def count_line(mask, noun="rules"):
    return f"{np.count_nonzero(mask):,} of {len(mask):,} {noun}"


def assert_rows(page, expected):
    """The rows that are drawn are the first of this table."""
    for side in expected._SIDES:
        assert page.cells(side) == expected[:50][side].tolist()
    assert page.cells("count") == [f"{count:,}" for count in expected[:50]["count"]]
