import os
import signal
import subprocess
import sys
import threading
import time

import dask.bag
import dask.dataframe
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
from distributed import Client

import rulewood as rw
import rulewood.distributed as rd
from rulewood._runtime import tuning
from rulewood._runtime.job import Job
from rulewood.distributed import _cluster as _sources
from tests.brute import letters
from tests.guest.calls import RULES, log, matrix

COLUMNS = {"transaction": "order", "item": "item"}
CALLS = {
    "assess": lambda db: rw.assess(db, RULES),
    "assess_itemsets": lambda db: rw.assess_itemsets(db, [[0], [1, 2], [3, 4, 5]]),
    "generalized_lift": lambda db: rw.generalized_lift(db, [[0, 1, 2, 3]], q=3),
    "improvement": lambda db: rw.improvement(db, RULES),
    "significance": lambda db: rw.significance(db, rw.mine_rules(db, min_support=0.1)),
    "generalizations": lambda db: rw.significance(db, RULES, against="generalizations"),
    "compare": lambda db: rw.compare(rw.from_onehot(matrix(500)), db, RULES),
    "itemsets": lambda db: rw.mine_itemsets(db, min_support=0.02),
    "maximal": lambda db: rw.mine_itemsets(db, min_support=0.025, kind="maximal"),
    "rules": lambda db: rw.mine_rules(db, min_count=150, min_confidence=0.4, non_redundant=True),
}


def rows(table):
    return sorted(map(repr, table.to_arrow().to_pylist()))


def assert_same(db, local, call=lambda db: rw.mine_itemsets(db, min_support=0.02)):
    assert (len(db), db.items) == (len(local), local.items)
    assert rows(call(db)) == rows(call(local))


@pytest.fixture
def files(tmp_path):
    """A shuffled log, whose transactions span files of very different sizes."""
    table = log(3_000).take(np.random.default_rng(0).permutation(len(log(3_000))))
    for number, part in enumerate([table[:0], table[:2], table[2:900], table[900:]]):
        pyarrow.parquet.write_table(part, tmp_path / f"log{number}.parquet")
    return sorted(tmp_path.iterdir())


def test_every_call_gives_the_rows_of_one_machine(client, files, monkeypatch):
    monkeypatch.setattr(_sources, "_ENTRIES_PER_PARTITION", 1_000)
    db, local = rd.from_log(files, **COLUMNS), rw.from_log(files, **COLUMNS)
    assert (
        repr(db)
        == repr(local).replace("Transactions:", "Transactions on a cluster:")[:-1] + ", 10 partitions>"
    )
    assert all(client.has_what().values())
    for call in CALLS.values():
        assert len(call(local))
        assert_same(db, local, call)


@pytest.mark.parametrize("pooled", [True, False])
def test_top_rules_are_those_of_one_machine(client, tmp_path, monkeypatch, pooled):
    monkeypatch.setattr(tuning, "MOST_POOLED_ENTRIES", 10**6 * pooled)
    rng = np.random.default_rng(0)
    orders, items = rng.integers(600, size=3_000), (40 ** rng.random(3_000)).astype(int)
    table = pa.table({"order": orders, "item": items, "amount": items % 5, "customer": orders % 50})
    for part in range(3):
        pyarrow.parquet.write_table(table[1_000 * part :][:1_000], tmp_path / f"{part}.parquet")
    read = {**COLUMNS, "value": "amount", "keep": "customer"}
    db, local = rd.from_log(tmp_path, **read), rw.from_log(table, **read)
    for options in (
        {"max_consequent": 2},
        {"adjust": "basket_size", "max_size": 3, "distinct": "customer", "min_distinct": 12},
        {"adjust": "basket_size", "direction": "negative"},
        {"rank_by": "consequent_value"},
    ):
        found, expected = (rw.top_rules(each, 10, **options).to_arrow() for each in (db, local))
        assert (len(found), found) == (10, expected)
    assert_same(
        db, local, lambda each: rw.mine_rules(each, min_count=9, distinct="customer", min_distinct=12)
    )


def test_text_files_with_several_ids_under_a_relative_path(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("till,receipt,item\n1,007,tea\n1,7,jam\n2,7,tea\n,9,Total\n")
    (tmp_path / "b.csv").write_text("Item;Receipt;Till\njam; 007;1\nthé;7;2\n;8;2\njam;9;\n", "utf-8")
    with pytest.warns(rw.RulewoodWarning, match="2 rows have no transaction id.*a.csv, line 5"):
        db = rd.from_log(".", transaction=["till", "receipt"], item="item", client=client)
    assert_same(db, rw.from_baskets([["tea", "jam"], ["jam"], ["tea", "thé"], []]))


@pytest.mark.parametrize(
    "kinds", [(pa.int8(), pa.float64()), (pa.int64(), pa.string()), (pa.date32(), pa.date32())], ids=str
)
def test_files_may_store_ids_in_different_types(kinds, client, tmp_path):
    for kind, item in zip(kinds, (7, "jam"), strict=True):
        orders = pa.array(range(20), pa.int32()).cast(kind)
        pyarrow.parquet.write_table(
            pa.table({"order": orders, "item": [item] * 20}), tmp_path / f"{item}.parquet"
        )
    assert_same(rd.from_log(tmp_path, **COLUMNS), rw.from_baskets([["7", "jam"]] * 20))


def test_a_workers_warning_reaches_the_caller(client, tmp_path):
    (tmp_path / "log.csv").write_text("order,item,price\n1,tea,2\n1,jam,3\n2,tea,2\nTotal,,7\n")
    with pytest.warns(rw.RulewoodWarning, match="line 5 is a row of totals"):
        assert len(rd.from_log(tmp_path / "log.csv", **COLUMNS)) == 2


def test_a_folder_may_stand_for_a_column(client, tmp_path):
    table = pa.table({"till": [1, 1, 2], "order": [5, 5, 5], "item": list("aba")})
    pyarrow.parquet.write_to_dataset(table, tmp_path, partition_cols=["till"])
    db = rd.from_log(tmp_path, transaction=["till", "order"], item="item")
    assert_same(db, rw.from_baskets(letters("ab a")))


@pytest.mark.parametrize("n_rows", [0, 1, 500])
def test_a_frame_in_memory(n_rows, client):
    table = log(500)[:n_rows]
    assert_same(rd.from_log(table, **COLUMNS), rw.from_log(table, **COLUMNS))


def test_dask_collections(client):
    frame, baskets = log(500).to_pandas(), letters("ab a - abc c bc")
    assert_same(rd.from_log(dask.dataframe.from_pandas(frame, 3), **COLUMNS), rw.from_log(frame, **COLUMNS))
    assert_same(rd.from_baskets(dask.bag.from_sequence(baskets, npartitions=3)), rw.from_baskets(baskets))


@pytest.mark.parametrize("baskets", [[], [[]], [[1, 2], [2]] * 40_000], ids=len)
def test_baskets_in_memory(baskets, client):
    db = rd.from_baskets(iter(baskets))
    assert len(db._partitions) == (2 if len(baskets) > 1 else 1)
    assert_same(db, rw.from_baskets(baskets))


def test_a_tiny_partition_does_not_blow_up_mining(client, tmp_path):
    """On its own, the one long basket has 2 ** 60 frequent itemsets."""
    (tmp_path / "long.dat").write_text(" ".join(map(str, range(60))))
    (tmp_path / "pairs.dat").write_text("".join(f"{at % 60} {(at + 1) % 60}\n" for at in range(600)))
    assert_same(
        rd.from_baskets(tmp_path), rw.from_baskets(tmp_path), lambda db: rw.mine_itemsets(db, min_count=5)
    )


def test_a_worker_killed_mid_run_changes_nothing(client, files, tmp_path_factory):
    db, local = rd.from_log(files, **COLUMNS), rw.from_log(files, **COLUMNS)
    marker, workers = tmp_path_factory.mktemp("kill") / "killed", set(client.nthreads())

    def count_and_die(index, job):
        try:
            os.close(os.open(marker, os.O_CREAT | os.O_EXCL))
        except FileExistsError:
            return index.item_counts
        os._exit(1)

    with Job("") as job:
        assert sum(db._map_partitions(count_and_die, job)).tolist() == local._item_counts.tolist()
    assert workers - set(client.nthreads())
    assert_same(db, local, CALLS["rules"])


def test_a_source_that_changed_before_a_rebuild_is_an_error(client, tmp_path):
    (tmp_path / "baskets.dat").write_text("a b\na\n")
    db = rd.from_baskets(tmp_path / "baskets.dat")
    (tmp_path / "baskets.dat").write_text("a b\na b\n")
    (holders,) = client.who_has(db._partitions).values()
    client.restart_workers(holders, timeout=300)
    with pytest.raises(rw.InputError, match="source has changed"):
        rw.assess(db, [("a", "b")])


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_ctrl_c_returns_while_workers_are_busy(client, tmp_path):
    db, started, released = rd.from_baskets(letters("ab a")), tmp_path / "started", tmp_path / "released"

    def block(index, job):
        started.touch()
        while not released.exists():
            time.sleep(0.01)

    def interrupt():
        while not started.exists():
            time.sleep(0.01)
        signal.raise_signal(signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt), Job("") as job:
        db._map_partitions(block, job)
    released.touch()
    assert rw.assess(db, [("a", "b")])["confidence"].tolist() == [0.5]


def test_bad_input_on_a_worker_is_an_input_error(client, files):
    with pytest.raises(rw.InputError, match="log0.parquet.*no column 'product'"):
        rd.from_log(files[0], transaction="order", item="product")
    with pytest.raises(rw.InputError, match="no such file"):
        rd.from_baskets(files[0].with_name("none.csv"))


def test_what_needs_ids_or_kept_columns_is_refused(client):
    db = rd.from_baskets([list(range(8))])
    for call in (lambda: rw.intervals(db, RULES, cluster="customer"),):
        with pytest.raises(rw.InputError, match="no kept column|on a cluster"):
            call()
    for call in (lambda: rw.permutation_test(db, RULES), lambda: rw.tidset(db, [1])):
        with pytest.raises(rw.InputError, match="on a cluster"):
            call()


def test_the_client_must_be_there(cluster):
    with pytest.raises(rw.InputError, match="no Dask client"):
        rd.from_baskets([["a"]])
    with pytest.raises(rw.InputError, match="not LocalCluster"):
        rd.from_baskets([["a"]], client=cluster)
    with Client(cluster, set_as_default=False) as client:
        db = rd.from_log(log(10), **COLUMNS, client=client)
        assert_same(db, rw.from_log(log(10), **COLUMNS))
    with pytest.raises(rw.InputError, match="closed"):
        rw.assess(db, RULES)


def test_without_dask_the_import_names_the_extra():
    script = "import sys; sys.modules['distributed'] = None; import rulewood.distributed"
    assert (
        "'dask' extra"
        in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    )
