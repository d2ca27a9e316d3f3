import datetime
import gc
import gzip
import os
import uuid
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset
import pyarrow.parquet
import pytest

import rulewood as rw
from rulewood._loaders.log import from_log, spill
from rulewood._runtime import tuning
from rulewood._runtime.job import Job
from rulewood._transactions import sections
from tests.guest.calls import in_a_new_process
from tests.transactions.samples import contents


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(tuning, "SPILL_PART_BYTES", 40_000)


def shuffled_log(n_rows=12_000, n_orders=2_000):
    rng = np.random.default_rng(0)
    orders = rng.integers(n_orders, size=n_rows)
    return pa.table(
        {
            "order": orders,
            "till": [
                f" till {order % 7}" if at % 2 else f"till {order % 7}" for at, order in enumerate(orders)
            ],
            "receipt": orders // 7,
            "item": pa.array((50 ** rng.random(n_rows)).astype(int), mask=rng.random(n_rows) < 0.05),
            "price": pa.array(orders / 4, mask=rng.random(n_rows) < 0.5),
            "day": [datetime.date(2024, 1, 1 + order % 28) for order in orders],
        }
    )


def in_files(table, folder, suffix):
    paths = [folder / f"log{number}.{suffix}" for number in range(4)]
    size = -(-len(table) // 4)
    for number, path in enumerate(paths):
        write = pyarrow.parquet.write_table if suffix == "parquet" else pyarrow.csv.write_csv
        write(table.slice(number * size, size), path)
        if suffix == "csv.gz":
            path.write_bytes(gzip.compress(path.read_bytes()))
    return paths


def in_batches(table):
    return table.to_reader(max_chunksize=2_000)


def streamed_and_checked(table, folder, **options):
    db = rw.from_log(in_batches(table), **options, out=folder / "index")
    assert contents(db) == contents(rw.from_log(table, **options))
    return db


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "parquet"])
@pytest.mark.parametrize("transaction", ["order", ["till", "receipt"]], ids=str)
def test_the_index_is_that_of_the_log_in_memory(transaction, suffix, tmp_path):
    files = in_files(shuffled_log(), tmp_path, suffix)
    options = {"transaction": transaction, "item": "item", "keep": ["price", "day", "till"]}
    db = rw.from_log(files, **options, out=tmp_path / "index")
    assert len(db._index.blocks) > 3
    assert contents(db) == contents(rw.from_log(files, **options)) == contents(rw.load(tmp_path / "index"))
    assert sorted(tmp_path.iterdir()) == [tmp_path / "index", *files]


@pytest.mark.parametrize(
    "as_id",
    [
        lambda orders: orders.cast(pa.int16()),
        lambda orders: orders.cast(pa.float64()),
        lambda orders: orders.cast(pa.timestamp("s", "UTC")),
        lambda orders: orders.cast(pa.duration("s")),
        lambda orders: orders.cast(pa.decimal128(22, 2)),
        lambda orders: orders.cast(pa.string()).dictionary_encode(),
        lambda orders: pa.array([2**64 - 1 - order for order in orders.to_pylist()], pa.uint64()),
        lambda orders: pa.array(
            [uuid.UUID(int=order * 255).bytes for order in orders.to_pylist()], pa.uuid()
        ),
    ],
)
def test_every_type_of_id_is_regrouped(as_id, tmp_path):
    log = shuffled_log()
    streamed_and_checked(
        log.set_column(0, "order", as_id(log["order"])), tmp_path, transaction="order", item="item"
    )


@pytest.mark.parametrize("sorted_rows", [slice(0, None), slice(0, 20_000), slice(20_000, None)], ids=str)
def test_a_log_that_is_wholly_or_partly_in_order(sorted_rows, tmp_path, monkeypatch):
    """Order 0 is so large that its repeats are dropped on the way, and some rows have no id."""
    monkeypatch.setattr(spill, "_FAN_OUT", 4)
    rng = np.random.default_rng(0)
    orders = rng.integers(300, size=60_000) * (rng.random(60_000) < 0.2)
    orders[sorted_rows].sort()
    log = pa.table(
        {
            "order": pa.array(orders, mask=orders % 50 == 7),
            "item": rng.integers(30, size=len(orders)),
            "shop": orders % 3,
            "paid": rng.integers(9, size=len(orders)),
        }
    )
    with pytest.warns(rw.RulewoodWarning, match="no transaction id") as caught:
        streamed_and_checked(log, tmp_path, transaction="order", item="item", keep="shop", value="paid")
    assert str(caught[0].message) == str(caught[1].message)


@pytest.mark.parametrize("n_rows", [0, 1, 100])
def test_a_small_log(n_rows, tmp_path):
    log = shuffled_log().slice(0, n_rows)
    streamed_and_checked(log, tmp_path, transaction=["till", "receipt"], item="item", keep="day")


def test_the_file_does_not_depend_on_the_threads(tmp_path):
    for n_jobs in (1, 3):
        log = in_batches(shuffled_log())
        rw.from_log(log, transaction="order", item="item", out=tmp_path / str(n_jobs), n_jobs=n_jobs)
    assert (tmp_path / "1").read_bytes() == (tmp_path / "3").read_bytes()


def test_calls_agree_on_blocks_of_uneven_size(tmp_path):
    options = {"transaction": "order", "item": "item", "keep": ["till", "day"]}
    streamed, whole = (
        streamed_and_checked(shuffled_log(), tmp_path, **options),
        rw.from_log(shuffled_log(), **options),
    )
    for call in (
        lambda db: rw.mine_rules(db, min_count=20, distinct="day", min_distinct=15).to_arrow(),
        lambda db: rw.assess(db, [([1], [2]), ([3, 4], [1])], group_by="till", distinct="day").to_arrow(),
        lambda db: sorted(rw.tidset(db, [1, 2])),
        lambda db: contents(db.filter(db.ids % 3 == 0)),
    ):
        assert call(streamed) == call(whole)


@pytest.mark.parametrize("giant_share", [0, 0.9])
def test_no_part_is_large_whatever_the_log(giant_share, tmp_path, monkeypatch):
    """Too many rows for one level of partitions; or most of them in one transaction."""
    rng, sizes, index_part = np.random.default_rng(0), [], from_log.index_part

    def recording(log, findings, tables, *arguments):
        tables = list(tables)
        sizes.append(sum(table.nbytes for table in tables))
        return index_part(log, findings, tables, *arguments)

    monkeypatch.setattr(from_log, "index_part", recording)
    monkeypatch.setattr(spill, "_FAN_OUT", 4)
    orders = np.where(rng.random(90_000) < giant_share, 0, rng.integers(9_000, size=90_000))
    log = pa.table({"order": orders, "item": rng.integers(30, size=len(orders)), "store": orders % 5})
    streamed_and_checked(log, tmp_path, transaction="order", item="item", keep="store")
    assert max(sizes) <= 4 * tuning.SPILL_PART_BYTES < log.nbytes / 10


@pytest.mark.parametrize(
    ("late", "kind"), [("7", pa.int64()), ("2.5", pa.float64()), ("007", pa.string())], ids=str
)
def test_one_late_cell_decides_the_type_of_a_kept_column(late, kind, tmp_path):
    orders = np.arange(12_000)
    log = pa.table({"order": orders, "item": orders % 9, "size": [*map(str, orders[:-1] % 3_000), late]})
    files, options = in_files(log, tmp_path, "csv"), {"transaction": "order", "item": "item", "keep": "size"}
    db = rw.from_log(files, **options, out=tmp_path / "index")
    assert db.attributes["size"].type == kind
    assert contents(db) == contents(rw.from_log(files, **options))


def test_rows_without_an_id_get_one_warning(tmp_path):
    log = pa.table({"order": [*range(9_000), None, 5, None], "item": ["a"] * 9_000 + ["Total", "b", "a"]})
    with pytest.warns(rw.RulewoodWarning, match="2 rows have no transaction id.*9000") as warnings:
        db = rw.from_log(in_batches(log), transaction="order", item="item", out=tmp_path / "index")
    assert (len(warnings), len(db), db.items) == (1, 9_000, ["a", "b"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"item": "item", "keep": "item"}, "'item' varies within transaction"),
        ({"item": "product"}, "no column 'product'"),
        ({"item": "price"}, "items are text or integers"),
    ],
)
def test_a_refused_log_leaves_the_old_index_and_nothing_else(options, message, tmp_path):
    rw.from_baskets([["old"]]).save(tmp_path / "index")
    for out in (None, tmp_path / "index"):
        with pytest.raises(rw.InputError, match=message):
            rw.from_log(in_batches(shuffled_log()), transaction="order", **options, out=out)
    assert [rw.load(path).items for path in tmp_path.iterdir()] == [["old"]]


def test_the_log_is_not_overwritten_by_its_index(tmp_path):
    (tmp_path / "log.csv").write_text("order,item\n1,a\n")
    with pytest.raises(rw.InputError, match="would be overwritten"):
        rw.from_log(tmp_path, transaction="order", item="item", out=tmp_path / "log.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["order,item\n1,a\n"]


def report_peak_memory(folder):
    """Arrow holds the rows, so its peak is exact where resident memory would be noisy."""
    tuning.SPILL_PART_BYTES = 1 << 20
    rng, peaks = np.random.default_rng(0), []
    for n_batches in (20, 100):
        batches = (
            pa.record_batch(
                [rng.integers(n_batches * 5_000, size=50_000), rng.integers(99, size=50_000)], ["t", "i"]
            )
            for _ in range(n_batches)
        )
        log = pa.RecordBatchReader.from_batches(pa.schema({"t": pa.int64(), "i": pa.int64()}), batches)
        rw.from_log(log, transaction="t", item="i", out=os.path.join(folder, "index"), n_jobs=1)
        peaks.append(pa.default_memory_pool().max_memory())
    print(*peaks)


@pytest.mark.slow
def test_memory_does_not_grow_with_the_rows(tmp_path):
    one_million, five_million = map(int, in_a_new_process(report_peak_memory, str(tmp_path)).stdout.split())
    assert five_million < 2 * one_million < 40 << 20


@pytest.mark.parametrize("as_text", [False, True])
def test_a_log_in_order_is_not_regrouped_and_gives_the_index_of_memory(as_text, tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "SPILL_PART_BYTES", 1 << 20)
    orders = np.arange(70_000).repeat(3)
    log = pa.table(
        {"order": orders[::-1].astype(str) if as_text else orders, "item": np.arange(len(orders)) % 11}
    )
    db = rw.from_log(log.to_reader(19_999), transaction="order", item="item", out=tmp_path / "index")
    whole = rw.from_log(log, transaction="order", item="item")
    assert (db._fingerprint, db.ids.tolist()) == (whole._fingerprint, whole.ids.tolist())


def test_an_id_that_recurs_far_away_is_one_transaction(tmp_path):
    orders = np.append(np.arange(9_000).repeat(3), 5)
    log = pa.table({"order": orders, "item": np.arange(len(orders)) % 11})
    assert len(streamed_and_checked(log, tmp_path, transaction="order", item="item")) == 9_000


def test_files_may_store_ids_and_kept_columns_differently(tmp_path):
    log = shuffled_log().select(["order", "item", "receipt"])
    pyarrow.parquet.write_table(log[:6_000], first := tmp_path / "a.parquet")
    pyarrow.csv.write_csv(log[6_000:], second := tmp_path / "b.csv")
    options = {"transaction": "order", "item": "item", "keep": "receipt"}
    db = rw.from_log([first, second], **options, out=tmp_path / "index")
    assert contents(db) == contents(rw.from_log([first, second], **options))
    assert len(db) == len(log["order"].unique())


@pytest.mark.parametrize("out", [None, "index"])
@pytest.mark.parametrize("shuffled", [False, True])
def test_exports_that_overlap_are_refused(out, shuffled, tmp_path):
    log = shuffled_log().select(["order", "item", "receipt"])
    log, orders = log if shuffled else log.sort_by("order"), pyarrow.dataset.field("order")
    pyarrow.csv.write_csv(log.filter(orders < 1_010), first := tmp_path / "a.csv")
    pyarrow.csv.write_csv(log.filter(orders >= 1_000), second := tmp_path / "b.csv")
    with pytest.raises(rw.InputError, match=r"a.csv and .*b.csv overlap: .* '100\d'"):
        rw.from_log([first, second], transaction="order", item="item", out=out and tmp_path / out)


@pytest.mark.parametrize("out", [None, "index"])
def test_a_small_overlap_shows_among_many_transactions_that_span_files(out, tmp_path):
    def read(n_copied, size):
        orders = np.append(np.arange(6_000).repeat(2), np.arange(9_000, 9_000 + n_copied).repeat(size))
        for name, shift in (("a", 0), ("b", 7)):
            items = np.arange(len(orders)) % 5 + shift * (orders < 9_000)
            log = pa.table({"order": orders, "item": items, "paid": items + 0.5})
            pyarrow.csv.write_csv(log, tmp_path / f"{name}.csv")
        files = sorted(tmp_path.glob("*.csv"))
        return rw.from_log(files, transaction="order", item="item", value="paid", out=out and tmp_path / out)

    assert len(read(0, 2)) == 6_000
    with pytest.raises(rw.InputError, match=r"a.csv and .*b.csv overlap: .* '90\d\d'"):
        read(30, 2)
    for n_copied, size in ((1, 3), (2_000, 1)):
        with pytest.warns(rw.RulewoodWarning, match=rf"may overlap: .*\({n_copied:,} in all\), whose 'paid'"):
            read(n_copied, size)


def test_rows_dealt_to_files_at_random_are_no_overlap(tmp_path):
    rng = np.random.default_rng(0)
    log = pa.table({"order": rng.integers(5_000, size=20_000), "item": rng.integers(3, size=20_000)})
    for name, half in (("a", log[:10_000]), ("b", log[10_000:])):
        pyarrow.parquet.write_table(half, tmp_path / f"{name}.parquet")
    assert len(rw.from_log(tmp_path, transaction="order", item="item")) == len(log["order"].unique())


def test_a_disk_that_is_too_small_is_refused_early(tmp_path, monkeypatch):
    monkeypatch.setattr(from_log.shutil, "disk_usage", lambda _: SimpleNamespace(free=50_000))
    with pytest.raises(rw.LimitError, match="about 12,000 rows takes about .* MB of disk"):
        rw.from_log(shuffled_log(), transaction="order", item="item", out=tmp_path / "index")
    assert not list(tmp_path.iterdir())


def test_the_bar_rises_towards_one_total(tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "LARGE_LOG_BYTES", 0)
    shown, files = [], in_files(shuffled_log(), tmp_path, "parquet")
    monkeypatch.setattr(Job, "report", lambda job, done, total=None: total and shown.append((done, total)))
    rw.from_log(files, transaction="order", item="item", out=tmp_path / "index", n_jobs=1)
    done = [done for done, total in shown if total == 24_000]
    assert (done, done[0]) == (sorted(done), 0)
    assert done[-1] > 20_000


def test_an_index_replaces_no_other_file(tmp_path):
    (path := tmp_path / "log.csv").write_text("order,item\n1,a\n")
    db = rw.from_log(path, transaction="order", item="item")
    for write in (db.save, lambda out: rw.concat([db], out=out)):
        with pytest.raises(rw.InputError, match="not an index, and would be overwritten"):
            write(tmp_path / "." / "log.csv")
    assert path.read_text() == "order,item\n1,a\n"


@pytest.mark.every_platform
def test_a_mapped_index_can_be_built_and_saved_again(tmp_path, monkeypatch):
    """Windows replaces no file that is mapped."""
    monkeypatch.setattr(sections, "_RESIDENT_BYTES", 64)
    options = {"transaction": "order", "item": "item", "out": tmp_path / "index"}
    first, second = (rw.from_log(shuffled_log()[:n_rows], **options) for n_rows in (50, 99))
    second.save(tmp_path / "index")
    assert contents(rw.load(tmp_path / "index")) == contents(second) != contents(first)
    del first, second
    gc.collect()
    rw.from_baskets([["a"]]).save(tmp_path / "index")
    assert [path.name for path in tmp_path.iterdir()] == ["index"]
