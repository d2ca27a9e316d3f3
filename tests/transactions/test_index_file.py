import copy
import json
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import rulewood as rw
from rulewood._transactions import sections
from tests.transactions.forging import block_of, block_sections, places_of, sections_of, write_sections
from tests.transactions.samples import catalogue_of, contents, sample, values_of

FIXTURE = Path(__file__).parents[1] / "fixtures" / "index_v1.rwi"
SECOND = FIXTURE.with_name("index_v2.rwi")
THIRD = FIXTURE.with_name("index_v3.rwi")


@pytest.fixture
def path(tmp_path):
    return Path(shutil.copy(FIXTURE, tmp_path / "sample.rwi"))


@pytest.fixture
def all_large(monkeypatch):
    """Every file and section is treated as one too large to keep in memory."""
    monkeypatch.setattr(sections, "_RESIDENT_BYTES", 64)


def reloaded(db, folder):
    db.save(folder / "saved.rwi")
    return rw.load(folder / "saved.rwi")


def count(db, *itemsets):
    return rw.assess_itemsets(db, itemsets)["count"].tolist()


def test_the_first_format_still_opens():
    db = rw.load(FIXTURE)
    assert isinstance(db, rw.Transactions)
    assert contents(db) == contents(sample())
    assert count(db, ["7", "bread"], ["thé"]) == [9, 9]
    assert rw.tidset(db, ["milk", "thé"]).tolist() == ["T0", "T144", "T288"]


def test_the_second_format_still_opens():
    db = rw.load(SECOND)
    assert contents(db) == contents(sample(described=True))
    assert [name for name, field in catalogue_of(db).items() if field is None] == ["targets"]
    assert values_of(db)["T4"] == {"007": 4, "7": 4.125}


def test_the_third_format_still_opens():
    db = rw.load(THIRD)
    assert contents(db) == contents(sample(described=True, context=True))
    assert db.context == ["store", "day", "card", "seen"]


def test_only_the_newest_format_is_written(tmp_path):
    sample().save(tmp_path / "index")
    assert (tmp_path / "index").read_bytes()[8] == THIRD.read_bytes()[8] == 3


@pytest.mark.parametrize(
    ("n", "described"), [(0, False), (0, True), (1, True), (64, False), (32_768, False), (33_001, True)]
)
@pytest.mark.slow
def test_a_saved_index_is_the_same_data(n, described, tmp_path):
    db = sample(n, described=described)
    again = reloaded(db, tmp_path)
    assert again._context_fingerprint == db._context_fingerprint
    assert contents(again) == contents(db)
    assert again.ids.tolist() == db.ids.tolist()
    assert (again._fingerprint, repr(again)) == (db._fingerprint, repr(db))


@pytest.mark.parametrize("baskets", [[[3, -1], [], [10]], [[], []], []])
def test_baskets_keep_their_item_type_and_positions(baskets, tmp_path):
    db = rw.from_baskets(baskets)
    assert contents(reloaded(db, tmp_path)) == contents(db)


def test_several_ids_and_every_kind_of_kept_column_survive(tmp_path):
    kept = {
        "category": pa.array(["p", "p", "q"]).dictionary_encode(),
        "when": pa.array([1, 1, None], pa.timestamp("ms", "Europe/Paris")),
        "paid": [True, True, False],
        "price": pa.array([5, 5, 7]).cast(pa.decimal128(22, 2)),
    }
    log = pa.table({"till": [1, 1, 2], "receipt": ["a", "a", "a"], "item": ["x", "y", "x"], **kept})
    db = rw.from_log(log, transaction=["till", "receipt"], item="item", keep=list(kept))
    assert contents(reloaded(db, tmp_path)) == contents(db)


@pytest.mark.parametrize("large", [False, True])
def test_a_mapped_index_filters_and_saves_over_its_own_file(large, path, request):
    if large:
        request.getfixturevalue("all_large")
    db, north = rw.load(path), pc.field("store") == "north"
    db.filter(north).save(path)
    assert contents(rw.load(path)) == contents(sample().filter(north))
    assert contents(db) == contents(sample())
    db.save(path)
    assert contents(rw.load(path)) == contents(sample())


def test_bitsets_start_on_a_cache_line(tmp_path):
    blocks = reloaded(sample(70_001), tmp_path)._index.blocks
    assert [block.bitsets.ctypes.data % 64 for block in blocks[:]] == [0, 0, 0]


@pytest.mark.parametrize("section", ["items", "blocks", "ids", "kept"])
def test_opening_reads_no_large_section_and_first_use_checks_it(section, path):
    data = bytearray(path.read_bytes())
    data[places_of(data)[section][0] + 9] ^= 1
    path.write_bytes(data)
    db = rw.load(path)
    assert len(db) == 300
    if section in ("ids", "kept"):
        assert count(db, ["7", "bread"]) == [9]
        assert "store, day" in repr(db)
    for _ in range(2):
        with pytest.raises(rw.InputError, match=r"sample.rwi: this index is damaged .*checksum"):
            contents(db)


def test_a_section_from_a_later_release_is_skipped(path):
    write_sections(path, {"future": b"anything", **sections_of(path.read_bytes())})
    assert contents(rw.load(path)) == contents(sample())


def test_a_newer_format_is_refused(path):
    write_sections(path, sections_of(path.read_bytes()), version=4)
    with pytest.raises(rw.InputError, match=r"version 4, which is newer.*Upgrade"):
        rw.load(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[:-1], "cut short"),
        (lambda data: data[:20], "cut short"),
        (lambda data: data + b"\n", "runs on"),
        (lambda data: data.replace(b"\r\n", b"\n"), "text mode"),
        (lambda data: data.replace(b"ids\0", b"idz\0"), "directory fails its checksum"),
    ],
)
def test_damage_to_the_frame_is_named_at_once(change, message, path):
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(rw.InputError, match=message):
        rw.load(path)


def forged(path, changes, **options):
    parts = {**sections_of(FIXTURE.read_bytes()), "about": b'{"kept": [], "cuts": {}}'}
    del parts["ids"]
    return rw.load(write_sections(path, {**parts, **changes}, **options))


SOUND = block_of(100, {1: [0, 5, 99], 4: [5]}, {0: [5, 7], 2: [0, 5, 64]})


def test_a_forged_block_that_keeps_the_rules_is_read(path):
    assert count(forged(path, block_sections([SOUND], 6)), ["7", "007"], ["007", "bread"]) == [1, 2]


@pytest.mark.parametrize(
    "fault",
    [
        {"dense_items": [4, 1]},
        {"dense_items": [-1, 4]},
        {"dense_items": [1, 6]},
        {"dense_items": [1, 2]},
        {"sparse_items": [2, 2]},
        {"sparse_items": [0, 2**31 - 1]},
        {"dense_counts": [2, 2]},
        {"bitsets": [[1 + 32, 1 << 36], [32, 0]]},
        {"bitsets": [[1 + 32, 1 << 35], [0, 0]], "dense_counts": [3, 0]},
        {"starts": [1, 2, 5]},
        {"starts": [0, 2, 4]},
        {"starts": [0, 0, 5], "lists": [0, 1, 2, 3, 4]},
        {"starts": [0, 9, 5], "sparse_items": [0, 3]},
        {"lists": [7, 5, 0, 5, 64]},
        {"lists": [5, 5, 0, 5, 64]},
        {"lists": [5, 100, 0, 5, 64]},
        {"size": 0},
        {"size": 65_537},
        {"size": 10_000},
    ],
    ids=str,
)
def test_a_malformed_block_is_refused_though_its_checksum_is_right(fault, path, simd):
    with pytest.raises(rw.InputError, match="damaged"):
        contents(forged(path, block_sections([SOUND, {**SOUND, **fault}], 6)))


@pytest.mark.parametrize(
    "counts", [[2, 3, 3, 0, 2, 0], [3, 2, 3, 0, 1, 0], [2, 3, 3, 1, 1, -1], [2, 3, 3, 0, 1]]
)
def test_item_counts_must_be_those_of_the_blocks(counts, path):
    with pytest.raises(rw.InputError, match="damaged"):
        contents(forged(path, {**block_sections([SOUND], 6), "item_counts": np.array(counts).tobytes()}))


def stream(**columns):
    table, sink = pa.table(columns), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize(
    "changes",
    [
        {"items": stream(item=list("abcdee"))},
        {"items": stream(item=list("bacdef"))},
        {"items": stream(item=[1, 2, 3, 4, 5, None])},
        {"items": stream(item=np.arange(6.0))},
        {"items": b""},
        {"ids": stream(id=[1, 2])},
        {"about": b'{"kept": ["other"], "cuts": {}}'},
        {"about": b'{"kept": [], "cuts": {"x": ["1"]}}'},
        {"about": b"[" * 100_000},
        {"block_table": b"odd"},
        {"about": b'{"kept": [], "cuts": {}, "context": ["a"]}', "context": stream(a=np.arange(300))},
        {"about": b'{"kept": [], "cuts": {}, "log": []}'},
    ],
    ids=lambda changes: next(iter(changes)),
)
def test_other_malformed_sections_are_refused(changes, path):
    with pytest.raises(rw.InputError, match="damaged"):
        contents(forged(path, changes))


def described(**changes):
    catalogue = {"attributes": None, "label": None, "roles": [], "transforms": ["t"], **changes}
    return json.dumps({"kept": [], "cuts": {}, "catalogue": catalogue}).encode()


def with_ancestors(*lists):
    ancestors = pa.array([*lists, [], [], [], [], []], pa.large_list(pa.int32()))
    return {"about": described(roles=["ancestors"]), "item_roles": stream(ancestors=ancestors)}


def with_values(*values):
    return block_sections([{**SOUND, "values": [*values, *range(8)]}], 6)


def test_forged_values_and_ancestors_that_keep_the_rules_are_read(path):
    db = forged(path, {**with_values(0.5), **with_ancestors([1, 5])}, version=2)
    assert values_of(db)[0] == {"007": 0.5, "bread": 5}
    assert catalogue_of(db)["ancestors"][0] == ["007", "thé"]


@pytest.mark.parametrize(
    "changes",
    [
        with_values(np.nan),
        with_values(-np.inf),
        {**with_values(1), "value_checksums": bytes(8)},
        {**with_values(1), "value_checksums": b""},
        *map(with_ancestors, ([6], [-1], [0], [2, 1], [1, 1], [None], None)),
        {"about": described(roles=["absent"]), "item_roles": stream(absent=[1] * 6)},
        {"about": described(roles=["label"]), "item_roles": stream(label=[True] * 6)},
        {"about": described(roles=["later"])},
        {"about": described(label="name")},
        {"about": described(transforms=[1])},
        {"about": described(attributes=["a"]), "item_attributes": stream(a=[1])},
        {"about": described(attributes=["a"], label="b"), "item_attributes": stream(a=[1] * 6)},
        {"about": described(attributes=["a"], label="a"), "item_attributes": stream(a=[[1]] * 6)},
    ],
    ids=lambda changes: list(changes)[-1],
)
def test_malformed_values_and_catalogues_are_refused(changes, path):
    with pytest.raises(rw.InputError, match="damaged"):
        contents(forged(path, changes, version=2))


@pytest.mark.skipif(os.name != "posix", reason="needs a sparse file")
def test_offsets_past_four_gigabytes(path):
    parts = sections_of(path.read_bytes())
    assert contents(rw.load(write_sections(path, parts, gap=2**32))) == contents(sample())
    path.unlink()


@pytest.mark.skipif(os.name != "posix", reason="needs a sparse file")
def test_the_writer_records_offsets_past_four_gigabytes(path):
    parts = sections_of(path.read_bytes())
    with path.open("wb") as file:
        writer = sections.SectionWriter(file)
        file.seek(2**32 + 1)
        for name, data in parts.items():
            writer.add(name, data)
        writer.finish()
    assert contents(rw.load(path)) == contents(sample())
    path.unlink()


def test_more_than_two_to_the_thirty_two_entries(path):
    """One stored block of 2 ** 24 entries stands for all."""
    full = block_of(65_536, dict.fromkeys(range(256), np.arange(65_536)), {256: [9]})
    db = forged(path, {**block_sections([full], 257, repeats=257), "items": stream(item=np.arange(257))})
    assert db._index.n_entries == 2**32 + 2**24 + 257
    assert count(db, [0, 255], [3, 256]) == [257 * 65_536, 257]


def test_more_than_two_to_the_thirty_two_transactions(path):
    db = forged(path, block_sections([block_of(65_536, {0: np.arange(65_536)}, {2: [9]})], 6, repeats=65_537))
    assert len(db) == 2**32 + 65_536
    assert count(db, ["7"], ["bread"]) == [len(db), 65_537]
    assert db._index.blocks[65_536].lists.tolist() == [9]


def test_a_file_overwritten_in_place_is_not_read(path):
    db = rw.load(path)
    rules = rw.assess(db, [("7", "bread")])
    path.write_bytes(b"")
    with pytest.raises(rw.InputError, match="changed since it was opened"):
        count(db, ["7", "bread"])
    assert rules["consequent"].tolist() == [["bread"]]


def test_a_small_index_is_pickled_whole(path):
    pickled = pickle.dumps(rw.load(path))
    path.unlink()
    assert contents(pickle.loads(pickled)) == contents(sample())


def test_a_large_index_is_pickled_as_its_path(path, all_large):
    db = rw.load(path)
    pickled = pickle.dumps(db)
    assert len(pickled) < 500
    assert contents(pickle.loads(pickled)) == contents(sample())
    sample(299).save(path)
    with pytest.raises(rw.InputError, match="missing or has changed"):
        pickle.loads(pickled)
    assert contents(copy.deepcopy(db)) == contents(sample())
