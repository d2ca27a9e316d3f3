"""An index that is open can be replaced, also on Windows, which holds on to a file that is mapped."""

import gc

import numpy as np
import pytest

import rulewood as rw

pytestmark = pytest.mark.every_platform


def indexed(n, path):
    """Too large to be read into memory when it is opened."""
    log = {"order": np.arange(n) // 4, "item": np.arange(n) % 1000}
    return rw.from_log(log, transaction="order", item="item", out=path)


def test_an_index_is_built_saved_and_joined_over_itself(tmp_path):
    path = tmp_path / "x.rwi"
    first, second = indexed(800_000, path), indexed(880_000, path)
    assert path.stat().st_size > 1 << 20
    rw.load(path).save(path)
    more = rw.from_log({"order": [-1, -1], "item": [0, 1]}, transaction="order", item="item")
    joined = rw.concat([path, more], out=path)
    counts = [rw.assess(db, [(0, 1)])["count"].tolist() for db in (first, second, joined)]
    assert counts == [[800], [880], [881]]
    del first, second, joined
    gc.collect()
    more.save(path)
    assert list(tmp_path.iterdir()) == [path]
