import datetime
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import rulewood as rw
from rulewood._loaders import concat as blocks
from rulewood._loaders import concat as repeated_ids
from rulewood._runtime import atomic_write
from rulewood._transactions import storage as index_writer
from rulewood._transactions.vocabulary import Vocabulary
from tests.guest.calls import in_a_new_process
from tests.transactions.forging import places_of
from tests.transactions.samples import contents, sample, values_of

COLUMNS = {"transaction": "order", "item": "item"}


@pytest.fixture(params=["memory", "files", "out"])
def concat(request, tmp_path):
    def concat(parts):
        if request.param != "memory":
            for at, part in enumerate(parts):
                part.save(tmp_path / f"part{at}")
            parts = [tmp_path / f"part{at}" for at in range(len(parts))]
        return rw.concat(parts, out=parts[0] if request.param == "out" else None)

    return concat


def log(**columns):
    n = len(next(iter(columns.values())))
    kept = [name for name in columns if name not in ("order", "item")]
    return rw.from_log({"order": range(n), "item": ["tea"] * n, **columns}, **COLUMNS, keep=kept)


@pytest.mark.parametrize("seed", range(4))
def test_the_result_is_that_of_the_whole_log(concat, seed, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_SIZE", 60)
    rng = np.random.default_rng(seed)
    orders = np.sort(rng.integers(300, size=1_500))
    items = np.where(rng.random(len(orders)) < 0.5, 100, rng.integers(20, size=len(orders)) * (orders // 50))
    whole = pa.table(
        {"order": orders, "till": orders % 3, "item": items, "paid": items / 4, "shop": orders % 7}
    )
    options = {"transaction": ["order", "till"][: 1 + seed % 2], "item": "item", "keep": ["shop", "till"]}
    options["value"] = "paid" if seed < 2 else None
    edges = np.searchsorted(orders, [0, 0, *np.sort(rng.integers(300, size=6)), 300])
    parts = [rw.from_log(whole[start:stop], **options) for start, stop in pairwise(edges)]
    joined, expected = concat(parts), rw.from_log(whole, **options)
    assert contents(joined) == contents(expected)
    assert joined.ids.tolist() == expected.ids.tolist()
    assert rw.mine_rules(joined, min_count=5).to_arrow() == rw.mine_rules(expected, min_count=5).to_arrow()


@pytest.mark.parametrize(
    "parts",
    [
        [[[10, 9], []], [["9", "tea"]], [[2]]],
        [[[5, 10**18, -(10**18)], [10**18]], [["tea"]]],
        [[], [[]]],
    ],
)
def test_positions_are_renumbered_and_mixed_items_become_text(concat, parts, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_SIZE", 1)
    whole = [[str(item) for item in basket] for part in parts for basket in part]
    assert contents(concat([rw.from_baskets(part) for part in parts])) == contents(rw.from_baskets(whole))


def test_ids_of_different_kinds(concat):
    assert concat([log(order=[7]), rw.from_baskets([["tea"]]), log(order=["x"])]).ids.tolist() == [
        "7",
        "1",
        "x",
    ]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([1], [2.5], [1.0, 2.5]),
        ([1], ["A1"], ["1", "A1"]),
        (pa.nulls(1, pa.string()), [datetime.date(2024, 1, 2)], [None, datetime.date(2024, 1, 2)]),
        (
            [datetime.date(2024, 1, 2)],
            [datetime.datetime(2024, 1, 3, 9)],
            [datetime.datetime(2024, 1, 2), datetime.datetime(2024, 1, 3, 9)],
        ),
    ],
)
def test_kept_columns_take_a_common_type_and_order(concat, first, second, expected):
    db = concat([log(x=first, y=[1]), log(Y=[2], x=second, order=[1])])
    assert db.attributes.to_pydict() == {"x": expected, "y": [1, 2]}


def test_a_split_catalogue_comes_together_again(concat):
    db = sample(described=True, context=True)
    catalogue = replace(db._vocabulary.catalogue, later=None)
    db = db._described_by(Vocabulary(db._vocabulary.labels, catalogue))
    first = np.arange(len(db)) < 100
    assert contents(concat([db.filter(first), db.filter(~first)])) == contents(db)


def test_transformed_parts_with_different_items(concat):
    products = {"item": list("abcd"), "name": list("ABCD"), "aisle": list("xxyz")}

    def transformed(baskets):
        db = rw.from_baskets(baskets).with_items(products, label="name")
        return db.roll_up("aisle", keep_items=True).with_absent("b")

    first, second = [["b", "d"], ["d"]], [["a", "b"], ["c"]]
    assert contents(concat([transformed(first), transformed(second)])) == contents(
        transformed(first + second)
    )


def test_product_tables_fill_each_other_in(concat):
    old = rw.from_baskets([["a", "b"]]).with_items({"item": ["a", "b"], "name": ["A", "B"]}, label="name")
    new = rw.from_baskets([["b", "c"]]).with_items({"item": ["b", "c"], "name": ["Bee", "C"], "size": [1, 2]})
    with pytest.warns(rw.RulewoodWarning, match="'name' of 'b' was 'B', and is 'Bee'"):
        catalogue = concat([old, new, rw.from_baskets([["a", "d"]])])._vocabulary.catalogue
    assert catalogue.labels.to_pylist() == ["A", "Bee", "C", None]
    assert catalogue.attributes["size"].to_pylist() == [None, 1, 2, None]


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        (
            lambda: [log(order=[1, 2]), log(order=["2", "x", "y"])],
            "the id '2' is in both (part 1|.*0) and (part 2|.*1)",
        ),
        (
            lambda: [log(order=[1, 2, 3]), log(order=[4]), log(order=[4])],
            "the id 4 is in both (part 2|.*1) and (part 3|.*2)",
        ),
        (lambda: [log(order=[1]), rw.from_baskets([["a"]])], "the id 1 is in both"),
        (lambda: [log(shop=[1]), log(order=[5])], "keeps 'shop', but .* keeps no columns"),
        (
            lambda: [log(x=[datetime.date.min]), log(x=["1/2/2024"], order=[5])],
            "'x' holds date32.* but string",
        ),
        (
            lambda: [log(order=[5]), rw.from_log({"order": [1], "item": [1]}, **COLUMNS, value="item")],
            "no values",
        ),
        (lambda: [rw.from_baskets([["a"]]), rw.from_baskets([["a"]]).with_absent("a")], "by with_absent"),
        (lambda: [rw.from_table({"x": [1, 5]}, bins={"x": [cut]}) for cut in (2, 3)], r"cuts 'x' at \[2.0\]"),
        (
            lambda: [
                log(order=[5]),
                rw.from_log({"a": [1], "b": [1], "c": [1]}, transaction=["a", "b"], item="c"),
            ],
            "ids of one column, but .* ids of 'a', 'b'",
        ),
    ],
)
def test_parts_that_do_not_go_together(concat, parts, message):
    with pytest.raises(rw.InputError, match=message):
        concat(parts())


@pytest.mark.parametrize(
    ("parts", "message"),
    [([], "at least one"), ("a.rwi", "takes a list"), ([__file__], "not a saved index"), ([[1]], "not list")],
)
def test_what_are_not_parts(parts, message):
    with pytest.raises(rw.InputError, match=message):
        rw.concat(parts)


@pytest.mark.parametrize("repeated", range(5))
def test_a_repeat_is_found_in_any_range_of_hashes(repeated, monkeypatch):
    monkeypatch.setattr(repeated_ids, "_HASHES_AT_ONCE", 10)
    parts = [log(order=range(100)), log(order=range(100, 150))]
    assert len(rw.concat(parts)) == 150
    with pytest.raises(rw.InputError, match=f"the id {repeated} "):
        rw.concat([*parts, log(order=[repeated])])


def test_many_small_appends_leave_few_blocks_and_batches(tmp_path):
    path = tmp_path / "index"
    log(order=range(33_000), shop=[1] * 33_000).save(path)
    for order in range(33_000, 33_010):
        db = rw.concat([path, log(order=[order], shop=[2])], out=path)
    assert np.diff(db._index.block_starts).tolist() == [32_768, 242]
    assert db.attributes["shop"].num_chunks == 2


def test_a_result_in_memory_outlives_its_files(tmp_path):
    sample().save(tmp_path / "index")
    db = rw.concat([tmp_path / "index"])
    (tmp_path / "index").write_bytes(b"")
    assert contents(db) == contents(sample())


def test_damage_in_a_part_is_not_given_a_fresh_checksum(tmp_path):
    rw.from_baskets([["b"]] * 40_000).save(path := tmp_path / "index")
    data = bytearray(path.read_bytes())
    data[places_of(data)["blocks"][0]] ^= 1
    path.write_bytes(data)
    with pytest.raises(rw.InputError, match="damaged"):
        rw.concat([path, rw.from_baskets([["a"]])], out=path)


def append_and_fail(path, how):
    if how == "kill":
        index_writer.SectionWriter.finish = lambda *_: os._exit(
            0
        )  # as a kill does, this skips all cleaning up
    else:
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
    with pytest.raises(OSError, match="too large"):
        rw.concat([path, log(order=range(100, 9_000))], out=path)


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs resource limits")
@pytest.mark.parametrize("how", ["kill", "full disk"])
def test_a_failure_leaves_the_old_index_whole(tmp_path, how):
    log(order=range(100)).save(path := tmp_path / "index")
    before = path.read_bytes()
    in_a_new_process(append_and_fail, str(path), how)
    assert path.read_bytes() == before
    assert len(rw.concat([path, log(order=[-1])], out=path)) == 101
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.every_platform
def test_appends_at_once_all_land(tmp_path):
    log(order=range(5_000)).save(path := tmp_path / "index")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda order: rw.concat([path, log(order=[order])], out=path), range(-4, 0)))
    assert (len(rw.load(path)), list(tmp_path.iterdir())) == (5_004, [path])


def test_an_append_that_waits_too_long_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(atomic_write, "_SECONDS_TO_WAIT", 0)
    log(order=[1]).save(path := tmp_path / "index")
    with atomic_write.locked(path), ThreadPoolExecutor(1) as pool:
        with pytest.raises(rw.InputError, match="another call is writing"):
            pool.submit(rw.concat, [path, log(order=[2])], out=path).result()
        assert len(rw.concat([path, log(order=[3])], out=path)) == 2


def test_an_append_to_what_the_index_once_was_is_refused(tmp_path):
    log(order=[1]).save(path := tmp_path / "index")
    old = rw.load(path)
    rw.concat([old, log(order=[2])], out=path)
    with pytest.raises(rw.InputError, match="written again"):
        rw.concat([old, log(order=[3])], out=path)
    assert rw.load(path).ids.tolist() == [1, 2]


def test_baskets_are_joined_only_once(concat):
    monday, tuesday = rw.from_baskets([["a"], ["b"]]), rw.from_baskets([["a"], ["c"]])
    for parts in ([monday, monday], [rw.concat([monday, tuesday]), tuesday]):
        with pytest.raises(rw.InputError, match="hold the same baskets"):
            concat(parts)


def test_parts_that_had_with_next_are_refused(concat):
    parts = [log(order=[at, at + 1], card=[1, 1], day=[at, at + 1]) for at in (0, 2)]
    with pytest.raises(rw.InputError, match="with_next"):
        concat([part.with_next(by="card", time="day") for part in parts])


def test_an_index_remembers_how_to_read_more_but_not_its_where(tmp_path):
    (tmp_path / "a.csv").write_text("1|tea|2,5|x\n2|jam|1|y\n")
    (tmp_path / "b.csv").write_text("3|tea|1,000|y\n")
    options = {"transaction": "column_1", "item": "column_2", "value": "column_3", "decimal": ","}
    where = pc.field("column_4") == "x"
    rw.from_log(
        tmp_path / "a.csv", **options, header=False, sep="|", where=where, out=(path := tmp_path / "i")
    )
    db = rw.concat([path, rw.from_log(tmp_path / "b.csv", **rw.load(path)._about.log)], out=path)
    assert values_of(db) == {"1": {"tea": 2.5}, "3": {"tea": 1}}
    assert db._about.log["sep"] == "|"


def join_a_year(folder):
    import resource

    resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))
    paths = [os.path.join(folder, f"{day}.rwi") for day in range(60)]
    for day, path in enumerate(paths):
        log(order=[day], shop=[day]).save(path)
    for parts in (paths, [*map(rw.load, paths)]):
        assert len(rw.concat(parts)) == len(rw.concat(parts, out=os.path.join(folder, "year"))) == 60


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs resource limits")
def test_more_parts_than_files_may_be_open(tmp_path):
    in_a_new_process(join_a_year, str(tmp_path))
    assert rw.load(tmp_path / "year").attributes["shop"].to_pylist() == list(range(60))


@pytest.mark.parametrize("keep", [[], ["day"]])
def test_an_index_remembers_that_the_day_comes_first(tmp_path, keep):
    (tmp_path / "a.csv").write_text("order,item,day\n1,tea,31/01/2024 09:00\n")
    (tmp_path / "b.csv").write_text("order,item,day\n2,tea,01/02/2024 09:00\n")
    old = rw.from_log(tmp_path / "a.csv", **COLUMNS, keep=keep, out=tmp_path / "index")
    db = rw.concat([old, rw.from_log(tmp_path / "b.csv", **old._about.log)])
    assert [day.month for day in db._part.table("kept" if keep else "context")["day"].to_pylist()] == [1, 2]
