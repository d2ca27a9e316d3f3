"""The context explains the same rules wherever a log is held, and whatever else was done to it."""

import pickle

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

import rulewood as rw
from tests.distributed.conftest import client, cluster  # noqa: F401

COLUMNS = {"transaction": "trip", "item": "sku", "value": "paid", "keep": ["card", "day"]}
PRODUCTS = {"sku": list(range(10)), "name": [f"product {sku}" for sku in range(10)]}
# The first two are popular in one store, and do not go together there.
BY_STORE, TRUE = frozenset("01"), frozenset("23")


@pytest.fixture
def files(tmp_path):
    rng, trips = np.random.default_rng(0), np.arange(4_000)
    cards = rng.integers(400, size=len(trips))
    held = rng.random((len(trips), 10)) < 0.25
    held[:, :2] = rng.random((len(trips), 2)) < np.where(cards % 4 == 0, 0.8, 0.05)[:, None]
    held[:, 3] |= held[:, 2] & (rng.random(len(trips)) < 0.6)
    rows, skus = held.nonzero()
    log = {"trip": rows, "sku": skus, "paid": skus + 0.5, "card": cards[rows], "day": rows // 100}
    log = pa.table(log | {"store": cards[rows] % 4})
    cut, paths = int(rows.searchsorted(2_500)), [tmp_path / "a.csv", tmp_path / "b.csv"]
    for part, path in zip((log[:cut], log[cut:]), paths, strict=True):
        pyarrow.csv.write_csv(part, path)
    return paths


def discovered(db):
    rules = rw.discover(db, explained="keep", rank_by="value").to_arrow().to_pylist()
    names = ("explained_by", "count", "items_value", "consequent_labels")
    return {(*row["antecedent"], *row["consequent"]): [row[name] for name in names] for row in rules}


def test_on_one_machine(files, tmp_path):
    whole, out = rw.from_log(files, **COLUMNS).with_items(PRODUCTS, label="name"), tmp_path / "log.rwi"
    expected = discovered(whole)
    causes = {frozenset(items): row[0] for items, row in expected.items()}
    assert causes[TRUE] is None
    assert causes[BY_STORE] in ("store", "card")
    rw.from_log(files[0], **COLUMNS, out=out)
    appended = rw.concat([out, rw.from_log(files[1], **COLUMNS)], out=out).with_items(PRODUCTS, label="name")
    for db in (appended, pickle.loads(pickle.dumps(appended))):
        assert discovered(db) == expected
    # A card keeps to its store, so one trip's item 0 foretells the next one's item 1 only through the store.
    later = [discovered(db.with_next(by="card", time="day")) for db in (whole, appended)]
    assert later[0] == later[1]
    assert later[0]["0", "next:1"][0] in ("store", "card")


@pytest.mark.slow
@pytest.mark.usefixtures("client")
def test_on_a_cluster(files):
    there, here = (read(files, **COLUMNS) for read in (rw.distributed.from_log, rw.from_log))
    assert discovered(there.with_items(PRODUCTS, label="name")) == discovered(
        here.with_items(PRODUCTS, label="name")
    )
