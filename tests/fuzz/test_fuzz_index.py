from itertools import combinations

import numpy as np
import pytest

import rulewood as rw
from rulewood._runtime.job import Job
from tests import brute
from tests.fuzz.mutations import mutated, run_cases
from tests.transactions.forging import STORED, block_of, block_sections, sections_of, write_sections
from tests.transactions.samples import contents, sample

SETS = [list(codes) for size in (1, 2, 3) for codes in combinations(range(6), size)]


@pytest.fixture(params=[False, True], ids=["plain", "described"])
def path(request, tmp_path):
    sample(130, described=request.param).save(tmp_path / "index")
    return tmp_path / "index"


@pytest.fixture
def bare(tmp_path):
    """The sections that a file needs beside its blocks."""
    sample(1).save(path := tmp_path / "bare")
    return {"about": b'{"kept": [], "cuts": {}}', "items": sections_of(path.read_bytes())["items"]}


def outcome_of(path):
    """A file is refused, or else every kernel reads the same transactions in it."""
    try:
        db = rw.load(path)
        with Job("") as job:
            baskets = brute.as_lists(db._index.baskets(job))
            counts = db._count(brute.as_sets(SETS), job).tolist()
        assert len(db.items) == 6
        assert db.attributes.num_rows in (0, len(db.ids))
        copied = rw.concat([db.filter(np.ones(len(db), bool)), db.filter(np.zeros(len(db), bool))])
    except rw.InputError:
        return "refused"
    assert counts == [brute.count(baskets, codes) for codes in SETS]
    assert len(copied) == len(baskets)
    mined = sorted(rw.mine_itemsets(db, min_count=1, max_size=3)["count"])
    if db._vocabulary.catalogue.is_empty:
        assert mined == sorted(filter(None, counts))
    rules = rw.assess(db, [(db.items[:1], db.items[1:3])])
    assert not db._has_values or not np.isnan(rules["basket_value"]).any()
    return "read"


def random_block(rng, has_values):
    """Sound, but unlike what rulewood writes: any item may be a bitset or a list."""
    size = rng.choice([1, 2, 63, 64, 65, 128, 200])
    dense, sparse = {}, {}
    for item in range(6):
        rng.choice([dense, sparse, {}])[item] = sorted(rng.sample(range(size), rng.randint(1, size)))
    values = [rng.random() for rows in (*dense.values(), *sparse.values()) for _ in rows]
    return block_of(size, dense, sparse) | ({"values": values} if has_values else {})


def test_damage_is_refused_or_harmless(path):
    original, expected = path.read_bytes(), contents(rw.load(path))

    def check(rng):
        path.write_bytes(mutated(original, rng))
        try:
            found = contents(rw.load(path))
        except rw.InputError:
            return "refused"
        assert found == expected
        return "padding only"

    assert "refused" in run_cases(check, 500)


def test_damaged_sections_with_fresh_checksums(path):
    sections = sections_of(path.read_bytes())

    def check(rng):
        name = rng.choice([name for name in sections if name != "blocks"])
        return outcome_of(write_sections(path, {**sections, name: mutated(sections[name], rng)}))

    assert run_cases(check, 300) == {"refused", "read"}


def test_damaged_blocks_with_fresh_checksums(tmp_path, bare):
    def check(rng):
        path, has_values = tmp_path / "index", rng.random() < 0.5
        block, name = random_block(rng, has_values), rng.choice(list(STORED))
        data = np.asarray(block[name]).astype(STORED[name]).tobytes()
        block[name] = np.frombuffer(mutated(data, rng, resize=False), STORED[name])
        return outcome_of(
            write_sections(path, {**bare, **block_sections([random_block(rng, has_values), block], 6)})
        )

    assert run_cases(check, 300) == {"refused", "read"}


def test_unusual_but_sound_blocks(tmp_path, bare):
    def check(rng):
        path, has_values = tmp_path / "index", rng.random() < 0.5
        blocks = [random_block(rng, has_values) for _ in range(rng.randrange(4))]
        return outcome_of(write_sections(path, {**bare, **block_sections(blocks, 6)}))

    assert run_cases(check, 60) == {"read"}
